- backward_op : cube_grad
  forward : cube (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : cube_grad
  backward : cube_double_grad

- backward_op : cube_double_grad
  forward : cube_grad (Tensor x, Tensor grad_out) -> Tensor(grad_x)
  args : (Tensor x, Tensor grad_out, Tensor grad_x_grad)
  output : Tensor(x_grad), Tensor(grad_out_grad)
  kernel :
    func : cube_double_grad
  backward : cube_triple_grad

- backward_op : cube_triple_grad
  forward : cube_double_grad (Tensor x, Tensor dy, Tensor ddx) -> Tensor(dx), Tensor(ddy)
  args : (Tensor x, Tensor dy, Tensor ddx, Tensor dx_grad, Tensor ddy_grad)
  output : Tensor(x_grad), Tensor(dy_grad), Tensor(ddx_grad)
  composite : cube_triple_grad(x, dy, ddx, dx_grad, ddy_grad, x_grad, dy_grad, ddx_grad)

- backward_op : blend_grad
  forward : blend (Tensor a, Tensor b, Tensor bias, float alpha) -> Tensor(out)
  args : (Tensor bias, Tensor out_grad, float alpha, bool use_fast_path = false)
  output : Tensor(a_grad), Tensor(b_grad), Tensor(bias_grad)
  kernel :
    func : blend_grad
  optional : bias
  no_need_buffer : bias
  backward : blend_double_grad

- backward_op : blend_double_grad
  forward : blend_grad (Tensor bias, Tensor grad_out, float alpha) -> Tensor(grad_a), Tensor(grad_b), Tensor(grad_bias)
  args : (Tensor grad_a_grad, Tensor grad_b_grad, Tensor grad_bias_grad, float alpha)
  output : Tensor(grad_out_grad)
  kernel :
    func : blend_double_grad

- backward_op : times_grad
  forward : times (Tensor x, Scalar factor, str mode) -> Tensor(out)
  args : (Tensor out_grad, Scalar factor, str mode)
  output : Tensor(x_grad)
  invoke : times(out_grad, factor, mode)

- backward_op : total_grad
  forward : total (Tensor x) -> Tensor(spare), Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : total_grad
  no_need_buffer : x

- op: no_backward #~ E201 no_backward
  args: (Tensor x)
  formula: exp(x)

- op: forgot_the_key #~ E201 forgot_the_key
  args: (Tensor x)
  formula: exp(x)
- backward_op: forgot_the_key_grad
  forward: forgot_the_key
  formula: out_grad * out

- op: names_nothing
  args: (Tensor x)
  formula: exp(x)
  backward: names_nothing_grd #~ E202 names_nothing_grd
- backward_op: names_nothing_grad
  forward: names_nothing
  formula: out_grad * out

- op: no_forward
  args: (Tensor x)
  formula: exp(x)
  backward: no_forward_grad
- backward_op: no_forward_grad #~ E203 no_forward_grad
  formula: out_grad * out

- backward_op: orphan_grad
  forward: orphan #~ E203 orphan
  formula: out_grad

- op: first
  args: (Tensor x)
  formula: exp(x)
  backward: auto
- op: second
  args: (Tensor x)
  formula: exp(x)
  backward: second_grad
- backward_op: second_grad
  forward: first #~ E203 first
  formula: out_grad * out

- op: derived
  args: (Tensor x)
  formula: exp(x)
  backward: auto
- backward_op: derived_grad
  forward: derived #~ E203 derived
  formula: out_grad * out

- op: swapped
  args: (Tensor x, Tensor y)
  formula: x - y
  backward: swapped_grad
- backward_op: swapped_grad
  forward: swapped (Tensor y, Tensor x) -> Tensor(out) #~ E204 Tensor y
  formula: {x_grad: out_grad, y_grad: -out_grad}

- op: other_default
  args: (Tensor x, float alpha = 1.0)
  formula: alpha * x
  backward: other_default_grad
- backward_op: other_default_grad
  forward: other_default
  args: (Tensor out_grad, float alpha = 2.0) #~ E204 float alpha = 2.0
  formula: alpha * out_grad

- op: misspelt
  args: (Tensor x, float alpha = 1.0)
  formula: alpha * x
  backward: misspelt_grad
- backward_op: misspelt_grad
  forward: misspelt
  args: (Tensor out_grad, float alhpa = 1.0) #~ E205 alhpa
  formula: alpha * out_grad

- op: auto_kernel
  args: (Tensor x)
  kernel: copy
  backward: auto #~ E206 auto

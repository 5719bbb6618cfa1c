- op: silu
  args: (Tensor x)
  formula: x * sigmoid(x)
  backward: silu_grad
- backward_op: silu_grad
  forward: silu
  formula:
    x_grad: out_grad * sigmoid(x) #~ E401 out_grad * sigmoid(x)

- op: norm
  args: (Tensor x, Tensor? weight, float eps = 1e-6)
  reduce: -1
  formula: x * rsqrt(mean(x * x) + eps) * weight.unwrap_or(1)
  backward: norm_grad
- backward_op: norm_grad
  forward: norm
  formula: |
    let r = rsqrt(mean(x * x) + eps);
    let x_grad = r * out_grad * weight.unwrap_or(1); #~ E401 r * out_grad * weight.unwrap_or(1)
    let weight_grad = out_grad * x * r;

- op: half_done
  args: (Tensor x, Tensor y)
  formula: x * y
  backward: half_done_grad
- backward_op: half_done_grad
  forward: half_done
  formula: #~ E402 formula
    x_grad: out_grad * y

- op: for_an_attribute
  args: (Tensor x, float alpha)
  formula: x * alpha
  backward: for_an_attribute_grad
- backward_op: for_an_attribute_grad
  forward: for_an_attribute
  formula:
    x_grad: out_grad * alpha
    alpha_grad: out_grad * x #~ E403 alpha_grad

- op: for_an_index
  args: (Tensor x, Tensor at)
  index: at
  formula: x * at
  backward: for_an_index_grad
- backward_op: for_an_index_grad
  forward: for_an_index
  formula:
    x_grad: out_grad * at
    at_grad: out_grad * x #~ E403 at_grad

- op: nowhere_defined
  args: (Tensor x)
  formula: sqrt(-1 - x * x)
  backward: nowhere_defined_grad
- backward_op: nowhere_defined_grad
  forward: nowhere_defined
  formula: -out_grad * x / out #~ W003 -out_grad * x / out

- op: wrong_rule
  args: (Tensor x)
  formula: x * x * x
  backward: wrong_rule_grad
- backward_op: wrong_rule_grad
  forward: wrong_rule
  formula:
    x_grad: 3 * x * x * out_grad
  composite:
    x_grad: 2 * x * x * out_grad #~ E401 2 * x * x * out_grad

- op: wrong_curvature
  args: (Tensor x)
  formula: x * x * x
  backward: wrong_curvature_grad
- backward_op: wrong_curvature_grad
  forward: wrong_curvature
  formula:
    x_grad: 3 * detach(x) * x * out_grad #~ E401 3 * detach(x) * x * out_grad

- op: out_of_reach
  args: (Tensor x)
  reduce: -1
  formula: if count() > 100000 { 2 * x } else { x } #~ W004 2 * x
  backward: out_of_reach_grad
- backward_op: out_of_reach_grad
  forward: out_of_reach
  formula: out_grad

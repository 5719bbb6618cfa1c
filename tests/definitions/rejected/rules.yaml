- op: ping
  args: (Tensor x)
  invoke: pong(x)
- op: pong
  args: (Tensor x)
  invoke: ping(x) + ping(x) #~ E308 ping

- op: unknown_op
  args: (Tensor x)
  invoke: reshpe(x, [-1]) #~ E309 reshpe

- op: too_few
  args: (Tensor x)
  invoke: sub(x) #~ E303 sub

- op: too_many
  args: (Tensor x, Tensor y)
  invoke: abs(x, y) #~ E303 y

- op: local_arity
  args: (Tensor x)
  invoke: too_many(x) #~ E303 too_many

- op: misspelt_attribute
  args: (Tensor x)
  invoke: sum(x, keepdims = true) #~ E115 keepdims

- op: wrong_type
  args: (Tensor x, float dim)
  invoke: sum(x, dim) #~ E304 dim

- op: tensor_condition
  args: (Tensor x)
  invoke: if x > 0 { x } else { -x } #~ E304 x > 0

- op: too_few_results
  args: (Tensor x)
  output: Tensor(a), Tensor(b)
  invoke: abs(x) #~ E304 abs(x)

- op: unguarded
  args: (Tensor x, Tensor? bias)
  invoke: x + bias #~ E307 bias

- op: unknown_choice
  args: (Tensor x)
  invoke: gelu(x, "tan") #~ E310 "tan"

- op: data_in_a_requirement
  args: (Tensor x)
  require:
    - that: abs(x).ndim > 0 #~ E314 abs
      else: never
  invoke: -x

- op: in_composite
  args: (Tensor x, Tensor y)
  formula: x * y
  backward: in_composite_grad
- backward_op: in_composite_grad
  forward: in_composite
  composite:
    x_grad: multiply(out_grad, y) #~ E309 multiply
    y_grad: mul(out_grad) #~ E303 mul

- op: opted_out
  args: (Tensor x)
  formula: -x
  backward: opted_out_grad
- backward_op: opted_out_grad
  forward: opted_out
  composite: false #~ E601 composite

- op: saves_scale
  args: (Tensor x)
  output: Tensor(out), Tensor(scale)
  intermediate: scale
  formula: {scale: exp(x), out: scale}
  backward: saves_scale_grad
- backward_op: saves_scale_grad
  forward: saves_scale
  composite:
    x_grad: out_grad * scale #~ E602 scale

- op: stray_closure
  args: (Tensor x)
  invoke: exp(|y| y) #~ E314 |y| y

- op: map_of_a_tensor
  args: (Tensor x)
  invoke: cat(x.map(|y| y)) #~ E304 x

- op: two_rests
  args: (Tensor x)
  invoke: x[..., 0, ...] #~ E109 x

- op: text_for_a_choice
  args: (Tensor x, str how)
  any_text: how
  invoke: gelu(x, how) #~ E310 how

- op: result_left_out
  args: (Tensor x)
  output: Tensor(out), Tensor?(extra), Tensor[](rest)
  invoke: (x, None) #~ E303 (x, None)

- op: no_such_standard_op
  args: (Tensor x)
  invoke: opforge::rellu(x) #~ E309 opforge::rellu

- op: reserved_item
  args: (Tensor x)
  invoke: cat([x].map(|__position| x)) #~ E113 __position

- op: unknown_key
  args: (Tensor x)
  formla: x #~ E101 formla
  backward: auto

- op: misplaced_key
  args: (Tensor x)
  formula: x
  backward: auto
  keepdim: true #~ E102 keepdim

- op: key_of_another_body
  args: (Tensor x)
  formula: x
  infer_meta: unchanged #~ E102 infer_meta
  backward: auto

- op: duplicate_key
  args: (Tensor x)
  formula: x
  formula: -x #~ E103 formula
  backward: auto

- op: paddle_key
  args: (Tensor x)
  formula: x
  interfaces: paddle::dialect::InferSymbolicShapeInterface #~ E104 interfaces
  backward: auto

- op: nested_paddle_key
  args: (Tensor x)
  infer_meta:
    func: unchanged
    spmd_rule: ElementwiseUnaryInferSpmd #~ E104 spmd_rule
  kernel: copy
  backward: none

- op: no_args #~ E105 no_args
  formula: x

- op: no_choices
  args: (Tensor x, str mode) #~ E105 mode
  formula: if mode == "a" { x } else { -x }
  backward: auto

- op: twice
  args: (Tensor x)
  invoke: -x
- op: twice #~ E106 twice
  args: (Tensor x)
  invoke: x + x

- op: no_body #~ E107 no_body
  args: (Tensor x)
  backward: auto

- op: two_bodies
  args: (Tensor x)
  formula: x
  kernel: copy #~ E108 kernel
  backward: auto

- op: rust_order
  args: "(x: Tensor)" #~ E109 :
  invoke: -x

- op: unknown_types
  args: |
    (Tensr x, #~ E110 Tensr
     f32 alpha) #~ E110 f32
  formula: x * alpha
  backward: auto

- op: bad_defaults
  args: |
    (Tensor x, int dim = 0.5, #~ E111 0.5
     bool flag = 1, #~ E111 1
     float? eps = 1e-5) #~ E111 1e-5
  invoke: x

- op: default_is_no_choice
  args: (Tensor x, str mode = "fsat") #~ E111 mode
  choices: {mode: [fast, exact]}
  invoke: x

- op: duplicate_argument
  args: (Tensor x, Tensor x) #~ E112 x
  invoke: -x

- op: argument_called_out
  args: (Tensor out) #~ E112 out
  invoke: -out

- op: my-op #~ E113 my-op
  args: (Tensor x)
  invoke: -x

- op: takes_self
  args: (Tensor self) #~ E113 self
  invoke: -self

- op: bad_choice
  args: (Tensor x, str kind)
  choices: {kind: [2d]} #~ E113 2d
  invoke: x

- op: scale
  args: (Tensor x, float by = 2.0)
  invoke: x * by
- op: scale_with #~ E114 scale_with
  args: (Tensor x)
  invoke: -x

- op: same_variant
  args: (Tensor x, str mode)
  choices: {mode: [half_up, half-up]} #~ E114 half-up
  invoke: x

- op: setter_called_new
  args: (Tensor x, float new = 0.0) #~ E114 new
  invoke: x + new

- op: misspelt_in_a_list
  args: (Tensor x, Tensor weight)
  optional: wieght #~ E115 wieght
  formula: x * weight.unwrap_or(1)
  backward: auto

- op: misspelt_reduce
  args: (Tensor x, int dim = -1)
  reduce: dims #~ E115 dims
  formula: sum(x)
  backward: auto

- op: two_roles
  args: (Tensor x, Tensor at)
  index: at
  mask: at #~ E116 at
  invoke: x

- op: float_dimension
  args: (Tensor x, float dim)
  reduce: dim #~ E116 dim
  formula: sum(x)
  backward: auto

- op: abs #~ E117 abs
  args: (Tensor x)
  formula: abs(x)
  backward: auto
  method: true

- op: wrong_form
  args: (Tensor x)
  invoke: -x
  private: maybe #~ E005 maybe

- op: leading_bang
  args: (Tensor mask)
  mask: mask
  formula: !mask #~ E003 !mask

- op: comma_in_braces
  args: (Tensor x, Tensor y)
  formula: {out: maximum(x, y)} #~ E003 maximum(x
  backward: auto

- op: unused
  args: (Tensor x, float alpha = 1.0) #~ W001 alpha
  formula: x
  backward: auto

- op: shares_a_kernel
  args: (Tensor x)
  kernel: shared
  backward: none
- op: with_other_arguments #~ E114 with_other_arguments
  args: (Tensor x, int dim)
  kernel: shared
  backward: none

- op: function_called_tensor
  args: (Tensor x)
  infer_meta: {func: Tensor} #~ E113 Tensor
  kernel: copy
  backward: none

- op: choices_and_any_text
  args: (Tensor x, str how)
  choices: {how: [up, down]}
  any_text: how #~ E116 how
  invoke: if how == "up" { x } else { -x }

- op: replaces_twice
  args: (Tensor a, Tensor b)
  updates: {a: out, b: out} #~ E116 out
  invoke: a + b

- op: initial_of_no_state
  args: (Tensor param, Tensor grad)
  updates: {param: out}
  initial:
    grad: zeros_like(param) #~ E116 grad
  formula: param - grad

- op: initial_reads_state
  args: (Tensor param, Tensor grad, Tensor mean)
  output: Tensor(out), Tensor(new_mean)
  updates: {param: out, mean: new_mean}
  initial:
    mean: zeros_like(mean) #~ E116 zeros_like(mean)
  formula: {out: param - mean, new_mean: grad}

- op: public_part
  args: (Tensor x)
  part_of: initial_reads_state #~ E116 part_of
  invoke: x

- op: part_of_nothing
  args: (Tensor x)
  private: true
  part_of: missing #~ E309 missing
  invoke: x

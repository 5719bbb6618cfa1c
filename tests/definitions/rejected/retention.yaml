- op: names_nothing
  args: (Tensor x)
  formula: exp(x)
  backward: names_nothing_grad
- backward_op: names_nothing_grad
  forward: names_nothing
  formula: out_grad * out
  no_need_buffer: y #~ E501 y

- op: on_the_forward
  args: (Tensor x)
  formula: exp(x)
  no_need_buffer: x #~ E102 no_need_buffer
  backward: auto

- op: formula_reads
  args: (Tensor x)
  formula: sin(x)
  backward: formula_reads_grad
- backward_op: formula_reads_grad
  forward: formula_reads
  formula: out_grad * cos(x) #~ E502 x
  no_need_buffer: x

- op: composite_reads
  args: (Tensor x)
  kernel: square
  backward: composite_reads_grad
- backward_op: composite_reads_grad
  forward: composite_reads
  kernel: square_grad
  no_need_buffer: x
  composite:
    x_grad: reshape(2 * x * out_grad, x.shape) #~ E502 x

- op: kernel_reads
  args: (Tensor x)
  kernel: cube
  backward: kernel_reads_grad
- backward_op: kernel_reads_grad
  forward: kernel_reads
  kernel: cube_grad
  no_need_buffer: x
  reads: {x_grad: [x]} #~ E502 x

- op: kept_for_nothing
  args: (Tensor x)
  formula: exp(x)
  backward: kept_for_nothing_grad
- backward_op: kept_for_nothing_grad
  forward: kept_for_nothing
  args: (Tensor x, Tensor out, Tensor out_grad) #~ W002 x
  formula: out_grad * out

- op: recomputed
  args: (Tensor x)
  output: Tensor(out), Tensor(slope)
  intermediate: slope
  formula: {out: sin(x), slope: cos(x)}
  backward: recomputed_grad
- backward_op: recomputed_grad
  forward: recomputed
  formula: out_grad * slope #~ E502 slope
  no_need_buffer: x

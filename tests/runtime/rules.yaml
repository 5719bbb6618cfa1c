- op: arithmetic
  args: (float x)
  invoke: constant([log(x), log2(8), x.exp(), pow(x, -2), abs(-x)], f64)

- op: roundings
  args: (float x)
  invoke: constant([floor(x), ceil(x), round(x), trunc(x)], i64)

- op: stretch
  args: (Tensor x, float scale)
  axes: {x: .. t, out: .. u}
  sizes: {u: floor(count(t) * scale)}
  formula: x.at(t = floor(u / scale))
  backward: auto
  examples: ["stretch(randn([2, 3], f64), 1.5)"]

- op: weigh
  args: (Tensor x, float[] weights = {0.5, 2})
  invoke: x * constant(weights.map(|weight| weight * weights[-1]), x.dtype)
  examples: ["weigh(randn([2], f64))"]

- op: ends
  args: (DataType dtype)
  invoke: |
    let x = zeros([2], dtype);
    where(arange(0, 2) == 0, where(x == 0, dtype.least, x), dtype.greatest)

- op: unit_of
  args: (DataType dtype)
  invoke: constant([1 / dtype.greatest], f64)

- op: widened
  args: (Tensor x)
  invoke: cast(x, compute)

- op: corners
  args: (Tensor x)
  output: Tensor(first), Tensor(inner), Tensor(last)
  invoke: (x[0], x[.., 1.., 2], x[-1, ..., -1, ..2])
  examples: ["corners(randn([2, 3, 4], f64))"]

- op: scale_each
  args: (Tensor[] xs, float[] factors)
  output: Tensor[](out)
  invoke: xs.map(|x, at| x * factors[at])
  examples: ["scale_each([randn([2], f64), randn([], f64)], [2, 0.5])"]

- op: join_doubled
  args: (Tensor[] xs)
  invoke: cat(xs) * 2
  backward: join_doubled_grad
  examples: ["join_doubled([randn([2], f64), randn([3], f64)])"]
- backward_op: join_doubled_grad
  forward: join_doubled
  no_need_buffer: xs
  composite:
    xs_grad: split(out_grad * 2, xs.map(|x| x.size(0)))

- op: snap_detached
  args: (Tensor x)
  invoke: x + detach(round(x) - x)

- op: snap_written
  args: (Tensor x)
  invoke: round(x)
  backward: snap_written_grad
- backward_op: snap_written_grad
  forward: snap_written
  inexact: straight-through estimator
  composite:
    x_grad: out_grad

- op: sixth_power
  args: (Tensor x)
  invoke: square(x * square(x))
  backward: sixth_power_grad
- backward_op: sixth_power_grad
  forward: sixth_power
  composite:
    x_grad: 6 * pow(x, 5) * out_grad

- op: jitter
  args: (Tensor x)
  invoke: x + cast(randint(0, 100, x.shape), x.dtype) / 128
  backward: jitter_grad
- backward_op: jitter_grad
  forward: jitter
  composite:
    x_grad: out_grad

- op: wave_of_sum
  args: (Tensor x, Tensor y)
  invoke: sin(x + y)
  backward: wave_of_sum_grad
- backward_op: wave_of_sum_grad
  forward: wave_of_sum
  composite: |
    let slope = cos(x + y) * out_grad;
    let x_grad = slope;
    let y_grad = slope;

- op: census
  args: (Tensor[] xs, str label, bool with_total = false)
  output: Tensor(length), Tensor[](squares), Tensor?(total)
  any_text: label
  non_differentiable: length
  infer_meta: census_meta
  kernel: census_kernel
  backward: census_grad
- backward_op: census_grad
  forward: census
  args: (Tensor[] xs, Tensor[] squares_grad, Tensor total_grad)
  kernel: census_grad

- op: tally
  args: (Tensor[] xs, bool with_total)
  output: Tensor(total), Tensor[](rest)
  optional: total
  invoke: |
    let (_, squares, total) = census(xs, "any text", with_total);
    if total.is_some() { (total, squares[1..]) } else { (None, []) }

- op: centre
  args: (Tensor x, bool with_spread)
  output: Tensor(out), Tensor?(spread), Tensor(middle)
  non_differentiable: middle
  reduce: -1
  formula: |
    let middle = mean(x);
    let spread = if with_spread { sum(square(x - middle)) } else { None };
    x - middle
  backward: auto

- op: grow
  args: (Tensor x, int halves)
  output: Tensor(out), Tensor?(copy)
  formula: |
    let copy = if halves / 2 > 1 { exp(x) } else { None };
    if halves / 2 > 1 && halves < 100 { copy } else { exp(x) }
  backward: grow_grad
- backward_op: grow_grad
  forward: grow
  formula:
    x_grad: out * (out_grad + copy_grad)

- op: unbias
  args: (Tensor x, float beta, int step)
  formula: x * (1 - pow(beta, step))
  backward: auto

- op: grams
  args: (Tensor x)
  kernel: grams_kernel
  backward: none
  examples: ["grams(randn([2, 3, 4], f64))"]

- op: swapped_lists
  args: (int[] a, int[] b)
  invoke: |
    let (a, b) = (b, a);
    constant([a, 0, b, a.broadcast(b)], i64)
  examples: ["swapped_lists([3], [2, 1])"]

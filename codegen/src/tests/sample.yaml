- op: reglu
  doc: Gated ReLU.
  args: (Tensor gate, Tensor up)
  formula: maximum(gate, 0) * up
  backward: auto
  method: true

- op: softmax
  args: (Tensor x, int dim)
  reduce: dim
  formula: |
    let e = exp(x - max(x));
    e / sum(e)
  backward: softmax_grad

- backward_op: softmax_grad
  forward: softmax
  formula:
    x_grad: out * (out_grad - sum(out_grad * out))
  no_need_buffer: x

- op: index_select
  args: (Tensor x, int dim, Tensor index)
  index: index
  infer_meta: index_select_meta
  kernel: index_select
  cost: 2 * out.numel
  require:
    - that: index.ndim <= 1 && x.dtype != bool
      else: the index must be a vector
  backward: index_select_grad

- backward_op: index_select_grad
  forward: index_select (Tensor x, int dim, Tensor index) -> Tensor(out)
  args: (Tensor x, Tensor index, Tensor out_grad, int dim)
  output: Tensor(x_grad)
  kernel: index_select_grad
  no_need_buffer: x
  reads: {x_grad: [index]}
  composite:
    x_grad: index_add(zeros(x.shape, x.dtype), dim, index, out_grad)

- op: rms_norm
  args: (Tensor x, int[] normalized_shape, Tensor? weight, float eps = 1e-6)
  output: Tensor(out), Tensor(scale)
  intermediate: scale
  per_column: weight
  mixed: weight
  reduce: {last: normalized_shape}
  formula: |
    let scale = rsqrt(mean(square(x)) + eps);
    x * scale * weight.unwrap_or(1)
  backward: rms_norm_grad

- backward_op: rms_norm_grad
  forward: rms_norm
  formula: |
    let g = out_grad * weight.unwrap_or(1);
    let x_grad = scale * (g - x * scale * scale * mean(g * x));
    let weight_grad = out_grad * x * scale;

- op: cross_entropy
  args: (Tensor logits, Tensor target, int ignore_index = -100, float? cap)
  index: target
  per_row: target
  reduce: -1
  formula: |
    let z = if cap.is_some() { cap * tanh(logits / cap) } else { logits };
    let top = detach(max(z));
    if target == ignore_index { 0 } else { top + log(sum(exp(z - top))) - pick(z, target) }
  backward: auto

- op: activation
  args: (Tensor x, str type = "soft", float p = 0.5)
  choices: {type: [soft, hard, drop]}
  formula: |
    match type {
      "soft" => x * sigmoid(x),
      "hard" => if x < -3 { 0 } else if x > 3 { x } else { x * (x + 3) / 6 },
      "drop" => { if uniform() < p { 0 } else { x / (1 - p) } }
    }
  backward: auto

- op: any
  args: (Tensor x, int[] dim = {}, bool keepdim = false)
  dtypes: float, int, bool
  reduce: {over: dim, keepdim: keepdim}
  formula: any(x != 0)

- op: distance
  args: (Tensor x, Tensor y, Tensor? bias, int? dim, str reduction = "sum")
  choices: {reduction: [none, sum]}
  invoke: |
    let d = dim.unwrap_or(-1);
    let gap = where(x > y, x - y, abs(y - x)) / x.size(d).sqrt();
    let (values, order) = linear(gap, y, bias).sort(descending = true);
    let shaped = reshape(values, [x.shape[..d], 1, x.shape[d..]]);
    match reduction { "none" => shaped, "sum" => sum(shaped, d, keepdim = bias.is_some() && bias.ndim > 0) }

- op: both
  args: (Tensor x)
  output: Tensor(first), Tensor(second)
  invoke: (reglu(x, 2), -x)

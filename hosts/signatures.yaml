# Ops for the hosts' tests, with the kinds of signature that the gallery lacks.

- op: reglu
  doc: Gated ReLU.
  args: (Tensor gate, Tensor up)
  formula: maximum(gate, 0) * up
  backward: auto

- op: growth
  doc: "It has two results. Quotes stay text: \"\"\" \\N{}"
  args: (Tensor x)
  output: Tensor(out), Tensor(twice)
  formula: |
    let twice = 2 * x;
    exp(x)
  backward: auto

- op: kept_sine
  args: (Tensor x)
  output: Tensor(out), Tensor(slope)
  intermediate: slope
  formula: |
    let slope = cos(x);
    sin(x)
  backward: auto

- op: sum_of_five
  args: (Tensor a, Tensor b, Tensor c, Tensor d, Tensor e)
  output: Tensor(out), Tensor(product), Tensor(is_positive)
  formula: |
    let product = a * b * c * d * e;
    let is_positive = product > 0;
    a + 2 * b + 3 * c + 4 * d + 5 * e
  backward: auto

- op: regroup
  args: (Tensor[] parts, int[] sizes, Tensor? scale)
  output: Tensor[](out)
  invoke: split(square(cat(parts)) * scale.unwrap_or(1), sizes)

- op: pair_sums
  args: (Tensor x)
  axes: {x: (n p), out: n}
  sizes: {p: 2}
  formula: sum(x * x, p)
  backward: auto

- op: lambda
  args: (Tensor in, float with, Tensor? from, str mode = "up", DataType dtype = f64, int[] dims = {0},
    float[] mix = {1.5})
  choices: {mode: [up, down]}
  invoke: |
    let moved = if mode == "up" { in + with } else { in - with };
    flip(cast(moved * from.unwrap_or(1) * mix[0], dtype), dims)

- op: maybe_square
  args: (Tensor x, bool wanted = false)
  output: Tensor?(squared), Tensor(out)
  formula: |
    let squared = if wanted { x * x } else { None };
    let out = sin(x);
  backward: auto

- op: noisy
  args: (Tensor x)
  invoke: dropout(x * x, 0.5)

- op: ramp
  args: (float step = 0.5, int length)
  invoke: step * cast(arange(0, length), f32)
  backward: none

- op: plain_rms_norm
  args: (Tensor x, Tensor weight)
  reduce: -1
  per_column: weight
  formula: x * rsqrt(mean(x * x) + 1e-6) * weight
  backward: auto

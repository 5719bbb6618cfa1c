- op: packed_attention
  doc: >
    Causal attention with grouped heads, over documents that follow each other. `start` is the first key of each
    query's document. The queries are the last of the keys, as with a cache, and each sees at most `window` of them.
  args: (Tensor q, Tensor k, Tensor v, Tensor start, int window)
  axes: {q: i (g r) d, k: j g d, v: j g e, start: i, out: i (g r) e}
  index: start
  visible: |
    let own = i + count(j) - count(i);
    j <= own && own - j < window && j >= start
  formula: dot(softmax(dot(q, k, d) * rsqrt(count(d)), j), v, j)
  backward: auto

- op: frozen_head_loss
  doc: >
    Each token's cross entropy under a head that is not trained. The logits exist a block at a time, and only once:
    the gradient is worked out while they are there.
  args: (Tensor x, Tensor head, Tensor target)
  output: Tensor(out), Tensor(slope)
  intermediate: slope
  non_differentiable: head
  index: target
  axes: {x: t d, head: word d, target: t, out: t, slope: t d}
  output_dtype: {out: compute}
  formula: |
    let logits = dot(x, head, d);
    let shifted = logits - detach(max(logits, word));
    let total = sum(exp(shifted), word);
    let slope = dot(exp(shifted), head, word) / total - head.at(word = target);
    log(total) - sum(if word == target { shifted } else { 0 }, word)
  backward: frozen_head_loss_grad

- op: quantize
  doc: >
    Rounds each `group` of a row to 16 even levels from its least weight to its greatest. A byte holds one weight of
    the group's first half, and one of its second.
  args: (Tensor weight, int group)
  output: Tensor(packed), Tensor(step), Tensor(least)
  output_dtype: {packed: u8, step: bf16, least: bf16}
  axes: {weight: n (g half k), packed: n (g k), step: n g, least: n g}
  sizes: {half: 2, k: group / 2}
  formula: |
    let least = min(weight, half, k);
    let step = (max(weight, half, k) - least) / 15;
    let level = if step > 0 { round((weight - least) / step) } else { 0 };
    let packed = level.at(half = 0) + 16 * level.at(half = 1);
  backward: none
  examples: ["quantize(constant([0, 15, 3, 7, 1, 1, 1, 1], f64).reshape([1, 8]), 4)"]

- op: quantized_linear
  doc: A linear layer whose weight `quantize` made. That is in floats only a block at a time.
  args: (Tensor x, Tensor packed, Tensor step, Tensor least, Tensor? bias)
  index: packed
  mixed: step, least
  non_differentiable: step, least
  axes: {x: t (g half k), packed: n (g k), step: n g, least: n g, bias: n, out: t n}
  sizes: {half: 2}
  formula: |
    let high = floor(packed * 0.0625);
    let level = if half == 0 { packed - 16 * high } else { high };
    dot(x, least + step * level, g, half, k) + bias.unwrap_or(0)
  backward: auto
  examples:
    - quantized_linear(randn([3, 8], f64), cast(randint(0, 256, [5, 4]), u8), rand([5, 2], f64), randn([5, 2], f64))

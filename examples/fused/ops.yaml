# ---- Pointwise and along rows ----------------------------------------------------------------------------------------

- op: offset_rms_norm
  doc: RMSNorm whose weight is stored as an offset from 1. The weight may be f32 beside half activations.
  args: (Tensor x, Tensor weight, float eps = 1e-6)
  reduce: -1
  per_column: weight
  mixed: weight
  formula: x * rsqrt(mean(x * x) + eps) * (1 + weight)
  backward: auto

- op: add_rms_norm
  doc: Adds a residual, and gives both the normalised sum and the sum itself.
  args: (Tensor x, Tensor residual, Tensor weight, float eps = 1e-6)
  output: Tensor(out), Tensor(total)
  reduce: -1
  per_column: weight
  formula: |
    let total = x + residual;
    total * rsqrt(mean(total * total) + eps) * weight
  backward: auto

- op: capped_cross_entropy
  doc: The cross entropy of each row, with a soft cap on the logits and a z-loss. It is in f32 for half logits.
  args: (Tensor logits, Tensor target, float cap = 30.0, float z_loss = 1e-4)
  reduce: -1
  index: target
  per_row: target
  output_dtype: {out: compute}
  formula: |
    let capped = cap * tanh(logits / cap);
    let log_z = max(capped) + log(sum(exp(capped - max(capped))));
    log_z - pick(capped, target) + z_loss * log_z * log_z
  backward: auto

- op: bias_dropout_add
  doc: Bias, dropout and residual in one pass. Backward keeps nothing, and draws the mask again.
  args: (Tensor x, Tensor bias, Tensor residual, float p)
  require:
    - that: 0.0 <= p && p < 1.0
      else: p must be at least 0 and less than 1
  formula: residual + if uniform() >= p { (x + bias) / (1 - p) } else { 0 }
  backward: auto

- op: fake_quantize
  doc: Rounds to a grid of integers times `scale`, and lets the gradient straight through within its range.
  args: (Tensor x, float scale, int low = -128, int high = 127)
  formula: minimum(maximum(round(x / scale), low), high) * scale
  backward: fake_quantize_grad

- op: focal_loss
  doc: Binary cross entropy with logits, weighted down where the prediction is already good.
  args: (Tensor logits, Tensor target, float alpha = 0.25, float gamma = 2.0)
  non_differentiable: target
  formula: |
    let p = sigmoid(logits);
    let miss = p * (1 - target) + (1 - p) * target;
    let entropy = maximum(logits, 0) - logits * target + log1p(exp(-abs(logits)));
    (alpha * target + (1 - alpha) * (1 - target)) * pow(miss, gamma) * entropy
  backward: auto
  examples:
    - focal_loss(randn([2, 3], f64), rand([2, 3], f64))
    - focal_loss(randn([4], f64), round(rand([4], f64)), 0.5, 1.5)

# ---- Attention. `g` counts the heads of keys, and `r` the heads of queries that share each. -------------------------

- op: window_attention
  doc: Causal attention over the last `window` keys, with a soft cap on the scores. Its time is linear in the sequence.
  args: (Tensor q, Tensor k, Tensor v, int window, float cap = 50.0)
  axes: {q: b (g r) i d, k: b g j d, v: b g j e, out: b (g r) i e}
  visible: j <= i && i - j < window
  formula: dot(softmax(cap * tanh(dot(q, k, d) * rsqrt(count(d)) / cap), j), v, j)
  backward: auto

- op: alibi_attention
  doc: Attention in which each head marks distant keys down. The queries are the last of the keys, as with a cache.
  args: (Tensor q, Tensor k, Tensor v, Tensor slope)
  axes: {q: b h i d, k: b h j d, v: b h j e, slope: h, out: b h i e}
  visible: j <= i + count(j) - count(i)
  formula: |
    let distance = i + count(j) - count(i) - j;
    dot(softmax(dot(q, k, d) * rsqrt(count(d)) - slope * distance, j), v, j)
  backward: auto

- op: packed_attention
  doc: Causal attention within each of the documents that are packed into a row. A negative document is padding.
  args: (Tensor q, Tensor k, Tensor v, Tensor document)
  axes: {q: b h i d, k: b h j d, v: b h j e, document: b i, out: b h i e}
  index: document
  sizes: {j: count(i)}
  visible: j <= i && document >= 0 && document == document.at(i = j)
  formula: dot(softmax(dot(q, k, d) * rsqrt(count(d)), j), v, j)
  backward: auto

# ---- Losses that never hold their logits -----------------------------------------------------------------------------

- op: distillation_loss
  doc: For each token, the divergence of a student's head from its teacher's.
  args: (Tensor x, Tensor head, Tensor teacher_x, Tensor teacher_head, float temperature = 2.0)
  axes: {x: .. d, head: v d, teacher_x: .. e, teacher_head: v e, out: ..}
  non_differentiable: teacher_x, teacher_head
  output_dtype: {out: compute}
  formula: |
    let student = log_softmax(dot(x, head, d) / temperature, v);
    let teacher = log_softmax(dot(teacher_x, teacher_head, e) / temperature, v);
    sum(exp(teacher) * (teacher - student), v)
  backward: auto

- op: contrastive_loss
  doc: The loss of CLIP, in which each image must pick out its text, and each text its image.
  args: (Tensor images, Tensor texts, Tensor scale)
  axes: {images: i d, texts: j d, scale: "", out: ""}
  sizes: {j: count(i)}
  output_dtype: {out: compute}
  formula: |
    let logits = scale * dot(images, texts, d);
    (mean(logsumexp(logits, j), i) + mean(logsumexp(logits, i), j)) / 2 - mean(logits.at(j = i), i)
  backward: auto

# ---- Scans -----------------------------------------------------------------------------------------------------------

- op: gated_recurrence
  doc: A minimal GRU. It gives its last state too, which can start the next call.
  args: (Tensor x, Tensor gate, Tensor? start)
  output: Tensor(out), Tensor(last)
  axes: {x: b t d, gate: b t d, start: b d, out: b t d, last: b d}
  formula: |
    let keep = sigmoid(gate);
    let out = scan(keep, (1 - keep) * x, t, initial = start.unwrap_or(0));
    let last = out.at(t = count(t) - 1);
  backward: auto

- op: linear_attention
  doc: Gated linear attention, whose state is a matrix that decays by a gate for each feature of the keys.
  args: (Tensor q, Tensor k, Tensor v, Tensor gate)
  axes: {q: .. t d, k: .. t d, v: .. t e, gate: .. t d, out: .. t e}
  formula: dot(q, scan(sigmoid(gate), k * v, t), d)
  backward: auto

- op: discounted_returns
  doc: The discounted sum of each reward and those after it, up to the end of its episode.
  args: (Tensor reward, Tensor done, float discount = 0.99)
  axes: {reward: .. t, done: .. t, out: .. t}
  mask: done
  formula: scan(if done { 0 } else { discount }, reward, t, reverse = true)
  backward: auto

# ---- Products of computed operands -----------------------------------------------------------------------------------

- op: nibble_linear
  doc: A linear layer with two weights in each byte, and a scale for each group of them. No float weight is ever whole.
  args: (Tensor x, Tensor packed, Tensor scale)
  axes: {x: .. (g k p), packed: n (g k), scale: n g, out: .. n}
  sizes: {p: 2}
  index: packed
  formula: |
    let level = if p == 0 { packed % 16 } else { floor(packed / 16) };
    dot(x, scale * (level - 8), g, k, p)
  backward: auto
  examples:
    - nibble_linear(randn([3, 12], f64), cast(randint(0, 256, [4, 6]), u8), randn([4, 2], f64))

# ---- Optimizers ------------------------------------------------------------------------------------------------------

- op: lion
  doc: Steps by the sign of a blend of the gradient and its running mean.
  args: (Tensor param, Tensor grad, Tensor mean, float lr, float beta1 = 0.9, float beta2 = 0.99,
    float weight_decay = 0.0)
  output: Tensor(out), Tensor(new_mean)
  updates: {param: out, mean: new_mean}
  formula: |
    let new_mean = beta2 * mean + (1 - beta2) * grad;
    param * (1 - lr * weight_decay) - lr * sign(beta1 * mean + (1 - beta1) * grad)

- op: muon
  doc: Steps a matrix by its momentum, made nearly orthogonal.
  args: (Tensor param, Tensor grad, Tensor velocity, float lr, float momentum = 0.95, float weight_decay = 0.1)
  output: Tensor(out), Tensor(new_velocity)
  updates: {param: out, velocity: new_velocity}
  require:
    - that: param.ndim == 2
      else: param must be a matrix; put the other parameters in a group of their own
  invoke: |
    let new_velocity = lerp(grad, velocity, momentum);
    let ahead = lerp(grad, new_velocity, momentum);
    let (rows, cols) = param.shape;
    let step = if rows > cols { orthogonalise(ahead.transpose(0, 1)).transpose(0, 1) } else { orthogonalise(ahead) };
    (param * (1 - lr * weight_decay) - lr * sqrt(max(1.0, 1.0 * rows / cols)) * step, new_velocity)
  examples:
    - muon(randn([2, 3], f64), randn([2, 3], f64), randn([2, 3], f64), 0.02)
    - muon(randn([4, 2], f64), randn([4, 2], f64), randn([4, 2], f64), 0.02)

- op: orthogonalise
  doc: Five rounds of Newton and Schulz's iteration, which takes each singular value of a wide matrix near to 1.
  args: (Tensor x)
  private: true
  invoke: |
    let unit = x / maximum(sqrt(sum(square(x))), 1e-7);
    unit.newton_schulz().newton_schulz().newton_schulz().newton_schulz().newton_schulz()

- op: newton_schulz
  args: (Tensor x)
  private: true
  invoke: |
    let gram = matmul(x, x.transpose(0, 1));
    3.4445 * x + matmul(2.0315 * matmul(gram, gram) - 4.775 * gram, x)

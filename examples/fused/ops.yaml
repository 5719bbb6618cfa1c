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

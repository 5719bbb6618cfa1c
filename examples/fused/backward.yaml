- backward_op: fake_quantize_grad
  forward: fake_quantize
  inexact: the straight-through estimator; the true gradient of rounding is 0
  formula: |
    let level = round(x / scale);
    let x_grad = if low <= level && level <= high { out_grad } else { 0 };

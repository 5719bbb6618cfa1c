# The standard ops. Names and meanings are PyTorch's. docs/definitions.md describes the keys.

# ---- Pointwise maths -------------------------------------------------------------------------------------------------

- op: abs
  doc: The absolute value. Its gradient at 0 is 0.
  args: (Tensor x)
  dtypes: float, int
  formula: abs(x)
  backward: auto

- op: neg
  doc: The negation.
  args: (Tensor x)
  dtypes: float, int
  formula: -x
  backward: auto

- op: sign
  doc: '-1, 0 or 1, by the sign of `x`.'
  args: (Tensor x)
  dtypes: float, int
  formula: sign(x)
  backward: auto

- op: square
  doc: The square.
  args: (Tensor x)
  dtypes: float, int
  formula: x * x
  backward: auto

- op: reciprocal
  doc: One over `x`.
  args: (Tensor x)
  formula: 1 / x
  backward: auto

- op: sqrt
  doc: The square root.
  args: (Tensor x)
  formula: sqrt(x)
  backward: auto

- op: rsqrt
  doc: One over the square root.
  args: (Tensor x)
  formula: rsqrt(x)
  backward: auto

- op: exp
  doc: e to the power `x`.
  args: (Tensor x)
  formula: exp(x)
  backward: auto

- op: exp2
  doc: 2 to the power `x`.
  args: (Tensor x)
  formula: exp2(x)
  backward: auto

- op: expm1
  doc: '`exp(x) - 1`, accurate near 0.'
  args: (Tensor x)
  formula: expm1(x)
  backward: auto

- op: log
  doc: The natural logarithm.
  args: (Tensor x)
  formula: log(x)
  backward: auto

- op: log2
  doc: The logarithm to base 2.
  args: (Tensor x)
  formula: log2(x)
  backward: auto

- op: log10
  doc: The logarithm to base 10.
  args: (Tensor x)
  formula: log10(x)
  backward: auto

- op: log1p
  doc: '`log(1 + x)`, accurate near 0.'
  args: (Tensor x)
  formula: log1p(x)
  backward: auto

- op: sin
  doc: The sine.
  args: (Tensor x)
  formula: sin(x)
  backward: auto

- op: cos
  doc: The cosine.
  args: (Tensor x)
  formula: cos(x)
  backward: auto

- op: tan
  doc: The tangent.
  args: (Tensor x)
  formula: tan(x)
  backward: auto

- op: asin
  doc: The inverse sine.
  args: (Tensor x)
  formula: asin(x)
  backward: auto

- op: acos
  doc: The inverse cosine.
  args: (Tensor x)
  formula: acos(x)
  backward: auto

- op: atan
  doc: The inverse tangent.
  args: (Tensor x)
  formula: atan(x)
  backward: auto

- op: sinh
  doc: The hyperbolic sine.
  args: (Tensor x)
  formula: sinh(x)
  backward: auto

- op: cosh
  doc: The hyperbolic cosine.
  args: (Tensor x)
  formula: cosh(x)
  backward: auto

- op: tanh
  doc: The hyperbolic tangent. Its gradient comes from its result, so in f32 it is within 1e-7, and 0 beyond ±9.
  args: (Tensor x)
  formula: tanh(x)
  backward: auto

- op: asinh
  doc: The inverse hyperbolic sine.
  args: (Tensor x)
  formula: asinh(x)
  backward: auto

- op: acosh
  doc: The inverse hyperbolic cosine.
  args: (Tensor x)
  formula: acosh(x)
  backward: auto

- op: atanh
  doc: The inverse hyperbolic tangent.
  args: (Tensor x)
  formula: atanh(x)
  backward: auto

- op: erf
  doc: The error function.
  args: (Tensor x)
  formula: erf(x)
  backward: auto

- op: erfc
  doc: '`1 - erf(x)`, accurate for large `x`.'
  args: (Tensor x)
  formula: erfc(x)
  backward: auto

- op: floor
  doc: Rounds down.
  args: (Tensor x)
  dtypes: float, int
  formula: floor(x)
  backward: auto

- op: ceil
  doc: Rounds up.
  args: (Tensor x)
  dtypes: float, int
  formula: ceil(x)
  backward: auto

- op: round
  doc: Rounds to the nearest integer, and halves to the even one.
  args: (Tensor x)
  dtypes: float, int
  formula: round(x)
  backward: auto

- op: trunc
  doc: Rounds towards zero.
  args: (Tensor x)
  dtypes: float, int
  formula: trunc(x)
  backward: auto

# ---- Arithmetic ------------------------------------------------------------------------------------------------------

- op: add
  doc: The sum. Integers wrap on overflow, and bools give their logical or.
  args: (Tensor x, Tensor y)
  dtypes: float, int, bool
  formula: x + y
  backward: auto

- op: sub
  doc: The difference.
  args: (Tensor x, Tensor y)
  dtypes: float, int
  formula: x - y
  backward: auto

- op: mul
  doc: The product. Bools give their logical and.
  args: (Tensor x, Tensor y)
  dtypes: float, int, bool
  formula: x * y
  backward: auto

- op: div
  doc: The quotient. For integers it is rounded towards zero, and a zero divisor is an error.
  args: (Tensor x, Tensor y)
  dtypes: float, int
  formula: x / y
  backward: auto

- op: remainder
  doc: The remainder, with the sign of `y`. For integers a zero divisor is an error.
  args: (Tensor x, Tensor y)
  dtypes: float, int
  formula: remainder(x, y)
  backward: auto

- op: pow
  doc: >
    `x` to the power `y`. The gradient of `x` is 0 where `y` is 0, and that of `y` where `x` is 0 and `y >= 0`.
    Integers wrap on overflow, and to a negative power all but 1 and -1 give 0.
  args: (Tensor x, Tensor y)
  dtypes: float, int
  formula: pow(x, y)
  backward: auto

- op: maximum
  doc: The larger, or NaN if either is. A tie splits the gradient evenly.
  args: (Tensor x, Tensor y)
  dtypes: float, int, bool
  formula: maximum(x, y)
  backward: auto

- op: minimum
  doc: The smaller, or NaN if either is. A tie splits the gradient evenly.
  args: (Tensor x, Tensor y)
  dtypes: float, int, bool
  formula: minimum(x, y)
  backward: auto

- op: atan2
  doc: The angle whose tangent is `x / y`, in the quadrant of their signs. Its gradient at (0, 0) is 0.
  args: (Tensor x, Tensor y)
  formula: atan2(x, y)
  backward: auto

- op: hypot
  doc: '`sqrt(x * x + y * y)`, without overflow.'
  args: (Tensor x, Tensor y)
  formula: hypot(x, y)
  backward: auto

- op: logaddexp
  doc: '`log(exp(x) + exp(y))`, without overflow.'
  args: (Tensor x, Tensor y)
  formula: |
    let high = if x > y { x } else { y };
    let low = if x > y { y } else { x };
    if x == y && isinf(x) { x } else { high + log1p(exp(low - high)) }
  backward: auto

- op: xlogy
  doc: '`x * log(y)`, but 0 where `x` is 0. The gradient of `x` is 0 where `x` is 0 and `y <= 0`.'
  args: (Tensor x, Tensor y)
  formula: if x == 0 && !isnan(y) { 0 } else { x * log(y) }
  backward: xlogy_grad

- op: lerp
  doc: The point that lies `weight` of the way from `x` to `end`.
  args: (Tensor x, Tensor end, Tensor weight)
  formula: if abs(weight) < 0.5 { x + weight * (end - x) } else { end - (1 - weight) * (end - x) }
  backward: auto

- op: clamp
  doc: Limits `x` to a range. With `min > max` it gives `max`. Its gradient at both bounds is 0.
  args: (Tensor x, float? min, float? max)
  dtypes: float, int
  require:
    - that: min.is_some() || max.is_some()
      else: at least one of min and max must be given
  formula: |
    let low = min.unwrap_or(-INFINITY);
    let high = max.unwrap_or(INFINITY);
    let raised = if x <= low || isnan(low) { low } else { x };
    if raised >= high || isnan(high) { high } else { raised }
  backward: auto
  examples:
    - clamp(randn([2, 3], f64), -0.5, 0.5)
    - clamp(randn([4], f64), max = 0.25)
    - clamp(randn([], f64), 1.0, -1.0)
    - clamp(randn([0, 2], f64), min = 0.0)

# ---- Comparisons and masks -------------------------------------------------------------------------------------------

- op: eq
  doc: Whether `x` equals `y`.
  args: (Tensor x, Tensor y)
  dtypes: float, int, bool
  formula: x == y

- op: ne
  doc: Whether `x` differs from `y`.
  args: (Tensor x, Tensor y)
  dtypes: float, int, bool
  formula: x != y

- op: lt
  doc: Whether `x` is less than `y`.
  args: (Tensor x, Tensor y)
  dtypes: float, int, bool
  formula: x < y

- op: le
  doc: Whether `x` is at most `y`.
  args: (Tensor x, Tensor y)
  dtypes: float, int, bool
  formula: x <= y

- op: gt
  doc: Whether `x` is greater than `y`.
  args: (Tensor x, Tensor y)
  dtypes: float, int, bool
  formula: x > y

- op: ge
  doc: Whether `x` is at least `y`.
  args: (Tensor x, Tensor y)
  dtypes: float, int, bool
  formula: x >= y

- op: isnan
  doc: Whether `x` is NaN.
  args: (Tensor x)
  dtypes: float, int, bool
  formula: isnan(x)

- op: isinf
  doc: Whether `x` is infinite.
  args: (Tensor x)
  dtypes: float, int, bool
  formula: isinf(x)

- op: isfinite
  doc: Whether `x` is neither infinite nor NaN.
  args: (Tensor x)
  dtypes: float, int, bool
  formula: isfinite(x)

- op: logical_not
  doc: Whether `x` is false or zero.
  args: (Tensor x)
  dtypes: float, int, bool
  formula: x == 0

- op: logical_and
  doc: Whether both are true or nonzero.
  args: (Tensor x, Tensor y)
  dtypes: float, int, bool
  formula: x != 0 && y != 0

- op: logical_or
  doc: Whether either is true or nonzero.
  args: (Tensor x, Tensor y)
  dtypes: float, int, bool
  formula: x != 0 || y != 0

- op: where
  doc: '`x` where `condition` holds, and `y` elsewhere.'
  args: (Tensor condition, Tensor x, Tensor y)
  dtypes: float, int, bool
  mask: condition
  formula: if condition { x } else { y }
  backward: auto

- op: masked_fill
  doc: '`x`, with `value` where `mask` holds.'
  args: (Tensor x, Tensor mask, float value)
  dtypes: float, int, bool
  mask: mask
  formula: if mask { value } else { x }
  backward: auto

# ---- Activations -----------------------------------------------------------------------------------------------------

- op: sigmoid
  doc: The logistic function. Its gradient comes from its result, so in f32 it is within 1e-7, and 0 above 17.
  args: (Tensor x)
  formula: sigmoid(x)
  backward: auto

- op: relu
  doc: '`x` where it is positive, and 0 elsewhere. Its gradient at 0 is 0.'
  args: (Tensor x)
  dtypes: float, int
  formula: maximum(x, 0)
  backward: relu_grad

- op: relu6
  doc: '`x` limited to the range from 0 to 6. Its gradient at both bounds is 0.'
  args: (Tensor x)
  dtypes: float, int
  formula: hardtanh(x, 0, 6)
  backward: auto

- op: leaky_relu
  doc: '`x` where it is positive, and a multiple of it elsewhere, 0 included.'
  args: (Tensor x, float negative_slope = 0.01)
  formula: if x > 0 { x } else { negative_slope * x }
  backward: auto

- op: elu
  doc: The exponential linear unit.
  args: (Tensor x, float alpha = 1.0)
  formula: if x > 0 { x } else { alpha * expm1(x) }
  backward: auto

- op: celu
  doc: The exponential linear unit that is smooth for any `alpha`.
  args: (Tensor x, float alpha = 1.0)
  require:
    - that: alpha != 0.0
      else: alpha must not be 0
  formula: if x > 0 { x } else { alpha * expm1(x / alpha) }
  backward: auto

- op: selu
  doc: The self-normalising exponential linear unit. At 0 it takes the negative branch.
  args: (Tensor x)
  formula: 1.0507009873554805 * elu(x, 1.6732632423543772)
  backward: auto

- op: gelu
  doc: The Gaussian error linear unit, exact or by its tanh approximation.
  args: (Tensor x, str approximate = "none")
  choices: {approximate: [none, tanh]}
  formula: |
    if approximate == "tanh" {
        // (1 + tanh(u)) / 2 is sigmoid(2u).
        // Past 30 it is flat, and the cap keeps its gradient from being zero times infinity.
        let square = if abs(x) > 30 { 900 } else { x * x };
        x * sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * square))
    } else {
        0.5 * x * erfc(-0.7071067811865476 * x)
    }
  backward: auto

- op: silu
  doc: '`x * sigmoid(x)`, also called swish. At -inf it is NaN, as `gelu` and `mish` are.'
  args: (Tensor x)
  formula: x * sigmoid(x)
  backward: auto

- op: mish
  doc: '`x * tanh(softplus(x))`.'
  args: (Tensor x)
  formula: |
    // The same with a single exponential. Past 20 the fraction is 1 even in f64.
    let e = exp(if x > 20 { 20 } else { x });
    let n = e * (e + 2);
    x * (n / (n + 2))
  backward: auto

- op: softplus
  doc: A smooth `relu`. It is linear where `x * beta` is strictly above `threshold`.
  args: (Tensor x, float beta = 1.0, float threshold = 20.0)
  formula: |
    let z = x * beta;
    let smooth = (if z > 0 { z } else { 0 }) + log1p(exp(if z > 0 { -z } else { z }));
    if z > threshold { x } else { smooth / beta }
  backward: auto

- op: logsigmoid
  doc: '`log(sigmoid(x))`, without overflow.'
  args: (Tensor x)
  formula: (if x < 0 { x } else { 0 }) - log1p(exp(if x < 0 { x } else { -x }))
  backward: auto

- op: softsign
  doc: '`x / (1 + abs(x))`.'
  args: (Tensor x)
  formula: x / (1 + abs(x))
  backward: softsign_grad

- op: hardtanh
  doc: '`x` limited to a range. Its gradient at both bounds is 0.'
  args: (Tensor x, float min_val = -1.0, float max_val = 1.0)
  require:
    - that: min_val <= max_val
      else: min_val must not be greater than max_val
  dtypes: float, int
  formula: if x <= min_val { min_val } else if x >= max_val { max_val } else { x }
  backward: auto

- op: hardsigmoid
  doc: A piecewise linear `sigmoid`. Its gradient at both bounds is 0.
  args: (Tensor x)
  formula: if x <= -3 { 0 } else if x >= 3 { 1 } else { (x + 3) / 6 }
  backward: auto

- op: hardswish
  doc: '`x * hardsigmoid(x)`. Its gradient is 0 at -3, and 1 at 3.'
  args: (Tensor x)
  formula: x * hardsigmoid(x)
  backward: auto

- op: swiglu
  doc: '`silu(gate) * up`. Its gradient can be NaN where `gate * up` overflows.'
  args: (Tensor gate, Tensor up)
  formula: silu(gate) * up
  backward: auto

- op: glu
  doc: The first half of `dim` times the sigmoid of the second.
  args: (Tensor x, int dim = -1)
  require:
    - that: x.ndim > 0 && x.size(dim) % 2 == 0
      else: the size of dim must be even
  invoke: |
    let half = x.size(dim) / 2;
    sigmoid_gate(narrow(x, dim, 0, half), narrow(x, dim, half, half))
  examples:
    - glu(randn([3, 4], f64))
    - glu(randn([2, 0], f64), 0)

- op: sigmoid_gate
  doc: The pointwise part of `glu`.
  args: (Tensor x, Tensor gate)
  private: true
  formula: x * sigmoid(gate)
  backward: auto

- op: dropout
  doc: Zeroes each element with probability `p`, and scales up the rest. Backward draws the mask again.
  args: (Tensor x, float p)
  require:
    - that: 0.0 <= p && p <= 1.0
      else: p must be between 0 and 1
  formula: if uniform() >= p { x * (1 / (1 - p)) } else { 0 }
  backward: auto

# ---- Reductions ------------------------------------------------------------------------------------------------------

- op: sum
  doc: The sum over `dim`, or over everything if it is empty. Partial sums of halves and of f32 can overflow f32.
  args: (Tensor x, int[] dim = {}, bool keepdim = false)
  dtypes: float, int, bool_as_int
  reduce: {over: dim, keepdim: keepdim}
  formula: sum(x)
  backward: auto

- op: mean
  doc: The mean over `dim`, or over everything if it is empty. It overflows where `sum` does.
  args: (Tensor x, int[] dim = {}, bool keepdim = false)
  reduce: {over: dim, keepdim: keepdim}
  formula: mean(x)
  backward: auto

- op: amax
  doc: The largest element over `dim`, or over everything if it is empty. Ties share the gradient evenly.
  args: (Tensor x, int[] dim = {}, bool keepdim = false)
  dtypes: float, int, bool
  reduce: {over: dim, keepdim: keepdim, nonempty: true}
  formula: max(x)
  backward: auto

- op: amin
  doc: The smallest element over `dim`, or over everything if it is empty. Ties share the gradient evenly.
  args: (Tensor x, int[] dim = {}, bool keepdim = false)
  dtypes: float, int, bool
  reduce: {over: dim, keepdim: keepdim, nonempty: true}
  formula: min(x)
  backward: auto

- op: logsumexp
  doc: '`log(sum(exp(x)))` over `dim`, or over everything if it is empty. An infinite result passes no gradient.'
  args: (Tensor x, int[] dim = {}, bool keepdim = false)
  reduce: {over: dim, keepdim: keepdim}
  formula: |
    let top = detach(max(x));
    if isinf(top) { top } else { top + log(sum(exp(x - top))) }
  backward: auto

- op: any
  doc: Whether any element is true or nonzero over `dim`, or over everything if it is empty.
  args: (Tensor x, int[] dim = {}, bool keepdim = false)
  dtypes: float, int, bool
  reduce: {over: dim, keepdim: keepdim}
  formula: any(x != 0)

- op: all
  doc: Whether every element is true or nonzero over `dim`, or over everything if it is empty.
  args: (Tensor x, int[] dim = {}, bool keepdim = false)
  dtypes: float, int, bool
  reduce: {over: dim, keepdim: keepdim}
  formula: all(x != 0)

- op: var
  doc: The variance over `dim`, or over everything if it is empty. The divisor is the count less `correction`.
  args: (Tensor x, int[] dim = {}, bool keepdim = false, int correction = 1)
  reduce: {over: dim, keepdim: keepdim}
  formula: |
    // Shifting by an element keeps a large mean from cancelling, and makes the variance of equal values exactly 0.
    // Scaling by 2^-20 keeps the sum of squares finite wherever their mean is.
    let unit = if max(x) - min(x) > 1e15 { 9.5367431640625e-7 } else { 1 };
    let shifted = x * unit - max(x) * unit;
    sum(square(shifted - mean(shifted))) / maximum(count() - correction, 0) / square(unit)
  backward: var_grad

- op: std
  doc: The square root of `var`. Its gradient at zero variance is 0.
  args: (Tensor x, int[] dim = {}, bool keepdim = false, int correction = 1)
  reduce: {over: dim, keepdim: keepdim}
  formula: |
    // As `var`, with powers of two that keep the squares themselves in range.
    let down = if max(x) - min(x) > 1e15 { 1.3552527156068805e-20 } else { 1 };
    let up = if max(x) - min(x) < 1e-15 { 7.378697629483821e19 } else { 1 };
    let shifted = (x * down - max(x) * down) * up;
    sqrt(sum(square(shifted - mean(shifted))) / maximum(count() - correction, 0)) / (down * up)
  backward: std_grad

- op: argmax
  doc: The position of the first largest element or NaN along `dim`, or in the flattened tensor.
  args: (Tensor x, int? dim, bool keepdim = false)
  dtypes: float, int
  output_dtype: {out: i64}
  reduce: {over: dim, keepdim: keepdim, nonempty: true}
  formula: min(if x == max(x) || isnan(x) { index() } else { count() })

- op: argmin
  doc: The position of the first smallest element or NaN along `dim`, or in the flattened tensor.
  args: (Tensor x, int? dim, bool keepdim = false)
  dtypes: float, int
  output_dtype: {out: i64}
  reduce: {over: dim, keepdim: keepdim, nonempty: true}
  formula: min(if x == min(x) || isnan(x) { index() } else { count() })

- op: sum_to_size
  doc: Sums over the dimensions along which `shape` broadcasts to that of `x`.
  args: (Tensor x, int[] shape)
  dtypes: float, int, bool_as_int
  kernel: sum_to_size
  cuda: sum_to_size
  backward: sum_to_size_grad
  examples:
    - sum_to_size(randn([2, 3, 4], f64), [3, 1])
    - sum_to_size(randn([0, 2], f64), [])

# ---- Softmax and norms -----------------------------------------------------------------------------------------------

- op: softmax
  doc: >
    `exp(x)`, scaled to sum to 1 along `dim`. Its gradient comes from its result, so in f32 it is within about 1e-7 of
    the incoming one's size, however small it is itself.
  args: (Tensor x, int dim)
  reduce: dim
  formula: |
    let e = exp(x - max(x));
    e * (1 / sum(e))
  backward: softmax_grad

- op: log_softmax
  doc: The logarithm of `softmax`, without overflow.
  args: (Tensor x, int dim)
  reduce: dim
  formula: |
    let shifted = x - max(x);
    shifted - log(sum(exp(shifted)))
  backward: log_softmax_grad

- op: layer_norm
  doc: >
    Brings the last dimensions to mean 0 and variance 1, then scales and shifts them.
    The result is NaN where the sum of squared deviations overflows, as in f32 it does for deviations near 1e18.
  args: (Tensor x, int[] normalized_shape, Tensor? weight, Tensor? bias, float eps = 1e-5)
  output: Tensor(out), Tensor(center), Tensor(scale)
  intermediate: center, scale
  mixed: weight, bias
  per_column: weight, bias
  reduce: {last: normalized_shape}
  formula: &normalize |
    // The pass that finds the variance also finds what rounding left out of the mean.
    let near = x - mean(x);
    let rest = mean(near);
    let center = mean(x) + rest;
    let variance = mean(square(near)) - square(rest);
    // An overflow must not pass for a row of zeros.
    let scale = if isinf(variance) { NAN } else { rsqrt(maximum(variance, 0) + eps) };
    (near - rest) * scale * weight.unwrap_or(1) + bias.unwrap_or(0)
  backward: layer_norm_grad

- op: rms_norm
  doc: Brings the last dimensions to a root mean square of 1, then scales them.
  args: (Tensor x, int[] normalized_shape, Tensor? weight, float eps = 1e-6)
  output: Tensor(out), Tensor(scale)
  intermediate: scale
  mixed: weight
  per_column: weight
  reduce: {last: normalized_shape}
  formula: |
    // In case the squares overflow, the same pass also sums them scaled by 2^-80. Adding 2^-60 keeps those from being
    // subnormal, which is slow, and is lost beside a number so large.
    let unit = 8.271806125530277e-25;
    let scaled = mean(square(x * unit + 8.673617379884035e-19));
    let scale = if isinf(mean(x * x)) { unit * rsqrt(scaled) } else { rsqrt(mean(x * x) + eps) };
    x * scale * weight.unwrap_or(1)
  backward: rms_norm_grad

- op: group_norm
  doc: >
    Normalises each group of channels of `[batch, channels, ..]`, then scales and shifts each channel.
    The result is NaN where the sum of squared deviations overflows, as in f32 it does for deviations near 1e18.
  args: (Tensor x, int num_groups, Tensor? weight, Tensor? bias, float eps = 1e-5)
  mixed: weight, bias
  require:
    - that: x.ndim >= 2
      else: x needs a batch and a channel dimension
    - that: num_groups > 0 && x.size(1) % num_groups == 0
      else: num_groups must divide the number of channels
    - that: weight.is_none() || weight.shape == [x.size(1)]
      else: weight must have one element for each channel
    - that: bias.is_none() || bias.shape == [x.size(1)]
      else: bias must have one element for each channel
  invoke: |
    let groups = [num_groups, x.size(1) / num_groups];
    let grouped = reshape(x, [x.size(0), groups, x.shape[2..].product()]);
    let scale = if weight.is_some() { reshape(weight, [groups, 1]) } else { None };
    let shift = if bias.is_some() { reshape(bias, [groups, 1]) } else { None };
    reshape(normalize_groups(grouped, scale, shift, eps), x.shape)
  examples:
    - group_norm(randn([2, 6, 3], f64), 2, randn([6], f64), randn([6], f64))
    - group_norm(randn([2, 4], f64), 1)
    - group_norm(randn([0, 4, 2], f64), 2, bias = randn([4], f64))

- op: normalize_groups
  doc: The part of `group_norm` between the reshapes.
  args: (Tensor x, Tensor? weight, Tensor? bias, float eps)
  private: true
  output: Tensor(out), Tensor(center), Tensor(scale)
  intermediate: center, scale
  mixed: weight, bias
  reduce: {last: 2}
  formula: *normalize
  backward: normalize_groups_grad

# ---- Losses ----------------------------------------------------------------------------------------------------------

- op: reduce_loss
  doc: Applies a loss's `reduction`. The terms come in compute precision, and are rounded only once.
  args: (Tensor terms, str reduction, DataType dtype)
  private: true
  choices: {reduction: [none, mean, sum]}
  invoke: cast(match reduction { "none" => terms, "mean" => mean(terms), "sum" => sum(terms) }, dtype)

- op: mse_loss
  doc: The squared error.
  args: (Tensor x, Tensor target, str reduction = "mean")
  choices: {reduction: [none, mean, sum]}
  invoke: reduce_loss(squared_error(x, target), reduction, x.dtype)

- op: squared_error
  doc: The terms of `mse_loss`.
  args: (Tensor x, Tensor target)
  private: true
  output_dtype: {out: compute}
  formula: square(x - target)
  backward: auto

- op: l1_loss
  doc: The absolute error.
  args: (Tensor x, Tensor target, str reduction = "mean")
  choices: {reduction: [none, mean, sum]}
  invoke: reduce_loss(absolute_error(x, target), reduction, x.dtype)

- op: absolute_error
  doc: The terms of `l1_loss`.
  args: (Tensor x, Tensor target)
  private: true
  output_dtype: {out: compute}
  formula: abs(x - target)
  backward: auto

- op: huber_loss
  doc: Half the squared error up to `delta`, and linear beyond it.
  args: (Tensor x, Tensor target, str reduction = "mean", float delta = 1.0)
  choices: {reduction: [none, mean, sum]}
  require:
    - that: delta > 0.0
      else: delta must be positive
  invoke: reduce_loss(huber_error(x, target, delta), reduction, x.dtype)

- op: huber_error
  doc: The terms of `huber_loss`.
  args: (Tensor x, Tensor target, float delta)
  private: true
  output_dtype: {out: compute}
  formula: |
    let error = x - target;
    if abs(error) < delta { 0.5 * error * error } else { delta * (abs(error) - 0.5 * delta) }
  backward: auto

- op: binary_cross_entropy_with_logits
  doc: The cross entropy between probabilities `target` and `sigmoid(x)`.
  args: (Tensor x, Tensor target, str reduction = "mean")
  choices: {reduction: [none, mean, sum]}
  require:
    - that: x.shape == target.shape
      else: x and target must have the same shape
  invoke: reduce_loss(logistic_error(x, target), reduction, x.dtype)

- op: logistic_error
  doc: The terms of `binary_cross_entropy_with_logits`.
  args: (Tensor x, Tensor target)
  private: true
  output_dtype: {out: compute}
  formula: (if x < 0 { -target * x } else { (1 - target) * x }) + log1p(exp(if x < 0 { x } else { -x }))
  backward: auto

- op: nll_loss
  doc: |
    Minus the log-probability that `x` gives each row's `target` class. The classes are dimension 1, or the only one.
    
    A row whose target is `ignore_index` counts for nothing. `weight` has a value for each class, and takes no gradient.
  args: (Tensor x, Tensor target, Tensor? weight, int ignore_index = -100, str reduction = "mean")
  index: target
  non_differentiable: weight
  mixed: weight
  choices: {reduction: [none, mean, sum]}
  require:
    - that: x.ndim > 0 && target.shape == x.shape.without((x.ndim - 1).min(1))
      else: target must have the shape of x without its class dimension
  invoke: |
    let terms = nll_rows(x, target, weight, (x.ndim - 1).min(1), ignore_index);
    reduce_rows(terms, target, weight, ignore_index, reduction, x.dtype)
  examples:
    - nll_loss(randn([4, 3], f64), randint(0, 3, [4]))
    - nll_loss(randn([2, 3, 2], f64), randint(0, 3, [2, 2]), rand([3], f64), 1, "none")
    - nll_loss(randn([3], f64), randint(0, 3, []))

- op: cross_entropy
  doc: |
    `nll_loss` of `log_softmax(x)`, fused: backward keeps `x` and one value a row.

    The classes are dimension 1, so flatten `[batch, sequence, classes]` to `[rows, classes]`, and `target` to `[rows]`.
    A mean overflows where the weighted sum does. The loss has the dtype of `x`, or else `dtype`: f32 keeps the digits
    of a loss of halves.
  args: >
    (Tensor x, Tensor target, Tensor? weight, int ignore_index = -100, str reduction = "mean",
    float label_smoothing = 0.0, DataType? dtype)
  index: target
  non_differentiable: weight
  mixed: weight
  choices: {reduction: [none, mean, sum]}
  require:
    - that: x.ndim > 0 && target.shape == x.shape.without((x.ndim - 1).min(1))
      else: target must have the shape of x without its class dimension
    - that: 0.0 <= label_smoothing && label_smoothing <= 1.0
      else: label_smoothing must be between 0 and 1
    - that: dtype.unwrap_or(x.dtype).is_float()
      else: dtype must be a float
  invoke: |
    let dim = (x.ndim - 1).min(1);
    let terms = if weight.is_none() && label_smoothing == 0.0 {
        cross_entropy_rows(x, target, dim, ignore_index)
    } else {
        smoothed_cross_entropy_rows(x, target, weight, dim, ignore_index, label_smoothing)
    };
    reduce_rows(terms, target, weight, ignore_index, reduction, dtype.unwrap_or(x.dtype))
  examples:
    - cross_entropy(randn([4, 3], f64), randint(0, 3, [4]))
    - cross_entropy(randn([2, 3, 2], f64), randint(0, 3, [2, 2]), rand([3], f64), 1, "sum", 0.25)
    - cross_entropy(randn([3], f64), randint(0, 3, []), rand([3], f64))
    - cross_entropy(randn([0, 3], f64), randint(0, 3, [0]), reduction = "none")

- op: linear_cross_entropy
  doc: |
    `cross_entropy` of `linear(x, weight, bias)`, whose classes are the last dimension.

    The logits exist only a block at a time, in at most 64 MiB, and are never rounded to a half. Backward computes them
    again, so it takes four matrix products where the two ops take three. As with `linear`, logits in f32 are only
    within about 1e-7 of their size, so huge ones that differ little give no usable loss or gradient.
  args: >
    (Tensor x, Tensor weight, Tensor target, Tensor? bias, int ignore_index = -100, str reduction = "mean",
    DataType? dtype)
  index: target
  mixed: weight, bias
  choices: {reduction: [none, mean, sum]}
  require:
    - that: x.ndim > 0 && target.shape == x.shape[..-1]
      else: target must have the shape of x without its last dimension
    - that: dtype.unwrap_or(x.dtype).is_float()
      else: dtype must be a float
  invoke: |
    let terms = linear_cross_entropy_rows(x, weight, target, bias, ignore_index);
    reduce_rows(terms, target, None, ignore_index, reduction, dtype.unwrap_or(x.dtype))
  examples:
    - linear_cross_entropy(randn([2, 3, 4], f64), randn([5, 4], f64), randint(0, 5, [2, 3]))
    - linear_cross_entropy(randn([4, 2], f64), randn([3, 2], f64), randint(0, 3, [4]), randn([3], f64), 1, "none")

- op: linear_cross_entropy_rows
  doc: The terms of `linear_cross_entropy`.
  args: (Tensor x, Tensor weight, Tensor target, Tensor? bias, int ignore_index)
  private: true
  axes: {x: .. feature, weight: class feature, target: .., bias: class, out: ..}
  index: target
  mixed: weight, bias
  output_dtype: {out: compute}
  formula: |
    let logits = dot(x, weight, feature) + bias.unwrap_or(0);
    let shifted = logits - detach(max(logits, class));
    // Picked from the very logits that are summed, so that no loss is negative. The `at` checks the range.
    let picked = sum(if class == class.at(class = target) { shifted } else { 0 }, class);
    if target == ignore_index { 0 } else { log(sum(exp(shifted), class)) - picked }
  backward: auto

- op: reduce_rows
  doc: As `reduce_loss`, but a mean is over the weights of the rows that are not ignored.
  args: (Tensor terms, Tensor target, Tensor? weight, int ignore_index, str reduction, DataType dtype)
  private: true
  index: target
  mixed: weight
  choices: {reduction: [none, mean, sum]}
  invoke: |
    if reduction == "mean" {
        let shares = if weight.is_some() {
            class_weights(expand(weight, [target.shape, weight.shape]), target, ignore_index)
        } else {
            target != ignore_index
        };
        cast(sum(terms) / sum(cast(shares, terms.dtype)), dtype)
    } else {
        reduce_loss(terms, reduction, dtype)
    }

- op: class_weights
  doc: The weight of each row's class.
  args: (Tensor weight, Tensor target, int ignore_index)
  private: true
  index: target
  per_row: target
  reduce: -1
  formula: if target == ignore_index { 0 } else { pick(weight, target) }
  backward: none

- op: nll_rows
  doc: The terms of `nll_loss`.
  args: (Tensor x, Tensor target, Tensor? weight, int dim, int ignore_index)
  private: true
  output_dtype: {out: compute}
  index: target
  per_row: target
  mixed: weight
  per_column: weight
  non_differentiable: weight
  reduce: dim
  formula: if target == ignore_index { 0 } else { -pick(weight.unwrap_or(1) * x, target) }
  backward: auto

- op: cross_entropy_rows
  doc: The terms of `cross_entropy` in the common case, which needs half the reductions.
  args: (Tensor x, Tensor target, int dim, int ignore_index)
  output: Tensor(out), Tensor(log_sum)
  intermediate: log_sum
  private: true
  output_dtype: {out: compute}
  index: target
  per_row: target
  reduce: dim
  formula: |
    let shift = detach(max(x));
    let log_sum = log(sum(exp(x - shift)));
    if target == ignore_index { 0 } else { log_sum + (shift - pick(x, target)) }
  backward: cross_entropy_rows_grad

- op: smoothed_cross_entropy_rows
  doc: The terms of `cross_entropy` with class weights or label smoothing.
  args: (Tensor x, Tensor target, Tensor? weight, int dim, int ignore_index, float label_smoothing)
  private: true
  output_dtype: {out: compute}
  index: target
  per_row: target
  mixed: weight
  per_column: weight
  non_differentiable: weight
  reduce: dim
  formula: |
    let terms = weight.unwrap_or(1) * -log_softmax(x);
    let smoothing = if label_smoothing == 0 { 0 } else { label_smoothing * mean(terms) };
    if target == ignore_index { 0 } else { (1 - label_smoothing) * pick(terms, target) + smoothing }
  backward: auto

# ---- Creation and conversion -----------------------------------------------------------------------------------------

- op: full
  doc: A tensor with `value` throughout.
  args: (int[] shape, float value, DataType dtype)
  output_dtype: {out: dtype}
  kernel: full
  cuda: full

- op: constant
  doc: A vector of these values. In a rule, a list of lists is spliced into one, which `reshape` can shape again.
  args: (float[] values, DataType dtype)
  output_dtype: {out: dtype}
  kernel: constant
  cuda: constant

- op: zeros
  doc: A tensor of zeros.
  args: (int[] shape, DataType dtype)
  output_dtype: {out: dtype}
  invoke: full(shape, 0.0, dtype)

- op: ones
  doc: A tensor of ones.
  args: (int[] shape, DataType dtype)
  output_dtype: {out: dtype}
  invoke: full(shape, 1.0, dtype)

- op: full_like
  doc: A tensor like `x`, with `value` throughout.
  args: (Tensor x, float value)
  dtypes: float, int, bool
  invoke: full(x.shape, value, x.dtype)

- op: zeros_like
  doc: A tensor of zeros like `x`.
  args: (Tensor x)
  dtypes: float, int, bool
  invoke: zeros(x.shape, x.dtype)

- op: ones_like
  doc: A tensor of ones like `x`.
  args: (Tensor x)
  dtypes: float, int, bool
  invoke: ones(x.shape, x.dtype)

- op: arange
  doc: The integers from `start` up to but not including `end`.
  args: (int start, int end, int step = 1, DataType dtype = i64)
  output_dtype: {out: dtype}
  require:
    - that: step != 0
      else: step must not be 0
  invoke: |
    let count = if step > 0 { (end - start + step - 1) / step } else { (start - end - step - 1) / -step };
    cast(positions(count.max(0)) * step + start, dtype)

- op: positions
  doc: 0, 1, 2 and so on.
  args: (int count)
  private: true
  output_dtype: {out: i64}
  kernel: positions
  cuda: positions

- op: linspace
  doc: '`steps` evenly spaced values from `start` to `end`, both included.'
  args: (float start, float end, int steps, DataType dtype)
  output_dtype: {out: dtype}
  require:
    - that: steps >= 0
      else: steps must not be negative
  invoke: cast(lerp(start, end, cast(positions(steps), f64) / (steps - 1).max(1)), dtype)

- op: eye
  doc: The identity matrix.
  args: (int n, DataType dtype)
  output_dtype: {out: dtype}
  invoke: cast(unsqueeze(positions(n), 1) == positions(n), dtype)

- op: rand
  doc: Uniform random numbers from 0 up to but not including 1.
  args: (int[] shape, DataType dtype)
  output_dtype: {out: dtype}
  require:
    - that: dtype.is_float()
      else: dtype must be a float
  random: true
  kernel: rand
  cuda: rand

- op: randn
  doc: Normal random numbers with mean 0 and variance 1.
  args: (int[] shape, DataType dtype)
  output_dtype: {out: dtype}
  require:
    - that: dtype.is_float()
      else: dtype must be a float
  random: true
  kernel: randn
  cuda: randn_cuda

- op: randint
  doc: Uniform random integers from `low` up to but not including `high`.
  args: (int low, int high, int[] shape)
  output_dtype: {out: i64}
  require:
    - that: low < high
      else: low must be less than high
  random: true
  kernel: randint
  cuda: randint_cuda
  examples:
    - randint(-2, 5, [2, 3])

- op: cast
  doc: |
    `x` in another dtype. To make an integer, a float is rounded towards zero and saturates, with NaN as 0, and a wider
    integer wraps. Anything but zero is true.
  args: (Tensor x, DataType dtype)
  dtypes: float, int, bool
  output_dtype: {out: dtype}
  invoke: if x.dtype == dtype { x } else { convert(x, dtype) }

- op: convert
  doc: The copy that `cast` makes.
  args: (Tensor x, DataType dtype)
  private: true
  dtypes: float, int, bool
  output_dtype: {out: dtype}
  formula: x
  backward: auto

- op: transfer
  doc: A copy on another device. A GPU goes by its ordinal, and the CPU by -1.
  args: (Tensor x, int source, int target)
  private: true
  dtypes: float, int, bool
  kernel: transfer
  cuda: transfer
  backward: transfer_grad

# ---- Views -----------------------------------------------------------------------------------------------------------

- op: contiguous
  doc: '`x` in row-major order without gaps, which is a copy only if it was not.'
  args: (Tensor x)
  dtypes: float, int, bool
  view: true
  kernel: contiguous
  backward: contiguous_grad

- op: reshape
  doc: The same elements in another shape, of which one size may be -1. It copies only where strides cannot express it.
  args: (Tensor x, int[] shape)
  dtypes: float, int, bool
  view: true
  kernel: reshape
  backward: reshape_grad
  examples:
    - reshape(randn([2, 3, 2], f64), [3, -1])
    - reshape(randn([], f64), [1, 1])
    - reshape(randn([0, 2], f64), [2, 0])

- op: flatten
  doc: Merges the dimensions from `start_dim` to `end_dim`, both included.
  args: (Tensor x, int start_dim = 0, int end_dim = -1)
  dtypes: float, int, bool
  require:
    - that: x.axis(start_dim) <= x.axis(end_dim)
      else: start_dim must not come after end_dim
  invoke: |
    let start = x.axis(start_dim);
    let end = x.axis(end_dim) + 1;
    reshape(x, [x.shape[..start], x.shape[start..end].product(), x.shape[end..]])

- op: squeeze
  doc: Removes `dim` if its size is 1, and otherwise does nothing.
  args: (Tensor x, int dim)
  dtypes: float, int, bool
  invoke: if x.size(dim) == 1 && x.ndim > 0 { reshape(x, x.shape.without(dim)) } else { x }

- op: unsqueeze
  doc: Inserts a dimension of size 1, which becomes `dim`.
  args: (Tensor x, int dim)
  dtypes: float, int, bool
  require:
    - that: -x.ndim - 1 <= dim && dim <= x.ndim
      else: dim is out of range
  invoke: |
    let at = if dim < 0 { dim + x.ndim + 1 } else { dim };
    reshape(x, [x.shape[..at], 1, x.shape[at..]])

- op: transpose
  doc: Swaps two dimensions.
  args: (Tensor x, int dim0, int dim1)
  dtypes: float, int, bool
  view: true
  kernel: transpose
  backward: transpose_grad

- op: permute
  doc: Puts the dimensions in the order of `dims`.
  args: (Tensor x, int[] dims)
  dtypes: float, int, bool
  view: true
  kernel: permute
  backward: permute_grad
  examples:
    - permute(randn([2, 3, 4], f64), [2, 0, -2])
    - permute(randn([], f64), [])

- op: expand
  doc: Broadcasts to `shape`, in which -1 keeps a size.
  args: (Tensor x, int[] shape)
  dtypes: float, int, bool
  view: true
  kernel: expand
  backward: expand_grad
  examples:
    - expand(randn([3, 1], f64), [2, -1, 4])
    - expand(randn([], f64), [0, 2])

- op: narrow
  doc: '`length` items of `dim` from `start` on, which counts from the end if negative.'
  args: (Tensor x, int dim, int start, int length)
  dtypes: float, int, bool
  view: true
  kernel: narrow
  backward: narrow_grad
  examples:
    - narrow(randn([4, 3], f64), 0, 1, 2)
    - narrow(randn([2, 5], f64), -1, -2, 0)

- op: unnarrow
  doc: 'The reverse of `narrow`: `x` among zeros, in a dimension of `size` items.'
  args: (Tensor x, int dim, int start, int size)
  private: true
  kernel: unnarrow
  cuda: unnarrow
  backward: unnarrow_grad

- op: select
  doc: Item `index` of `dim`, without that dimension.
  args: (Tensor x, int dim, int index)
  dtypes: float, int, bool
  require:
    - that: x.ndim > 0 && -x.size(dim) <= index && index < x.size(dim)
      else: index is out of range
  invoke: reshape(narrow(x, dim, index, 1), x.shape.without(dim))

# ---- Joining and rearranging -----------------------------------------------------------------------------------------

- op: cat
  doc: Joins tensors along `dim`. Their other sizes must agree, except that a tensor of shape `[0]` is passed over.
  args: (Tensor[] tensors, int dim = 0)
  dtypes: float, int, bool
  infer_meta: cat_meta
  kernel: cat
  cuda: cat
  backward: cat_grad
  examples:
    - cat([randn([2, 3], f64), randn([1, 3], f64), randn([0, 3], f64)])
    - cat([randn([2, 1], f64), randn([2, 2], f64)], -1)

- op: stack
  doc: Joins tensors of one shape along a new dimension `dim`.
  args: (Tensor[] tensors, int dim = 0)
  dtypes: float, int, bool
  require:
    - that: tensors.map(|x| if x.shape == tensors[0].shape { 0 } else { 1 }).sum() == 0
      else: the tensors must have one shape
  invoke: cat(tensors.map(|x| unsqueeze(x, dim)), dim)

- op: split
  doc: Cuts `dim` into views of the given sizes, which must add up to its own.
  args: (Tensor x, int[] sizes, int dim = 0)
  output: Tensor[](out)
  dtypes: float, int, bool
  view: true
  kernel: split
  backward: split_grad
  examples:
    - split(randn([5, 2], f64), [2, 0, 3])
    - split(randn([2, 3], f64), [1, 2], -1)

- op: chunk
  doc: >
    Cuts `dim` into at most `chunks` views of one size, except that the last may be shorter. It refuses to make more than
    2^24, or 2^16 from a dimension of size 0.
  args: (Tensor x, int chunks, int dim = 0)
  output: Tensor[](out)
  dtypes: float, int, bool
  invoke: {func: chunk}
  examples:
    - chunk(randn([5, 2], f64), 3)
    - chunk(randn([0, 4], f64), 2, 1)

- op: flip
  doc: Reverses each of `dims`, and nothing if it is empty.
  args: (Tensor x, int[] dims)
  dtypes: float, int, bool
  kernel: flip
  cuda: flip_cuda
  backward: flip_grad

- op: roll
  doc: Moves each of `dims` forward by its shift, wrapping around. With no `dims`, `x` rolls as if it were flat.
  args: (Tensor x, int[] shifts, int[] dims = {})
  dtypes: float, int, bool
  invoke: {func: roll}
  examples:
    - roll(randn([2, 3], f64), [1, -4], [0, 1])
    - roll(randn([2, 3], f64), [2])
    - roll(randn([0, 3], f64), [1], [0])

- op: tile
  doc: Repeats each dimension as often as `dims` says. The shorter of `dims` and the shape is led by ones.
  args: (Tensor x, int[] dims)
  dtypes: float, int, bool
  invoke: {func: tile}
  examples:
    - tile(randn([2, 3], f64), [2, 1, 2])
    - tile(randn([], f64), [3])
    - tile(randn([2], f64), [0])

- op: tril
  doc: Zeroes what is above `diagonal` in each matrix. The main diagonal is 0, and those above it are positive.
  args: (Tensor x, int diagonal = 0)
  dtypes: float, int, bool
  kernel: tril
  cuda: tril_cuda
  backward: tril_grad

- op: triu
  doc: Zeroes what is below `diagonal` in each matrix. The main diagonal is 0, and those above it are positive.
  args: (Tensor x, int diagonal = 0)
  dtypes: float, int, bool
  kernel: triu
  cuda: triu_cuda
  backward: triu_grad

- op: pad
  doc: >
    Surrounds `x` with `value`. `pad` has a count before and after each dimension, from the last. A negative one crops.
  args: (Tensor x, int[] pad, float value = 0.0)
  dtypes: float, int, bool
  infer_meta: pad_meta
  kernel: pad
  cuda: pad
  backward: pad_grad
  examples:
    - pad(randn([2, 3], f64), [1, 2, 0, 1], 0.5)
    - pad(randn([2, 4], f64), [-1, 1])
    - pad(randn([0, 2], f64), [1, 1])

- op: pad_to
  doc: Adds zeros at the end of each dimension, up to `shape`.
  args: (Tensor x, int[] shape)
  private: true
  invoke: {func: pad_to}

# ---- Indexing --------------------------------------------------------------------------------------------------------

- op: index_select
  doc: The items of `dim` that `index` lists. A negative index is an error.
  args: (Tensor x, int dim, Tensor index)
  dtypes: float, int, bool
  index: index
  infer_meta: index_select_meta
  kernel: index_select
  cuda: index_select_cuda
  backward: index_select_grad
  examples:
    - index_select(randn([4, 3], f64), 0, randint(0, 4, [6]))
    - index_select(randn([2, 3], f64), -1, randint(0, 3, [0]))
    - index_select(randn([], f64), 0, randint(0, 1, []))

- op: index_add
  doc: Adds item `i` of `source` to item `index[i]` of `x`, along `dim`. Repeated indices add up, in order.
  args: (Tensor x, int dim, Tensor index, Tensor source)
  dtypes: float, int
  index: index
  infer_meta: index_add_meta
  kernel: index_add
  cuda: index_add_cuda
  backward: index_add_grad
  examples:
    - index_add(randn([4, 3], f64), 0, randint(0, 4, [6]), randn([6, 3], f64))
    - index_add(randn([2, 3], f64), -1, randint(0, 3, [0]), randn([2, 0], f64))

- op: embedding
  doc: The row of `weight` for each index. Row `padding_idx`, which counts from the end if negative, gets no gradient.
  args: (Tensor indices, Tensor weight, int? padding_idx)
  dtypes: float, int, bool
  index: indices
  infer_meta: embedding_meta
  kernel: embedding
  cuda: embedding_cuda
  backward: embedding_grad
  examples:
    - embedding(randint(0, 4, [2, 3]), randn([4, 3], f64))
    - embedding(randint(0, 4, []), randn([4, 3], f64))
    - embedding(randint(0, 4, [0]), randn([4, 3], f64), 1)

- op: gather
  doc: For each element of `index`, the element of `x` at the same place, but at that index along `dim`.
  args: (Tensor x, int dim, Tensor index)
  dtypes: float, int, bool
  index: index
  infer_meta: gather_meta
  kernel: gather
  cuda: gather_cuda
  backward: gather_grad
  examples:
    - gather(randn([3, 4], f64), 1, randint(0, 4, [2, 5]))
    - gather(randn([], f64), 0, randint(0, 1, []))
    - gather(randn([3, 2], f64), 0, randint(0, 3, [0, 2]))

- op: scatter_add
  doc: Adds each element of `src` that `index` covers to the element of `x` that `gather` would read for it.
  args: (Tensor x, int dim, Tensor index, Tensor src)
  dtypes: float, int
  index: index
  infer_meta: scatter_add_meta
  kernel: scatter_add
  cuda: scatter_add_cuda
  backward: scatter_add_grad
  examples:
    - scatter_add(randn([3, 4], f64), 1, randint(0, 4, [2, 5]), randn([3, 5], f64))
    - scatter_add(randn([], f64), 0, randint(0, 1, []), randn([], f64))

- op: one_hot
  doc: >
    Adds a last dimension of `num_classes` items, which are 1 at the index and 0 elsewhere. A count of -1 means one more
    than the largest index.
  args: (Tensor indices, int num_classes)
  index: indices
  output_dtype: {out: i64}
  require:
    - that: num_classes > 0 || num_classes == -1
      else: num_classes must be positive, or -1
  invoke: {func: one_hot}
  examples:
    - one_hot(randint(0, 3, [4]), -1)
    - one_hot(randint(0, 3, [2, 2]), 3)
    - one_hot(randint(0, 3, [0]), 3)

- op: broadcast_zeros
  doc: Zeros that take no memory, for an op to add to.
  args: (int[] shape, DataType dtype)
  private: true
  output_dtype: {out: dtype}
  invoke: expand(zeros([], dtype), shape)

# ---- Scans and sorting -----------------------------------------------------------------------------------------------

- op: cumsum
  doc: The running sum along `dim`.
  args: (Tensor x, int dim)
  dtypes: float, int, bool_as_int
  kernel: cumsum
  cuda: cumsum_cuda
  backward: cumsum_grad

- op: cumprod
  doc: The running product along `dim`. Its gradients of every order are right at zeros too.
  args: (Tensor x, int dim)
  dtypes: float, int, bool_as_int
  kernel: cumprod
  cuda: cumprod_cuda
  backward: cumprod_grad

- op: prod
  doc: The product along `dim`. Its gradients of every order are right at zeros too.
  args: (Tensor x, int dim, bool keepdim = false)
  dtypes: float, int, bool_as_int
  infer_meta: prod_meta
  kernel: prod
  cuda: prod_cuda
  backward: prod_grad

- op: recurrence
  doc: >
    `out[i] = terms[i] + factors[i] * out[i - 1]` along `dim`, or with `reverse` its transpose, `out[i] = terms[i] +
    factors[i + 1] * out[i + 1]`. It differentiates a running product without dividing.
  args: (Tensor factors, Tensor terms, int dim, bool reverse)
  private: true
  kernel: recurrence
  cuda: recurrence_cuda
  backward: recurrence_grad

- op: delay
  doc: Moves `x` one place forward along `dim`, and puts `first` before it.
  args: (Tensor x, int dim, float first)
  private: true
  invoke: |
    if x.size(dim) <= 1 {
      full_like(x, first)
    } else {
      cat([full(x.shape.with(dim, 1), first, x.dtype), narrow(x, dim, 0, x.size(dim) - 1)], dim)
    }

- op: sort
  doc: The elements in order along `dim`, and where each came from. Equal ones keep their order, and NaN is the largest.
  args: (Tensor x, int dim = -1, bool descending = false)
  output: Tensor(values), Tensor(indices)
  dtypes: float, int, bool
  output_dtype: {indices: i64}
  invoke: topk(x, x.size(dim), dim, descending)

- op: topk
  doc: The `k` largest or smallest elements along `dim`, in the order of `sort`, and where each came from.
  args: (Tensor x, int k, int dim = -1, bool largest = true)
  output: Tensor(values), Tensor(indices)
  dtypes: float, int, bool
  output_dtype: {indices: i64}
  invoke: |
    let indices = contiguous(transpose(top_positions(transpose(x, dim, -1), k, largest), dim, -1));
    (gather(x, dim, indices), indices)

- op: top_positions
  doc: Where the first `k` elements of each row would come from, if it were sorted.
  args: (Tensor x, int k, bool descending)
  private: true
  dtypes: float, int, bool
  output_dtype: {out: i64}
  infer_meta: top_positions_meta
  kernel: top_positions
  cuda: top_positions_cuda

# ---- Linear algebra and attention ------------------------------------------------------------------------------------

- op: matmul
  doc: >
    The matrix product. Leading dimensions broadcast. A vector is a row on the left and a column on the right. The
    dtypes must agree, except that an f32 and a half give an f32.
  args: (Tensor x, Tensor y)
  any_dtype: y
  dtypes: float, int
  infer_meta: matmul_meta
  kernel: matmul
  cuda: matmul_cuda
  cost: 2.0 * out.numel * x.size(-1)
  backward: matmul_grad
  examples:
    - matmul(randn([2, 3], f64), randn([3, 4], f64))
    - matmul(randn([2, 1, 2, 3], f64), randn([3, 3, 2], f64))
    - matmul(randn([3], f64), randn([2, 3, 2], f64))
    - matmul(randn([3], f64), randn([3], f64))
    - matmul(randn([2, 0], f64), randn([0, 3], f64))

- op: row_products
  doc: The dot product of each pair of rows, which is how a GPU multiplies integer matrices.
  args: (Tensor x, Tensor y)
  private: true
  dtypes: int
  reduce: -1
  formula: sum(x * y)

- op: linear
  doc: >
    Multiplies `x` by the transpose of `weight`, which is `[outputs, inputs]`, and adds `bias`. `weight` has the dtype
    of `x`, or is a half where that is f32.
  args: (Tensor x, Tensor weight, Tensor? bias)
  any_dtype: weight
  mixed: bias
  infer_meta: linear_meta
  kernel: linear
  cuda: linear_cuda
  cost: 2.0 * out.numel * x.size(-1)
  backward: linear_grad
  examples:
    - linear(randn([2, 2, 3], f64), randn([4, 3], f64), randn([4], f64))
    - linear(randn([3], f64), randn([2, 3], f64))
    - linear(randn([0, 3], f64), randn([2, 3], f64), randn([2], f64))

- op: outer
  doc: The matrix of the products of the elements of two vectors.
  args: (Tensor x, Tensor y)
  dtypes: float, int
  require:
    - that: x.ndim == 1 && y.ndim == 1
      else: x and y must be vectors
  invoke: unsqueeze(x, 1) * y
  examples:
    - outer(randn([2], f64), randn([3], f64))
    - outer(randn([0], f64), randn([2], f64))

- op: scaled_dot_product_attention
  doc: >
    `softmax(scale * query key^T + attn_mask) value` over the last two dimensions, where the others broadcast. It keeps
    no matrix of scores. `scale` defaults to one over the root of the width of `query`. A bool mask is true where a
    query may see a key, and a float mask is added. With `is_causal`, query `i` also sees no key after key `i`. A query
    that sees no key gets zeros. Scores are in f32 unless the inputs are f64. Backward finds the weights again from
    them, with a relative error of about 1e-7 times the largest score, so scores past 1e6 give no usable gradient.
  args: (Tensor query, Tensor key, Tensor value, Tensor? attn_mask, bool is_causal = false, float? scale)
  output: Tensor(out), Tensor(log_sum_exp)
  intermediate: log_sum_exp
  any_dtype: attn_mask
  infer_meta: attention_meta
  kernel: attention
  cuda: attention_cuda
  cost: |
    let pairs = if is_causal { 0.5 } else { 1.0 } * out.shape[..-1].product() * key.size(-2);
    2.0 * pairs * (key.size(-1) + value.size(-1))
  backward: scaled_dot_product_attention_grad
  examples:
    - scaled_dot_product_attention(randn([2, 2, 4, 3], f64), randn([2, 2, 4, 3], f64), randn([2, 2, 4, 2], f64), is_causal = true)
    - scaled_dot_product_attention(randn([2, 3, 4], f64), randn([1, 5, 4], f64), randn([1, 5, 2], f64), randn([3, 5], f64), scale = 0.5)
    - scaled_dot_product_attention(randn([3, 2], f64), randn([4, 2], f64), randn([4, 2], f64), randn([3, 4], f64) > 0)
    - scaled_dot_product_attention(randn([0, 2], f64), randn([3, 2], f64), randn([3, 2], f64))

- op: attention_weights
  doc: The softmax of scaled and masked scores, with zeros for a query that sees no key.
  args: (Tensor scores, Tensor? mask, bool is_causal)
  private: true
  any_dtype: mask
  invoke: |
    let masked = if mask.is_none() {
      scores
    } else if mask.dtype == bool {
      where(mask, scores, -INFINITY)
    } else {
      scores + cast(mask, scores.dtype)
    };
    let seen = if is_causal { where(tril(ones(scores.shape[-2..], bool)), masked, -INFINITY) } else { masked };
    let blind = all(seen == -INFINITY, -1, true);
    masked_fill(softmax(masked_fill(seen, blind, 0.0), -1), blind, 0.0)

- op: rotary_embedding
  doc: >
    Rotates pairs of features by the angles whose cosines and sines are given. These broadcast to the shape of `x` with
    half its last size, and may have a float dtype of their own. Feature `i` pairs with the one half the width further
    on, or if `interleaved` with its neighbour.
  args: (Tensor x, Tensor cos, Tensor sin, bool interleaved = false)
  mixed: cos, sin
  require:
    - that: x.ndim > 0 && x.size(-1) % 2 == 0
      else: the last dimension of x must have an even size
  invoke: |
    let half = x.shape.with(-1, x.size(-1) / 2);
    let cos = expand(cos, half);
    let sin = expand(sin, half);
    if interleaved { rotate_neighbours(x, cos, sin) } else { rotate_halves(x, cos, sin) }
  examples:
    - rotary_embedding(randn([2, 3, 4], f64), randn([3, 2], f64), randn([3, 2], f64))
    - rotary_embedding(randn([3, 4], f64), randn([3, 2], f64), randn([3, 2], f64), true)

- op: rotate_halves
  doc: Rotates the points whose coordinates are the two halves of the last dimension.
  args: (Tensor x, Tensor cos, Tensor sin)
  private: true
  mixed: cos, sin
  axes: {x: .. (p f), cos: .. f, sin: .. f, out: .. (p f)}
  sizes: {p: 2}
  formula: &rotation |
    let a = x.at(p = 0);
    let b = x.at(p = 1);
    if p == 0 { a * cos - b * sin } else { a * sin + b * cos }
  backward: auto

- op: rotate_neighbours
  doc: Rotates the points whose coordinates are neighbours in the last dimension.
  args: (Tensor x, Tensor cos, Tensor sin)
  private: true
  mixed: cos, sin
  axes: {x: .. (f p), cos: .. f, sin: .. f, out: .. (f p)}
  sizes: {p: 2}
  formula: *rotation
  backward: auto

# ---- Convolution and pooling -----------------------------------------------------------------------------------------

- op: conv1d
  doc: >
    As `conv2d`, for an `x` of `[batch, channels, length]` and a `weight` of `[out channels, channels / groups, size]`.
  args: >
    (Tensor x, Tensor weight, Tensor? bias, int[] stride = {1}, int[] padding = {0},
    int[] dilation = {1}, int groups = 1)
  any_dtype: weight, bias
  require:
    - that: x.ndim == 2 || x.ndim == 3
      else: x must be [batch, channels, length] or [channels, length]
    - that: weight.ndim == 3
      else: weight must be [out channels, in channels / groups, size]
    - that: stride.len() == 1 && padding.len() == 1 && dilation.len() == 1
      else: stride, padding and dilation must each have one value
  invoke: |
    let rows = conv2d(unsqueeze(x, -2), unsqueeze(weight, -2), bias, [1, stride], [0, padding], [1, dilation], groups);
    squeeze(rows, -2)
  examples:
    - conv1d(randn([2, 4, 6], f64), randn([2, 2, 3], f64), randn([2], f64), [2], [1], [1], 2)
    - conv1d(randn([2, 5], f64), randn([3, 2, 2], f64), dilation = [2])

- op: conv2d
  doc: >
    The cross-correlation of `x`, which is `[batch, channels, height, width]` with or without the batch, with `weight`,
    which is `[out channels, channels / groups, height, width]`. A list with one value applies to height and width.
    `weight` and `bias` have the dtype of `x`, or are halves where that is f32. On a CPU, large dense 3 x 3 kernels at
    stride 1 use Winograd's method unless they are f64. An output's error is then relative to the largest input in its
    window, even one whose weight is zero.
  args: >
    (Tensor x, Tensor weight, Tensor? bias, int[] stride = {1}, int[] padding = {0},
    int[] dilation = {1}, int groups = 1)
  any_dtype: weight, bias
  infer_meta: conv2d_meta
  kernel: conv2d
  cuda: conv2d_cuda
  cost: 2.0 * out.numel * weight.shape[1..].product()
  backward: conv2d_grad
  examples:
    - conv2d(randn([2, 4, 5, 4], f64), randn([2, 2, 3, 2], f64), randn([2], f64), [2, 1], [1], [1, 2], 2)
    - conv2d(randn([2, 3, 3], f64), randn([3, 2, 1, 1], f64))
    - conv2d(randn([0, 1, 3, 3], f64), randn([2, 1, 2, 2], f64), randn([2], f64))

- op: conv2d_to_input
  doc: The transpose of `conv2d` as a function of its input, which has `shape`.
  args: (Tensor signal, Tensor weight, int[] shape, int[] stride, int[] padding, int[] dilation, int groups)
  private: true
  any_dtype: weight
  kernel: conv2d_to_input
  cuda: conv2d_to_input_cuda
  cost: 2.0 * signal.numel * weight.shape[1..].product()
  backward: conv2d_to_input_grad

- op: conv2d_to_weight
  doc: The transpose of `conv2d` as a function of its weight, which has `shape`.
  args: (Tensor signal, Tensor x, int[] shape, int[] stride, int[] padding, int[] dilation, int groups)
  private: true
  kernel: conv2d_to_weight
  cuda: conv2d_to_weight_cuda
  cost: 2.0 * signal.numel * shape[1..].product()
  backward: conv2d_to_weight_grad

- op: max_pool2d
  doc: >
    The largest element of each window over the last two dimensions of a 3-d or 4-d `x`. The first of equals gets the
    gradient. An empty `stride` means `kernel_size`, and `padding` is at most half of that. With `ceil_mode`, a last
    window may hang over the end, unless it would start in the padding.
  args: >
    (Tensor x, int[] kernel_size, int[] stride = {}, int[] padding = {0}, int[] dilation = {1},
    bool ceil_mode = false)
  output: Tensor(out), Tensor(positions)
  intermediate: positions
  dtypes: float, int
  output_dtype: {positions: i64}
  infer_meta: max_pool2d_meta
  kernel: max_pool2d
  cuda: max_pool2d_cuda
  backward: max_pool2d_grad
  examples:
    - max_pool2d(randn([2, 2, 5, 4], f64), [3, 2], [2], [1], ceil_mode = true)
    - max_pool2d(randn([1, 4, 4], f64), [2])

- op: avg_pool2d
  doc: The mean of each window, placed as in `max_pool2d`. With `count_include_pad`, the padding counts as zeros.
  args: >
    (Tensor x, int[] kernel_size, int[] stride = {}, int[] padding = {0},
    bool ceil_mode = false, bool count_include_pad = true)
  infer_meta: avg_pool2d_meta
  kernel: avg_pool2d
  cuda: avg_pool2d_cuda
  backward: avg_pool2d_grad
  examples:
    - avg_pool2d(randn([2, 2, 5, 4], f64), [3, 2], [2], [1], true, false)
    - avg_pool2d(randn([1, 4, 4], f64), [2])

- op: avg_unpool2d
  doc: The transpose of `avg_pool2d` for an input of `shape`.
  args: >
    (Tensor signal, int[] shape, int[] kernel_size, int[] stride, int[] padding,
    bool ceil_mode, bool count_include_pad)
  private: true
  kernel: avg_unpool2d
  cuda: avg_unpool2d_cuda
  backward: avg_unpool2d_grad

# ---- Optimizers ------------------------------------------------------------------------------------------------------

- op: sgd
  doc: One step of `optim::Sgd` without momentum.
  args: (Tensor param, Tensor grad, float lr, float weight_decay = 0.0)
  private: true
  updates: {param: out}
  require: &weight_decay
    that: weight_decay >= 0 && weight_decay < INFINITY
    else: weight_decay must be finite and not negative
  # No decay must leave an infinite weight alone, and not turn it into NaN.
  formula: param - lr * if weight_decay == 0 { grad } else { grad + weight_decay * param }

- op: momentum_sgd
  doc: One step of `optim::Sgd` with momentum.
  args: (Tensor param, Tensor grad, Tensor velocity, float lr, float momentum, bool nesterov, float weight_decay = 0.0)
  output: Tensor(out), Tensor(new_velocity)
  private: true
  updates: {param: out, velocity: new_velocity}
  require:
    - that: momentum >= 0 && momentum < INFINITY
      else: momentum must be finite and not negative
    - that: momentum != 0 || !nesterov
      else: nesterov needs momentum
    - *weight_decay
  formula: |
    let slope = if weight_decay == 0 { grad } else { grad + weight_decay * param };
    let new_velocity = momentum * velocity + slope;
    param - lr * if nesterov { slope + momentum * new_velocity } else { new_velocity }

- op: adamw
  doc: One step of `optim::AdamW`.
  args: (Tensor param, Tensor grad, Tensor mean, Tensor mean_square, int step, float lr, float beta1 = 0.9,
    float beta2 = 0.999, float eps = 1e-8, float weight_decay = 0.01)
  output: Tensor(out), Tensor(new_mean), Tensor(new_mean_square)
  private: true
  updates: {param: out, mean: new_mean, mean_square: new_mean_square}
  require:
    - that: beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1
      else: each beta must be at least 0 and below 1
    - that: eps >= 0 && eps < INFINITY
      else: eps must be finite and not negative
    - *weight_decay
  formula: |
    let new_mean = beta1 * mean + (1 - beta1) * grad;
    let new_mean_square = beta2 * mean_square + (1 - beta2) * grad * grad;
    let root = sqrt(new_mean_square) * rsqrt(1 - pow(beta2, step)) + eps;
    param * (1 - lr * weight_decay) - lr / (1 - pow(beta1, step)) * (new_mean / root)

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

- op: erfinv
  doc: The inverse of `erf`.
  args: (Tensor x)
  formula: erfinv(x)
  backward: auto

- op: lgamma
  doc: The logarithm of the magnitude of the gamma function.
  args: (Tensor x)
  formula: lgamma(x)
  backward: auto

- op: digamma
  doc: The derivative of `lgamma`. It is NaN at negative integers.
  args: (Tensor x)
  formula: digamma(x)
  backward: auto

- op: polygamma
  doc: The `n`th derivative of `digamma`, for `n` from 0 to 170. A fraction in `n` is dropped.
  args: (Tensor x, Tensor n)
  non_differentiable: n
  formula: polygamma(x, n)
  backward: auto
  examples:
    - polygamma(rand([2, 3], f64) + 1, 1)
    - polygamma(rand([2], f64) / 4 - 1.75, constant([0, 2], f64))

- op: sinc
  doc: '`sin(pi x) / (pi x)`, and 1 at 0. Near its zeros, the gradient in f32 is only within about `1e-7 / x`.'
  args: (Tensor x)
  formula: |
    // Whole turns come off before the product with pi is rounded. Near 0, the quotient's gradient would cancel.
    let sine = sin(PI * (x - round(x))) * if floor(round(x) / 2) * 2 == round(x) { 1 } else { -1 };
    let s = square(PI * x);
    let series = 1 - s / 6 * (1 - s / 20 * (1 - s / 42 * (1 - s / 72 * (1 - s / 110 * (1 - s / 156)))));
    if abs(x) < 0.125 { series } else { sine / PI / x }
  backward: auto

- op: logit
  doc: The inverse of `sigmoid`. With `eps`, `x` is first held between `eps` and `1 - eps`.
  args: (Tensor x, float? eps)
  formula: |
    let low = eps.unwrap_or(-INFINITY);
    let p = if x < low { low } else if x > 1 - low { 1 - low } else { x };
    // The odds of the likelier side are at least 1, and their excess over 1 keeps its digits near a half.
    let size = log1p(if p < 0.5 { (1 - 2 * p) / p } else { (2 * p - 1) / (1 - p) });
    if p < 0.5 { -size } else { size }
  backward: logit_grad

- op: nan_to_num
  doc: Replaces NaN and the infinities, the latter by default with the finite ends of the dtype.
  args: (Tensor x, float nan = 0.0, float? posinf, float? neginf)
  dtypes: float, int, bool
  invoke: |
    if x.dtype.is_float() {
      replace_non_finite(x, nan, posinf.unwrap_or(x.dtype.greatest), neginf.unwrap_or(x.dtype.least))
    } else {
      x
    }

- op: replace_non_finite
  doc: '`nan_to_num` of floats.'
  args: (Tensor x, float nan, float posinf, float neginf)
  private: true
  formula: if isfinite(x) { x } else if isnan(x) { nan } else if x > 0 { posinf } else { neginf }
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

- op: fmod
  doc: The remainder, with the sign of `x`. For integers a zero divisor is an error.
  args: (Tensor x, Tensor y)
  dtypes: float, int
  formula: |
    let divisor = if (x < 0) == (y < 0) { y } else { -y };
    // The least integer has no negation.
    if x >= 0 && divisor < 0 { x } else { remainder(x, divisor) }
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

- op: prelu
  doc: '`leaky_relu` with a learnt slope: one in all, or one for each channel, which is dimension 1.'
  args: (Tensor x, Tensor weight)
  require:
    - that: weight.ndim <= 1 && (weight.numel == 1 || x.ndim >= 2 && weight.numel == x.size(1))
      else: weight must have one element, or be a vector with one for each channel of x
  invoke: leak(x, reshape(weight, x.shape.map(|size, dim| if dim == 1 { weight.numel } else { 1 })))
  examples:
    - prelu(randn([2, 3, 4], f64), randn([3], f64))
    - prelu(randn([], f64), randn([1], f64))

- op: leak
  doc: The pointwise part of `prelu`.
  args: (Tensor x, Tensor slope)
  private: true
  formula: if x > 0 { x } else { slope * x }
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

- op: softshrink
  doc: Moves `x` towards 0 by `lambd`, but not past it. Its gradient at both kinks is 0.
  args: (Tensor x, float lambd = 0.5)
  require:
    - that: lambd >= 0.0
      else: lambd must not be negative
  formula: if abs(x) <= lambd { 0 } else { x - sign(x) * lambd }
  backward: auto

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

- op: max_dim
  doc: The first largest element or NaN along `dim`, which alone gets the gradient, and its position.
  args: (Tensor x, int dim, bool keepdim = false)
  output: Tensor(values), Tensor(indices)
  dtypes: float, int, bool
  output_dtype: {indices: i64}
  invoke: chosen(x, argmax(ordered(x), dim, true), dim, keepdim)

- op: min_dim
  doc: The first smallest element or NaN along `dim`, which alone gets the gradient, and its position.
  args: (Tensor x, int dim, bool keepdim = false)
  output: Tensor(values), Tensor(indices)
  dtypes: float, int, bool
  output_dtype: {indices: i64}
  invoke: chosen(x, argmin(ordered(x), dim, true), dim, keepdim)

- op: ordered
  doc: '`x` as floats or as i64, in the same order.'
  args: (Tensor x)
  private: true
  dtypes: float, int, bool
  invoke: if x.dtype.is_float() { x } else { cast(x, i64) }

- op: chosen
  doc: The elements at some positions along `dim`, and those positions.
  args: (Tensor x, Tensor index, int dim, bool keepdim = true)
  output: Tensor(values), Tensor(indices)
  private: true
  dtypes: float, int, bool
  index: index
  output_dtype: {indices: i64}
  invoke: |
    let values = gather(x, dim, index);
    if keepdim { (values, index) } else { (squeeze(values, dim), squeeze(index, dim)) }

- op: vector_norm
  doc: >
    `sum(abs(x)^ord)^(1 / ord)` over `dim`, or over everything if it is empty, without needless overflow. Order 0 counts
    the nonzero elements, and an infinite one gives the largest or smallest magnitude. A zero gets no gradient.
  args: (Tensor x, float ord = 2.0, int[] dim = {}, bool keepdim = false)
  reduce: {over: dim, keepdim: keepdim}
  require:
    - that: ord == ord
      else: ord must not be NaN
    - that: x.numel > 0 || 0 <= ord && ord < INFINITY || dim.len() > 0 && dim.map(|each| x.size(each)).product() > 0
      else: a negative or infinite ord has no norm of nothing
  formula: |
    let side = if ord < 0 { -1 } else { 1 };
    let extreme = maximum(side * max(side * abs(x)), 0);
    let is_plain = extreme == 0 || !isfinite(extreme);
    // The usual orders are scaled by a power of two, which rounds nothing.
    let near = if ord == 1 || ord == 2 { exp2(ceil(log2(extreme)) - 1) } else { extreme };
    let unit = detach(if is_plain { 1 } else { near });
    let size = abs(x) / unit;
    let power = if ord == 2 { square(x / unit) } else if ord == 1 { size } else if x == 0 { 0 } else { pow(size, ord) };
    let total = sum(power);
    let root = if ord == 2 { sqrt(total) } else { pow(total, 1 / ord) };
    if ord == 0 { detach(total) } else if isinf(ord) || is_plain { extreme } else { unit * root }
  backward: auto
  examples:
    - vector_norm(randn([2, 70], f64), dim = [-1])
    - vector_norm(randn([2, 3], f64), 1.0, [0], true)
    - vector_norm(randn([2, 3], f64), 3.5)
    - vector_norm(randn([2, 3], f64), -1.0, [1])
    - vector_norm(randn([2, 3], f64), -INFINITY, [1])
    - vector_norm(randn([], f64), 0.0)
    - vector_norm(randn([2, 0], f64), dim = [1])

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

- op: batch_norm
  doc: >
    Normalises each channel of `[batch, channels, ..]`, then scales and shifts it. `mean` and `var` take no gradient.
    Without them it uses the batch's own, as `normalize_batch` does and with its limit.
  args: (Tensor x, Tensor? mean, Tensor? var, Tensor? weight, Tensor? bias, float eps = 1e-5)
  mixed: mean, var, weight, bias
  non_differentiable: mean, var
  require:
    - that: mean.is_some() == var.is_some()
      else: mean and var must be given together
    - that: x.ndim >= 2
      else: x needs a batch and a channel dimension
  invoke: |
    if mean.is_some() && var.is_some() {
      normalize_channels(x, mean, var, weight, bias, eps)
    } else {
      normalize_batch(x, weight, bias, eps)[0]
    }
  examples:
    - batch_norm(randn([4, 3], f64), weight = randn([3], f64), bias = randn([3], f64))
    - batch_norm(randn([2, 3, 4], f64), randn([3], f64), rand([3], f64) + 1, randn([3], f64))

- op: normalize_channels
  doc: '`batch_norm` with given statistics.'
  args: (Tensor x, Tensor mean, Tensor var, Tensor? weight, Tensor? bias, float eps)
  private: true
  mixed: mean, var, weight, bias
  non_differentiable: mean, var
  per_row: mean, var, weight, bias
  reduce: {except: 1}
  formula: (x - mean) * (rsqrt(var + eps) * weight.unwrap_or(1)) + bias.unwrap_or(0)
  backward: auto

- op: normalize_batch
  doc: >
    `batch_norm` by the mean and the biased variance of each channel, which it gives too, in compute precision.
    The result is NaN where the sum of squared deviations overflows, as in f32 it does for deviations near 1e18.
  args: (Tensor x, Tensor? weight, Tensor? bias, float eps = 1e-5)
  output: Tensor(out), Tensor(center), Tensor(variance)
  output_dtype: {center: compute, variance: compute}
  mixed: weight, bias
  per_row: weight, bias
  reduce: {except: 1}
  require:
    - that: x.ndim >= 2
      else: x needs a batch and a channel dimension
    - that: x.numel != x.size(1) || x.numel == 0
      else: x needs more than one value in each channel
  formula: |
    let near = x - mean(x);
    let rest = mean(near);
    let center = mean(x) + rest;
    let variance = maximum(mean(square(near)) - square(rest), 0);
    let scale = if isinf(variance) { NAN } else { rsqrt(variance + eps) };
    (near - rest) * (scale * weight.unwrap_or(1)) + bias.unwrap_or(0)
  backward: normalize_batch_grad
  examples:
    - normalize_batch(randn([4, 3], f64))
    - normalize_batch(randn([2, 3, 5, 7], f64), randn([3], f64), randn([3], f64))

- op: normalize
  doc: Divides by the `vector_norm` of order `p` along `dim`, or by `eps` if that is larger.
  args: (Tensor x, float p = 2.0, int dim = 1, float eps = 1e-12)
  reduce: dim
  require:
    - that: x.size(dim) > 0 || 0 <= p && p < INFINITY
      else: a negative or infinite p has no norm of nothing
  formula: |
    let norm = vector_norm(x, p);
    x / if norm < eps { eps } else { norm }
  backward: auto
  examples:
    - normalize(randn([2, 70], f64))
    - normalize(randn([3, 2], f64), 1.5, 0)

- op: cosine_similarity
  doc: >
    The cosine of the angle between `x` and `y` along `dim`. A norm below `eps` counts as `eps`. Where the two are
    nearly parallel the gradient cancels, and in f32 is only within about 1e-7 over the norm.
  args: (Tensor x, Tensor y, int dim = 1, float eps = 1e-8)
  reduce: dim
  formula: sum(normalize(x, eps = eps) * normalize(y, eps = eps))
  backward: auto
  examples:
    - cosine_similarity(randn([2, 70], f64), randn([2, 70], f64))
    - cosine_similarity(randn([3, 1], f64), randn([3, 2], f64), 0)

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

- op: smooth_l1_loss
  doc: '`huber_loss` over `beta`, which at 0 is `l1_loss`.'
  args: (Tensor x, Tensor target, str reduction = "mean", float beta = 1.0)
  choices: {reduction: [none, mean, sum]}
  require:
    - that: beta >= 0.0
      else: beta must not be negative
  invoke: |
    let terms = if beta == 0.0 { abs(cast(x, compute) - cast(target, compute)) } else { smooth_error(x, target, beta) };
    reduce_loss(terms, reduction, x.dtype)

- op: smooth_error
  doc: The terms of `smooth_l1_loss`.
  args: (Tensor x, Tensor target, float beta)
  private: true
  output_dtype: {out: compute}
  formula: huber_error(x, target, beta) / beta
  backward: auto

- op: kl_div
  doc: >
    The divergence of log-probabilities `x` from probabilities `target`, or with `log_target` from their logarithms. A
    zero probability counts for nothing. `batchmean` divides the sum by the size of the first dimension.
  args: (Tensor x, Tensor target, str reduction = "mean", bool log_target = false)
  choices: {reduction: [none, mean, sum, batchmean]}
  invoke: |
    let terms = divergence(x, target, log_target);
    match reduction {
      "none" => cast(terms, x.dtype),
      "mean" => cast(mean(terms), x.dtype),
      "sum" => cast(sum(terms), x.dtype),
      "batchmean" => cast(sum(terms) / x.size(0), x.dtype),
    }

- op: divergence
  doc: The terms of `kl_div`.
  args: (Tensor x, Tensor target, bool log_target)
  private: true
  output_dtype: {out: compute}
  formula: |
    let probability = if log_target { exp(target) } else { target };
    let log_probability = if log_target { target } else { log(target) };
    if probability == 0 { 0 } else { probability * (log_probability - x) }
  backward: auto

- op: binary_cross_entropy
  doc: >
    The cross entropy between probabilities `target` and `x`, which is NaN for an `x` that is no probability. A
    logarithm counts as at least -100, and the gradient of `x` is at most 1e12 times its distance from `target`.
  args: (Tensor x, Tensor target, str reduction = "mean")
  choices: {reduction: [none, mean, sum]}
  require:
    - that: x.shape == target.shape
      else: x and target must have the same shape
  invoke: reduce_loss(surprise(x, target), reduction, x.dtype)
  examples:
    - binary_cross_entropy(rand([2, 3], f64) * 0.75 + 0.125, rand([2, 3], f64))
    - binary_cross_entropy(rand([4], f64) * 0.75 + 0.125, round(rand([4], f64)), "none")

- op: surprise
  doc: The terms of `binary_cross_entropy`.
  args: (Tensor x, Tensor target)
  private: true
  output_dtype: {out: compute}
  formula: (target - 1) * maximum(log1p(-x), -100) - target * maximum(log(x), -100)
  backward: surprise_grad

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

- op: multinomial
  doc: >
    Draws `num_samples` positions from each row of `x`, which is a vector or a matrix of weights. These must be finite
    and not negative. Without `replacement`, a row needs that many above zero.
  args: (Tensor x, int num_samples, bool replacement = false)
  output_dtype: {out: i64}
  require:
    - that: x.ndim == 1 || x.ndim == 2
      else: x must be [classes] or [rows, classes]
    - that: num_samples > 0
      else: num_samples must be positive
  invoke: {func: multinomial}
  examples:
    - multinomial(rand([2, 5], f64) + 0.5, 3)
    - multinomial(rand([3], f64) + 0.5, 7, true)

- op: draw_classes
  doc: '`multinomial` with replacement, from the running sums of the weights.'
  args: (Tensor sums, int samples)
  private: true
  axes: {sums: .. class, out: .. sample}
  sizes: {sample: samples}
  output_dtype: {out: i64}
  formula: |
    let total = sums.at(class = count(class) - 1);
    min(if sums > uniform(.., sample) * total || sums == total { class } else { count(class) }, class)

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

- op: unbind
  doc: A view of each item of `dim`, without that dimension.
  args: (Tensor x, int dim = 0)
  output: Tensor[](out)
  dtypes: float, int, bool
  require:
    - that: x.ndim > 0
      else: x has no dimension to take apart
  invoke: if x.size(dim) == 0 { split(x, [], dim) } else { chunk(x, x.size(dim), dim).map(|item| squeeze(item, dim)) }

- op: around
  doc: '`x` as `[before dim, dim, after dim]`, for a formula that works along one dimension.'
  args: (Tensor x, int dim)
  private: true
  dtypes: float, int, bool
  invoke: reshape(x, [x.shape[..x.axis(dim)].product(), x.size(dim), x.shape[x.axis(dim) + 1..].product()])

- op: unfold
  doc: The windows of `size` items that start every `step` along `dim`. They are copies, along a new last dimension.
  args: (Tensor x, int dim, int size, int step)
  dtypes: float, int, bool
  require:
    - that: 0 <= size && size <= x.size(dim)
      else: size must be from 0 to the size of dim
    - that: step > 0
      else: step must be positive
  invoke: |
    let all = windows(around(x, dim), size, step);
    if x.ndim == 0 { reshape(all[0, 0], [size]) } else { reshape(all, [x.shape.with(dim, all.size(1)), size]) }
  examples:
    - unfold(randn([2, 7, 3], f64), 1, 3, 2)
    - unfold(randn([], f64), 0, 1, 1)

- op: windows
  doc: '`unfold` along the middle dimension.'
  args: (Tensor x, int size, int step)
  private: true
  dtypes: float, int, bool
  axes: {x: a t b, out: a i b k}
  sizes: {k: size, i: (count(t) - size) / step + 1}
  formula: x.at(t = i * step + k)
  backward: auto

- op: diagonal
  doc: A copy of a diagonal of `dim1` and `dim2`, as a new last dimension. A positive `offset` is above the main one.
  args: (Tensor x, int offset = 0, int dim1 = 0, int dim2 = 1)
  dtypes: float, int, bool
  require:
    - that: x.axis(dim1) != x.axis(dim2)
      else: dim1 and dim2 must differ
  invoke: |
    let (rows, columns) = (x.axis(dim1), x.axis(dim2));
    let others = x.shape.map(|size, dim| dim).without(rows.max(columns)).without(rows.min(columns));
    last_diagonal(permute(x, [others, rows, columns]), offset.min(x.size(dim2)).max(-x.size(dim1)))
  examples:
    - diagonal(randn([3, 4], f64), 1)
    - diagonal(randn([3, 2, 4], f64), -1, -1, 0)
    - diagonal(randn([2, 2], f64), 5)

- op: last_diagonal
  doc: '`diagonal` of the last two dimensions.'
  args: (Tensor x, int offset)
  private: true
  dtypes: float, int, bool
  axes: {x: .. i j, out: .. k}
  sizes: {k: (count(i) + offset.min(0)).min(count(j) - offset.max(0))}
  formula: x.at(i = k - minimum(offset, 0), j = k + maximum(offset, 0))
  backward: auto

- op: repeat_interleave
  doc: Repeats each item of `dim` in place, or without `dim` each element of the flattened tensor.
  args: (Tensor x, int repeats, int? dim)
  dtypes: float, int, bool
  require:
    - that: repeats >= 0
      else: repeats must not be negative
  invoke: |
    let items = if dim.is_some() && x.ndim > 0 { x } else { flatten(x) };
    let along = dim.unwrap_or(0);
    reshape(repeated(around(items, along), repeats), items.shape.with(along, items.size(along) * repeats))

- op: repeated
  doc: '`repeat_interleave` along the middle dimension.'
  args: (Tensor x, int repeats)
  private: true
  dtypes: float, int, bool
  axes: {x: a t b, out: a (t copy) b}
  sizes: {copy: repeats}
  formula: x
  backward: auto

- op: pixel_shuffle
  doc: Spreads each `upscale_factor^2` channels of `[.., channels, height, width]` over a square of pixels in one.
  args: (Tensor x, int upscale_factor)
  dtypes: float, int, bool
  require:
    - that: upscale_factor > 0
      else: upscale_factor must be positive
  axes: {x: .. (c u v) h w, out: .. c (h u) (w v)}
  sizes: {u: upscale_factor, v: upscale_factor}
  formula: x
  backward: auto

- op: pixel_unshuffle
  doc: The reverse of `pixel_shuffle`.
  args: (Tensor x, int downscale_factor)
  dtypes: float, int, bool
  require:
    - that: downscale_factor > 0
      else: downscale_factor must be positive
  axes: {x: .. c (h u) (w v), out: .. (c u v) h w}
  sizes: {u: downscale_factor, v: downscale_factor}
  formula: x
  backward: auto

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
    Surrounds `x` with `value`, or by `mode` with its own elements: mirrored about the edge, the edge itself, or those
    of the other end. `pad` has a count before and after each dimension, from the last. A negative one crops. Only
    `constant` pads more than three dimensions.
  args: (Tensor x, int[] pad, float value = 0.0, str mode = "constant")
  choices: {mode: [constant, reflect, replicate, circular]}
  dtypes: float, int, bool
  require:
    - that: pad.len() % 2 == 0 && pad.len() <= 2 * x.ndim
      else: pad must hold pairs, at most one for each dimension of x
    - that: mode == "constant" || pad.len() <= 6 && value == 0.0
      else: this mode takes at most three pairs in pad, and no value
  invoke: |
    if mode == "constant" {
      pad_with_value(x, pad, value)
    } else {
      let all = [pad, 0, 0, 0, 0, 0, 0];
      x.pad_along(-1, all[0], all[1], mode).pad_along(-2, all[2], all[3], mode).pad_along(-3, all[4], all[5], mode)
    }
  examples:
    - pad(randn([2, 3], f64), [1, 2, 0, 1], 0.5)
    - pad(randn([2, 4], f64), [-1, 1])
    - pad(randn([0, 2], f64), [1, 1])
    - pad(randn([2, 3, 4], f64), [3, -1, 1, 2], mode = "reflect")
    - pad(randn([2, 1, 3], f64), [0, 4, 2, 1, 1, 0], mode = "replicate")
    - pad(randn([2, 4], f64), [-1, 3], mode = "circular")

- op: pad_with_value
  doc: '`pad` with a constant.'
  args: (Tensor x, int[] pad, float value = 0.0)
  private: true
  part_of: pad
  dtypes: float, int, bool
  infer_meta: pad_meta
  kernel: pad
  cuda: pad
  backward: pad_grad

- op: pad_along
  doc: '`pad` of one dimension, with its own elements.'
  args: (Tensor x, int dim, int before, int after, str mode)
  private: true
  choices: {mode: [constant, reflect, replicate, circular]}
  dtypes: float, int, bool
  require:
    - that: before.max(after) <= 0 || mode != "reflect" || before.max(after) < x.size(dim)
      else: to reflect, each count in pad must be less than the size of its dimension
    - that: before.max(after) <= 0 || mode != "circular" || before.max(after) <= x.size(dim)
      else: pad must not wrap around more than once
    - that: before == 0 && after == 0 || x.size(dim) + before.min(0) + after.min(0) > 0
      else: this mode needs an item that pad does not crop
  invoke: |
    if before == 0 && after == 0 {
      x
    } else {
      reshape(margins(around(x, dim), before, after, mode), x.shape.with(dim, before + x.size(dim) + after))
    }

- op: margins
  doc: '`pad_along` the middle dimension.'
  args: (Tensor x, int before, int after, str mode)
  private: true
  choices: {mode: [constant, reflect, replicate, circular]}
  dtypes: float, int, bool
  axes: {x: a t b, out: a i b}
  sizes: {i: before + count(t) + after}
  formula: |
    let last = count(t) - 1;
    let kept = maximum(count(t) + minimum(before, 0) + minimum(after, 0), 1);
    x.at(t = match mode {
      "reflect" => last - abs(last - abs(i - before)),
      "circular" => (i - maximum(before, 0)) % kept - minimum(before, 0),
      _ => minimum(maximum(i - before, 0), last),
    })
  backward: auto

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
  infer_meta: scatter_meta
  kernel: scatter_add
  cuda: scatter_add_cuda
  backward: scatter_add_grad
  examples:
    - scatter_add(randn([3, 4], f64), 1, randint(0, 4, [2, 5]), randn([3, 5], f64))
    - scatter_add(randn([], f64), 0, randint(0, 1, []), randn([], f64))

- op: scatter
  doc: As `scatter_add`, but replaces the elements of `x`. Of repeated indices the last wins, and alone gets a gradient.
  args: (Tensor x, int dim, Tensor index, Tensor src)
  dtypes: float, int, bool
  index: index
  infer_meta: scatter_meta
  kernel: scatter
  cuda: scatter_cuda
  backward: scatter_grad
  examples:
    - scatter(randn([3, 4], f64), 1, randint(0, 4, [2, 5]), randn([3, 5], f64))
    - scatter(randn([], f64), 0, randint(0, 1, []), randn([], f64))
    - scatter(randn([3], f64), 0, randint(0, 3, [0]), randn([2], f64))

- op: true_positions
  doc: Where the flattened `mask` holds.
  args: (Tensor mask)
  private: true
  dtypes: bool
  output_dtype: {out: i64}
  kernel: true_positions
  cuda: true_positions_cuda

- op: nonzero
  doc: A row with the position of each element that is true or nonzero, in row-major order.
  args: (Tensor x)
  dtypes: float, int, bool
  output_dtype: {out: i64}
  invoke: |
    let strides = x.shape.map(|size, dim| x.shape[dim + 1..].product());
    unsqueeze(true_positions(cast(x, bool)), 1) / constant(strides, i64) % constant(x.shape, i64)

- op: masked_select
  doc: A vector of the elements of `x` where `mask` holds, in row-major order. The two broadcast.
  args: (Tensor x, Tensor mask)
  dtypes: float, int, bool
  mask: mask
  invoke: |
    let shape = x.shape.broadcast(mask.shape);
    index_select(flatten(expand(x, shape)), 0, true_positions(expand(mask, shape)))
  backward: masked_select_grad

- op: masked_scatter
  doc: '`x`, with the elements of `source` in turn where `mask` holds. `x` and `mask` broadcast.'
  args: (Tensor x, Tensor mask, Tensor source)
  dtypes: float, int, bool
  mask: mask
  invoke: |
    let all = expand(mask, x.shape.broadcast(mask.shape));
    fill_in_turn(x, mask, reshape(cumsum(flatten(all), 0), all.shape), flatten(source))
  backward: masked_scatter_grad
  examples:
    - masked_scatter(randn([2, 3], f64), randn([3], f64) > 0, randn([2, 4], f64))
    - masked_scatter(randn([], f64), randn([4], f64) > 0, randn([4], f64))

- op: fill_in_turn
  doc: '`masked_scatter`, given the running count of the mask.'
  args: (Tensor x, Tensor mask, Tensor rank, Tensor values)
  private: true
  dtypes: float, int, bool
  mask: mask
  index: rank
  axes: {x: .., mask: .., rank: .., values: source, out: ..}
  formula: if mask { values.at(source = rank - 1) } else { x }
  backward: none

- op: bincount
  doc: How often each number from 0 occurs in the vector `x`, up to its largest and for at least `minlength` of them.
  args: (Tensor x, int minlength = 0)
  index: x
  output_dtype: {out: i64}
  require:
    - that: x.ndim == 1
      else: x must be a vector
    - that: minlength >= 0
      else: minlength must not be negative
  invoke: {func: bincount}
  examples:
    - bincount(randint(0, 4, [9]))
    - bincount(randint(0, 4, [0]), 3)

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
    factors[i + 1] * out[i + 1]`. It differentiates a running product without dividing. In a formula, use `scan`.
  args: (Tensor factors, Tensor terms, int dim, bool reverse = false)
  require:
    - that: factors.shape == terms.shape
      else: factors and terms must have the same shape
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

- op: cummax
  doc: The largest element so far along `dim`, and its position. The last of equals wins, and so does NaN.
  args: (Tensor x, int dim)
  output: Tensor(values), Tensor(indices)
  dtypes: float, int, bool
  output_dtype: {indices: i64}
  invoke: chosen(x, leaders(ordered(x), dim, true), dim)

- op: cummin
  doc: The smallest element so far along `dim`, and its position. The last of equals wins, and so does NaN.
  args: (Tensor x, int dim)
  output: Tensor(values), Tensor(indices)
  dtypes: float, int, bool
  output_dtype: {indices: i64}
  invoke: chosen(x, leaders(ordered(x), dim, false), dim)

- op: leaders
  doc: The positions of `cummax` or `cummin`.
  args: (Tensor x, int dim, bool largest)
  private: true
  dtypes: float, int
  output_dtype: {out: i64}
  kernel: leaders
  cuda: leaders_cuda

- op: logcumsumexp
  doc: '`log(cumsum(exp(x)))` along `dim`, without overflow. An infinite result passes no gradient.'
  args: (Tensor x, int dim)
  invoke: |
    let lines = around(x, dim);
    reshape(running_log_sum(lines, cummax(detach(lines), 1)[0]), x.shape)

- op: running_log_sum
  doc: '`logcumsumexp` along the middle dimension, given the largest element so far.'
  args: (Tensor x, Tensor peak)
  private: true
  non_differentiable: peak
  axes: {x: a t b, peak: a t b, out: a t b}
  formula: |
    let earlier = peak.at(t = t - 1).unwrap_or(peak);
    let decay = if earlier == peak { 1 } else { exp(earlier - peak) };
    let sums = scan(decay, if isinf(peak) { 0 } else { exp(x - peak) }, t);
    if isinf(peak) { peak } else { peak + log(sums) }
  backward: auto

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

- op: cdist
  doc: >
    The `vector_norm` of order `p` of each row of `x` less each row of `y`. Leading dimensions broadcast. For order 2
    and more than 25 rows it takes a matrix product, whatever the call's precision in at least f32. A distance is then
    only within about 1e-3 of the spread of the rows in f32, and 1e-7 in f64, which matters if it is near zero.
    Its square must also fit the dtype.
  args: (Tensor x, Tensor y, float p = 2.0)
  require:
    - that: x.ndim >= 2 && y.ndim >= 2 && x.size(-1) == y.size(-1)
      else: x and y must be matrices with rows of one length
    - that: p >= 0.0
      else: p must not be negative
  invoke: |
    if p == 1.0 {
      block_distances(x, y)
    } else if p == 2.0 && x.size(-2).max(y.size(-2)) > 25 && x.numel > 0 {
      unrounded_distances(x, y)
    } else {
      distances(x, y, p)
    }
  examples:
    - cdist(randn([2, 3, 4], f64), randn([5, 4], f64))
    - cdist(randn([27, 3], f64), randn([2, 2, 3], f64))
    - cdist(randn([3, 4], f64), randn([2, 4], f64), 1.0)
    - cdist(randn([3, 4], f64), randn([0, 4], f64), 3.0)

- op: distances
  doc: '`cdist` of any order.'
  args: (Tensor x, Tensor y, float p)
  private: true
  axes: &pairs {x: .. i d, y: .. j d, out: .. i j}
  formula: vector_norm(x - y, p, d)
  backward: auto

- op: block_distances
  doc: '`cdist` of order 1.'
  args: (Tensor x, Tensor y)
  private: true
  axes: *pairs
  formula: sum(abs(x - y), d)
  backward: auto

- op: unrounded_distances
  doc: '`product_distances`, out of the reach of a lower precision.'
  args: (Tensor x, Tensor y)
  private: true
  invoke: {func: unrounded_distances}

- op: product_distances
  doc: '`cdist` of order 2, by a matrix product.'
  args: (Tensor x, Tensor y)
  private: true
  axes: *pairs
  formula: |
    // The origin moves among the rows, so that less cancels.
    let origin = detach(mean(if isfinite(x) { x } else { 0 }, i));
    let (from, to) = (x - origin, y - origin);
    let squared = sum(square(from), d) + sum(square(to), d) - 2 * dot(from, to, d);
    if squared <= 0 { 0 } else { sqrt(squared) }
  backward: product_distances_grad

- op: scaled_dot_product_attention
  doc: |
    `softmax(scale * query key^T + attn_mask) value` over the last two dimensions, where the others broadcast.

    It keeps no matrix of scores. `scale` defaults to one over the root of the width of `query`. A bool mask is true
    where a query may see a key, and a float mask is added. A query that sees no key gets zeros.

    With `is_causal`, query `i` also sees no key after key `i`. With `causal_align` at `last`, as for a cache, both are
    counted from the end. With `enable_gqa`, each head of `key` and `value`, in dimension -3, serves as many
    neighbouring heads of `query`. `dropout_p` applies `dropout` to the weights.

    Scores are in f32 unless the inputs are f64. Backward finds the weights again from them, with a relative error of
    about 1e-7 times the largest score, so scores past 1e6 give no usable gradient.
  args: >
    (Tensor query, Tensor key, Tensor value, Tensor? attn_mask, bool is_causal = false, float? scale,
    bool enable_gqa = false, float dropout_p = 0.0, str causal_align = "first")
  choices: {causal_align: [first, last]}
  any_dtype: attn_mask
  require:
    - that: |
        !enable_gqa || query.ndim >= 3 && key.ndim >= 3 && value.ndim >= 3
          && query.size(-3) % key.size(-3).max(1) == 0 && query.size(-3) % value.size(-3).max(1) == 0
      else: with enable_gqa, the heads of key and of value must divide those of query
    - that: 0.0 <= dropout_p && dropout_p <= 1.0
      else: dropout_p must be between 0 and 1
    - that: is_causal || causal_align == "first"
      else: causal_align needs is_causal
  invoke: |
    let shift = if causal_align == "last" { key.size(-2) - query.size(-2) } else { 0 };
    let diagonal = if is_causal { shift } else { None };
    if enable_gqa && key.size(-3).min(value.size(-3)).min(query.size(-3)) > 0 {
      let heads = query.size(-3);
      let groups = if key.size(-3) == value.size(-3) { key.size(-3) } else { heads };
      let mask = if attn_mask.is_some() && attn_mask.ndim >= 3 { in_groups(attn_mask, groups) } else { attn_mask };
      let keys = if key.size(-3) == groups { key } else { repeat_interleave(key, heads / key.size(-3), -3) };
      let values = if value.size(-3) == groups { value } else { repeat_interleave(value, heads / value.size(-3), -3) };
      let queries = in_groups(query, groups);
      flatten(attend(queries, unsqueeze(keys, -3), unsqueeze(values, -3), mask, diagonal, scale, dropout_p), -4, -3)
    } else {
      attend(query, key, value, attn_mask, diagonal, scale, dropout_p)
    }
  examples:
    - scaled_dot_product_attention(randn([2, 2, 4, 3], f64), randn([2, 2, 4, 3], f64), randn([2, 2, 4, 2], f64),
        is_causal = true)
    - scaled_dot_product_attention(randn([2, 3, 4], f64), randn([1, 5, 4], f64), randn([1, 5, 2], f64),
        randn([3, 5], f64), scale = 0.5)
    - scaled_dot_product_attention(randn([3, 2], f64), randn([4, 2], f64), randn([4, 2], f64), randn([3, 4], f64) > 0)
    - scaled_dot_product_attention(randn([0, 2], f64), randn([3, 2], f64), randn([3, 2], f64))
    - scaled_dot_product_attention(randn([4, 2, 3], f64), randn([2, 5, 3], f64), randn([2, 5, 2], f64),
        randn([4, 1, 5], f64), true, enable_gqa = true, causal_align = "last")
    - scaled_dot_product_attention(randn([4, 3], f64), randn([2, 3], f64), randn([2, 2], f64),
        is_causal = true, causal_align = "last")

- op: in_groups
  doc: Splits the heads in dimension -3 into groups. A single one serves all.
  args: (Tensor x, int groups)
  private: true
  dtypes: float, int, bool
  invoke: |
    let heads = x.size(-3);
    if heads == 1 { unsqueeze(x, -3) } else { reshape(x, [x.shape[..-3], groups, heads / groups, x.shape[-2..]]) }

- op: attend
  doc: Attention in which query `i` sees no key after `i + diagonal`.
  args: (Tensor query, Tensor key, Tensor value, Tensor? attn_mask, int? diagonal, float? scale, float dropout_p)
  private: true
  any_dtype: attn_mask
  invoke: |
    if dropout_p == 0.0 && (attn_mask.is_none() || !attn_mask.requires_grad) {
      fused_attention(query, key, value, attn_mask, diagonal, scale)
    } else {
      let batch = query.shape[..-2].broadcast(key.shape[..-2]).broadcast(value.shape[..-2]);
      let mask = if attn_mask.is_some() {
        // It must broadcast to the scores, but its gradient keeps its own batch.
        let whole = expand(attn_mask, [batch, query.size(-2), key.size(-2)]);
        expand(attn_mask, [attn_mask.shape[..-2], whole.shape[-2..]])
      } else {
        None
      };
      let is_bool = attn_mask.is_some() && attn_mask.dtype == bool;
      let (allowed, bias) = (if is_bool { mask } else { None }, if is_bool { None } else { mask });
      let last = diagonal.unwrap_or(key.size(-2));
      if dropout_p == 0.0 {
        biased_attention(query, key, value, bias, last, scale)
      } else {
        dropout_attention(query, key, value, allowed, bias, last, scale, dropout_p)
      }
    }

- op: fused_attention
  doc: '`attend` without dropout, under a mask that takes no gradient.'
  args: (Tensor query, Tensor key, Tensor value, Tensor? attn_mask, int? diagonal, float? scale)
  output: Tensor(out), Tensor(log_sum_exp)
  intermediate: log_sum_exp
  private: true
  part_of: scaled_dot_product_attention
  any_dtype: attn_mask
  non_differentiable: attn_mask
  infer_meta: attention_meta
  kernel: attention
  cuda: attention_cuda
  cost: |
    let pairs = if diagonal.is_some() { 0.5 } else { 1.0 } * out.shape[..-1].product() * key.size(-2);
    2.0 * pairs * (key.size(-1) + value.size(-1))
  backward: scaled_dot_product_attention_grad

- op: biased_attention
  doc: '`attend` with a learnt bias, whose gradient is summed over the batch a block at a time.'
  args: (Tensor query, Tensor key, Tensor value, Tensor? bias, int diagonal, float? scale)
  private: true
  part_of: scaled_dot_product_attention
  mixed: bias
  axes: {query: .. i d, key: .. j d, value: .. j e, bias: .. i j, out: .. i e}
  visible: j <= i + diagonal
  formula: |
    let products = dot(query, key, d) * scale.unwrap_or(rsqrt(maximum(count(d), 1)));
    dot(softmax_or_zeros(products + bias.unwrap_or(0), j), value, j)
  backward: auto

- op: dropout_attention
  doc: '`attend` with dropout, which backward draws again.'
  args: (Tensor query, Tensor key, Tensor value, Tensor? allowed, Tensor? bias, int diagonal, float? scale, float p)
  private: true
  part_of: scaled_dot_product_attention
  mask: allowed
  mixed: bias
  axes: {query: .. i d, key: .. j d, value: .. j e, allowed: .. i j, bias: .. i j, out: .. i e}
  visible: j <= i + diagonal
  formula: |
    let products = dot(query, key, d) * scale.unwrap_or(rsqrt(maximum(count(d), 1)));
    let scores = if allowed.unwrap_or(true) { products + bias.unwrap_or(0) } else { -INFINITY };
    dot(dropout(softmax_or_zeros(scores, j), p), value, j)
  backward: auto

- op: softmax_or_zeros
  doc: '`softmax`, but with zeros for a row that is all -inf.'
  args: (Tensor x, int dim)
  private: true
  reduce: dim
  formula: |
    let e = exp(x - if max(x) == -INFINITY { 0 } else { max(x) });
    e * (1 / if sum(e) == 0 { 1 } else { sum(e) })
  backward: softmax_or_zeros_grad

- op: attention_weights
  doc: The softmax of scaled and masked scores, with zeros for a query that sees no key.
  args: (Tensor scores, Tensor? mask, int? diagonal)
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
    let plane = scores.shape[-2..];
    let seen = if diagonal.is_some() { where(tril(ones(plane, bool), diagonal), masked, -INFINITY) } else { masked };
    softmax_or_zeros(seen, -1)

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
    `weight` and `bias` have the dtype of `x`, or are halves where that is f32. On a CPU, large dense kernels of 3 x 3
    at stride 1, or of 4 x 4 at stride 2, use Winograd's method unless they are f64. An output's error is then relative
    to the largest input in its window, even one whose weight is zero.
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

- op: conv3d
  doc: >
    As `conv2d`, for an `x` of `[batch, channels, depth, height, width]` and a `weight` with a depth too. Each list has
    one value or three.
  args: >
    (Tensor x, Tensor weight, Tensor? bias, int[] stride = {1}, int[] padding = {0},
    int[] dilation = {1}, int groups = 1)
  any_dtype: weight, bias
  require:
    - that: x.ndim == 4 || x.ndim == 5
      else: x must be [batch, channels, depth, height, width], with or without the batch
    - that: weight.ndim == 5 && weight.size(2) > 0
      else: weight must be [out channels, in channels / groups, depth, height, width]
    - that: |
        [stride.len(), padding.len(), dilation.len()].map(|len| if len == 1 || len == 3 { 1 } else { 0 }).product() == 1
      else: stride, padding and dilation must each have one value or three
    - that: stride[0] > 0 && dilation[0] > 0 && padding[0] >= 0
      else: stride and dilation must be positive, and padding must not be negative
    - that: x.size(-3) + 2 * padding[0] > dilation[0] * (weight.size(2) - 1)
      else: the kernel is deeper than x with its padding
    - that: x.size(-4) == weight.size(1) * groups
      else: x must have the in channels of weight in each of the groups
  invoke: |
    // Each slice of the result is a conv2d, whose channels are the slices that it reads.
    let slices = stack_slices(x, weight.size(2), stride[0], padding[0], dilation[0]);
    let (planes, filters) = (flatten(slices, 0, -4), flatten(weight, 1, 2));
    let out = conv2d(planes, filters, bias, stride[-2..], padding[-2..], dilation[-2..], groups);
    contiguous(transpose(reshape(out, [slices.shape[..-3], out.shape[1..]]), -4, -3))
  backward: conv3d_grad
  examples:
    - conv3d(randn([2, 4, 4, 3, 4], f64), randn([2, 2, 2, 3, 2], f64), randn([2], f64), [2, 1, 2], [1], [2, 1, 1], 2)
    - conv3d(randn([2, 3, 3, 3], f64), randn([3, 2, 2, 1, 1], f64))

- op: stack_slices
  doc: For each window along the depth, its slices as channels.
  args: (Tensor x, int size, int stride, int padding, int dilation)
  private: true
  axes: {x: .. c d h w, out: .. i (c k) h w}
  sizes: {k: size, i: (count(d) + 2 * padding - dilation * (size - 1) - 1) / stride + 1}
  formula: x.at(d = i * stride + k * dilation - padding).unwrap_or(0)
  backward: auto

- op: unstack_slices
  doc: The transpose of `stack_slices` for an input of this `depth`.
  args: (Tensor slices, int depth, int size, int stride, int padding, int dilation)
  private: true
  axes: {slices: .. i (c k) h w, out: .. c d h w}
  sizes: {k: size, d: depth}
  formula: |
    let start = d + padding - k * dilation;
    sum(slices.at(i = if start % stride == 0 { floor(start / stride) } else { -1 }).unwrap_or(0), k)
  backward: auto

- op: conv_transpose1d
  doc: As `conv_transpose2d`, for an `x` of `[batch, channels, length]` and a `weight` with one size.
  args: >
    (Tensor x, Tensor weight, Tensor? bias, int[] stride = {1}, int[] padding = {0}, int[] output_padding = {0},
    int groups = 1, int[] dilation = {1})
  any_dtype: weight, bias
  require:
    - that: x.ndim == 2 || x.ndim == 3
      else: x must be [batch, channels, length] or [channels, length]
    - that: weight.ndim == 3
      else: weight must be [in channels, out channels / groups, size]
    - that: stride.len() == 1 && padding.len() == 1 && output_padding.len() == 1 && dilation.len() == 1
      else: stride, padding, output_padding and dilation must each have one value
  invoke: |
    let (rows, filters) = (unsqueeze(x, -2), unsqueeze(weight, -2));
    let extra = [0, output_padding];
    squeeze(conv_transpose2d(rows, filters, bias, [1, stride], [0, padding], extra, groups, [1, dilation]), -2)
  examples:
    - conv_transpose1d(randn([2, 4, 3], f64), randn([4, 1, 3], f64), randn([2], f64), [2], [1], [1], 2)

- op: conv_transpose2d
  doc: >
    The transpose of `conv2d` as a function of its input, plus `bias`. `weight` is `[channels, out channels / groups,
    height, width]`. `output_padding` lengthens the result at its end, by less than the stride or the dilation.
  args: >
    (Tensor x, Tensor weight, Tensor? bias, int[] stride = {1}, int[] padding = {0}, int[] output_padding = {0},
    int groups = 1, int[] dilation = {1})
  any_dtype: weight, bias
  require:
    - that: x.ndim == 3 || x.ndim == 4
      else: x must be [batch, channels, height, width] or [channels, height, width]
    - that: weight.ndim == 4 && weight.size(0) == x.size(-3)
      else: weight must be [channels of x, out channels / groups, height, width]
    - that: x.size(-2) > 0 && x.size(-1) > 0
      else: the height and width of x must not be 0
    - that: weight.dtype == x.dtype || x.dtype == f32 && (weight.dtype == bf16 || weight.dtype == f16)
      else: weight must have the dtype of x, or be a half where that is f32
    - that: groups > 0 && x.size(-3) % groups == 0
      else: groups must divide the channels of x
    - that: |
        bias.is_none()
          || bias.shape == [weight.size(1) * groups] && (bias.dtype == x.dtype || bias.dtype == weight.dtype)
      else: bias must have one element for each out channel, and the dtype of x or weight
    - that: |
        [stride.len(), padding.len(), output_padding.len(), dilation.len()]
          .map(|len| if len == 1 || len == 2 { 1 } else { 0 }).product() == 1
      else: stride, padding, output_padding and dilation must each have one value or two
    - that: stride[0].min(stride[-1]).min(dilation[0]).min(dilation[-1]) > 0
      else: stride and dilation must be positive
    - that: |
        output_padding[0].min(output_padding[-1]) >= 0
          && output_padding[0] < stride[0].max(dilation[0]) && output_padding[-1] < stride[-1].max(dilation[-1])
      else: output_padding must not be negative, and must be less than stride or dilation
    - that: |
        (x.size(-2) - 1) * stride[0] + dilation[0] * (weight.size(2) - 1) + output_padding[0] >= 2 * padding[0]
          && (x.size(-1) - 1) * stride[-1] + dilation[-1] * (weight.size(3) - 1) + output_padding[-1] >= 2 * padding[-1]
      else: padding leaves nothing of the result
  invoke: |
    let spans = [0, -1].map(|at| (x.shape[-2..][at] - 1) * stride[at] + dilation[at] * (weight.shape[2..][at] - 1) + 1);
    let plane = [0, -1].map(|at| spans[at] + output_padding[at] - 2 * padding[at]);
    let shape = [x.shape[..-3], weight.size(1) * groups, plane];
    let signal = whole_signal(x, stride, output_padding);
    let out = conv2d_to_input(signal, weight, shape, stride, padding, dilation, groups);
    if bias.is_some() { out + reshape(cast(bias, x.dtype), [bias.numel, 1, 1]) } else { out }
  backward: conv_transpose2d_grad
  examples:
    - conv_transpose2d(randn([2, 4, 3, 2], f64), randn([4, 1, 3, 2], f64), randn([2], f64), [2, 1], [1, 0], [1, 0], 2)
    - conv_transpose2d(randn([2, 2, 3], f64), randn([2, 3, 2, 2], f64), output_padding = [2, 1], dilation = [3])

- op: whole_signal
  doc: Adds a zero for each window of `conv2d` that starts in the `output_padding`.
  args: (Tensor x, int[] stride, int[] output_padding)
  private: true
  invoke: pad_to(x, [x.shape[..-2], [0, -1].map(|at| x.shape[-2..][at] + output_padding[at] / stride[at])])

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

- op: max_pool1d
  doc: As `max_pool2d`, over the last dimension of a 2-d or 3-d `x`.
  args: >
    (Tensor x, int[] kernel_size, int[] stride = {}, int[] padding = {0}, int[] dilation = {1},
    bool ceil_mode = false)
  dtypes: float, int
  require:
    - &sequences
      that: x.ndim == 2 || x.ndim == 3
      else: x must be [batch, channels, length] or [channels, length]
    - that: kernel_size.len() == 1 && stride.len() <= 1 && padding.len() == 1 && dilation.len() == 1
      else: kernel_size, stride, padding and dilation must each have one value
  invoke: |
    let step = [stride, kernel_size][0];
    squeeze(max_pool2d(unsqueeze(x, -2), [1, kernel_size], [1, step], [0, padding], [1, dilation], ceil_mode), -2)
  examples:
    - max_pool1d(randn([2, 2, 6], f64), [3], [2], [1], ceil_mode = true)
    - max_pool1d(randn([2, 5], f64), [2])

- op: avg_pool1d
  doc: As `avg_pool2d`, over the last dimension of a 2-d or 3-d `x`.
  args: >
    (Tensor x, int[] kernel_size, int[] stride = {}, int[] padding = {0},
    bool ceil_mode = false, bool count_include_pad = true)
  require:
    - *sequences
    - that: kernel_size.len() == 1 && stride.len() <= 1 && padding.len() == 1
      else: kernel_size, stride and padding must each have one value
  invoke: |
    let step = [stride, kernel_size][0];
    squeeze(avg_pool2d(unsqueeze(x, -2), [1, kernel_size], [1, step], [0, padding], ceil_mode, count_include_pad), -2)
  examples:
    - avg_pool1d(randn([2, 2, 6], f64), [3], [2], [1], true, false)
    - avg_pool1d(randn([2, 5], f64), [2])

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

# ---- Resampling ------------------------------------------------------------------------------------------------------

- op: adaptive_avg_pool2d
  doc: >
    Brings the last two dimensions of a 3-d or 4-d `x` to `output_size`. Each result is the mean of the elements that
    its share of the plane touches.
  args: (Tensor x, int[] output_size)
  require:
    - that: (x.ndim == 3 || x.ndim == 4) && x.size(-2) > 0 && x.size(-1) > 0
      else: x must be [batch, channels, height, width] or [channels, height, width], with a height and a width
    - that: (output_size.len() == 1 || output_size.len() == 2) && output_size[0] >= 0 && output_size[-1] >= 0
      else: output_size must have one value or two, which must not be negative
  invoke: |
    if output_size[0] == 1 && output_size[-1] == 1 {
      mean(x, [-2, -1], true)
    } else {
      x.resize(-2, output_size[0], "area").resize(-1, output_size[-1], "area")
    }
  examples:
    - adaptive_avg_pool2d(randn([2, 2, 5, 4], f64), [3, 6])
    - adaptive_avg_pool2d(randn([2, 3, 3], f64), [1])

- op: interpolate
  doc: >
    Resizes the one to three dimensions after `[batch, channels]` to `size`. With `align_corners`, which is for the
    linear and cubic modes, the centres of the corner elements stay in place, and otherwise their outer edges do.
    `nearest` rounds positions down, while `nearest-exact` goes by centres. Positions are exact in every dtype.
  args: (Tensor x, int[] size, str mode = "nearest", bool align_corners = false)
  choices: &resizing {mode: [nearest, nearest-exact, area, linear, bilinear, trilinear, bicubic]}
  require:
    - that: 3 <= x.ndim && x.ndim <= 5 && size.len() == x.ndim - 2
      else: x must have one to three dimensions after the batch and the channels, and size a value for each
    - that: |
        [size, x.shape[2..]].map(|each| each.max(0).min(1)).product() == 1
      else: size must be positive, as must the sizes of x that it replaces
    - that: |
        size.len() == match mode { "linear" => 1, "bilinear" => 2, "bicubic" => 2, "trilinear" => 3, _ => size.len() }
      else: linear is for one dimension, bilinear and bicubic for two, and trilinear for three
    - that: |
        !align_corners || mode != "nearest" && mode != "nearest-exact" && mode != "area"
      else: align_corners is for the linear and cubic modes
  invoke: |
    // Single elements move only along the last dimension, so that goes while the tensor is smallest.
    let is_growing = size.product() > x.shape[2..].product();
    let first = if is_growing { resize(x, -1, size[-1], mode, align_corners) } else { x };
    let second = if size.len() > 1 { resize(first, -2, size[-2], mode, align_corners) } else { first };
    let third = if size.len() > 2 { resize(second, -3, size[-3], mode, align_corners) } else { second };
    resize(third, -1, size[-1], mode, align_corners)
  examples:
    - interpolate(randn([2, 2, 5], f64), [7])
    - interpolate(randn([1, 2, 3, 4], f64), [5, 2], "nearest-exact")
    - interpolate(randn([1, 2, 3, 4], f64), [5, 9], "bilinear")
    - interpolate(randn([1, 1, 5, 4], f64), [3, 5], "bicubic", true)
    - interpolate(randn([1, 1, 2, 3, 4], f64), [3, 1, 2], "trilinear", true)
    - interpolate(randn([0, 2, 5], f64), [2], "area")

- op: resize
  doc: '`interpolate` along one dimension.'
  args: (Tensor x, int dim, int size, str mode, bool align_corners = false)
  private: true
  choices: *resizing
  invoke: |
    let lines = around(x, dim);
    let resized = if size == x.size(dim) {
      lines
    } else {
      match mode {
        "nearest" => resize_by_nearest(lines, size, false),
        "nearest-exact" => resize_by_nearest(lines, size, true),
        "area" => resize_by_area(lines, size),
        "bicubic" => resize_by_cubics(lines, size, align_corners),
        _ => resize_by_lines(lines, size, align_corners),
      }
    };
    reshape(resized, x.shape.with(dim, size))

- op: resize_by_nearest
  doc: Each result is one element of the middle dimension.
  args: (Tensor x, int size, bool by_centres)
  private: true
  axes: &resized {x: a t b, out: a i b}
  sizes: {i: size}
  formula: x.at(t = floor((2 * i + if by_centres { 1 } else { 0 }) * count(t) / (2 * size)))
  backward: auto

- op: resize_by_area
  doc: Each result is the mean of the elements that it touches.
  args: (Tensor x, int size)
  private: true
  axes: *resized
  sizes: {i: size, k: "count(t) / size.max(1) + if count(t) % size.max(1) == 0 { 0 } else { 2 }"}
  formula: |
    let start = floor(i * count(t) / size);
    let end = floor(((i + 1) * count(t) + size - 1) / size);
    sum(x.at(t = if start + k < end { start + k } else { -1 }).unwrap_or(0), k) / (end - start)
  backward: auto

- op: resize_by_lines
  doc: Each result is a blend of its two neighbours, of which one past an end repeats it.
  args: (Tensor x, int size, bool align_corners)
  private: true
  axes: *resized
  sizes: {i: size}
  formula: |
    let (left, fraction) = source_of(i, count(t), size, align_corners);
    (1 - fraction) * x.at(t = maximum(left, 0)) + fraction * x.at(t = minimum(left + 1, count(t) - 1))
  backward: auto

- op: resize_by_cubics
  doc: The same with four neighbours.
  args: (Tensor x, int size, bool align_corners)
  private: true
  axes: *resized
  sizes: {i: size, k: 4}
  formula: |
    let (left, fraction) = source_of(i, count(t), size, align_corners);
    sum(tap_weight(fraction, k, true) * x.at(t = minimum(maximum(left + k - 1, 0), count(t) - 1)), k)
  backward: auto

- op: source_of
  doc: Where a position comes from when `old` items become `size`. It is a quotient of whole numbers, and so exact.
  args: (Tensor position, int old, int size, bool align_corners)
  output: Tensor(whole), Tensor(fraction)
  private: true
  index: position
  output_dtype: {whole: i64, fraction: f64}
  formula: |
    let above = if align_corners { position * (old - 1) } else { (2 * position + 1) * old - size };
    let below = if align_corners { maximum(size - 1, 1) } else { 2 * size };
    let whole = floor(above / below);
    let fraction = (above - whole * below) / below;

- op: tap_weight
  doc: The weight of one of the two or four neighbours of a position, given its `fraction`. The cubic is Keys's at -3/4.
  args: (Tensor fraction, Tensor tap, bool is_cubic)
  private: true
  non_differentiable: tap
  formula: |
    let near = if tap < if is_cubic { 2 } else { 1 } { fraction } else { 1 - fraction };
    let inner = (1.25 * near - 2.25) * square(near) + 1;
    let outer = -0.75 * near * square(1 - near);
    if !is_cubic { 1 - near } else if tap == 0 || tap == 3 { outer } else { inner }
  backward: auto

- op: grid_sample
  doc: >
    Reads `x`, which is `[batch, channels, height, width]`, at the points of `grid`, which is `[batch, new height, new
    width, 2]`. A point runs from -1 to 1 across, and then down. With a depth in both, it has three coordinates.
    `padding_mode` says what lies outside, and `align_corners` is as in `interpolate`. A point's place is rounded to
    compute precision, so one that is reflected from far outside is vague. The gradient of `grid` is a difference of
    values of `x`, and in f32 is only within about 1e-7 of their size.
  args: (Tensor x, Tensor grid, str mode = "bilinear", str padding_mode = "zeros", bool align_corners = false)
  choices: &sampling {mode: [bilinear, nearest, bicubic], padding_mode: [zeros, border, reflection]}
  mixed: grid
  require:
    - that: (x.ndim == 4 || x.ndim == 5) && x.shape[2..].product() > 0
      else: x must have two or three dimensions after the batch and the channels, none of them empty
    - that: grid.ndim == x.ndim && grid.size(0) == x.size(0) && grid.size(-1) == x.ndim - 2
      else: grid must have the batch and the rank of x, and a coordinate for each dimension after the channels
  invoke: |
    let samples = if x.ndim == 4 && mode == "bilinear" {
      sample_plane(x, grid, padding_mode, align_corners)
    } else {
      sample_any(x, grid, mode, padding_mode, align_corners)
    };
    reshape(samples, [x.shape[..2], grid.shape[1..-1]])
  examples:
    - grid_sample(randn([2, 2, 3, 4], f64), randn([2, 2, 3, 2], f64))
    - grid_sample(randn([1, 9, 3, 1], f64), randn([1, 2, 3, 2], f64), "bilinear", "reflection")
    - grid_sample(randn([1, 2, 3, 4], f64), randn([1, 2, 3, 2], f64), "nearest", "border", true)
    - grid_sample(randn([1, 2, 3, 4], f64), randn([1, 2, 3, 2], f64), "bicubic", "reflection")
    - grid_sample(randn([1, 1, 2, 3, 2], f64), randn([1, 2, 1, 2, 3], f64), "bilinear", "reflection", true)

- op: sample_plane
  doc: The usual `grid_sample`. On a CPU it is `blend_corners` of `pixel_positions`, and elsewhere `sample_any`.
  args: (Tensor x, Tensor grid, str padding_mode, bool align_corners)
  private: true
  choices: &outside {padding_mode: [zeros, border, reflection]}
  mixed: grid
  invoke: {func: sample_plane}

- op: pixel_positions
  doc: Coordinates of a grid in pixels, given the size of the dimension of each.
  args: (Tensor grid, Tensor size, str padding_mode, bool align_corners)
  private: true
  choices: *outside
  non_differentiable: size
  formula: bring_inside(in_pixels(grid, size, align_corners), size, padding_mode, align_corners)
  backward: auto

- op: blend_corners
  doc: Blends the four pixels around each point, where those outside are zeros. A formula reads them one by one.
  args: (Tensor x, Tensor points)
  private: true
  mixed: points
  kernel: blend_corners
  backward: blend_corners_grad

- op: spread_corners
  doc: The transpose of `blend_corners` as a function of `x`.
  args: (Tensor signal, Tensor points, int height, int width)
  private: true
  mixed: points
  kernel: spread_corners
  backward: spread_corners_grad

- op: corner_slopes
  doc: The gradient of the points of `blend_corners`, which is a difference of blends at whole positions.
  args: (Tensor x, Tensor points, Tensor signal)
  private: true
  mixed: points
  invoke: |
    stack([0, 1].map(|along| {
      let step = constant([1 - along, along], points.dtype);
      let before = where(step == 1, floor(detach(points)), points);
      let wide = cast(x, points.dtype);
      sum(cast(signal, points.dtype) * (blend_corners(wide, before + step) - blend_corners(wide, before)), 1)
    }), -1)

- op: sample_any
  doc: '`grid_sample` in any mode, with its points in one dimension.'
  args: (Tensor x, Tensor grid, str mode, str padding_mode, bool align_corners)
  private: true
  choices: *sampling
  mixed: grid
  invoke: |
    let (depth, height, width) = [1, x.shape[2..]][-3..];
    sample(flatten(x, 2), flatten(grid, 1, -2), depth, height, width, mode, padding_mode, align_corners)

- op: sample
  doc: '`grid_sample` of flattened volumes. `u`, `v` and `w` count the neighbours across, down and in depth.'
  args: (Tensor x, Tensor grid, int depth, int height, int width, str mode, str padding_mode, bool align_corners)
  private: true
  choices: *sampling
  mixed: grid
  axes: {x: n c cell, grid: n point p, out: n c point}
  sizes:
    u: match mode { "nearest" => 1, "bilinear" => 2, "bicubic" => 4 }
    v: count(u)
    w: if count(p) == 2 { 1 } else { count(u) }
  formula: |
    let (column, across) = neighbour(grid.at(p = 0).unwrap_or(0), u, width, mode, padding_mode, align_corners);
    let (row, down) = neighbour(grid.at(p = 1).unwrap_or(0), v, height, mode, padding_mode, align_corners);
    let (slice, inward) = neighbour(grid.at(p = 2).unwrap_or(0), w, depth, mode, padding_mode, align_corners);
    let is_flat = count(p) == 2;
    let layer = if is_flat { 0 } else { slice };
    let place = if minimum(minimum(column, row), layer) < 0 { -1 } else { (layer * height + row) * width + column };
    sum(across * down * (if is_flat { 1 } else { inward }) * x.at(cell = place).unwrap_or(0), u, v, w)
  backward: auto

- op: neighbour
  doc: The position of one neighbour of a coordinate of a grid, or -1 if it has none there, and its weight.
  args: (Tensor coordinate, Tensor tap, int size, str mode, str padding_mode, bool align_corners)
  output: Tensor(position), Tensor(weight)
  private: true
  choices: *sampling
  non_differentiable: tap
  output_dtype: {position: i64}
  formula: |
    let is_cubic = mode == "bicubic";
    let unbounded = in_pixels(coordinate, size, align_corners);
    // A cubic's neighbours are each brought inside, and otherwise the point itself is.
    let source = if is_cubic { unbounded } else { bring_inside(unbounded, size, padding_mode, align_corners) };
    let own = if mode == "nearest" { round(source) } else { floor(source) + tap - if is_cubic { 1 } else { 0 } };
    let inside = if is_cubic { bring_inside(own, size, padding_mode, align_corners) } else { own };
    let position = if 0 <= inside && inside < size { inside } else { -1 };
    let weight = if mode == "nearest" { 1 } else { tap_weight(source - floor(source), tap, is_cubic) };
  backward: auto

- op: in_pixels
  doc: A coordinate of a grid as a position along a dimension of `size` items.
  args: (Tensor coordinate, Tensor size, bool align_corners)
  private: true
  non_differentiable: size
  formula: coordinate * (if align_corners { size - 1 } else { size } / 2) + (size - 1) / 2
  backward: auto

- op: bring_inside
  doc: Where `padding_mode` takes a position along a dimension of `size` items.
  args: (Tensor position, Tensor size, str padding_mode, bool align_corners)
  private: true
  non_differentiable: size
  choices: *outside
  formula: |
    let edge = if align_corners { 0 } else { -0.5 };
    let period = maximum(2 * (size - 1 - 2 * edge), 1);
    let reflected = edge + abs(position - edge - period * round((position - edge) / period));
    let near = if padding_mode == "reflection" { reflected } else { position };
    if padding_mode == "zeros" { position } else if near <= 0 { 0 } else if near >= size - 1 { size - 1 } else { near }
  backward: auto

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

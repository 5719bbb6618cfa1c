# The gradients of the standard ops that are not `auto`.

# ---- Formulas --------------------------------------------------------------------------------------------------------

- backward_op: logit_grad
  forward: logit
  formula: |
    let low = eps.unwrap_or(-INFINITY);
    let x_grad = if x < low || x > 1 - low { 0 } else { out_grad / (x * (1 - x)) };

- backward_op: xlogy_grad
  forward: xlogy
  formula:
    x_grad: if x == 0 && y <= 0 { 0 } else { out_grad * log(y) }
    y_grad: out_grad * x / y

- backward_op: relu_grad
  forward: relu
  formula:
    x_grad: if out <= 0 { 0 } else { out_grad }

- backward_op: softsign_grad
  forward: softsign
  formula:
    x_grad: out_grad / (1 + abs(x)) / (1 + abs(x))

- backward_op: sum_to_size_grad
  forward: sum_to_size
  composite:
    x_grad: expand(out_grad, x.shape)

- backward_op: var_grad
  forward: var
  formula: |
    // Centring twice takes out the rounding of the first mean.
    let near = x - mean(x);
    let x_grad = out_grad * ((near - mean(near)) * (2 / maximum(count() - correction, 0)));

- backward_op: std_grad
  forward: std
  formula: |
    // It does not depend on the scale of the row, so that is divided out before anything is squared.
    let near = x - mean(x);
    let centered = (near - mean(near)) / detach(max(x) - min(x));
    let slope = centered * rsqrt(sum(square(centered)) * maximum(count() - correction, 0));
    let x_grad = if max(x) == min(x) { 0 } else { out_grad * slope };

- backward_op: softmax_grad
  forward: softmax
  formula: &softmax_grad
    x_grad: out * (out_grad - sum(out_grad * out))

- backward_op: softmax_or_zeros_grad
  forward: softmax_or_zeros
  formula: *softmax_grad

- backward_op: log_softmax_grad
  forward: log_softmax
  formula:
    x_grad: out_grad - exp(out) * sum(out_grad)

- backward_op: layer_norm_grad
  forward: layer_norm
  formula: &normalize_grad |
    // `center` is rounded, which matters where it is large beside the deviations.
    let near = (x - center) * scale;
    let normalized = near - mean(near);
    let g = out_grad * weight.unwrap_or(1);
    let x_grad = scale * (g - mean(g) - normalized * (mean(g * near) - mean(g) * mean(near)));
    let weight_grad = out_grad * normalized;
    let bias_grad = out_grad;

- backward_op: normalize_groups_grad
  forward: normalize_groups
  formula: *normalize_grad

- backward_op: normalize_batch_grad
  forward: normalize_batch
  formula: |
    // `center` is rounded, which matters where it is large beside the deviations.
    let near = x - center;
    let scale = rsqrt(variance + eps);
    let gain = scale * weight.unwrap_or(1);
    let bias_grad = sum(out_grad);
    let weight_grad = if count() == 0 { 0 } else { scale * (sum(out_grad * near) - bias_grad * mean(near)) };
    let slope = (2 * variance_grad - gain * scale * weight_grad) / count();
    let x_grad = gain * out_grad + slope * (near - mean(near)) + (center_grad - gain * bias_grad) / count();

- backward_op: rms_norm_grad
  forward: rms_norm
  formula: |
    let normalized = x * scale;
    let g = out_grad * weight.unwrap_or(1);
    let x_grad = scale * (g - normalized * mean(g * normalized));
    let weight_grad = out_grad * normalized;

- backward_op: surprise_grad
  forward: surprise
  inexact: a prediction that is certain and wrong must still be corrected, though the limit on the loss has no slope
  formula:
    # The least divisor is 1e-12 as an f32, in every dtype.
    x_grad: out_grad * (x - target) / maximum(x * (1 - x), 9.999999960041972e-13)
    target_grad: out_grad * (maximum(log1p(-x), -100) - maximum(log(x), -100))

- backward_op: cross_entropy_rows_grad
  forward: cross_entropy_rows
  formula: |
    // Finding the maximum again is cheap, and keeps the digits that adding it to `log_sum` would lose.
    let probability = exp(x - detach(max(x)) - log_sum);
    let error = if index() == target { probability - 1 } else { probability };
    let x_grad = if target == ignore_index { 0 } else { out_grad * error };

# ---- Views -----------------------------------------------------------------------------------------------------------

- backward_op: transfer_grad
  forward: transfer
  composite:
    x_grad: transfer(out_grad, target, source)

- backward_op: contiguous_grad
  forward: contiguous
  composite:
    x_grad: out_grad

- backward_op: reshape_grad
  forward: reshape
  composite:
    x_grad: reshape(out_grad, x.shape)

- backward_op: transpose_grad
  forward: transpose
  composite:
    x_grad: transpose(out_grad, dim0, dim1)

- backward_op: permute_grad
  forward: permute
  args: (Tensor out_grad, int[] dims)
  composite: {func: permute_grad}

- backward_op: expand_grad
  forward: expand
  composite:
    x_grad: out_grad

- backward_op: narrow_grad
  forward: narrow
  composite:
    x_grad: unnarrow(out_grad, dim, if start < 0 { start + x.size(dim) } else { start }, x.size(dim))

- backward_op: unnarrow_grad
  forward: unnarrow
  composite:
    x_grad: narrow(out_grad, dim, start, x.size(dim))

# ---- Joining and rearranging -----------------------------------------------------------------------------------------

- backward_op: cat_grad
  forward: cat
  args: (Tensor[] tensors, Tensor out_grad, int dim)
  no_need_buffer: tensors
  composite: {func: cat_grad}

- backward_op: split_grad
  forward: split
  composite:
    x_grad: cat(out_grad, dim)

- backward_op: flip_grad
  forward: flip
  composite:
    x_grad: flip(out_grad, dims)

- backward_op: tril_grad
  forward: tril
  composite:
    x_grad: tril(out_grad, diagonal)

- backward_op: triu_grad
  forward: triu
  composite:
    x_grad: triu(out_grad, diagonal)

- backward_op: pad_grad
  forward: pad_with_value
  composite:
    x_grad: pad_with_value(out_grad, pad.map(|margin| -margin))

# ---- Indexing --------------------------------------------------------------------------------------------------------

- backward_op: index_select_grad
  forward: index_select
  composite:
    x_grad: index_add(broadcast_zeros(x.shape, x.dtype), dim, index, out_grad)

- backward_op: index_add_grad
  forward: index_add
  composite:
    x_grad: out_grad
    source_grad: reshape(index_select(out_grad, dim, index), source.shape)

- backward_op: embedding_grad
  forward: embedding
  args: (Tensor indices, Tensor weight, Tensor out_grad, int? padding_idx)
  kernel: embedding_grad
  no_need_buffer: weight
  composite: |
    let flat = reshape(indices, indices.numel);
    let rows = reshape(out_grad, [indices.numel, weight.size(1)]);
    let kept = if padding_idx.is_some() {
      masked_fill(rows, unsqueeze(flat, 1) == (padding_idx + weight.size(0)) % weight.size(0), 0.0)
    } else {
      rows
    };
    let weight_grad = index_add(broadcast_zeros(weight.shape, weight.dtype), 0, flat, kept);

- backward_op: gather_grad
  forward: gather
  composite:
    x_grad: scatter_add(broadcast_zeros(x.shape, x.dtype), dim, index, out_grad)

- backward_op: scatter_add_grad
  forward: scatter_add
  composite:
    x_grad: out_grad
    src_grad: pad_to(gather(out_grad, dim, index), src.shape)

- backward_op: scatter_grad
  forward: scatter
  composite: |
    let turns = reshape(positions(index.numel), index.shape);
    let wins = gather(scatter(broadcast_zeros(x.shape, i64), dim, index, turns), dim, index) == turns;
    let x_grad = scatter(out_grad, dim, index, broadcast_zeros(index.shape, x.dtype));
    let src_grad = pad_to(where(wins, gather(out_grad, dim, index), 0.0), src.shape);

- backward_op: masked_select_grad
  forward: masked_select
  composite:
    x_grad: masked_scatter(broadcast_zeros(x.shape, x.dtype), mask, out_grad)

- backward_op: masked_scatter_grad
  forward: masked_scatter
  composite:
    x_grad: masked_fill(out_grad, mask, 0.0)
    source_grad: reshape(pad_to(masked_select(out_grad, mask), [source.numel]), source.shape)

# ---- Scans and sorting -----------------------------------------------------------------------------------------------

- backward_op: cumsum_grad
  forward: cumsum
  composite:
    x_grad: flip(cumsum(flip(out_grad, dim), dim), dim)

- backward_op: cumprod_grad
  forward: cumprod
  composite: |
    let wide = cast(x, if x.dtype == f64 { f64 } else { f32 });
    let x_grad = delay(cumprod(wide, dim), dim, 1.0) * recurrence(wide, cast(out_grad, wide.dtype), dim, true);

- backward_op: prod_grad
  forward: prod
  composite: |
    let wide = cast(x, if x.dtype == f64 { f64 } else { f32 });
    let before = delay(cumprod(wide, dim), dim, 1.0);
    let after = flip(delay(cumprod(flip(wide, dim), dim), dim, 1.0), dim);
    let grad = if keepdim || x.ndim == 0 { out_grad } else { unsqueeze(out_grad, dim) };
    let x_grad = before * after * cast(grad, wide.dtype);

- backward_op: recurrence_grad
  forward: recurrence
  composite: |
    let adjoint = recurrence(factors, out_grad, dim, !reverse);
    let factors_grad = if reverse { out * delay(adjoint, dim, 0.0) } else { adjoint * delay(out, dim, 0.0) };
    let terms_grad = adjoint;

# ---- Linear algebra and attention ------------------------------------------------------------------------------------

- backward_op: matmul_grad
  forward: matmul
  composite: |
    let left = if x.ndim == 1 { unsqueeze(x, 0) } else { x };
    let right = if y.ndim == 1 { unsqueeze(y, 1) } else { y };
    let columns = if y.ndim == 1 { unsqueeze(out_grad, -1) } else { out_grad };
    let grad = if x.ndim == 1 { unsqueeze(columns, -2) } else { columns };
    let x_grad = matmul(grad, transpose(right, -1, -2));
    // One matrix for the whole batch gets one long product, and not a sum of many.
    let y_grad = if y.ndim <= 2 {
      reshape(matmul(transpose(flatten(left, 0, -2), 0, 1), flatten(grad, 0, -2)), y.shape)
    } else {
      matmul(transpose(left, -1, -2), grad)
    };

- backward_op: linear_grad
  forward: linear
  args: (Tensor x, Tensor weight, Tensor out_grad)
  kernel: linear_grad
  reads: {x_grad: weight, weight_grad: x, bias_grad: []}
  composite: |
    let rows = x.shape[..-1].product();
    let outputs = weight.shape[..-1].product();
    let grad = reshape(out_grad, [rows, outputs]);
    let x_grad = reshape(matmul(grad, reshape(weight, [outputs, x.size(-1)])), x.shape);
    let weight_grad = reshape(matmul(transpose(grad, 0, 1), reshape(x, [rows, x.size(-1)])), weight.shape);
    let bias_grad = out_grad;

- backward_op: product_distances_grad
  forward: product_distances
  formula: |
    let origin = detach(mean(if isfinite(x) { x } else { 0 }, i));
    let pull = if out == 0 { 0 } else { out_grad / out };
    let x_grad = (x - origin) * sum(pull, j) - dot(pull, y - origin, j);
    let y_grad = (y - origin) * sum(pull, i) - dot(pull, x - origin, i);

- backward_op: scaled_dot_product_attention_grad
  forward: fused_attention
  args: >
    (Tensor query, Tensor key, Tensor value, Tensor? attn_mask, Tensor out, Tensor log_sum_exp, Tensor out_grad,
    int? diagonal, float? scale)
  kernel: attention_grad
  cuda: attention_grad_cuda
  composite: |
    let wide = if query.dtype == f64 { f64 } else { f32 };
    let factor = scale.unwrap_or(1.0 / query.size(-1).max(1).sqrt());
    let q = cast(query, wide);
    let k = cast(key, wide);
    let grad = cast(out_grad, wide);
    let weights = attention_weights(matmul(q, transpose(k, -1, -2)) * factor, attn_mask, diagonal);
    let weight_grads = matmul(grad, transpose(cast(value, wide), -1, -2));
    let score_grads = weights * (weight_grads - sum(weights * weight_grads, -1, true));
    let query_grad = matmul(score_grads, k) * factor;
    let key_grad = matmul(transpose(score_grads, -1, -2), q) * factor;
    let value_grad = matmul(transpose(weights, -1, -2), grad);

# ---- Convolution and pooling -----------------------------------------------------------------------------------------

- backward_op: conv2d_grad
  forward: conv2d
  composite:
    x_grad: conv2d_to_input(out_grad, weight, x.shape, stride, padding, dilation, groups)
    weight_grad: conv2d_to_weight(out_grad, x, weight.shape, stride, padding, dilation, groups)
    bias_grad: sum(out_grad, if x.ndim == 4 { [0, 2, 3] } else { [1, 2] })

- backward_op: conv3d_grad
  forward: conv3d
  doc: It keeps `x`, where the ops that it calls would keep a copy for each slice of the kernel.
  composite: |
    let (size, steps, margins, gaps) = (weight.size(2), stride[-2..], padding[-2..], dilation[-2..]);
    let by_slice = transpose(out_grad, -4, -3);
    let signal = flatten(by_slice, 0, -4);
    let plane = [x.size(-4) * size, x.shape[-2..]];
    let spread = conv2d_to_input(signal, flatten(weight, 1, 2), [signal.size(0), plane], steps, margins, gaps, groups);
    let stacked = reshape(spread, [by_slice.shape[..-3], plane]);
    let x_grad = unstack_slices(stacked, x.size(-3), size, stride[0], padding[0], dilation[0]);
    let slices = flatten(stack_slices(x, size, stride[0], padding[0], dilation[0]), 0, -4);
    let filters = [weight.size(0), weight.size(1) * size, weight.shape[3..]];
    let weight_grad = reshape(conv2d_to_weight(signal, slices, filters, steps, margins, gaps, groups), weight.shape);
    let bias_grad = sum(signal, [0, 2, 3]);

- backward_op: conv_transpose2d_grad
  forward: conv_transpose2d
  composite:
    x_grad: conv2d(out_grad, weight, None, stride, padding, dilation, groups)[..., ..x.size(-2), ..x.size(-1)]
    weight_grad: |
      let signal = whole_signal(x, stride, output_padding);
      conv2d_to_weight(signal, out_grad, weight.shape, stride, padding, dilation, groups)
    bias_grad: sum(out_grad, if x.ndim == 4 { [0, 2, 3] } else { [1, 2] })

- backward_op: conv2d_to_input_grad
  forward: conv2d_to_input
  composite:
    signal_grad: conv2d(out_grad, weight, None, stride, padding, dilation, groups)
    weight_grad: conv2d_to_weight(signal, out_grad, weight.shape, stride, padding, dilation, groups)

- backward_op: conv2d_to_weight_grad
  forward: conv2d_to_weight
  composite:
    signal_grad: conv2d(x, out_grad, None, stride, padding, dilation, groups)
    x_grad: conv2d_to_input(signal, out_grad, x.shape, stride, padding, dilation, groups)

- backward_op: max_pool2d_grad
  forward: max_pool2d
  composite: |
    let planes = broadcast_zeros([x.shape[..-2], x.shape[-2..].product()], x.dtype);
    let x_grad = reshape(scatter_add(planes, -1, flatten(positions, -2), flatten(out_grad, -2)), x.shape);

- backward_op: avg_pool2d_grad
  forward: avg_pool2d
  composite:
    x_grad: avg_unpool2d(out_grad, x.shape, kernel_size, stride, padding, ceil_mode, count_include_pad)

- backward_op: avg_unpool2d_grad
  forward: avg_unpool2d
  composite:
    signal_grad: avg_pool2d(out_grad, kernel_size, stride, padding, ceil_mode, count_include_pad)

# ---- Resampling ------------------------------------------------------------------------------------------------------

- backward_op: blend_corners_grad
  forward: blend_corners
  kernel: blend_corners_grad
  composite:
    x_grad: spread_corners(out_grad, points, x.size(-2), x.size(-1))
    points_grad: corner_slopes(x, points, out_grad)

- backward_op: spread_corners_grad
  forward: spread_corners
  composite:
    signal_grad: blend_corners(out_grad, points)
    points_grad: corner_slopes(out_grad, points, signal)

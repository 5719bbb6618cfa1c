# The gradients of the standard ops that are not `auto`.

# ---- Formulas --------------------------------------------------------------------------------------------------------

- backward_op: xlogy_grad
  forward: xlogy
  formula:
    x_grad: if x == 0 && y <= 0 { 0 } else { out_grad * log(y) }
    y_grad: out_grad * x / y

- backward_op: relu_grad
  forward: relu
  formula:
    x_grad: if out <= 0 { 0 } else { out_grad }

- backward_op: sum_to_size_grad
  forward: sum_to_size
  composite:
    x_grad: expand(out_grad, x.shape)

- backward_op: softmax_grad
  forward: softmax
  formula:
    x_grad: out * (out_grad - sum(out_grad * out))

- backward_op: log_softmax_grad
  forward: log_softmax
  formula:
    x_grad: out_grad - exp(out) * sum(out_grad)

- backward_op: layer_norm_grad
  forward: layer_norm
  formula: &normalize_grad |
    let normalized = (x - center) * scale;
    let g = out_grad * weight.unwrap_or(1);
    let x_grad = scale * (g - mean(g) - normalized * mean(g * normalized));
    let weight_grad = out_grad * normalized;
    let bias_grad = out_grad;

- backward_op: normalize_groups_grad
  forward: normalize_groups
  formula: *normalize_grad

- backward_op: rms_norm_grad
  forward: rms_norm
  formula: |
    let normalized = x * scale;
    let g = out_grad * weight.unwrap_or(1);
    let x_grad = scale * (g - normalized * mean(g * normalized));
    let weight_grad = out_grad * normalized;

- backward_op: cross_entropy_rows_grad
  forward: cross_entropy_rows
  formula: |
    // Finding the maximum again is cheap, and keeps the digits that adding it to `log_sum` would lose.
    let probability = exp(x - detach(max(x)) - log_sum);
    let error = if index() == target { probability - 1 } else { probability };
    let x_grad = if target == ignore_index { 0 } else { out_grad * error };

# ---- Views -----------------------------------------------------------------------------------------------------------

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

# ---- Indexing --------------------------------------------------------------------------------------------------------

# ---- Scans and sorting -----------------------------------------------------------------------------------------------

# ---- Linear algebra and attention ------------------------------------------------------------------------------------

# ---- Convolution and pooling -----------------------------------------------------------------------------------------

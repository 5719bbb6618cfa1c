//! Matrix products by cuBLAS, and attention made of them.

use opforge_kernels::cuda::{self, Matrices, Product};
use opforge_kernels::memory::Account;

use crate::kernel::Context;
use crate::op::glue;
use crate::ops::linalg::batch_of;
use crate::{DType, Meta, Result, Tensor, kernel, ops};

#[kernel(in crate::ops)]
fn matmul_cuda(context: &Context, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let out = context.output(0)?;
    let x = if x.ndim() == 1 { &x.unsqueeze(0)? } else { x };
    let y = if y.ndim() == 1 { &y.unsqueeze(1)? } else { y };
    if out.dtype() != DType::I64 {
        return product(out, x, y, None);
    }
    // cuBLAS has no 64-bit integers.
    let (left, right) = (x.unsqueeze(-2)?, y.transpose(-1, -2)?.unsqueeze(-3)?);
    glue::call_for_one(&ops::__opforge::row_products::OP, &mut [left.into(), right.into()])?.reshape(out.shape())
}

#[kernel(in crate::ops)]
fn linear_cuda(context: &Context, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let transposed = if weight.ndim() == 1 { weight.unsqueeze(1)? } else { weight.transpose(0, 1)? };
    product(context.output(0)?, x, &transposed, bias)
}

/// `x y + bias`, where `y` has at least two dimensions.
fn product(out: &Meta, x: &Tensor, y: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let (dtype, depth, cols) = (out.dtype(), x.size(-1)?, y.size(-1)?);
    let sums = match bias {
        Some(bias) => bias.expand(out.shape())?.copied(dtype, Account::Activations)?,
        None if depth == 0 => ops::zeros(out.shape(), dtype)?,
        None => Tensor::allocate(out.shape(), dtype, Account::Activations)?,
    };
    if depth == 0 || sums.numel() == 0 {
        return Ok(sums);
    }
    // With one `y` for the whole batch, the rows of `x` make one tall matrix.
    let (x, rows) = if y.ndim() == 2 { (&x.reshape([-1, depth as i64])?, x.numel() / depth) } else { (x, x.size(-2)?) };
    let batch = opforge_kernels::layout::broadcast_shapes(batch_of(x.shape()), batch_of(y.shape())).unwrap_or_default();
    let ((_x, left), (_y, right)) = (matrices(x, &batch, [rows, depth])?, matrices(y, &batch, [depth, cols])?);
    let count = batch.iter().product();
    let product = Product { dtype, count, rows, cols, depth, left, right, out: sums.address(), add: bias.is_some() };
    cuda::gpu(sums.device())?.multiply(&product)?;
    Ok(sums)
}

/// A batch as cuBLAS can read it, and the tensor that holds it, which is a copy only if the strides require one.
fn matrices(x: &Tensor, batch: &[usize], shape: [usize; 2]) -> Result<(Tensor, Matrices)> {
    let x = x.expand([batch, &shape].concat())?.reshape([batch.iter().product(), shape[0], shape[1]])?;
    let describe = |x: Tensor| {
        let step = if x.shape()[0] == 1 { 0 } else { x.strides()[0] };
        Matrices::new(x.address(), shape, [x.strides()[1], x.strides()[2]], step).map(|matrices| (x, matrices))
    };
    match describe(x.clone()) {
        Some(described) => Ok(described),
        None if let Some(described) = describe(x.contiguous()?) => Ok(described),
        None => crate::bail!(Shape, "a matrix of shape {shape:?} is too large for cuBLAS"),
    }
}

/// The scores exist for a moment, but are not kept: the gradient's composite rule works them out again.
#[kernel(in crate::ops)]
fn attention_cuda(
    context: &Context,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    attn_mask: Option<&Tensor>,
    is_causal: bool,
    scale: Option<f64>,
) -> Result<(Tensor, Tensor)> {
    let (wide, scale) = (query.dtype().compute(), scale.unwrap_or(1.0 / (query.size(-1)?.max(1) as f64).sqrt()));
    let scores = (query.cast(wide)? * scale)?.matmul(key.cast(wide)?.transpose(-1, -2)?)?;
    let mut args = [scores.into(), attn_mask.cloned().into(), is_causal.into()];
    let weights = glue::call_for_one(&ops::__opforge::attention_weights::OP, &mut args)?;
    drop(args);
    let out = ops::matmul(weights, value.cast(wide)?)?.cast(query.dtype())?;
    // Only the CPU's gradient kernel reads this.
    Ok((out, ops::full([0; 0], f64::NAN, wide)?.expand(context.output(1)?.shape())?))
}

//! Matrix products.

use opforge_kernels::gemm::{self, Start};
use opforge_kernels::layout::{Dims, broadcast_shapes};

use super::compute::{Factor, Operand, check_dtype, is_f32_by_half, with_any_float, with_float};
use crate::kernel::{Array, Context, Retained};
use crate::{DType, Meta, Result, Tensor, bail, ensure, kernel, ops};

/// The dimensions before the last two.
pub(super) fn batch_of(shape: &[usize]) -> &[usize] {
    &shape[..shape.len().saturating_sub(2)]
}

#[kernel(in super)]
fn matmul_meta(x: &Meta, y: &Meta) -> Result<Meta> {
    if !is_f32_by_half(y, x) {
        check_dtype(x, ("y", y))?;
    }
    let dtype = if x.dtype() == y.dtype() { x.dtype() } else { DType::F32 };
    ensure!(x.ndim() > 0 && y.ndim() > 0, Shape, "x and y must each have at least one dimension");
    let (cols, rows) = (x.size(-1)?, y.size(if y.ndim() == 1 { 0 } else { -2 })?);
    ensure!(cols == rows, Shape, "x has {cols} columns, but y has {rows} rows");
    let batches = [x, y].map(|operand| batch_of(operand.shape()));
    let Some(mut shape) = broadcast_shapes(batches[0], batches[1]) else {
        bail!(Shape, "the batch dimensions {:?} of x and {:?} of y do not broadcast", batches[0], batches[1])
    };
    shape.extend(x.shape().iter().rev().nth(1).copied());
    shape.extend(y.shape()[1..].last().copied());
    Ok(Meta::new(&shape, dtype))
}

#[kernel(in super)]
fn matmul(context: &Context, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let (out, matrix_dims) = (context.output(0)?, usize::from(x.ndim() > 1) + usize::from(y.ndim() > 1));
    let batch = &out.shape()[..out.ndim() - matrix_dims];
    let y = if y.ndim() == 1 { &ops::unsqueeze(y, 1)? } else { y };
    if x.dtype() == DType::I64 {
        let mut sums = Array::new(out.shape())?;
        gemm::multiply_integer_batch(&mut sums, batch, Operand::new(x)?.strided(), Operand::new(y)?.strided());
        return Ok(sums.into_tensor());
    }
    product(context, out, batch, [x, y], None)
}

#[kernel(in super)]
fn linear_meta(x: &Meta, weight: &Meta, bias: Option<&Meta>) -> Result<Meta> {
    check_dtype(x, ("weight", weight))?;
    ensure!(x.ndim() > 0, Shape, "x must have at least one dimension");
    ensure!(matches!(weight.ndim(), 1 | 2), Shape, "weight must be [outputs, inputs] or [inputs]");
    let (features, inputs) = (x.size(-1)?, weight.size(-1)?);
    ensure!(features == inputs, Shape, "x has {features} features, but weight takes {inputs}");
    let shape: Dims = x.shape()[..x.ndim() - 1].iter().chain(&weight.shape()[..weight.ndim() - 1]).copied().collect();
    let fits = bias.is_none_or(|bias| broadcasts_to(bias.shape(), &shape));
    ensure!(fits, Shape, "bias does not broadcast to the result's shape {shape:?}");
    Ok(Meta::new(&shape, x.dtype()))
}

#[kernel(in super)]
fn linear(context: &Context, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let transposed = if weight.ndim() == 1 { ops::unsqueeze(weight, 1)? } else { ops::transpose(weight, 0, 1)? };
    product(context, context.output(0)?, batch_of(x.shape()), [x, &transposed], bias)
}

#[kernel(in super)]
fn linear_grad(
    context: &Context,
    x: &Retained,
    weight: &Retained,
    out_grad: &Tensor,
) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
    let leading = |meta: &Meta| meta.shape()[..meta.ndim() - 1].iter().product::<usize>();
    let (rows, outputs, inputs) = (leading(x), leading(weight), x.size(-1)?);
    let grad = out_grad.reshape([rows, outputs])?;
    let x_grad = || product(context, x, &[], [&grad, &weight.data()?.reshape([outputs, inputs])?], None);
    let weight_grad = || {
        let grad = Factor::new(context, &grad.transpose(0, 1)?)?;
        let x = Factor::new(context, &x.data()?.reshape([rows, inputs])?)?;
        with_float!(weight.dtype(), F => {
            let (mut sums, start) = match context.take_unrounded_gradient::<F>("weight") {
                Some(sums) => (sums, Start::Output),
                None => (Array::new(weight.shape())?, Start::Zero),
            };
            gemm::multiply_batch(&mut sums, start, &[], grad.strided(), x.strided());
            Ok::<_, crate::Error>(sums.into_tensor())
        })
    };
    let x_grad = context.wants("x").then(x_grad).transpose()?;
    let weight_grad = context.wants("weight").then(weight_grad).transpose()?;
    Ok((x_grad, weight_grad, context.wants("bias").then(|| out_grad.clone())))
}

/// `x y + bias`, for floats. A vector `x` is one row.
fn product(
    context: &Context,
    out: &Meta,
    batch: &[usize],
    [x, y]: [&Tensor; 2],
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    let cols = y.size(-1)?;
    let as_rows = |bias| Factor::unrounded(&expanded_bias(bias, out)?.reshape([out.numel() / cols, cols])?);
    let bias = bias.filter(|_| out.numel() > 0).map(as_rows).transpose()?;
    let start = bias.as_ref().map_or(Start::Zero, |bias| Start::Bias(bias.strided().matrix(&[], 0)));
    let (x, y) = (Factor::new(context, x)?, Factor::new(context, y)?);
    with_any_float!(out.dtype(), S => {
        let mut sums = Array::<S>::new(out.shape())?;
        gemm::multiply_batch(&mut sums, start, batch, x.strided(), y.strided());
        Ok(sums.into_tensor())
    })
}

pub(super) fn expanded_bias(bias: &Tensor, out: &Meta) -> Result<Tensor> {
    // Left to `expand`, a number would become an f32.
    let dtype = if bias.as_number().is_some() { out.dtype().compute() } else { bias.dtype() };
    bias.clone().converted(dtype)?.expand(out.shape())
}

pub(super) fn broadcasts_to(shape: &[usize], target: &[usize]) -> bool {
    broadcast_shapes(shape, target).is_some_and(|both| both[..] == *target)
}

/// Squared lengths cancel against the products, so those must not be rounded to bf16.
#[kernel(in super)]
fn unrounded_distances(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let op = &super::__opforge::product_distances::OP;
    crate::Precision::F32.scope(|| crate::call::glue::call_for_one(op, &mut [x.into(), y.into()]))
}

//! Matrix products.

use opforge_kernels::gemm::{self, Write};
use opforge_kernels::layout::{Dims, broadcast_shapes};

use super::compute::{Operand, with_float};
use crate::kernel::{Array, Context, Retained};
use crate::{DType, Meta, Result, Tensor, bail, ensure, kernel, ops};

/// The dimensions before the last two.
pub(super) fn batch_of(shape: &[usize]) -> &[usize] {
    &shape[..shape.len().saturating_sub(2)]
}

#[kernel(in super)]
fn matmul_meta(x: &Meta, y: &Meta) -> Result<Meta> {
    ensure!(x.ndim() > 0 && y.ndim() > 0, Shape, "x and y must each have at least one dimension");
    let (cols, rows) = (x.size(-1)?, y.size(if y.ndim() == 1 { 0 } else { -2 })?);
    ensure!(cols == rows, Shape, "x has {cols} columns, but y has {rows} rows");
    let batches = [x, y].map(|operand| batch_of(operand.shape()));
    let Some(mut shape) = broadcast_shapes(batches[0], batches[1]) else {
        bail!(Shape, "the batch dimensions {:?} of x and {:?} of y do not broadcast", batches[0], batches[1])
    };
    shape.extend(x.shape().iter().rev().nth(1).copied());
    shape.extend(y.shape()[1..].last().copied());
    Ok(Meta::new(&shape, x.dtype()))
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
    product(out, batch, x, y, None)
}

#[kernel(in super)]
fn linear_meta(x: &Meta, weight: &Meta, bias: Option<&Meta>) -> Result<Meta> {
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
    product(context.output(0)?, batch_of(x.shape()), x, &transposed, bias)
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
    let x_grad = context.wants("x").then(|| product(x, &[], &grad, &weight.data()?.reshape([outputs, inputs])?, None));
    let weight_grad = || {
        with_float!(x.dtype(), F => {
            let (grad, x) = (Operand::<F>::new(&grad.transpose(0, 1)?)?, Operand::new(&x.data()?.reshape([rows, inputs])?)?);
            let (mut sums, write) = match context.take_gradient("weight") {
                Some(sums) => (sums, Write::Add),
                None => (Array::new(weight.shape())?, Write::Replace),
            };
            gemm::multiply_batch(&mut sums, write, &[], grad.strided(), x.strided());
            sums.into_tensor_as(weight.dtype())
        })
    };
    let (x_grad, weight_grad) = (x_grad.transpose()?, context.wants("weight").then(weight_grad).transpose()?);
    Ok((x_grad, weight_grad, context.wants("bias").then(|| out_grad.clone())))
}

/// `x y + bias`, for floats. A vector `x` is one row.
fn product(out: &Meta, batch: &[usize], x: &Tensor, y: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    with_float!(out.dtype(), F => {
        let (mut sums, write) = match bias {
            Some(bias) => (Array::<F>::copy_of(&ops::expand(bias, out.shape())?)?, Write::Add),
            None => (Array::new(out.shape())?, Write::Replace),
        };
        gemm::multiply_batch(&mut sums, write, batch, Operand::new(x)?.strided(), Operand::new(y)?.strided());
        sums.into_tensor_as(out.dtype())
    })
}

pub(super) fn broadcasts_to(shape: &[usize], target: &[usize]) -> bool {
    broadcast_shapes(shape, target).is_some_and(|both| both[..] == *target)
}

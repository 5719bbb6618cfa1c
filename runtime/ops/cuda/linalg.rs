//! Matrix products, by cuBLAS.

use opforge_kernels::cuda::{self, Matrices, Product};
use opforge_kernels::layout::{Dims, broadcast_shapes};
use opforge_kernels::memory::Account;

use crate::call::glue;
use crate::kernel::Context;
use crate::ops::linalg::{batch_of, expanded_bias};
use crate::{DType, Meta, Precision, Result, Tensor, kernel, ops};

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
    let start = bias.map(|bias| expanded_bias(bias, out)?.copied(out.dtype(), Account::Activations)).transpose()?;
    add_product(out, start, x, y, 1.0)
}

/// The one dtype in which two operands go into a product of the current precision.
pub(super) fn operand_dtype(x: &Tensor, y: &Tensor) -> DType {
    match if x.dtype() == y.dtype() { x.dtype() } else { x.dtype().compute() } {
        DType::F32 if Precision::current() == Precision::BF16 => DType::BF16,
        dtype => dtype,
    }
}

/// `start + scale x y`, written over `start`, which nothing may share. Halves may have an `out` of f32.
pub(super) fn add_product(out: &Meta, start: Option<Tensor>, x: &Tensor, y: &Tensor, scale: f64) -> Result<Tensor> {
    let (dtype, out_dtype, add) = (operand_dtype(x, y), out.dtype(), start.is_some());
    let (x, y) = (&converted(x, dtype)?, &converted(y, dtype)?);
    let (depth, cols) = (x.size(-1)?, y.size(-1)?);
    let sums = match start {
        Some(start) => start,
        None if depth == 0 => ops::zeros(out.shape(), out_dtype)?,
        None => Tensor::allocate(out.shape(), out_dtype, Account::Activations)?,
    };
    if depth == 0 || sums.numel() == 0 {
        return Ok(sums);
    }
    // With one `y` for the whole batch, the rows of `x` make one tall matrix.
    let (x, rows) = if y.ndim() == 2 { (&x.reshape([-1, depth as i64])?, x.numel() / depth) } else { (x, x.size(-2)?) };
    let batch = batch_of_both(x, y);
    let ((_x, left), (_y, right)) = (matrices(x, &batch, [rows, depth])?, matrices(y, &batch, [depth, cols])?);
    let (count, out) = (batch.iter().product(), Matrices::contiguous(sums.address(), [rows, cols]));
    let allows_tf32 = Precision::current() == Precision::TF32;
    let product = Product { dtype, count, rows, cols, depth, left, right, out, out_dtype, allows_tf32, scale, add };
    cuda::gpu(sums.device())?.multiply(&product)?;
    Ok(sums)
}

/// `scale x y` in compute precision. Halves stay halves on the way in, which is what the tensor cores take.
pub(super) fn wide_product(x: &Tensor, y: &Tensor, scale: f64) -> Result<Tensor> {
    let shape = [&batch_of_both(x, y)[..], &[x.size(-2)?, y.size(-1)?]].concat();
    add_product(&Meta::new(&shape, x.dtype().compute()), None, x, y, scale)
}

/// A transposed matrix stays so, since cuBLAS reads it either way.
fn converted(x: &Tensor, dtype: DType) -> Result<Tensor> {
    match x.strides() {
        _ if x.dtype() == dtype => Ok(x.clone()),
        [.., 1, (2..)] => x.transpose(-1, -2)?.cast(dtype)?.transpose(-1, -2),
        _ => x.cast(dtype),
    }
}

fn batch_of_both(x: &Tensor, y: &Tensor) -> Dims {
    broadcast_shapes(batch_of(x.shape()), batch_of(y.shape())).unwrap_or_default()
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

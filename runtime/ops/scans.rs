//! Running sums and products, and sorting.

use opforge_kernels::cpu::{scan, sort};
use opforge_kernels::layout::Dims;
use opforge_kernels::with_stored;

use super::compute::{axis_of, mapped, resized, with_float, with_number};
use crate::kernel::{Array, Context};
use crate::{DType, Meta, Result, Tensor, ensure, kernel};

#[kernel(in super)]
fn cumsum(_: &Context, x: &Tensor, dim: i64) -> Result<Tensor> {
    let axis = axis_of(x, dim)?;
    with_number!(x.dtype(), T => mapped::<T>(x, &x.meta(), |out, x| scan::cumsum(out, x, axis)))
}

#[kernel(in super)]
fn cumprod(_: &Context, x: &Tensor, dim: i64) -> Result<Tensor> {
    let axis = axis_of(x, dim)?;
    with_number!(x.dtype(), T => mapped::<T>(x, &x.meta(), |out, x| scan::cumprod(out, x, axis)))
}

#[kernel(in super)]
fn recurrence(_: &Context, factors: &Tensor, terms: &Tensor, dim: i64, reverse: bool) -> Result<Tensor> {
    with_float!(terms.dtype(), F => {
        let (factors, axis) = (factors.values::<F>()?, axis_of(terms, dim)?);
        mapped(terms, &terms.meta(), |out, terms| scan::recurrence(out, &factors, terms, axis, reverse))
    })
}

#[kernel(in super)]
fn leaders(_: &Context, x: &Tensor, dim: i64, largest: bool) -> Result<Tensor> {
    let (axis, mut out) = (axis_of(x, dim)?, Array::new(x.shape())?);
    with_number!(x.dtype(), T => scan::leaders::<T>(&mut out, &x.values()?, axis, largest));
    Ok(out.into_tensor())
}

#[kernel(in super)]
fn prod_meta(x: &Meta, dim: i64, keepdim: bool) -> Result<Meta> {
    let axis = x.axis(dim)?;
    let others: Dims = x.shape().iter().enumerate().filter(|&(at, _)| at != axis).map(|(_, &size)| size).collect();
    Ok(if keepdim { resized(x, axis, 1) } else { Meta::new(&others, x.dtype()) })
}

#[kernel(in super)]
fn prod(context: &Context, x: &Tensor, dim: i64, _keepdim: bool) -> Result<Tensor> {
    let (out, axis) = (context.output(0)?, axis_of(x, dim)?);
    if axis.size == 0 {
        return crate::ops::ones(out.shape(), out.dtype());
    }
    with_number!(x.dtype(), T => mapped::<T>(x, out, |out, x| scan::product(out, x, axis)))
}

#[kernel(in super)]
fn top_positions_meta(x: &Meta, k: i64, _descending: bool) -> Result<Meta> {
    let size = x.size(-1)?;
    ensure!((0..=size as i64).contains(&k), Argument, "k must be from 0 to the dimension's size {size}, not {k}");
    Ok(resized(&Meta::new(x.shape(), DType::I64), x.axis(-1)?, k as usize))
}

#[kernel(in super)]
fn top_positions(context: &Context, x: &Tensor, _k: i64, descending: bool) -> Result<Tensor> {
    let (out, rows) = (context.output(0)?, axis_of(x, -1)?);
    let (sizes, mut scratch) = ([rows.size, out.size(-1)?], Array::new(&[sort::scratch_len(rows.outer, rows.size)])?);
    let mut out = Array::new(out.shape())?;
    with_stored!(x.dtype(), T => sort::top_positions(&mut out, &x.values::<T>()?, sizes, descending, &mut scratch));
    Ok(out.into_tensor())
}

//! Ops that read or add at the positions in a tensor of indices.

use opforge_kernels::cpu::{Arithmetic, Axis, index};
use opforge_kernels::with_stored;

use super::compute::{Operand, at_least_1d, axis_of, resized, with_float, with_number};
use crate::kernel::{Array, Context, Stored};
use crate::{Meta, Result, Tensor, ensure, kernel};

#[kernel(in super)]
fn index_select_meta(x: &Meta, dim: i64, index: &Meta) -> Result<Meta> {
    ensure!(index.ndim() <= 1, Shape, "index must have at most one dimension");
    ensure!(x.ndim() > 0 || index.numel() == 1, Shape, "x is 0-d, so index must have one element");
    Ok(resized(x, x.axis(dim)?, index.numel()))
}

#[kernel(in super)]
fn index_select(context: &Context, x: &Tensor, dim: i64, index: &Tensor) -> Result<Tensor> {
    with_stored!(x.dtype(), T => {
        let mut out = Array::<T>::new(context.output(0)?.shape())?;
        index::select(&mut out, &x.values()?, axis_of(x, dim)?, &index.values()?)?;
        Ok(out.into_tensor())
    })
}

#[kernel(in super)]
fn embedding_meta(indices: &Meta, weight: &Meta, padding_idx: Option<i64>) -> Result<Meta> {
    ensure!(weight.ndim() == 2, Shape, "weight must be [rows, width]");
    let [rows, width] = weight.dims()?;
    if let Some(padding) = padding_idx {
        let exists = crate::tensor::position(padding, rows).is_some();
        ensure!(exists, Index, "padding_idx {padding} is out of range for {rows} rows");
    }
    Ok(Meta::new(&[indices.shape(), &[width]].concat(), weight.dtype()))
}

#[kernel(in super)]
fn embedding(context: &Context, indices: &Tensor, weight: &Tensor, _padding_idx: Option<i64>) -> Result<Tensor> {
    index_select(context, weight, 0, indices)
}

#[kernel(in super)]
fn embedding_grad(
    context: &Context,
    indices: &Tensor,
    weight: &Meta,
    out_grad: &Tensor,
    padding_idx: Option<i64>,
) -> Result<Tensor> {
    let [rows, width] = weight.dims()?;
    let padding = padding_idx.and_then(|index| crate::tensor::position(index, rows)).unwrap_or(0);
    let padding = padding * width..(padding + usize::from(padding_idx.is_some())) * width;
    with_float!(weight.dtype(), F => {
        let (terms, indices) = (out_grad.values::<F>()?, indices.values()?);
        let mut sums = context.take_unrounded_gradient("weight").map_or_else(|| Array::zeros(weight.shape()), Ok)?;
        let untouched = sums[padding.clone()].to_vec();
        index::add(&mut sums, &terms, Axis::new(weight.shape(), 0), &indices)?;
        sums[padding].copy_from_slice(&untouched);
        Ok(sums.into_tensor())
    })
}

#[kernel(in super)]
fn index_add_meta(x: &Meta, dim: i64, index: &Meta, source: &Meta) -> Result<Meta> {
    let selected = index_select_meta(x, dim, index)?;
    let fits = at_least_1d(source.shape()) == at_least_1d(selected.shape());
    ensure!(fits, Shape, "source must have shape {:?}, with one item of dim {dim} for each index", selected.shape());
    Ok(x.clone())
}

#[kernel(in super)]
fn index_add(_: &Context, x: &Tensor, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
    with_number!(x.dtype(), T => {
        let mut out = Array::<T>::copy_of(x)?;
        index::add(&mut out, &source.values()?, axis_of(x, dim)?, &index.values()?)?;
        out.into_tensor_as(x.dtype())
    })
}

/// Checks that `index` has the dimensions of `other`, and is no larger in any but `except`. An empty one fits anything.
fn check_within(index: &Meta, name: &str, other: &Meta, except: Option<usize>) -> Result<()> {
    let (own, others) = (at_least_1d(index.shape()), at_least_1d(other.shape()));
    if index.numel() > 0 {
        ensure!(own.len() == others.len(), Shape, "index must have as many dimensions as {name}");
        for (dim, (size, limit)) in own.iter().zip(others).enumerate() {
            ensure!(size <= limit || Some(dim) == except, Shape, "index is larger than {name} in dimension {dim}");
        }
    }
    Ok(())
}

#[kernel(in super)]
fn gather_meta(x: &Meta, dim: i64, index: &Meta) -> Result<Meta> {
    check_within(index, "x", x, Some(x.axis(dim)?))?;
    Ok(Meta::new(index.shape(), x.dtype()))
}

#[kernel(in super)]
fn gather(_: &Context, x: &Tensor, dim: i64, index: &Tensor) -> Result<Tensor> {
    with_stored!(x.dtype(), T => {
        let mut out = Array::<T>::new(index.shape())?;
        index::gather(&mut out, Operand::new(x)?.strided(), x.meta().axis(dim)?, &index.values()?, index.shape())?;
        Ok(out.into_tensor())
    })
}

#[kernel(in super)]
fn scatter_meta(x: &Meta, dim: i64, index: &Meta, src: &Meta) -> Result<Meta> {
    check_within(index, "x", x, Some(x.axis(dim)?))?;
    check_within(index, "src", src, None)?;
    Ok(x.clone())
}

#[kernel(in super)]
fn scatter_add(_: &Context, x: &Tensor, dim: i64, index: &Tensor, src: &Tensor) -> Result<Tensor> {
    with_number!(x.dtype(), T => scattered(x, dim, index, src, T::plus))
}

#[kernel(in super)]
fn scatter(_: &Context, x: &Tensor, dim: i64, index: &Tensor, src: &Tensor) -> Result<Tensor> {
    with_stored!(x.dtype(), T => scattered(x, dim, index, src, |_: T, new| new))
}

fn scattered<T: Stored>(
    x: &Tensor,
    dim: i64,
    index: &Tensor,
    src: &Tensor,
    join: impl Fn(T, T) -> T + Sync,
) -> Result<Tensor> {
    if index.numel() == 0 {
        return Ok(x.clone());
    }
    let used = src.restrided(at_least_1d(index.shape()), at_least_1d(src.strides()), 0)?;
    let mut out = Array::<T>::copy_of(x)?;
    index::scatter(&mut out, x.shape(), x.meta().axis(dim)?, &index.values()?, &used.values()?, index.shape(), join)?;
    out.into_tensor_as(x.dtype())
}

//! Ops that change only shape and strides, and their reverses.

use opforge_kernels::layout::{Dims, Layout, checked_numel};
use opforge_kernels::memory::{Account, Buffer};

use crate::ints::sizes;
use crate::kernel::Context;
use crate::tensor::axis;
use crate::{Error, ErrorKind, Result, Tensor, bail, ensure, kernel, ops};

#[kernel(in super)]
fn contiguous(_: &Context, x: &Tensor) -> Result<Tensor> {
    if x.is_contiguous() { Ok(x.clone()) } else { x.copied(x.dtype(), Account::Activations) }
}

#[kernel(in super)]
fn reshape(_: &Context, x: &Tensor, shape: &[i64]) -> Result<Tensor> {
    let open = shape.iter().position(|&size| size == -1);
    let known =
        shape.iter().enumerate().map(|(dim, &size)| if Some(dim) == open { Ok(1) } else { usize::try_from(size) });
    let Ok(mut new) = known.collect::<Result<Dims, _>>() else {
        bail!(Shape, "no size in shape may be negative, but for one -1")
    };
    if let Some(open) = open {
        let Some(size) = x.numel().checked_div(checked_numel(&new)?) else {
            bail!(Shape, "-1 could stand for any size here")
        };
        new[open] = size;
    }
    ensure!(checked_numel(&new)? == x.numel(), Shape, "shape {shape:?} does not hold the {} elements of x", x.numel());
    match x.layout().reshaped(&new) {
        Some(layout) => Ok(x.with_layout(layout)),
        None => Ok(x.copied(x.dtype(), Account::Activations)?.with_layout(Layout::contiguous(&new)?)),
    }
}

#[kernel(in super)]
fn transpose(_: &Context, x: &Tensor, dim0: i64, dim1: i64) -> Result<Tensor> {
    Ok(x.with_layout(transposed(x.layout(), dim0, dim1)?))
}

pub(crate) fn transposed(x: &Layout, dim0: i64, dim1: i64) -> Result<Layout> {
    let ndim = x.shape().len();
    let mut order: Dims = (0..ndim.max(1)).collect();
    order.swap(axis(dim0, x.shape())?, axis(dim1, x.shape())?);
    Ok(x.permuted(&order[..ndim]))
}

#[kernel(in super)]
fn permute(_: &Context, x: &Tensor, dims: &[i64]) -> Result<Tensor> {
    Ok(x.with_layout(permuted(x.layout(), dims)?))
}

pub(crate) fn permuted(x: &Layout, dims: &[i64]) -> Result<Layout> {
    let (order, ndim) = (dims.iter().map(|&dim| axis(dim, x.shape())).collect::<Result<Dims>>()?, x.shape().len());
    let complete = order.len() == ndim && (0..ndim).all(|dim| order.contains(&dim));
    ensure!(complete, Argument, "dims must name each dimension of x once");
    Ok(x.permuted(&order))
}

#[kernel(in super)]
fn permute_grad(_: &Context, out_grad: &Tensor, dims: &[i64]) -> Result<Tensor> {
    let mut inverse = vec![0; dims.len()];
    for (place, &dim) in dims.iter().enumerate() {
        inverse[out_grad.meta().axis(dim)?] = place;
    }
    ops::permute(out_grad, inverse)
}

#[kernel(in super)]
fn expand(_: &Context, x: &Tensor, shape: &[i64]) -> Result<Tensor> {
    let mut full = shape.to_vec();
    for (size, &own) in full.iter_mut().rev().zip(x.shape().iter().rev()).filter(|(size, _)| **size == -1) {
        *size = own as i64;
    }
    let full = sizes(&full)?;
    checked_numel(&full)?;
    let layout =
        x.layout().broadcast_to(&full).ok_or_else(|| Error::new(ErrorKind::Shape, "x does not broadcast to shape"))?;
    Ok(x.with_layout(layout))
}

#[kernel(in super)]
fn sum_to_size(_: &Context, x: &Tensor, shape: &[i64]) -> Result<Tensor> {
    let shape = sizes(shape)?;
    let fits = Layout::contiguous(&shape)?.broadcast_to(x.shape()).is_some();
    ensure!(fits, Shape, "shape does not broadcast to that of x");
    if x.shape() == &shape[..] { Ok(x.clone()) } else { x.summed_to(&shape, x.dtype()) }
}

#[kernel(in super)]
fn narrow(_: &Context, x: &Tensor, dim: i64, start: i64, length: i64) -> Result<Tensor> {
    Ok(x.with_layout(narrowed(x.layout(), dim, start, length)?))
}

pub(crate) fn narrowed(x: &Layout, dim: i64, start: i64, length: i64) -> Result<Layout> {
    ensure!(!x.shape().is_empty(), Shape, "x has no dimension to narrow");
    let dim = axis(dim, x.shape())?;
    let size = x.shape()[dim] as i64;
    let first = if start < 0 { start + size } else { start };
    let fits = first >= 0 && length >= 0 && length <= size - first;
    ensure!(fits, Index, "{length} items from {start} on are out of range for a dimension of size {size}");
    Ok(x.narrowed(dim, first as usize, length as usize)?)
}

#[kernel(in super)]
fn unnarrow(_: &Context, x: &Tensor, dim: i64, start: i64, size: i64) -> Result<Tensor> {
    let (dim, mut shape) = (x.meta().axis(dim)?, Dims::from_slice(x.shape()));
    shape[dim] = size as usize;
    let whole = Layout::contiguous(&shape)?;
    let part = whole.narrowed(dim, start as usize, x.shape()[dim])?;
    let mut buffer = Buffer::zeroed_on(x.device(), whole.numel() * x.dtype().size(), Account::Activations)?;
    x.copy_into(&mut buffer, x.dtype(), &part)?;
    Ok(Tensor::from_buffer(buffer, whole, x.dtype()))
}

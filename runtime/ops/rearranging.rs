//! Ops that move, repeat, clear or surround elements.

use opforge_kernels::cpu::rearrange;
use opforge_kernels::layout::{Dims, Layout};
use opforge_kernels::memory::Account;
use opforge_kernels::{Scalar, with_stored};

use super::compute::{at_least_1d, mapped};
use super::joining::join;
use crate::kernel::Context;
use crate::{Meta, Result, Tensor, bail, ensure, kernel, ops};

pub(super) fn flipped_dims(x: &Tensor, dims: &[i64]) -> Result<Dims> {
    let (meta, mut flipped) = (x.meta(), Dims::new());
    for &dim in dims {
        ensure!(!flipped.contains(&meta.axis(dim)?), Argument, "dims names dimension {dim} twice");
        flipped.push(meta.axis(dim)?);
    }
    Ok(flipped)
}

#[kernel(in super)]
fn flip(_: &Context, x: &Tensor, dims: &[i64]) -> Result<Tensor> {
    let (meta, flipped) = (x.meta(), flipped_dims(x, dims)?);
    let is_flipped = |dim| flipped.contains(&dim);
    with_stored!(x.dtype(), T => mapped::<T>(x, &meta, |out, x| rearrange::flip(out, x, meta.shape(), is_flipped)))
}

#[kernel(in super)]
fn roll(x: &Tensor, shifts: &[i64], dims: &[i64]) -> Result<Tensor> {
    ensure!(
        shifts.len() == dims.len().max(1),
        Argument,
        "there must be one shift for each of dims, or one if it is empty"
    );
    if dims.is_empty() {
        return ops::reshape(roll(&ops::reshape(x, x.numel())?, shifts, &[0])?, x.shape());
    }
    ensure!(x.ndim() > 0, Shape, "x has no dimension to roll");
    shifts.iter().zip(dims).try_fold(x.clone(), |x, (shift, &dim)| {
        let size = x.size(dim)? as i64;
        let wrapped = shift.rem_euclid(size.max(1));
        let mut parts = ops::split_with(x, [size - wrapped, wrapped], ops::SplitOptions::new().dim(dim))?;
        parts.reverse();
        join(parts, dim)
    })
}

#[kernel(in super)]
fn tile(x: &Tensor, dims: &[i64]) -> Result<Tensor> {
    // Each dimension gets a new one before it, along which it is broadcast.
    let (mut spaced, mut repeated, mut shape) = (Vec::new(), Vec::new(), Vec::new());
    for back in (1..=x.ndim().max(dims.len())).rev() {
        let size = x.ndim().checked_sub(back).map_or(1, |dim| x.shape()[dim] as i64);
        let times = dims.len().checked_sub(back).map_or(1, |dim| dims[dim]);
        ensure!(times >= 0, Argument, "dims must not be negative");
        for (own, all) in [(1, times), (size, size)].into_iter().filter(|&(_, all)| all != 1) {
            spaced.push(own);
            repeated.push(all);
        }
        shape.push(size.saturating_mul(times));
    }
    ops::reshape(ops::expand(ops::reshape(x, spaced)?, repeated)?, shape)
}

#[kernel(in super)]
fn tril(_: &Context, x: &Tensor, diagonal: i64) -> Result<Tensor> {
    band(x, [i64::MIN, diagonal])
}

#[kernel(in super)]
fn triu(_: &Context, x: &Tensor, diagonal: i64) -> Result<Tensor> {
    band(x, [diagonal, i64::MAX])
}

pub(super) fn matrix_shape(x: &Tensor) -> Result<[usize; 2]> {
    let &[.., rows, cols] = x.shape() else { bail!(Shape, "x must have at least two dimensions") };
    Ok([rows, cols])
}

fn band(x: &Tensor, diagonals: [i64; 2]) -> Result<Tensor> {
    let [rows, cols] = matrix_shape(x)?;
    with_stored!(x.dtype(), T => mapped::<T>(x, &x.meta(), |out, x| rearrange::band(out, x, [rows, cols], diagonals)))
}

/// Each dimension that `pad` covers, with what it adds before and after.
fn margins(pad: &[i64], ndim: usize) -> impl Iterator<Item = (usize, [i64; 2])> {
    (0..ndim).rev().zip(pad.as_chunks().0.iter().copied())
}

#[kernel(in super)]
fn pad_meta(x: &Meta, pad: &[i64], _value: f64) -> Result<Meta> {
    let mut shape = Dims::from_slice(x.shape());
    for (dim, margins) in margins(pad, x.ndim()) {
        let (size, [before, after]) = (shape[dim] as i128, margins.map(i128::from));
        ensure!(
            size + before.min(0) + after.min(0) >= 0,
            Shape,
            "pad crops more than the {size} items of dimension {dim}"
        );
        shape[dim] = usize::try_from(size + before + after).unwrap_or(usize::MAX);
    }
    Ok(Meta::new(&shape, x.dtype()))
}

#[kernel(in super)]
fn pad(context: &Context, x: &Tensor, pad: &[i64], value: f64) -> Result<Tensor> {
    let mut out = Tensor::filled(context.output(0)?.shape(), x.dtype(), Scalar::Float(value), Account::Activations)?;
    let (mut kept, mut start) = (x.clone(), 0);
    for (dim, [before, after]) in margins(pad, x.ndim()) {
        kept = ops::narrow(kept, dim, -before.min(0), x.shape()[dim] as i64 + before.min(0) + after.min(0))?;
        start += before.max(0) as usize * out.strides()[dim];
    }
    let place = Layout::strided(kept.shape(), out.strides(), start)?;
    kept.copy_into(out.unshared_buffer().expect("it was just made"), x.dtype(), &place)?;
    Ok(out)
}

#[kernel(in super)]
fn pad_to(x: &Tensor, shape: &[i64]) -> Result<Tensor> {
    if x.numel() == 0 {
        return ops::zeros(shape, x.dtype());
    }
    let sizes = shape.iter().zip(at_least_1d(x.shape()));
    let pad: Vec<_> = sizes.rev().flat_map(|(&size, &own)| [0, size - own as i64]).collect();
    let x = ops::reshape(x, &at_least_1d(x.shape())[..shape.len()])?;
    if pad.iter().all(|&margin| margin == 0) { Ok(x) } else { ops::pad(x, pad) }
}

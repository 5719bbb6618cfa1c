//! Ops that join tensors, and cut them apart.

use opforge_kernels::layout::Layout;
use opforge_kernels::memory::{Account, Buffer};

use super::compute::resized;
use crate::ints::sizes as checked_sizes;
use crate::kernel::Context;
use crate::{Meta, Result, Tensor, bail, ensure, kernel, ops};

/// Each piece takes memory even if it is empty, so a count that no program means is refused.
const MAX_CHUNKS: usize = 1 << 24;
const MAX_EMPTY_CHUNKS: usize = 1 << 16;
/// More than a piece's handle and its share of a node take.
const BYTES_PER_PIECE: usize = 512;

/// Handles come from the allocator that aborts, so it is asked beforehand in a way that can fail.
fn ensure_room_for(pieces: usize) -> Result<()> {
    let mut room = Vec::<[u8; BYTES_PER_PIECE]>::new();
    ensure!(
        std::hint::black_box(&mut room).try_reserve_exact(pieces).is_ok(),
        Memory,
        "there is no memory for {pieces} tensors"
    );
    Ok(())
}

/// Whether `cat` passes over a tensor, as PyTorch's does, so that a list can start from `[0]` whatever comes later.
fn is_placeholder(shape: &[usize]) -> bool {
    shape == [0]
}

#[kernel(in super)]
fn cat_meta(tensors: &[Meta], dim: i64) -> Result<Meta> {
    let mut parts = tensors.iter().enumerate().filter(|(_, part)| !is_placeholder(part.shape())).peekable();
    ensure!(!tensors.is_empty(), Argument, "tensors is empty");
    let Some(&(_, first)) = parts.peek() else { return Ok(tensors[0].clone()) };
    ensure!(first.ndim() > 0, Shape, "a 0-d tensor has no dimension to join along");
    let (axis, mut total) = (first.axis(dim)?, 0_usize);
    for (at, part) in parts {
        let fits = resized(part, axis, 0) == resized(first, axis, 0);
        ensure!(fits, Shape, "tensors[{at}] is {part:?}, which differs from {first:?} outside dim {dim}");
        total = total.saturating_add(part.shape()[axis]);
    }
    Ok(resized(first, axis, total))
}

#[kernel(in super)]
fn cat(context: &Context, tensors: &[Tensor], dim: i64) -> Result<Tensor> {
    let out = context.output(0)?;
    let (whole, mut start) = (Layout::contiguous(out.shape())?, 0);
    let mut buffer = Buffer::on(context.device(), whole.numel() * out.dtype().size(), Account::Activations)?;
    for part in tensors.iter().filter(|part| part.numel() > 0) {
        let axis = out.axis(dim)?;
        let place = Layout::strided(part.shape(), whole.strides(), start * whole.strides()[axis])?;
        part.copy_into(&mut buffer, out.dtype(), &place)?;
        start += part.shape()[axis];
    }
    Ok(Tensor::from_buffer(buffer, whole, out.dtype()))
}

#[kernel(in super)]
fn cat_grad(_: &Context, tensors: &[Meta], out_grad: &Tensor, dim: i64) -> Result<Vec<Option<Tensor>>> {
    let mut start = 0;
    let gradient = |part: &Meta| {
        if is_placeholder(part.shape()) {
            return ops::zeros([0], part.dtype()).map(Some);
        }
        let length = part.size(dim)?;
        start += length;
        ops::narrow(out_grad, dim, start - length, length).map(Some)
    };
    tensors.iter().map(gradient).collect()
}

pub(super) fn join(parts: impl IntoIterator<Item = Tensor>, dim: i64) -> Result<Tensor> {
    ops::cat_with(parts, ops::CatOptions::new().dim(dim))
}

#[kernel(in super)]
fn split(_: &Context, x: &Tensor, sizes: &[i64], dim: i64) -> Result<Vec<Tensor>> {
    ensure!(x.ndim() > 0, Shape, "x has no dimension to split");
    let (lengths, size, mut start) = (checked_sizes(sizes)?, x.size(dim)?, 0);
    let total: u128 = lengths.iter().map(|&length| length as u128).sum();
    ensure!(total == size as u128, Shape, "sizes add up to {total}, but dim {dim} of x has size {size}");
    ensure_room_for(lengths.len())?;
    let piece = |&length: &usize| {
        start += length;
        ops::narrow(x, dim, start - length, length)
    };
    lengths.iter().map(piece).collect()
}

#[kernel(in super)]
fn chunk(x: &Tensor, chunks: i64, dim: i64) -> Result<Vec<Tensor>> {
    let Ok(most @ 1..) = usize::try_from(chunks) else { bail!(Argument, "chunks must be positive, not {chunks}") };
    let size = x.size(dim)?;
    let length = size.div_ceil(most);
    let (count, limit) = if size == 0 { (most, MAX_EMPTY_CHUNKS) } else { (size.div_ceil(length), MAX_CHUNKS) };
    ensure!(count <= limit, Argument, "chunks would make {count} tensors, and the limit is {limit}");
    ensure_room_for(count)?;
    let sizes: Vec<_> = (0..count).map(|at| length.min(size - at * length)).collect();
    ops::split_with(x, sizes, ops::SplitOptions::new().dim(dim))
}

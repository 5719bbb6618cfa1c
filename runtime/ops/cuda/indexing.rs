//! Ops that read or add at indices, and those that move elements about.

use opforge_kernels::cpu::Axis;
use opforge_kernels::layout::Dims;
use opforge_kernels::memory::Account;

use crate::kernel::{Context, CudaSource};
use crate::ops::compute::{at_least_1d, axis_of};
use crate::ops::rearranging::{flipped_dims, matrix_shape};
use crate::{DType, Result, Tensor, kernel};

static SOURCE: CudaSource = CudaSource::new(include_str!("indexing.cu"));

/// How many threads a scatter aims for.
const SCATTER_THREADS: usize = 1 << 16;

/// The source's `Picks`.
fn picks(axis: Axis, count: usize, each: bool) -> [usize; 5] {
    [axis.outer, axis.size, axis.inner, count, each.into()]
}

fn pick(context: &Context, x: &Tensor, index: &Tensor, picks: [usize; 5]) -> Result<Tensor> {
    let mut out = context.empty(context.output(0)?.shape(), x.dtype())?;
    let count = out.numel();
    SOURCE.kernel("gather", x.dtype()).output(&mut out).input(x).input(index).ints(picks).faults().for_each(count)?;
    Ok(out)
}

/// What becomes of an element at which an index points.
#[derive(Clone, Copy)]
enum Join {
    Add,
    Replace,
}

/// A copy of `x` with `source` joined to it. Sums have the compute dtype.
fn joined(join: Join, x: &Tensor, index: &Tensor, source: &Tensor, picks: [usize; 5]) -> Result<Tensor> {
    let [outer, size, inner, ..] = picks;
    let (kernel, dtype) = match join {
        Join::Add => ("add", x.dtype().compute()),
        Join::Replace => ("put", x.dtype()),
    };
    let mut out = x.copied(dtype, Account::Activations)?;
    let owners = (SCATTER_THREADS / (outer * inner).max(1)).min(size).next_power_of_two();
    let launch = SOURCE.kernel(kernel, x.dtype()).output(&mut out).input(source).input(index);
    launch.ints(picks).int(owners).faults().for_each(outer * owners * inner)?;
    Ok(out)
}

#[kernel(in crate::ops)]
fn index_select_cuda(context: &Context, x: &Tensor, dim: i64, index: &Tensor) -> Result<Tensor> {
    pick(context, x, index, picks(axis_of(x, dim)?, index.numel(), false))
}

#[kernel(in crate::ops)]
fn embedding_cuda(context: &Context, indices: &Tensor, weight: &Tensor, _padding_idx: Option<i64>) -> Result<Tensor> {
    index_select_cuda(context, weight, 0, indices)
}

#[kernel(in crate::ops)]
fn index_add_cuda(_: &Context, x: &Tensor, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
    joined(Join::Add, x, index, source, picks(axis_of(x, dim)?, index.numel(), false))?.converted(x.dtype())
}

/// The part of `x` that an index tensor can reach, which may be smaller in every dimension but `dim`.
fn reached(x: &Tensor, dim: i64, index: &Tensor) -> Result<(Tensor, [usize; 5])> {
    let (axis, mut shape) = (x.meta().axis(dim)?, Dims::from_slice(at_least_1d(index.shape())));
    let count = std::mem::replace(&mut shape[axis], at_least_1d(x.shape())[axis]);
    Ok((x.restrided(&shape, at_least_1d(x.strides()), 0)?, picks(Axis::new(&shape, axis), count, true)))
}

#[kernel(in crate::ops)]
fn gather_cuda(context: &Context, x: &Tensor, dim: i64, index: &Tensor) -> Result<Tensor> {
    if index.numel() == 0 {
        return context.empty(index.shape(), x.dtype());
    }
    let (part, picks) = reached(x, dim, index)?;
    pick(context, &part, index, picks)
}

#[kernel(in crate::ops)]
fn scatter_add_cuda(_: &Context, x: &Tensor, dim: i64, index: &Tensor, src: &Tensor) -> Result<Tensor> {
    scattered(Join::Add, x, dim, index, src)
}

#[kernel(in crate::ops)]
fn scatter_cuda(_: &Context, x: &Tensor, dim: i64, index: &Tensor, src: &Tensor) -> Result<Tensor> {
    scattered(Join::Replace, x, dim, index, src)
}

#[kernel(in crate::ops)]
fn true_positions_cuda(context: &Context, mask: &Tensor) -> Result<Tensor> {
    let (ranks, count) = (mask.flatten()?.cumsum(0)?, mask.sum()?.item::<i64>()?);
    let mut out = context.empty(&[count as usize], DType::I64)?;
    let launch = SOURCE.kernel("true_positions", DType::I64).output(&mut out).input(&ranks);
    launch.int(mask.numel()).for_each(mask.numel())?;
    Ok(out)
}

fn scattered(join: Join, x: &Tensor, dim: i64, index: &Tensor, src: &Tensor) -> Result<Tensor> {
    if index.numel() == 0 {
        return Ok(x.clone());
    }
    let used = src.restrided(at_least_1d(index.shape()), at_least_1d(src.strides()), 0)?;
    let (part, picks) = reached(x, dim, index)?;
    let changed = joined(join, &part, index, &used, picks)?;
    if changed.numel() == x.numel() {
        return changed.converted(x.dtype())?.reshape(x.shape());
    }
    let mut out = x.copied(x.dtype(), Account::Activations)?;
    let place = reached(&out, dim, index)?.0.layout().clone();
    changed.copy_into(out.unshared_buffer().expect("it was just made"), x.dtype(), &place)?;
    Ok(out)
}

/// What a kernel that starts `(out, x, count, ..)` makes of `x`.
fn rearranged(context: &Context, name: &'static str, x: &Tensor, rest: &[i64]) -> Result<Tensor> {
    let mut out = context.empty(x.shape(), x.dtype())?;
    SOURCE.kernel(name, x.dtype()).output(&mut out).input(x).int(x.numel()).ints(rest).for_each(x.numel())?;
    Ok(out)
}

#[kernel(in crate::ops)]
fn flip_cuda(context: &Context, x: &Tensor, dims: &[i64]) -> Result<Tensor> {
    flipped_dims(x, dims)?.into_iter().try_fold(x.clone(), |x, dim| {
        let axis = Axis::new(x.shape(), dim);
        rearranged(context, "flip", &x, &[axis.size as i64, axis.inner as i64])
    })
}

#[kernel(in crate::ops)]
fn tril_cuda(context: &Context, x: &Tensor, diagonal: i64) -> Result<Tensor> {
    let [rows, cols] = matrix_shape(x)?;
    rearranged(context, "band", x, &[rows as i64, cols as i64, i64::MIN, diagonal])
}

#[kernel(in crate::ops)]
fn triu_cuda(context: &Context, x: &Tensor, diagonal: i64) -> Result<Tensor> {
    let [rows, cols] = matrix_shape(x)?;
    rearranged(context, "band", x, &[rows as i64, cols as i64, diagonal, i64::MAX])
}

//! Running sums and products, and sorting.

use opforge_kernels::memory::Account;

use crate::kernel::{Context, CudaLaunch, CudaSource};
use crate::ops::compute::axis_of;
use crate::{DType, Result, Tensor, kernel, ops};

static SOURCE: CudaSource = CudaSource::new(include_str!("scans.cu"));

/// Runs a kernel with a thread for each line of `x`. `arguments` gives those after the output, with the lines to hand.
fn scan(
    name: &'static str,
    mut out: Tensor,
    (x, dim): (&Tensor, i64),
    arguments: impl FnOnce(CudaLaunch, [usize; 3]) -> CudaLaunch,
) -> Result<Tensor> {
    let axis = axis_of(x, dim)?;
    let launch = arguments(SOURCE.kernel(name, x.dtype()).output(&mut out), [axis.outer, axis.size, axis.inner]);
    launch.for_each(out.numel().min(axis.outer * axis.inner))?;
    Ok(out)
}

#[kernel(in crate::ops)]
fn cumsum_cuda(context: &Context, x: &Tensor, dim: i64) -> Result<Tensor> {
    scan("running", context.empty(x.shape(), x.dtype())?, (x, dim), |launch, lines| launch.input(x).ints(lines).int(0))
}

#[kernel(in crate::ops)]
fn cumprod_cuda(context: &Context, x: &Tensor, dim: i64) -> Result<Tensor> {
    scan("running", context.empty(x.shape(), x.dtype())?, (x, dim), |launch, lines| launch.input(x).ints(lines).int(1))
}

#[kernel(in crate::ops)]
fn prod_cuda(context: &Context, x: &Tensor, dim: i64, _keepdim: bool) -> Result<Tensor> {
    let out = context.empty(context.output(0)?.shape(), x.dtype())?;
    scan("product", out, (x, dim), |launch, lines| launch.input(x).ints(lines))
}

#[kernel(in crate::ops)]
fn recurrence_cuda(context: &Context, factors: &Tensor, terms: &Tensor, dim: i64, reverse: bool) -> Result<Tensor> {
    scan("recurrence", context.empty(terms.shape(), terms.dtype())?, (terms, dim), |launch, lines| {
        launch.input(factors).input(terms).ints(lines).int(i64::from(reverse))
    })
}

#[kernel(in crate::ops)]
fn top_positions_cuda(context: &Context, x: &Tensor, k: i64, descending: bool) -> Result<Tensor> {
    let (x, size, count) = (x.contiguous()?, x.size(-1)?, x.numel());
    let unsorted = ops::arange(0, size)?.expand([count / size.max(1), size])?;
    let mut order = unsorted.copied(DType::I64, Account::Activations)?;
    let mut merged = context.empty(order.shape(), DType::I64)?;
    for run in std::iter::successors(Some(1), |run| Some(2 * run)).take_while(|&run| run < size) {
        let launch = SOURCE.kernel("merge", x.dtype()).output(&mut merged).input(&order).input(&x);
        launch.ints([count, size, run, descending.into()]).for_each(count)?;
        std::mem::swap(&mut order, &mut merged);
    }
    drop(merged);
    order.narrow(1, 0, k)?.contiguous()?.reshape(context.output(0)?.shape())
}

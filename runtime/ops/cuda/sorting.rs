//! Sorting, and running extremes.

use opforge_kernels::memory::Account;

use crate::kernel::{Context, CudaSource};
use crate::ops::compute::axis_of;
use crate::{DType, Result, Tensor, kernel, ops};

static SOURCE: CudaSource = CudaSource::new(include_str!("sorting.cu"));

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

#[kernel(in crate::ops)]
fn leaders_cuda(context: &Context, x: &Tensor, dim: i64, largest: bool) -> Result<Tensor> {
    let (x, axis, count) = (x.contiguous()?, axis_of(x, dim)?, x.numel());
    let round = |found: Option<&Tensor>, reach: usize| {
        let mut out = context.empty(x.shape(), DType::I64)?;
        let launch = SOURCE.kernel("leaders", x.dtype()).output(&mut out).optional_input(found).input(&x);
        launch.ints([count, axis.size, axis.inner, reach, largest.into()]).for_each(count).map(|()| out)
    };
    let mut reaches = std::iter::successors(Some(2), |reach| Some(2 * reach)).take_while(|&reach| reach < axis.size);
    reaches.try_fold(round(None, 1)?, |found, reach| round(Some(&found), reach))
}

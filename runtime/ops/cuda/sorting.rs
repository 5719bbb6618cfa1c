//! Sorting.

use opforge_kernels::memory::Account;

use crate::kernel::{Context, CudaSource};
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

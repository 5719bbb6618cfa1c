//! Random tensors.

use crate::ints::sizes;
use crate::kernel::{Context, CudaSource};
use crate::{DType, Result, Tensor, kernel};

static SOURCE: CudaSource = CudaSource::new(include_str!("creation.cu"));

#[kernel(in crate::ops)]
fn randn_cuda(context: &Context, shape: &[i64], dtype: DType) -> Result<Tensor> {
    let mut out = context.empty(&sizes(shape)?, dtype)?;
    let count = out.numel();
    SOURCE.kernel("normal", dtype).output(&mut out).int(count).key(context).for_each(count)?;
    Ok(out)
}

#[kernel(in crate::ops)]
fn randint_cuda(context: &Context, low: i64, high: i64, shape: &[i64]) -> Result<Tensor> {
    let mut out = context.empty(&sizes(shape)?, DType::I64)?;
    let count = out.numel();
    SOURCE.kernel("integers", DType::I64).output(&mut out).int(count).key(context).ints([low, high]).for_each(count)?;
    Ok(out)
}

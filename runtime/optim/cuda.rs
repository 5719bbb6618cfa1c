//! The arithmetic of clipping, on a GPU.

use opforge_kernels::memory::Account;

use crate::kernel::CudaSource;
use crate::{DType, Result, Tensor, ops};

static SOURCE: CudaSource = CudaSource::new(include_str!("cuda.cu"));

/// The most threads that share a sum of squares.
const PARTS: usize = 1 << 16;

pub(super) fn scale(gradient: &mut Tensor, factor: f64) -> Result<()> {
    let (device, dtype, count) = (gradient.device(), gradient.dtype(), gradient.numel());
    device.scope(|| SOURCE.kernel("scale", dtype).output(gradient).int(count).float(factor).for_each(count))
}

/// Each gradient's sum of squares, for one wait in all.
pub(super) fn sums_of_squares(gradients: &[&Tensor]) -> Result<Vec<f64>> {
    let Some(device) = gradients.first().map(|first| first.device()) else { return Ok(Vec::new()) };
    let sum = |gradient: &&Tensor| {
        let (count, parts) = (gradient.numel(), gradient.numel().div_ceil(16).min(PARTS));
        gradient.device().scope(|| {
            let mut sums = Tensor::allocate(&[parts], DType::F64, Account::Activations)?;
            let launch = SOURCE.kernel("squares", gradient.dtype()).output(&mut sums).int(parts);
            launch.input(gradient).int(count).for_each(parts)?;
            sums.summed_to(&[1], DType::F64)?.moved(device)
        })
    };
    ops::cat(gradients.iter().map(sum).collect::<Result<Vec<_>>>()?)?.to_vec()
}

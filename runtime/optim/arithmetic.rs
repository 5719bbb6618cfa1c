//! All that clipping does to the elements of a tensor.
//!
//! Whatever is written has been through [`unshare`], after which nothing here allocates.

use opforge_kernels::cpu::norm as kernel;
use opforge_kernels::{DType, Device, parallel};

use super::cuda;
use crate::{Result, Tensor};

/// Evaluates `$body` with `$F` as the type of a gradient.
macro_rules! with_float {
    ($tensor:expr, $F:ident => $body:expr) => {
        if $tensor.dtype() == DType::F64 {
            type $F = f64;
            $body
        } else {
            type $F = f32;
            $body
        }
    };
}

/// Gives the tensor a buffer that no graph or other handle reads, unless it has one.
pub(crate) fn unshare(tensor: &mut Tensor) -> Result<()> {
    tensor.unshare().map(drop)
}

pub(crate) fn sums_of_squares(gradients: &[Tensor]) -> Result<Vec<f64>> {
    let on_gpus: Vec<_> = gradients.iter().filter(|gradient| gradient.device() != Device::Cpu).collect();
    let mut from_gpus = cuda::sums_of_squares(&on_gpus)?.into_iter();
    let sum = |gradient: &Tensor| match gradient.device() {
        Device::Cpu => with_float!(gradient, F => Ok(kernel::sum_of_squares(&gradient.values::<F>()?))),
        _ => Ok(from_gpus.next().expect("a sum for each gradient")),
    };
    gradients.iter().map(sum).collect()
}

pub(crate) fn scale(gradient: &mut Tensor, factor: f64) -> Result<()> {
    if gradient.device() != Device::Cpu {
        return cuda::scale(gradient, factor);
    }
    with_float!(gradient, F => {
        let (values, factor) = (gradient.make_mut::<F>()?, factor as F);
        let scale = |chunk: &mut [F]| chunk.iter_mut().for_each(|value| *value *= factor);
        parallel::for_each(values.len(), values.chunks_mut(parallel::MIN_PARALLEL_WORK), scale);
    });
    Ok(())
}

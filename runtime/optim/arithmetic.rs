//! All that optimizers and norms do to the elements of a tensor.
//!
//! Whatever is written has been through [`unshare`], after which nothing here allocates.

use opforge_kernels::cpu::optim as kernel;
use opforge_kernels::memory::Account;
use opforge_kernels::{DType, Device, parallel};

use super::cuda;
use super::rule::Arithmetic;
use crate::{Result, Tensor};

/// Evaluates `$body` with `$F` as the type of a gradient or a master weight.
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

pub(super) fn zeros(shape: &[usize], dtype: DType) -> Result<Tensor> {
    Tensor::filled(shape, dtype, opforge_kernels::Scalar::Int(0), Account::State)
}

pub(super) fn update(step: &Arithmetic, weights: &mut Tensor, gradient: &Tensor, moments: &mut [Tensor]) -> Result<()> {
    if weights.device() != Device::Cpu {
        return cuda::update(step, weights, gradient, moments);
    }
    with_float!(weights, F => {
        let (weights, gradient) = (weights.make_mut::<F>()?, gradient.values::<F>()?);
        match (step, moments) {
            (Arithmetic::AdamW(adam), [first, second]) => adam.apply(weights, &gradient, first.make_mut()?, second.make_mut()?),
            (Arithmetic::Sgd(sgd), moments) => sgd.apply(weights, &gradient, moments.first_mut().map(Tensor::make_mut).transpose()?),
            (Arithmetic::AdamW(_), _) => unreachable!("AdamW has two moments"),
        }
    });
    Ok(())
}

/// Rounds master weights into a half.
pub(super) fn round_into(master: &Tensor, half: &mut Tensor) -> Result<()> {
    unshare(half)?;
    let dtype = half.dtype();
    master.copy_into(half.unshared_buffer().expect("it was just made so"), dtype, master.layout())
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

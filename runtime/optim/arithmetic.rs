//! All that optimizers and norms do to the elements of a tensor.
//!
//! Whatever is written has been through [`unshare`], after which nothing here allocates.

use opforge_kernels::cpu::optim as kernel;
use opforge_kernels::memory::Account;
use opforge_kernels::{DType, parallel, with_stored};

use super::rule::Step;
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
    with_stored!(tensor.dtype(), T => tensor.make_mut::<T>().map(drop))
}

pub(super) fn zeros(shape: &[usize], dtype: DType) -> Result<Tensor> {
    Tensor::filled(shape, dtype, opforge_kernels::Scalar::Int(0), Account::State)
}

pub(super) fn update(step: &Step, weights: &mut Tensor, gradient: &Tensor, moments: &mut [Tensor]) -> Result<()> {
    with_float!(weights, F => {
        let (weights, gradient) = (weights.make_mut::<F>()?, gradient.values::<F>()?);
        match (step, moments) {
            (Step::AdamW(adam), [first, second]) => adam.apply(weights, &gradient, first.make_mut()?, second.make_mut()?),
            (Step::Sgd(sgd), moments) => sgd.apply(weights, &gradient, moments.first_mut().map(Tensor::make_mut).transpose()?),
            (Step::AdamW(_), _) => unreachable!("AdamW has two moments"),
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

pub(crate) fn sum_of_squares(gradient: &Tensor) -> Result<f64> {
    with_float!(gradient, F => Ok(kernel::sum_of_squares(&gradient.values::<F>()?)))
}

pub(crate) fn scale(gradient: &mut Tensor, factor: f64) -> Result<()> {
    with_float!(gradient, F => {
        let (values, factor) = (gradient.make_mut::<F>()?, factor as F);
        let scale = |chunk: &mut [F]| chunk.iter_mut().for_each(|value| *value *= factor);
        parallel::for_each(values.len(), values.chunks_mut(parallel::MIN_PARALLEL_WORK), scale);
    });
    Ok(())
}

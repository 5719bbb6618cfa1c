//! The arithmetic of optimizers and norms, on a GPU.

use opforge_kernels::memory::Account;

use super::rule::Arithmetic;
use crate::kernel::CudaSource;
use crate::{DType, Result, Tensor, ops};

static SOURCE: CudaSource = CudaSource::new(include_str!("cuda.cu"));

/// The most threads that share a sum of squares.
const PARTS: usize = 1 << 16;

pub(super) fn update(step: &Arithmetic, weights: &mut Tensor, gradient: &Tensor, moments: &mut [Tensor]) -> Result<()> {
    let (dtype, count) = (weights.dtype(), weights.numel());
    let mut start = |name, scale| SOURCE.kernel(name, dtype).output(weights).input(gradient).int(count).float(scale);
    gradient.device().scope(|| match (step, moments) {
        (Arithmetic::AdamW(adam), moments) => {
            let launch = moments.iter_mut().fold(start("adamw", adam.grad_scale), |launch, it| launch.output(it));
            let settings = adam.factors().into_iter().chain([adam.betas.0, adam.betas.1, adam.eps]);
            settings.fold(launch, |launch, value| launch.float(value)).for_each(count)
        }
        (Arithmetic::Sgd(sgd), moments) => {
            let launch = match moments {
                [velocity] => start("sgd", sgd.grad_scale).output(velocity),
                _ => start("sgd", sgd.grad_scale).int(0),
            };
            launch
                .float(sgd.lr)
                .float(sgd.momentum)
                .float(sgd.weight_decay)
                .int(i64::from(sgd.nesterov))
                .for_each(count)
        }
    })
}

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

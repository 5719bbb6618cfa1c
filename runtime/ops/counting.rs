//! Ops that must look at their data first: to learn the shape of the result, or to refuse it.

use crate::call::glue;
use crate::kernel::{Array, Context};
use crate::ops::{self, SumOptions};
use crate::{DType, Result, Tensor, ensure, kernel};

#[kernel(in super)]
fn true_positions(_: &Context, mask: &Tensor) -> Result<Tensor> {
    let flags = mask.values::<u8>()?;
    let mut out = Array::<i64>::new(&[flags.iter().filter(|&&flag| flag != 0).count()])?;
    let mut found = 0;
    // Each position is written over unless it counts, which spares a branch that could not be predicted.
    for (position, &flag) in (0..).zip(flags.iter()) {
        let Some(place) = out.get_mut(found) else { break };
        *place = position;
        found += usize::from(flag != 0);
    }
    Ok(out.into_tensor())
}

#[kernel(in super)]
fn one_hot(indices: &Tensor, mut num_classes: i64) -> Result<Tensor> {
    if num_classes == -1 {
        ensure!(indices.numel() > 0, Shape, "there are no indices from which to infer num_classes");
        num_classes = indices.amax()?.item::<i64>()?.max(0).saturating_add(1);
    }
    let (index, shape) = (indices.unsqueeze(-1)?, [indices.shape(), &[num_classes as usize]].concat());
    let zeros = Tensor::zeros((), indices.dtype())?.expand(shape)?;
    zeros.scatter_add(-1, &index, index.ones_like()?)
}

#[kernel(in super)]
fn bincount(x: &Tensor, minlength: i64) -> Result<Tensor> {
    if x.numel() == 0 {
        return ops::zeros([minlength], DType::I64);
    }
    let (least, greatest) = (x.amin()?.item::<i64>()?, x.amax()?.item::<i64>()?);
    ensure!(least >= 0, Index, "x must not be negative, but holds {least}");
    ops::zeros([minlength.max(greatest.saturating_add(1))], DType::I64)?.index_add(0, x, x.ones_like()?)
}

#[kernel(in super)]
fn multinomial(x: &Tensor, num_samples: i64, replacement: bool) -> Result<Tensor> {
    let weights = x.detach().cast(DType::F64)?;
    let is_valid = weights.ge(0)?.logical_and(weights.isfinite()?)?.all()?.item::<bool>()?;
    ensure!(is_valid, Argument, "the weights in x must be finite and not negative");
    let (needed, positive) = (if replacement { 1 } else { num_samples }, weights.gt(0)?);
    let has_enough = positive.sum_with(SumOptions::new().dim(-1))?.ge(needed)?.all()?.item::<bool>()?;
    ensure!(has_enough, Argument, "each row of x needs at least {needed} weights above zero");
    if replacement {
        let mut args = [weights.cumsum(-1)?.into(), num_samples.into()];
        return glue::call_for_one(&ops::__opforge::draw_classes::OP, &mut args);
    }
    // A race: each class waits for an exponential time at its own rate, and the first to arrive are drawn.
    let waits = ops::rand(x.shape(), DType::F64)?.neg()?.log1p()?.neg()?;
    let speeds = ops::r#where(positive, (weights.log()? - waits.log()?)?, f64::NEG_INFINITY)?;
    Ok(speeds.topk(num_samples)?.1)
}

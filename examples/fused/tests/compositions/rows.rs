use fused::*;
use opforge::memory::retained_bytes;
use opforge::ops::{self, BinaryCrossEntropyWithLogitsOptions, BinaryCrossEntropyWithLogitsReduction};
use opforge::{DType, Result, Tensor};

use crate::{assert_same, leaf};

#[test]
fn rms_norm_with_an_offset() -> Result<()> {
    let (x, weight) = (leaf(&[5, 40])?, leaf(&[40])?);
    assert_same(&[&x, &weight], || offset_rms_norm(&x, &weight), || x.rms_norm([40])? * (&weight + 1.0))
}

#[test]
fn add_then_rms_norm() -> Result<()> {
    let (x, residual, weight) = (leaf(&[5, 40])?, leaf(&[5, 40])?, leaf(&[40])?);
    let fused = || add_rms_norm(&x, &residual, &weight).and_then(|(out, total)| ops::stack([out, total]));
    let composed = || (&x + &residual).and_then(|total| ops::stack([(total.rms_norm([40])? * &weight)?, total]));
    assert_same(&[&x, &residual, &weight], fused, composed)
}

#[test]
fn cross_entropy_with_a_cap_and_a_z_loss() -> Result<()> {
    let (logits, target) = (leaf(&[5, 40])?, Tensor::randint(0, 40, [5])?);
    let fused =
        || capped_cross_entropy_with(&logits, &target, CappedCrossEntropyOptions::new().cap(4.0).z_loss(0.1))?.mean();
    let composed = || {
        let capped = ((&logits / 4.0)?.tanh()? * 4.0)?;
        let log_z = capped.logsumexp_with(ops::LogsumexpOptions::new().dim(1))?;
        capped.cross_entropy(&target)? + log_z.square()?.mean()? * 0.1
    };
    assert_eq!(capped_cross_entropy(logits.cast(DType::BF16)?, &target)?.dtype(), DType::F32);
    assert!(capped_cross_entropy(&logits, (&target + 40)?).unwrap_err().to_string().contains("out of range"));
    assert_same(&[&logits], fused, composed)
}

#[test]
fn bias_dropout_and_residual() -> Result<()> {
    let (x, bias, residual) = (leaf(&[5, 40])?, leaf(&[40])?, leaf(&[5, 40])?);
    let fused = || bias_dropout_add(&x, &bias, &residual, 0.3);
    assert_eq!(retained_bytes([&fused()?]), 0);
    assert_same(&[&x, &bias, &residual], fused, || (&x + &bias)?.dropout(0.3)? + &residual)
}

#[test]
fn fake_quantisation() -> Result<()> {
    let x = leaf(&[200])?;
    let composed = || {
        let scaled = (&x / 0.5)?;
        let level = (scaled.round()?.detach() + (&scaled - scaled.detach()))?;
        ops::r#where(level.gt(7)?, 7, ops::r#where(level.lt(-8)?, -8, &level)?)? * 0.5
    };
    assert_same(&[&x], || fake_quantize_with(&x, 0.5, FakeQuantizeOptions::new().low(-8).high(7)), composed)
}

#[test]
fn focal() -> Result<()> {
    let (logits, target) = (leaf(&[200])?, Tensor::randint(0, 2, [200])?.cast(DType::F64)?);
    let composed = || {
        let each = BinaryCrossEntropyWithLogitsOptions::new().reduction(BinaryCrossEntropyWithLogitsReduction::None);
        let entropy = logits.binary_cross_entropy_with_logits_with(&target, each)?;
        ops::lerp(0.75, 0.25, &target)? * (logits.sigmoid()? - &target)?.square()? * entropy
    };
    assert_same(&[&logits], || focal_loss(&logits, &target), composed)
}

use fused::*;
use opforge::{DType, Result, Tensor, ops};

use crate::{assert_same, leaf};

#[test]
fn distillation() -> Result<()> {
    let (x, head) = (leaf(&[2, 9, 6])?, leaf(&[50, 6])?);
    let (teacher_x, teacher_head) = (leaf(&[2, 9, 4])?.detach(), leaf(&[50, 4])?.detach());
    let composed = || {
        let student = (ops::linear(&x, &head)? / 2.0)?.log_softmax(-1)?;
        let teacher = (ops::linear(&teacher_x, &teacher_head)? / 2.0)?.log_softmax(-1)?;
        (teacher.exp()? * (&teacher - student))?.sum_with(ops::SumOptions::new().dim(-1))
    };
    assert_same(&[&x, &head], || distillation_loss(&x, &head, &teacher_x, &teacher_head), composed)
}

#[test]
fn contrast() -> Result<()> {
    let (images, texts, scale) = (leaf(&[40, 6])?, leaf(&[40, 6])?, leaf(&[])?);
    let composed = || {
        let (logits, pairs) = ((ops::linear(&images, &texts)? * &scale)?, Tensor::arange(0, 40)?);
        (logits.cross_entropy(&pairs)? + logits.transpose(0, 1)?.cross_entropy(&pairs)?)? / 2.0
    };
    assert_same(&[&images, &texts, &scale], || contrastive_loss(&images, &texts, &scale), composed)
}

#[test]
fn a_linear_layer_in_four_bits() -> Result<()> {
    let (x, scale, levels) = (leaf(&[7, 96])?, leaf(&[20, 3])?, Tensor::randint(0, 16, [20, 48, 2])?);
    let packed = (levels.select(2, 0)? + levels.select(2, 1)? * 16)?.cast(DType::U8)?;
    let composed = || {
        let weight = ((&levels - 8)?.cast(DType::F64)?.reshape([20, 3, 32])? * scale.unsqueeze(2)?)?;
        ops::linear(&x, weight.reshape([20, 96])?)
    };
    assert_same(&[&x, &scale], || nibble_linear(&x, &packed, &scale), composed)
}

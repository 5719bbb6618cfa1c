//! Single ops, forward and backward.

use opforge::autograd::Backward;
use opforge::ops::{
    Conv2dOptions, GeluApproximate, GeluOptions, LayerNormOptions, RmsNormOptions, ScaledDotProductAttentionOptions,
    SumOptions,
};
use opforge::{DType, Result, Tensor, bail};

use crate::{Case, classes, noise, precision_of};

opforge::define_ops!(
    "
- op: snake
  args: (Tensor x, Tensor w)
  formula: x + square(sin(w * x)) / w
  backward: auto
"
);

/// Takes the gradients of all inputs, and returns the first.
pub fn differentiated<const N: usize>(
    inputs: [Tensor; N],
    forward: impl Fn(&[Tensor; N]) -> Result<Tensor> + 'static,
) -> Result<Case> {
    let inputs = inputs.map(|input| input.requiring_grad().expect("all are floats"));
    let out = forward(&inputs)?.meta();
    let upstream = noise(out.shape(), 5, 1.0, 0.0)?.cast(out.dtype())?;
    Ok(Box::new(move |_| {
        let out = forward(&inputs)?;
        let gradients = Backward::new().seeded(&out, &upstream).gradients(&inputs)?;
        Ok(gradients[0].clone().expect("every case reads its first input"))
    }))
}

pub fn on_rows(name: &str, [rows, cols]: [usize; 2], variant: &str) -> Result<Case> {
    let dtype = variant.parse().unwrap_or(DType::F32);
    let x = match variant {
        "transposed" => noise(&[cols, rows], 1, 3.0, 0.0)?.transpose(0, 1)?,
        _ => noise(&[rows, cols], 1, 3.0, 0.0)?,
    };
    let up = noise(&[rows, if variant == "broadcast" { 1 } else { cols }], 2, 2.0, 0.0)?;
    let (weight, bias) = (noise(&[cols], 3, 0.5, 1.0)?, noise(&[cols], 4, 0.1, 0.0)?);
    let target = Tensor::from_slice(&classes(rows, 6, cols), [rows])?;
    let (name, dim) = (name.to_owned(), if variant == "first" { 0 } else { 1 });
    let inputs = [x.cast(dtype)?, up.cast(dtype)?, weight.cast(dtype)?, bias.cast(dtype)?];
    differentiated(inputs, move |[x, up, weight, bias]| match name.as_str() {
        "swiglu" => x.swiglu(up),
        "gelu" => x.gelu_with(GeluOptions::new().approximate(GeluApproximate::Tanh)),
        "mish" => x.mish(),
        "snake" => snake(x, weight),
        "rms_norm" => x.rms_norm_with([cols], RmsNormOptions::new().weight(weight)),
        "layer_norm" => x.layer_norm_with([cols], LayerNormOptions::new().weight(weight).bias(bias)),
        "softmax" => x.softmax(dim),
        "cross_entropy" => x.cross_entropy(&target),
        "add" => x + up,
        "sum" => x.sum_with(SumOptions::new().dim([dim])),
        _ => bail!(Argument, "there is no case `{name}`"),
    })
}

/// `linear`, forward only. The variant is a dtype, `mixed` for f32 rows and a bf16 weight, or `autocast`.
pub fn product([rows, inputs, outputs]: [usize; 3], variant: &str) -> Result<Case> {
    let dtype = variant.parse().unwrap_or(DType::F32);
    let x = noise(&[rows, inputs], 1, 1.0, 0.0)?.cast(dtype)?;
    let weight = noise(&[outputs, inputs], 2, 0.1, 0.0)?.cast(if variant == "mixed" { DType::BF16 } else { dtype })?;
    let precision = precision_of(variant);
    Ok(Box::new(move |_| precision.scope(|| x.linear(&weight))))
}

pub fn attention(shape: [usize; 4]) -> Result<Case> {
    let inputs = [noise(&shape, 1, 1.0, 0.0)?, noise(&shape, 2, 1.0, 0.0)?, noise(&shape, 3, 1.0, 0.0)?];
    differentiated(inputs, |[query, key, value]| {
        query.scaled_dot_product_attention_with(key, value, ScaledDotProductAttentionOptions::new().is_causal(true))
    })
}

pub fn conv2d([images, inputs, side, outputs, kernel, stride, groups]: [usize; 7]) -> Result<Case> {
    let x = noise(&[images, inputs, side, side], 1, 1.0, 0.0)?;
    let weight = noise(&[outputs, inputs / groups, kernel, kernel], 2, 0.1, 0.0)?;
    differentiated([x, weight, noise(&[outputs], 3, 0.1, 0.0)?], move |[x, weight, bias]| {
        x.conv2d_with(weight, Conv2dOptions::new().bias(bias).stride([stride]).padding([kernel / 2]).groups(groups))
    })
}

//! Single ops on 2048 x 2048 f32.

use opforge::autograd::Backward;
use opforge::ops::{GeluApproximate, GeluOptions, LayerNormOptions, RmsNormOptions};
use opforge::{Tensor, bail};

use crate::{Case, Result, wave};

const SIDE: usize = 2048;

opforge::define_ops!(
    "
- op: snake
  args: (Tensor x, Tensor w)
  formula: x + square(sin(w * x)) / w
  backward: auto
"
);

pub fn case(name: &str) -> Result<Case> {
    let leaf = |tensor: Result<Tensor>| tensor?.requiring_grad();
    let (x, up) = (leaf(wave(&[SIDE, SIDE], 3.0))?, leaf(wave(&[SIDE, SIDE], 2.0))?);
    let (weight, bias) = (leaf(wave(&[SIDE], 0.5)? + 1.0)?, leaf(wave(&[SIDE], 0.1))?);
    let (upstream, target) = (wave(&[SIDE, SIDE], 1.0)?.flip([1])?, Tensor::arange(0, SIDE)?);
    let name = name.to_owned();
    Ok(Box::new(move |_| {
        let out = match name.as_str() {
            "swiglu" => x.swiglu(&up),
            "gelu" => x.gelu_with(GeluOptions::new().approximate(GeluApproximate::Tanh)),
            "mish" => x.mish(),
            "snake" => snake(&x, &weight),
            "rms_norm" => x.rms_norm_with([SIDE], RmsNormOptions::new().weight(&weight)),
            "layer_norm" => x.layer_norm_with([SIDE], LayerNormOptions::new().weight(&weight).bias(&bias)),
            "softmax" => x.softmax(-1),
            "cross_entropy" => x.cross_entropy(&target),
            _ => bail!(Argument, "there is no case `{name}`"),
        }?;
        let backward =
            if out.ndim() == 0 { Backward::new().root(&out) } else { Backward::new().seeded(&out, &upstream) };
        Ok(backward.gradients([&x, &up, &weight, &bias])?.swap_remove(0).expect("every case reads x"))
    }))
}

//! Low-rank adaptation.

use super::{Dropout, Fill, Init, Linear, Module};
use crate::ops::{self, LinearOptions};
use crate::{Param, Result, Tensor, ensure};

/// A trainable correction of low rank to any linear map: `scale * B A x`. Its names are those of peft.
///
/// ```
/// use opforge::nn::{Init, Linear, Lora, Module};
/// use opforge::{DType, Tensor};
///
/// let (base, lora) = (Linear::new(&Init::new(0), 64, 32)?, Lora::new(&Init::new(0), 64, 32, 4)?.scale(2.0));
/// base.params().set_trainable(false)?;
/// let x = Tensor::randn([5, 64], DType::F32)?;
/// assert_eq!(lora.forward(&x, base.forward(&x)?)?.shape(), [5, 32]);
/// assert!(lora.params().names().eq(["lora_A.weight", "lora_B.weight"]));
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct Lora {
    #[module(rename = "lora_A")]
    down: Linear,
    #[module(rename = "lora_B")]
    up: Linear,
    scale: f64,
    dropout: Dropout,
}

impl Lora {
    /// `A` is filled as a [`Linear`] is, and `B` with zeros, so that a new one changes nothing. The scale is 1.
    pub fn new(init: &Init, inputs: usize, outputs: usize, rank: usize) -> Result<Self> {
        ensure!(rank > 0, Argument, "the rank of a LoRA must be at least 1");
        Ok(Self {
            down: Linear::without_bias(&init.at("lora_A"), inputs, rank)?,
            up: Linear::from_params(init.at("lora_B").param("weight", &[outputs, rank], Fill::Constant(0.0))?, None),
            scale: 1.0,
            dropout: Dropout::new(0.0)?,
        })
    }

    /// Sets the factor on the correction, which peft makes `alpha / rank`.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale, ..self }
    }

    /// Drops elements of the correction's input in training, with probability `p`.
    pub fn dropout(self, p: f64) -> Result<Self> {
        Ok(Self { dropout: Dropout::new(p)?, ..self })
    }

    /// `A`, of shape `[rank, inputs]`.
    pub fn down(&self) -> &Param {
        self.down.weight()
    }

    /// `B`, of shape `[outputs, rank]`.
    pub fn up(&self) -> &Param {
        self.up.weight()
    }

    /// Adds the correction for `x` to `base`, which is what the adapted map makes of `x`. Beside a half `x`, wider
    /// weights are rounded as they are read.
    #[track_caller]
    pub fn forward(&self, x: impl Into<Tensor>, base: impl Into<Tensor>) -> Result<Tensor> {
        let (x, base) = (self.dropout.forward(x)?, base.into());
        let [down, up] = [self.down(), self.up()].map(|weight| ops::cast(weight, x.dtype()));
        let narrow = (ops::linear(x, down?)? * self.scale)?;
        ops::linear_with(narrow, up?, LinearOptions::new().bias(base))
    }
}

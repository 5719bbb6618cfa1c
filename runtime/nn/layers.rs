//! Linear layers, embeddings and dropout.

use super::{Fill, Init, Mode, Module};
use crate::ops::{self, EmbeddingOptions, LinearOptions};
use crate::{Int, Param, Result, Tensor, ensure};

/// Keeps the variance of a sum over these dimensions independent of their size.
pub(super) fn scaled_for(summed: &[usize]) -> Fill {
    Fill::Uniform(summed.iter().map(|&size| size.max(1) as f64).product::<f64>().sqrt().recip())
}

/// `x` times the transpose of a `weight` of shape `[outputs, inputs]`, plus a `bias`.
#[derive(Clone, Debug, Module)]
pub struct Linear {
    weight: Param,
    bias: Option<Param>,
}

impl Linear {
    /// With a weight that is uniform within `1 / sqrt(inputs)`, and a bias of zeros.
    pub fn new(init: &Init, inputs: usize, outputs: usize) -> Result<Self> {
        let bias = Some(init.param("bias", &[outputs], Fill::Constant(0.0))?);
        Ok(Self { bias, ..Self::without_bias(init, inputs, outputs)? })
    }

    /// As [`Linear::new`], with no bias.
    pub fn without_bias(init: &Init, inputs: usize, outputs: usize) -> Result<Self> {
        Ok(Self::from_params(init.weight(&[outputs, inputs], scaled_for(&[inputs]))?, None))
    }

    /// From existing parameters, which is how a weight is tied.
    pub fn from_params(weight: Param, bias: Option<Param>) -> Self {
        Self { weight, bias }
    }

    /// The matrix.
    pub fn weight(&self) -> &Param {
        &self.weight
    }

    /// The bias, if it has one.
    pub fn bias(&self) -> Option<&Param> {
        self.bias.as_ref()
    }

    /// Maps `[.., inputs]` to `[.., outputs]`.
    #[track_caller]
    pub fn forward(&self, x: impl Into<Tensor>) -> Result<Tensor> {
        ops::linear_with(x, &self.weight, LinearOptions::new().bias(&self.bias))
    }
}

/// A table with a row for each index.
#[derive(Clone, Debug, Module)]
pub struct Embedding {
    weight: Param,
    /// Whether the table is fresh from a seed.
    is_drawn: bool,
    #[module(skip)]
    options: EmbeddingOptions,
}

impl Embedding {
    /// With `count` rows of standard normal values.
    pub fn new(init: &Init, count: usize, width: usize) -> Result<Self> {
        Ok(Self { is_drawn: !init.is_stored(), ..Self::from_param(init.weight(&[count, width], Fill::Normal(1.0))?) })
    }

    /// From an existing table.
    pub fn from_param(weight: Param) -> Self {
        Self { weight, is_drawn: false, options: EmbeddingOptions::new() }
    }

    /// Gives this row no gradient. It counts from the end if negative. In a table that [`Embedding::new`] drew from a
    /// seed it is set to zeros, and a stored or given one keeps its values.
    pub fn padding_idx(self, index: impl Int) -> Result<Self> {
        let (index, table) = (index.into_int(), self.weight.tensor().detach());
        let [rows, _] = table.dims()?;
        let Some(row) = crate::tensor::position(index, rows) else {
            crate::bail!(Index, "padding_idx {index} is out of range for {rows} rows")
        };
        if self.is_drawn {
            let is_padding = table.device().scope(|| ops::arange(0, rows))?.eq(row)?.unsqueeze(1)?;
            self.weight.set(table.masked_fill(is_padding, 0.0)?)?;
        }
        Ok(Self { options: self.options.padding_idx(index), ..self })
    }

    /// The table.
    pub fn weight(&self) -> &Param {
        &self.weight
    }

    /// Maps indices of any shape to `[.., width]`.
    #[track_caller]
    pub fn forward(&self, indices: impl Into<Tensor>) -> Result<Tensor> {
        ops::embedding_with(indices, &self.weight, self.options.clone())
    }
}

/// [`ops::dropout`] in training, and nothing after [`Module::set_training`] has turned that off.
#[derive(Clone, Debug, Module)]
pub struct Dropout {
    p: f64,
    mode: Mode,
}

impl Dropout {
    /// Zeroes each element with probability `p`.
    pub fn new(p: f64) -> Result<Self> {
        ensure!((0.0..=1.0).contains(&p), Argument, "the probability of dropout must be between 0 and 1, not {p}");
        Ok(Self { p, mode: Mode::default() })
    }

    /// Where nothing can be dropped, this returns `x` itself and draws nothing.
    #[track_caller]
    pub fn forward(&self, x: impl Into<Tensor>) -> Result<Tensor> {
        if self.p > 0.0 && self.mode.is_training() { ops::dropout(x, self.p) } else { Ok(x.into()) }
    }
}

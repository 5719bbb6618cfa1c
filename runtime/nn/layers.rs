//! The common layers. Each takes its input as an op does, so one passed by value is freed as early as it can be.

use super::{Fill, Init, Mode, Module};
use crate::ops::{self, Conv2dOptions, LayerNormOptions, LinearOptions, RmsNormOptions};
use crate::{Ints, Param, Result, Tensor, ensure};

/// Keeps the variance of a sum over these dimensions independent of their size.
fn scaled_for(summed: &[usize]) -> Fill {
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

/// [`ops::conv2d`] with a `weight` and a `bias`.
///
/// ```
/// use opforge::nn::{Conv2d, Init};
/// use opforge::{DType, Tensor};
///
/// let layer = Conv2d::new(&Init::new(0), 3, 8, [3, 3])?.stride(2).padding(1);
/// assert_eq!(layer.forward(Tensor::ones([5, 3, 16, 16], DType::F32)?)?.shape(), [5, 8, 8, 8]);
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct Conv2d {
    weight: Param,
    bias: Option<Param>,
    #[module(skip)]
    options: Conv2dOptions,
}

impl Conv2d {
    /// With a kernel of `[height, width]`, filled as a [`Linear`] is. A stride of 1 and no padding are the defaults.
    pub fn new(init: &Init, inputs: usize, outputs: usize, kernel: [usize; 2]) -> Result<Self> {
        let bias = Some(init.param("bias", &[outputs], Fill::Constant(0.0))?);
        Ok(Self { bias, ..Self::without_bias(init, inputs, outputs, kernel)? })
    }

    /// As [`Conv2d::new`], with no bias.
    pub fn without_bias(init: &Init, inputs: usize, outputs: usize, [height, width]: [usize; 2]) -> Result<Self> {
        let shape = [outputs, inputs, height, width];
        Ok(Self::from_params(init.weight(&shape, scaled_for(&shape[1..]))?, None))
    }

    /// From existing parameters.
    pub fn from_params(weight: Param, bias: Option<Param>) -> Self {
        Self { weight, bias, options: Conv2dOptions::new() }
    }

    /// Splits the channels into groups that do not see each other. `inputs` then counts the channels of one group.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { options: self.options.groups(groups), ..self }
    }

    /// Sets the stride: one value, or one each for height and width.
    #[must_use]
    pub fn stride(self, stride: impl Ints) -> Self {
        Self { options: self.options.stride(stride), ..self }
    }

    /// Sets how many zeros are added on each side.
    #[must_use]
    pub fn padding(self, padding: impl Ints) -> Self {
        Self { options: self.options.padding(padding), ..self }
    }

    /// Sets the spacing of the kernel's points.
    #[must_use]
    pub fn dilation(self, dilation: impl Ints) -> Self {
        Self { options: self.options.dilation(dilation), ..self }
    }

    /// The filters, of shape `[outputs, inputs, height, width]`.
    pub fn weight(&self) -> &Param {
        &self.weight
    }

    /// The bias, if it has one.
    pub fn bias(&self) -> Option<&Param> {
        self.bias.as_ref()
    }

    /// Maps `[batch, inputs, height, width]` to `[batch, outputs, new height, new width]`.
    #[track_caller]
    pub fn forward(&self, x: impl Into<Tensor>) -> Result<Tensor> {
        ops::conv2d_with(x, &self.weight, self.options.clone().bias(&self.bias))
    }
}

/// A table with a row for each index.
#[derive(Clone, Debug, Module)]
pub struct Embedding {
    weight: Param,
}

impl Embedding {
    /// With `count` rows of standard normal values.
    pub fn new(init: &Init, count: usize, width: usize) -> Result<Self> {
        init.weight(&[count, width], Fill::Normal(1.0)).map(Self::from_param)
    }

    /// From an existing table.
    pub fn from_param(weight: Param) -> Self {
        Self { weight }
    }

    /// The table.
    pub fn weight(&self) -> &Param {
        &self.weight
    }

    /// Maps indices of any shape to `[.., width]`.
    #[track_caller]
    pub fn forward(&self, indices: impl Into<Tensor>) -> Result<Tensor> {
        ops::embedding(indices, &self.weight)
    }
}

/// [`ops::layer_norm`] over the last dimension, with a `weight` and a `bias`.
#[derive(Clone, Debug, Module)]
pub struct LayerNorm {
    weight: Param,
    bias: Option<Param>,
    eps: f64,
}

impl LayerNorm {
    /// With a weight of ones, a bias of zeros and an `eps` of 1e-5.
    pub fn new(init: &Init, width: usize) -> Result<Self> {
        let bias = Some(init.param("bias", &[width], Fill::Constant(0.0))?);
        Ok(Self { bias, ..Self::without_bias(init, width)? })
    }

    /// As [`LayerNorm::new`], with no bias.
    pub fn without_bias(init: &Init, width: usize) -> Result<Self> {
        Ok(Self { weight: init.param("weight", &[width], Fill::Constant(1.0))?, bias: None, eps: 1e-5 })
    }

    /// Sets what is added to the variance.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    /// The scale of each feature.
    pub fn weight(&self) -> &Param {
        &self.weight
    }

    /// The shift of each feature, if it has one.
    pub fn bias(&self) -> Option<&Param> {
        self.bias.as_ref()
    }

    /// Normalises `[.., width]`.
    #[track_caller]
    pub fn forward(&self, x: impl Into<Tensor>) -> Result<Tensor> {
        let options = LayerNormOptions::new().weight(&self.weight).bias(&self.bias).eps(self.eps);
        ops::layer_norm_with(x, self.weight.meta().shape(), options)
    }
}

/// [`ops::rms_norm`] over the last dimension, with a `weight`.
#[derive(Clone, Debug, Module)]
pub struct RmsNorm {
    weight: Param,
    eps: f64,
}

impl RmsNorm {
    /// With a weight of ones and an `eps` of 1e-6.
    pub fn new(init: &Init, width: usize) -> Result<Self> {
        Ok(Self { weight: init.param("weight", &[width], Fill::Constant(1.0))?, eps: 1e-6 })
    }

    /// Sets what is added to the mean square.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    /// The scale of each feature.
    pub fn weight(&self) -> &Param {
        &self.weight
    }

    /// Normalises `[.., width]`.
    #[track_caller]
    pub fn forward(&self, x: impl Into<Tensor>) -> Result<Tensor> {
        ops::rms_norm_with(x, self.weight.meta().shape(), RmsNormOptions::new().weight(&self.weight).eps(self.eps))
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

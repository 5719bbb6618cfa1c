//! Layers that normalise.

use std::sync::{Arc, Mutex, PoisonError};

use super::{Fill, Init, Mode, Module};
use crate::ops::{self, BatchNormOptions, GroupNormOptions, LayerNormOptions, NormalizeBatchOptions, RmsNormOptions};
use crate::{DType, Param, Result, Tensor, ensure, recompute};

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

/// [`ops::group_norm`] with a `weight` and a `bias`.
#[derive(Clone, Debug, Module)]
pub struct GroupNorm {
    weight: Param,
    bias: Param,
    groups: usize,
    eps: f64,
}

impl GroupNorm {
    /// With a weight of ones, a bias of zeros and an `eps` of 1e-5.
    pub fn new(init: &Init, groups: usize, channels: usize) -> Result<Self> {
        ensure!(
            groups > 0 && channels.is_multiple_of(groups),
            Argument,
            "{channels} channels do not make {groups} groups"
        );
        let (weight, bias) = scale_and_shift(init, channels)?;
        Ok(Self { weight, bias, groups, eps: 1e-5 })
    }

    /// Sets what is added to the variance.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    /// The scale of each channel.
    pub fn weight(&self) -> &Param {
        &self.weight
    }

    /// The shift of each channel.
    pub fn bias(&self) -> &Param {
        &self.bias
    }

    /// Normalises `[batch, channels, ..]`.
    #[track_caller]
    pub fn forward(&self, x: impl Into<Tensor>) -> Result<Tensor> {
        ops::group_norm_with(
            x,
            self.groups,
            GroupNormOptions::new().weight(&self.weight).bias(&self.bias).eps(self.eps),
        )
    }
}

/// [`ops::batch_norm`] with a `weight` and a `bias`, for any number of dimensions after the channels.
///
/// In training it goes by the statistics of its input, and each call moves the [buffers](Param::buffer)
/// `running_mean` and `running_var` towards them, once: recompute does not do so again. After
/// [`Module::set_training`] has turned that off, it goes by those buffers. Beside halves they are f32.
///
/// ```
/// use opforge::Tensor;
/// use opforge::nn::{BatchNorm, Init};
///
/// let layer = BatchNorm::new(&Init::new(0), 1)?.momentum(0.5);
/// layer.forward(Tensor::from_slice(&[2.0_f32, 6.0], [2, 1])?)?;
/// assert_eq!(layer.running_mean().tensor().item::<f32>()?, 2.0);
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct BatchNorm {
    weight: Param,
    bias: Param,
    running_mean: Param,
    running_var: Param,
    num_batches_tracked: Param,
    eps: f64,
    momentum: f64,
    mode: Mode,
    /// So that no update is lost where threads share the layer.
    #[module(skip)]
    updating: Arc<Mutex<()>>,
}

impl BatchNorm {
    /// With a weight of ones, a bias of zeros, an `eps` of 1e-5 and a `momentum` of 0.1.
    pub fn new(init: &Init, channels: usize) -> Result<Self> {
        let (weight, bias) = scale_and_shift(init, channels)?;
        let dtype = weight.dtype().compute();
        Ok(Self {
            weight,
            bias,
            running_mean: init.buffer("running_mean", &[channels], dtype, 0.0)?,
            running_var: init.buffer("running_var", &[channels], dtype, 1.0)?,
            num_batches_tracked: init.buffer("num_batches_tracked", &[], DType::I64, 0.0)?,
            eps: 1e-5,
            momentum: 0.1,
            mode: Mode::default(),
            updating: Arc::default(),
        })
    }

    /// Sets what is added to the variance.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    /// Sets the share that a batch gets in the running statistics.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// The scale of each channel.
    pub fn weight(&self) -> &Param {
        &self.weight
    }

    /// The shift of each channel.
    pub fn bias(&self) -> &Param {
        &self.bias
    }

    /// The moving average of each channel's mean.
    pub fn running_mean(&self) -> &Param {
        &self.running_mean
    }

    /// The moving average of each channel's unbiased variance.
    pub fn running_var(&self) -> &Param {
        &self.running_var
    }

    /// Normalises `[batch, channels, ..]`. An empty batch leaves the statistics alone.
    #[track_caller]
    pub fn forward(&self, x: impl Into<Tensor>) -> Result<Tensor> {
        let (x, Self { weight, bias, eps, .. }) = (x.into(), self);
        if !self.mode.is_training() || x.numel() == 0 {
            let running = BatchNormOptions::new().mean(&self.running_mean).var(&self.running_var);
            return ops::batch_norm_with(x, running.weight(weight).bias(bias).eps(*eps));
        }
        let (out, mean, var) =
            ops::normalize_batch_with(x, NormalizeBatchOptions::new().weight(weight).bias(bias).eps(*eps))?;
        recompute::suspended(|| self.track(&mean.detach(), &var.detach(), (out.numel() / mean.numel()) as f64))?;
        Ok(out)
    }

    /// Changes all three buffers, or on an error none.
    fn track(&self, mean: &Tensor, var: &Tensor, count: f64) -> Result<()> {
        let _updating = self.updating.lock().unwrap_or_else(PoisonError::into_inner);
        let blend = |running: &Param, new: &Tensor| ops::lerp(running, new.cast(running.dtype())?, self.momentum);
        let (mean, var) =
            (blend(&self.running_mean, mean)?, blend(&self.running_var, &(var * (count / (count - 1.0)))?)?);
        let batches = ops::add(&self.num_batches_tracked, 1)?;
        self.running_mean.set(mean)?;
        self.running_var.set(var)?;
        self.num_batches_tracked.set(batches)
    }
}

fn scale_and_shift(init: &Init, channels: usize) -> Result<(Param, Param)> {
    Ok((init.param("weight", &[channels], Fill::Constant(1.0))?, init.param("bias", &[channels], Fill::Constant(0.0))?))
}

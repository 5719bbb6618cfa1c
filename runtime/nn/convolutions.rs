//! Layers that convolve.

use super::layers::scaled_for;
use super::{Fill, Init, Module};
use crate::ops::{self, Conv1dOptions, Conv2dOptions, ConvTranspose2dOptions};
use crate::{Ints, Param, Result, Tensor, ensure};

/// A layer with a `weight`, perhaps a `bias`, and the options of its op. It must define `without_bias` and `groups`.
macro_rules! convolution {
    ($(#[$doc:meta])* $name:ident, $op:ident, $options:ident, $kernel:ty) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Module)]
        pub struct $name {
            weight: Param,
            bias: Option<Param>,
            #[module(skip)]
            options: $options,
        }

        impl $name {
            /// Filled as a [`Linear`](super::Linear) is. A stride of 1 and no padding are the defaults.
            pub fn new(init: &Init, inputs: usize, outputs: usize, kernel: $kernel) -> Result<Self> {
                let bias = Some(init.param("bias", &[outputs], Fill::Constant(0.0))?);
                Ok(Self { bias, ..Self::without_bias(init, inputs, outputs, kernel)? })
            }

            /// From existing parameters.
            pub fn from_params(weight: Param, bias: Option<Param>) -> Self {
                Self { weight, bias, options: $options::new() }
            }

            /// Sets the stride: one value, or one for each dimension of the kernel.
            #[must_use]
            pub fn stride(self, stride: impl Ints) -> Self {
                Self { options: self.options.stride(stride), ..self }
            }

            /// Sets the padding on each side.
            #[must_use]
            pub fn padding(self, padding: impl Ints) -> Self {
                Self { options: self.options.padding(padding), ..self }
            }

            /// Sets the spacing of the kernel's points.
            #[must_use]
            pub fn dilation(self, dilation: impl Ints) -> Self {
                Self { options: self.options.dilation(dilation), ..self }
            }

            /// The filters.
            pub fn weight(&self) -> &Param {
                &self.weight
            }

            /// The bias, if it has one.
            pub fn bias(&self) -> Option<&Param> {
                self.bias.as_ref()
            }

            /// Maps `[batch, inputs, ..]` to `[batch, outputs, ..]`.
            #[track_caller]
            pub fn forward(&self, x: impl Into<Tensor>) -> Result<Tensor> {
                ops::$op(x, &self.weight, self.options.clone().bias(&self.bias))
            }
        }
    };
}

fn filters(init: &Init, shape: &[usize]) -> Result<Param> {
    init.weight(shape, scaled_for(&shape[1..]))
}

convolution! {
    /// [`ops::conv1d`] with a `weight` of `[outputs, inputs, kernel]` and a `bias`.
    Conv1d, conv1d_with, Conv1dOptions, usize
}

impl Conv1d {
    /// As [`Conv1d::new`], with no bias.
    pub fn without_bias(init: &Init, inputs: usize, outputs: usize, kernel: usize) -> Result<Self> {
        Ok(Self::from_params(filters(init, &[outputs, inputs, kernel])?, None))
    }

    /// As [`Conv2d::groups`].
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { options: self.options.groups(groups), ..self }
    }
}

convolution! {
    /// [`ops::conv2d`] with a `weight` of `[outputs, inputs, height, width]` and a `bias`.
    ///
    /// ```
    /// use opforge::nn::{Conv2d, Init};
    /// use opforge::{DType, Tensor};
    ///
    /// let layer = Conv2d::new(&Init::new(0), 3, 8, [3, 3])?.stride(2).padding(1);
    /// assert_eq!(layer.forward(Tensor::ones([5, 3, 16, 16], DType::F32)?)?.shape(), [5, 8, 8, 8]);
    /// # Ok::<(), opforge::Error>(())
    /// ```
    Conv2d, conv2d_with, Conv2dOptions, [usize; 2]
}

impl Conv2d {
    /// As [`Conv2d::new`], with no bias.
    pub fn without_bias(init: &Init, inputs: usize, outputs: usize, [height, width]: [usize; 2]) -> Result<Self> {
        Ok(Self::from_params(filters(init, &[outputs, inputs, height, width])?, None))
    }

    /// Splits the channels into groups that do not see each other. `inputs` then counts the channels of one group.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { options: self.options.groups(groups), ..self }
    }
}

convolution! {
    /// [`ops::conv_transpose2d`] with a `weight` of `[inputs, outputs, height, width]` and a `bias`.
    ConvTranspose2d, conv_transpose2d_with, ConvTranspose2dOptions, [usize; 2]
}

impl ConvTranspose2d {
    /// As [`ConvTranspose2d::new`], with no bias.
    pub fn without_bias(init: &Init, inputs: usize, outputs: usize, [height, width]: [usize; 2]) -> Result<Self> {
        Ok(Self::from_params(filters(init, &[inputs, outputs, height, width])?, None))
    }

    /// As [`ConvTranspose2d::new`], in groups that do not see each other. Both counts are of all the groups together.
    pub fn grouped(init: &Init, inputs: usize, outputs: usize, kernel: [usize; 2], groups: usize) -> Result<Self> {
        ensure!(
            groups > 0 && outputs.is_multiple_of(groups),
            Argument,
            "{outputs} outputs do not make {groups} groups"
        );
        let bias = Some(init.param("bias", &[outputs], Fill::Constant(0.0))?);
        Ok(Self { bias, ..Self::without_bias(init, inputs, outputs / groups, kernel)?.groups(groups) })
    }

    /// Splits the channels of a layer with no bias, or with one that was given, into groups. `outputs` then counts the
    /// channels of one group.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { options: self.options.groups(groups), ..self }
    }

    /// Lengthens the result at its end, to choose among the sizes that a strided convolution maps to one.
    #[must_use]
    pub fn output_padding(self, output_padding: impl Ints) -> Self {
        Self { options: self.options.output_padding(output_padding), ..self }
    }
}

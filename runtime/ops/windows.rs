//! Checks the attributes of convolution and pooling, and works out their windows.

use opforge_kernels::cpu::{Plane, Window};

use crate::{Meta, Result, bail, ensure};

/// Each list has one value for both spatial dimensions, or one for each.
pub(super) struct Sliding<'a> {
    pub(super) kernel: &'a [i64],
    pub(super) stride: &'a [i64],
    pub(super) padding: &'a [i64],
    pub(super) dilation: &'a [i64],
    /// Whether a last window may hang over the end.
    pub(super) ceil_mode: bool,
}

impl Sliding<'_> {
    /// The windows over `x`, which is `[images, channels, height, width]`, perhaps without the first.
    pub(super) fn plane(&self, x: &[usize]) -> Result<Plane> {
        let (&[_, height, width] | &[_, _, height, width]) = x else {
            bail!(Shape, "x must be [batch, channels, height, width] or [channels, height, width]")
        };
        Ok(Plane { down: self.window(0, height)?, across: self.window(1, width)? })
    }

    fn window(&self, dim: usize, input: usize) -> Result<Window> {
        let pick = |name: &str, values: &[i64], least: i64| {
            ensure!(matches!(values.len(), 1 | 2), Argument, "{name} must have one or two values, not {values:?}");
            let value = values[dim % values.len()];
            ensure!(value >= least, Argument, "{name} must be at least {least}, not {value}");
            Ok(value as u128)
        };
        let (kernel, stride) = (pick("the kernel size", self.kernel, 1)?, pick("stride", self.stride, 1)?);
        let (padding, dilation) = (pick("padding", self.padding, 0)?, pick("dilation", self.dilation, 1)?);
        let (padded, span) = (input as u128 + 2 * padding, dilation * (kernel - 1) + 1);
        let reach = padded + if self.ceil_mode { stride - 1 } else { 0 };
        ensure!(span <= reach, Shape, "the kernel spans {span} items, but x has only {padded} with its padding");
        ensure!(padded.max(span) <= isize::MAX as u128 / 2, Argument, "padding or the kernel is too large to address");

        let mut output = (reach - span) / stride + 1;
        if self.ceil_mode && (output - 1) * stride >= input as u128 + padding {
            output -= 1;
        }
        let [output, kernel, stride, padding, dilation] =
            [output, kernel, stride, padding, dilation].map(|value| usize::try_from(value).unwrap_or(usize::MAX));
        Ok(Window { input, output, kernel, stride, padding, dilation })
    }
}

/// `x` with other channels, and with the plane's outputs in place of its inputs.
pub(super) fn output_meta(x: &Meta, channels: usize, plane: &Plane) -> Meta {
    Meta::new(&[&x.shape()[..x.ndim() - 3], &[channels, plane.down.output, plane.across.output]].concat(), x.dtype())
}

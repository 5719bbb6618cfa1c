//! Max and average pooling.

use opforge_kernels::cpu::Plane;
use opforge_kernels::cpu::pool::{self, Average};

use super::compute::{mapped, with_float, with_number};
use super::windows::{Sliding, output_meta};
use crate::ints::sizes;
use crate::kernel::{Array, Context, Stored};
use crate::{DType, Meta, Result, Tensor, ensure, kernel};

pub(super) fn geometry(
    x: &[usize],
    [kernel, stride, padding, dilation]: [&[i64]; 4],
    ceil_mode: bool,
) -> Result<Plane> {
    ensure!(x.iter().rev().take(3).all(|&size| size > 0), Shape, "only the batch dimension of x may be empty");
    let stride = if stride.is_empty() { kernel } else { stride };
    let plane = Sliding { kernel, stride, padding, dilation, ceil_mode }.plane(x)?;
    for window in [plane.down, plane.across] {
        ensure!(window.padding <= window.kernel / 2, Argument, "padding must be at most half of kernel_size");
        // Only taps that are further apart than the input is long can step over all of it.
        let blind = window.dilation > window.input && (0..window.output).any(|at| window.taps_of(at).is_empty());
        ensure!(!blind, Argument, "with this dilation, a window would hold nothing but padding");
    }
    Ok(plane)
}

#[kernel(in super)]
fn max_pool2d_meta(
    x: &Meta,
    kernel_size: &[i64],
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    ceil_mode: bool,
) -> Result<(Meta, Meta)> {
    let plane = geometry(x.shape(), [kernel_size, stride, padding, dilation], ceil_mode)?;
    let out = output_meta(x, x.size(-3)?, &plane);
    Ok((out.clone(), Meta::new(out.shape(), DType::I64)))
}

#[kernel(in super)]
fn max_pool2d(
    context: &Context,
    x: &Tensor,
    kernel_size: &[i64],
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    ceil_mode: bool,
) -> Result<(Tensor, Tensor)> {
    let (out, plane) = (context.output(0)?, geometry(x.shape(), [kernel_size, stride, padding, dilation], ceil_mode)?);
    let mut positions = Array::new(out.shape())?;
    let out = with_number!(x.dtype(), T => mapped::<T>(x, out, |out, x| pool::max(out, &mut positions, x, &plane)));
    Ok((out?, positions.into_tensor()))
}

/// An average has no dilation.
pub(super) fn average(
    x: &[usize],
    [kernel, stride, padding]: [&[i64]; 3],
    ceil_mode: bool,
    count_padding: bool,
) -> Result<Average> {
    Ok(Average { plane: geometry(x, [kernel, stride, padding, &[1]], ceil_mode)?, count_padding })
}

/// A value for each window, unless the batch is empty.
fn scratch<F: Stored>(Average { plane, .. }: &Average, inputs: usize) -> Result<Array<F>> {
    Array::new(&[inputs.min(1), plane.down.output, plane.across.output])
}

#[kernel(in super)]
fn avg_pool2d_meta(
    x: &Meta,
    kernel_size: &[i64],
    stride: &[i64],
    padding: &[i64],
    ceil_mode: bool,
    count_include_pad: bool,
) -> Result<Meta> {
    let average = average(x.shape(), [kernel_size, stride, padding], ceil_mode, count_include_pad)?;
    Ok(output_meta(x, x.size(-3)?, &average.plane))
}

#[kernel(in super)]
fn avg_pool2d(
    context: &Context,
    x: &Tensor,
    kernel_size: &[i64],
    stride: &[i64],
    padding: &[i64],
    ceil_mode: bool,
    count_include_pad: bool,
) -> Result<Tensor> {
    let average = average(x.shape(), [kernel_size, stride, padding], ceil_mode, count_include_pad)?;
    with_float!(x.dtype(), F => {
        let mut scratch = scratch::<F>(&average, x.numel())?;
        mapped(x, context.output(0)?, |out, x| average.forward(out, x, &mut scratch))
    })
}

#[kernel(in super)]
fn avg_unpool2d(
    _: &Context,
    signal: &Tensor,
    shape: &[i64],
    kernel_size: &[i64],
    stride: &[i64],
    padding: &[i64],
    ceil_mode: bool,
    count_include_pad: bool,
) -> Result<Tensor> {
    let x = Meta::new(&sizes(shape)?, signal.dtype());
    let average = average(x.shape(), [kernel_size, stride, padding], ceil_mode, count_include_pad)?;
    with_float!(x.dtype(), F => {
        let mut scratch = scratch::<F>(&average, x.numel())?;
        mapped(signal, &x, |out, signal| average.spread(out, signal, &mut scratch))
    })
}

//! Bilinear sampling of planes.

use opforge_kernels::cpu::sample::Sampling;

use super::__opforge::{blend_corners as blend, pixel_positions, sample_any};
use super::compute::{mapped, with_float};
use crate::call::glue::call_for_one;
use crate::kernel::{Array, Context};
use crate::ops::{self, FlattenOptions};
use crate::{DType, Device, Meta, Result, Tensor, kernel, recompute};

#[kernel(in super)]
fn sample_plane(x: &Tensor, grid: &Tensor, padding_mode: &str, align_corners: bool) -> Result<Tensor> {
    let [mode, aligned] = [crate::dynamic::Value::Str(padding_mode.to_owned().into()), align_corners.into()];
    if x.device() != Device::Cpu {
        return call_for_one(&sample_any::OP, &mut [x.into(), grid.into(), "bilinear".into(), mode, aligned]);
    }
    let ([_, _, height, width], [images, rows, cols, _]) = (x.dims()?, grid.dims()?);
    let dtype = if x.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
    // So the graph keeps the grid, and not the positions too.
    recompute(|| {
        // Whole rows of the grid make longer loops than its pairs would.
        let sizes = ops::constant([width as f64, height as f64], dtype)?.tile(cols)?;
        let lines = grid.cast(dtype)?.flatten_with(FlattenOptions::new().start_dim(2))?;
        let points = call_for_one(&pixel_positions::OP, &mut [lines.into(), sizes.into(), mode, aligned])?;
        call_for_one(&blend::OP, &mut [x.into(), points.reshape([images, rows * cols, 2])?.into()])
    })
}

fn sampling(x: &[usize], points: &Tensor) -> Sampling {
    Sampling { channels: x[1], height: x[2], width: x[3], points: points.shape()[1] }
}

#[kernel(in super)]
fn blend_corners(_: &Context, x: &Tensor, points: &Tensor) -> Result<Tensor> {
    let sampling = sampling(x.shape(), points);
    let out = Meta::new(&[x.shape()[0], sampling.channels, sampling.points], x.dtype());
    with_float!(x.dtype(), F => {
        let points = points.values::<F>()?;
        mapped(x, &out, |out, x| sampling.blend(out, x, &points))
    })
}

#[kernel(in super)]
fn spread_corners(_: &Context, signal: &Tensor, points: &Tensor, height: i64, width: i64) -> Result<Tensor> {
    let out = Meta::new(&[&signal.shape()[..2], &[height as usize, width as usize]].concat(), signal.dtype());
    with_float!(signal.dtype(), F => {
        let (sampling, points) = (sampling(out.shape(), points), points.values::<F>()?);
        mapped(signal, &out, |out, signal| sampling.spread(out, signal, &points))
    })
}

#[kernel(in super)]
fn blend_corners_grad(
    context: &Context,
    x: &Tensor,
    points: &Tensor,
    out_grad: &Tensor,
) -> Result<(Option<Tensor>, Option<Tensor>)> {
    let sampling = sampling(x.shape(), points);
    let spread = || spread_corners(context, out_grad, points, sampling.height as i64, sampling.width as i64);
    let slopes = || {
        with_float!(x.dtype(), F => {
            let mut slopes = Array::<F>::new(points.shape())?;
            sampling.slopes(&mut slopes, &x.values()?, &points.values()?, &out_grad.values()?);
            Ok::<_, crate::Error>(slopes.into_tensor())
        })
    };
    Ok((context.wants("x").then(spread).transpose()?, context.wants("points").then(slopes).transpose()?))
}

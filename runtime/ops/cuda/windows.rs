//! Convolution and pooling.

use opforge_kernels::cpu::conv::Conv;
use opforge_kernels::cpu::pool::Average;
use opforge_kernels::cpu::{Plane, Window};

use super::linalg::add_product;
use crate::ints::sizes;
use crate::kernel::{Context, CudaLaunch, CudaSource};
use crate::ops::{conv, pooling};
use crate::{DType, Meta, Result, Tensor, kernel, ops};

static SOURCE: CudaSource = CudaSource::new(include_str!("windows.cu"));

/// The most elements that a weight's gradient unfolds at once, and the most outputs that one product sums over.
const UNFOLDED: usize = 1 << 23;
const MAX_SPAN: usize = 1 << 16;

fn plane_words(plane: &Plane) -> Vec<usize> {
    [plane.down, plane.across].map(|it| [it.input, it.output, it.kernel, it.stride, it.padding, it.dilation]).concat()
}

fn average_words(average: &Average) -> Vec<usize> {
    [plane_words(&average.plane), vec![average.count_padding.into()]].concat()
}

fn conv_words(conv: &Conv) -> Vec<usize> {
    [vec![conv.images, conv.groups, conv.inputs, conv.outputs], plane_words(&conv.plane)].concat()
}

/// What a kernel that starts `(out, count, x, ..)` writes.
fn computed(
    context: &Context,
    (name, shape): (&'static str, &[usize]),
    x: &Tensor,
    rest: impl FnOnce(CudaLaunch) -> CudaLaunch,
) -> Result<Tensor> {
    let mut out = context.empty(shape, x.dtype())?;
    let count = out.numel();
    rest(SOURCE.kernel(name, x.dtype()).output(&mut out).int(count).input(x)).for_each(count)?;
    Ok(out)
}

#[kernel(in crate::ops)]
fn conv2d_cuda(
    context: &Context,
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    groups: i64,
) -> Result<Tensor> {
    let conv = conv_words(&conv::geometry(x.shape(), weight.shape(), [stride, padding, dilation], groups)?);
    computed(context, ("convolve", context.output(0)?.shape()), x, |launch| {
        launch.input(weight).ints(conv).optional_input(bias)
    })
}

#[kernel(in crate::ops)]
fn conv2d_to_input_cuda(
    context: &Context,
    signal: &Tensor,
    weight: &Tensor,
    shape: &[i64],
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    groups: i64,
) -> Result<Tensor> {
    let conv = conv::geometry(&sizes(shape)?, weight.shape(), [stride, padding, dilation], groups)?;
    computed(context, ("to_input", &sizes(shape)?), signal, |launch| launch.input(weight).ints(conv_words(&conv)))
}

#[kernel(in crate::ops)]
fn conv2d_to_weight_cuda(
    context: &Context,
    signal: &Tensor,
    x: &Tensor,
    shape: &[i64],
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    groups: i64,
) -> Result<Tensor> {
    let conv = conv::geometry(x.shape(), &sizes(shape)?, [stride, padding, dilation], groups)?;
    let Conv { images, groups, inputs, outputs, plane: Plane { down, across } } = conv;
    let (x, signal) = (x.contiguous()?, signal.contiguous()?);
    let (taps, positions) = (inputs * down.kernel * across.kernel, images * down.output * across.output);
    // The signal is unfolded too, by a window of one tap, to put its images side by side.
    let single =
        |of: Window| Window { input: of.output, output: of.output, kernel: 1, stride: 1, padding: 0, dilation: 1 };
    let signal_plane = Plane { down: single(down), across: single(across) };
    let most = (UNFOLDED / (groups * (taps + outputs)).max(1)).clamp(1, MAX_SPAN);

    let (meta, mut sums) = (Meta::new(&[groups, outputs, taps], x.dtype().compute()), None);
    for first in (0..positions).step_by(most) {
        let span = most.min(positions - first);
        let unfolded = |tensor, channels: usize, plane, rows| {
            computed(context, ("unfold", &[groups, rows, span]), tensor, |launch| {
                launch.int(groups * channels).ints(plane_words(plane)).ints([first, span])
            })
        };
        let (left, right) =
            (unfolded(&signal, outputs, &signal_plane, outputs)?, unfolded(&x, inputs, &conv.plane, taps)?);
        sums = Some(add_product(&meta, sums, &left, &right.transpose(1, 2)?, 1.0)?);
    }
    sums.map_or_else(|| ops::zeros(shape, x.dtype()), |sums| sums.reshape(shape)?.cast(x.dtype()))
}

#[kernel(in crate::ops)]
fn max_pool2d_cuda(
    context: &Context,
    x: &Tensor,
    kernel_size: &[i64],
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    ceil_mode: bool,
) -> Result<(Tensor, Tensor)> {
    let plane = plane_words(&pooling::geometry(x.shape(), [kernel_size, stride, padding, dilation], ceil_mode)?);
    let shape = context.output(0)?.shape();
    let mut positions = context.empty(shape, DType::I64)?;
    Ok((computed(context, ("largest", shape), x, |launch| launch.ints(plane).output(&mut positions))?, positions))
}

#[kernel(in crate::ops)]
fn avg_pool2d_cuda(
    context: &Context,
    x: &Tensor,
    kernel_size: &[i64],
    stride: &[i64],
    padding: &[i64],
    ceil_mode: bool,
    count_include_pad: bool,
) -> Result<Tensor> {
    let average = pooling::average(x.shape(), [kernel_size, stride, padding], ceil_mode, count_include_pad)?;
    computed(context, ("average", context.output(0)?.shape()), x, |launch| launch.ints(average_words(&average)))
}

#[kernel(in crate::ops)]
fn avg_unpool2d_cuda(
    context: &Context,
    signal: &Tensor,
    shape: &[i64],
    kernel_size: &[i64],
    stride: &[i64],
    padding: &[i64],
    ceil_mode: bool,
    count_include_pad: bool,
) -> Result<Tensor> {
    let average = pooling::average(&sizes(shape)?, [kernel_size, stride, padding], ceil_mode, count_include_pad)?;
    computed(context, ("spread", &sizes(shape)?), signal, |launch| launch.ints(average_words(&average)))
}

//! Convolution and pooling.

use opforge_kernels::cpu::Plane;
use opforge_kernels::cpu::conv::Conv;
use opforge_kernels::cpu::pool::Average;

use crate::ints::sizes;
use crate::kernel::{Context, CudaLaunch, CudaSource};
use crate::ops::{conv, pooling};
use crate::{DType, Result, Tensor, kernel};

static SOURCE: CudaSource = CudaSource::new(include_str!("windows.cu"));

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
    computed(context, ("convolve", context.output(0)?.shape()), x, |launch| match bias {
        Some(bias) => launch.input(weight).ints(conv).input(bias),
        None => launch.input(weight).ints(conv).int(0),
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
    computed(context, ("to_weight", &sizes(shape)?), signal, |launch| launch.input(x).ints(conv_words(&conv)))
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

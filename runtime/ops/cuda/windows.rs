//! Convolution and pooling.

use opforge_kernels::cpu::conv::Conv;
use opforge_kernels::cpu::pool::Average;
use opforge_kernels::cpu::{Plane, Window};

use super::linalg::{add_product, operand_dtype, wide_product};
use crate::ints::sizes;
use crate::kernel::{Context, CudaLaunch, CudaSource};
use crate::ops::{conv, pooling};
use crate::{DType, Meta, Result, Tensor, kernel, ops};

static SOURCE: CudaSource = CudaSource::new(include_str!("windows.cu"));

/// The most elements that are unfolded at once, and the most outputs that one product sums over.
const UNFOLDED: usize = 1 << 23;
const MAX_SPAN: usize = 1 << 16;
/// With fewer channels of results in a group, unfolding costs more than a product of matrices saves.
const WORTH_A_PRODUCT: usize = 8;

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
    let conv = conv::geometry(x.shape(), weight.shape(), [stride, padding, dilation], groups)?;
    let (shape, bias) = (context.output(0)?.shape(), bias.map(|bias| bias.clone().converted(x.dtype())).transpose()?);
    if conv.outputs >= WORTH_A_PRODUCT {
        let filters = weight.reshape([conv.groups, conv.outputs, weight.shape()[1..].iter().product()])?;
        return by_products(context, shape, Unfolding::of(x, &conv, conv.inputs), &filters, bias.as_ref());
    }
    let [x, weight] = as_multiplied(x, weight)?;
    computed(context, ("convolve", shape), &x, |launch| {
        launch.input(&weight).ints(conv_words(&conv)).optional_input(bias.as_ref())
    })
}

/// Both in the dtype of `x`, with the values that a product would read.
fn as_multiplied(x: &Tensor, weight: &Tensor) -> Result<[Tensor; 2]> {
    let read = |tensor: &Tensor| tensor.clone().converted(operand_dtype(x, weight))?.converted(x.dtype());
    Ok([read(x)?, read(weight)?])
}

/// Images whose windows are to be the columns of matrices.
#[derive(Clone, Copy)]
struct Unfolding<'a> {
    images: &'a Tensor,
    groups: usize,
    /// Those of one group.
    channels: usize,
    plane: Plane,
    /// Whether the images are outputs, with a column for each input that they read.
    is_transposed: bool,
}

impl<'a> Unfolding<'a> {
    fn of(images: &'a Tensor, conv: &Conv, channels: usize) -> Self {
        Self { images, groups: conv.groups, channels, plane: conv.plane, is_transposed: false }
    }

    fn rows(&self) -> usize {
        self.channels * self.plane.down.kernel * self.plane.across.kernel
    }

    /// Cuts so many columns into spans, for products with this many rows besides.
    fn spans(&self, columns: usize, others: usize) -> impl Iterator<Item = [usize; 2]> + use<> {
        let most = (UNFOLDED / (self.groups * (self.rows() + others)).max(1)).clamp(1, MAX_SPAN);
        (0..columns).step_by(most).map(move |first| [first, most.min(columns - first)])
    }

    fn columns(&self, context: &Context, [first, span]: [usize; 2]) -> Result<Tensor> {
        computed(context, ("unfold", &[self.groups, self.rows(), span]), self.images, |launch| {
            let launch = launch.int(self.groups * self.channels).ints(plane_words(&self.plane));
            launch.ints([first, span, self.is_transposed.into()])
        })
    }
}

/// Images of this shape, from filters that are `[groups, channels, rows]`.
fn by_products(
    context: &Context,
    shape: &[usize],
    x: Unfolding,
    filters: &Tensor,
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    let (dtype, area) = (x.images.dtype(), shape[shape.len() - 2] * shape[shape.len() - 1]);
    let (mut out, channels) = (context.empty(shape, dtype)?, filters.size(1)?);
    let filters = filters.clone().converted(operand_dtype(x.images, filters))?;
    let x = Unfolding { images: &x.images.contiguous()?.converted(filters.dtype())?, ..x };
    for [first, span] in x.spans(out.numel() / (x.groups * channels), channels) {
        let sums = wide_product(&filters, &x.columns(context, [first, span])?, 1.0)?;
        let launch = SOURCE.kernel("deal", dtype).output(&mut out).int(sums.numel()).input(&sums);
        launch.optional_input(bias).ints([area, first, span]).for_each(sums.numel())?;
    }
    Ok(out)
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
    let shape = sizes(shape)?;
    let conv = conv::geometry(&shape, weight.shape(), [stride, padding, dilation], groups)?;
    if conv.inputs >= WORTH_A_PRODUCT {
        let signal = Unfolding { is_transposed: true, ..Unfolding::of(signal, &conv, conv.outputs) };
        let filters = weight.reshape([conv.groups, conv.outputs, conv.inputs, weight.size(2)? * weight.size(3)?])?;
        let filters = filters.transpose(1, 2)?.reshape([conv.groups, conv.inputs, signal.rows()])?;
        return by_products(context, &shape, signal, &filters, None);
    }
    let [signal, weight] = as_multiplied(signal, weight)?;
    computed(context, ("to_input", &shape), &signal, |launch| launch.input(&weight).ints(conv_words(&conv)))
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
    // The signal is unfolded too, by a window of one tap, to put its images side by side.
    let single =
        |of: Window| Window { input: of.output, output: of.output, kernel: 1, stride: 1, padding: 0, dilation: 1 };
    let plane = Plane { down: single(down), across: single(across) };
    let (left, right) =
        (Unfolding { plane, ..Unfolding::of(&signal, &conv, outputs) }, Unfolding::of(&x, &conv, inputs));

    let (meta, mut sums) = (Meta::new(&[groups, outputs, right.rows()], x.dtype().compute()), None);
    for span in right.spans(images * down.output * across.output, outputs) {
        let (left, right) = (left.columns(context, span)?, right.columns(context, span)?);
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

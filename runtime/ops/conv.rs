//! Convolution, and the two ops that are its gradients.

use opforge_kernels::cpu::conv::Conv;

use super::compute::{mapped, with_float};
use super::windows::{Sliding, output_meta};
use crate::ints::sizes;
use crate::kernel::{Array, Context};
use crate::{Meta, Result, Tensor, bail, ensure, kernel};

pub(super) fn geometry(
    x: &[usize],
    weight: &[usize],
    [stride, padding, dilation]: [&[i64]; 3],
    groups: i64,
) -> Result<Conv> {
    let &[filters, inputs, height, width] = weight else {
        bail!(Shape, "weight must be [out channels, in channels / groups, height, width]")
    };
    let plane =
        Sliding { kernel: &[height as i64, width as i64], stride, padding, dilation, ceil_mode: false }.plane(x)?;
    let Ok(groups @ 1..) = usize::try_from(groups) else { bail!(Argument, "groups must be positive, not {groups}") };
    let (channels, images) = (x[x.len() - 3], x[..x.len() - 3].iter().product());
    ensure!(filters.is_multiple_of(groups), Shape, "the {filters} out channels of weight do not make {groups} groups");
    let fits = inputs.checked_mul(groups) == Some(channels);
    ensure!(fits, Shape, "x has {channels} channels, but weight takes {inputs} in each of {groups} groups");
    Ok(Conv { images, groups, inputs, outputs: filters / groups, plane })
}

#[kernel(in super)]
fn conv2d_meta(
    x: &Meta,
    weight: &Meta,
    bias: Option<&Meta>,
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    groups: i64,
) -> Result<Meta> {
    let conv = geometry(x.shape(), weight.shape(), [stride, padding, dilation], groups)?;
    let filters = conv.groups * conv.outputs;
    ensure!(bias.is_none_or(|bias| bias.shape() == [filters]), Shape, "bias must have shape [{filters}]");
    Ok(output_meta(x, filters, &conv.plane))
}

#[kernel(in super)]
fn conv2d(
    context: &Context,
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    groups: i64,
) -> Result<Tensor> {
    let conv = geometry(x.shape(), weight.shape(), [stride, padding, dilation], groups)?;
    with_float!(x.dtype(), F => {
        let mut out = Array::<F>::new(context.output(0)?.shape())?;
        let (bias, mut scratch) = (bias.map(Tensor::values).transpose()?, Array::new(&[conv.scratch_len()])?);
        conv.forward(&mut out, &x.values()?, &weight.values()?, bias.as_deref(), &mut scratch);
        out.into_tensor_as(x.dtype())
    })
}

#[kernel(in super)]
fn conv2d_to_input(
    _: &Context,
    signal: &Tensor,
    weight: &Tensor,
    shape: &[i64],
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    groups: i64,
) -> Result<Tensor> {
    let x = Meta::new(&sizes(shape)?, signal.dtype());
    let conv = geometry(x.shape(), weight.shape(), [stride, padding, dilation], groups)?;
    with_float!(x.dtype(), F => {
        let (weight, mut scratch) = (weight.values::<F>()?, Array::new(&[conv.scratch_len()])?);
        mapped(signal, &x, |out, signal| conv.input_grad(out, signal, &weight, &mut scratch))
    })
}

#[kernel(in super)]
fn conv2d_to_weight(
    _: &Context,
    signal: &Tensor,
    x: &Tensor,
    shape: &[i64],
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    groups: i64,
) -> Result<Tensor> {
    let weight = Meta::new(&sizes(shape)?, signal.dtype());
    let conv = geometry(x.shape(), weight.shape(), [stride, padding, dilation], groups)?;
    with_float!(x.dtype(), F => {
        let (x, mut scratch) = (x.values::<F>()?, Array::new(&[conv.weight_grad_scratch_len()])?);
        mapped(signal, &weight, |out, signal| conv.weight_grad(out, &x, signal, &mut scratch))
    })
}

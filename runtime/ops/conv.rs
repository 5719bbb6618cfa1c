//! Convolution, and the two ops that are its gradients.

use opforge_kernels::cpu::conv::Conv;
use opforge_kernels::gemm::Floats;

use super::compute::{Factor, check_dtype, with_float};
use super::windows::{Sliding, output_meta};
use crate::ints::sizes;
use crate::kernel::{Array, Context, Stored};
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
    check_dtype(x, ("weight", weight))?;
    bias.map_or(Ok(()), |bias| check_dtype(x, ("bias", bias)))?;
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
        let bias = bias.map(Tensor::values).transpose()?;
        convolved::<F>(context, context.output(0)?, [x, weight], |out, x, weight| {
            conv.forward(out, x, weight, bias.as_deref(), &mut Array::new(&[conv.scratch_len::<F>()])?);
            Ok(())
        })
    })
}

/// A tensor like `meta`, which `write` computes from the row-major elements of two others.
fn convolved<F: Stored>(
    context: &Context,
    meta: &Meta,
    [a, b]: [&Tensor; 2],
    write: impl FnOnce(&mut [F], Floats, Floats) -> Result<()>,
) -> Result<Tensor> {
    let mut out = Array::new(meta.shape())?;
    if !out.is_empty() {
        let (a, b) = (Factor::new(context, &a.contiguous()?)?, Factor::new(context, &b.contiguous()?)?);
        write(&mut out, a.floats(), b.floats())?;
    }
    out.into_tensor_as(meta.dtype())
}

#[kernel(in super)]
fn conv2d_to_input(
    context: &Context,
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
        convolved::<F>(context, &x, [signal, weight], |out, signal, weight| {
            conv.input_grad(out, signal, weight, &mut Array::new(&[conv.scratch_len::<F>()])?);
            Ok(())
        })
    })
}

#[kernel(in super)]
fn conv2d_to_weight(
    context: &Context,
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
        convolved::<F>(context, &weight, [x, signal], |out, x, signal| {
            conv.weight_grad(out, x, signal, &mut Array::new(&[conv.weight_grad_scratch_len::<F>()])?);
            Ok(())
        })
    })
}

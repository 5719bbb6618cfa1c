//! Hands the tensors of a formula with named axes to the block executor, forward and backward.

use opforge_kernels::formula::{Input, Launch, Output};
use opforge_kernels::memory::Account;
use opforge_kernels::{DType, Few, Scalar, regions};

use super::def::{Body, Gradient, NamedAxes, Pass, Schedule, Slot};
use super::{Context, Frame, NamedSpace, Outputs, Value, Values, check, formula};
use crate::{Meta, Result, Tensor};

pub(super) fn run_forward(
    context: &Context,
    axes: &NamedAxes,
    pass: &Pass<Schedule>,
    frame: &Frame,
) -> Result<Outputs> {
    let space = axes.solve(context, frame)?;
    let wanted = context.op.outputs.iter().enumerate().map(|(index, output)| {
        let meta = || Meta::new(&space.output_shape(index), check::output_dtype(context, frame.args, index));
        (!output.intermediate || context.wanted != 0).then(|| (Slot::Output(index), meta()))
    });
    Ok(launch(context, pass, &space, frame, wanted)?.into_iter().flatten().collect())
}

pub(crate) fn run_backward(
    context: &Context,
    gradient: &Gradient,
    pass: &Pass<Schedule>,
    frame: &Frame,
) -> Result<Values> {
    let wanted = gradient.inputs.iter().map(|input| {
        let (shape, dtype) = frame.args[input.arg].shape_and_dtype().filter(|_| context.wants_arg(input.arg))?;
        Some((Slot::Arg(input.arg), Meta::new(shape, dtype)))
    });
    let space = axes_of(context).expect("only such a formula has regions").solve(context, frame)?;
    Ok(launch(context, pass, &space, frame, wanted)?.into_iter().map(Value::from).collect())
}

pub(crate) fn axes_of(context: &Context) -> Option<&'static NamedAxes> {
    if let Body::Regions { axes, .. } = &context.op.body { Some(axes) } else { None }
}

/// One operation for each operand and result at each place that a region visits.
pub(super) fn flops(context: &Context, axes: &NamedAxes, pass: &Pass<Schedule>, frame: &Frame) -> Result<f64> {
    axes.solve(context, frame).map(|space| pass.program.visits(&space.shape, &space.dims))
}

/// As for any formula, but an f64 output counts too, since there may be no float input.
pub(crate) fn compute_dtype(context: &Context, frame: &Frame) -> DType {
    let gives_f64 =
        (0..context.op.outputs.len()).any(|output| check::output_dtype(context, frame.args, output) == DType::F64);
    if gives_f64 && context.dtype != DType::I64 { DType::F64 } else { formula::compute_dtype(context, frame) }
}

fn launch(
    context: &Context,
    pass: &Pass<Schedule>,
    space: &NamedSpace,
    frame: &Frame,
    wanted: impl Iterator<Item = Option<(Slot, Meta)>>,
) -> Result<Few<Option<Tensor>>> {
    let compute = compute_dtype(context, frame);
    let mut scalars = Few::new();
    formula::collect_scalars(pass.scalars, compute, |axes| space.count(axes), frame, &mut scalars)?;
    let allocate =
        |(slot, meta): (Slot, Meta)| Ok((slot, Tensor::allocate(meta.shape(), meta.dtype(), Account::Activations)?));
    let mut tensors: Few<Option<(Slot, Tensor)>> =
        wanted.map(|it| it.map(allocate).transpose()).collect::<Result<_>>()?;
    let lined_up = |slot: Slot, tensor: &Tensor| space.strides(slot, tensor.shape(), tensor.strides());
    let read: Few<_> =
        pass.inputs.iter().map(|&slot| frame[slot].tensor().map(|it| (it, lined_up(slot, it)))).collect();
    let inputs = read.iter().map(|read| match read {
        Some((tensor, strides)) => tensor.as_input(strides),
        // Absent, or read only by a gradient that is not wanted.
        None => Input::Constant(Scalar::Int(0)),
    });
    let inputs: Few<_> = inputs.collect();
    let written: Few<_> = tensors.iter().map(|it| it.as_ref().map(|(slot, tensor)| lined_up(*slot, tensor))).collect();
    let outputs = tensors.iter_mut().zip(&written).map(|(wanted, strides)| {
        let ((_, tensor), strides) = wanted.as_mut().zip(strides.as_ref())?;
        let dtype = tensor.dtype();
        Some(Output { buffer: tensor.unshared_buffer()?, dtype, offset: 0, strides })
    });
    let launch =
        Launch { shape: &space.shape, reduced: None, compute, scalars: &scalars, inputs: &inputs, key: context.key };
    regions::run(&pass.program, &launch, &space.dims, &mut outputs.collect::<Few<_>>())?;
    Ok(tensors.into_iter().map(|wanted| wanted.map(|(_, tensor)| tensor)).collect())
}

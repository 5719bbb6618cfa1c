//! Hands the tensors of a formula with named axes to the block executor, forward and backward.

use opforge_kernels::formula::{Input, Launch, Output};
use opforge_kernels::layout::{Dims, contiguous_strides};
use opforge_kernels::memory::Account;
use opforge_kernels::{DType, Few, Scalar, regions};

use super::def::{Body, Gradient, NamedAxes, Pass, Schedule, Slot};
use super::{Context, Frame, NamedSpace, Outputs, Value, Values, check, formula};
use crate::{Meta, Result, Tensor};

/// A result of a pass.
struct Wanted {
    slot: Slot,
    tensor: Tensor,
    /// Whether it holds a sum that the pass is to add to.
    is_begun: bool,
}

pub(super) fn run_forward(
    context: &Context,
    axes: &NamedAxes,
    pass: &Pass<Schedule>,
    frame: &Frame,
    is_wanted: impl Fn(usize) -> bool,
) -> Result<Outputs> {
    let space = axes.solve(context, frame)?;
    let wanted = (0..context.op.outputs.len()).map(|index| {
        let dtype = check::output_dtype(context, frame.args, index);
        let tensor = || Tensor::allocate(&space.output_shape(index), dtype, Account::Activations);
        let result = || Ok(Wanted { slot: Slot::Output(index), tensor: tensor()?, is_begun: false });
        is_wanted(index).then(result).transpose()
    });
    Ok(launch(context, pass, &space, frame, wanted.collect::<Result<_>>()?)?.flatten().collect())
}

pub(crate) fn run_backward(
    context: &Context,
    gradient: &Gradient,
    pass: &Pass<Schedule>,
    frame: &Frame,
) -> Result<Values> {
    let wanted = gradient.inputs.iter().map(|input| {
        let meta = frame.args[input.arg].shape_and_dtype().filter(|_| context.wants_arg(input.arg));
        meta.map(|(shape, dtype)| place_for_gradient(context, frame, input.arg, &Meta::new(shape, dtype))).transpose()
    });
    let space = axes_of(context).expect("only such a formula has regions").solve(context, frame)?;
    Ok(launch(context, pass, &space, frame, wanted.collect::<Result<_>>()?)?.map(Value::from).collect())
}

/// A parameter's gradient goes straight into its sum, which is state and has compute precision.
fn place_for_gradient(context: &Context, frame: &Frame, arg: usize, meta: &Meta) -> Result<Wanted> {
    let (slot, compute) = (Slot::Arg(arg), meta.dtype().compute());
    let Some(loan) = context.loan.as_ref().filter(|loan| loan.keeps_sum_of(arg)) else {
        return Ok(Wanted {
            slot,
            tensor: Tensor::allocate(meta.shape(), meta.dtype(), Account::Activations)?,
            is_begun: false,
        });
    };
    let suits = |sum: &mut Tensor| {
        (sum.dtype(), sum.device()) == (compute_dtype(context, frame), context.device)
            && sum.unshared_buffer().is_some()
    };
    Ok(match loan.take(arg, compute, suits) {
        Some(tensor) => Wanted { slot, tensor, is_begun: true },
        None => Wanted { slot, tensor: Tensor::allocate(meta.shape(), compute, Account::State)?, is_begun: false },
    })
}

pub(crate) fn axes_of(context: &Context) -> Option<&'static NamedAxes> {
    match &context.op.body {
        Body::Regions { axes, .. } | Body::Interpreted { axes: Some(axes), .. } => Some(axes),
        _ => None,
    }
}

pub(super) fn flops(context: &Context, axes: &NamedAxes, pass: &Pass<Schedule>, frame: &Frame) -> Result<f64> {
    let (space, compute, mut scalars) = (axes.solve(context, frame)?, compute_dtype(context, frame), Few::new());
    formula::collect_scalars(pass, compute, |axes| space.count(axes), frame, &mut scalars)?;
    let strides = |output: usize| {
        let shape = space.output_shape(output);
        space.strides(Slot::Output(output), &shape, &contiguous_strides(&shape))
    };
    let strides: Few<Dims> = (0..axes.outputs.len()).map(strides).collect();
    let inputs: Few<_> = pass.inputs.iter().map(|_| Input::Constant(Scalar::Int(0))).collect();
    let launch =
        Launch { shape: &space.shape, reduced: None, compute, scalars: &scalars, inputs: &inputs, key: context.key };
    let call = regions::Call { axes: &space.dims, dtype: context.dtype, precision: context.precision, begun: 0 };
    let outputs: Few<_> = strides.iter().map(|strides| Some(&strides[..])).collect();
    let shapes = frame.args.iter().chain(frame.outputs.iter()).filter_map(Value::shape);
    let largest = shapes.map(|shape| shape.iter().product()).max().unwrap_or(0);
    Ok(regions::operations(&pass.program, &launch, &call, &outputs, largest)?)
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
    mut results: Few<Option<Wanted>>,
) -> Result<impl Iterator<Item = Option<Tensor>> + use<>> {
    let compute = compute_dtype(context, frame);
    let mut scalars = Few::new();
    formula::collect_scalars(pass, compute, |axes| space.count(axes), frame, &mut scalars)?;
    let lined_up = |slot: Slot, tensor: &Tensor| space.strides(slot, tensor.shape(), tensor.strides());
    let read: Few<_> =
        pass.inputs.iter().map(|&slot| frame[slot].tensor().map(|it| (it, lined_up(slot, it)))).collect();
    let inputs = read.iter().map(|read| match read {
        Some((tensor, strides)) => tensor.as_input(strides),
        // Absent, or read only by a gradient that is not wanted.
        None => Input::Constant(Scalar::Int(0)),
    });
    let inputs: Few<_> = inputs.collect();
    let written: Few<_> = results.iter().map(|it| it.as_ref().map(|it| lined_up(it.slot, &it.tensor))).collect();
    let begun =
        results.iter().rev().fold(0, |bits, it| bits << 1 | u64::from(it.as_ref().is_some_and(|it| it.is_begun)));
    let outputs = results.iter_mut().zip(&written).map(|(wanted, strides)| {
        let (Wanted { tensor, .. }, strides) = wanted.as_mut().zip(strides.as_ref())?;
        let dtype = tensor.dtype();
        Some(Output { buffer: tensor.unshared_buffer()?, dtype, offset: 0, strides })
    });
    let launch =
        Launch { shape: &space.shape, reduced: None, compute, scalars: &scalars, inputs: &inputs, key: context.key };
    let call = regions::Call { axes: &space.dims, dtype: context.dtype, precision: context.precision, begun };
    regions::run(&pass.program, &launch, &call, &mut outputs.collect::<Few<_>>())?;
    Ok(results.into_iter().map(|wanted| wanted.map(|wanted| wanted.tensor)))
}

//! Hands a formula's tensors to the kernel driver, forward and backward.

use opforge_kernels::formula::{self, Input, Launch, Level, Output, Read, Sink, Write};
use opforge_kernels::memory::Account;
use opforge_kernels::{DType, Few, Scalar};

use super::def::{AxisBits, Body, Gradient, Pass, Placement, Reduce, ScalarSource, Slot, Subset};
use super::space::Space;
use super::{Context, Frame, Outputs, Value, Values, check};
use crate::{Meta, Result, Tensor, ensure};

/// A tensor that a pass is to write.
struct Wanted {
    meta: Meta,
    placement: Placement,
}

pub(super) fn run_forward(
    context: &Context,
    reduce: Option<&Reduce>,
    pass: &Pass,
    args: &mut [Value],
) -> Result<Outputs> {
    let space = Space::new(context.op, reduce, args)?;
    let wanted = context.op.outputs.iter().enumerate().map(|(index, output)| {
        (!output.intermediate || context.wanted != 0).then(|| Wanted {
            meta: Meta::new(&space.output_shape(output.placement), check::output_dtype(context, args, index)),
            placement: output.placement,
        })
    });
    let wanted: Few<_> = wanted.collect();
    Ok(launch(context, pass, &space, &mut Frame::forward(args), &wanted, true)?.into_iter().flatten().collect())
}

/// The gradients, each summed to its input's shape.
pub(crate) fn run_backward(
    context: &Context,
    gradient: &Gradient,
    subsets: &[Subset],
    frame: &mut Frame,
) -> Result<Values> {
    let (space, mut gradients, mut wanted) = (space_of(context, frame)?, Values::new(), Few::new());
    let mut pending = 0_u64;
    for (index, input) in gradient.inputs.iter().enumerate() {
        let own = frame.args[input.arg].shape_and_dtype().filter(|_| context.wants_arg(input.arg));
        let placement = context.op.placement(Slot::Arg(input.arg));
        let own = own.map(|(shape, dtype)| Wanted { meta: Meta::new(shape, dtype), placement });
        let view = own.as_ref().and_then(|own| as_view(context, &subsets[0].pass, &space, frame, index, own));
        pending |= u64::from(own.is_some() && view.is_none()) << index;
        wanted.push(own);
        gradients.push(view.into());
    }
    let only_passed = !subsets[0].computes;
    for Subset { computes, pass } in subsets {
        let now = pending & (computes | only_passed);
        if now == 0 || computes & !pending != 0 {
            continue;
        }
        pending &= !now;
        let wanted: Few<_> =
            wanted.iter_mut().enumerate().map(|(index, own)| own.take_if(|_| now >> index & 1 == 1)).collect();
        for (gradient, computed) in
            gradients.iter_mut().zip(launch(context, pass, &space, frame, &wanted, pending == 0)?)
        {
            computed.into_iter().for_each(|computed| *gradient = computed.into());
        }
    }
    Ok(gradients)
}

pub(crate) fn space_of(context: &Context, frame: &Frame) -> Result<Space> {
    let Body::Formula { reduce, .. } = &context.op.body else { unreachable!("only a formula has a formula gradient") };
    Space::new(context.op, reduce.as_ref(), frame.args)
}

/// A gradient that is only an incoming one, perhaps repeated along the row, needs no kernel and no memory.
fn as_view(
    context: &Context,
    pass: &Pass,
    space: &Space,
    frame: &Frame,
    index: usize,
    wanted: &Wanted,
) -> Option<Tensor> {
    let stage = pass.program.stages.iter().rfind(|stage| stage.level == Level::Element)?;
    let slot = stage.writes.iter().find_map(|write| match *write {
        Write::Passed(read, Sink::Output(output)) if output == index => match stage.reads[read] {
            Read::Input(input) => Some(pass.inputs[input]),
            _ => None,
        },
        _ => None,
    })?;
    let source =
        frame[slot].tensor().filter(|source| source.dtype() == wanted.meta.dtype() && !source.view().is_number)?;
    if wanted.meta.shape() != &space.shape[..] {
        return None;
    }
    if source.shape() == wanted.meta.shape() {
        return Some(source.clone());
    }
    let strides = space.align(context.op.placement(slot), source.shape(), source.strides(), 0);
    source.restrided(&space.shape, &strides, 0).ok()
}

/// `count` gives the number of places along some axes.
pub(super) fn scalars(
    sources: &[ScalarSource],
    compute: DType,
    count: impl Fn(AxisBits) -> usize,
    frame: &Frame,
) -> Result<Few<Scalar>> {
    let scalars: Few<Scalar> = sources.iter().map(|&source| scalar(source, &count, frame)).collect();
    if compute == DType::I64 {
        let is_whole = |scalar: &Scalar| scalar.cast::<f64>().trunc() == scalar.cast::<f64>();
        ensure!(scalars.iter().all(is_whole), DType, "an attribute is not a whole number, but the tensors are i64");
    }
    Ok(scalars)
}

pub(crate) fn scalar(source: ScalarSource, count: impl FnOnce(AxisBits) -> usize, frame: &Frame) -> Scalar {
    match source {
        ScalarSource::Arg(arg) => match frame.args[arg] {
            Value::Float(value) => Scalar::Float(value),
            Value::Int(value) => Scalar::Int(value),
            Value::Bool(value) => Scalar::Int(value.into()),
            _ => Scalar::Int(0),
        },
        ScalarSource::Present(slot) => Scalar::Int((!frame[slot].is_none()).into()),
        ScalarSource::Chosen(arg, choice) => {
            Scalar::Int(matches!(&frame.args[arg], Value::Str(text) if text == choice).into())
        }
        ScalarSource::Count(axes) => Scalar::Int(count(axes) as i64),
    }
}

/// f64 if any tensor is, and otherwise what the shared dtype computes in.
pub(crate) fn compute_dtype(context: &Context, frame: &Frame) -> DType {
    let is_f64 = |value: &Value| match value {
        Value::Tensor(tensor) => tensor.dtype() == DType::F64 && !tensor.view().is_number,
        Value::Meta(meta) => meta.dtype() == DType::F64,
        _ => false,
    };
    if context.dtype != DType::I64 && frame.args.iter().any(is_f64) { DType::F64 } else { context.dtype.compute() }
}

/// After the last pass of a call, nothing reads its inputs.
fn launch(
    context: &Context,
    pass: &Pass,
    space: &Space,
    frame: &mut Frame,
    wanted: &[Option<Wanted>],
    is_last: bool,
) -> Result<Few<Option<Tensor>>> {
    let compute = compute_dtype(context, frame);
    let scalars = scalars(pass.scalars, compute, |_| space.count(), frame)?;
    let mut reused = Few::<(Slot, usize)>::new();
    let mut tensors = Few::new();
    for (index, wanted) in wanted.iter().enumerate() {
        tensors.push(match wanted {
            None => None,
            Some(wanted) => {
                Some(match is_last.then(|| take_dying_input(context, pass, space, frame, wanted)).flatten() {
                    Some((slot, tensor)) => {
                        reused.push((slot, index));
                        tensor
                    }
                    None => Tensor::allocate(wanted.meta.shape(), wanted.meta.dtype(), Account::Activations)?,
                })
            }
        });
    }

    let inputs =
        pass.inputs.iter().map(|&slot| match (frame[slot].tensor(), reused.iter().find(|(taken, _)| *taken == slot)) {
            (Some(tensor), _) => {
                tensor.as_input(space.align(context.op.placement(slot), tensor.shape(), tensor.strides(), 0))
            }
            (None, Some(&(_, output))) => Input::InPlace(output),
            // Absent, or read only by a gradient that is not wanted.
            (None, None) => Input::Constant(Scalar::Int(0)),
        });
    let inputs: Few<_> = inputs.collect();
    let outputs = tensors.iter_mut().zip(wanted).map(|(tensor, wanted)| {
        let (tensor, wanted) = (tensor.as_mut()?, wanted.as_ref()?);
        let strides = space.align(wanted.placement, tensor.shape(), tensor.strides(), 0);
        Some(Output { buffer: tensor.unshared_buffer()?, dtype: wanted.meta.dtype(), offset: 0, strides })
    });
    let launch = Launch {
        shape: &space.shape,
        reduced: space.reduced,
        compute,
        scalars: &scalars,
        inputs: &inputs,
        key: context.key,
    };
    formula::run(&pass.program, &launch, &mut outputs.collect::<Few<_>>())?;
    Ok(tensors)
}

/// Takes a dying input whose buffer suits an output.
fn take_dying_input(
    context: &Context,
    pass: &Pass,
    space: &Space,
    frame: &mut Frame,
    wanted: &Wanted,
) -> Option<(Slot, Tensor)> {
    // An empty tensor may be a broadcast one, whose strides the drivers would take for a sum.
    if wanted.placement != Placement::Element || wanted.meta.shape() != &space.shape[..] || space.shape.contains(&0) {
        return None;
    }
    pass.inputs.iter().find_map(|&slot| {
        let own = frame[slot].shape_and_dtype().filter(|_| context.op.placement(slot) == Placement::Element);
        own.filter(|&own| own == (wanted.meta.shape(), wanted.meta.dtype()))?;
        Some((slot, take_if_dying(&mut frame[slot])?))
    })
}

/// Takes a tensor that nothing else can see and that can stand in for a new one, leaving its shape.
#[inline]
fn take_if_dying(value: &mut Value) -> Option<Tensor> {
    let Value::Tensor(tensor) = value else { return None };
    tensor.unshared_buffer()?.is_current_activation().then_some(())?;
    let meta = tensor.meta();
    match std::mem::replace(value, Value::Meta(meta)) {
        Value::Tensor(tensor) => Some(tensor.with_edge(None)),
        _ => None,
    }
}

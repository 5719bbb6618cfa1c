//! Hands a formula's tensors to the kernel driver, forward and backward.

use opforge_kernels::formula::{self, Input, Launch, Level, Output, Read, Sink, Write};
use opforge_kernels::memory::Account;
use opforge_kernels::{DType, Few, Scalar};

use super::def::{AxisBits, Body, Gradient, Pass, Placement, Reduce, ScalarSource, Slot, Subset};
use super::space::Space;
use super::{Context, Frame, Outputs, Value, Values, check};
use crate::{Result, Tensor, ensure};

/// A tensor that a pass is to write.
#[derive(Clone, Copy)]
struct Wanted {
    /// The argument whose gradient it is, and whose shape it has.
    like: Option<usize>,
    /// Whether it has the shape of the space.
    fills_space: bool,
    dtype: DType,
    placement: Placement,
}

/// One run of a pass.
struct Request<'a> {
    pass: &'a Pass,
    space: &'a Space,
    wanted: &'a [Option<Wanted>],
    /// A bit for each of those that this run is for.
    now: u64,
    /// Only the last may write over its inputs.
    is_last: bool,
}

pub(super) fn run_forward(
    context: &Context,
    reduce: Option<&Reduce>,
    pass: &Pass,
    args: &mut [Value],
    is_wanted: impl Fn(usize) -> bool,
) -> Result<Outputs> {
    let (space, mut wanted, mut outputs) = (&Space::new(context.op, reduce, args)?, Few::new(), Outputs::new());
    for (index, output) in context.op.outputs.iter().enumerate() {
        let placement = output.placement;
        wanted.push(is_wanted(index).then(|| Wanted {
            like: None,
            fills_space: placement == Placement::Element,
            dtype: check::output_dtype(context, args, index),
            placement,
        }));
    }
    let request = Request { pass, space, wanted: &wanted, now: u64::MAX, is_last: true };
    request.run(context, &mut Frame::forward(args), |_, output| outputs.push(output))?;
    Ok(outputs)
}

/// Runs a pointwise formula so that it writes each output over the argument that it replaces, and allocates nothing.
///
/// `targets` has that tensor for each output that is wanted, alone in its buffer, and `args` its shape in its place.
/// Every tensor has that one shape, or is a number.
pub(crate) fn run_in_place(
    context: &Context,
    pass: &Pass,
    args: &mut [Value],
    targets: &mut [Option<&mut Tensor>],
) -> Result<()> {
    let (space, frame, mut scalars) = (Space::new(context.op, None, args)?, Frame::forward(args), Few::new());
    let compute = compute_dtype(context, &frame);
    collect_scalars(pass, compute, |_| space.count(), &frame, &mut scalars)?;
    let replacing = |slot| context.op.outputs.iter().position(|output| output.replaces.map(Slot::Arg) == Some(slot));
    let input = |&slot: &Slot| match (frame[slot].tensor(), replacing(slot)) {
        (Some(tensor), _) => tensor.as_input(tensor.strides()),
        (None, Some(output)) if targets[output].is_some() => Input::InPlace(output),
        _ => Input::Constant(Scalar::Int(0)),
    };
    let inputs: Few<_> = pass.inputs.iter().map(input).collect();
    let outputs = targets.iter_mut().map(|target| {
        let dtype = target.as_ref()?.dtype();
        let (buffer, layout) = target.as_mut()?.unshared_parts().expect("the caller has made it so");
        Some(Output { buffer, dtype, offset: 0, strides: layout.strides() })
    });
    let (shape, key) = (&space.shape[..], context.key);
    let launch = Launch { shape, reduced: None, compute, scalars: &scalars, inputs: &inputs, key };
    Ok(formula::run(&pass.program, &launch, &mut outputs.collect::<Few<_>>())?)
}

/// The gradients, each summed to its input's shape.
pub(crate) fn run_backward(
    context: &Context,
    gradient: &Gradient,
    subsets: &[Subset],
    frame: &mut Frame,
) -> Result<Values> {
    let (space, mut gradients, mut wanted) = (&space_of(context, frame)?, Values::new(), Few::new());
    let mut pending = 0_u64;
    for (index, input) in gradient.inputs.iter().enumerate() {
        gradients.push(Value::None);
        let Some((shape, dtype)) = frame.args[input.arg].shape_and_dtype().filter(|_| context.wants_arg(input.arg))
        else {
            wanted.push(None);
            continue;
        };
        let (fills_space, placement) = (shape.iter().eq(&space.shape), context.op.placement(Slot::Arg(input.arg)));
        let own = Wanted { like: Some(input.arg), fills_space, dtype, placement };
        match as_view(context, &subsets[0].pass, space, frame, index, &own) {
            Some(view) => gradients[index] = view.into(),
            None => pending |= 1 << index,
        }
        wanted.push(Some(own));
    }
    let only_passed = !subsets[0].computes;
    for Subset { computes, pass } in subsets {
        let now = pending & (computes | only_passed);
        if now != 0 && computes & !pending == 0 {
            pending &= !now;
            let request = Request { pass, space, wanted: &wanted, now, is_last: pending == 0 };
            request.run(context, frame, |index, gradient| gradients[index] = gradient.into())?;
        }
    }
    Ok(gradients)
}

pub(crate) fn space_of(context: &Context, frame: &Frame) -> Result<Space> {
    let (Body::Formula { reduce, .. } | Body::Interpreted { reduce, .. }) = &context.op.body else {
        unreachable!("only a formula has a formula gradient")
    };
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
    let source = frame[slot].tensor().filter(|source| source.dtype() == wanted.dtype && !source.view().is_number)?;
    if !wanted.fills_space {
        return None;
    }
    if source.shape().iter().eq(&space.shape) {
        return Some(source.clone());
    }
    let strides = space.align(context.op.placement(slot), source.shape(), source.strides(), 0);
    source.restrided(&space.shape, &strides, 0).ok()
}

/// `count` gives the number of places along some axes.
#[inline]
pub(super) fn collect_scalars<P>(
    pass: &Pass<P>,
    compute: DType,
    count: impl Fn(AxisBits) -> usize,
    frame: &Frame,
    scalars: &mut Few<Scalar>,
) -> Result<()> {
    pass.scalars.iter().for_each(|&source| scalars.push(scalar(source, &count, frame)));
    if compute == DType::I64 {
        let is_whole = |scalar: &Scalar| scalar.cast::<f64>().trunc() == scalar.cast::<f64>();
        ensure!(
            scalars.iter().all(is_whole),
            DType,
            "an attribute is not a whole number, but the tensors are integers"
        );
    }
    pass.work.inspect(|work| work(scalars, compute));
    Ok(())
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
    if !context.dtype.is_integer() && frame.args.iter().any(is_f64) { DType::F64 } else { context.dtype.compute() }
}

// On small tensors all the time goes here. So lists are filled where they lie: moving one costs more than making it.
impl Request<'_> {
    #[inline]
    fn run(&self, context: &Context, frame: &mut Frame, mut deliver: impl FnMut(usize, Tensor)) -> Result<()> {
        let mut tensors = Few::new();
        self.fill(context, frame, &mut tensors)?;
        for (index, tensor) in tensors.iter_mut().enumerate() {
            tensor.take().into_iter().for_each(|tensor| deliver(index, tensor));
        }
        Ok(())
    }

    fn fill(&self, context: &Context, frame: &mut Frame, tensors: &mut Few<Option<Tensor>>) -> Result<()> {
        let (Self { pass, space, .. }, compute) = (self, self.compute(context, frame));
        let (mut scalars, mut reused) = (Few::new(), Few::<(Slot, usize)>::new());
        collect_scalars(pass, compute, |_| space.count(), frame, &mut scalars)?;
        // The strides of the outputs, and then of the inputs, that do not have the space's shape.
        let mut spread = Few::new();
        for (index, wanted) in self.wanted.iter().enumerate() {
            let Some(wanted) = wanted.as_ref().filter(|_| self.now >> index & 1 == 1) else {
                tensors.push(None);
                continue;
            };
            let tensor = match self.take_dying_input(context, frame, wanted) {
                Some((slot, tensor)) => {
                    reused.push((slot, index));
                    tensor
                }
                None => self.allocate(frame, wanted)?,
            };
            if !wanted.fills_space {
                spread.push(space.align(wanted.placement, tensor.shape(), tensor.strides(), 0));
            }
            tensors.push(Some(tensor));
        }
        let is_spread = |tensor: &&Tensor| !tensor.view().is_number && !tensor.shape().iter().eq(&space.shape);
        for &slot in pass.inputs {
            if let Some(tensor) = frame[slot].tensor().filter(is_spread) {
                spread.push(space.align(context.op.placement(slot), tensor.shape(), tensor.strides(), 0));
            }
        }

        let mut spread = spread.iter();
        let mut next_spread = || &spread.next().expect("they were listed in this order")[..];
        let (mut outputs, mut inputs) = (Few::new(), Few::new());
        for pair in tensors.iter_mut().zip(self.wanted) {
            let (Some(tensor), Some(wanted)) = pair else {
                outputs.push(None);
                continue;
            };
            let (buffer, own) = tensor.unshared_parts().expect("it is new, or was dying");
            let strides = if wanted.fills_space { own.strides() } else { next_spread() };
            outputs.push(Some(Output { buffer, dtype: wanted.dtype, offset: 0, strides }));
        }
        for &slot in pass.inputs {
            inputs.push(match frame[slot].tensor() {
                Some(tensor) => tensor.as_input(if is_spread(&tensor) { next_spread() } else { tensor.strides() }),
                None if let Some(&(_, output)) = reused.iter().find(|it| it.0 == slot) => Input::InPlace(output),
                // Absent, or read only by a gradient that is not wanted.
                None => Input::Constant(Scalar::Int(0)),
            });
        }
        let (shape, reduced, key) = (&space.shape[..], space.reduced, context.key);
        let launch = Launch { shape, reduced, compute, scalars: &scalars, inputs: &inputs, key };
        Ok(formula::run(&pass.program, &launch, &mut outputs)?)
    }

    #[inline]
    fn allocate(&self, frame: &Frame, wanted: &Wanted) -> Result<Tensor> {
        let allocate = |shape: &[usize]| Tensor::allocate(shape, wanted.dtype, Account::Activations);
        match wanted.like.and_then(|arg| frame.args[arg].shape()) {
            _ if wanted.fills_space => allocate(&self.space.shape),
            Some(shape) => allocate(shape),
            None => allocate(&self.space.output_shape(wanted.placement)),
        }
    }

    /// An f32 counts exactly only to 2^24.
    #[inline]
    fn compute(&self, context: &Context, frame: &Frame) -> DType {
        let compute = compute_dtype(context, frame);
        let counts = || self.pass.program.stages.iter().any(|stage| stage.reads.contains(&Read::Index));
        let is_long = self.space.reduced.is_some() && self.space.count() > 1 << 24;
        if compute == DType::F32 && is_long && counts() { DType::F64 } else { compute }
    }

    /// An input that nothing will read again, and that lies as the result would.
    #[inline]
    fn take_dying_input(&self, context: &Context, frame: &mut Frame, wanted: &Wanted) -> Option<(Slot, Tensor)> {
        let shape = &self.space.shape[..];
        // An empty tensor may be a broadcast one, whose strides the drivers would take for a sum.
        if !self.is_last || wanted.placement != Placement::Element || !wanted.fills_space || shape.contains(&0) {
            return None;
        }
        self.pass.inputs.iter().find_map(|&slot| {
            let own = frame[slot].tensor().filter(|_| context.op.placement(slot) == Placement::Element)?;
            (own.dtype() == wanted.dtype && own.shape().iter().eq(shape)).then_some(())?;
            Some((slot, take_if_dying(&mut frame[slot])?))
        })
    }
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

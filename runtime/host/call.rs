//! One call of an op, as a host's graph remembers it.

use std::panic::Location;
use std::sync::Arc;

use super::gradient::{Gradient, Tape};
use crate::autograd::with_grad;
use crate::call::call_for_host;
use crate::dynamic::{Op, Value};
use crate::error::{Site, catching_panics};
use crate::op::def::{OpDef, Slot, Type};
use crate::random::Stream;
use crate::{Error, ErrorKind, Meta, Precision, Result, Tensor, ensure};

/// A call that has run: its op, attributes, shapes, precision and place in the random stream.
#[derive(Clone)]
pub struct Call(pub(super) Arc<Facts>);

pub(super) struct Facts {
    pub(super) op: &'static OpDef,
    pub(super) site: Site,
    /// With shapes in place of tensors, as `outputs` has.
    pub(super) args: Vec<Value>,
    pub(super) outputs: Vec<Value>,
    stream: Stream,
    precision: Precision,
    pub(super) tape: Option<Tape>,
}

/// What a host's graph needs of a call, as lists of places.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Retention {
    /// The trainable inputs that take a gradient.
    pub wanted: Vec<usize>,
    /// The inputs and results that those gradients read.
    pub kept: Vec<usize>,
    /// The results for which a gradient can arrive, counted from the first result.
    pub differentiable: Vec<usize>,
}

impl Call {
    /// Runs an op on one value for each argument, and gives one for each output, intermediates included. Arguments that
    /// are `None`, or missing from the end, take their defaults.
    ///
    /// An op that is only other ops, with no gradient of its own, keeps its inputs and runs again in backward. To spare
    /// that, a host that can hold on to the `Call` names the places of the `trainable` inputs. It then holds what the
    /// inner ops retain.
    #[track_caller]
    pub fn forward(op: Op, args: Vec<Value>, trainable: &[usize]) -> Result<(Self, Vec<Value>)> {
        Self::forward_at(op, args, trainable, Location::caller())
    }

    /// As [`Call::forward`], with the line that errors are to name.
    #[doc(hidden)]
    pub fn forward_at(op: Op, args: Vec<Value>, trainable: &[usize], site: Site) -> Result<(Self, Vec<Value>)> {
        let mut facts = Facts::new(op.0, &args, &[], site)?;
        let outputs = catching_panics(ErrorKind::Other, || facts.run(args, trainable))?;
        Ok((Self(Arc::new(facts)), outputs))
    }

    /// A call that has run before, for a host that can keep only its shapes and attributes. The tensors may be on any
    /// device. The thread's precision and random stream must be as they were.
    #[track_caller]
    pub fn remembered(op: Op, args: &[Value], outputs: &[Value]) -> Result<Self> {
        let (given, declared) = (outputs.len(), op.0.outputs.len());
        ensure!(given == declared, Argument, "{} has {declared} outputs, not {given}", op.name());
        Ok(Self(Arc::new(Facts::new(op.0, args, outputs, Location::caller())?)))
    }

    /// What to keep, if the inputs at these places are trainable.
    pub fn retention(&self, trainable: &[usize]) -> Retention {
        let facts = &self.0;
        let wanted = facts.wanted_among(trainable);
        let results = facts.tensors().filter(|(slot, _)| matches!(slot, Slot::Output(_))).enumerate();
        let differentiable = results.filter(|&(_, (slot, meta))| !wanted.is_empty() && facts.has_history(slot, meta));
        Retention { differentiable: differentiable.map(|(at, _)| at).collect(), kept: facts.kept_for(&wanted), wanted }
    }

    /// The gradients of the `wanted` inputs, as a function of the kept tensors and then of the gradients of the `given`
    /// results, which are counted from the first result.
    pub fn gradient(&self, wanted: &[usize], given: &[usize]) -> Gradient {
        Gradient::of(self.clone(), wanted, given)
    }
}

impl Facts {
    fn new(op: &'static OpDef, args: &[Value], outputs: &[Value], site: Site) -> Result<Self> {
        ensure!(args.len() <= op.args.len(), Argument, "{} has no more than {} arguments", op.name, op.args.len());
        let mut args: Vec<_> = args.iter().map(Value::without_data).collect();
        args.resize(op.args.len(), Value::None);
        for (arg, value) in op.args.iter().zip(&args).filter(|(arg, _)| matches!(arg.ty, Type::Tensor(..))) {
            ensure!(matches!(value, Value::Meta(_) | Value::None), Argument, "{} must be a tensor", arg.name);
        }
        let outputs = outputs.iter().map(Value::without_data).collect();
        Ok(Self { op, site, args, outputs, stream: Stream::current(), precision: Precision::current(), tape: None })
    }

    fn run(&mut self, mut args: Vec<Value>, trainable: &[usize]) -> Result<Vec<Value>> {
        args.resize(self.op.args.len(), Value::None);
        let taped = if self.op.as_calls().is_some() { self.wanted_among(trainable) } else { Vec::new() };
        let mut leaves = Vec::new();
        let items = args.iter_mut().flat_map(Value::items_mut).filter(|item| item.shape().is_some());
        for (place, item) in items.enumerate() {
            match item {
                Value::Meta(meta) => *item = Tensor::placeholder(meta)?.into(),
                Value::Tensor(tensor) if taped.contains(&place) => {
                    *tensor = tensor.clone().requiring_grad()?;
                    leaves.push((place, tensor.clone()));
                }
                _ => {}
            }
        }
        let mut outputs = with_grad(!leaves.is_empty(), || call_for_host(self.op, &mut args, self.site))?;
        self.tape = (!leaves.is_empty()).then(|| Tape::new(leaves, &flattened(&outputs)));
        drop(args);
        for item in outputs.iter_mut().flat_map(Value::items_mut) {
            if let Value::Tensor(tensor) = std::mem::take(item) {
                *item = tensor.into_unshared()?.into();
            }
        }
        self.outputs = outputs.iter().map(Value::without_data).collect();
        Ok(outputs)
    }

    /// Runs part of backward with the precision and the draws that forward had.
    pub(super) fn as_before<R>(&self, body: impl FnOnce() -> R) -> R {
        self.stream.scope(|| self.precision.scope(body))
    }

    /// Each input and then each result, in the order of their places.
    pub(super) fn tensors(&self) -> impl Iterator<Item = (Slot, &Meta)> {
        let args = self.args.iter().enumerate().map(|(arg, value)| (Slot::Arg(arg), value));
        let outputs = self.outputs.iter().enumerate().map(|(output, value)| (Slot::Output(output), value));
        args.chain(outputs).flat_map(|(slot, value)| {
            value
                .items()
                .iter()
                .filter_map(move |item| if let Value::Meta(meta) = item { Some((slot, meta)) } else { None })
        })
    }

    pub(super) fn input_count(&self) -> usize {
        self.tensors().filter(|(slot, _)| matches!(slot, Slot::Arg(_))).count()
    }

    /// Whether a gradient flows through the tensor.
    pub(super) fn has_history(&self, slot: Slot, meta: &Meta) -> bool {
        meta.dtype().is_float()
            && match slot {
                Slot::Arg(arg) => self.op.args[arg].differentiable,
                Slot::Output(at) | Slot::OutputGrad(at) => {
                    !self.op.outputs[at].intermediate && !self.op.outputs[at].detached
                }
            }
    }

    fn wanted_among(&self, trainable: &[usize]) -> Vec<usize> {
        let inputs = self.tensors().take_while(|(slot, _)| matches!(slot, Slot::Arg(_))).enumerate();
        let wanted = inputs.filter(|&(place, (slot, meta))| trainable.contains(&place) && self.has_history(slot, meta));
        wanted.map(|(place, _)| place).collect()
    }

    /// A bit for each argument that has a tensor at one of these places.
    pub(super) fn args_at(&self, places: &[usize]) -> u64 {
        let slots = self.tensors().enumerate().filter(|(place, _)| places.contains(place));
        slots.fold(0, |bits, (_, (slot, _))| if let Slot::Arg(arg) = slot { bits | 1 << arg } else { bits })
    }

    pub(super) fn kept_for(&self, wanted: &[usize]) -> Vec<usize> {
        let args = self.args_at(wanted);
        let is_read = |slot| match &self.op.gradient {
            Some(own) => own.inputs.iter().any(|input| args >> input.arg & 1 == 1 && input.reads.contains(&slot)),
            None => args != 0 && matches!(slot, Slot::Arg(_)),
        };
        self.tensors().enumerate().filter(|&(_, (slot, _))| is_read(slot)).map(|(place, _)| place).collect()
    }

    /// The arguments and then the outputs, with these tensors at their places and shapes at the others.
    pub(super) fn filled(&self, tensors: impl IntoIterator<Item = (usize, Tensor)>) -> Result<Vec<Value>> {
        let mut values = [&self.args[..], &self.outputs].concat();
        let mut items: Vec<_> =
            values.iter_mut().flat_map(Value::items_mut).filter(|it| it.shape().is_some()).collect();
        for (place, tensor) in tensors {
            let absent = || Error::new(ErrorKind::Argument, format_args!("the call has no tensor at place {place}"));
            let item = items.get_mut(place).ok_or_else(absent)?;
            let fits = item.shape_and_dtype() == Some((tensor.shape(), tensor.dtype()));
            ensure!(fits, Shape, "backward was given {:?} in place of {item:?}", tensor.meta());
            **item = tensor.into();
        }
        Ok(values)
    }
}

pub(super) fn flattened(values: &[Value]) -> Vec<Tensor> {
    values.iter().flat_map(Value::items).filter_map(Value::tensor).cloned().collect()
}

/// The same values, with a tensor on the meta device for each shape.
pub(super) fn with_placeholders(values: &[Value]) -> Result<Vec<Value>> {
    let mut values = values.to_vec();
    for item in values.iter_mut().flat_map(Value::items_mut) {
        if let Value::Meta(meta) = item {
            *item = Tensor::placeholder(meta)?.into();
        }
    }
    Ok(values)
}

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}({})", self.0.op.name, crate::op::describe(self.0.op, &self.0.args))
    }
}

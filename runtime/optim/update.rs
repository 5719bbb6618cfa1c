//! One step of one parameter, in two parts: all that can fail, and then the writing.

use std::panic::Location;

use crate::call::call_for_values;
use crate::op::def::{Body, OpDef, Pass};
use crate::op::{Context, Frame, Value, absent_outputs, check, describe, formula};
use crate::param::as_state;
use crate::{Result, Tensor, bail, random};

/// What is left to do once a step can no longer fail.
pub(super) enum Update {
    /// A pointwise formula, which will write over what it replaces.
    InPlace { context: Context, pass: &'static Pass, args: Vec<Value> },
    /// The next value of each tensor, by the place of its argument.
    Computed(Vec<(usize, Tensor)>),
}

impl Update {
    pub(super) fn prepare(op: &'static OpDef, mut args: Vec<Value>) -> Result<Self> {
        let site = Location::caller();
        let checked = check::prepare(op, &mut args).and_then(|(dtype, device)| {
            let context = Context::new(op, site, dtype, device);
            check::requirements(&context, &Frame::forward(&mut args))?;
            Ok((writes_in_place(&context, &mut args)?, context))
        });
        let (pass, mut context) = checked.map_err(|error| error.in_call(op.name, describe(op, &args), site))?;
        let Some(pass) = pass else { return computed(op, &args).map(Self::Computed) };
        if op.random {
            context.key = random::next_key();
        }
        for arg in op.outputs.iter().filter_map(|output| output.replaces) {
            args[arg] = args[arg].without_data();
        }
        Ok(Self::InPlace { context, pass, args })
    }

    /// Whether [`Update::apply`] needs each of its tensors to be alone in its buffer.
    pub(super) fn overwrites(&self) -> bool {
        matches!(self, Self::InPlace { .. })
    }

    /// `state` has the place of each tensor's argument. The weights are the one that it lacks.
    pub(super) fn apply(self, weights: &mut Tensor, state: &mut [(usize, Tensor)]) -> Result<()> {
        match self {
            Self::InPlace { context, pass, mut args } => {
                let (mut weights, mut state) = (Some(weights), Vec::from_iter(state));
                let mut target = |arg: usize| match state.iter().position(|own| own.0 == arg) {
                    Some(at) => Some(&mut state.swap_remove(at).1),
                    None => weights.take_if(|_| context.op.args[arg].name == "param"),
                };
                let mut targets: Vec<_> = context.op.outputs.iter().map(|output| target(output.replaces?)).collect();
                context.scopes().enter(|| formula::run_in_place(&context, pass, &mut args, &mut targets))
            }
            Self::Computed(next) => {
                for (arg, tensor) in next {
                    match state.iter_mut().find(|own| own.0 == arg) {
                        Some((_, own)) => *own = tensor,
                        None => *weights = tensor.with_edge(weights.edge().cloned()),
                    }
                }
                Ok(())
            }
        }
    }
}

/// The op's pass, if it is pointwise and each result has the form of what it replaces.
fn writes_in_place(context: &Context, args: &mut [Value]) -> Result<Option<&'static Pass>> {
    let Body::Formula { reduce: None, pass } = &context.op.body else { return Ok(None) };
    let absent = absent_outputs(context, args)?;
    let mut shapes = args.iter().filter_map(Value::tensor).filter(|it| it.as_number().is_none()).map(Tensor::shape);
    let first = shapes.next();
    let fits = |(at, output): (usize, &crate::op::def::Output)| {
        let dtype = (absent >> at & 1 == 0).then(|| check::output_dtype(context, args, at));
        output
            .replaces
            .is_none_or(|arg| args[arg].tensor().map(Tensor::dtype) == dtype && dtype.is_none_or(|it| it.is_float()))
    };
    let suits = shapes.all(|shape| Some(shape) == first) && context.op.outputs.iter().enumerate().all(fits);
    Ok(suits.then_some(pass))
}

fn computed(op: &'static OpDef, args: &[Value]) -> Result<Vec<(usize, Tensor)>> {
    let mut next = Vec::new();
    for (value, output) in call_for_values(op, &mut args.to_vec())?.into_iter().zip(op.outputs) {
        let Some(arg) = output.replaces else { continue };
        match (value, &args[arg]) {
            (Value::None, Value::None) => {}
            (Value::Tensor(new), Value::Tensor(old)) if (new.meta(), new.device()) == (old.meta(), old.device()) => {
                next.push((arg, as_state(new)?));
            }
            (Value::Tensor(_), Value::None) => {
                let (name, replaced) = (output.name, op.args[arg].name);
                bail!(Argument, "`{}` gave {name}, but {replaced} is absent; start it under `initial`", op.name)
            }
            (new, old) => {
                let (name, replaced) = (output.name, op.args[arg].name);
                bail!(Shape, "`{}` gave {new:?} for {name}, which cannot replace {replaced}: {old:?}", op.name)
            }
        }
    }
    Ok(next)
}

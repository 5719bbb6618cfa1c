//! The one path that every op call takes: it is checked, run, and recorded for autograd and recompute.

pub mod glue;
mod indices;
#[cfg(feature = "cuda")]
mod offline;
mod steps;
mod table;

use std::panic::Location;

pub(crate) use steps::run as run_steps;
pub use table::{Op, OpTable};

use crate::__private::standard;
use crate::autograd::Draft;
use crate::error::Site;
use crate::op::def::{Body, OpDef, OutputDType};
use crate::op::{Context, Frame, Outputs, Record, Value, check, describe, execute};
use crate::{Result, bail, random, recompute, trace};

/// Calls an op with one value for each argument, where [`Value::None`] takes the default.
#[track_caller]
#[inline]
pub fn call(op: &'static OpDef, args: &mut [Value]) -> Result<Outputs> {
    call_at(op, args, Location::caller())
}

fn call_at(op: &'static OpDef, args: &mut [Value], site: Site) -> Result<Outputs> {
    run(op, args, site).map_err(|error| error.in_call(op.name, describe(op, args), site))
}

fn run(op: &'static OpDef, args: &mut [Value], site: Site) -> Result<Outputs> {
    let (dtype, device) = check::prepare(op, args)?;
    let mut context = Context::new(op, site, dtype, device);
    check::requirements(&context, &Frame::forward(args))?;
    if let Body::Invoke(rule) = op.body {
        let stopped = op.args.iter().zip(args.iter_mut()).filter(|(arg, _)| !arg.differentiable);
        for item in stopped.flat_map(|(_, value)| value.items_mut()) {
            if let Value::Tensor(tensor) = item {
                tensor.set_edge(None);
            }
        }
        let outputs = tensors_of(context.scopes().enter(|| rule(&context, &Frame::forward(args)))?)?;
        return in_declared_dtypes(&context, args, outputs);
    }
    if op.random {
        context.key = random::next_key();
    }
    let draft = Draft::new(&mut context, args);
    let entry = recompute::Entry::new(args, || {
        draft.as_ref().map_or_else(|| Record::new(&context, args), |draft| draft.record().clone())
    });
    let mut outputs = trace::span(trace::Kind::Op, op.name, || execute(&mut context, args))?;
    if let Some(entry) = entry {
        entry.finish(args, &outputs)?;
    }
    if let Some(draft) = draft {
        draft.finish(&mut outputs);
    }
    if !op.returns_list() {
        outputs.truncate(op.visible_outputs());
    }
    if let Body::Kernel { infer_meta: Some(_), .. } = op.body {
        return in_declared_dtypes(&context, args, outputs);
    }
    Ok(outputs)
}

/// Brings the results to what `output_dtype` says, for the bodies that otherwise choose their own.
fn in_declared_dtypes(context: &Context, args: &[Value], mut outputs: Outputs) -> Result<Outputs> {
    for (index, tensor) in outputs.iter_mut().enumerate() {
        let output = if context.op.returns_list() { 0 } else { index };
        if context.op.outputs.get(output).is_some_and(|output| !matches!(output.dtype, OutputDType::Shared))
            && let declared = check::output_dtype(context, args, output)
            && tensor.dtype() != declared
        {
            *tensor = call_at(&standard::cast::OP, &mut [(&*tensor).into(), declared.into()], context.site)?.remove(0);
        }
    }
    Ok(outputs)
}

fn tensors_of(value: Value) -> Result<Outputs> {
    let tensor = |item| match item {
        Value::Tensor(tensor) => Ok(tensor),
        other => bail!(Other, "the body gave {other:?} where a tensor was expected"),
    };
    match value {
        Value::List(items) => items.into_iter().map(tensor).collect(),
        single => Ok(smallvec::smallvec![tensor(single)?]),
    }
}

//! The one path that every op call takes: it is checked, run, and recorded for autograd and recompute.

pub mod glue;
mod indices;
#[cfg(feature = "cuda")]
mod offline;
pub mod steps;
mod table;

use std::panic::Location;

pub use table::{Op, OpTable};

use crate::__private::standard;
use crate::autograd::Draft;
use crate::error::Site;
use crate::op::def::{Body, OpDef, OutputDType};
use crate::op::{Context, Frame, Outputs, Record, Results, Value, check, describe, execute};
use crate::{Result, random, recompute, trace};

/// Calls an op with one value for each argument, where [`Value::None`] takes the default.
#[track_caller]
#[inline]
pub fn call(op: &'static OpDef, args: &mut [Value]) -> Result<Outputs> {
    call_at(op, args, Location::caller())
}

fn call_at(op: &'static OpDef, args: &mut [Value], site: Site) -> Result<Outputs> {
    results_at(op, args, site).map(|results| results.tensors)
}

/// As `call`, with one value for each output.
#[track_caller]
pub fn call_for_values(op: &'static OpDef, args: &mut [Value]) -> Result<Vec<Value>> {
    Ok(results_at(op, args, Location::caller())?.into_values(op).into_vec())
}

/// One value for each output, with the intermediates, which the graph of another framework may want.
pub(crate) fn call_for_host(op: &'static OpDef, args: &mut [Value], site: Site) -> Result<Vec<Value>> {
    let results =
        run(op, args, site, Graph::OfHost).map_err(|error| error.in_call(op.name, describe(op, args), site))?;
    Ok(results.grouping.group(op.outputs, results.tensors.into_iter().map(Value::Tensor)).into_vec())
}

#[inline(always)]
fn results_at(op: &'static OpDef, args: &mut [Value], site: Site) -> Result<Results> {
    run(op, args, site, Graph::Ours).map_err(|error| error.in_call(op.name, describe(op, args), site))
}

/// Who keeps what the gradient of a call reads.
#[derive(Clone, Copy, PartialEq)]
enum Graph {
    Ours,
    OfHost,
}

fn run(op: &'static OpDef, args: &mut [Value], site: Site, graph: Graph) -> Result<Results> {
    let (dtype, device) = check::prepare(op, args)?;
    let mut context = Context::new(op, site, dtype, device);
    check::requirements(&context, &Frame::forward(args))?;
    if let Some(rule) = op.as_calls() {
        let stopped = op.args.iter().zip(args.iter_mut()).filter(|(arg, _)| !arg.differentiable);
        for item in stopped.flat_map(|(_, value)| value.items_mut()) {
            if let Value::Tensor(tensor) = item {
                tensor.set_edge(None);
            }
        }
        let results = Results::of(op, context.scopes().enter(|| rule(&context, &Frame::forward(args)))?)?;
        return as_declared(&context, args, results);
    }
    if op.random {
        context.key = random::next_key();
    }
    if let (Graph::OfHost, Some(gradient)) = (graph, &op.gradient) {
        context.wanted = gradient.inputs.iter().fold(0, |wanted, input| wanted | 1 << input.arg);
    }
    let draft = if graph == Graph::Ours { Draft::new(&mut context, args) } else { None };
    let entry = recompute::Entry::new(args, || {
        draft.as_ref().map_or_else(|| Record::new(&context, args), |draft| draft.record().clone())
    });
    let mut results = trace::span(trace::Kind::Op, op.name, || execute(&mut context, args))?;
    if let Some(entry) = entry {
        entry.finish(args, &results)?;
    }
    if let Some(draft) = draft {
        draft.finish(&mut results);
    }
    if graph == Graph::Ours {
        results.tensors.truncate(results.grouping.places(op.visible_outputs() - 1).end);
    }
    match op.body {
        Body::Kernel { infer_meta: Some(_), .. } | Body::Invoke(_) => as_declared(&context, args, results),
        _ => Ok(results),
    }
}

/// Brings the results to what `output_dtype` and `non_differentiable` say, for the bodies that choose their own.
fn as_declared(context: &Context, args: &[Value], mut results: Results) -> Result<Results> {
    for (place, tensor) in results.tensors.iter_mut().enumerate() {
        let output = results.grouping.output_at(place);
        if context.op.outputs[output].detached {
            tensor.set_edge(None);
        }
        if !matches!(context.op.outputs[output].dtype, OutputDType::Shared)
            && let declared = check::output_dtype(context, args, output)
            && tensor.dtype() != declared
        {
            *tensor = call_at(&standard::cast::OP, &mut [(&*tensor).into(), declared.into()], context.site)?.remove(0);
        }
    }
    Ok(results)
}

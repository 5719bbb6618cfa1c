//! Runs the body of an op.

use opforge_kernels::memory::Account;

use super::def::{Body, Cost, Rule};
use super::{Context, Frame, Grouping, Record, Results, Value, check, formula, regions};
use crate::{Device, Meta, Result, Tensor, autograd, bail};

/// Runs an op's body as one call, on checked arguments, and records nothing.
pub(crate) fn execute(context: &mut Context, args: &mut [Value]) -> Result<Results> {
    context.scopes().enter(|| run_body(context, args))
}

fn run_body(context: &mut Context, args: &mut [Value]) -> Result<Results> {
    let (op, absent) = (context.op, absent_outputs(context, args)?);
    let is_wanted =
        |output: usize| absent >> output & 1 == 0 && (!op.outputs[output].intermediate || context.wanted != 0);
    let tensors = match &op.body {
        Body::Formula { reduce, pass } => formula::run_forward(context, reduce.as_ref(), pass, args, is_wanted)?,
        Body::Regions { axes, pass } => regions::run_forward(context, axes, pass, &Frame::forward(args), is_wanted)?,
        Body::Kernel { run, cuda, infer_meta } => {
            if let Some(infer_meta) = infer_meta {
                context.inferred = infer_meta(context, &Frame::forward(args))?;
                if context.device == Device::Meta {
                    return inferred_results(context);
                }
            }
            let run = match context.kernel(*run, *cuda) {
                Some(run) => run,
                None if context.device == Device::Meta => {
                    bail!(Device, "only its kernel knows the shapes of `{}`; give it an `infer_meta`", op.name)
                }
                None => bail!(Device, "`{}` has no CUDA body; name one under `cuda`, or call it on the CPU", op.name),
            };
            let results = run_opaque(context, run, args)?;
            return check::results(context, args, &results).map(|()| results);
        }
        Body::Invoke(run) | Body::Interpreted { run, .. } => return run_opaque(context, *run, args),
    };
    Ok(Results { tensors, grouping: Grouping::without(absent, op.outputs.len()) })
}

fn inferred_results(context: &Context) -> Result<Results> {
    let Some(grouping) = Grouping::of_total(context.op.outputs, context.inferred.len()) else {
        bail!(Device, "with several outputs that are lists or optional, only the kernel can tell them apart")
    };
    let allocate = |meta: &Meta| Tensor::allocate(meta.shape(), meta.dtype(), Account::Activations);
    Ok(Results { tensors: context.inferred.iter().map(allocate).collect::<Result<_>>()?, grouping })
}

fn run_opaque(context: &Context, run: Rule, args: &mut [Value]) -> Result<Results> {
    let mut results = Results::of(context.op, autograd::opaque(context, || run(context, &Frame::forward(args)))?)?;
    results.tensors.iter_mut().for_each(|tensor| tensor.set_edge(None));
    Ok(results)
}

/// A bit for each optional output of a formula that this call lacks.
#[inline]
pub(crate) fn absent_outputs(context: &Context, args: &mut [Value]) -> Result<u64> {
    let mut absent = 0;
    for (at, output) in context.op.outputs.iter().enumerate() {
        if let Some(presence) = output.presence {
            absent |= u64::from(matches!(presence(context, &Frame::forward(args))?, Value::Bool(false))) << at;
        }
    }
    Ok(absent)
}

/// The floating-point operations of a call that gave these results, beyond one pass over its tensors.
pub(crate) fn flops(record: &Record, results: &Results) -> Result<f64> {
    let op = record.op;
    if !matches!((&op.cost, &op.body), (Cost::Flops(_), _) | (_, Body::Regions { .. })) {
        return Ok(0.0);
    }
    let mut outputs = results.grouping.group(op.outputs, results.tensors.iter().map(|it| Value::Meta(it.meta())));
    let (context, mut args) = (record.context(), record.args.clone());
    let frame = Frame::new(&mut args, &mut outputs, &mut []);
    match (&op.cost, &op.body) {
        (Cost::Flops(rule), _) => match rule(&context, &frame)? {
            Value::Int(count) => Ok(count as f64),
            Value::Float(count) => Ok(count),
            other => bail!(Other, "the cost is {other:?}, which is not a number"),
        },
        (_, Body::Regions { axes, pass }) => regions::flops(&context, axes, pass, &frame),
        _ => Ok(0.0),
    }
}

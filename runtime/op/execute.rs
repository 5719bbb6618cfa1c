//! Runs the body of an op.

use smallvec::SmallVec;

use super::def::{Body, Cost};
use super::{Context, Frame, Record, Value, check, formula, regions};
use crate::{Result, Tensor, autograd, bail};

/// The results of a call, with a `Tensor[]` spread out.
pub type Outputs = SmallVec<[Tensor; 2]>;

/// Runs a formula or a kernel on checked arguments, and records nothing.
pub(crate) fn execute(context: &mut Context, args: &mut [Value]) -> Result<Outputs> {
    context.scopes().enter(|| run_body(context, args))
}

fn run_body(context: &mut Context, args: &mut [Value]) -> Result<Outputs> {
    match &context.op.body {
        Body::Formula { reduce, pass } => formula::run_forward(context, reduce.as_ref(), pass, args),
        Body::Regions { axes, pass } => regions::run_forward(context, axes, pass, &Frame::forward(args)),
        Body::Kernel { run, cuda, infer_meta } => {
            let Some(run) = context.kernel(*run, *cuda) else {
                bail!(Device, "`{}` has no CUDA body; name one under `cuda`, or call it on the CPU", context.op.name)
            };
            let frame = Frame::forward(args);
            if let Some(infer_meta) = infer_meta {
                context.inferred = infer_meta(context, &frame)?;
            }
            let mut outputs = autograd::opaque(context, || run(context, &frame))?;
            outputs.iter_mut().for_each(|tensor| tensor.set_edge(None));
            check::results(context, args, &outputs)?;
            Ok(outputs)
        }
        Body::Invoke(_) => unreachable!("an invoke is only the calls that it makes"),
    }
}

/// The floating-point operations of a call that gave these results, beyond one pass over its tensors.
pub(crate) fn flops(record: &Record, outputs: &[Tensor]) -> Result<f64> {
    let op = record.op;
    if !matches!((&op.cost, &op.body), (Cost::Flops(_), _) | (_, Body::Regions { .. })) {
        return Ok(0.0);
    }
    let mut outputs: Vec<Value> = outputs.iter().map(|output| Value::Meta(output.meta())).collect();
    if op.returns_list() {
        outputs = vec![Value::List(outputs)];
    }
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

//! Chooses between a gradient's fused body and its composite rule, and runs it.

use opforge_kernels::Scalar;
use opforge_kernels::memory::Account;

use super::mode::{composite_setting, note_rule};
use super::{RuleKind, is_grad_enabled, opaque};
use crate::call::steps;
use crate::op::def::{Composite, Fused, Gradient};
use crate::op::{Context, Frame, Value, Values, formula, regions};
use crate::{Device, Result, Tensor, bail, ensure, ops};

pub(crate) fn choose(context: &Context, gradient: &Gradient) -> Result<RuleKind> {
    let setting = composite_setting(context.op);
    if is_grad_enabled() {
        let name = gradient.name;
        ensure!(
            gradient.composite.is_some(),
            Autograd,
            "`{name}` has no composite rule, so it has no second derivative\n  \
             help: write one under `composite`, or for a formula remove `composite: false`"
        );
        ensure!(
            setting != Some(false),
            Autograd,
            "`{name}` is opted out of composite mode, so it has no second derivative"
        );
        return Ok(RuleKind::Composite);
    }
    if let Some(Fused::Kernel { run, cuda }) = gradient.fused
        && context.kernel(run, cuda).is_none()
    {
        let name = gradient.name;
        ensure!(gradient.composite.is_some(), Device, "`{name}` has neither a CUDA body nor a composite rule");
        return Ok(RuleKind::Composite);
    }
    let composite = gradient.fused.is_none() || gradient.composite.is_some() && setting == Some(true);
    Ok(if composite { RuleKind::Composite } else { RuleKind::Fused })
}

/// One value for each of the gradient's inputs.
pub(crate) fn run(context: &Context, gradient: &Gradient, kind: RuleKind, frame: &mut Frame) -> Result<Values> {
    note_rule(context.op.name, kind);
    match (kind, &gradient.fused, &gradient.composite) {
        (RuleKind::Fused, Some(Fused::Formula(subsets)), _) => formula::run_backward(context, gradient, subsets, frame),
        (RuleKind::Fused, Some(Fused::Regions(pass)), _) => regions::run_backward(context, gradient, pass, frame),
        (RuleKind::Fused, Some(Fused::Kernel { run, cuda }), _) if let Some(kernel) = context.kernel(*run, *cuda) => {
            opaque(context, || kernel(context, frame)).map(Values::from_vec)
        }
        (_, _, Some(Composite::Steps { steps, results })) => {
            steps::backward(context, steps, results, frame).map(Values::from_vec)
        }
        (_, _, Some(Composite::Function(function))) => function(context, frame).map(Values::from_vec),
        (_, _, Some(Composite::Rules(rules))) => {
            fill_absent_gradients(frame)?;
            let run = |(input, rule): (_, &crate::op::def::Rule)| {
                if context.wants_arg(input) { rule(context, frame) } else { Ok(Value::None) }
            };
            gradient.inputs.iter().map(|input| input.arg).zip(*rules).map(run).collect()
        }
        (_, _, None) => unreachable!("a gradient has at least one body"),
    }
}

/// A rule in YAML has no way to ask, so the gradient of an unused output reaches it as one zero, broadcast.
fn fill_absent_gradients(frame: &mut Frame) -> Result<()> {
    let outputs = frame.outputs.iter().flat_map(Value::items);
    for (gradient, output) in frame.output_grads.iter_mut().flat_map(Value::items_mut).zip(outputs) {
        if let Some((shape, dtype)) =
            output.shape_and_dtype().filter(|(_, dtype)| gradient.is_none() && dtype.is_float())
        {
            let zero = Tensor::filled(&[], dtype, Scalar::Int(0), Account::Activations)?;
            *gradient = zero.restrided(shape, &vec![0; shape.len()], 0)?.into();
        }
    }
    Ok(())
}

/// Brings what a rule gave to the shape and dtype of its input. This is where broadcasting is undone.
pub(crate) fn conform(name: &str, gradient: Value, input: &Value) -> Result<Tensor> {
    let (Value::Tensor(mut gradient), Some((shape, dtype))) = (gradient, input.shape_and_dtype()) else {
        bail!(Autograd, "the gradient of {name} is wanted, but none was returned")
    };
    let (own, device) = (gradient.device(), Device::current());
    ensure!(
        own == device || gradient.as_number().is_some(),
        Device,
        "the gradient of {name} is on {own}, not {device}"
    );
    if !gradient.shape().iter().eq(shape) {
        let summable = opforge_kernels::layout::broadcast_shapes(shape, gradient.shape())
            .is_some_and(|both| both[..] == *gradient.shape());
        ensure!(
            summable,
            Autograd,
            "the gradient of {name} has shape {:?}, which cannot be summed to {shape:?}",
            gradient.shape()
        );
        if gradient.dtype().size() < dtype.size() {
            gradient = ops::cast(gradient, dtype)?;
        }
        gradient = ops::sum_to_size(gradient, shape)?;
    }
    if gradient.dtype() == dtype { Ok(gradient) } else { ops::cast(gradient, dtype) }
}

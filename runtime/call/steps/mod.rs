//! A formula computed by standard ops on whole tensors. That is its composite rule, which can be differentiated in
//! turn, and it is how a formula runs that was never compiled.

mod machine;

use machine::Machine;
use opforge_kernels::Error as Failure;

use crate::op::def::{FaultStep, Slot, Step, StepResult};
use crate::op::{Context, Frame, Value, check};
use crate::{DType, Result, Tensor};

/// The wanted gradients.
pub fn backward(context: &Context, steps: &[Step], results: &[StepResult], frame: &Frame) -> Result<Vec<Value>> {
    let machine = Machine::new(context, frame)?;
    let inputs = || context.op.gradient.iter().flat_map(|gradient| gradient.inputs).map(|input| input.arg);
    let wanted = || inputs().zip(results).map(|(arg, result)| context.wants_arg(arg).then_some((arg, result)));
    let values = evaluate(&machine, steps, wanted().flatten().map(|(_, result)| result.step))?;
    let gradient = |(arg, result): (usize, &StepResult)| {
        let shape = frame.args[arg].shape().unwrap_or_default();
        values[result.step].as_ref().map(|value| machine.shaped(Slot::Arg(arg), shape, result, value))
    };
    wanted().map(|wanted| Ok(wanted.and_then(gradient).transpose()?.into())).collect()
}

/// The outputs, or the first fault.
pub fn forward(
    context: &Context,
    steps: &[Step],
    results: &[StepResult],
    faults: &[FaultStep],
    frame: &Frame,
) -> Result<Vec<Value>> {
    let machine = Machine::new(context, frame)?;
    let faults = || faults.iter().filter(|fault| !fault.only_on_integers || context.dtype.is_integer());
    let roots = results.iter().map(|result| result.step).chain(faults().map(|fault| fault.step));
    let values = evaluate(&machine, steps, roots)?;
    let value = |step: usize| values[step].as_ref().expect("it was a root");
    for fault in faults() {
        let Some(code) = value(fault.step).cast(DType::I64)?.to_vec::<i64>()?.into_iter().find(|&code| code != 0)
        else {
            continue;
        };
        let outside = |axes| Failure::IndexOutOfRange { index: code - i64::from(code > 0), size: machine.count(axes) };
        return Err(fault.position_along.map_or(Failure::DivisionByZero, outside).into());
    }
    let output = |(at, result): (usize, &StepResult)| {
        if let Some(presence) = context.op.outputs[at].presence
            && let Value::Bool(false) = presence(context, frame)?
        {
            return Ok(Value::None);
        }
        let tensor = machine.shaped(Slot::Output(at), &machine.output_shape(at), result, value(result.step))?;
        Ok(tensor.cast(check::output_dtype(context, frame.args, at))?.contiguous()?.into())
    };
    results.iter().enumerate().map(output).collect()
}

/// The last step, which is a bool of attributes and sizes.
pub fn holds(context: &Context, steps: &[Step], frame: &Frame) -> Result<bool> {
    let mut values = evaluate(&Machine::new(context, frame)?, steps, [steps.len() - 1].into_iter())?;
    values.pop().flatten().expect("it was a root").item()
}

/// The value of each root, at its number.
fn evaluate(machine: &Machine, steps: &[Step], roots: impl Iterator<Item = usize>) -> Result<Vec<Option<Tensor>>> {
    // Counting uses skips what no root needs, and frees each value as early as it can be.
    let mut uses = vec![0_usize; steps.len()];
    roots.for_each(|root| uses[root] += 1);
    for (index, step) in steps.iter().enumerate().rev() {
        if uses[index] > 0 {
            step.operands().iter().for_each(|&operand| uses[operand] += 1);
        }
    }
    let mut values = vec![None; steps.len()];
    for (index, step) in steps.iter().enumerate() {
        if uses[index] > 0 {
            let operands = step.operands().iter().filter_map(|&operand| {
                uses[operand] -= 1;
                if uses[operand] == 0 { values[operand].take() } else { values[operand].clone() }
            });
            values[index] = Some(machine.evaluate(step, operands.collect())?);
        }
    }
    Ok(values)
}

impl Step {
    fn operands(&self) -> &[usize] {
        match self {
            Self::Apply(_, operands) | Self::At(_, operands) | Self::Scatter { operands, .. } => operands,
            Self::FloorDiv(operands) | Self::Dot(_, operands) => operands,
            Self::Scan { operands, .. } => operands,
            Self::Detach(operand) | Self::Convert(operand, _) | Self::Reduce { terms: operand, .. } => {
                std::slice::from_ref(operand)
            }
            _ => &[],
        }
    }
}

//! A formula's composite rule: its gradient computed by standard ops, so that it can be differentiated in turn.

mod machine;

use machine::Machine;

use crate::Result;
use crate::op::def::{Gradient, Step, StepResult};
use crate::op::{Context, Frame, Value};

pub(crate) fn run(
    context: &Context,
    gradient: &Gradient,
    steps: &[Step],
    results: &[StepResult],
    frame: &Frame,
) -> Result<Vec<Value>> {
    let machine = Machine::new(context, frame)?;
    let wanted = || {
        gradient
            .inputs
            .iter()
            .zip(results)
            .map(|(input, result)| context.wants_arg(input.arg).then_some((input.arg, result)))
    };

    // Counting uses skips what no wanted gradient needs, and frees each value as early as it can be.
    let mut uses = vec![0_usize; steps.len()];
    wanted().flatten().for_each(|(_, result)| uses[result.step] += 1);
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
    let gradient = |(arg, result): (usize, &StepResult)| {
        values[result.step].as_ref().map(|value| machine.shape_gradient(arg, result, value))
    };
    wanted().map(|wanted| Ok(wanted.and_then(gradient).transpose()?.into())).collect()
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

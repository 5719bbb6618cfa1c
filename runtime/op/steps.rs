//! A formula's composite rule: its gradient computed by standard ops, so that it can be differentiated in turn.

use opforge_kernels::formula::{INDEX, UNIFORM};
use opforge_kernels::layout::Dims;
use opforge_kernels::memory::Account;
use opforge_kernels::{DType, Scalar};

use super::call::call_at;
use super::def::{Gradient, OpDef, Placement, Slot, Step, StepResult};
use super::formula::{compute_dtype, scalar, space_of};
use super::space::Space;
use super::{Context, Frame, Value};
use crate::{Result, Tensor, ops};

pub(crate) fn run(
    context: &Context,
    gradient: &Gradient,
    steps: &[Step],
    results: &[StepResult],
    frame: &Frame,
) -> Result<Vec<Value>> {
    let machine = Machine { context, frame, space: space_of(context, frame)?, dtype: compute_dtype(context, frame) };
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
            Self::Apply(_, operands) => operands,
            Self::Detach(operand) | Self::Reduce(_, operand, _) => std::slice::from_ref(operand),
            _ => &[],
        }
    }
}

/// Every value in it is a bool or of the compute dtype, and broadcasts to the space.
struct Machine<'a> {
    context: &'a Context,
    frame: &'a Frame<'a>,
    space: Space,
    dtype: DType,
}

impl Machine<'_> {
    fn evaluate(&self, step: &Step, operands: Vec<Tensor>) -> Result<Tensor> {
        let dtype = |as_bool| if as_bool { DType::Bool } else { self.dtype };
        let constant = |value, as_bool| Tensor::filled(&[], dtype(as_bool), value, Account::Activations);
        let (space, key) = (&self.space, self.context.key);
        match *step {
            Step::Number(value) => constant(Scalar::Float(value), false),
            Step::Bool(value) => constant(Scalar::Int(value.into()), true),
            Step::Scalar(source, as_bool) => constant(scalar(source, || space.count(), self.frame), as_bool),
            Step::Tensor(slot, as_bool) => match self.frame[slot].tensor() {
                None => constant(Scalar::Int(0), as_bool),
                Some(tensor) if let Some(number) = tensor.as_number() => constant(number, as_bool),
                Some(tensor) => {
                    ops::cast(tensor, dtype(as_bool))?.reshape(&self.aligned_shape(slot, tensor.shape())[..])
                }
            },
            Step::Index => Tensor::generated(&[space.count()], self.dtype, &INDEX, key)?
                .reshape(&space.extent(Placement::Column)[..]),
            Step::Uniform(draw) => {
                Tensor::generated(&space.shape, self.dtype, &UNIFORM, if draw == 0 { key } else { key.fork(draw) })
            }
            Step::Detach(_) => Ok(operands[0].detach()),
            Step::Apply(op, _) => self.call(op, operands.into_iter().map(Value::Tensor).collect()),
            Step::Reduce(_, _, empty) if space.count() == 0 => constant(Scalar::Float(empty), false),
            Step::Reduce(op, ..) => {
                let dims: Vec<i64> = space.dims_of(Placement::Column).map(|dim| dim as i64).collect();
                let whole = operands[0].expand(&space.shape[..])?;
                if dims.is_empty() { Ok(whole) } else { self.call(op, vec![whole.into(), dims.into(), true.into()]) }
            }
        }
    }

    fn call(&self, op: &'static OpDef, mut args: Vec<Value>) -> Result<Tensor> {
        Ok(call_at(op, &mut args, self.context.site)?.swap_remove(0))
    }

    fn aligned_shape(&self, slot: Slot, shape: &[usize]) -> Dims {
        self.space.align(self.context.op.placement(slot), shape, shape, 1)
    }

    /// Sums a gradient over whatever its input was broadcast along.
    fn shape_gradient(&self, arg: usize, result: &StepResult, value: &Tensor) -> Result<Tensor> {
        let shape = self.frame.args[arg].shape().unwrap_or_default();
        let extent = self.space.extent(if result.per_element { Placement::Element } else { Placement::Row });
        value.expand(&extent[..])?.sum_to_size(&self.aligned_shape(Slot::Arg(arg), shape)[..])?.reshape(shape)
    }
}

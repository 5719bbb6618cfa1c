//! Runs an op and its gradients in the several ways that the checks compare.

use crate::autograd::{Backward, Edge, reachable};
use crate::call::call_for_values;
use crate::op::Value;
use crate::op::def::OpDef;
use crate::random::Stream;
use crate::{DType, Result, Tensor, ops, recompute};

/// The same arguments with each float tensor changed. `change` is told whose it is.
pub(super) fn map_floats(
    args: &[Value],
    mut change: impl FnMut(usize, &Tensor) -> Result<Tensor>,
) -> Result<Vec<Value>> {
    map_tensors(args, |arg, tensor| if tensor.dtype().is_float() { change(arg, tensor) } else { Ok(tensor.clone()) })
}

pub(super) fn map_tensors(
    args: &[Value],
    mut change: impl FnMut(usize, &Tensor) -> Result<Tensor>,
) -> Result<Vec<Value>> {
    let mut args = args.to_vec();
    for (arg, value) in args.iter_mut().enumerate() {
        for item in value.items_mut() {
            if let Some(tensor) = item.tensor().filter(|tensor| !tensor.view().is_number) {
                *item = change(arg, tensor)?.into();
            }
        }
    }
    Ok(args)
}

/// The results, with the same random draws each time.
pub(super) fn outputs(op: &'static OpDef, args: &[Value]) -> Result<Vec<Tensor>> {
    Ok(tensors(&values(op, args)?).cloned().collect())
}

fn values(op: &'static OpDef, args: &[Value]) -> Result<Vec<Value>> {
    Stream::new(1).scope(|| call_for_values(op, &mut args.to_vec()))
}

fn tensors<'a>(values: impl IntoIterator<Item = &'a Value>) -> impl Iterator<Item = &'a Tensor> {
    values.into_iter().flat_map(Value::items).filter_map(Value::tensor)
}

pub(super) fn numbers(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.detach().cast(DType::F64)?.to_vec()
}

pub(super) fn is_finite(tensors: &[Tensor]) -> Result<bool> {
    tensors.iter().try_fold(true, |finite, tensor| Ok(finite && numbers(tensor)?.iter().all(|value| value.is_finite())))
}

/// One float tensor among the arguments that takes a gradient.
pub(super) struct Trainable {
    pub(super) name: String,
    pub(super) arg: usize,
    pub(super) item: usize,
}

pub(super) fn inputs(op: &OpDef, args: &[Value]) -> Vec<Trainable> {
    let mut inputs = Vec::new();
    for (arg, value) in args.iter().enumerate().filter(|(arg, _)| op.args[*arg].differentiable) {
        for (item, tensor) in value.items().iter().enumerate() {
            if tensor.tensor().is_some_and(|tensor| tensor.dtype().is_float() && !tensor.view().is_number) {
                let name = op.args[arg].name;
                inputs.push(Trainable {
                    name: if let Value::List(_) = value { format!("{name}[{item}]") } else { name.to_owned() },
                    arg,
                    item,
                });
            }
        }
    }
    inputs
}

impl Trainable {
    pub(super) fn of<'a>(&self, args: &'a [Value]) -> &'a Tensor {
        args[self.arg].items()[self.item].tensor().expect("it was found among such arguments")
    }

    pub(super) fn replace(&self, args: &mut [Value], tensor: Tensor) {
        args[self.arg].items_mut()[self.item] = tensor.into();
    }
}

/// A sum of the float tensors with fixed weights, which are quarters so that every dtype holds them. It leaves out the
/// elements that are not finite, which would hide all others.
fn weighted_sum<'a>(tensors: impl IntoIterator<Item = &'a Tensor>, trainable: &mut Vec<Tensor>) -> Result<Tensor> {
    let mut total = Tensor::scalar(0.0)?;
    for tensor in tensors.into_iter().filter(|tensor| tensor.dtype().is_float()) {
        let draws = Stream::new(2).at(trainable.len() as u64, 0).scope(|| ops::randint(-4, 4, tensor.shape()))?;
        // Wanting the weights' gradients too makes backward read the results.
        let weights = ((draws * 2 + Tensor::scalar(1_i64)?)?.cast(DType::F64)? / 4.0)?.requiring_grad()?;
        let finite = ops::r#where(tensor.isfinite()?, tensor.cast(DType::F64)?, 0.0)?;
        total = (total + (finite * &weights)?.sum()?)?;
        trainable.push(weights);
    }
    Ok(total)
}

/// How to differentiate.
#[derive(Clone, Copy)]
pub(super) struct Method {
    /// A bit for each input that wants a gradient.
    pub(super) trainable: u64,
    /// Differentiate a weighted sum of the gradients instead.
    pub(super) second_order: bool,
    pub(super) recomputed: bool,
}

pub(super) const PLAIN: Method = Method { trainable: u64::MAX, second_order: false, recomputed: false };

pub(super) struct Outcome {
    pub(super) outputs: Vec<Tensor>,
    /// The number that was differentiated.
    pub(super) loss: f64,
    /// For each input; zeros where none arrived, and `None` where none was wanted.
    pub(super) gradients: Vec<Option<Tensor>>,
    /// Whether every gradient on the way claims to be the derivative.
    pub(super) exact: bool,
}

pub(super) fn differentiate(op: &'static OpDef, args: &[Value], method: Method) -> Result<Outcome> {
    let (inputs, mut args) = (inputs(op, args), args.to_vec());
    let is_trainable = |index: usize| method.trainable >> (index % 64) & 1 == 1;
    let mut leaves = Vec::new();
    for (_, input) in inputs.iter().enumerate().filter(|(index, _)| is_trainable(*index)) {
        leaves.push(input.of(&args).clone().requiring_grad()?);
        input.replace(&mut args, leaves[leaves.len() - 1].clone());
    }
    let mut weights = Vec::new();
    let mut forward = |args: &[Value]| -> Result<_> {
        let values = values(op, args)?;
        let differentiable = values.iter().zip(op.outputs).filter(|(_, output)| !output.detached).map(|it| it.0);
        Ok((weighted_sum(tensors(differentiable), &mut weights)?, tensors(&values).cloned().collect()))
    };
    let (mut loss, outputs) = match method.recomputed {
        false => forward(&args)?,
        // The inputs are made inside the region and the results dropped, so that both have to be replayed.
        true => (recompute(|| forward(&map_floats(&args, |_, tensor| tensor * 1.0)?))?.0, Vec::new()),
    };
    let roots =
        loss.edge().into_iter().filter_map(|edge| if let Edge::Node(node, _) = edge { Some(node) } else { None });
    let exact = !op.detaches
        && reachable(roots).iter().all(|node| node.record.op.gradient.as_ref().is_some_and(|gradient| gradient.exact));

    let gradients_of = |backward: Backward, weights: &[Tensor]| -> Result<Vec<Tensor>> {
        let gradients = backward.gradients(leaves.iter().chain(weights))?;
        leaves.iter().zip(gradients).map(|(leaf, gradient)| gradient.map_or_else(|| leaf.zeros_like(), Ok)).collect()
    };
    if method.second_order {
        loss = weighted_sum(&gradients_of(Backward::new().root(&loss).create_graph(), &[])?, &mut weights)?;
    }
    let mut gradients = gradients_of(Backward::new().root(&loss), &weights)?.into_iter();
    let gradients = (0..inputs.len()).map(|index| is_trainable(index).then(|| gradients.next()).flatten()).collect();
    Ok(Outcome { outputs, loss: loss.item()?, gradients, exact })
}

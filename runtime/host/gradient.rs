//! The gradient of a call as a function of tensors, which has a gradient in turn.

use super::call::{Call, Facts, flattened, with_placeholders};
use crate::autograd::{Backward, Root, is_grad_enabled, no_grad, rule, with_grad};
use crate::call::call_for_host;
use crate::dynamic::Value;
use crate::error::catching_panics;
use crate::op::def::{self, Slot};
use crate::op::{Context, Frame, describe, prepare};
use crate::{ErrorKind, Result, Tensor, bail, ensure, ops, random};

/// A derivative of a [`Call`], of any order.
#[derive(Clone, Debug)]
pub struct Gradient {
    call: Call,
    /// Each differentiates the function before it.
    orders: Vec<Order>,
}

#[derive(Clone, Debug)]
struct Order {
    wanted: Vec<usize>,
    given: Vec<usize>,
}

impl Gradient {
    pub(super) fn of(call: Call, wanted: &[usize], given: &[usize]) -> Self {
        Self { call, orders: Vec::new() }.gradient(wanted, given)
    }

    /// The gradients of this function's `wanted` inputs, as a function of all its inputs and then of the gradients of
    /// its `given` results.
    #[must_use]
    pub fn gradient(&self, wanted: &[usize], given: &[usize]) -> Self {
        let mut next = self.clone();
        next.orders.push(Order { wanted: wanted.to_vec(), given: given.to_vec() });
        next
    }

    /// One tensor for each wanted input, with its shape and dtype.
    pub fn run(&self, tensors: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let facts = &self.call.0;
        catching_panics(ErrorKind::Other, || {
            let gradients = facts.as_before(|| no_grad(|| differentiate(facts, &self.orders, tensors)))?;
            gradients.into_iter().map(Tensor::into_unshared).collect()
        })
    }
}

fn differentiate(facts: &Facts, orders: &[Order], mut inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let (Order { wanted, given }, lower) = orders.split_last().expect("a gradient has an order");
    ensure!((1..=inputs.len()).contains(&given.len()), Argument, "backward needs the gradient of a result");
    let seeds: Vec<_> = given.iter().copied().zip(inputs.split_off(inputs.len() - given.len())).collect();
    if !lower.is_empty() {
        return Tape::record(inputs, wanted, |inputs| differentiate(facts, lower, inputs))?.pull_back(wanted, seeds);
    }
    let kept = facts.kept_for(wanted);
    ensure!(inputs.len() == kept.len(), Argument, "backward needs {} kept tensors, not {}", kept.len(), inputs.len());
    if let Some(gradient) = &facts.op.gradient {
        let blame = |error: crate::Error| error.in_call(gradient.name, describe(facts.op, &facts.args), facts.site);
        return by_rule(facts, gradient, wanted, kept.into_iter().zip(inputs).collect(), seeds).map_err(blame);
    }
    // A tape's leaves are not the ones that a higher order differentiates by.
    if let Some(tape) = facts.tape.as_ref().filter(|tape| !is_grad_enabled() && tape.covers(wanted)) {
        return tape.pull_back(wanted, seeds);
    }
    let again = |inputs: Vec<Tensor>| {
        let mut args = facts.filled(inputs.into_iter().enumerate())?;
        Ok(flattened(&call_for_host(facts.op, &mut args[..facts.args.len()], facts.site)?))
    };
    Tape::record(inputs, wanted, again)?.pull_back(wanted, seeds)
}

/// Runs the op's own gradient, as a node of our graph would.
fn by_rule(
    facts: &Facts,
    gradient: &def::Gradient,
    wanted: &[usize],
    mut kept: Vec<(usize, Tensor)>,
    seeds: Vec<(usize, Tensor)>,
) -> Result<Vec<Tensor>> {
    let (op, device, tensors) = (facts.op, seeds[0].1.device(), facts.tensors().collect::<Vec<_>>());
    for own in kept.iter().chain(&seeds).map(|(_, tensor)| tensor.device()) {
        ensure!(own == device, Device, "backward on {device} was given a tensor on {own}");
    }
    for (place, tensor) in &mut kept {
        if !facts.has_history(tensors[*place].0, tensors[*place].1) {
            tensor.set_edge(None);
        }
    }
    // That finds the defaults and the dtype again, and leaves a placeholder for each tensor.
    let mut args = with_placeholders(&facts.args)?;
    let (dtype, _) = prepare(op, &mut args)?;
    let mut values = facts.filled(kept)?;
    let (given, outputs) = values.split_at_mut(args.len());
    for (arg, given) in
        args.iter_mut().zip(given).filter(|(_, given)| given.items().iter().any(|it| it.shape().is_some()))
    {
        *arg = std::mem::take(given);
    }
    let first_result = facts.input_count();
    let mut output_grads =
        facts.filled(seeds.into_iter().map(|(at, seed)| (first_result + at, seed)))?.split_off(args.len());
    output_grads
        .iter_mut()
        .flat_map(Value::items_mut)
        .filter(|it| it.tensor().is_none())
        .for_each(|it| *it = Value::None);

    let mut context = Context::new(op, facts.site, dtype, device);
    context.wanted = facts.args_at(wanted);
    if op.random {
        context.key = random::next_key();
    }
    context.scopes().enter(|| {
        let kind = rule::choose(&context, gradient)?;
        let mut results = rule::run(&context, gradient, kind, &mut Frame::new(&mut args, outputs, &mut output_grads))?;
        let conformed = wanted.iter().map(|&place| {
            let slot = tensors.get(place).map(|(slot, _)| *slot);
            let Some(at) = gradient.inputs.iter().position(|input| Some(Slot::Arg(input.arg)) == slot) else {
                bail!(Argument, "the tensor at place {place} takes no gradient")
            };
            let (arg, item) =
                (gradient.inputs[at].arg, tensors[..place].iter().filter(|it| Some(it.0) == slot).count());
            let result = results[at].items_mut().get_mut(item).map(std::mem::take).unwrap_or_default();
            rule::conform(op.args[arg].name, result, &facts.args[arg].items()[item])
        });
        conformed.collect()
    })
}

/// A graph of ours, from some of a function's inputs to its results.
pub(super) struct Tape {
    /// With their places.
    leaves: Vec<(usize, Tensor)>,
    roots: Vec<Root>,
}

impl Tape {
    pub(super) fn new(leaves: Vec<(usize, Tensor)>, results: &[Tensor]) -> Self {
        Self { leaves, roots: results.iter().map(Root::of).collect() }
    }

    fn record(
        mut inputs: Vec<Tensor>,
        wanted: &[usize],
        function: impl FnOnce(Vec<Tensor>) -> Result<Vec<Tensor>>,
    ) -> Result<Self> {
        let mut leaves = Vec::new();
        for (place, input) in inputs.iter_mut().enumerate().filter(|(place, _)| wanted.contains(place)) {
            // One that has an edge is a leaf of a higher order's tape.
            if !input.requires_grad() {
                *input = input.clone().requiring_grad()?;
            }
            leaves.push((place, input.clone()));
        }
        Ok(Self::new(leaves, &with_grad(true, || function(inputs))?))
    }

    fn leaf(&self, place: usize) -> Option<&Tensor> {
        self.leaves.iter().find(|(own, _)| *own == place).map(|(_, leaf)| leaf)
    }

    fn covers(&self, wanted: &[usize]) -> bool {
        wanted.iter().all(|&place| self.leaf(place).is_some())
    }

    fn pull_back(&self, wanted: &[usize], seeds: Vec<(usize, Tensor)>) -> Result<Vec<Tensor>> {
        let Some(leaves) = wanted.iter().map(|&place| self.leaf(place)).collect::<Option<Vec<_>>>() else {
            bail!(Argument, "not all of the places {wanted:?} have an input")
        };
        let mut backward =
            if is_grad_enabled() { Backward::new().create_graph() } else { Backward::new().keep_graph() };
        for (at, seed) in seeds {
            let Some(root) = self.roots.get(at) else { bail!(Argument, "there is no result {at}") };
            backward = backward.seeded_root(root.clone(), &seed)?;
        }
        let zeros = |leaf: &Tensor| leaf.device().scope(|| ops::zeros(leaf.shape(), leaf.dtype()));
        let gradients = backward.gradients(leaves.iter().copied())?.into_iter().zip(leaves);
        gradients.map(|(gradient, leaf)| gradient.map_or_else(|| zeros(leaf), Ok)).collect()
    }
}

//! `backward: auto`: reverse-mode differentiation of a formula's graph.

use std::collections::{HashMap, HashSet};

use super::{guard, reads};
use crate::check::gradient_template;
use crate::ir::{AxisSet, Graph, Id, Inlined, Node, Primitive as P, Reduction, Subscripts, Ty};
use crate::model::{Signature, Slot};

/// A gradient that counts only where its guard holds. Elsewhere it may be anything, a NaN included.
#[derive(Clone, Copy)]
struct Guarded {
    guard: Id,
    value: Id,
}

/// The gradient of each differentiable argument.
pub(super) fn gradients(graph: &mut Graph, signature: &Signature, outputs: &[Id], output_axes: &[AxisSet]) -> Vec<Id> {
    let nodes = graph.reachable(outputs.iter().copied());
    let input_of = |graph: &Graph, id: Id| match graph[id] {
        Node::Read { slot: Slot::Arg(arg), .. } if signature.args[arg].differentiable => Some(arg),
        _ => None,
    };
    let active = active_nodes(graph, &nodes, |id| input_of(graph, id).is_some());

    let mut arrived = HashMap::<Id, Guarded>::new();
    let seeded: Vec<usize> =
        (0..outputs.len()).filter(|&output| signature.outputs[output].is_differentiable()).collect();
    for &output in seeded.iter().filter(|&&output| active.contains(&outputs[output])) {
        let value =
            graph.intern(Node::Read { slot: Slot::OutputGrad(output), axes: output_axes[output], ty: Ty::Number });
        let guard = if seeded.len() == 1 { guard::always(graph) } else { graph.intern(Node::GradPresent(output)) };
        send(graph, &mut arrived, outputs[output], output_axes[output], Guarded { guard, value });
    }

    let mut found = HashMap::new();
    for &id in nodes.iter().rev() {
        let Some(incoming) = arrived.remove(&id) else { continue };
        if let Some(arg) = input_of(graph, id) {
            found.insert(arg, guard::or_zero(graph, incoming.guard, incoming.value));
        }
        for (position, operand) in graph[id].operands().to_vec().into_iter().enumerate() {
            if active.contains(&operand)
                && let Some((domain, gradient)) = to_operand(graph, id, position, incoming)
            {
                send(graph, &mut arrived, operand, domain, gradient);
            }
        }
    }
    signature.differentiable_args().map(|arg| found.get(&arg).copied().unwrap_or_else(|| graph.number(0.0))).collect()
}

/// The nodes through which a gradient can reach an input.
pub(super) fn active_nodes(graph: &Graph, nodes: &[Id], is_input: impl Fn(Id) -> bool) -> HashSet<Id> {
    let mut active = HashSet::new();
    for &id in nodes {
        let has_active = || graph[id].operands().iter().any(|operand| active.contains(operand));
        let is_active = match &graph[id] {
            Node::Apply(primitive, _) => {
                (*primitive == P::Select || !primitive.info().gradients.is_empty()) && has_active()
            }
            Node::Inlined(call, operands) => {
                call.gradient.gradients.iter().any(|it| active.contains(&operands[it.operand]))
            }
            Node::Reduce(..) | Node::At(..) | Node::Scatter { .. } => has_active(),
            _ => is_input(id),
        };
        if is_active {
            active.insert(id);
        }
    }
    active
}

/// Adds to a node's gradient one that stands for a term at each place along the axes of `domain`.
fn send(graph: &mut Graph, arrived: &mut HashMap<Id, Guarded>, to: Id, domain: AxisSet, mut gradient: Guarded) {
    let repeated = domain - graph.axes(to);
    if !repeated.is_empty() {
        let varies = graph.axes(gradient.guard).meets(repeated);
        let terms = if varies { guard::or_zero(graph, gradient.guard, gradient.value) } else { gradient.value };
        gradient = Guarded {
            guard: guard::within(graph, gradient.guard, graph.axes(to)),
            value: graph.intern(Node::Reduce(Reduction::Sum, repeated, terms)),
        };
    }
    if let Some(earlier) = arrived.get(&to) {
        let guard = graph.build(P::Or, &[earlier.guard, gradient.guard]);
        let terms = [*earlier, gradient]
            .map(|term| if term.guard == guard { term.value } else { guard::or_zero(graph, term.guard, term.value) });
        gradient = Guarded { guard, value: graph.build(P::Add, &terms) };
    }
    arrived.insert(to, gradient);
}

/// The gradient of one operand of a node, given the node's own, and the axes along which it has terms.
fn to_operand(graph: &mut Graph, node: Id, position: usize, incoming: Guarded) -> Option<(AxisSet, Guarded)> {
    match graph[node].clone() {
        Node::At(axes, operands) => Some((graph.axes(operands[0]) | axes, to_source(graph, node, incoming))),
        Node::Inlined(call, operands) => {
            let own = call.gradient.gradients.iter().find(|gradient| gradient.operand == position)?;
            // The callee's reductions would mix in what counts for nothing.
            let mixes = graph.axes(incoming.guard).meets(call.row);
            let seed = if mixes { guard::or_zero(graph, incoming.guard, incoming.value) } else { incoming.value };
            let guard = guard::within(graph, incoming.guard, graph.axes(incoming.guard) - call.row);
            let domain = if own.is_per_row { graph.axes(node) - call.row } else { graph.axes(node) | call.row };
            Some((domain, Guarded { guard, value: through_call(graph, &call, &operands, own.value, seed) }))
        }
        _ => {
            let guard = guard::of_operand(graph, node, position, incoming.guard);
            Some((graph.domain(node), Guarded { guard, value: pull_back(graph, node, position, incoming.value) }))
        }
    }
}

/// One of a callee's written gradients, given that of the output in question.
pub(super) fn through_call(graph: &mut Graph, call: &Inlined, operands: &[Id], gradient: Id, seed: Id) -> Id {
    let written = &call.gradient;
    graph.copy_from(&written.graph, &[gradient], call.row, |graph, id| match written.graph[id].slot() {
        Some(Slot::OutputGrad(output)) => Some(if output == call.output { seed } else { graph.number(0.0) }),
        _ => written.leaves.iter().position(|&leaf| leaf == id).map(|leaf| operands[1 + leaf]),
    })[0]
}

/// The gradient of what an `At` reads.
fn to_source(graph: &mut Graph, at: Id, incoming: Guarded) -> Guarded {
    let terms = guard::or_zero(graph, incoming.guard, incoming.value);
    let mut source = graph[at].operands()[0];
    while let Node::At(_, operands) = &graph[source] {
        source = operands[0];
    }
    // A place that is not read gets a zero, which only arithmetic beneath could turn into a NaN.
    let is_tensor = matches!(graph[source], Node::Read { .. });
    let guard = if is_tensor { guard::always(graph) } else { guard::of_source(graph, at, incoming.guard) };
    Guarded { guard, value: shifted_back(graph, at, terms).unwrap_or_else(|| guard::scatter_back(graph, at, terms)) }
}

/// The transpose of a shift is the opposite shift, which needs no sum and so lets every thread write a part.
fn shifted_back(graph: &mut Graph, at: Id, terms: Id) -> Option<Id> {
    let (mut opposite, mut bounded) = (Subscripts::new(), Subscripts::new());
    for (axis, position) in graph.subscripts(at) {
        let (own, form) = (AxisSet::of(axis), graph.linear(axis, position)?);
        let &[(axes, step)] = &form.steps[..] else { return None };
        let here = graph.intern(Node::Position(own));
        let back = match graph[step] {
            Node::Whole(1) if axes == own => graph.build(P::Sub, &[here, form.start]),
            Node::Whole(-1) if axes == own => graph.build(P::Sub, &[form.start, here]),
            _ => return None,
        };
        let count = graph.count(own);
        opposite.push((axis, if form.wraps { graph.build(P::Remainder, &[back, count]) } else { back }));
        bounded.extend((!form.wraps).then_some((axis, back)));
    }
    let axes: AxisSet = opposite.iter().map(|it| it.0).collect();
    if !reads::is_cheap(graph, terms, axes) || !graph.axes(graph[at].operands()[0]).covers(axes) {
        return None;
    }
    let (inside, value) = (graph.inside(&bounded), graph.read_at(terms, &opposite));
    Some(guard::or_zero(graph, inside, value))
}

fn pull_back(graph: &mut Graph, node: Id, position: usize, gradient: Id) -> Id {
    match graph[node].clone() {
        Node::Apply(primitive, operands) if primitive != P::Select => {
            let (template, root) = gradient_template(primitive.info().gradients[position]);
            graph.copy_from(&template, &[root], AxisSet::EMPTY, |_, id| match template[id].slot()? {
                Slot::Arg(operand) => Some(operands[operand]),
                Slot::Output(_) => Some(node),
                Slot::OutputGrad(_) => Some(gradient),
            })[0]
        }
        // Ties share the gradient evenly.
        Node::Reduce(Reduction::Max | Reduction::Min, over, operand) => {
            let (is_extreme, one) = (graph.build(P::Eq, &[operand, node]), graph.number(1.0));
            let marks = guard::or_zero(graph, is_extreme, one);
            let ties = graph.intern(Node::Reduce(Reduction::Sum, over, marks));
            let share = graph.build(P::Div, &[gradient, ties]);
            guard::or_zero(graph, is_extreme, share)
        }
        _ => gradient,
    }
}

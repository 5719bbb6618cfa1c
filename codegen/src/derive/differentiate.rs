//! `backward: auto`: reverse-mode differentiation of a formula's graph.

use std::collections::{HashMap, HashSet};

use super::{guard, reads, transposes};
use crate::check::gradient_template;
use crate::ir::{AxisSet, Graph, Id, Inlined, Node, Primitive as P, Reduction, Row, Subscripts, Ty};
use crate::model::{Signature, Slot};

/// A gradient that counts only where its guard holds. Elsewhere it may be anything, a NaN included.
#[derive(Clone, Copy)]
pub(super) struct Guarded {
    pub(super) guard: Id,
    pub(super) value: Id,
}

/// The gradient of each differentiable argument.
pub(super) fn gradients(
    graph: &mut Graph,
    signature: &Signature,
    outputs: &[Id],
    output_axes: &[AxisSet],
    visible: Option<Id>,
) -> Vec<Id> {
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
            found.insert(arg, graph.or_zero(incoming.guard, incoming.value));
        }
        for (position, operand) in graph[id].operands().to_vec().into_iter().enumerate() {
            if active.contains(&operand)
                && let Some((domain, gradient)) = to_operand(graph, id, position, incoming, visible)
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
            node if node.gathers() || matches!(node, Node::At(..)) => has_active(),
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
        let terms = if varies { graph.or_zero(gradient.guard, gradient.value) } else { gradient.value };
        gradient = Guarded {
            guard: guard::within(graph, gradient.guard, graph.axes(to)),
            value: graph.intern(Node::Reduce(Reduction::Sum, repeated, terms)),
        };
    }
    if let Some(earlier) = arrived.get(&to) {
        let guard = graph.build(P::Or, &[earlier.guard, gradient.guard]);
        let terms = [*earlier, gradient]
            .map(|term| if term.guard == guard { term.value } else { graph.or_zero(term.guard, term.value) });
        gradient = Guarded { guard, value: graph.build(P::Add, &terms) };
    }
    arrived.insert(to, gradient);
}

/// The gradient of one operand of a node, given the node's own, and the axes along which it has terms.
fn to_operand(
    graph: &mut Graph,
    node: Id,
    position: usize,
    incoming: Guarded,
    visible: Option<Id>,
) -> Option<(AxisSet, Guarded)> {
    match graph[node].clone() {
        Node::At(axes, operands) => Some((graph.axes(operands[0]) | axes, to_source(graph, node, incoming))),
        Node::Dot(_, operands) => {
            Some((graph.axes(operands[position]), transposes::of_dot(graph, node, position, incoming)))
        }
        Node::Scan(way, _) => {
            let lacking = if position == 2 { AxisSet::of(way.axis) } else { AxisSet::EMPTY };
            Some((graph.axes(node) - lacking, transposes::of_scan(graph, node, way, position, incoming)))
        }
        Node::Inlined(call, operands) => {
            let own = call.gradient.gradients.iter().find(|gradient| gradient.operand == position)?;
            // The callee's reductions would mix in what counts for nothing.
            let mixes = graph.axes(incoming.guard).meets(call.row);
            let seed = if mixes { graph.or_zero(incoming.guard, incoming.value) } else { incoming.value };
            let guard = guard_of_call(graph, call.row(&operands), incoming.guard, own.is_per_row);
            let domain = if own.is_per_row { graph.axes(node) - call.row } else { graph.axes(node) | call.row };
            Some((domain, Guarded { guard, value: through_call(graph, &call, &operands, own.value, seed) }))
        }
        _ => {
            let guard = guard::of_operand(graph, node, position, incoming.guard);
            Some((
                graph.domain(node),
                Guarded { guard, value: pull_back(graph, node, position, incoming.value, visible) },
            ))
        }
    }
}

/// Where a callee's gradient counts: all along each row in which its result is used, but for what is hidden.
fn guard_of_call(graph: &mut Graph, row: Row, used: Id, is_per_row: bool) -> Id {
    let Some(visible) = row.visible.filter(|_| !is_per_row) else {
        return guard::within(graph, used, graph.axes(used) - row.axes);
    };
    let (mut others, implied) = (guard::conditions(graph, used), guard::conditions(graph, visible));
    others.retain(|condition| !implied.contains(condition));
    let others = guard::all(graph, &others);
    let used = if graph.axes(others).meets(row.axes) { graph.build(P::And, &[others, visible]) } else { others };
    let row_is_used = guard::within(graph, used, graph.axes(used) - row.axes);
    graph.build(P::And, &[row_is_used, visible])
}

/// One of a callee's written gradients, given that of the output in question.
pub(super) fn through_call(graph: &mut Graph, call: &Inlined, operands: &[Id], gradient: Id, seed: Id) -> Id {
    let written = &call.gradient;
    graph.copy_from(&written.graph, &[gradient], call.row(operands), |graph, id| match written.graph[id].slot() {
        Some(Slot::OutputGrad(output)) => Some(if output == call.output { seed } else { graph.number(0.0) }),
        _ => written.leaves.iter().position(|&leaf| leaf == id).map(|leaf| operands[1 + leaf]),
    })[0]
}

/// The gradient of what an `At` reads.
fn to_source(graph: &mut Graph, at: Id, incoming: Guarded) -> Guarded {
    let terms = graph.or_zero(incoming.guard, incoming.value);
    // A place that is not read gets a zero, which only arithmetic beneath could turn into a NaN.
    let is_tensor = guard::is_tensor(graph, at);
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
    Some(graph.or_zero(inside, value))
}

fn pull_back(graph: &mut Graph, node: Id, position: usize, gradient: Id, visible: Option<Id>) -> Id {
    match graph[node].clone() {
        Node::Apply(primitive, operands) if primitive != P::Select => {
            let (template, root) = gradient_template(primitive.info().gradients[position]);
            graph.copy_from(&template, &[root], Row::default(), |_, id| match template[id].slot()? {
                Slot::Arg(operand) => Some(operands[operand]),
                Slot::Output(_) => Some(node),
                Slot::OutputGrad(_) => Some(gradient),
            })[0]
        }
        // Ties share the gradient evenly.
        Node::Reduce(Reduction::Max | Reduction::Min, over, operand) => {
            let (mut is_extreme, one) = (graph.build(P::Eq, &[operand, node]), graph.number(1.0));
            if let Node::Apply(P::Select, choice) = &graph[operand]
                && Some(choice[0]) == visible
            {
                is_extreme = graph.build(P::And, &[choice[0], is_extreme]);
            }
            let marks = graph.or_zero(is_extreme, one);
            let ties = graph.intern(Node::Reduce(Reduction::Sum, over, marks));
            let share = graph.build(P::Div, &[gradient, ties]);
            graph.or_zero(is_extreme, share)
        }
        _ => gradient,
    }
}

//! `backward: auto`: reverse-mode differentiation of a formula's graph.

use std::collections::{HashMap, HashSet};

use super::guard;
use super::simplify::Rewrite;
use crate::check::gradient_template;
use crate::formula::{Graph, Id, Level, Node, Primitive as P, Reduction, Ty};
use crate::model::{Signature, Slot};

/// A gradient that counts only where its guard holds. Elsewhere it may be anything, a NaN included.
#[derive(Clone, Copy)]
struct Guarded {
    guard: Id,
    value: Id,
}

/// The gradient of each differentiable argument.
pub(super) fn gradients(graph: &mut Graph, signature: &Signature, outputs: &[Id], levels: &[Level]) -> Vec<Id> {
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
        let value = graph.intern(Node::Read { slot: Slot::OutputGrad(output), level: levels[output], ty: Ty::Number });
        let guard = if seeded.len() == 1 { guard::always(graph) } else { graph.intern(Node::GradPresent(output)) };
        send(graph, &mut arrived, outputs[output], levels[output], Guarded { guard, value });
    }

    let mut found = HashMap::new();
    for &id in nodes.iter().rev() {
        let Some(incoming) = arrived.remove(&id) else { continue };
        if let Some(arg) = input_of(graph, id) {
            found.insert(arg, guard::or_zero(graph, incoming.guard, incoming.value));
        }
        for (position, operand) in graph[id].operands().to_vec().into_iter().enumerate() {
            if active.contains(&operand) {
                let guard = guard::of_operand(graph, id, position, incoming.guard);
                let value = pull_back(graph, id, position, incoming.value);
                let level = if let Node::Reduce(..) = graph[id] { Level::Element } else { graph.level(id) };
                send(graph, &mut arrived, operand, level, Guarded { guard, value });
            }
        }
    }
    signature.differentiable_args().map(|arg| found.get(&arg).copied().unwrap_or_else(|| graph.number(0.0))).collect()
}

/// The nodes through which a gradient can reach an input.
pub(super) fn active_nodes(graph: &Graph, nodes: &[Id], is_input: impl Fn(Id) -> bool) -> HashSet<Id> {
    let mut active = HashSet::new();
    for &id in nodes {
        let passes = match &graph[id] {
            Node::Apply(primitive, _) => *primitive == P::Select || !primitive.info().gradients.is_empty(),
            node => matches!(node, Node::Reduce(..)),
        };
        if is_input(id) || passes && graph[id].operands().iter().any(|operand| active.contains(operand)) {
            active.insert(id);
        }
    }
    active
}

/// Adds to a node's gradient one that stands for a value at each row or element, as `level` says.
fn send(graph: &mut Graph, arrived: &mut HashMap<Id, Guarded>, to: Id, level: Level, mut gradient: Guarded) {
    if level > graph.level(to) {
        let per_element = graph.level(gradient.guard) == Level::Element;
        let terms = if per_element { guard::or_zero(graph, gradient.guard, gradient.value) } else { gradient.value };
        gradient = Guarded {
            guard: guard::for_row(graph, gradient.guard),
            value: graph.intern(Node::Reduce(Reduction::Sum, terms)),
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

/// The gradient of one operand of a node, given the node's own.
fn pull_back(graph: &mut Graph, node: Id, position: usize, gradient: Id) -> Id {
    match graph[node].clone() {
        Node::Apply(primitive, operands) if primitive != P::Select => {
            let template = gradient_template(primitive.info().gradients[position]);
            let (source, root) = (&template.0, template.1);
            let mut copies = HashMap::new();
            for id in source.reachable([root]) {
                let copy = match source[id] {
                    Node::Read { slot: Slot::Arg(operand), .. } => operands[operand],
                    Node::Read { slot: Slot::Output(_), .. } => node,
                    Node::Read { slot: Slot::OutputGrad(_), .. } => gradient,
                    ref other => graph.simplified(other.map_operands(|operand| copies[&operand])),
                };
                copies.insert(id, copy);
            }
            copies[&root]
        }
        // Ties share the gradient evenly.
        Node::Reduce(Reduction::Max | Reduction::Min, operand) => {
            let (is_extreme, one) = (graph.build(P::Eq, &[operand, node]), graph.number(1.0));
            let marks = guard::or_zero(graph, is_extreme, one);
            let ties = graph.intern(Node::Reduce(Reduction::Sum, marks));
            let share = graph.build(P::Div, &[gradient, ties]);
            guard::or_zero(graph, is_extreme, share)
        }
        _ => gradient,
    }
}

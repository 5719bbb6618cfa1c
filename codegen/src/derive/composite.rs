//! A formula's gradients in a form that is safe to differentiate op by op.

use std::collections::HashMap;

use super::Derived;
use super::differentiate::active_nodes;
use super::guard::{self, Emptiness};
use super::wholes;
use crate::ir::{AxisSet, Graph, Id, Node, Primitive as P, Ty};
use crate::model::{Op, Slot};

/// The gradients with intermediates computed from the inputs, and every branch masked.
pub fn composite_rule(op: &Op, derived: &Derived, gradients: &[Id]) -> (Graph, Vec<Id>) {
    let mut graph = derived.graph.clone();
    // Reading an output that has no history would leave terms out of the second derivative.
    let roots = graph.rewrite(gradients, |graph, id| match graph[id] {
        Node::Read { slot: Slot::Output(output), .. } if !op.signature.outputs[output].has_history() => {
            Some(derived.outputs[output])
        }
        _ => None,
    });
    let roots = mask_branches(&mut graph, op, &roots);
    let roots = wholes::settle(&mut graph, &roots, wholes::Overflow::of(op));
    let roots = graph.rebuild(&roots, |graph, _, node| match node {
        // The standard ops refuse a zero divisor even where the result is not used.
        Node::Apply(primitive @ (P::Remainder | P::FloorDiv), operands) if graph.ty(operands[1]) == Ty::Whole => {
            let [zero, one] = [0, 1].map(|whole| graph.whole(whole));
            let is_zero = graph.build(P::Eq, &[operands[1], zero]);
            let divisor = graph.build(P::Select, &[is_zero, one, operands[1]]);
            graph.build(primitive, &[operands[0], divisor])
        }
        Node::Dot(over, operands) => graph.dot_with_zeros(over, &operands),
        other => graph.intern(other),
    });
    (graph, roots)
}

/// `where` sends a zero into the untaken branch, which an infinity there turns into a NaN. So each value that enters a
/// branch goes through `where(guard, v, detach(v))`, which changes nothing but stops that NaN on its way back out.
fn mask_branches(graph: &mut Graph, op: &Op, roots: &[Id]) -> Vec<Id> {
    let nodes = graph.reachable(roots.iter().copied());
    let active = active_nodes(graph, &nodes, |id| match graph[id] {
        Node::Read { slot: Slot::Arg(arg), .. } => op.signature.args[arg].differentiable,
        Node::Read { ty, .. } => ty == Ty::Number,
        _ => false,
    });
    let used: Vec<_> = roots.iter().map(|&root| (root, AxisSet::EMPTY)).collect();
    let guards = guard::of_nodes(graph, &used, Emptiness::Ignored, |id| active.contains(&id));
    let mut masked = HashMap::<Id, Id>::new();
    for id in nodes {
        let Some(&guard) = guards.get(&id).filter(|_| active.contains(&id)) else { continue };
        let node = graph[id].clone();
        let mut positions = 0..;
        let rebuilt = node.map_operands(|operand| {
            // What these mix must be zero where it does not count, and not only pass no gradient.
            if let (Node::Dot(..) | Node::Scan(..), Some(position)) = (&node, positions.next())
                && graph.ty(operand) != Ty::Bool
            {
                let used = guard::of_edge(graph, id, position, guard);
                let used = guard::within(graph, used, graph.axes(operand));
                return graph.or_zero(used, masked.get(&operand).copied().unwrap_or(operand));
            }
            let Some(&value) = masked.get(&operand) else { return operand };
            let is_tensor = matches!(graph[operand], Node::Read { .. });
            let guard = match node {
                // Nothing lies between a tensor and its subscripts that could make a NaN.
                Node::At(..) if is_tensor => return value,
                Node::At(..) | Node::Scatter { .. } => guard::of_edge(graph, id, 0, guard),
                _ => guard,
            };
            // Beyond these, what counts is mixed with what does not.
            let is_border = matches!(graph[operand], Node::Read { .. } | Node::At(..) | Node::Dot(..) | Node::Scan(..));
            let stays_inside = guards[&operand] == guard && !is_border;
            if stays_inside || graph[guard] == Node::Bool(true) {
                return value;
            }
            let detached = graph.apply(P::Detach, &[value]);
            graph.apply(P::Select, &[guard, value, detached])
        });
        let mut value = graph.intern(rebuilt);
        if let Node::Dot(_, operands) = &node
            && let Some(&visible) = operands.get(2)
        {
            let sees_something = guard::within(graph, visible, graph.axes(id));
            value = graph.or_zero(sees_something, value);
        }
        masked.insert(id, value);
    }
    roots.iter().map(|root| masked.get(root).copied().unwrap_or(*root)).collect()
}

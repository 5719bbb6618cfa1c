//! Under which condition each value is really used.
//!
//! Vector code computes both branches of an `if`. What happens in the untaken one, be it a NaN or an index out of
//! range, must have no effect, so values travel with a guard that says where they count.

use std::collections::HashMap;

use super::simplify::Rewrite;
use crate::formula::{Graph, Id, Level, Node, Primitive as P, Reduction};

pub(super) fn always(graph: &mut Graph) -> Id {
    graph.intern(Node::Bool(true))
}

/// The guard of one operand of a node, given the node's own.
pub(super) fn of_operand(graph: &mut Graph, user: Id, position: usize, guard: Id) -> Id {
    let (condition, holds) = match (&graph[user], position) {
        (Node::Apply(P::Select | P::And, operands), 1) => (operands[0], true),
        (Node::Apply(P::Select, operands), 2) | (Node::Apply(P::Or, operands), 1) => (operands[0], false),
        _ => return guard,
    };
    let condition = if holds { condition } else { graph.build(P::Not, &[condition]) };
    graph.build(P::And, &[guard, condition])
}

/// A guard for a whole row: whether it holds at any element.
pub(super) fn for_row(graph: &mut Graph, guard: Id) -> Id {
    if graph.level(guard) < Level::Element {
        return guard;
    }
    let (one, zero) = (graph.number(1.0), graph.number(0.0));
    let marks = graph.build(P::Select, &[guard, one, zero]);
    let most = graph.intern(Node::Reduce(Reduction::Max, marks));
    graph.build(P::Gt, &[most, zero])
}

/// `value` where the guard holds, and zero elsewhere.
pub(super) fn or_zero(graph: &mut Graph, guard: Id, value: Id) -> Id {
    let zero = graph.number(0.0);
    graph.build(P::Select, &[guard, value, zero])
}

/// The guard of each node that the roots depend on, among those that are `relevant`.
pub(super) fn of_nodes(graph: &mut Graph, roots: &[Id], relevant: impl Fn(Id) -> bool) -> HashMap<Id, Id> {
    let always = always(graph);
    let mut guards: HashMap<Id, Id> = roots.iter().map(|&root| (root, always)).collect();
    for user in graph.reachable(roots.iter().copied()).into_iter().rev() {
        let Some(&guard) = guards.get(&user) else { continue };
        for (position, operand) in
            graph[user].operands().to_vec().into_iter().enumerate().filter(|&(_, id)| relevant(id))
        {
            let mut guard = of_operand(graph, user, position, guard);
            if graph.level(operand) == Level::Row {
                guard = for_row(graph, guard);
            }
            let merged = guards.get(&operand).map_or(guard, |&other| graph.build(P::Or, &[other, guard]));
            guards.insert(operand, merged);
        }
    }
    guards
}

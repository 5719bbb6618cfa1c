//! Under which condition each value is really used.
//!
//! Vector code computes both branches of an `if`. What happens in the untaken one, be it a NaN or an index out of
//! range, must have no effect, so values travel with a guard that says where they count.

use std::collections::HashMap;

use crate::ir::{AxisSet, Graph, Id, Node, Primitive as P, Reduction, Way};

/// Whether a value counts as used by something that has no elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Emptiness {
    Heeded,
    Ignored,
}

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

/// A guard that has only these axes: whether it holds anywhere along the others.
pub(super) fn within(graph: &mut Graph, guard: Id, axes: AxisSet) -> Id {
    let others = graph.axes(guard) - axes;
    if others.is_empty() {
        return guard;
    }
    // With the identity where it fails, blocks in which it never holds can be skipped.
    let [one, zero, nothing] = [1.0, 0.0, f64::NEG_INFINITY].map(|number| graph.number(number));
    let marks = graph.build(P::Select, &[guard, one, nothing]);
    let most = graph.intern(Node::Reduce(Reduction::Max, others, marks));
    graph.build(P::Gt, &[most, zero])
}

/// The conditions that a guard joins with `&&`.
pub(super) fn conditions(graph: &Graph, guard: Id) -> Vec<Id> {
    let is_joint = |id: Id| matches!(graph[id], Node::Apply(P::And, _) | Node::Bool(true));
    graph.reachable_until([guard], |id| !is_joint(id)).into_iter().filter(|&id| !is_joint(id)).collect()
}

pub(super) fn all(graph: &mut Graph, conditions: &[Id]) -> Id {
    conditions.iter().fold(always(graph), |all, &condition| graph.build(P::And, &[all, condition]))
}

/// Whether a value is the elements of a tensor, with no arithmetic between.
pub(super) fn is_tensor(graph: &Graph, mut value: Id) -> bool {
    while let Node::At(_, operands) = &graph[value] {
        value = operands[0];
    }
    matches!(graph[value], Node::Read { .. })
}

/// The guard of the steps of a scan: whether its own holds at any later one.
pub(super) fn of_steps(graph: &mut Graph, way: Way, guard: Id) -> Id {
    if !graph.axes(guard).has(way.axis) {
        return guard;
    }
    let (one, zero) = (graph.number(1.0), graph.number(0.0));
    let marks = graph.or_zero(guard, one);
    let later = graph.intern(Node::Scan(way.opposite(), [one, marks, zero]));
    graph.build(P::Gt, &[later, zero])
}

/// Moves terms for each place of an `At` to the places that it read.
pub(super) fn scatter_back(graph: &mut Graph, at: Id, terms: Id) -> Id {
    let (subscripts, source) = (graph.subscripts(at), graph[at].operands()[0]);
    let kept = graph.axes(source) - subscripts.iter().map(|it| it.0).collect();
    graph.scatter(terms, graph.axes(at) - kept, &subscripts)
}

/// The guard of what an `At` reads: whether any place where its own holds reads there.
pub(super) fn of_source(graph: &mut Graph, at: Id, guard: Id) -> Id {
    let (one, zero) = (graph.number(1.0), graph.number(0.0));
    let marks = graph.or_zero(guard, one);
    let readers = scatter_back(graph, at, marks);
    graph.build(P::Gt, &[readers, zero])
}

/// The guard of one operand, in the operand's own axes or in those of its user's domain.
pub(super) fn of_edge(graph: &mut Graph, user: Id, position: usize, guard: Id) -> Id {
    match (&graph[user], position) {
        (Node::At(..), 0) => of_source(graph, user, guard),
        (Node::Dot(_, operands), 0 | 1) if let Some(&visible) = operands.get(2) => {
            graph.build(P::And, &[guard, visible])
        }
        (&Node::Scan(way, _), 0 | 1) => of_steps(graph, way, guard),
        (Node::Scatter { .. }, _) => {
            let subscripts = graph.subscripts(user);
            let sides = [graph.inside(&subscripts), graph.read_at(guard, &subscripts)];
            graph.build(P::And, &sides)
        }
        _ => of_operand(graph, user, position, guard),
    }
}

/// The guard of each node that the roots depend on, among those that are `relevant`. A root is used at each place
/// along the axes that come with it.
pub(super) fn of_nodes(
    graph: &mut Graph,
    roots: &[(Id, AxisSet)],
    emptiness: Emptiness,
    relevant: impl Fn(Id) -> bool,
) -> HashMap<Id, Id> {
    let mut guards = HashMap::<Id, Id>::new();
    let note_use = |graph: &mut Graph, guards: &mut HashMap<Id, Id>, value: Id, domain: AxisSet, mut guard: Id| {
        let repeated = domain - graph.axes(value) - graph.axes(guard);
        if emptiness == Emptiness::Heeded && !repeated.is_empty() {
            let sides = [graph.count(repeated), graph.whole(0)];
            let has_places = graph.build(P::Ne, &sides);
            guard = graph.build(P::And, &[guard, has_places]);
        }
        // Without named axes, a guard for each element costs less than a reduction, and serves a scalar as well.
        if emptiness == Emptiness::Heeded || !graph.is_scalar(value) {
            guard = within(graph, guard, graph.axes(value));
        }
        let merged = guards.get(&value).map_or(guard, |&other| graph.build(P::Or, &[other, guard]));
        guards.insert(value, merged);
    };
    for &(root, axes) in roots {
        let always = always(graph);
        note_use(graph, &mut guards, root, axes, always);
    }
    for user in graph.reachable(roots.iter().map(|root| root.0)).into_iter().rev() {
        let Some(&guard) = guards.get(&user) else { continue };
        for (position, operand) in
            graph[user].operands().to_vec().into_iter().enumerate().filter(|&(_, id)| relevant(id))
        {
            let is_source = position == 0 && matches!(graph[user], Node::At(..));
            let domain = if is_source { AxisSet::EMPTY } else { graph.domain(user) };
            let guard = of_edge(graph, user, position, guard);
            note_use(graph, &mut guards, operand, domain, guard);
        }
    }
    guards
}

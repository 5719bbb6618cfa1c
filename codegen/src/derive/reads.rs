//! Decides, for each `at`, whether it reads a value that has been computed or computes one from other reads.

use crate::ir::{Axis, AxisSet, Graph, Id, Node, Primitive as P, Reduction, Slot, Subscripts, Ty, bound_axes};
use crate::model::Signature;

/// A value of up to this many cheap steps is computed again for each subscript that reads it.
const CHEAP_STEPS: usize = 24;

/// Also drops the range checks, which are faults of their own by now.
pub(super) fn arrange(graph: &mut Graph, signature: &Signature, roots: &[Id]) -> Vec<Id> {
    graph.rebuild(roots, |graph, _, node| match node {
        Node::InRange(_, position) => position,
        Node::At(axes, operands) => {
            let (source, subscripts): (_, Subscripts) =
                (operands[0], axes.iter().zip(operands[1..].iter().copied()).collect());
            let along = graph.axes_of_all(&operands[1..]);
            let shrinks = (graph.axes(source) - axes).covers(along);
            match last_axis(graph, signature, source) {
                Some(last) if let Some(read) = in_two_steps(graph, source, &subscripts, last) => read,
                _ if shrinks && needs_all_along(graph, source, axes) => as_sum(graph, source, &subscripts),
                _ if shrinks || is_cheap(graph, source, axes) => graph.read_at(source, &subscripts),
                _ => graph.at(source, &subscripts),
            }
        }
        other => graph.simplified(other),
    })
}

/// Whether what varies along these axes in a value is a few cheap steps on tensors.
pub(super) fn is_cheap(graph: &Graph, value: Id, axes: AxisSet) -> bool {
    let is_fixed = |id: Id| !graph.axes(id).meets(axes);
    let nodes = graph.reachable_until([value], is_fixed);
    let is_slow = |&id: &Id| graph.is_costly(id) || graph[id].gathers();
    let steps: Vec<Id> = nodes.into_iter().filter(|&id| !is_fixed(id)).collect();
    steps.len() <= CHEAP_STEPS && !steps.iter().any(is_slow)
}

/// Whether one element of a number takes all the others along these axes, as in a scan or a softmax.
fn needs_all_along(graph: &Graph, value: Id, axes: AxisSet) -> bool {
    let varies = |id: Id| graph.axes(id).meets(axes);
    let mixes = |id: Id| varies(id) && bound_axes(&graph[id]).is_some_and(|bound| bound.meets(axes));
    graph.ty(value) == Ty::Number && graph.reachable_until([value], |id| !varies(id)).into_iter().any(mixes)
}

/// Picks the element out as the others go by, so that neither they nor their gradients have to be kept.
fn as_sum(graph: &mut Graph, source: Id, subscripts: &[(Axis, Id)]) -> Id {
    let is_there = |&(axis, position): &(Axis, Id)| {
        let here = graph.intern(Node::Position(AxisSet::of(axis)));
        graph.build(P::Eq, &[here, position])
    };
    let conditions: Vec<Id> = subscripts.iter().map(is_there).collect();
    let is_picked = super::guard::all(graph, &conditions);
    let terms = graph.or_zero(is_picked, source);
    graph.intern(Node::Reduce(Reduction::Sum, subscripts.iter().map(|it| it.0).collect(), terms))
}

/// The axis along which an argument's elements are usually neighbours.
fn last_axis(graph: &Graph, signature: &Signature, source: Id) -> Option<Axis> {
    let Node::Read { slot: Slot::Arg(arg), .. } = graph[source] else { return None };
    signature.args[arg].pattern.as_ref()?.last()?.last().copied()
}

/// Picking single elements is slow, and picking whole lines is not. So where the two kinds of subscript have nothing
/// to do with each other, as in a resize, the elements are picked first, and once for all the lines that share them.
fn in_two_steps(graph: &mut Graph, source: Id, subscripts: &[(Axis, Id)], last: Axis) -> Option<Id> {
    let (elements, lines): (Subscripts, Subscripts) = subscripts.iter().partition(|it| it.0 == last);
    let &[(_, position)] = &elements[..] else { return None };
    let involved = lines.iter().fold(AxisSet::EMPTY, |all, it| all | AxisSet::of(it.0) | graph.axes(it.1));
    let reads_tensors = !super::tensors_read(graph, lines.iter().map(|it| it.1)).is_empty();
    let is_apart = !involved.meets(graph.axes(position) | AxisSet::of(last));
    let varies = lines.iter().all(|it| !graph.axes(it.1).is_empty());
    if lines.is_empty() || !varies || reads_tensors || !is_apart || graph.linear(last, position).is_some() {
        return None;
    }
    let picked = graph.at(source, &elements);
    Some(graph.at(picked, &lines))
}

//! The gradients of `dot` and `scan`, which are a dot and a scan.

use super::differentiate::Guarded;
use super::guard;
use crate::ir::{AxisSet, Graph, Id, Node, Primitive as P, Reduction, Way};

/// The gradient of one factor of a dot.
///
/// A GEMM cannot leave terms out. So it is given zeros where the guard fails, in every operand that has the axes to
/// tell where that is.
pub(super) fn of_dot(graph: &mut Graph, dot: Id, side: usize, incoming: Guarded) -> Guarded {
    let operands = graph[dot].operands();
    let (own, mut other, visible) = (operands[side], operands[1 - side], operands.get(2).copied());
    let (axes, mut seed) = (graph.axes(own), incoming.value);
    let summed = graph.domain(dot) - axes;
    let is_summed = |graph: &Graph, condition: Id| graph.axes(condition).meets(summed);
    let (mixed, mut apart): (Vec<Id>, Vec<Id>) =
        guard::conditions(graph, incoming.guard).into_iter().partition(|&it| is_summed(graph, it));
    // The other factor's gradient may need the zeros too, and one value in memory then serves both.
    if !mixed.is_empty() || graph.axes(incoming.guard).meets(axes - graph.axes(other)) {
        seed = graph.or_zero(incoming.guard, seed);
    }
    let told: Vec<Id> = mixed.iter().copied().filter(|&it| graph.axes(other).covers(graph.axes(it))).collect();
    let told = if told.len() == mixed.len() && apart.is_empty() { incoming.guard } else { guard::all(graph, &told) };
    other = graph.or_zero(told, other);

    let mask = visible.filter(|&visible| is_summed(graph, visible));
    apart.extend(visible.filter(|_| mask.is_none()));
    if let Some(mask) = mask.filter(|_| !guard::is_tensor(graph, incoming.value)) {
        // What follows the zero of a blind row may well have an infinite slope there.
        let sees_something = guard::within(graph, mask, graph.axes(dot));
        seed = graph.or_zero(sees_something, seed);
    }
    // Those zeros could become NaNs only in arithmetic beneath, and a tensor has none.
    let guard = if guard::is_tensor(graph, own) && (mask.is_some() || !mixed.is_empty()) {
        guard::all(graph, &apart)
    } else {
        let used = guard::of_edge(graph, dot, side, incoming.guard);
        guard::within(graph, used, axes)
    };
    Guarded { guard, value: graph.simplified(Node::Dot(summed, [&[seed, other], mask.as_slice()].concat())) }
}

/// The gradient of the factors, the terms or the initial state of a scan.
pub(super) fn of_scan(graph: &mut Graph, scan: Id, way: Way, position: usize, incoming: Guarded) -> Guarded {
    let (along, zero) = (AxisSet::of(way.axis), graph.number(0.0));
    let (mut factor, mut seed) = (graph[scan].operands()[0], incoming.value);
    let step_counts = guard::of_steps(graph, way, incoming.guard);
    if step_counts != incoming.guard {
        (factor, seed) = (graph.or_zero(step_counts, factor), graph.or_zero(incoming.guard, seed));
    }
    // The gradient of what each step leaves for the next.
    let carried = graph.intern(Node::Scan(way.opposite(), [factor, seed, zero]));
    match position {
        0 => Guarded { guard: step_counts, value: graph.build(P::Mul, &[carried, scan]) },
        1 => Guarded { guard: step_counts, value: carried },
        _ => {
            let (kept, is_first) = (graph.build(P::Mul, &[factor, carried]), is_first_step(graph, way));
            let whole = graph.build(P::Add, &[kept, seed]);
            let terms = graph.or_zero(is_first, whole);
            let guard = guard::within(graph, incoming.guard, graph.axes(scan) - along);
            Guarded { guard, value: graph.intern(Node::Reduce(Reduction::Sum, along, terms)) }
        }
    }
}

fn is_first_step(graph: &mut Graph, way: Way) -> Id {
    let along = AxisSet::of(way.axis);
    let ends = [graph.count(along), graph.whole(1)];
    let first = if way.reverse { graph.build(P::Sub, &ends) } else { graph.whole(0) };
    let here = graph.intern(Node::Position(along));
    graph.build(P::Eq, &[here, first])
}

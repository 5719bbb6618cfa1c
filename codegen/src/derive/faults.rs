//! The checks that the data must pass wherever the value in question is used.

use std::collections::HashSet;

use super::guard::{self, Emptiness};
use crate::ir::{AxisSet, Graph, Id, Node, Primitive as P, Ty};
use crate::model::Op;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// A position outside these axes. The value is that position, plus one unless it is negative.
    Position(AxisSet),
    /// A whole number is divided by zero. Without named axes that gives what it would for floats.
    WholeDivision,
    /// A zero divisor, in a call on integers.
    Division,
}

pub(super) fn of(graph: &mut Graph, op: &Op, outputs: &[Id], output_axes: &[AxisSet]) -> Vec<(Fault, Id)> {
    let has_axes = op.signature.axes.is_some();
    let (mut risks, mut at_risk) = (Vec::new(), HashSet::new());
    for id in graph.reachable(outputs.iter().copied()) {
        let fault = match graph[id] {
            Node::InRange(axes, _) => Some(Fault::Position(axes)),
            Node::Apply(P::Remainder | P::FloorDiv, _) if has_axes && graph.ty(id) == Ty::Whole => {
                Some(Fault::WholeDivision)
            }
            Node::Apply(P::Div | P::Remainder | P::FloorDiv, _) if op.dtypes.int => Some(Fault::Division),
            _ => None,
        };
        if fault.is_some() || graph[id].operands().iter().any(|operand| at_risk.contains(operand)) {
            at_risk.insert(id);
        }
        risks.extend(fault.map(|fault| (fault, id)));
    }
    let emptiness = if has_axes { Emptiness::Heeded } else { Emptiness::Ignored };
    let roots: Vec<_> = outputs.iter().copied().zip(output_axes.iter().copied()).collect();
    let guards = guard::of_nodes(graph, &roots, emptiness, |id| at_risk.contains(&id));
    let check = |(fault, id): (Fault, Id)| {
        let (operand, [zero, one]) = (*graph[id].operands().last()?, [0, 1].map(|whole| graph.whole(whole)));
        let (failed, value) = if let Fault::Position(axes) = fault {
            let (count, negative) = (graph.count(axes), graph.build(P::Lt, &[operand, zero]));
            let (beyond, next) = (graph.build(P::Ge, &[operand, count]), graph.build(P::Add, &[operand, one]));
            let reported = graph.build(P::Select, &[negative, operand, next]);
            (graph.build(P::Or, &[negative, beyond]), graph.build(P::ToWhole, &[reported]))
        } else {
            (graph.build(P::Eq, &[operand, zero]), one)
        };
        let failed = graph.build(P::And, &[guards[&id], failed]);
        // A divisor may lack axes of its dividend, and along an empty one nothing is divided.
        let lacking = Some(graph.axes(id) - graph.axes(failed)).filter(|lacking| has_axes && !lacking.is_empty());
        let failed = lacking.map_or(failed, |lacking| {
            let places = graph.count(lacking);
            let has_places = graph.build(P::Gt, &[places, zero]);
            graph.build(P::And, &[has_places, failed])
        });
        let value = graph.build(P::Select, &[failed, value, zero]);
        (value != zero).then_some((fault, value))
    };
    risks.into_iter().filter_map(check).collect()
}

//! Settles how each whole number is computed: in i64, or as a float where that gives the same.
//!
//! With named axes, whole arithmetic wraps. Without, what leaves the range of i64 or divides by zero goes on as a float,
//! so each such value has a float beside it, and a test of which of the two holds.

use std::collections::HashMap;

use crate::ir::{Graph, Id, Node, Primitive as P, Reduction, Ty};
use crate::model::Op;

/// No count of elements that a call can visit needs more.
const COUNT_BITS: u32 = 48;
/// What an f32 holds exactly.
const FLOAT_BITS: u32 = 24;
const WHOLE_BITS: u32 = 63;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overflow {
    Wraps,
    BecomesFloat,
}

impl Overflow {
    pub fn of(op: &Op) -> Self {
        if op.signature.axes.is_some() { Self::Wraps } else { Self::BecomesFloat }
    }
}

#[derive(Clone, Copy)]
struct Forms {
    exact: Id,
    float: Id,
    /// Whether `exact` is right.
    holds: Id,
    /// It is no further from zero than 2 to this power.
    bits: u32,
}

pub fn settle(graph: &mut Graph, roots: &[Id], overflow: Overflow) -> Vec<Id> {
    let mut wholes = HashMap::<Id, Forms>::new();
    graph.rebuild(roots, |graph, old, node| {
        let operands: Vec<Option<Forms>> = graph[old].operands().iter().map(|it| wholes.get(it).copied()).collect();
        match (&node, &operands[..]) {
            _ if graph.ty(old) == Ty::Whole => {
                wholes.entry(old).or_insert(forms(graph, node, &operands, overflow)).exact
            }
            (Node::Apply(P::Float, _), &[Some(whole)]) => whole.float,
            (&Node::Apply(comparison, _), &[Some(a), Some(b)]) => {
                let rounded = graph.build(comparison, &[a.float, b.float]);
                let (holds, exact) = (graph.build(P::And, &[a.holds, b.holds]), graph.simplified(node));
                // An i64 for each element would halve a loop's vectors. A row too long for f32 to count runs in f64.
                let is_index = |whole: &Forms| matches!(graph[whole.exact], Node::Position(_));
                let has_index = overflow == Overflow::BecomesFloat && [a, b].iter().any(is_index);
                if a.bits.max(b.bits) <= FLOAT_BITS || has_index {
                    rounded
                } else {
                    graph.build(P::Select, &[holds, exact, rounded])
                }
            }
            _ => graph.simplified(node),
        }
    })
}

fn forms(graph: &mut Graph, node: Node, operands: &[Option<Forms>], overflow: Overflow) -> Forms {
    let (exact, always) = (graph.simplified(node.clone()), graph.intern(Node::Bool(true)));
    let wholes: Vec<Forms> = operands.iter().flatten().copied().collect();
    let widest = wholes.iter().map(|whole| whole.bits).max().unwrap_or(WHOLE_BITS);
    let bits = match node {
        Node::Whole(value) => u64::BITS - value.unsigned_abs().leading_zeros(),
        Node::Count(_) | Node::Position(_) => COUNT_BITS,
        Node::Apply(P::Add | P::Sub, _) => widest + 1,
        Node::Apply(P::Mul, _) => wholes[0].bits + wholes[1].bits,
        Node::Reduce(Reduction::Sum, ..) => widest + COUNT_BITS,
        // An empty row gives an end of the range.
        Node::Reduce(..) => widest.max(FLOAT_BITS + 1),
        Node::At(..) => wholes[0].bits,
        _ => widest,
    };
    let mut floats = operands.iter().zip(node.operands()).map(|(whole, &id)| whole.map_or(id, |whole| whole.float));
    let on_floats = node.map_operands(|id| floats.next().unwrap_or(id));
    let converted = graph.as_float(exact);
    let mut forms = Forms { exact, float: converted, holds: always, bits: bits.min(WHOLE_BITS) };
    // Rounding first changes nothing in a choice or an extreme, nor in a count of flags.
    let commutes = matches!(node, Node::Apply(P::Select, _) | Node::Reduce(Reduction::Max | Reduction::Min, ..))
        || matches!(node, Node::Reduce(..)) && widest <= 1;
    if commutes {
        forms.float = graph.simplified(on_floats.clone());
    }
    // It stands for the extreme of no terms.
    if let Node::Apply(P::ToWhole, operands) = &node
        && graph.as_number(operands[0]).is_some_and(f64::is_infinite)
    {
        forms.float = operands[0];
    }
    if overflow == Overflow::Wraps || wholes.is_empty() || matches!(node, Node::Apply(P::ToWhole, _)) {
        return forms;
    }
    forms.holds = match node {
        Node::Apply(P::Select, ref operands) => {
            graph.build(P::Select, &[operands[0], wholes[0].holds, wholes[1].holds])
        }
        Node::Reduce(..) => always,
        _ => wholes.iter().fold(always, |all, whole| graph.build(P::And, &[all, whole.holds])),
    };
    let estimate = match on_floats {
        Node::Apply(P::FloorDiv, operands) => {
            let quotient = graph.build(P::Div, &operands);
            graph.build(P::Floor, &[quotient])
        }
        other => graph.simplified(other),
    };
    let own = match node {
        Node::Apply(P::Remainder | P::FloorDiv, _) => {
            let zero = graph.whole(0);
            graph.build(P::Ne, &[wholes[1].exact, zero])
        }
        // Wrapping is off by a multiple of 2^64, which no rounding comes near.
        _ if bits > WHOLE_BITS || matches!(node, Node::Reduce(..)) && wholes[0].holds != always => {
            let (gap, bound) = (graph.build(P::Sub, &[estimate, converted]), graph.number(2_f64.powi(62)));
            let gap = graph.build(P::Abs, &[gap]);
            graph.build(P::Lt, &[gap, bound])
        }
        _ => always,
    };
    forms.holds = graph.build(P::And, &[forms.holds, own]);
    if !commutes {
        forms.float = graph.build(P::Select, &[forms.holds, converted, estimate]);
    }
    forms
}

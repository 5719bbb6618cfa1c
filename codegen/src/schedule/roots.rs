//! What a pass over named axes is to write, with its small axes of fixed size unrolled and idle guards dropped.

use crate::derive::Fault;
use crate::ir::{Axis, AxisSet, Graph, Id, Node, Primitive as P, Reduction, Subscripts};

/// An axis of up to this size is unrolled.
const LONGEST: i64 = 4;
/// The most copies of a formula that all such axes make together.
const MOST_COPIES: i64 = 16;
/// The most values in those copies.
const MOST_VALUES: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Output(usize),
    /// The temporary that holds this value.
    Temporary(Id),
    Fault(Fault),
}

#[derive(Clone)]
pub struct Root {
    pub target: Target,
    pub value: Id,
    /// Those of the target, but for the fixed ones.
    pub axes: AxisSet,
    /// The part of the target that it is for.
    pub fixed: Subscripts,
}

/// Spells out each reduction along a small axis, and writes each output that has one slice by slice. A position along
/// it is then a literal, so that `if p == 0` costs nothing, and the slices of a gradient need no clearing.
pub fn unroll(graph: &mut Graph, mut roots: Vec<Root>) -> Vec<Root> {
    let (mut copies, values) = (1, graph.reachable(roots.iter().map(|root| root.value)).len());
    for (axis, size) in graph.fixed_sizes.clone().into_iter().enumerate() {
        let Some(size @ 1..=LONGEST) = size else { continue };
        if copies * size <= MOST_COPIES && (copies * size) as usize * values <= MOST_VALUES {
            copies *= size;
            roots = unroll_axis(graph, &roots, axis, size);
        }
    }
    roots
}

fn unroll_axis(graph: &mut Graph, roots: &[Root], axis: Axis, size: i64) -> Vec<Root> {
    let (own, positions): (_, Vec<Id>) = (AxisSet::of(axis), (0..size).map(|position| graph.whole(position)).collect());
    let values = graph.rebuild(&roots.iter().map(|root| root.value).collect::<Vec<_>>(), |graph, _, node| match node {
        Node::Reduce(reduction, over, terms) if over.has(axis) => {
            let terms: Vec<Id> = positions.iter().map(|&at| graph.read_at(terms, &[(axis, at)])).collect();
            let joined = join(graph, reduction, &terms);
            graph.simplified(Node::Reduce(reduction, over - own, joined))
        }
        Node::Dot(over, operands) if over.has(axis) => {
            let part = |&at: &Id| {
                let operands = operands.iter().map(|&operand| graph.read_at(operand, &[(axis, at)])).collect();
                graph.simplified(Node::Dot(over - own, operands))
            };
            let parts: Vec<Id> = positions.iter().map(part).collect();
            join(graph, Reduction::Sum, &parts)
        }
        Node::Scatter { into, over, operands } if over.has(axis) => {
            let part = |&at: &Id| {
                let operands: Vec<Id> = operands.iter().map(|&operand| graph.read_at(operand, &[(axis, at)])).collect();
                graph.scatter(
                    operands[0],
                    over - own,
                    &into.iter().zip(operands[1..].iter().copied()).collect::<Vec<_>>(),
                )
            };
            let parts: Vec<Id> = positions.iter().map(part).collect();
            join(graph, Reduction::Sum, &parts)
        }
        other => graph.simplified(other),
    });
    let mut unrolled = Vec::new();
    for (root, value) in roots.iter().zip(values) {
        if !root.axes.has(axis) {
            unrolled.push(Root { value, ..root.clone() });
            continue;
        }
        for &at in &positions {
            let (slice, mut fixed) = (graph.read_at(value, &[(axis, at)]), root.fixed.clone());
            fixed.extend(matches!(root.target, Target::Output(_)).then_some((axis, at)));
            unrolled.push(Root {
                target: root.target,
                value: without_zeros(graph, slice),
                axes: root.axes - own,
                fixed,
            });
        }
    }
    unrolled
}

fn join(graph: &mut Graph, reduction: Reduction, terms: &[Id]) -> Id {
    let primitive = match reduction {
        Reduction::Sum => P::Add,
        Reduction::Max => P::Maximum,
        Reduction::Min => P::Minimum,
    };
    let joined = terms[1..].iter().fold(terms[0], |joined, &term| graph.build(primitive, &[joined, term]));
    without_zeros(graph, joined)
}

/// Drops the terms of a sum that belong to other slices.
fn without_zeros(graph: &mut Graph, value: Id) -> Id {
    graph.rebuild(&[value], |graph, _, node| match node {
        Node::Apply(P::Add, terms)
            if let Some(zero) = terms.iter().position(|&term| graph[term] == Node::Number(0)) =>
        {
            terms[1 - zero]
        }
        other => graph.intern(other),
    })[0]
}

/// Leaves only the dots that are products of matrices, with no mask. Any other is a sum, and fuses as sums do.
pub fn lower_dots(graph: &mut Graph, values: &[Id]) -> Vec<Id> {
    graph.rebuild(values, |graph, _, node| {
        let Node::Dot(over, operands) = node else { return graph.intern(node) };
        let [left, right] = [0, 1].map(|side| graph.axes(operands[side]));
        if [left - right - over, right - left - over, left & right & over].contains(&AxisSet::EMPTY) {
            let products = graph.terms_of_dot(&operands);
            return graph.intern(Node::Reduce(Reduction::Sum, over, products));
        }
        graph.dot_with_zeros(over, &operands)
    })
}

/// Out of range a load gives zero and a store is dropped, so a guard that says no more than that need not be computed.
pub fn without_idle_guards(graph: &mut Graph, values: &[Id]) -> Vec<Id> {
    let unguarded = |graph: &mut Graph, value: Id, subscripted: Id| match graph[value].clone() {
        Node::Apply(P::Select, choice) if [Node::Number(0), Node::Whole(0)].contains(&graph[choice[2]]) => {
            if graph.inside(&graph.subscripts(subscripted)) == choice[0] { choice[1] } else { value }
        }
        _ => value,
    };
    graph.rebuild(values, |graph, _, node| {
        let id = graph.intern(node.clone());
        match node {
            Node::Apply(P::Select, choice) if matches!(graph[choice[1]], Node::At(..)) => {
                unguarded(graph, id, choice[1])
            }
            Node::Scatter { into, over, mut operands } => {
                operands[0] = unguarded(graph, operands[0], id);
                graph.intern(Node::Scatter { into, over, operands })
            }
            _ => id,
        }
    })
}

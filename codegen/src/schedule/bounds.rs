//! Whole numbers and bools as a program from which a call can bound them over a block, without reading a tensor.

use std::collections::HashMap;

use crate::ir::{AxisSet, Graph, Id, Node, Primitive as P, Slot, Ty};

pub enum Bound {
    /// Any value of this type.
    Unknown(Ty),
    /// A whole number that is the same all over a call.
    Fixed(Id),
    Position(AxisSet),
    /// Whatever the tensor's dtype can hold.
    Tensor(Slot),
    /// The operands are earlier bounds.
    Apply(P, Vec<usize>),
}

#[derive(Default)]
pub struct Bounds {
    pub steps: Vec<Bound>,
    places: HashMap<Id, usize>,
}

impl Bounds {
    /// Adds a value, and returns its place among the steps.
    pub fn add(&mut self, graph: &mut Graph, value: Id) -> usize {
        for id in graph.reachable_until([value], |id| graph.is_scalar(id) || !is_bounded_by_operands(graph, id)) {
            if self.places.contains_key(&id) {
                continue;
            }
            let step = match graph[id].clone() {
                _ if graph.is_scalar(id) => as_fixed(graph, id).map_or(Bound::Unknown(graph.ty(id)), Bound::Fixed),
                Node::Position(axes) => Bound::Position(axes),
                Node::Read { slot, ty: Ty::Whole, .. } => Bound::Tensor(slot),
                Node::Apply(primitive, operands) if is_bounded_by_operands(graph, id) => {
                    Bound::Apply(primitive, operands.iter().map(|operand| self.places[operand]).collect())
                }
                _ => Bound::Unknown(graph.ty(id)),
            };
            self.places.insert(id, self.steps.len());
            self.steps.push(step);
        }
        self.places[&value]
    }
}

fn is_bounded_by_operands(graph: &Graph, id: Id) -> bool {
    let Node::Apply(primitive, operands) = &graph[id] else { return false };
    let is_arithmetic = matches!(primitive, P::Add | P::Sub | P::Mul | P::Neg | P::Abs | P::Remainder | P::FloorDiv);
    let is_choice = matches!(primitive, P::Minimum | P::Maximum | P::Select);
    let is_test = matches!(primitive, P::Lt | P::Le | P::Gt | P::Ge | P::Eq | P::Ne | P::And | P::Or | P::Not);
    (is_arithmetic || is_choice || is_test) && operands.iter().all(|&operand| graph.ty(operand) != Ty::Number)
}

/// A scalar as a whole number, unless it comes of floats, which may round one way on the host and another in a kernel.
fn as_fixed(graph: &mut Graph, scalar: Id) -> Option<Id> {
    let [one, zero] = [1, 0].map(|whole| graph.whole(whole));
    let whole = if graph.ty(scalar) == Ty::Bool { graph.build(P::Select, &[scalar, one, zero]) } else { scalar };
    is_exact_scalar(graph, scalar).then_some(whole)
}

pub fn is_exact_scalar(graph: &Graph, id: Id) -> bool {
    graph.is_scalar(id) && graph.reachable([id]).into_iter().all(|id| graph.ty(id) != Ty::Number)
}

//! One op's formula inside another's.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{AxisSet, Graph, Id, Node};

/// A call of an op that has a written gradient.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inlined {
    pub gradient: Arc<WrittenGradient>,
    /// The output whose value this is.
    pub output: usize,
    /// The caller's axes that make up the callee's row.
    pub row: AxisSet,
    /// Whether that output has one value for each row.
    pub is_per_row: bool,
}

/// The gradient formulas of a callee, in its own terms.
#[derive(Debug)]
pub struct WrittenGradient {
    /// The callee's name, and whether it is a standard op.
    pub callee: (String, bool),
    pub graph: Graph,
    /// What the operands of the call stand for, after the first.
    pub leaves: Vec<Id>,
    pub gradients: Vec<CalleeGradient>,
    /// Whether they are the derivatives of its formula.
    pub is_exact: bool,
    /// Whether their own derivatives are right.
    pub is_differentiable: bool,
}

#[derive(Debug)]
pub struct CalleeGradient {
    /// Whose gradient it is.
    pub operand: usize,
    pub value: Id,
    /// Whether it stands for one value for each row.
    pub is_per_row: bool,
}

impl PartialEq for WrittenGradient {
    fn eq(&self, other: &Self) -> bool {
        self.callee == other.callee
    }
}

impl Eq for WrittenGradient {}

impl Hash for WrittenGradient {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.callee.hash(state);
    }
}

impl Graph {
    /// Copies values of a formula without named axes, whose row becomes `row`. `leaf` may put another value for a node.
    pub fn copy_from(
        &mut self,
        source: &Self,
        roots: &[Id],
        row: AxisSet,
        mut leaf: impl FnMut(&mut Self, Id) -> Option<Id>,
    ) -> Vec<Id> {
        let mut copies = HashMap::new();
        for id in source.reachable(roots.iter().copied()) {
            let copy = leaf(self, id).unwrap_or_else(|| match source[id].map_operands(|operand| copies[&operand]) {
                Node::Count(_) => self.count(row),
                Node::Position(_) => self.intern(Node::Position(row)),
                Node::Reduce(reduction, _, terms) => self.simplified(Node::Reduce(reduction, row, terms)),
                Node::InRange(_, position) => self.intern(Node::InRange(row, position)),
                Node::Inlined(call, operands) if !call.row.is_empty() => {
                    self.intern(Node::Inlined(Inlined { row, ..call }, operands))
                }
                other => self.simplified(other),
            });
            copies.insert(id, copy);
        }
        roots.iter().map(|root| copies[root]).collect()
    }
}

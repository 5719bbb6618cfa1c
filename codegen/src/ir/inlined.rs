//! One op's formula inside another's.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{AxisSet, Graph, Id, Node, Primitive, Reduction, Row};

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
    /// Whether only some of the row counts. The last operand then says which.
    pub is_masked: bool,
}

impl Inlined {
    /// The row of a call with these operands.
    pub fn row(&self, operands: &[Id]) -> Row {
        Row { axes: self.row, visible: operands.last().copied().filter(|_| self.is_masked) }
    }
}

/// The gradient formulas of a callee, in its own terms.
#[derive(Debug)]
pub struct WrittenGradient {
    /// The callee's name, and the number of its library.
    pub callee: (String, usize),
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
        row: Row,
        mut leaf: impl FnMut(&mut Self, Id) -> Option<Id>,
    ) -> Vec<Id> {
        let mut copies = HashMap::new();
        for id in source.reachable(roots.iter().copied()) {
            let copy = leaf(self, id).unwrap_or_else(|| match source[id].map_operands(|operand| copies[&operand]) {
                Node::Count(_) => self.visible_count(row),
                Node::Position(_) => self.intern(Node::Position(row.axes)),
                Node::Reduce(reduction, _, terms) => {
                    let terms = self.visible_terms(reduction, row, terms);
                    self.simplified(Node::Reduce(reduction, row.axes, terms))
                }
                Node::Apply(Primitive::Div, operands) if source.is_mean(id) => {
                    let divisor = self.divisor_of_mean(row);
                    self.build(Primitive::Div, &[operands[0], divisor])
                }
                Node::InRange(_, position) => self.intern(Node::InRange(row.axes, position)),
                Node::Inlined(call, mut operands) if !call.row.is_empty() => {
                    operands.extend(row.visible);
                    let call = Inlined { row: row.axes, is_masked: row.visible.is_some(), ..call };
                    self.intern(Node::Inlined(call, operands))
                }
                other => self.simplified(other),
            });
            copies.insert(id, copy);
        }
        roots.iter().map(|root| copies[root]).collect()
    }

    fn is_mean(&self, quotient: Id) -> bool {
        let [sum, count] = [0, 1].map(|side| &self[self.before_conversion(self[quotient].operands()[side])]);
        matches!((sum, count), (Node::Reduce(Reduction::Sum, ..), Node::Count(_)))
    }
}

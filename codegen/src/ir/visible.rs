//! What `visible` does to the values that have all of its axes.
//!
//! It becomes plain choices, so the guards of any `if` keep a hidden element's gradient and faults to itself.

use super::{AxisSet, Graph, Id, Node, Primitive as P, Reduction, Ty};

/// Some axes to reduce, and the bool that says which terms count, if not all do.
#[derive(Clone, Copy, Default)]
pub struct Row {
    pub axes: AxisSet,
    pub visible: Option<Id>,
}

impl Graph {
    /// `value` where the guard holds, and zero or false elsewhere.
    pub fn or_zero(&mut self, guard: Id, value: Id) -> Id {
        let zero = match self.ty(value) {
            Ty::Bool => return self.build(P::And, &[guard, value]),
            Ty::Whole => self.whole(0),
            Ty::Number => self.number(0.0),
        };
        self.build(P::Select, &[guard, value, zero])
    }

    /// A value that stands at each place along `axes`, as zero where it is hidden.
    pub fn zero_if_hidden(&mut self, visible: Option<Id>, value: Id, axes: AxisSet) -> Id {
        match visible {
            Some(visible) if axes.covers(self.axes(visible)) => self.or_zero(visible, value),
            _ => value,
        }
    }

    /// The terms of a reduction, with those that are hidden made to count for nothing.
    pub fn visible_terms(&mut self, reduction: Reduction, row: Row, terms: Id) -> Id {
        let Some(visible) = row.visible else { return terms };
        let mut neutral = self.number(reduction.identity());
        if self.ty(terms) == Ty::Whole {
            neutral = if reduction == Reduction::Sum { self.whole(0) } else { self.apply(P::ToWhole, &[neutral]) };
        }
        self.build(P::Select, &[visible, terms, neutral])
    }

    /// What a dot with these operands sums.
    pub fn terms_of_dot(&mut self, operands: &[Id]) -> Id {
        let products = self.build(P::Mul, &operands[..2]);
        operands.get(2).map_or(products, |&visible| self.or_zero(visible, products))
    }

    /// The same dot with no mask, which a GEMM cannot heed, but with zeros in each operand that has the mask's axes. If
    /// neither has them all, one gains them.
    pub fn dot_with_zeros(&mut self, over: AxisSet, operands: &[Id]) -> Id {
        let mut factors = operands[..2].to_vec();
        if let Some(&visible) = operands.get(2) {
            let lacks = [0, 1].map(|side| (self.axes(visible) - self.axes(factors[side])).iter().count());
            for side in (0..2).filter(|&side| lacks[side] == 0 || (lacks[side], side) < (lacks[1 - side], 1 - side)) {
                factors[side] = self.or_zero(visible, factors[side]);
            }
        }
        self.intern(Node::Dot(over, factors))
    }

    pub fn visible_count(&mut self, row: Row) -> Id {
        let Some(visible) = row.visible else { return self.count(row.axes) };
        let one = self.whole(1);
        let marks = self.or_zero(visible, one);
        self.intern(Node::Reduce(Reduction::Sum, row.axes, marks))
    }

    /// What divides a sum to give the mean, which is zero if nothing is visible.
    pub fn divisor_of_mean(&mut self, row: Row) -> Id {
        let count = self.visible_count(row);
        if row.visible.is_none() {
            return count;
        }
        let one = self.whole(1);
        self.build(P::Maximum, &[count, one])
    }

    /// Whether a value is sure to be `neutral` wherever `visible` is false, as which a bool counts as 0. A product with
    /// such a zero counts as one, since a NaN that is hidden is not to be seen.
    pub fn is_neutral_if_hidden(&self, visible: Id, value: Id, neutral: f64) -> bool {
        let mut known = std::collections::HashMap::from([(visible, 0.0)]);
        for id in self.reachable_until([value], |id| id == visible).into_iter().filter(|&id| id != visible) {
            let operand = |place: usize| known.get(&self[id].operands()[place]).copied();
            let is_zero = |place: usize| operand(place) == Some(0.0);
            let hidden = match self[id] {
                Node::Apply(P::Select, _) if is_zero(0) => operand(2),
                Node::Apply(P::Select, _) => operand(1).filter(|&then| operand(2) == Some(then)),
                Node::Apply(P::And | P::Mul, _) => (is_zero(0) || is_zero(1)).then_some(0.0),
                Node::Apply(P::Or | P::Add | P::Sub, _) => (is_zero(0) && is_zero(1)).then_some(0.0),
                Node::Apply(P::Float | P::ToWhole, _) => operand(0),
                _ => self.as_number(id),
            };
            known.extend(hidden.map(|hidden| (id, hidden)));
        }
        known.get(&value) == Some(&neutral)
    }
}

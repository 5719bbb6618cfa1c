//! Builds nodes in their simplest form, so that derived code reads as if a person had written it.

use std::collections::HashMap;

use super::{AxisSet, Graph, Id, Node, Primitive as P, Ty};

impl Graph {
    /// As [`Graph::intern`], but simplified.
    pub fn simplified(&mut self, node: Node) -> Id {
        let simpler = match node {
            Node::Apply(primitive, mut operands) => {
                if !primitive.takes_wholes() || operands.iter().any(|&id| self.ty(id) == Ty::Number) {
                    operands.iter_mut().for_each(|operand| *operand = self.as_float(*operand));
                }
                let simpler = (wholes(self, primitive, &operands))
                    .or_else(|| fold(self, primitive, &operands))
                    .or_else(|| arithmetic(self, primitive, &operands))
                    .or_else(|| logic(self, primitive, &operands));
                return simpler.unwrap_or_else(|| self.intern(Node::Apply(primitive, operands)));
            }
            Node::Reduce(_, AxisSet::EMPTY, terms) => Some(terms),
            Node::Dot(AxisSet::EMPTY, ref operands) => Some(self.terms_of_dot(operands)),
            _ => None,
        };
        simpler.unwrap_or_else(|| self.intern(node))
    }

    pub fn build(&mut self, primitive: P, operands: &[Id]) -> Id {
        self.simplified(Node::Apply(primitive, operands.to_vec()))
    }

    /// Builds the roots anew, with any node for which `replace` has another swapped for that.
    pub fn rewrite(&mut self, roots: &[Id], mut replace: impl FnMut(&mut Self, Id) -> Option<Id>) -> Vec<Id> {
        self.rebuild(roots, |graph, id, node| replace(graph, id).unwrap_or_else(|| graph.simplified(node)))
    }

    /// Builds the roots anew, operands first. `make` is given each old value, and its node with the new operands.
    pub fn rebuild(&mut self, roots: &[Id], mut make: impl FnMut(&mut Self, Id, Node) -> Id) -> Vec<Id> {
        let mut new = HashMap::new();
        for id in self.reachable(roots.iter().copied()) {
            let node = self[id].map_operands(|operand| new[&operand]);
            new.insert(id, make(self, id, node));
        }
        roots.iter().map(|root| new[root]).collect()
    }
}

/// What overflows or divides by zero is left for the call, where it has a meaning.
fn wholes(graph: &mut Graph, primitive: P, operands: &[Id]) -> Option<Id> {
    let (first, last) = (operands[0], operands[operands.len() - 1]);
    let literal = |id: Id| if let Node::Whole(value) = graph[id] { Some(value) } else { None };
    let value = match (primitive, literal(first), literal(last)) {
        (P::Float, ..) => return Some(graph.as_float(first)),
        _ if graph.ty(first) != Ty::Whole => return None,
        (P::ToWhole | P::Floor | P::Ceil | P::Round | P::Trunc | P::Detach, ..) => return Some(first),
        (P::Add, Some(0), _) => return Some(last),
        (P::Add | P::Sub, _, Some(0)) => return Some(first),
        (P::Add, Some(a), Some(b)) => a.checked_add(b),
        (P::Sub, Some(a), Some(b)) => a.checked_sub(b),
        (P::Mul, Some(a), Some(b)) => a.checked_mul(b),
        (P::Neg, Some(a), _) => a.checked_neg(),
        (P::Abs, Some(a), _) => a.checked_abs(),
        (P::Minimum, Some(a), Some(b)) => Some(a.min(b)),
        (P::Maximum, Some(a), Some(b)) => Some(a.max(b)),
        (P::Remainder, Some(a), Some(b @ 1..)) => Some(a.rem_euclid(b)),
        (P::FloorDiv, Some(a), Some(b @ 1..)) => Some(a.div_euclid(b)),
        (P::Lt | P::Le | P::Gt | P::Ge | P::Eq | P::Ne, Some(a), Some(b)) => {
            let holds = (primitive.info().value)(f64::from(a.cmp(&b) as i8), 0.0, 0.0) != 0.0;
            return Some(graph.intern(Node::Bool(holds)));
        }
        _ => None,
    };
    Some(graph.whole(value?))
}

/// Only what means the same for integers and floats.
fn fold(graph: &mut Graph, primitive: P, operands: &[Id]) -> Option<Id> {
    let a = graph.as_number(operands[0]).filter(|_| graph.ty(operands[0]) == Ty::Number)?;
    let b = operands.get(1).map_or(Some(0.0), |&b| graph.as_number(b))?;
    let value = (primitive.info().value)(a, b, 0.0);
    match primitive {
        P::Add | P::Sub | P::Mul | P::Neg if value.abs() < 2_f64.powi(53) => Some(graph.number(value)),
        P::Lt | P::Le | P::Gt | P::Ge | P::Eq | P::Ne => Some(graph.intern(Node::Bool(value != 0.0))),
        _ => None,
    }
}

fn arithmetic(graph: &mut Graph, primitive: P, operands: &[Id]) -> Option<Id> {
    let number = |index: usize| operands.get(index).and_then(|&id| graph.as_number(id));
    let a = operands[0];
    Some(match (primitive, number(0), number(1)) {
        (P::Mul, Some(1.0), _) => operands[1],
        (P::Mul | P::Div | P::Pow, _, Some(1.0)) => a,
        (P::Neg, ..) if let Node::Apply(P::Neg, inner) = &graph[a] => inner[0],
        (P::Pow, _, Some(2.0)) => graph.apply(P::Mul, &[a, a]),
        (P::Pow, _, Some(3.0)) => {
            let square = graph.apply(P::Mul, &[a, a]);
            graph.apply(P::Mul, &[square, a])
        }
        _ => return None,
    })
}

/// Enough to see that the conditions of an `if`'s two branches cover that of the `if`.
fn logic(graph: &mut Graph, primitive: P, operands: &[Id]) -> Option<Id> {
    let constant = |id: Id| if let Node::Bool(value) = graph[id] { Some(value) } else { None };
    let negates = |a: Id, b: Id| matches!(&graph[a], Node::Apply(P::Not, inner) if inner[0] == b);
    let opposite = |a: Id, b: Id| negates(a, b) || negates(b, a);
    let conjuncts = |id: Id| if let Node::Apply(P::And, both) = &graph[id] { Some((both[0], both[1])) } else { None };
    match (primitive, operands) {
        (P::Select, &[condition, then, otherwise]) => match constant(condition) {
            Some(taken) => Some(if taken { then } else { otherwise }),
            None if let Node::Apply(P::Select, inner) = &graph[then]
                && [inner[0], inner[2]] == [condition, otherwise] =>
            {
                Some(then)
            }
            None => (then == otherwise).then_some(then),
        },
        (P::Not, &[a]) => match &graph[a] {
            &Node::Bool(value) => Some(graph.intern(Node::Bool(!value))),
            Node::Apply(P::Not, inner) => Some(inner[0]),
            _ => None,
        },
        (P::And | P::Or, &[a, b]) => {
            let decisive = primitive == P::Or;
            for (a, b) in [(a, b), (b, a)] {
                if let Some(value) = constant(a) {
                    return Some(if value == decisive { a } else { b });
                }
                if a == b || decisive && conjuncts(b).is_some_and(|(outer, _)| outer == a) {
                    return Some(a);
                }
            }
            match (conjuncts(a), conjuncts(b)) {
                (Some((outer, c)), Some((other, d))) if decisive && outer == other && opposite(c, d) => Some(outer),
                _ => opposite(a, b).then(|| graph.intern(Node::Bool(decisive))),
            }
        }
        _ => None,
    }
}

//! What the parts of a rule stand for, in terms of one row of a formula.

use crate::ir::{Graph, Id, Level, Node, Primitive as P};
use crate::model::{DType, Literal};

#[derive(Clone)]
pub enum Value {
    /// It depends on more than one row's numbers can say.
    Unknown,
    Absent,
    Optional {
        present: Id,
        value: Box<Value>,
    },
    /// An `int` or a `float`, or an `int[]` argument, of which only the name is known.
    Number {
        id: Id,
        is_whole: bool,
    },
    Bool(Id),
    /// A bool of which a part is unknown.
    Uncertain {
        may_hold: Id,
        may_fail: Id,
    },
    /// Each string that it can be, and when.
    Text(Vec<(String, Id)>),
    DType(DType),
    List(Vec<Value>),
    Tensor(Tensor),
    /// That of a tensor with this extent.
    Shape(Level),
}

#[derive(Clone, Copy)]
pub struct Tensor {
    pub id: Id,
    /// Whether it has an element for each of the row's, or one for all. Its values may vary less.
    pub extent: Level,
    /// f64 for any float. A requirement does not know it, since it may single one out.
    pub dtype: Option<DType>,
}

/// The dimensions that make up a row, as the op's `reduce` has them.
#[derive(Clone, PartialEq)]
pub enum Dims {
    Arg(usize),
    Literal(Vec<i64>),
}

impl Value {
    pub fn literal(graph: &mut Graph, literal: &Literal) -> Self {
        let mut number = |value: f64, is_whole| Self::Number { id: graph.number(value), is_whole };
        match literal {
            Literal::Int(value) => number(*value as f64, true),
            Literal::Float(value) => number(*value, false),
            Literal::Ints(values) => Self::List(values.iter().map(|&value| number(value as f64, true)).collect()),
            Literal::Floats(values) => Self::List(values.iter().map(|&value| number(value, false)).collect()),
            Literal::Bool(value) => Self::Bool(graph.flag(*value)),
            Literal::Str(text) => Self::Text(vec![(text.clone(), graph.flag(true))]),
            Literal::DType(dtype) => Self::DType(*dtype),
        }
    }

    /// The value where it is there, as the type checker has made sure that it is.
    pub fn unwrapped(&self) -> &Self {
        if let Self::Optional { value, .. } = self { value } else { self }
    }

    pub fn is_present(&self, graph: &mut Graph) -> Option<Id> {
        match self {
            Self::Unknown => None,
            Self::Optional { present, .. } => Some(*present),
            other => Some(graph.flag(!matches!(other, Self::Absent))),
        }
    }

    /// For a bool: where it may hold, and where it may fail.
    pub fn possibilities(&self, graph: &mut Graph) -> [Id; 2] {
        match *self.unwrapped() {
            Self::Bool(id) => [id, graph.not(id)],
            Self::Uncertain { may_hold, may_fail } => [may_hold, may_fail],
            _ => [graph.flag(true); 2],
        }
    }

    pub fn as_dims(&self, graph: &Graph) -> Option<Dims> {
        match self.unwrapped() {
            &Self::Number { id, .. } if let Node::Attribute { arg, .. } = graph[id] => Some(Dims::Arg(arg)),
            &Self::Number { id, .. } => Some(Dims::Literal(vec![graph.as_number(id)? as i64])),
            Self::List(items) if let [only] = &items[..] => only.as_dims(graph),
            Self::List(items) => {
                let dim = |item: &Self| if let Self::Number { id, .. } = item { graph.as_number(*id) } else { None };
                items.iter().map(|item| Some(dim(item)? as i64)).collect::<Option<_>>().map(Dims::Literal)
            }
            _ => None,
        }
    }

    /// `if condition { then } else { otherwise }`.
    pub fn choice(graph: &mut Graph, condition: &Self, then: &Self, otherwise: &Self) -> Self {
        if let Self::Bool(condition) = *condition.unwrapped()
            && let Some(chosen) = Self::exact_choice(graph, condition, then, otherwise)
        {
            return chosen;
        }
        if ![then, otherwise].iter().any(|value| matches!(value, Self::Bool(_) | Self::Uncertain { .. })) {
            return Self::Unknown;
        }
        let [[held, failed], then, otherwise] = [condition, then, otherwise].map(|value| value.possibilities(graph));
        let [may_hold, may_fail] = [0, 1].map(|way| {
            let [first, second] = [graph.and(held, then[way]), graph.and(failed, otherwise[way])];
            graph.or(first, second)
        });
        Self::Uncertain { may_hold, may_fail }
    }

    fn exact_choice(graph: &mut Graph, condition: Id, then: &Self, otherwise: &Self) -> Option<Self> {
        let mut select = |a: Id, b: Id| graph.apply(P::Select, &[condition, a, b]);
        Some(match (then, otherwise) {
            (&Self::Bool(a), &Self::Bool(b)) => Self::Bool(select(a, b)),
            (&Self::Number { id: a, is_whole }, &Self::Number { id: b, is_whole: other }) => {
                Self::Number { id: select(a, b), is_whole: is_whole && other }
            }
            (&Self::Tensor(a), &Self::Tensor(b)) if (a.extent, a.dtype) == (b.extent, b.dtype) => {
                Self::Tensor(Tensor { id: select(a.id, b.id), ..a })
            }
            (&Self::Tensor(tensor), &Self::Number { id, .. }) if tensor.dtype == Some(DType::F64) => {
                Self::Tensor(Tensor { id: select(tensor.id, id), ..tensor })
            }
            (&Self::Number { id, .. }, &Self::Tensor(tensor)) if tensor.dtype == Some(DType::F64) => {
                Self::Tensor(Tensor { id: select(id, tensor.id), ..tensor })
            }
            (Self::Absent | Self::Optional { .. }, _) | (_, Self::Absent | Self::Optional { .. }) => {
                let present = [then.is_present(graph)?, otherwise.is_present(graph)?];
                let value = match (then.unwrapped(), otherwise.unwrapped()) {
                    (Self::Absent, only) | (only, Self::Absent) => only.clone(),
                    (then, otherwise) => Self::exact_choice(graph, condition, then, otherwise)?,
                };
                Self::Optional {
                    present: graph.apply(P::Select, &[condition, present[0], present[1]]),
                    value: Box::new(value),
                }
            }
            _ => return None,
        })
    }
}

/// Bools, with constants worked out, so that an `if` on one follows a single way.
pub trait Logic {
    fn flag(&mut self, value: bool) -> Id;
    fn not(&mut self, a: Id) -> Id;
    fn and(&mut self, a: Id, b: Id) -> Id;
    fn or(&mut self, a: Id, b: Id) -> Id;
}

impl Logic for Graph {
    fn flag(&mut self, value: bool) -> Id {
        self.intern(Node::Bool(value))
    }

    fn not(&mut self, a: Id) -> Id {
        if let Node::Bool(value) = self[a] { self.flag(!value) } else { self.apply(P::Not, &[a]) }
    }

    fn and(&mut self, a: Id, b: Id) -> Id {
        match (&self[a], &self[b]) {
            (Node::Bool(false), _) | (_, Node::Bool(true)) => a,
            (Node::Bool(true), _) | (_, Node::Bool(false)) => b,
            _ => self.apply(P::And, &[a, b]),
        }
    }

    fn or(&mut self, a: Id, b: Id) -> Id {
        match (&self[a], &self[b]) {
            (Node::Bool(true), _) | (_, Node::Bool(false)) => a,
            (Node::Bool(false), _) | (_, Node::Bool(true)) => b,
            _ => self.apply(P::Or, &[a, b]),
        }
    }
}

//! The types of values in a rule.

use crate::model::rule::Expr;
use crate::model::{Arg, Literal, Output, Type};

#[derive(Clone, Debug, PartialEq)]
pub enum Ty {
    Tensor,
    /// With its length, where that is known.
    Tensors(Option<usize>),
    /// A tensor in one branch and a number in another, which only an op can take.
    Operand,
    Int,
    Ints,
    Float,
    Floats,
    Bool,
    /// With the values that it can have, or none if it can be any text.
    Str(Vec<String>),
    DType,
    /// The results of an op that are not all single tensors.
    Tuple(Vec<Member>),
    /// `[]`, which is a list of any kind.
    Empty,
    /// `None`, which is an optional of any type.
    Absent,
}

/// The type of one result, or of all together.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub ty: Ty,
    pub optional: bool,
}

impl Member {
    pub fn of_output(output: &Output) -> Self {
        Self { ty: Ty::declared(output.ty(), &[]), optional: output.optional }
    }

    pub fn of_results<'a>(outputs: impl IntoIterator<Item = &'a Output>) -> Self {
        match outputs.into_iter().collect::<Vec<_>>()[..] {
            [only] => Self::of_output(only),
            ref all if all.iter().all(|output| output.is_single()) => Ty::Tensors(Some(all.len())).into(),
            ref all => Ty::Tuple(all.iter().copied().map(Self::of_output).collect()).into(),
        }
    }

    pub fn typed(self, expr: Expr) -> Typed {
        Typed { expr, ty: self.ty, optional: self.optional }
    }
}

impl From<Ty> for Member {
    fn from(ty: Ty) -> Self {
        Self { ty, optional: false }
    }
}

#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub ty: Ty,
    pub optional: bool,
}

impl Typed {
    pub fn new(expr: Expr, ty: Ty) -> Self {
        Self { expr, optional: ty == Ty::Absent, ty }
    }

    pub fn literal(literal: Literal) -> Self {
        let choices = if let Literal::Str(value) = &literal { vec![value.clone()] } else { vec![] };
        let ty = Ty::declared(literal.ty(), &choices);
        Self::new(Expr::Literal(literal), ty)
    }
}

impl Ty {
    pub fn declared(ty: Type, choices: &[String]) -> Self {
        match ty {
            Type::Tensor => Self::Tensor,
            Type::Tensors => Self::Tensors(None),
            Type::Int => Self::Int,
            Type::Ints => Self::Ints,
            Type::Float => Self::Float,
            Type::Floats => Self::Floats,
            Type::Bool => Self::Bool,
            Type::Str => Self::Str(choices.to_vec()),
            Type::DType => Self::DType,
        }
    }

    pub fn of_arg(arg: &Arg) -> Self {
        Self::declared(arg.ty, &arg.choices)
    }

    /// That of each item, if it is a list.
    pub fn item(&self) -> Option<Self> {
        match self {
            Self::Tensors(_) => Some(Self::Tensor),
            Self::Ints | Self::Empty => Some(Self::Int),
            Self::Floats => Some(Self::Float),
            _ => None,
        }
    }

    pub fn holds_tensors(&self) -> bool {
        matches!(self, Self::Tensor | Self::Tensors(_) | Self::Operand | Self::Tuple(_))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Float)
    }

    /// Whether an op's parameter of this type takes `given`. The choices of a `str` are checked apart.
    pub fn takes(&self, given: &Self) -> bool {
        match (self, given) {
            (Self::Tensor, Self::Operand | Self::Int | Self::Float)
            | (Self::Ints | Self::Float, Self::Int)
            | (Self::Floats, Self::Ints | Self::Int | Self::Float)
            | (Self::Ints | Self::Floats | Self::Tensors(None), Self::Empty)
            | (Self::Tensors(None), Self::Tensors(_))
            | (Self::Str(_), Self::Str(_)) => true,
            _ => self == given,
        }
    }

    /// The type of a value that is one or the other.
    pub fn join(&self, other: &Self) -> Option<Self> {
        let one_way = |a: &Self, b: &Self| match (a, b) {
            _ if a == b => Some(a.clone()),
            (_, Self::Absent) | (Self::Ints, Self::Empty) | (Self::Float, Self::Int) => Some(a.clone()),
            (Self::Floats, Self::Ints | Self::Empty) => Some(a.clone()),
            (Self::Str(any), Self::Str(_)) if any.is_empty() => Some(a.clone()),
            (Self::Tensors(_), Self::Tensors(_) | Self::Empty) => Some(Self::Tensors(None)),
            (Self::Tensor | Self::Operand, Self::Operand | Self::Int | Self::Float) => Some(Self::Operand),
            (Self::Str(a), Self::Str(b)) if !b.is_empty() => {
                Some(Self::Str(a.iter().chain(b.iter().filter(|choice| !a.contains(choice))).cloned().collect()))
            }
            _ => None,
        };
        one_way(self, other).or_else(|| one_way(other, self))
    }
}

impl std::fmt::Display for Ty {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Tensors(Some(length)) => {
                return write!(f, "a list of {}", crate::diagnostic::count(*length, "tensor"));
            }
            Self::Tuple(members) => return write!(f, "a tuple of {} results", members.len()),
            Self::Tensor => "a `Tensor`",
            Self::Tensors(None) => "a `Tensor[]`",
            Self::Operand => "a tensor or a number",
            Self::Int => "an `int`",
            Self::Ints => "an `int[]`",
            Self::Float => "a `float`",
            Self::Floats => "a `float[]`",
            Self::Bool => "a `bool`",
            Self::Str(_) => "a `str`",
            Self::DType => "a `DataType`",
            Self::Empty => "an empty list",
            Self::Absent => "`None`",
        })
    }
}

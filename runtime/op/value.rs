//! An argument of any type.

use std::borrow::Cow;
use std::fmt;

use super::def::{Literal, OpDef};
use crate::{DType, Meta, Param, Tensor};

/// An argument of an op that is called by name.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Value {
    /// Left out: the default, or absent.
    #[default]
    None,
    /// A `Tensor`.
    Tensor(Tensor),
    /// A `Tensor[]`.
    List(Vec<Value>),
    /// An `int`. It may also stand for an `int[]`, a `float` or a `Tensor`.
    Int(i64),
    /// An `int[]`.
    Ints(Vec<i64>),
    /// A `float`. It may also stand for a `Tensor`.
    Float(f64),
    /// A `bool`.
    Bool(bool),
    /// A `str`. It may also name a `DataType`.
    Str(Cow<'static, str>),
    /// A `DataType`.
    DType(DType),
    /// A `float[]`.
    Floats(Vec<f64>),
    /// A tensor whose data was not kept.
    #[doc(hidden)]
    Meta(Meta),
}

/// The arguments of a call, or the gradients that a rule gives.
pub(crate) type Values = smallvec::SmallVec<[Value; 2]>;

impl Value {
    pub(crate) fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub(crate) fn tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    pub(crate) fn shape_and_dtype(&self) -> Option<(&[usize], DType)> {
        match self {
            Self::Tensor(tensor) => Some((tensor.shape(), tensor.dtype())),
            Self::Meta(meta) => Some((meta.shape(), meta.dtype())),
            _ => None,
        }
    }

    pub(crate) fn shape(&self) -> Option<&[usize]> {
        self.shape_and_dtype().map(|(shape, _)| shape)
    }

    /// The items of a list, or else the value itself.
    pub(crate) fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }

    pub(crate) fn items_mut(&mut self) -> &mut [Self] {
        match self {
            Self::List(items) => items,
            single => std::slice::from_mut(single),
        }
    }

    /// A copy that keeps no buffer and no graph alive.
    #[inline]
    pub(crate) fn without_data(&self) -> Self {
        match self {
            Self::Tensor(tensor) if !tensor.view().is_number => Self::Meta(tensor.meta()),
            Self::List(items) => Self::List(items.iter().map(Self::without_data).collect()),
            attribute_or_number => attribute_or_number.clone(),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Tensor(tensor) => match tensor.as_number() {
                Some(number) => write!(f, "{:?}", number.cast::<f64>()),
                None => tensor.meta().fmt(f),
            },
            Self::List(items) if items.len() > 8 => write!(f, "{:?} and {} more", &items[..6], items.len() - 6),
            Self::List(items) => items.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Ints(values) if values.len() > 64 => write!(f, "{:?} and {} more", &values[..6], values.len() - 6),
            Self::Ints(values) => values.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Floats(values) if values.len() > 16 => write!(f, "{:?} and {} more", &values[..6], values.len() - 6),
            Self::Floats(values) => values.fmt(f),
            Self::Bool(value) => value.fmt(f),
            Self::Str(value) => value.fmt(f),
            Self::DType(dtype) => f.write_str(dtype.name()),
            Self::Meta(meta) => meta.fmt(f),
        }
    }
}

/// The arguments of a call, for an error.
#[cold]
pub(crate) fn describe(op: &OpDef, args: &[Value]) -> String {
    let given = op.args.iter().zip(args).filter(|(_, value)| !value.is_none());
    given.map(|(arg, value)| format!("{}: {value:?}", arg.name)).collect::<Vec<_>>().join(", ")
}

macro_rules! conversions {
    ($($ty:ty, |$value:ident| $converted:expr;)*) => {$(
        impl From<$ty> for Value {
            fn from($value: $ty) -> Self {
                $converted
            }
        }
    )*};
}

conversions! {
    Tensor, |tensor| Self::Tensor(tensor);
    &Tensor, |tensor| Self::Tensor(tensor.clone());
    &Param, |param| Self::Tensor(param.tensor());
    Vec<Tensor>, |tensors| Self::List(tensors.into_iter().map(Self::Tensor).collect());
    i64, |value| Self::Int(value);
    Vec<i64>, |values| Self::Ints(values);
    f64, |value| Self::Float(value);
    bool, |value| Self::Bool(value);
    &'static str, |text| Self::Str(text.into());
    String, |text| Self::Str(text.into());
    DType, |dtype| Self::DType(dtype);
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}

impl Literal {
    #[doc(hidden)]
    pub fn to_value(self) -> Value {
        match self {
            Self::Int(value) => value.into(),
            Self::Ints(values) => values.to_vec().into(),
            Self::Float(value) => value.into(),
            Self::Floats(values) => Value::Floats(values.to_vec()),
            Self::Bool(value) => value.into(),
            Self::Str(text) => text.into(),
            Self::DType(dtype) => dtype.into(),
        }
    }
}

//! Reads a value as the Rust type of a parameter.
#![allow(missing_docs, reason = "for generated code only")]

use super::{Retained, Value};
use crate::{DType, Meta, Result, Tensor, bail};

pub fn get<'a, T: FromValue<'a>>(value: &'a Value) -> Result<T> {
    match T::from_value(value) {
        Some(typed) => Ok(typed),
        None => bail!(Other, "expected {}, found {value:?}", std::any::type_name::<T>()),
    }
}

/// A parameter of a hand-written function.
pub trait FromValue<'a>: Sized {
    fn from_value(value: &'a Value) -> Option<Self>;
}

macro_rules! from_values {
    ($($ty:ty { $($pattern:pat => $typed:expr),* })*) => {$(
        impl<'a> FromValue<'a> for $ty {
            fn from_value(value: &'a Value) -> Option<Self> {
                match value {
                    $($pattern => Some($typed),)*
                    _ => None,
                }
            }
        }
    )*};
}

from_values! {
    &'a Tensor { Value::Tensor(tensor) => tensor }
    Tensor { Value::Tensor(tensor) => tensor.clone() }
    Meta { Value::Tensor(tensor) => tensor.meta(), Value::Meta(meta) => meta.clone() }
    Retained {
        Value::Tensor(tensor) => Retained { meta: tensor.meta(), data: Some(tensor.clone()) },
        Value::Meta(meta) => Retained { meta: meta.clone(), data: None }
    }
    i64 { Value::Int(value) => *value }
    &'a [i64] { Value::Ints(values) => values }
    f64 { Value::Float(value) => *value, Value::Int(value) => *value as f64 }
    &'a [f64] { Value::Floats(values) => values }
    bool { Value::Bool(value) => *value }
    &'a str { Value::Str(text) => text }
    DType { Value::DType(dtype) => *dtype }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: &'a Value) -> Option<Self> {
        if value.is_none() { Some(None) } else { T::from_value(value).map(Some) }
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Vec<T> {
    fn from_value(value: &'a Value) -> Option<Self> {
        value.items().iter().map(T::from_value).collect()
    }
}

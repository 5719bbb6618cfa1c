//! The small functions that generated code is made of.
#![allow(missing_docs, reason = "for generated code only")]

use super::call::call_at;
use super::def::OpDef;
use super::{Context, OpTable, Outputs, Retained, Value};
use crate::{DType, Meta, Result, Tensor, bail};

pub const fn table(ops: &'static [&'static OpDef]) -> OpTable {
    OpTable(ops)
}

pub fn tensors(tensors: impl IntoIterator<Item: Into<Tensor>>) -> Value {
    Value::List(tensors.into_iter().map(|tensor| Value::Tensor(tensor.into())).collect())
}

#[track_caller]
pub fn call_for_one(op: &'static OpDef, args: &mut [Value]) -> Result<Tensor> {
    counted(op, super::call(op, args)?).map(|[only]| only)
}

#[track_caller]
pub fn call_for_tuple<const N: usize, T: From<[Tensor; N]>>(op: &'static OpDef, args: &mut [Value]) -> Result<T> {
    counted(op, super::call(op, args)?).map(T::from)
}

#[track_caller]
pub fn call_for_list(op: &'static OpDef, args: &mut [Value]) -> Result<Vec<Tensor>> {
    Ok(super::call(op, args)?.into_vec())
}

fn counted<const N: usize>(op: &OpDef, outputs: Outputs) -> Result<[Tensor; N]> {
    crate::ensure!(outputs.len() == N, Other, "{} gave {} results, but declares {N}", op.name, outputs.len());
    let mut outputs = outputs.into_iter();
    Ok(std::array::from_fn(|_| outputs.next().expect("counted above")))
}

/// A call from within a rule. Several results make a list.
pub fn call<const N: usize>(context: &Context, op: &'static OpDef, mut args: [Value; N]) -> Result<Value> {
    call_in_rule(context, op, &mut args)
}

fn call_in_rule(context: &Context, op: &'static OpDef, args: &mut [Value]) -> Result<Value> {
    let mut outputs = call_at(op, args, context.site)?;
    Ok(if op.returns_list() || outputs.len() != 1 { outputs.into_vec().into() } else { outputs.swap_remove(0).into() })
}

/// A list of ints or of tensors, with any lists among the items spliced in.
pub fn list(items: &[Value]) -> Value {
    let (mut ints, mut tensors) = (Vec::new(), Vec::new());
    for item in items {
        match item {
            Value::Int(value) => ints.push(*value),
            Value::Ints(values) => ints.extend(values),
            other => tensors.extend_from_slice(other.items()),
        }
    }
    if tensors.is_empty() { Value::Ints(ints) } else { Value::List(tensors) }
}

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

/// The gradients of a `Tensor[]`.
pub fn gradient_list(gradients: Vec<Option<Tensor>>) -> Value {
    Value::List(gradients.into_iter().map(Value::from).collect())
}

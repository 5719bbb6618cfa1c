//! The small functions that generated code is made of.
#![allow(missing_docs, reason = "for generated code only")]

use opforge_kernels::Scalar;

pub use super::indices::{as_i64, as_i64_meta, index_for};
use super::{OpTable, call_at};
use crate::op::def::{OpDef, ScalarSource};
pub use crate::op::typed::{FromValue, get};
use crate::op::{Context, Frame, Outputs, Value, formula, regions};
use crate::{Result, Tensor};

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

/// The size of a named axis.
pub fn count(context: &Context, frame: &Frame, axis: usize) -> Result<Value> {
    let axes = regions::axes_of(context).expect("only an op with axes counts one");
    Ok(Value::Int(axes.count(context, frame, axis)? as i64))
}

/// The attributes and sizes of a formula's call.
pub fn scalars(context: &Context, frame: &Frame, sources: &[ScalarSource]) -> Result<Vec<Scalar>> {
    let all =
        |count: &dyn Fn(_) -> usize| sources.iter().map(|&source| formula::scalar(source, count, frame)).collect();
    match regions::axes_of(context) {
        Some(axes) => axes.solve(context, frame).map(|space| all(&|axes| space.count(axes))),
        None => formula::space_of(context, frame).map(|space| all(&|_| space.count())),
    }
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

/// The gradients of a `Tensor[]`.
pub fn gradient_list(gradients: Vec<Option<Tensor>>) -> Value {
    Value::List(gradients.into_iter().map(Value::from).collect())
}

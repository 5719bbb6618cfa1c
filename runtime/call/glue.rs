//! The small functions that generated code is made of.
#![allow(missing_docs, reason = "for generated code only")]

use opforge_kernels::Scalar;

pub use super::call_for_values;
pub use super::indices::{as_i64, as_i64_meta, index_for};
use super::{OpTable, results_at};
use crate::op::def::{OpDef, ScalarSource};
pub use crate::op::typed::{FromValue, get};
use crate::op::{Context, Frame, Value, builtin, formula, regions};
use crate::{Result, Tensor};

pub const fn table(ops: &'static [&'static OpDef]) -> OpTable {
    OpTable(ops)
}

pub fn tensors(tensors: impl IntoIterator<Item: Into<Tensor>>) -> Value {
    Value::List(tensors.into_iter().map(|tensor| Value::Tensor(tensor.into())).collect())
}

#[track_caller]
pub fn call_for_one(op: &'static OpDef, args: &mut [Value]) -> Result<Tensor> {
    Ok(super::call(op, args)?.swap_remove(0))
}

#[track_caller]
pub fn call_for_tuple<const N: usize, T: From<[Tensor; N]>>(op: &'static OpDef, args: &mut [Value]) -> Result<T> {
    let mut outputs = super::call(op, args)?.into_iter();
    Ok(T::from(std::array::from_fn(|_| outputs.next().expect("there is a tensor for each output"))))
}

#[track_caller]
pub fn call_for_list(op: &'static OpDef, args: &mut [Value]) -> Result<Vec<Tensor>> {
    Ok(super::call(op, args)?.into_vec())
}

/// A call from within a rule. Several results make a list.
pub fn call<const N: usize>(context: &Context, op: &'static OpDef, mut args: [Value; N]) -> Result<Value> {
    call_in_rule(context, op, &mut args)
}

pub fn call_in_rule(context: &Context, op: &'static OpDef, args: &mut [Value]) -> Result<Value> {
    let mut values = results_at(op, args, context.site)?.into_values(op);
    Ok(if values.len() == 1 { values.swap_remove(0) } else { Value::List(values.into_vec()) })
}

/// An op of another library, private or not.
pub fn member(library: OpTable, number: usize) -> &'static OpDef {
    library.0[number]
}

/// A standard op, private or not. Its parts may have its name.
pub fn standard_op(name: &str) -> Option<&'static OpDef> {
    crate::ops::OPS.0.iter().copied().filter(|op| op.name == name).min_by_key(|op| op.private)
}

pub fn compute(context: &Context) -> Value {
    context.compute_dtype().into()
}

/// The value of a `let` that several gradients use.
pub fn shared(frame: &Frame, number: usize, compute: impl FnOnce() -> Result<Value>) -> Result<Value> {
    if let Some(known) = frame.shared.borrow().get(&number) {
        return Ok(known.clone());
    }
    compute().inspect(|value| drop(frame.shared.borrow_mut().insert(number, value.clone())))
}

/// The values of `body` for each item and its position, joined as by [`list`].
pub fn map(items: &Value, mut body: impl FnMut(Value, Value) -> Result<Value>) -> Result<Value> {
    let positions = (0..builtin::length(items) as i64).map(Value::Int);
    Ok(list(&positions.map(|position| body(builtin::item(items, &position)?, position)).collect::<Result<Vec<_>>>()?))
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
        _ if !sources.iter().any(|source| matches!(source, ScalarSource::Count(_))) => Ok(all(&|_| 0)),
        Some(axes) => axes.solve(context, frame).map(|space| all(&|axes| space.count(axes))),
        None => formula::space_of(context, frame).map(|space| all(&|_| space.count())),
    }
}

/// A list of numbers or of tensors, with any lists among the items spliced in.
pub fn list(items: &[Value]) -> Value {
    let mut list = Value::Ints(Vec::new());
    for item in items {
        if let (Value::Ints(ints), Value::Float(_) | Value::Floats(_)) = (&list, item) {
            list = Value::Floats(ints.iter().map(|&int| int as f64).collect());
        }
        match (&mut list, item) {
            (Value::Ints(ints), &Value::Int(int)) => ints.push(int),
            (Value::Ints(ints), Value::Ints(more)) => ints.extend(more),
            (Value::Floats(floats), &Value::Int(int)) => floats.push(int as f64),
            (Value::Floats(floats), Value::Ints(more)) => floats.extend(more.iter().map(|&int| int as f64)),
            (Value::Floats(floats), &Value::Float(float)) => floats.push(float),
            (Value::Floats(floats), Value::Floats(more)) => floats.extend(more),
            // An empty list of any kind is one of ints.
            (Value::List(_), Value::Ints(_)) => {}
            (Value::List(tensors), more) => tensors.extend_from_slice(more.items()),
            (_, tensors) => list = Value::List(tensors.items().to_vec()),
        }
    }
    list
}

/// The gradients of a `Tensor[]`.
pub fn gradient_list(gradients: Vec<Option<Tensor>>) -> Value {
    Value::List(gradients.into_iter().map(Value::from).collect())
}

//! Shows an `index` tensor as i64 to hand-written functions and to rules, however it is stored.
//!
//! Graphs and recompute keep the tensor as it was given, so the wide copy lasts only as long as its reader needs it.

use std::borrow::Cow;

use super::glue;
use crate::__private::standard;
use crate::op::def::OpDef;
use crate::op::{Context, Value};
use crate::{DType, Meta, Result};

/// The argument with i64 elements.
pub fn as_i64<'a>(context: &Context, index: &'a Value) -> Result<Cow<'a, Value>> {
    if is_small(index) { widened(context, index).map(Cow::Owned) } else { Ok(Cow::Borrowed(index)) }
}

/// The same for a reader of shapes and dtypes, which needs no copy.
pub fn as_i64_meta(index: &Value) -> Cow<'_, Value> {
    if is_small(index) { Cow::Owned(widened_meta(index)) } else { Cow::Borrowed(index) }
}

/// What a rule passes on to another op. If that takes it as an index too, a formula can still read it in place.
pub fn index_for(context: &Context, index: &Value, callee: &OpDef, position: usize) -> Result<Value> {
    if callee.args[position].is_index() { Ok(index.clone()) } else { as_i64(context, index).map(Cow::into_owned) }
}

fn is_small(index: &Value) -> bool {
    index.items().iter().filter_map(Value::shape_and_dtype).any(|(_, dtype)| dtype.is_small_integer())
}

fn widened(context: &Context, index: &Value) -> Result<Value> {
    match index {
        Value::List(items) => items.iter().map(|item| widened(context, item)).collect::<Result<_>>().map(Value::List),
        // As a call, so that recompute can replay it for the calls that a rule goes on to make.
        Value::Tensor(_) => glue::call(context, &standard::cast::OP, [index.clone(), DType::I64.into()]),
        without_data => Ok(widened_meta(without_data)),
    }
}

fn widened_meta(index: &Value) -> Value {
    match index.shape() {
        Some(shape) => Value::Meta(Meta::new(shape, DType::I64)),
        None => Value::List(index.items().iter().map(widened_meta).collect()),
    }
}

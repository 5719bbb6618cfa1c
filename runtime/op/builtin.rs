//! What a rule can do with shapes and attributes. The generator's table of builtins has the types.
#![allow(missing_docs, reason = "for generated code only")]

use super::Value;
use super::typed::get;
use crate::tensor::position;
use crate::{DType, Error, ErrorKind, Meta, Result, bail};

fn count(value: usize) -> Value {
    Value::Int(value.try_into().unwrap_or(i64::MAX))
}

pub fn shape(x: &Value) -> Result<Value> {
    Ok(Value::Ints(get::<Meta>(x)?.shape().iter().map(|&size| size as i64).collect()))
}

pub fn dtype(x: &Value) -> Result<Value> {
    Ok(get::<Meta>(x)?.dtype().into())
}

pub fn ndim(x: &Value) -> Result<Value> {
    Ok(count(get::<Meta>(x)?.ndim()))
}

pub fn numel(x: &Value) -> Result<Value> {
    Ok(count(get::<Meta>(x)?.numel()))
}

pub fn size(x: &Value, dim: &Value) -> Result<Value> {
    get::<Meta>(x)?.size(get(dim)?).map(count)
}

pub fn axis(x: &Value, dim: &Value) -> Result<Value> {
    get::<Meta>(x)?.axis(get(dim)?).map(count)
}

pub fn is_float(dtype: &Value) -> Result<Value> {
    Ok(get::<DType>(dtype)?.is_float().into())
}

pub fn is_some(optional: &Value) -> Result<Value> {
    Ok((!optional.is_none()).into())
}

pub fn is_none(optional: &Value) -> Result<Value> {
    Ok(optional.is_none().into())
}

fn length(list: &Value) -> usize {
    match list {
        Value::Ints(values) => values.len(),
        other => other.items().len(),
    }
}

fn place(list: &Value, index: &Value) -> Result<usize> {
    let outside = || Error::new(ErrorKind::Shape, format_args!("position {index:?} is out of range for {list:?}"));
    position(get(index)?, length(list)).ok_or_else(outside)
}

pub fn len(list: &Value) -> Result<Value> {
    Ok(count(length(list)))
}

pub fn product(list: &Value) -> Result<Value> {
    get::<&[i64]>(list)?.iter().try_fold(Value::Int(1), |product, &factor| mul(&product, &factor.into()))
}

pub fn contains(list: &Value, item: &Value) -> Result<Value> {
    Ok(get::<&[i64]>(list)?.contains(&get(item)?).into())
}

pub fn with(list: &Value, index: &Value, item: &Value) -> Result<Value> {
    let mut values = get::<&[i64]>(list)?.to_vec();
    values[place(list, index)?] = get(item)?;
    Ok(values.into())
}

pub fn without(list: &Value, index: &Value) -> Result<Value> {
    let mut values = get::<&[i64]>(list)?.to_vec();
    values.remove(place(list, index)?);
    Ok(values.into())
}

pub fn item(list: &Value, index: &Value) -> Result<Value> {
    let index = place(list, index)?;
    Ok(match list {
        Value::Ints(values) => values[index].into(),
        other => other.items()[index].clone(),
    })
}

/// Bounds past either end are clamped, as in Python.
pub fn slice(list: &Value, start: &Value, end: &Value) -> Result<Value> {
    let len = length(list) as i64;
    let clamped = |bound: i64| if bound < 0 { (bound + len).max(0) } else { bound.min(len) } as usize;
    let start = clamped(get(start)?);
    let range = start..clamped(get(end)?).max(start);
    Ok(match list {
        Value::Ints(values) => values[range].to_vec().into(),
        other => Value::List(other.items()[range].to_vec()),
    })
}

macro_rules! arithmetic {
    ($($name:ident: $int:expr, $float:expr;)*) => {$(
        pub fn $name(a: &Value, b: &Value) -> Result<Value> {
            match (a, b) {
                (&Value::Int(x), &Value::Int(y)) => match $int(x, y) {
                    Some(result) => Ok(Value::from(result)),
                    None => bail!(Argument, "{}({x}, {y}) overflows or divides by zero", stringify!($name)),
                },
                _ => Ok($float(get::<f64>(a)?, get::<f64>(b)?).into()),
            }
        }
    )*};
}

arithmetic! {
    add: i64::checked_add, |x, y| -> f64 { x + y };
    sub: i64::checked_sub, |x, y| -> f64 { x - y };
    mul: i64::checked_mul, |x, y| -> f64 { x * y };
    div: i64::checked_div, |x, y| -> f64 { x / y };
    min: |x, y| Some(i64::min(x, y)), f64::min;
    max: |x, y| Some(i64::max(x, y)), f64::max;
    lt: |x, y| Some(x < y), |x, y| x < y;
    le: |x, y| Some(x <= y), |x, y| x <= y;
    gt: |x, y| Some(x > y), |x, y| x > y;
    ge: |x, y| Some(x >= y), |x, y| x >= y;
}

/// With the sign of the divisor, as for tensors.
pub fn rem(a: &Value, b: &Value) -> Result<Value> {
    let (x, y) = (get::<i64>(a)?, get::<i64>(b)?);
    let Some(rest) = x.checked_rem(y) else { bail!(Argument, "rem({x}, {y}) overflows or divides by zero") };
    Ok(Value::Int(if rest != 0 && (rest < 0) != (y < 0) { rest + y } else { rest }))
}

pub fn neg(value: &Value) -> Result<Value> {
    mul(value, &Value::Int(-1))
}

pub fn sqrt(value: &Value) -> Result<Value> {
    Ok(get::<f64>(value)?.sqrt().into())
}

pub fn not(value: &Value) -> Result<Value> {
    Ok((!get::<bool>(value)?).into())
}

pub fn eq(a: &Value, b: &Value) -> Result<Value> {
    Ok(Value::Bool(match (a, b) {
        (Value::Int(a), Value::Int(b)) => a == b,
        (Value::Ints(a), Value::Ints(b)) => a == b,
        (Value::Bool(a), Value::Bool(b)) => a == b,
        (Value::Str(a), Value::Str(b)) => a == b,
        (Value::DType(a), Value::DType(b)) => a == b,
        (Value::None, other) | (other, Value::None) => other.is_none(),
        _ => get::<f64>(a)? == get::<f64>(b)?,
    }))
}

pub fn ne(a: &Value, b: &Value) -> Result<Value> {
    not(&eq(a, b)?)
}

//! What a rule can do with shapes and attributes. The generator's table of builtins has the types.
#![allow(missing_docs, reason = "for generated code only")]

use opforge_kernels::layout::broadcast_shapes;

use super::Value;
use super::typed::get;
use crate::ints::sizes;
use crate::tensor::position;
use crate::{DType, Error, ErrorKind, Meta, Result, Slice, Tensor, bail, bf16, ensure, f16};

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

pub fn requires_grad(x: &Value) -> Result<Value> {
    Ok(x.tensor().is_some_and(Tensor::requires_grad).into())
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

pub fn least(dtype: &Value) -> Result<Value> {
    Ok(range(get(dtype)?).0)
}

pub fn greatest(dtype: &Value) -> Result<Value> {
    Ok(range(get(dtype)?).1)
}

/// The finite ends of a dtype.
fn range(dtype: DType) -> (Value, Value) {
    let floats = |greatest: f64| (Value::Float(-greatest), Value::Float(greatest));
    let ints = |least: i64, greatest: i64| (Value::Int(least), Value::Int(greatest));
    match dtype {
        DType::F64 => floats(f64::MAX),
        DType::F32 => floats(f32::MAX.into()),
        DType::BF16 => floats(bf16::MAX.into()),
        DType::F16 => floats(f16::MAX.into()),
        DType::I32 => ints(i32::MIN.into(), i32::MAX.into()),
        DType::I8 => ints(i8::MIN.into(), i8::MAX.into()),
        DType::U8 => ints(0, u8::MAX.into()),
        DType::Bool => ints(0, 1),
        _ => ints(i64::MIN, i64::MAX),
    }
}

pub fn detach(x: &Value) -> Result<Value> {
    Ok(get::<&Tensor>(x)?.detach().into())
}

/// Each part is an int for a position, two for a range, or nothing for the dimensions that the others leave.
pub fn subscript(x: &Value, parts: &Value) -> Result<Value> {
    let (x, parts, mut slices) = (get::<&Tensor>(x)?, parts.items(), Vec::new());
    for part in parts {
        match part {
            Value::None => slices.resize(slices.len() + (x.ndim() + 1).saturating_sub(parts.len()), Slice::from(..)),
            Value::Ints(ends) if ends[1] == i64::MAX => slices.push(Slice::from(ends[0]..)),
            Value::Ints(ends) => slices.push(Slice::from(ends[0]..ends[1])),
            position => slices.push(Slice::from(get::<i64>(position)?)),
        }
    }
    x.sliced(slices).map(Value::Tensor)
}

pub fn is_some(optional: &Value) -> Result<Value> {
    Ok((!optional.is_none()).into())
}

pub fn is_none(optional: &Value) -> Result<Value> {
    Ok(optional.is_none().into())
}

pub(crate) fn length(list: &Value) -> usize {
    match list {
        Value::Ints(values) => values.len(),
        Value::Floats(values) => values.len(),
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

pub fn sum(list: &Value) -> Result<Value> {
    get::<&[i64]>(list)?.iter().try_fold(Value::Int(0), |sum, &term| add(&sum, &term.into()))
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

pub fn broadcast(a: &Value, b: &Value) -> Result<Value> {
    let Some(shape) = broadcast_shapes(&sizes(get(a)?)?, &sizes(get(b)?)?) else {
        bail!(Shape, "the shapes {a:?} and {b:?} do not broadcast")
    };
    Ok(Value::Ints(shape.iter().map(|&size| size as i64).collect()))
}

pub fn item(list: &Value, index: &Value) -> Result<Value> {
    let index = place(list, index)?;
    Ok(match list {
        Value::Ints(values) => values[index].into(),
        Value::Floats(values) => values[index].into(),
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
        Value::Floats(values) => Value::Floats(values[range].to_vec()),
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

pub fn abs(value: &Value) -> Result<Value> {
    if get::<f64>(value)?.is_sign_negative() { neg(value) } else { Ok(value.clone()) }
}

pub fn quotient(a: &Value, b: &Value) -> Result<Value> {
    Ok((get::<f64>(a)? / get::<f64>(b)?).into())
}

pub fn pow(base: &Value, exponent: &Value) -> Result<Value> {
    Ok(get::<f64>(base)?.powf(get(exponent)?).into())
}

macro_rules! functions {
    ($finish:ident: $($name:ident $function:ident),*) => {$(
        pub fn $name(value: &Value) -> Result<Value> {
            $finish(value, f64::$function)
        }
    )*};
}

functions!(to_float: sqrt sqrt, exp exp, log ln, log2 log2);
functions!(to_int: floor floor, ceil ceil, round round_ties_even, trunc trunc);

fn to_float(value: &Value, function: fn(f64) -> f64) -> Result<Value> {
    Ok(function(get(value)?).into())
}

fn to_int(value: &Value, rounding: fn(f64) -> f64) -> Result<Value> {
    let &Value::Float(float) = value else { return Ok(value.clone()) };
    ensure!((i64::MIN as f64..i64::MAX as f64).contains(&float), Argument, "{float:?} does not fit in an int");
    Ok(Value::Int(rounding(float) as i64))
}

pub fn not(value: &Value) -> Result<Value> {
    Ok((!get::<bool>(value)?).into())
}

pub fn eq(a: &Value, b: &Value) -> Result<Value> {
    Ok(Value::Bool(match (a, b) {
        (Value::Int(a), Value::Int(b)) => a == b,
        (Value::Ints(a), Value::Ints(b)) => a == b,
        (Value::Floats(a), Value::Floats(b)) => a == b,
        (Value::Floats(a), Value::Ints(b)) | (Value::Ints(b), Value::Floats(a)) => {
            a.iter().copied().eq(b.iter().map(|&whole| whole as f64))
        }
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

macro_rules! by_name {
    ($($params:tt: $($name:ident)*;)*) => {
        /// For a rule that is interpreted. `None` if no builtin has this name and so many arguments.
        pub fn by_name(name: &str, args: &[Value]) -> Option<Result<Value>> {
            match (name, args) {
                $($((stringify!($name), by_name!(@pattern $params)) => Some($name $params),)*)*
                _ => None,
            }
        }
    };
    (@pattern ($($param:ident),*)) => { [$($param),*] };
}

by_name! {
    (a): shape dtype ndim numel requires_grad is_float least greatest detach is_some is_none len product sum neg not;
    (a): sqrt abs exp log log2 floor ceil round trunc;
    (a, b): size axis contains without broadcast min max pow item subscript add sub mul div quotient rem eq ne lt le gt ge;
    (a, b, c): with slice;
}

//! Tensors and attributes as JSON.

use opforge::dynamic::Value;
use opforge::{DType, IntegerElement, Result, Tensor};
use serde_json::{Map, Value as Json, json};

use super::malformed;

pub(super) fn object<'a>(value: &'a Json, name: &str) -> Result<&'a Map<String, Json>> {
    value.as_object().ok_or_else(|| malformed(format_args!("`{name}` must be an object")))
}

/// Adds to `trainable` each tensor that requires a gradient, under the name that its gradient will have.
pub(super) fn argument(name: &str, value: &Json, trainable: &mut Vec<(String, Tensor)>) -> Result<Value> {
    Ok(match value {
        Json::Null => Value::None,
        Json::Bool(flag) => (*flag).into(),
        Json::Object(_) => {
            let mut tensor = to_tensor(value).map_err(|error| error.context(name))?;
            if value["requires_grad"] == true {
                tensor = tensor.requiring_grad().map_err(|error| error.context(name))?;
                trainable.push((name.to_owned(), tensor.clone()));
            }
            tensor.into()
        }
        Json::Array(items) => match items.iter().map(Json::as_i64).collect::<Option<Vec<_>>>() {
            Some(ints) => ints.into(),
            None if let Some(floats) = items.iter().map(to_float).collect() => Value::Floats(floats),
            None => {
                let items =
                    items.iter().enumerate().map(|(index, item)| argument(&format!("{name}.{index}"), item, trainable));
                Value::List(items.collect::<Result<_>>()?)
            }
        },
        _ if let Some(int) = value.as_i64() => int.into(),
        _ if let Some(float) = to_float(value) => float.into(),
        _ => value.as_str().unwrap_or_default().to_owned().into(),
    })
}

fn to_float(value: &Json) -> Option<f64> {
    match value.as_str() {
        Some("inf") => Some(f64::INFINITY),
        Some("-inf") => Some(f64::NEG_INFINITY),
        Some("nan") => Some(f64::NAN),
        _ => value.as_f64(),
    }
}

fn list<T>(tensor: &Json, key: &str, what: &str, read: impl Fn(&Json) -> Option<T>) -> Result<Vec<T>> {
    let items = tensor[key].as_array().and_then(|items| items.iter().map(read).collect());
    items.ok_or_else(|| malformed(format_args!("a tensor's `{key}` must be a list of {what}")))
}

fn from_integers<T: IntegerElement + TryFrom<i64>>(tensor: &Json, shape: Vec<i64>, what: &str) -> Result<Tensor> {
    Tensor::from_integers(&list(tensor, "data", what, |item| T::try_from(item.as_i64()?).ok())?, shape)
}

pub(super) fn to_tensor(value: &Json) -> Result<Tensor> {
    let dtype = value["dtype"].as_str().and_then(|name| name.parse::<DType>().ok());
    let dtype =
        dtype.ok_or_else(|| malformed("a tensor's `dtype` must be f64, f32, bf16, f16, i64, i32, i8, u8 or bool"))?;
    let shape = list(value, "shape", "integers", Json::as_i64)?;
    let to_bool = |item: &Json| item.as_bool().or_else(|| item.as_i64().map(|number| number != 0));
    match dtype {
        DType::I64 => from_integers::<i64>(value, shape, "integers"),
        DType::I32 => from_integers::<i32>(value, shape, "integers that fit an i32"),
        DType::I8 => from_integers::<i8>(value, shape, "integers from -128 to 127"),
        DType::U8 => from_integers::<u8>(value, shape, "integers from 0 to 255"),
        DType::Bool => Tensor::from_slice(&list(value, "data", "bools", to_bool)?, shape),
        _ => Tensor::from_slice(&list(value, "data", "numbers", to_float)?, shape)?.cast(dtype),
    }
}

pub(super) fn from_optional(tensor: &Option<Tensor>) -> Result<Json> {
    tensor.as_ref().map_or(Ok(Json::Null), from_tensor)
}

fn from_tensor(tensor: &Tensor) -> Result<Json> {
    let from_float =
        |value: f64| if value.is_finite() { Json::from(value) } else { value.to_string().to_lowercase().into() };
    let data: Json = match tensor.dtype() {
        dtype if dtype.is_integer() => tensor.cast(DType::I64)?.to_vec::<i64>()?.into(),
        DType::Bool => tensor.to_vec::<bool>()?.into(),
        _ => tensor.to_vec()?.into_iter().map(from_float).collect(),
    };
    Ok(json!({ "dtype": tensor.dtype().name(), "shape": tensor.shape(), "data": data }))
}

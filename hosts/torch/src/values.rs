//! Arguments and results, between their forms in Python and in Rust.

use opforge::__private::Type;
use opforge::dynamic::Value;
use opforge::{DType, Meta};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyList;

const DTYPES: [(DType, &str); 9] = [
    (DType::F32, "torch.float32"),
    (DType::F64, "torch.float64"),
    (DType::BF16, "torch.bfloat16"),
    (DType::F16, "torch.float16"),
    (DType::I64, "torch.int64"),
    (DType::I32, "torch.int32"),
    (DType::I8, "torch.int8"),
    (DType::U8, "torch.uint8"),
    (DType::Bool, "torch.bool"),
];

pub(crate) fn unknown_dtype(name: &str) -> PyErr {
    PyRuntimeError::new_err(format!("opforge has no dtype like {name}, only {}", DTYPES.map(|it| it.1).join(", ")))
}

/// From a dtype, or its name.
fn dtype(dtype: &Bound<'_, PyAny>) -> PyResult<DType> {
    let name = dtype.str()?;
    let name = name.to_str()?;
    DTYPES.iter().find(|(_, own)| *own == name).map(|(dtype, _)| *dtype).ok_or_else(|| unknown_dtype(name))
}

pub(crate) fn torch_dtype(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyAny>> {
    let name = DTYPES.iter().find(|(own, _)| *own == dtype).ok_or_else(|| unknown_dtype(dtype.name()))?.1;
    py.import("torch")?.getattr(name.trim_start_matches("torch."))
}

/// `tensor` reads whatever stands for one.
pub(crate) fn read<'py>(
    ty: Type,
    value: &Bound<'py, PyAny>,
    tensor: &mut impl FnMut(&Bound<'py, PyAny>) -> PyResult<Value>,
) -> PyResult<Value> {
    Ok(match ty {
        _ if value.is_none() => Value::None,
        Type::Tensor(..) => tensor(value)?,
        Type::Tensors(_) => Value::List(value.try_iter()?.map(|item| tensor(&item?)).collect::<PyResult<_>>()?),
        Type::Int => Value::Int(value.extract()?),
        Type::Ints => Value::Ints(value.extract()?),
        Type::Float => Value::Float(value.extract()?),
        Type::Floats => Value::Floats(value.extract()?),
        Type::Bool => Value::Bool(value.extract()?),
        Type::Str(_) => Value::from(value.extract::<String>()?),
        Type::DType => Value::DType(dtype(value)?),
    })
}

/// An output in its form in Python, where `next` gives each of its tensors in turn.
pub(crate) fn write<'py>(
    py: Python<'py>,
    output: &Value,
    next: &mut impl FnMut() -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    Ok(match output {
        Value::None => py.None().into_bound(py),
        Value::List(items) => PyList::new(py, items.iter().map(|_| next()).collect::<PyResult<Vec<_>>>()?)?.into_any(),
        _ => next()?,
    })
}

/// From each tensor's dtype and rank, and all their sizes in a row.
pub(crate) fn metas(kinds: &[[Bound<'_, PyAny>; 2]], mut sizes: &[usize]) -> PyResult<Vec<Meta>> {
    let too_few = || PyRuntimeError::new_err("the call's sizes do not match its tensors");
    let meta = |[own, rank]: &[Bound<'_, PyAny>; 2]| {
        Ok(Meta::new(sizes.split_off(..rank.extract()?).ok_or_else(too_few)?, dtype(own)?))
    };
    kinds.iter().map(meta).collect()
}

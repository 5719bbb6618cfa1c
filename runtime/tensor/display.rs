//! Printing tensors.

use std::fmt;

use opforge_kernels::{DType, Device};

use super::Tensor;

/// How many items are shown at each end of a long dimension.
const EDGE: usize = 3;

/// As `Tensor(f32[2, 3])`.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.device() {
            Device::Cpu => write!(f, "Tensor({:?})", self.meta()),
            device => write!(f, "Tensor({:?} on {device})", self.meta()),
        }
    }
}

/// The values in nested brackets, without the middle of a long dimension. A precision applies to each float.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Reading reports a kernel's fault only once, so it must not be lost here.
        match self.moved(Device::Cpu) {
            Ok(tensor) => write_nested(&tensor, 0, f),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

fn write_nested(tensor: &Tensor, depth: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let Some((&len, inner)) = tensor.shape().split_first() else {
        let written = match tensor.dtype() {
            DType::Bool => tensor.item::<bool>().map(|value| write!(f, "{value}")),
            dtype if dtype.is_integer() => tensor.values::<i64>().map(|value| write!(f, "{}", value[0])),
            DType::F64 => tensor.item::<f64>().map(|value| fmt::Debug::fmt(&value, f)),
            _ => tensor.item::<f32>().map(|value| fmt::Debug::fmt(&value, f)),
        };
        return written.unwrap_or_else(|_| f.write_str("?"));
    };
    let separator = if inner.is_empty() { ", ".to_owned() } else { format!(",\n{}", " ".repeat(depth + 1)) };
    let skipped = if len > 3 * EDGE { EDGE..len - EDGE } else { len..len };
    f.write_str("[")?;
    for index in (0..skipped.start).chain(skipped.end..len) {
        f.write_str(if index == 0 { "" } else { &separator })?;
        if index == skipped.end {
            write!(f, "...{separator}")?;
        }
        match tensor.restrided(inner, &tensor.strides()[1..], index * tensor.strides()[0]) {
            Ok(item) => write_nested(&item, depth + 1, f)?,
            Err(_) => f.write_str("?")?,
        }
    }
    f.write_str("]")
}

//! What the bindings of hand-written kernels share: the type to compute in, and operands in that type.

use std::marker::PhantomData;

use opforge_kernels::cpu::Axis;
use opforge_kernels::gemm::{Floats, Strided};

use crate::kernel::{Array, Context, Stored};
use crate::{DType, Meta, Precision, Result, Tensor, ensure};

/// Evaluates `$body` with `$T` as the type in which a float dtype is computed.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        if $dtype == $crate::DType::F64 {
            type $T = f64;
            $body
        } else {
            type $T = f32;
            $body
        }
    };
}

/// As [`with_float`], for a float or i64.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        if $dtype == $crate::DType::I64 {
            type $T = i64;
            $body
        } else {
            $crate::ops::compute::with_float!($dtype, $T => $body)
        }
    };
}

/// Evaluates `$body` with `$T` as the type in which a float dtype is stored.
macro_rules! with_any_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::DType::BF16 => {
                type $T = $crate::bf16;
                $body
            }
            $crate::DType::F16 => {
                type $T = $crate::f16;
                $body
            }
            dtype => $crate::ops::compute::with_float!(dtype, $T => $body),
        }
    };
}

pub(super) use {with_any_float, with_float, with_number};

/// A tensor of `T`s, which keeps its strides unless it had to be converted.
pub(super) struct Operand<T>(Tensor, PhantomData<T>);

impl<T: Stored> Operand<T> {
    pub(super) fn new(tensor: &Tensor) -> Result<Self> {
        Ok(Self(tensor.clone().converted(T::DTYPE)?, PhantomData))
    }

    pub(super) fn strided(&self) -> Strided<'_, &[T]> {
        Strided::new(&self.0.buffer().as_slice()[self.0.layout().offset()..], self.0.shape(), self.0.strides())
    }
}

/// A float tensor that a product reads where it lies, whatever its dtype.
pub(super) struct Factor(Tensor, Precision);

impl Factor {
    pub(super) fn new(context: &Context, tensor: &Tensor) -> Result<Self> {
        Self::with_precision(tensor, precision_of(context))
    }

    /// For what is added, and not multiplied.
    pub(super) fn unrounded(tensor: &Tensor) -> Result<Self> {
        Self::with_precision(tensor, Precision::F32)
    }

    fn with_precision(tensor: &Tensor, precision: Precision) -> Result<Self> {
        // A number may be an integer, and has no buffer.
        let dtype = if tensor.dtype().is_float() { tensor.dtype() } else { DType::F64 };
        Ok(Self(tensor.clone().converted(dtype)?, precision))
    }

    /// From the first element on.
    pub(super) fn floats(&self) -> Floats<'_> {
        let (buffer, offset) = (self.0.buffer(), self.0.layout().offset());
        with_any_float!(self.0.dtype(), S => Floats::new::<S>(&buffer.as_slice()[offset..], self.1))
    }

    pub(super) fn strided(&self) -> Strided<'_, Floats<'_>> {
        Strided::new(self.floats(), self.0.shape(), self.0.strides())
    }
}

/// That of the call, unless it computes in f64.
pub(super) fn precision_of(context: &Context) -> Precision {
    if context.dtype.compute() == DType::F32 { context.precision() } else { Precision::F32 }
}

/// Whether f32 activations meet a half weight, which is the one mix that products take.
pub(super) fn is_f32_by_half(x: &Meta, weight: &Meta) -> bool {
    x.dtype() == DType::F32 && matches!(weight.dtype(), DType::BF16 | DType::F16)
}

/// A weight has the dtype of `x`, but for that mix.
pub(super) fn check_dtype(x: &Meta, (name, weight): (&str, &Meta)) -> Result<()> {
    let (own, other) = (x.dtype(), weight.dtype());
    ensure!(own == other || is_f32_by_half(x, weight), DType, "x is {own} but {name} is {other}; cast one of them");
    Ok(())
}

/// A tensor like `meta`, all of whose elements `write` computes as `T`s from the row-major elements of `x`.
pub(super) fn mapped<T: Stored>(x: &Tensor, meta: &Meta, write: impl FnOnce(&mut [T], &[T])) -> Result<Tensor> {
    let mut out = Array::new(meta.shape())?;
    if !out.is_empty() {
        write(&mut out, &x.values()?);
    }
    out.into_tensor_as(meta.dtype())
}

pub(super) fn axis_of(x: &Tensor, dim: i64) -> Result<Axis> {
    Ok(Axis::new(x.shape(), x.meta().axis(dim)?))
}

/// Along a dimension, a 0-d tensor acts as if its shape were `[1]`.
pub(super) fn at_least_1d(shape: &[usize]) -> &[usize] {
    if shape.is_empty() { &[1] } else { shape }
}

/// `x` with another size in one dimension. A 0-d tensor stays as it is.
pub(super) fn resized(x: &Meta, dim: usize, size: usize) -> Meta {
    let shape = x.shape().iter().enumerate().map(|(at, &own)| if at == dim { size } else { own });
    Meta::new(&shape.collect::<opforge_kernels::layout::Dims>(), x.dtype())
}

//! What the bindings of hand-written kernels share: the type to compute in, and operands in that type.

use std::marker::PhantomData;

use opforge_kernels::cpu::Axis;
use opforge_kernels::gemm::Strided;

use crate::kernel::{Array, Stored};
use crate::{Meta, Result, Tensor};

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

pub(super) use {with_float, with_number};

/// A tensor of `T`s, which keeps its strides unless it had to be converted.
pub(super) struct Operand<T>(Tensor, PhantomData<T>);

impl<T: Stored> Operand<T> {
    pub(super) fn new(tensor: &Tensor) -> Result<Self> {
        Ok(Self(tensor.clone().converted(T::DTYPE)?, PhantomData))
    }

    pub(super) fn strided(&self) -> Strided<'_, T> {
        Strided::new(&self.0.buffer().as_slice()[self.0.layout().offset()..], self.0.shape(), self.0.strides())
    }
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

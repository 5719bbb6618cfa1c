//! Moving values between Rust and tensors.

use opforge_kernels::memory::Account;
use opforge_kernels::{Stored, bf16, f16};

use super::{Array, Meta, Tensor};
use crate::ints::{Ints, sizes};
use crate::{Device, Error, ErrorKind, Result, ensure};

/// A Rust type that a tensor can hold: `f64`, `f32`, [`bf16`], [`f16`](struct@f16), `i64` or `bool`.
///
/// It is sealed, so that more types can join it.
pub trait Element: Copy + sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        type Stored: opforge_kernels::Stored;
        fn store(self) -> Self::Stored;
        fn load(stored: Self::Stored) -> Self;
    }
}

macro_rules! elements {
    ($($ty:ty: $stored:ty, |$value:ident| $load:expr;)*) => {$(
        impl Element for $ty {}
        impl sealed::Sealed for $ty {
            type Stored = $stored;
            fn store(self) -> $stored { self.into() }
            fn load($value: $stored) -> Self { $load }
        }
    )*};
}

elements! {
    f64: f64, |value| value;
    f32: f32, |value| value;
    bf16: bf16, |value| value;
    f16: f16, |value| value;
    i64: i64, |value| value;
    bool: u8, |value| value != 0;
}

impl Tensor {
    /// A tensor of these values in row-major order, with their dtype, on the [current](Device::current) device.
    pub fn from_slice<T: Element>(values: &[T], shape: impl Ints) -> Result<Self> {
        let shape = sizes(&shape.into_ints())?;
        let count = opforge_kernels::layout::checked_numel(&shape)?;
        ensure!(count == values.len(), Shape, "shape {shape:?} holds {count} values, but {} were given", values.len());
        if let device @ Device::Cuda(_) = Device::current() {
            let stored: Vec<T::Stored> = values.iter().map(|value| value.store()).collect();
            return Self::uploaded(
                bytemuck::cast_slice(&stored),
                &Meta::new(&shape, T::Stored::DTYPE),
                device,
                Account::Activations,
            );
        }
        let mut array = Array::<T::Stored>::new(&shape)?;
        array.iter_mut().zip(values).for_each(|(stored, value)| *stored = value.store());
        Ok(array.into_tensor())
    }

    /// A 1-d tensor of these values.
    pub fn vector<T: Element>(values: &[T]) -> Result<Self> {
        Self::from_slice(values, values.len())
    }

    /// A 0-d tensor with the dtype of its value.
    pub fn scalar<T: Element>(value: T) -> Result<Self> {
        Self::from_slice(&[value], ())
    }

    /// The elements in row-major order. Floats convert to any float type; an i64 or bool tensor must be read as such.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let (own, asked) = (self.dtype(), T::Stored::DTYPE);
        ensure!(
            own == asked || own.is_float() && asked.is_float(),
            DType,
            "cannot read {:?} as {asked}; cast it first",
            self.meta()
        );
        let values = self.moved(Device::Cpu)?.values::<T::Stored>()?;
        let mut elements = Vec::new();
        elements.try_reserve_exact(values.len()).map_err(|error| Error::new(ErrorKind::Memory, error))?;
        elements.extend(values.iter().map(|&stored| T::load(stored)));
        Ok(elements)
    }

    /// The only element, converted as by [`Tensor::to_vec`].
    pub fn item<T: Element>(&self) -> Result<T> {
        ensure!(self.numel() == 1, Shape, "item needs a tensor of one element, not of shape {:?}", self.shape());
        Ok(self.to_vec()?[0])
    }
}

/// A size as an operand, as an `i64` is. One that is too large for that saturates.
impl From<usize> for Tensor {
    fn from(size: usize) -> Self {
        crate::Int::into_int(size).into()
    }
}

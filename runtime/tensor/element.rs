//! Moving values between Rust and tensors.

use opforge_kernels::memory::Account;
use opforge_kernels::{Byte, Stored, bf16, f16};

use super::{Array, Meta, Tensor};
use crate::ints::{Ints, sizes};
use crate::{Device, Error, ErrorKind, Result, ensure};

/// A Rust type that a tensor can hold: `f64`, `f32`, [`bf16`], [`f16`](struct@f16), `i64` or `bool`.
///
/// It is sealed, so that more types can join it. `i64` is its only integer, which is what makes
/// `Tensor::vector(&[1, 2])` an i64 tensor. The others are [`IntegerElement`]s.
#[diagnostic::on_unimplemented(note = "for u8, i8 and i32, use `Tensor::from_integers` and `to_integers`")]
pub trait Element: Copy + sealed::Sealed {}

/// A Rust integer that a tensor can hold: `u8`, `i8`, `i32` or `i64`. It is sealed.
pub trait IntegerElement: Copy + sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        type Stored: opforge_kernels::Stored;
        fn store(self) -> Self::Stored;
        fn load(stored: Self::Stored) -> Self;
    }
}

macro_rules! elements {
    ($($ty:ty: $($kind:ident)&+, $stored:ty, |$value:ident| $store:expr, $load:expr;)*) => {$(
        $(impl $kind for $ty {})+
        impl sealed::Sealed for $ty {
            type Stored = $stored;
            fn store(self) -> $stored {
                let $value = self;
                $store
            }
            fn load($value: $stored) -> Self { $load }
        }
    )*};
}

elements! {
    f64: Element, f64, |value| value, value;
    f32: Element, f32, |value| value, value;
    bf16: Element, bf16, |value| value, value;
    f16: Element, f16, |value| value, value;
    bool: Element, u8, |value| value.into(), value != 0;
    i64: Element & IntegerElement, i64, |value| value, value;
    i32: IntegerElement, i32, |value| value, value;
    i8: IntegerElement, i8, |value| value, value;
    u8: IntegerElement, Byte, |value| Byte(value), value.0;
}

impl Tensor {
    /// A tensor of these values in row-major order, with their dtype, on the [current](Device::current) device.
    pub fn from_slice<T: Element>(values: &[T], shape: impl Ints) -> Result<Self> {
        Self::from_elements(values, &sizes(&shape.into_ints())?)
    }

    /// As [`Tensor::from_slice`], for integers of any width.
    ///
    /// ```
    /// use opforge::{DType, Tensor};
    ///
    /// let packed = Tensor::from_integers(&[0x21_u8, 0xff], [2])?;
    /// assert_eq!(packed.dtype(), DType::U8);
    /// assert_eq!(packed.cast(DType::I8)?.to_integers::<i8>()?, [0x21, -1]);
    /// # Ok::<(), opforge::Error>(())
    /// ```
    pub fn from_integers<T: IntegerElement>(values: &[T], shape: impl Ints) -> Result<Self> {
        Self::from_elements(values, &sizes(&shape.into_ints())?)
    }

    fn from_elements<T: Copy + sealed::Sealed>(values: &[T], shape: &[usize]) -> Result<Self> {
        let count = opforge_kernels::layout::checked_numel(shape)?;
        ensure!(count == values.len(), Shape, "shape {shape:?} holds {count} values, but {} were given", values.len());
        let device = Device::current();
        if device != Device::Cpu {
            let stored: Vec<T::Stored> = values.iter().map(|value| value.store()).collect();
            return Self::uploaded(
                bytemuck::cast_slice(&stored),
                &Meta::new(shape, T::Stored::DTYPE),
                device,
                Account::Activations,
            );
        }
        let mut array = Array::<T::Stored>::new(shape)?;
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
    /// For the other integers there is [`to_integers`](super::MoreMethods::to_integers).
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.to_elements()
    }

    fn to_elements<T: sealed::Sealed>(&self) -> Result<Vec<T>> {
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

impl super::MoreMethods {
    /// The elements of an integer tensor in row-major order. `T` must be their own type.
    pub fn to_integers<T: IntegerElement>(&self) -> Result<Vec<T>> {
        self.0.to_elements()
    }
}

/// A size as an operand, as an `i64` is. One that is too large for that saturates.
impl From<usize> for Tensor {
    fn from(size: usize) -> Self {
        crate::Int::into_int(size).into()
    }
}

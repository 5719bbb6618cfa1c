//! Floats of any width, which a product converts as it reads them.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::{Elements, Instructions};
use crate::dtype::convert;
use crate::isa::vectorised;
use crate::{DType, Precision, Stored, bf16, f16};

/// The memory of an operand.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Floats<'a> {
    F64(&'a [f64]),
    F32(&'a [f32]),
    Rounded(&'a [Rounded]),
    BF16(&'a [bf16]),
    F16(&'a [f16]),
}

/// An f32 that stands for the nearest bf16.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Rounded(f32);

/// Evaluates `$body` with `$values` as the slice of [`Element`]s.
macro_rules! with_elements {
    ($floats:expr, $values:ident => $body:expr) => {
        match $floats {
            Floats::F64($values) => $body,
            Floats::F32($values) => $body,
            Floats::Rounded($values) => $body,
            Floats::BF16($values) => $body,
            Floats::F16($values) => $body,
        }
    };
}
pub(crate) use with_elements;

pub(crate) trait Element: Pod {
    fn to<T: Stored>(self) -> T;
    /// The slices have the same length.
    fn convert<T: Stored>(source: &[Self], target: &mut [T]);
}

impl<S: Stored> Element for S {
    #[inline(always)]
    fn to<T: Stored>(self) -> T {
        if const { S::DTYPE.is(T::DTYPE) } { bytemuck::cast(self) } else { self.cast() }
    }

    #[inline(always)]
    fn convert<T: Stored>(source: &[S], target: &mut [T]) {
        convert(source, target);
    }
}

impl Element for Rounded {
    #[inline(always)]
    fn to<T: Stored>(self) -> T {
        self.0.cast::<bf16>().to()
    }

    #[inline(always)]
    fn convert<T: Stored>(source: &[Self], target: &mut [T]) {
        for (to, from) in target.iter_mut().zip(source) {
            *to = from.to();
        }
    }
}

impl<'a> Floats<'a> {
    /// Panics unless they are floats.
    pub fn new<S: Stored>(values: &'a [S], precision: Precision) -> Self {
        match S::DTYPE {
            DType::F64 => Self::F64(cast_slice(values)),
            DType::F32 if precision == Precision::BF16 => Self::Rounded(cast_slice(values)),
            DType::F32 => Self::F32(cast_slice(values)),
            DType::BF16 => Self::BF16(cast_slice(values)),
            DType::F16 => Self::F16(cast_slice(values)),
            other => panic!("{other} is not a float"),
        }
    }

    /// The values, if they can be used as they lie.
    pub(crate) fn exact<F: Stored>(self) -> Option<&'a [F]> {
        match (self, F::DTYPE) {
            (Self::F64(values), DType::F64) => Some(cast_slice(values)),
            (Self::F32(values), DType::F32) => Some(cast_slice(values)),
            _ => None,
        }
    }

    /// The precision with which to read a copy of them in f32. Rounding again would change nothing, but lets the
    /// bf16 instructions take it.
    pub(crate) fn precision_of_copy(self) -> Precision {
        if self.are_bf16() && Instructions::current().is_some() { Precision::BF16 } else { Precision::F32 }
    }

    /// Whether a bf16 holds each value.
    pub(super) fn are_bf16(self) -> bool {
        matches!(self, Self::Rounded(_) | Self::BF16(_))
    }

    /// Fills `target` with the values from `start` on.
    pub(crate) fn read<T: Stored>(self, start: usize, target: &mut [T]) {
        with_elements!(self, values => vectorised(
            #[inline(always)]
            || Element::convert(&values[start..][..target.len()], target),
        ));
    }
}

impl Elements for Floats<'_> {
    fn count(self) -> usize {
        with_elements!(self, values => values.len())
    }

    fn skip(self, count: usize) -> Self {
        match self {
            Self::F64(values) => Self::F64(values.skip(count)),
            Self::F32(values) => Self::F32(values.skip(count)),
            Self::Rounded(values) => Self::Rounded(values.skip(count)),
            Self::BF16(values) => Self::BF16(values.skip(count)),
            Self::F16(values) => Self::F16(values.skip(count)),
        }
    }
}

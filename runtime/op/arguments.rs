//! The Rust types that an op's arguments accept.

use opforge_kernels::layout::Dims;

use crate::{Error, ErrorKind, Param, Result, Tensor};

/// An `int` argument: any common integer type.
pub trait Int: Copy {
    /// The value, or the nearest one that an `i64` can hold.
    fn into_int(self) -> i64;
}

macro_rules! ints {
    ($($ty:ty),*) => {$(
        impl Int for $ty {
            fn into_int(self) -> i64 {
                i64::try_from(self).unwrap_or(i64::MAX)
            }
        }
    )*};
}

ints!(i32, i64, isize, u32, u64, usize);

/// An `int[]` argument, such as a shape: an array, slice or `Vec` of [`Int`]s, a single one, or `()` for none.
pub trait Ints {
    /// The values.
    fn into_ints(self) -> Vec<i64>;
}

impl<I: Int> Ints for I {
    fn into_ints(self) -> Vec<i64> {
        vec![self.into_int()]
    }
}

impl Ints for () {
    fn into_ints(self) -> Vec<i64> {
        Vec::new()
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<I: Int, $($generics)*> Ints for $ty {
            fn into_ints(self) -> Vec<i64> {
                self.iter().map(|value| value.into_int()).collect()
            }
        }
    )*};
}

lists!([const N: usize] [I; N], [const N: usize] &[I; N], [] &[I], [] Vec<I>, [] &Vec<I>);

/// A `Tensor?` argument: anything that makes a tensor, or an `Option` of one.
pub trait OptionalTensor {
    /// The tensor, if there is one.
    fn into_optional(self) -> Option<Tensor>;
}

impl<T: Into<Tensor>> OptionalTensor for T {
    fn into_optional(self) -> Option<Tensor> {
        Some(self.into())
    }
}

macro_rules! options {
    ($($ty:ty),*) => {$(
        impl OptionalTensor for $ty {
            fn into_optional(self) -> Option<Tensor> {
                self.into_iter().next().map(Into::into)
            }
        }
    )*};
}

options!(Option<Tensor>, Option<&Tensor>, &Option<Tensor>, Option<&Param>, &Option<Param>);

/// A shape given as an `int[]`.
pub(crate) fn sizes(shape: &[i64]) -> Result<Dims> {
    let negative = |_| Error::new(ErrorKind::Shape, format_args!("shape {shape:?} has a negative size"));
    shape.iter().map(|&size| usize::try_from(size).map_err(negative)).collect()
}

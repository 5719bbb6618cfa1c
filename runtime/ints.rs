//! The Rust types that stand for an integer, or for a list of them such as a shape.

use opforge_kernels::layout::Dims;

use crate::{Error, ErrorKind, Result};

mod sealed {
    pub trait Sealed {}
}

/// An `int` argument: any common integer type.
///
/// It is sealed, so that more types can join it.
pub trait Int: Copy + sealed::Sealed {
    /// The value, or the nearest one that an `i64` can hold.
    #[doc(hidden)]
    fn into_int(self) -> i64;
}

macro_rules! ints {
    ($($ty:ty),*) => {$(
        impl sealed::Sealed for $ty {}

        impl Int for $ty {
            fn into_int(self) -> i64 {
                i64::try_from(self).unwrap_or(i64::MAX)
            }
        }
    )*};
}

ints!(i32, i64, isize, u32, u64, usize);

/// An `int[]` argument, such as a shape: an array, slice or `Vec` of [`Int`]s, a single one, or `()` for none.
///
/// It is sealed, so that more types can join it.
pub trait Ints: sealed::Sealed {
    #[doc(hidden)]
    fn into_ints(self) -> Vec<i64>;
}

impl<I: Int> Ints for I {
    fn into_ints(self) -> Vec<i64> {
        vec![self.into_int()]
    }
}

impl sealed::Sealed for () {}

impl Ints for () {
    fn into_ints(self) -> Vec<i64> {
        Vec::new()
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<I: Int, $($generics)*> sealed::Sealed for $ty {}

        impl<I: Int, $($generics)*> Ints for $ty {
            fn into_ints(self) -> Vec<i64> {
                self.iter().map(|value| value.into_int()).collect()
            }
        }
    )*};
}

lists!([const N: usize] [I; N], [const N: usize] &[I; N], [] &[I], [] Vec<I>, [] &Vec<I>);

/// A shape given as an `int[]`.
pub(crate) fn sizes(shape: &[i64]) -> Result<Dims> {
    let negative = |_| Error::new(ErrorKind::Shape, format_args!("shape {shape:?} has a negative size"));
    shape.iter().map(|&size| usize::try_from(size).map_err(negative)).collect()
}

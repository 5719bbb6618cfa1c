//! Hand-written kernels, over slices.
//!
//! Callers check shapes first, so a mismatch here panics. A fault in the data, such as a bad index, is an error.

pub mod attention;
pub mod conv;
pub mod index;
pub mod norm;
pub mod pool;
pub mod rearrange;
pub mod sample;
pub mod scan;
pub mod sort;
#[cfg(test)]
pub(crate) mod testing;
mod window;

pub use window::{Plane, Window};

use bytemuck::Pod;

/// The elements of one task of a kernel that is bound by memory.
const TASK_LEN: usize = 1 << 15;

/// How many runs of `len` elements make one task.
fn runs_per_task(len: usize) -> usize {
    (TASK_LEN / len.max(1)).max(1)
}

/// A row-major array seen from one of its dimensions, as `[outer, size, inner]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The product of the sizes before it.
    pub outer: usize,
    /// Its own size.
    pub size: usize,
    /// The product of the sizes after it.
    pub inner: usize,
}

impl Axis {
    /// Dimension `dim` of `shape`. A 0-d shape acts as `[1]`.
    pub fn new(shape: &[usize], dim: usize) -> Self {
        let (before, rest) = shape.split_at(dim);
        Self { outer: before.iter().product(), size: *rest.first().unwrap_or(&1), inner: rest.iter().skip(1).product() }
    }
}

/// A type to add and multiply in: `f32`, `f64`, or `i64`, which wraps.
pub trait Arithmetic: Pod + Send + Sync + PartialOrd {
    /// The type in which long sums and products run.
    type Wide: Arithmetic;

    /// The same value.
    fn widen(self) -> Self::Wide;
    /// The nearest value.
    fn narrow(wide: Self::Wide) -> Self;
    /// The sum.
    #[must_use]
    fn plus(self, other: Self) -> Self;
    /// The product.
    #[must_use]
    fn times(self, other: Self) -> Self;
}

macro_rules! arithmetic {
    ($($ty:ty, $wide:ty: $plus:path, $times:path;)*) => {$(
        impl Arithmetic for $ty {
            type Wide = $wide;
            #[inline(always)]
            fn widen(self) -> $wide {
                self.into()
            }
            #[inline(always)]
            fn narrow(wide: $wide) -> Self {
                wide as Self
            }
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*};
}

arithmetic! {
    f32, f64: std::ops::Add::add, std::ops::Mul::mul;
    f64, f64: std::ops::Add::add, std::ops::Mul::mul;
    i64, i64: i64::wrapping_add, i64::wrapping_mul;
}

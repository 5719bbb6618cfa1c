//! Slicing with Rust ranges.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use crate::{Int, Result, Tensor, ensure, ops};

/// What to take of one dimension: an index, which removes it, or a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slice(Part);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Part {
    Index(i64),
    Range { start: Option<i64>, end: Option<i64>, inclusive: bool },
}

impl<I: Int> From<I> for Slice {
    fn from(index: I) -> Self {
        Self(Part::Index(index.into_int()))
    }
}

impl From<RangeFull> for Slice {
    fn from(_: RangeFull) -> Self {
        Self(Part::Range { start: None, end: None, inclusive: false })
    }
}

macro_rules! ranges {
    ($($ty:ident |$range:ident| $start:expr, $end:expr, $inclusive:literal;)*) => {$(
        impl<I: Int> From<$ty<I>> for Slice {
            fn from($range: $ty<I>) -> Self {
                let (start, end): (Option<I>, Option<I>) = ($start, $end);
                Self(Part::Range { start: start.map(I::into_int), end: end.map(I::into_int), inclusive: $inclusive })
            }
        }
    )*};
}

ranges! {
    Range |range| Some(range.start), Some(range.end), false;
    RangeFrom |range| Some(range.start), None, false;
    RangeTo |range| None, Some(range.end), false;
    RangeInclusive |range| Some(*range.start()), Some(*range.end()), true;
    RangeToInclusive |range| None, Some(range.end), true;
}

/// One [`Slice`], or a tuple of them for the leading dimensions.
///
/// It is sealed, so that more types can join it.
pub trait Slices: sealed::Slices {}

mod sealed {
    pub trait Slices {
        /// Outermost first.
        fn into_slices(self) -> Vec<super::Slice>;
    }
}

impl<S: Into<Slice>> Slices for S {}

impl<S: Into<Slice>> sealed::Slices for S {
    fn into_slices(self) -> Vec<Slice> {
        vec![self.into()]
    }
}

macro_rules! tuples {
    ($(($($ty:ident $index:tt),*))*) => {$(
        impl<$($ty: Into<Slice>),*> Slices for ($($ty,)*) {}

        impl<$($ty: Into<Slice>),*> sealed::Slices for ($($ty,)*) {
            fn into_slices(self) -> Vec<Slice> {
                vec![$(self.$index.into()),*]
            }
        }
    )*};
}

tuples! { (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5) }

impl Tensor {
    /// A view of part of the tensor. Negative positions count from the end, and one out of range is an error.
    ///
    /// ```
    /// # use opforge::{DType, Tensor};
    /// let x = Tensor::zeros([4, 5, 6], DType::F32)?;
    /// assert_eq!(x.slice((1..3, -1, ..=3))?.shape(), [2, 4]);
    /// # Ok::<(), opforge::Error>(())
    /// ```
    #[track_caller]
    pub fn slice(&self, slices: impl Slices) -> Result<Self> {
        self.sliced(slices.into_slices())
    }

    #[track_caller]
    pub(crate) fn sliced(&self, slices: Vec<Slice>) -> Result<Self> {
        ensure!(
            slices.len() <= self.ndim(),
            Shape,
            "slice: {} slices are too many for shape {:?}",
            slices.len(),
            self.shape()
        );
        let mut view = self.clone();
        // From the back, so that removing a dimension renumbers none that is still to come.
        for (dim, Slice(part)) in slices.into_iter().enumerate().rev() {
            view = match part {
                Part::Index(index) => ops::select(view, dim, index)?,
                Part::Range { start: None, end: None, .. } => view,
                Part::Range { start, end, inclusive } => {
                    let size = self.shape()[dim] as i64;
                    let from_front = |position: i64| if position < 0 { position + size } else { position };
                    let start = start.map_or(0, from_front);
                    let end = end.map_or(size, |end| from_front(end).saturating_add(inclusive.into()));
                    let fits = 0 <= start && start <= end && end <= size;
                    ensure!(
                        fits,
                        Index,
                        "slice: {start}..{end} is out of range for dim {dim} of shape {:?}",
                        self.shape()
                    );
                    ops::narrow(view, dim, start, end - start)?
                }
            };
        }
        Ok(view)
    }
}

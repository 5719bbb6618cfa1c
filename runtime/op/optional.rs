//! The Rust types that stand for a tensor which may be absent.

use crate::{Param, Tensor};

mod sealed {
    pub trait Sealed {}
}

/// A `Tensor?` argument: anything that makes a tensor, or an `Option` of one.
///
/// It is sealed, so that more types can join it.
pub trait OptionalTensor: sealed::Sealed {
    #[doc(hidden)]
    fn into_optional(self) -> Option<Tensor>;
}

impl<T: Into<Tensor>> sealed::Sealed for T {}

impl<T: Into<Tensor>> OptionalTensor for T {
    fn into_optional(self) -> Option<Tensor> {
        Some(self.into())
    }
}

macro_rules! options {
    ($($ty:ty),*) => {$(
        impl sealed::Sealed for $ty {}

        impl OptionalTensor for $ty {
            fn into_optional(self) -> Option<Tensor> {
                self.into_iter().next().map(Into::into)
            }
        }
    )*};
}

options!(Option<Tensor>, Option<&Tensor>, &Option<Tensor>, Option<&Param>, &Option<Param>);

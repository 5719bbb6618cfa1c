//! Scratch that views can point into.

use crate::regions::view::Span;
use crate::{DType, Stored};

/// Elements with unspecified values, which start a cache line.
pub(super) struct Scratch {
    _bytes: crate::scratch::Scratch<u8>,
    pub(super) span: Span,
}

impl Scratch {
    pub(super) fn new(len: usize, dtype: DType) -> Self {
        let mut bytes = crate::scratch::Scratch::new(len * dtype.size());
        Self { span: Span { start: bytes.as_mut_ptr(), len, dtype }, _bytes: bytes }
    }

    /// No address that came from the span may be used while the slice lives.
    pub(super) fn as_mut_slice<T: Stored>(&mut self) -> &mut [T] {
        // SAFETY: the span lies in the bytes, which this borrows.
        unsafe { self.span.slice_mut(0, self.span.len) }
    }
}

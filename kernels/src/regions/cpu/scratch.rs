//! A thread's spare memory. It has a limit whatever the size of the tensors, so no ledger counts it.

use std::cell::RefCell;

use crate::regions::view::Span;
use crate::{DType, Stored};

thread_local! {
    static SPARE: RefCell<Vec<Vec<u64>>> = const { RefCell::new(Vec::new()) };
}

/// Words in a cache line.
const LINE: usize = 8;

/// Elements with unspecified values, which start a cache line.
pub(super) struct Scratch {
    words: Vec<u64>,
    pub(super) span: Span,
}

impl Scratch {
    pub(super) fn new(len: usize, dtype: DType) -> Self {
        let mut words = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_default();
        words.resize(words.len().max((len * dtype.size()).div_ceil(8) + LINE), 0);
        let first = words.as_mut_ptr().cast::<u8>();
        Self { span: Span { start: first.wrapping_add(first.addr().wrapping_neg() % 64), len, dtype }, words }
    }

    /// No address that came from the span may be used while the slice lives.
    pub(super) fn as_mut_slice<T: Stored>(&mut self) -> &mut [T] {
        // SAFETY: the span lies in the words, which this borrows.
        unsafe { self.span.slice_mut(0, self.span.len) }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.words)));
    }
}

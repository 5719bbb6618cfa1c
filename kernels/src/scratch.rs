//! A thread's spare memory. Its users take a few tiles, whatever the size of the tensors, so no ledger counts it.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u64>>> = const { RefCell::new(Vec::new()) };
}

/// Words in a cache line.
const LINE: usize = 8;

/// Elements with unspecified values, which start a cache line and stay where they are.
pub(crate) struct Scratch<T> {
    words: Vec<u64>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    #[inline]
    pub(crate) fn new(len: usize) -> Self {
        let mut words = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_default();
        let needed = (len * size_of::<T>()).div_ceil(8) + LINE;
        if words.len() < needed {
            words.resize(needed, 0);
        }
        Self { words, len, element: PhantomData }
    }

    #[inline]
    fn first_word(&self) -> usize {
        self.words.as_ptr().addr().wrapping_neg() % 64 / 8
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        let bytes: &[u8] = bytemuck::cast_slice(&self.words[self.first_word()..]);
        bytemuck::cast_slice(&bytes[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        let first = self.first_word();
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words[first..]);
        bytemuck::cast_slice_mut(&mut bytes[..self.len * size_of::<T>()])
    }
}

impl<T> Drop for Scratch<T> {
    #[inline]
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.words)));
    }
}

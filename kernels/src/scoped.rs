//! Thread-local settings that last for one closure.

use std::cell::{Cell, RefCell};
use std::thread::LocalKey;

/// A cell that holds a setting.
pub trait Setting: 'static {
    /// What it holds.
    type Value;

    /// Exchanges that with `other`.
    fn exchange(&self, other: &mut Self::Value);
}

impl<T: 'static> Setting for Cell<T> {
    type Value = T;

    #[inline]
    fn exchange(&self, other: &mut T) {
        self.swap(Cell::from_mut(other));
    }
}

impl<T: 'static> Setting for RefCell<T> {
    type Value = T;

    #[inline]
    fn exchange(&self, other: &mut T) {
        std::mem::swap(&mut *self.borrow_mut(), other);
    }
}

/// Runs `body` with `value` in `key`, and puts the old value back even if `body` panics.
#[inline]
pub fn with<S: Setting, R>(key: &'static LocalKey<S>, mut value: S::Value, body: impl FnOnce() -> R) -> R {
    struct Restore<S: Setting>(&'static LocalKey<S>, S::Value);
    impl<S: Setting> Drop for Restore<S> {
        fn drop(&mut self) {
            self.0.with(|current| current.exchange(&mut self.1));
        }
    }
    key.with(|current| current.exchange(&mut value));
    let _restore = Restore(key, value);
    body()
}

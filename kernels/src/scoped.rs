//! Thread-local settings that last for one closure.

use std::cell::Cell;
use std::thread::LocalKey;

/// Runs `body` with `value` in `key`, and puts the old value back even if `body` panics.
#[inline]
pub(crate) fn with<T: Copy + 'static, R>(key: &'static LocalKey<Cell<T>>, value: T, body: impl FnOnce() -> R) -> R {
    struct Restore<T: Copy + 'static>(&'static LocalKey<Cell<T>>, T);
    impl<T: Copy> Drop for Restore<T> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    let _restore = Restore(key, key.replace(value));
    body()
}

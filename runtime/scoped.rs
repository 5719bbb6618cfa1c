//! Thread-local settings that last for one closure.

use std::cell::RefCell;
use std::thread::LocalKey;

/// Runs `body` with `value` in `key`, and puts the old value back even if `body` panics.
pub(crate) fn with<T: 'static, R>(key: &'static LocalKey<RefCell<T>>, value: T, body: impl FnOnce() -> R) -> R {
    struct Restore<T: 'static>(&'static LocalKey<RefCell<T>>, T);
    impl<T> Drop for Restore<T> {
        fn drop(&mut self) {
            self.0.with_borrow_mut(|current| std::mem::swap(current, &mut self.1));
        }
    }
    let _restore = Restore(key, key.replace(value));
    body()
}

//! Limits on activation bytes, enforced before each allocation.
//!
//! Limits nest on their own, apart from ledgers, so that entering another ledger is no way out of one.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result};

/// Something that can give memory back.
pub trait Reclaim: Send + Sync {
    /// Frees what it can best spare, and returns whether asking again might free more.
    fn reclaim(&self) -> bool;

    /// Whether its limit may be passed, now that so many bytes are needed and nothing more can be freed.
    fn tolerates(&self, needed: usize) -> bool;
}

pub(super) struct Limit {
    bytes: usize,
    live: AtomicUsize,
    reclaim: Arc<dyn Reclaim>,
    outer: Option<Arc<Limit>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Limit>>> = const { RefCell::new(None) };
}

/// Runs `body` with at most `bytes` of the activations that it allocates alive at once.
pub fn with_limit<R>(bytes: usize, reclaim: Arc<dyn Reclaim>, body: impl FnOnce() -> R) -> R {
    let limit = Limit { bytes, live: AtomicUsize::new(0), reclaim, outer: current() };
    crate::scoped::with(&CURRENT, Some(Arc::new(limit)), body)
}

/// Whether this thread is inside [`with_limit`].
pub fn is_limited() -> bool {
    current().is_some()
}

fn current() -> Option<Arc<Limit>> {
    CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
}

impl Limit {
    fn with_outer(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::successors(Some(self), |limit| limit.outer.as_deref())
    }
}

/// Room under the thread's limits, which is given back when this is dropped.
#[derive(Default)]
pub(super) struct Room {
    limit: Option<Arc<Limit>>,
    bytes: usize,
}

impl Room {
    pub(super) fn make(bytes: usize) -> Result<Self> {
        let Some(innermost) = current() else { return Ok(Self::default()) };
        for (depth, limit) in innermost.with_outer().enumerate() {
            let needed = || limit.live.load(Relaxed).saturating_add(bytes);
            // What an inner limit holds counts in this one too, so it may as well give it up.
            let mut holders = innermost.with_outer().take(depth + 1).collect::<Vec<_>>();
            while needed() > limit.bytes {
                let Some(holder) = holders.last() else {
                    if limit.reclaim.tolerates(needed()) {
                        break;
                    }
                    return Err(Error::OverBudget { limit: limit.bytes, needed: needed() });
                };
                if !holder.reclaim.reclaim() {
                    holders.pop();
                }
            }
        }
        for limit in innermost.with_outer() {
            limit.live.fetch_add(bytes, Relaxed);
        }
        Ok(Self { limit: Some(innermost), bytes })
    }

    pub(super) fn is_current(&self) -> bool {
        self.limit.as_ref().map(Arc::as_ptr) == current().as_ref().map(Arc::as_ptr)
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        for limit in self.limit.iter().flat_map(|limit| limit.with_outer()) {
            limit.live.fetch_sub(self.bytes, Relaxed);
        }
    }
}

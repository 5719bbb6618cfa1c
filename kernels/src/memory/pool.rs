//! Recycles large allocations, since fresh pages cost more to touch than most kernels take to run.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The system allocator recycles anything smaller well enough.
pub(super) const MIN_WORDS: usize = (64 << 10) / 8;
/// The most that is ever kept idle.
const CAP_WORDS: usize = (1 << 30) / 8;
/// How far idle blocks may lift the process above the most that it has had in use.
const SLACK_WORDS: usize = (64 << 20) / 8;

struct Pool {
    /// Oldest first.
    idle: VecDeque<Vec<u64>>,
    idle_words: usize,
    used_words: usize,
    most_used_words: usize,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> =
        Mutex::new(Pool { idle: VecDeque::new(), idle_words: 0, used_words: 0, most_used_words: 0 });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    fn shrink_to(&mut self, words: usize) {
        while self.idle_words > words
            && let Some(block) = self.idle.pop_front()
        {
            self.idle_words -= block.len();
        }
    }

    fn lend(&mut self, block: Vec<u64>) -> Vec<u64> {
        self.used_words += block.len();
        self.most_used_words = self.most_used_words.max(self.used_words);
        block
    }
}

/// A block of at least `words`, and whether it is known to hold zeros.
pub(super) fn take(words: usize) -> Option<(Vec<u64>, bool)> {
    // Sixteen sizes to each doubling, so that shapes that vary a little still find a block.
    let words = words.checked_next_multiple_of(1 << (words.ilog2() - 4))?;
    let mut pool = pool();
    if let Some(block) = pool.idle.iter().rposition(|block| block.len() == words).and_then(|at| pool.idle.remove(at)) {
        pool.idle_words -= words;
        return Some((pool.lend(block), false));
    }
    let headroom = pool.most_used_words.saturating_sub(pool.used_words.saturating_add(words));
    pool.shrink_to(headroom + SLACK_WORDS);
    let allocate = || bytemuck::allocation::try_zeroed_vec(words).ok();
    let block = allocate().or_else(|| {
        pool.shrink_to(0);
        allocate()
    })?;
    Some((pool.lend(block), true))
}

pub(super) fn give_back(block: Vec<u64>) {
    let mut pool = pool();
    pool.used_words -= block.len();
    pool.idle_words += block.len();
    pool.idle.push_back(block);
    pool.shrink_to(CAP_WORDS);
}

/// Returns to the system the freed buffers that are being kept for reuse.
pub fn release_cached_memory() {
    crate::cuda::opened().for_each(|gpu| gpu.release_cached_memory());
    let mut pool = pool();
    pool.shrink_to(0);
    pool.most_used_words = pool.used_words;
}

//! Recycles large allocations, since fresh pages cost more to touch than most kernels take to run.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;

/// The system allocator recycles anything smaller well enough.
pub(super) const MIN_BYTES: usize = 128 << 10;
/// The most that is ever kept idle.
const CAP_BYTES: usize = 1 << 30;
/// How far idle blocks may lift the process above the most that it has had in use.
const SLACK_BYTES: usize = 64 << 20;

struct Pool {
    /// Oldest first.
    idle: VecDeque<MmapMut>,
    idle_bytes: usize,
    used_bytes: usize,
    most_used_bytes: usize,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> =
        Mutex::new(Pool { idle: VecDeque::new(), idle_bytes: 0, used_bytes: 0, most_used_bytes: 0 });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    fn shrink_to(&mut self, bytes: usize) {
        while self.idle_bytes > bytes
            && let Some(block) = self.idle.pop_front()
        {
            self.idle_bytes -= block.len();
        }
    }

    fn lend(&mut self, block: MmapMut) -> MmapMut {
        self.used_bytes += block.len();
        self.most_used_bytes = self.most_used_bytes.max(self.used_bytes);
        block
    }
}

/// A block of at least `bytes`, and whether it is known to hold zeros.
pub(super) fn take(bytes: usize) -> Option<(MmapMut, bool)> {
    // Sixteen sizes to each doubling, so that shapes that vary a little still find a block.
    let bytes = bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 4))?;
    let mut pool = pool();
    if let Some(block) = pool.idle.iter().rposition(|block| block.len() == bytes).and_then(|at| pool.idle.remove(at)) {
        pool.idle_bytes -= bytes;
        return Some((pool.lend(block), false));
    }
    let headroom = pool.most_used_bytes.saturating_sub(pool.used_bytes.saturating_add(bytes));
    pool.shrink_to(headroom + SLACK_BYTES);
    let block = map(bytes).or_else(|| {
        pool.shrink_to(0);
        map(bytes)
    })?;
    Some((pool.lend(block), true))
}

/// Straight from the system, so that what the pool lets go really leaves the process.
fn map(bytes: usize) -> Option<MmapMut> {
    let block = MmapMut::map_anon(bytes).ok()?;
    // Huge pages spare streaming kernels most of their page faults and TLB misses. It is only advice.
    #[cfg(target_os = "linux")]
    let _ = block.advise(memmap2::Advice::HugePage);
    Some(block)
}

pub(super) fn give_back(block: MmapMut) {
    let mut pool = pool();
    pool.used_bytes -= block.len();
    pool.idle_bytes += block.len();
    pool.idle.push_back(block);
    pool.shrink_to(CAP_BYTES);
}

/// Returns to the system the freed buffers that are being kept for reuse.
pub fn release_cached_memory() {
    crate::cuda::opened().for_each(|gpu| gpu.release_cached_memory());
    let mut pool = pool();
    pool.shrink_to(0);
    pool.most_used_bytes = pool.used_bytes;
}

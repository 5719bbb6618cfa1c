//! Spreads tasks over threads.
//!
//! Where the cut affects a sum, callers cut their work into tasks by its shape alone, so that results have the same
//! bits on any number of threads.
//!
//! A caller may be a worker of another rayon pool, so it must never wait inside rayon: it would run that pool's other
//! jobs meanwhile, under its own locks and thread-local scopes.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

/// Below about this many simple operations, waking another thread costs more than it saves.
pub const MIN_PARALLEL_WORK: usize = 1 << 16;
/// How long a thread waits awake. Waking one takes as long as a small kernel.
const PATIENCE: Duration = Duration::from_micros(300);
/// More only slows a kernel down, and thousands take seconds to start.
const MAX_THREADS_PER_CORE: usize = 8;

static DEFAULT_THREADS: LazyLock<usize> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let asked = std::env::var("OPFORGE_NUM_THREADS").ok().and_then(|text| text.trim().parse().ok());
    asked.filter(|&count| count > 0).unwrap_or(cores).min(MAX_THREADS_PER_CORE * cores)
});

/// One thread short, because the caller works too. Where no thread can be started, the caller works alone.
static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
    let builder = rayon::ThreadPoolBuilder::new().num_threads((*DEFAULT_THREADS - 1).max(1));
    builder.thread_name(|index| format!("opforge-{index}")).build().ok()
});

thread_local! {
    static LIMIT: Cell<usize> = const { Cell::new(usize::MAX) };
    static LINGERING: Cell<bool> = const { Cell::new(false) };
}

/// How many threads a kernel started on this thread uses: one per core, or `OPFORGE_NUM_THREADS` up to eight per core.
pub fn threads() -> usize {
    LIMIT.get().min(*DEFAULT_THREADS)
}

/// Runs `body` with its kernels on at most `count` threads, the calling one included.
pub fn with_threads<R>(count: usize, body: impl FnOnce() -> R) -> R {
    crate::scoped::with(&LIMIT, count.max(1), body)
}

/// Runs `run` on every task. `work` estimates the simple operations of all tasks together.
///
/// A task is any value, such as an index or a `chunks_mut` slice. Calls made from inside a task stay on its thread.
pub fn for_each<T>(work: usize, tasks: impl Iterator<Item = T> + Send, run: impl Fn(T) + Sync) {
    let most = tasks.size_hint().1.unwrap_or(usize::MAX);
    if work < MIN_PARALLEL_WORK || most < 2 || threads() < 2 {
        return tasks.for_each(run);
    }
    let tasks = Mutex::new(tasks);
    let next = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
    on_threads(threads().min(most), &|| std::iter::from_fn(next).for_each(&run));
}

/// As [`for_each`], but each thread takes one of `states` for all its tasks, so `states.len()` bounds the threads.
pub fn for_each_with<S: Send, T>(
    work: usize,
    states: &mut [S],
    tasks: impl Iterator<Item = T> + Send,
    run: impl Fn(&mut S, T) + Sync,
) {
    assert!(!states.is_empty(), "tasks need at least one state");
    let tasks = Mutex::new(tasks);
    let next = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
    for_each(work, states.iter_mut(), |state| std::iter::from_fn(next).for_each(|task| run(state, task)));
}

/// Runs `worker` on this thread, and on those of `count - 1` others that are free before it has ended.
fn on_threads(count: usize, worker: &(dyn Fn() + Sync)) {
    let Some(pool) = &*POOL else { return worker() };
    // SAFETY: only the invitation holds the reference, and it is withdrawn below on every path, a panic included.
    #[allow(unsafe_code)]
    let lent = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(worker) };
    let invitation = Arc::new(Invitation { worker: RwLock::new(Some(lent)), panic: Mutex::new(None) });
    invitation.attend(|| {
        for _ in 1..count {
            let invitation = invitation.clone();
            pool.spawn(move || invitation.accept());
        }
        worker();
    });
    if let Some(panic) = invitation.withdraw() {
        resume_unwind(panic);
    }
}

type Panic = Box<dyn Any + Send>;

/// Work in which the pool's threads may join until it is withdrawn.
struct Invitation {
    /// Each helper holds a read lock for as long as it works.
    worker: RwLock<Option<&'static (dyn Fn() + Sync)>>,
    panic: Mutex<Option<Panic>>,
}

impl Invitation {
    fn accept(&self) {
        if let Ok(Some(worker)) = self.worker.read().as_deref() {
            self.attend(worker);
        }
        if !LINGERING.replace(true) {
            rayon::spawn(linger);
        }
    }

    fn attend(&self, work: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| with_threads(1, work))) {
            self.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(panic);
        }
    }

    /// Waits for the helpers that have begun, and returns the first panic.
    fn withdraw(&self) -> Option<Panic> {
        // Taking the lock outright would wait asleep.
        if !spin_until(|| self.worker.try_write().map(|mut worker| *worker = None).is_ok()) {
            *self.worker.write().unwrap_or_else(PoisonError::into_inner) = None;
        }
        self.panic.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// Keeps a thread of the pool awake for as long as kernels follow each other closely.
fn linger() {
    while spin_until(|| rayon::yield_now() == Some(rayon::Yield::Executed)) {}
    LINGERING.set(false);
}

/// Gives up, and returns false, after [`PATIENCE`].
fn spin_until(done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once() {
        let mut counts = vec![0; 1000];
        for_each(usize::MAX, counts.chunks_mut(7), |chunk| chunk.iter_mut().for_each(|count| *count += 1));
        assert!(counts.iter().all(|&count| count == 1));
    }

    #[test]
    fn states_share_the_tasks() {
        let mut sums = [0, 0, 0];
        for_each_with(usize::MAX, &mut sums, 1..=100, |sum, task| *sum += task);
        assert_eq!(sums.iter().sum::<i32>(), 5050);
    }

    #[test]
    fn a_panic_in_a_task_reaches_the_caller_and_spares_the_pool() {
        for culprit in [0, 40, 63] {
            let panic = catch_unwind(|| for_each(usize::MAX, 0..64, |task| assert!(task != culprit, "broken")));
            assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"broken"));
        }
        every_task_runs_once();
    }

    #[test]
    fn a_limit_keeps_work_on_the_calling_thread() {
        let caller = std::thread::current().id();
        with_threads(1, || for_each(usize::MAX, 0..64, |_| assert_eq!(std::thread::current().id(), caller)));
    }
}

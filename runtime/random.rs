//! The random stream from which dropout and random tensors draw.
//!
//! A draw depends only on the seed, the step, the microbatch, the number of random calls made before it and the
//! element's index. It is therefore the same on any number of threads, under recompute, and in any pipeline schedule.
//! Each thread has a stream of its own, which starts with seed 0.
//!
//! ```
//! use opforge::random::{self, Stream};
//! use opforge::{DType, Tensor};
//!
//! let draw = || Tensor::rand([3], DType::F32)?.to_vec::<f32>();
//! random::seed(7);
//! assert_eq!(draw()?, Stream::new(7).scope(draw)?);
//! # Ok::<(), opforge::Error>(())
//! ```

use std::cell::RefCell;

use opforge_kernels::random::Key;

/// A place in the random stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stream {
    seed: u64,
    step: u64,
    microbatch: u64,
    position: u64,
}

thread_local! {
    static CURRENT: RefCell<Stream> = const { RefCell::new(Stream::new(0)) };
}

/// Restarts this thread's stream from a seed.
pub fn seed(seed: u64) {
    Stream::new(seed).install();
}

impl Stream {
    /// The start of the stream with this seed.
    pub const fn new(seed: u64) -> Self {
        Self { seed, step: 0, microbatch: 0, position: 0 }
    }

    /// Where this thread's stream is now.
    pub fn current() -> Self {
        CURRENT.with_borrow(|stream| *stream)
    }

    /// The start of the same seed's draws for one microbatch of one training step.
    #[must_use]
    pub const fn at(self, step: u64, microbatch: u64) -> Self {
        Self { step, microbatch, ..Self::new(self.seed) }
    }

    /// Makes this the thread's stream.
    pub fn install(self) {
        CURRENT.set(self);
    }

    /// Runs `body` on this stream, and leaves the thread's own where it was.
    pub fn scope<R>(self, body: impl FnOnce() -> R) -> R {
        crate::scoped::with(&CURRENT, self, body)
    }

    /// The seed, step, microbatch and position, for storing.
    pub(crate) const fn to_words(self) -> [u64; 4] {
        [self.seed, self.step, self.microbatch, self.position]
    }

    /// The reverse of [`Stream::to_words`].
    pub(crate) const fn from_words([seed, step, microbatch, position]: [u64; 4]) -> Self {
        Self { seed, step, microbatch, position }
    }

    /// Where a pipeline's microbatch starts in the current run.
    pub(crate) const fn for_microbatch(self, microbatch: usize) -> Self {
        self.at(self.step, microbatch as u64)
    }

    /// The draws for a parameter's first value, which depend on no other's.
    pub(crate) fn for_parameter(self, name: &str) -> Self {
        self.for_update(name, 0)
    }

    /// The draws for a step of one parameter, which are the same on every rank that holds it.
    pub(crate) fn for_update(self, name: &str, step: u64) -> Self {
        // FNV-1a, since the standard hasher may change between releases.
        let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        // No run has so many microbatches.
        self.at(name.bytes().fold(0xcbf2_9ce4_8422_2325, mix), 1 << 63 | step)
    }

    /// Sets a rank's own draws apart from those of any microbatch.
    pub(crate) const fn between_runs(self) -> Self {
        Self { microbatch: u64::MAX, ..self }
    }

    /// Where a rank continues once a run has ended.
    pub(crate) const fn after_run(self) -> Self {
        self.at(self.step.wrapping_add(1), 0).between_runs()
    }
}

/// The key for one random call.
pub(crate) fn next_key() -> Key {
    CURRENT.with_borrow_mut(|stream| {
        let key = Key::new(stream.seed, stream.step, stream.microbatch, stream.position);
        stream.position = stream.position.wrapping_add(1);
        key
    })
}

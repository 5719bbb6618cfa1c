//! Keeps memory busy during the later stages of rows that are too many for the cache.
//!
//! An ordinary store first reads its cache line, and only a row's first stage reads from memory. So later stages write
//! past the cache, and fetch the next rows meanwhile. That pays only inside the generated loop, line by line.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_mm_sfence, _mm256_stream_ps};
use std::marker::PhantomData;

use bytemuck::Pod;

use super::operands::Input;
use crate::DType;
use crate::isa::Isa;

/// 16 MiB of f32s. An input and an output of this size sweep most last-level caches, so the next op would miss anyway.
const MIN_ELEMENTS: usize = 1 << 22;

/// Whether a launch gains by it.
pub(super) fn pays(elements: usize, inputs: &[Input]) -> bool {
    // What is overwritten in place has just been read.
    let is_in_cache = |input: &Input| matches!(input, Input::InPlace(_));
    elements >= MIN_ELEMENTS && Isa::current().has_avx() && !inputs.iter().any(is_in_cache)
}

/// Tells a loop over rows to go in chunks of one cache line.
#[derive(Clone, Copy)]
pub struct Streaming {
    /// A bit for each write, counted from the last, that lies in an output and not in scratch.
    outputs: u64,
    /// Three tiles that will be used next, and the size of their elements.
    upcoming: ([*const u8; 3], usize),
}

/// Where a tile starts that will be used next, and the size of its elements. It is only ever fetched, so any address
/// will do.
#[derive(Clone, Copy)]
pub(super) struct Upcoming {
    pub(super) start: *const u8,
    pub(super) element_size: usize,
}

impl Upcoming {
    pub(super) fn new(memory: *const u8, dtype: DType, first: usize) -> Self {
        Self { start: memory.wrapping_add(first * dtype.size()), element_size: dtype.size() }
    }

    pub(super) fn is_of_halves(&self) -> bool {
        self.element_size == 2
    }
}

#[allow(unsafe_code)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused))]
impl Streaming {
    /// Runs a loop, and makes what it has streamed readable.
    pub(super) fn scope(in_output: &[bool], upcoming: &[Upcoming], run: impl FnOnce(Self)) {
        struct Fence;
        impl Drop for Fence {
            fn drop(&mut self) {
                // SAFETY: every x86-64 processor has SSE.
                #[cfg(target_arch = "x86_64")]
                unsafe {
                    _mm_sfence();
                }
            }
        }
        assert!(Isa::current().has_avx(), "only a launch for which it pays is streamed");
        let _fence = Fence;
        let first = upcoming.first().copied().unwrap_or(Upcoming { start: in_output.as_ptr().cast(), element_size: 0 });
        let upcoming = ([0, 1, 2].map(|at| upcoming.get(at).unwrap_or(&first).start), first.element_size);
        run(Self { outputs: in_output.iter().fold(0, |bits, &is_output| bits << 1 | u64::from(is_output)), upcoming });
    }

    /// Whether the write that has this many after it goes past the cache.
    #[inline(always)]
    pub(super) fn covers(&self, later_writes: usize) -> bool {
        self.outputs.unbounded_shr(later_writes as u32) & 1 == 1
    }

    /// Starts to fetch the chunk at this position of the upcoming tiles.
    #[inline(always)]
    pub fn fetch(&self, position: usize) {
        for tile in self.upcoming.0 {
            crate::isa::prefetch(tile.wrapping_add(position * self.upcoming.1));
        }
    }
}

/// One of a loop's writes, filled chunk by chunk.
///
/// Nothing may touch a line that was stored past the cache until its thread has fenced. So a stream owns its slice,
/// only ever appends, and cannot leave the thread:
///
/// ```compile_fail,E0277
/// fn sendable<T: Send>() {}
/// sendable::<opforge_kernels::formula::Stream<f32>>();
/// ```
pub struct Stream<'a, R> {
    chunks: std::slice::IterMut<'a, [R; 16]>,
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused))]
    past_cache: bool,
    stays_on_thread: PhantomData<*const ()>,
}

impl<'a, R: Pod> Stream<'a, R> {
    /// `past_cache` may be set only inside [`Streaming::scope`], for a slice that is not lent again before it ends.
    #[inline(always)]
    pub(super) fn new(slice: &'a mut [R], past_cache: bool) -> Self {
        let past_cache = past_cache && size_of::<R>() == 4 && slice.as_ptr().addr().is_multiple_of(64);
        Self { chunks: slice.as_chunks_mut().0.iter_mut(), past_cache, stays_on_thread: PhantomData }
    }

    /// Stores the next chunk.
    #[inline(always)]
    pub fn push(&mut self, values: [R; 16]) {
        let target = self.chunks.next().expect("a loop stores no more than its tile holds");
        #[cfg(target_arch = "x86_64")]
        if self.past_cache {
            for (target, values) in target.as_chunks_mut::<8>().0.iter_mut().zip(values.as_chunks::<8>().0) {
                // SAFETY: the 32 bytes are aligned, and out of reach until the scope, which has found AVX, fences.
                #[allow(unsafe_code)]
                unsafe {
                    _mm256_stream_ps(target.as_mut_ptr().cast(), bytemuck::cast(*values));
                }
            }
            return;
        }
        *target = values;
    }
}

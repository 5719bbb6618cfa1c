//! Keeps memory busy during the later stages of rows that are too many for the cache.
//!
//! An ordinary store first reads its cache line, and only a row's first stage reads from memory. So later stages write
//! past the cache, and fetch the next rows meanwhile. That pays only inside the generated loop, line by line.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm256_stream_ps};

use bytemuck::Pod;

use super::operands::Input;
use crate::isa::Isa;

/// 16 MiB of f32s. An input and an output of this size sweep most last-level caches, so the next op would miss anyway.
const MIN_ELEMENTS: usize = 1 << 22;

/// Whether a launch gains by it.
pub(super) fn pays(elements: usize, inputs: &[Input]) -> bool {
    // Halves reach the loop through scratch, and what is overwritten in place has just been read.
    let is_in_cache = |input: &Input| match input {
        Input::Strided { dtype, .. } => dtype.size() == 2,
        Input::InPlace(_) => true,
        Input::Constant(_) => false,
    };
    elements >= MIN_ELEMENTS && Isa::current().has_avx() && !inputs.iter().any(is_in_cache)
}

/// What a loop over rows stores through, in chunks of one cache line.
#[derive(Clone, Copy)]
pub struct Streaming<'a, R> {
    /// A bit for each write that lies in an output, and not in scratch.
    outputs: u64,
    upcoming: [&'a [R]; 2],
}

#[allow(unsafe_code)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused))]
impl<'a, R: Pod> Streaming<'a, R> {
    /// Runs a loop that reads nothing which it has stored. `upcoming` are tiles that will be read next.
    pub(super) fn scope(in_output: &[bool], upcoming: [&'a [R]; 2], run: impl FnOnce(Self)) {
        assert!(Isa::current().has_avx(), "only a launch for which it pays is streamed");
        run(Self { outputs: in_output.iter().rfold(0, |bits, &is_output| bits << 1 | u64::from(is_output)), upcoming });
        // SAFETY: every x86-64 processor has SSE.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            _mm_sfence();
        }
    }

    /// Starts to fetch the chunk at this position of the upcoming tiles.
    #[inline(always)]
    pub fn fetch(&self, position: usize) {
        #[cfg(target_arch = "x86_64")]
        for tile in self.upcoming {
            // SAFETY: every x86-64 processor has SSE, and a prefetch may name any address.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(tile.as_ptr().wrapping_add(position).cast()) };
        }
    }

    /// Stores a chunk of the loop's computed write with this number.
    #[inline(always)]
    pub fn store(&self, write: u32, target: &mut [R; 16], values: [R; 16]) {
        #[cfg(target_arch = "x86_64")]
        if size_of::<R>() == 4
            && self.outputs.unbounded_shr(write) & 1 == 1
            && target.as_ptr().addr().is_multiple_of(64)
        {
            for (target, values) in target.as_chunks_mut::<8>().0.iter_mut().zip(values.as_chunks::<8>().0) {
                // SAFETY: the 32 bytes are aligned. `scope` has found AVX, and fences before they are read.
                unsafe { _mm256_stream_ps(target.as_mut_ptr().cast(), bytemuck::cast(*values)) };
            }
            return;
        }
        *target = values;
    }
}

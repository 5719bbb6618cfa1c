//! Converts halves to and from f32.
//!
//! Generated loops do not do it themselves: one with a costly function waits on its own chain of results, and a
//! conversion in that chain costs about twice what it does in a loop of its own, over a strip in the first-level cache.
//! The generated loop fetches the next strip meanwhile.
#![cfg_attr(not(target_arch = "x86_64"), allow(unused))]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use bytemuck::cast;

use crate::isa::{Isa, vectorised};
use crate::{DType, Stored};

pub(crate) const CHUNK: usize = 16;

/// Proof that the processor has AVX2 and F16C. Its methods are intrinsics, since the optimiser takes the lanes of a
/// short plain loop apart. `S` must be a half.
#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

#[allow(unsafe_code)]
impl Avx2 {
    #[inline]
    pub(crate) fn new() -> Option<Self> {
        Isa::current().has_avx().then_some(Self(()))
    }

    /// The slices have the same length, which is at least [`CHUNK`].
    pub(crate) fn widen_slice<S: Stored>(self, halves: &[S], wide: &mut [f32]) {
        each_chunk(
            halves,
            wide,
            #[inline(always)]
            |from, to| *to = self.widen(from),
        );
    }

    /// As above.
    pub(crate) fn round_slice<S: Stored>(self, wide: &[f32], halves: &mut [S]) {
        each_chunk(
            wide,
            halves,
            #[inline(always)]
            |from, to| self.round(from, to),
        );
    }

    /// `N` must be a multiple of 8.
    #[inline(always)]
    pub(crate) fn widen<S: Stored, const N: usize>(self, values: &[S; N]) -> [f32; N] {
        let mut wide = [0.0; N];
        #[cfg(target_arch = "x86_64")]
        for (to, &from) in wide.as_chunks_mut::<8>().0.iter_mut().zip(values.as_chunks::<8>().0) {
            // SAFETY: `self` is the proof.
            *to = unsafe {
                match S::DTYPE {
                    DType::BF16 => cast(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(cast(from)))),
                    _ => cast(_mm256_cvtph_ps(cast(from))),
                }
            };
        }
        wide
    }

    #[inline(always)]
    fn round<S: Stored>(self, values: &[f32; CHUNK], halves: &mut [S; CHUNK]) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: `self` is the proof.
        unsafe {
            let [a, b]: [__m256; 2] = cast(*values);
            if S::DTYPE == DType::F16 {
                const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
                *halves = cast([_mm256_cvtps_ph::<NEAREST>(a), _mm256_cvtps_ph::<NEAREST>(b)]);
                return;
            }
            if _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_UNORD_Q>(a, b)) == 0 {
                // With the low and high halves of all sixteen in a register each, every step serves them all.
                let apart = cast([[0_u8, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15]; 2]);
                let (a, b) = (_mm256_shuffle_epi8(cast(a), apart), _mm256_shuffle_epi8(cast(b), apart));
                let (low, high, one) = (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b), _mm256_set1_epi16(1));
                // An odd high half tips a tie upwards.
                let tipped = _mm256_or_si256(low, _mm256_and_si256(high, one));
                let carry = _mm256_srli_epi16::<15>(_mm256_subs_epu16(tipped, one));
                *halves = cast(_mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_add_epi16(high, carry)));
                return;
            }
        }
        round_among_nans(values, halves);
    }
}

#[cold]
#[inline(never)]
fn round_among_nans<S: Stored>(values: &[f32; CHUNK], halves: &mut [S; CHUNK]) {
    *halves = values.map(Stored::cast);
}

/// The last chunk may overlap the one before it.
#[inline(always)]
fn each_chunk<A, B>(source: &[A], target: &mut [B], convert: impl Fn(&[A; CHUNK], &mut [B; CHUNK])) {
    vectorised(
        #[inline(always)]
        || {
            for (from, to) in source.as_chunks().0.iter().zip(target.as_chunks_mut().0) {
                convert(from, to);
            }
            if let (false, Some(from), Some(to)) =
                (source.len().is_multiple_of(CHUNK), source.last_chunk(), target.last_chunk_mut())
            {
                convert(from, to);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use crate::dtype::convert;
    use crate::{Stored, bf16, f16};

    fn check<S: Stored>() {
        let halves: Vec<S> = (0..=u16::MAX).map(bytemuck::cast).collect();
        let ties = (0..=u32::MAX).step_by(0x1000).flat_map(|bits| [bits.wrapping_sub(1), bits, bits + 1]);
        let wide: Vec<_> = ties.map(f32::from_bits).collect();
        for len in [5, 16, 45, 77, 1024] {
            for halves in halves.chunks(len) {
                let mut found = vec![0.0_f32; halves.len()];
                convert(halves, &mut found);
                assert!(found.iter().zip(halves).all(|(found, half)| found.to_bits() == half.cast::<f32>().to_bits()));
            }
            for wide in wide.chunks(len) {
                let (mut found, bits) = (vec![S::default(); wide.len()], bytemuck::cast::<S, u16>);
                convert(wide, &mut found);
                assert!(found.iter().zip(wide).all(|(&found, wide)| bits(found) == bits(wide.cast())));
            }
        }
    }

    #[test]
    fn slices_convert_as_single_values_do() {
        check::<bf16>();
        check::<f16>();
    }
}

//! Converts halves in registers, for loops that must not pass through memory to do it.

use crate::f16;
use crate::isa::Isa;

/// Proof that the processor has AVX2, and converts f16s itself.
#[derive(Clone, Copy)]
pub(crate) struct F16c(());

#[cfg_attr(not(target_arch = "x86_64"), allow(unused))]
#[allow(unsafe_code)]
impl F16c {
    #[inline]
    pub(crate) fn new() -> Option<Self> {
        Isa::current().has_avx().then_some(Self(()))
    }

    /// `N` must be a multiple of 8.
    #[inline(always)]
    pub(crate) fn widen<const N: usize>(self, values: &[f16; N]) -> [f32; N] {
        let mut wide = [0.0; N];
        #[cfg(target_arch = "x86_64")]
        for (to, from) in wide.as_chunks_mut::<8>().0.iter_mut().zip(values.as_chunks::<8>().0) {
            // SAFETY: `self` is the proof.
            *to = bytemuck::cast(unsafe { std::arch::x86_64::_mm256_cvtph_ps(bytemuck::cast(*from)) });
        }
        wide
    }
}

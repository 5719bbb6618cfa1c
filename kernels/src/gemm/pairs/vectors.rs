//! The kernel for AVX512-BF16. A model of its one instruction runs the same loops on any processor.

use super::{PANEL, Packed, Pair, Row, Step};

/// With four vectors in each, the sums take 24 of the 32 registers.
const ROWS: usize = 6;
const LANES: usize = 16;

/// Sixteen sums.
trait Sums: Copy {
    fn zero() -> Self;
    /// Adds to each its own pair times the common one.
    fn add_dots(self, common: Pair, own: &[Pair; LANES]) -> Self;
    fn to_array(self) -> [f32; LANES];
}

#[inline(always)]
fn run<V: Sums>(mut packed: Packed) {
    let [rows, cols] = packed.out.shape();
    for (top, left) in (0..rows).step_by(ROWS).zip(packed.left.as_chunks().0) {
        for (col, panel) in (0..cols).step_by(PANEL).zip(packed.right.chunks(packed.pairs)) {
            packed.fetch([top, col], ROWS);
            match (cols - col).div_ceil(LANES) {
                1 => packed.deliver([top, col], &block::<V, 1, 16>(left, panel)),
                2 => packed.deliver([top, col], &block::<V, 2, 32>(left, panel)),
                3 => packed.deliver([top, col], &block::<V, 3, 48>(left, panel)),
                _ => packed.deliver([top, col], &block::<V, 4, 64>(left, panel)),
            }
        }
    }
}

/// The rows stay in the first-level cache, and the panel streams past them.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant bounds keep the values in registers")]
fn block<V: Sums, const VECTORS: usize, const COLS: usize>(left: &[Row; ROWS], panel: &[Step]) -> [[f32; COLS]; ROWS] {
    let mut sums = [[V::zero(); VECTORS]; ROWS];
    for (pair, step) in panel.iter().enumerate().take(left[0].len()) {
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                sums[row][vector] = sums[row][vector].add_dots(left[row][pair], &step.as_chunks().0[vector]);
            }
        }
    }
    let mut block = [[0.0; COLS]; ROWS];
    for row in 0..ROWS {
        for vector in 0..VECTORS {
            block[row].as_chunks_mut().0[vector] = sums[row][vector].to_array();
        }
    }
    block
}

pub(super) fn emulate(packed: Packed) {
    run::<[f32; LANES]>(packed);
}

/// VDPBF16PS as Intel's manual defines it: the high halves first, each addition fused, and no subnormal in or out.
impl Sums for [f32; LANES] {
    fn zero() -> Self {
        [0.0; LANES]
    }

    fn add_dots(self, common: Pair, own: &[Pair; LANES]) -> Self {
        let flushed = |value: f32| if value.is_subnormal() { 0.0_f32.copysign(value) } else { value };
        let term = |bits: u32| flushed(f32::from_bits(bits & 0xffff_0000));
        let add = |sum: f32, a: u32, b: u32| flushed(term(a).mul_add(term(b), sum));
        std::array::from_fn(|lane| add(add(self[lane], common, own[lane]), common << 16, own[lane] << 16))
    }

    fn to_array(self) -> Self {
        self
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) use avx512::{has_avx512, run_avx512};

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx512 {
    use std::arch::x86_64::{__m512, __m512bh, __m512i, _mm512_dpbf16_ps, _mm512_set1_epi32, _mm512_setzero_ps};
    use std::mem::transmute;

    use super::{LANES, Packed, Pair, Sums};

    pub fn has_avx512() -> bool {
        use std::arch::is_x86_feature_detected as has;
        has!("avx512f") && has!("avx512bw") && has!("avx512vl") && has!("avx512bf16")
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512bf16")]
    pub(in crate::gemm::pairs) fn run_avx512(packed: Packed) {
        super::run::<Register>(packed);
    }

    /// Only `run_avx512` can name it, so the features are there.
    #[derive(Clone, Copy)]
    struct Register(__m512);

    impl Sums for Register {
        #[inline(always)]
        fn zero() -> Self {
            // SAFETY: the features are there.
            Self(unsafe { _mm512_setzero_ps() })
        }

        #[inline(always)]
        fn add_dots(self, common: Pair, own: &[Pair; LANES]) -> Self {
            // SAFETY: the features are there, and any 512 bits are a vector.
            unsafe {
                let common = transmute::<__m512i, __m512bh>(_mm512_set1_epi32(common.cast_signed()));
                Self(_mm512_dpbf16_ps(self.0, common, transmute::<[Pair; LANES], __m512bh>(*own)))
            }
        }

        #[inline(always)]
        fn to_array(self) -> [f32; LANES] {
            // SAFETY: the sizes agree, and any bits are floats.
            unsafe { transmute::<__m512, [f32; LANES]>(self.0) }
        }
    }
}

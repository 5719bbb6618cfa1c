//! The kernel for Intel's AMX, which has no stable intrinsics.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::__cpuid_count;

use super::{PANEL, Packed, Pair, Row, Step};

/// A register holds this many rows, each of this many pairs or sums.
pub(super) const SIDE: usize = 16;
/// The sums are two registers by two.
const BLOCK: usize = 2 * SIDE;

/// Whether the processor has it, and Linux lets this process use it.
pub(super) fn is_granted() -> bool {
    const BF16_AND_TILES: u32 = 1 << 22 | 1 << 24;
    const ARCH_REQ_XCOMP_PERM: libc::c_long = 0x1023;
    const XFEATURE_XTILEDATA: libc::c_long = 18;
    __cpuid_count(7, 0).edx & BF16_AND_TILES == BF16_AND_TILES
        // SAFETY: the request takes only numbers, and only enlarges the state that is saved for each thread.
        && unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) } == 0
}

/// What `ldtilecfg` reads.
#[repr(C, align(64))]
struct Shapes {
    palette: [u8; 16],
    row_bytes: [[u16; 8]; 2],
    rows: [[u8; 8]; 2],
}

static SHAPES: Shapes =
    Shapes { palette: 1_u128.to_le_bytes(), row_bytes: [[64; 8], [0; 8]], rows: [[SIDE as u8; 8], [0; 8]] };

#[repr(C, align(64))]
struct Sums([[f32; BLOCK]; BLOCK]);

/// # Safety
/// AMX must have been [granted](is_granted).
#[target_feature(enable = "avx512f,avx512bw,avx512vl")]
pub(super) unsafe fn run(mut packed: Packed) {
    let ([rows, cols], mut sums) = (packed.out.shape(), Sums([[0.0; BLOCK]; BLOCK]));
    // SAFETY: the caller vouches for AMX, and the shapes are those of its first palette.
    unsafe { asm!("ldtilecfg [{}]", in(reg) &raw const SHAPES, options(nostack, readonly, preserves_flags)) };
    for (top, left) in (0..rows).step_by(BLOCK).zip(packed.left.as_chunks().0) {
        for col in (0..cols).step_by(BLOCK) {
            let panel = &packed.right[col / PANEL * packed.pairs..][..packed.pairs];
            // SAFETY: the registers have just been given their shapes.
            unsafe { block(&mut sums, left, panel, col % PANEL) };
            packed.deliver([top, col], &sums.0);
        }
    }
    // SAFETY: as above. With the registers released, switching threads is cheap again.
    unsafe { asm!("tilerelease", options(nostack, nomem, preserves_flags)) };
}

/// # Safety
/// The registers must have [`SHAPES`].
#[inline(always)]
unsafe fn block(sums: &mut Sums, left: &[Row; BLOCK], panel: &[Step], col: usize) {
    assert!((1..=left[0].len()).contains(&panel.len()) && panel.len().is_multiple_of(SIDE) && col + BLOCK <= PANEL);
    // SAFETY: by that check, the loads stay inside `left` and `panel`. The stores fill `sums`.
    unsafe {
        asm!(
            "tilezero tmm0",
            "tilezero tmm1",
            "tilezero tmm2",
            "tilezero tmm3",
            "2:",
            "tileloadd tmm4, [{left} + {left_stride} * 1]",
            "tileloadd tmm6, [{right} + {right_stride} * 1]",
            "tdpbf16ps tmm0, tmm4, tmm6",
            "tileloadd tmm7, [{right} + {right_stride} * 1 + 64]",
            "tdpbf16ps tmm1, tmm4, tmm7",
            "tileloadd tmm5, [{left} + {left_stride} * 1 + {lower_rows}]",
            "tdpbf16ps tmm2, tmm5, tmm6",
            "tdpbf16ps tmm3, tmm5, tmm7",
            "add {left}, 64",
            "add {right}, {next_steps}",
            "dec {rounds}",
            "jnz 2b",
            "tilestored [{sums} + {sums_stride} * 1], tmm0",
            "tilestored [{sums} + {sums_stride} * 1 + 64], tmm1",
            "tilestored [{sums} + {sums_stride} * 1 + {lower_sums}], tmm2",
            "tilestored [{sums} + {sums_stride} * 1 + {lower_sums} + 64], tmm3",
            left = inout(reg) left.as_ptr() => _,
            right = inout(reg) panel.as_ptr().cast::<Pair>().add(col) => _,
            rounds = inout(reg) panel.len() / SIDE => _,
            sums = in(reg) sums.0.as_mut_ptr(),
            left_stride = in(reg) size_of::<Row>(),
            right_stride = in(reg) size_of::<Step>(),
            sums_stride = in(reg) size_of::<[f32; BLOCK]>(),
            lower_rows = const SIDE * size_of::<Row>(),
            next_steps = const SIDE * size_of::<Step>(),
            lower_sums = const SIDE * size_of::<[f32; BLOCK]>(),
            options(nostack),
        );
    }
}

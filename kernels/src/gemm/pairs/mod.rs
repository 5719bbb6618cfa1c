//! Products by the instructions that multiply pairs of bf16s, and add both results to an f32.
//!
//! No crate serves here. gemm and matrixmultiply have no bf16, and tract-linalg needs an assembler. gemmkit has no AMX,
//! and takes only bf16 operands, so f32 ones would be converted and then packed again, an element at a time.
//!
//! A sum goes through its terms in order, whatever tile it is in, so tiles may be cut to suit the threads.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
mod pack;
mod vectors;

use std::sync::LazyLock;

use super::{Factor, Matrix, MatrixMut, Write, ranges, thin};
use crate::isa::prefetch;
use crate::scratch::Scratch;

/// The widest tile whose packed right operand stays in the second-level cache.
pub(super) const WIDTH: usize = 6 * PANEL;
/// The pairs of terms that are packed at a time.
const PAIRS: usize = 384;
/// The rows of the left operand that are packed at a time: whole blocks, for all instructions.
pub(super) const SLAB: usize = 96;
const PANEL: usize = 64;
const FEW_COLS: usize = 16;

/// Two terms in a row of the left operand, or in a column of the right one. The first is the low half.
type Pair = u32;
/// A row of the left operand. The spare cache line keeps rows out of each other's cache sets.
type Row = [Pair; PAIRS + 16];
/// One pair of rows of a panel of the right operand.
type Step = [Pair; PANEL];

/// Instructions that this processor has. No others can be constructed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instructions(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Emulated,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    Amx,
}

impl Instructions {
    /// Those that `OPFORGE_BF16` names, or else the quickest, if they are quicker than f32.
    pub fn current() -> Option<Self> {
        static CHOSEN: LazyLock<Option<Instructions>> = LazyLock::new(|| {
            let (available, asked) = (Instructions::available(), std::env::var("OPFORGE_BF16").unwrap_or_default());
            let is_asked = |name: &str| name.eq_ignore_ascii_case(asked.trim());
            let named = available.iter().find(|it| is_asked(it.name()));
            named.or(available.last().filter(|it| it.pay() && !is_asked("none"))).copied()
        });
        *CHOSEN
    }

    /// The current ones, unless a product with these rows and columns is too thin to repay packing.
    pub(super) fn suiting(rows: usize, cols: usize) -> Option<Self> {
        Self::current().filter(|_| rows.min(cols) > thin::MOST)
    }

    /// From the slowest to the quickest.
    pub fn available() -> Vec<Self> {
        #[allow(unused_mut)]
        let mut kinds = vec![Kind::Emulated];
        #[cfg(target_arch = "x86_64")]
        if vectors::has_avx512() {
            kinds.push(Kind::Avx512);
            #[cfg(target_os = "linux")]
            kinds.extend(amx::is_granted().then_some(Kind::Amx));
        }
        kinds.into_iter().map(Self).collect()
    }

    /// `emulated`, `avx512` or `amx`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Emulated => "emulated",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => "avx512",
            #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
            Kind::Amx => "amx",
        }
    }

    fn pay(self) -> bool {
        // Recent Xeons run the vector instruction at half the speed of f32.
        #[cfg(target_arch = "x86_64")]
        if self.0 == Kind::Avx512 {
            return std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() != *b"Genu";
        }
        self.0 != Kind::Emulated
    }

    /// The pairs that one instruction takes along the depth.
    fn pairs_at_once(self) -> usize {
        match self.0 {
            #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
            Kind::Amx => amx::SIDE,
            _ => 1,
        }
    }

    /// Both operands must be bf16, or rounded to it.
    pub(super) fn multiply(self, mut out: MatrixMut<f32>, write: Write, scale: f32, a: Factor, b: Factor) {
        // Packing a column-major left operand takes longer than multiplying it by a few columns.
        if a.is_column_major() && b.cols <= FEW_COLS && a.rows > FEW_COLS {
            return self.multiply_transposed(out, write, scale, a, b);
        }
        let most_pairs = a.cols.div_ceil(2).min(PAIRS).next_multiple_of(self.pairs_at_once());
        let mut steps = Scratch::<Pair>::new(b.cols.min(WIDTH).next_multiple_of(PANEL) * most_pairs);
        let mut slab = Scratch::<Pair>::new(SLAB * size_of::<Row>() / size_of::<Pair>());
        for cols in ranges(b.cols, WIDTH) {
            for (index, terms) in ranges(a.cols, 2 * PAIRS).enumerate() {
                let pairs = terms.len().div_ceil(2).next_multiple_of(self.pairs_at_once());
                let steps = &mut steps.as_chunks_mut().0[..cols.len().div_ceil(PANEL) * pairs];
                pack::right(b.rows(terms.clone()).cols(cols.clone()), steps, pairs);
                for rows in ranges(a.rows, SLAB) {
                    pack::left(a.rows(rows.clone()).cols(terms.clone()), slab.as_chunks_mut().0, pairs);
                    let (mut out, write) = (out.rows(rows), write.for_term(index));
                    let (out, left) = (out.cols(cols.clone()), slab.as_chunks().0);
                    self.run(Packed { out, write, scale, left, right: steps, pairs });
                }
            }
        }
    }

    /// Works out the transpose. Its terms reach `out` in the same groups, so the bits are the same.
    fn multiply_transposed(self, mut out: MatrixMut<f32>, write: Write, scale: f32, a: Factor, b: Factor) {
        let mut sums = Scratch::new(b.cols * a.rows);
        for (index, terms) in ranges(a.cols, 2 * PAIRS).enumerate() {
            let (left, right) = (b.rows(terms.clone()).transposed(), a.cols(terms).transposed());
            self.multiply(MatrixMut::new(&mut sums, b.cols, a.rows), Write::Replace, 1.0, left, right);
            let sums = Matrix::new(&*sums, b.cols, a.rows);
            write.for_term(index).apply_transposed::<FEW_COLS>(out.rows(0..a.rows), scale, sums);
        }
    }

    #[allow(unsafe_code)]
    fn run(self, packed: Packed) {
        match self.0 {
            Kind::Emulated => vectors::emulate(packed),
            // SAFETY: this kind comes only from `available`, which found the features.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => unsafe { vectors::run_avx512(packed) },
            // SAFETY: as above.
            #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
            Kind::Amx => unsafe { amx::run(packed) },
        }
    }
}

/// A product that is ready to run. Rows and columns past those of `out` hold anything, and pairs past its terms zeros.
struct Packed<'a> {
    out: MatrixMut<'a, f32>,
    write: Write,
    scale: f32,
    left: &'a [Row],
    /// One panel after the other.
    right: &'a [Step],
    pairs: usize,
}

impl Packed<'_> {
    /// Asks for the block of `out` that is about to be computed, so that delivering does not wait for it.
    #[inline(always)]
    fn fetch(&self, [top, left]: [usize; 2], rows: usize) {
        for row in top..top + rows {
            let first = self.out.first.wrapping_add(row * self.out.row_stride + left);
            (0..PANEL).step_by(16).for_each(|col| prefetch(first.wrapping_add(col)));
        }
    }

    /// Writes a block of sums, as far as it lies inside `out`.
    #[inline(always)]
    fn deliver<const COLS: usize>(&mut self, [top, left]: [usize; 2], sums: &[[f32; COLS]]) {
        for (row, sums) in (top..self.out.rows).zip(sums) {
            let rest = &mut self.out.row(row)[left..];
            let Some(whole) = rest.first_chunk_mut::<COLS>() else {
                self.write.apply(rest, self.scale, sums);
                continue;
            };
            // A copy cannot overlap the sums, and so needs no check to go as a vector.
            for (out, sums) in whole.as_chunks_mut::<16>().0.iter_mut().zip(sums.as_chunks::<16>().0) {
                let mut vector = *out;
                self.write.apply(&mut vector, self.scale, sums);
                *out = vector;
            }
        }
    }
}

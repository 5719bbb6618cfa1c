//! Products of a matrix with a few vectors. They take as long as reading the matrix does, so it is read once, in the
//! order in which it lies, and widened in registers.

use super::floats::Element;
use super::{Factor, Floats, Matrix, MatrixMut, Write, ranges};
use crate::halves::Avx2;
use crate::isa::{Float, Task, prefetch};
use crate::math::{Real, sum_of_lanes};
use crate::scratch::Scratch;

/// The most vectors.
pub(super) const MOST: usize = 7;
/// Enough sums for none to wait on its last addition.
const LANES: usize = 32;
/// The most terms, and the most results, that a vector has in scratch.
const SPAN: usize = 4096;
const AHEAD_BYTES: usize = 2048;

type Chunk = [f32; LANES];

/// Whether `matrix`, on the right of this many rows, has the lines that this needs.
pub(super) fn suits(vectors: usize, matrix: Factor) -> bool {
    let line = if matrix.row_stride == 1 { matrix.rows } else { usize::from(matrix.col_stride == 1) * matrix.cols };
    vectors <= MOST && line >= LANES && !matches!(matrix.data, Floats::F64(_))
}

/// `a` is the vectors.
pub(super) fn multiply(mut out: MatrixMut<f32>, write: Write, scale: f32, a: Factor, b: Factor) {
    let mut sums = Scratch::new(a.rows * b.cols.min(SPAN).next_multiple_of(LANES));
    for cols in ranges(b.cols, SPAN) {
        let sums = sum_products(a, b.cols(cols.clone()), &mut sums);
        (0..a.rows).for_each(|row| write.apply(&mut out.row(row)[cols.clone()], scale, sums.row(row)));
    }
}

/// `b` is the vectors.
pub(super) fn multiply_transposed(mut out: MatrixMut<f32>, write: Write, scale: f32, a: Factor, b: Factor) {
    let mut sums = Scratch::new(b.cols * a.rows.min(SPAN).next_multiple_of(LANES));
    for rows in ranges(a.rows, SPAN) {
        let sums = sum_products(b.transposed(), a.rows(rows.clone()).transposed(), &mut sums);
        write.apply_transposed::<MOST>(out.rows(rows), scale, sums);
    }
}

fn sum_products<'s>(vectors: Factor, matrix: Factor, room: &'s mut [f32]) -> Matrix<&'s [f32]> {
    let (count, width) = (vectors.rows, matrix.cols.next_multiple_of(LANES));
    let (sums, mut staged) = (&mut room[..count * width], Scratch::new(count * SPAN));
    sums.fill(0.0);
    for terms in ranges(matrix.rows, SPAN) {
        let depth = terms.len().next_multiple_of(LANES);
        let staged = &mut staged[..count * depth];
        staged.fill(0.0);
        vectors.cols(terms.clone()).convert_to(MatrixMut::new(staged, count, depth).cols(0..terms.len()));
        let (pass, matrix) = (Pass { sums, width, vectors: staged, depth }, matrix.rows(terms));
        match (matrix.data, Avx2::new()) {
            (Floats::F32(values), _) => pass.over(matrix.over(values), widened),
            (Floats::Rounded(values), _) => pass.over(matrix.over(values), widened),
            (Floats::BF16(values), Some(avx2)) => pass.over(
                matrix.over(values),
                #[inline(always)]
                |it| avx2.widen(it),
            ),
            (Floats::F16(values), Some(avx2)) => pass.over(
                matrix.over(values),
                #[inline(always)]
                |it| avx2.widen(it),
            ),
            (Floats::BF16(values), None) => pass.over(matrix.over(values), widened),
            (Floats::F16(values), None) => pass.over(matrix.over(values), widened),
            (Floats::F64(_), _) => unreachable!("it does not suit"),
        }
    }
    Matrix::new(&*sums, count, width).cols(0..matrix.cols)
}

#[inline(always)]
fn widened<E: Element>(chunk: &[E; LANES]) -> Chunk {
    let mut wide = [0.0; LANES];
    for lane in 0..LANES {
        wide[lane] = chunk[lane].to();
    }
    wide
}

/// Rows of sums and of terms, both padded with zeros to whole chunks.
struct Pass<'a> {
    sums: &'a mut [f32],
    width: usize,
    vectors: &'a [f32],
    depth: usize,
}

impl Pass<'_> {
    fn over<E: Element>(self, matrix: Matrix<&[E]>, widen: impl Fn(&[E; LANES]) -> Chunk) {
        f32::dispatch(Run { pass: self, matrix, widen });
    }
}

struct Run<'a, E, W> {
    pass: Pass<'a>,
    matrix: Matrix<&'a [E]>,
    widen: W,
}

impl<E: Element, W: Fn(&[E; LANES]) -> Chunk> Task<f32> for Run<'_, E, W> {
    type Output = ();

    #[inline(always)]
    fn run<T: Real<Raw = f32>>(self) {
        let Self { pass: Pass { sums, width, vectors, depth }, matrix, widen } = self;
        if matrix.row_stride == 1 {
            for col in 0..matrix.cols {
                for (sums, vector) in sums.chunks_exact_mut(width).zip(vectors.chunks_exact(depth)) {
                    sums[col] += dot::<T, E>(matrix.transposed().row(col), vector.as_chunks().0, &widen);
                }
            }
        } else {
            for term in 0..matrix.rows {
                for (sums, vector) in sums.chunks_exact_mut(width).zip(vectors.chunks_exact(depth)) {
                    let ahead = 4 * matrix.row_stride * size_of::<E>();
                    add_multiple::<T, E>(sums.as_chunks_mut().0, vector[term], matrix.row(term), ahead, &widen);
                }
            }
        }
    }
}

#[inline(always)]
fn dot<T: Real<Raw = f32>, E: Element>(line: &[E], vector: &[Chunk], widen: impl Fn(&[E; LANES]) -> Chunk) -> f32 {
    let ((chunks, rest), mut lanes) = (line.as_chunks(), [0.0; LANES]);
    for (chunk, factors) in chunks.iter().zip(vector) {
        fetch(chunk, AHEAD_BYTES);
        multiply_add::<T>(&mut lanes, factors, &widen(chunk));
    }
    if !rest.is_empty() {
        multiply_add::<T>(&mut lanes, &vector[chunks.len()], &widen(&padded(rest)));
    }
    let mut half = [T::of(0.0); LANES / 2];
    for lane in 0..LANES / 2 {
        half[lane] = T::new(lanes[lane] + lanes[lane + LANES / 2]);
    }
    sum_of_lanes(half).raw()
}

#[inline(always)]
fn add_multiple<T: Real<Raw = f32>, E: Element>(
    sums: &mut [Chunk],
    factor: f32,
    line: &[E],
    ahead_bytes: usize,
    widen: impl Fn(&[E; LANES]) -> Chunk,
) {
    let ((chunks, rest), factors) = (line.as_chunks(), [factor; LANES]);
    for (sums, chunk) in sums.iter_mut().zip(chunks) {
        fetch(chunk, ahead_bytes);
        multiply_add::<T>(sums, &factors, &widen(chunk));
    }
    if !rest.is_empty() {
        multiply_add::<T>(&mut sums[chunks.len()], &factors, &widen(&padded(rest)));
    }
}

#[inline(always)]
fn multiply_add<T: Real<Raw = f32>>(sums: &mut Chunk, a: &Chunk, b: &Chunk) {
    for lane in 0..LANES {
        sums[lane] = T::new(a[lane]).mul_add(T::new(b[lane]), T::new(sums[lane])).raw();
    }
}

#[inline(always)]
fn padded<E: Element>(values: &[E]) -> [E; LANES] {
    let mut chunk = [E::zeroed(); LANES];
    chunk[..values.len()].copy_from_slice(values);
    chunk
}

#[inline(always)]
fn fetch<E>(chunk: &[E; LANES], ahead_bytes: usize) {
    for line in 0..size_of_val(chunk) / 64 {
        prefetch(chunk.as_ptr().cast::<u8>().wrapping_add(ahead_bytes + 64 * line));
    }
}

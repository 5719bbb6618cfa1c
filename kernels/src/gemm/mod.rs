//! Matrix products.
//!
//! The gemm crate multiplies one tile on one thread. Tiles are cut here, by shape alone.

mod matrix;
mod strided;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::ops::Range;

pub use matrix::{Matrix, MatrixMut};
pub use strided::Strided;
pub(crate) use strided::offset;

use crate::isa::Float;
use crate::parallel;

/// The library packs both operands of a wider tile, but reads the left one of this in place.
const TILE: [usize; 2] = [1024, 128];
/// Tiles shrink until there are this many, so that a mid-sized product still spreads over threads.
const ENOUGH_TILES: usize = 8;
/// Multiply-adds that take as long as one of the simple operations that [`parallel`] counts.
const MULTIPLY_ADDS_PER_OPERATION: usize = 32;
/// The rows of the right operand that are transposed at a time.
const PANEL_DEPTH: usize = 512;

/// What becomes of the values that an output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// They are never read.
    Replace,
    /// The result is added to them.
    Add,
}

impl Write {
    /// How to write the term of a sum that has this index.
    #[must_use]
    pub fn for_term(self, index: usize) -> Self {
        if index == 0 { self } else { Self::Add }
    }
}

/// The cost of some multiply-adds, given as factors, in the units of [`parallel::for_each`].
pub fn work(factors: &[usize]) -> usize {
    factors.iter().fold(1_usize, |product, &factor| product.saturating_mul(factor)) / MULTIPLY_ADDS_PER_OPERATION
}

/// Writes `a b` to `out`, on all threads.
pub fn multiply<F: Float>(out: MatrixMut<F>, write: Write, a: Matrix<F>, b: Matrix<F>) {
    assert_eq!([a.rows, b.cols, a.cols], [out.rows, out.cols, b.rows], "the shapes of a product must agree");
    let (shape, depth) = (out.shape(), a.cols);
    parallel::for_each(product_work(1, shape, depth), out.tiles(tile_shape(1, shape, depth)), |([rows, cols], out)| {
        multiply_tile(out, write, a.rows(rows), b.cols(cols));
    });
}

/// Writes the products of `[.., m, k]` and `[.., k, n]` matrices to the row-major `out`, of shape `[batch.., m, n]`.
/// The leading dimensions of both operands broadcast to `batch`.
pub fn multiply_batch<F: Float>(out: &mut [F], write: Write, batch: &[usize], a: Strided<F>, b: Strided<F>) {
    if out.is_empty() {
        return;
    }
    let (count, [rows, depth], [_, cols]) = (batch.iter().product(), a.matrix_shape(), b.matrix_shape());
    if let Some(tall) = a.stacked_rows().filter(|_| b.batch_len() == 1) {
        return multiply(MatrixMut::new(out, count * rows, cols), write, tall, b.matrix(&[], 0));
    }
    let shape = tile_shape(count, [rows, cols], depth);
    let tiles = out
        .chunks_mut(rows * cols)
        .enumerate()
        .flat_map(|(index, out)| MatrixMut::new(out, rows, cols).tiles(shape).map(move |tile| (index, tile)));
    parallel::for_each(product_work(count, [rows, cols], depth), tiles, |(index, ([rows, cols], out))| {
        multiply_tile(out, write, a.matrix(batch, index).rows(rows), b.matrix(batch, index).cols(cols));
    });
}

/// As [`multiply_batch`], in wrapping integer arithmetic.
pub fn multiply_integer_batch(out: &mut [i64], batch: &[usize], a: Strided<i64>, b: Strided<i64>) {
    let ([rows, depth], [_, cols]) = (a.matrix_shape(), b.matrix_shape());
    parallel::for_each(out.len().saturating_mul(depth), out.chunks_mut(cols.max(1)).enumerate(), |(row, out)| {
        let (a, b) = (a.matrix(batch, row / rows), b.matrix(batch, row / rows));
        out.fill(0);
        for term in 0..depth {
            let factor = a.get(row % rows, term);
            for (col, sum) in out.iter_mut().enumerate() {
                *sum = sum.wrapping_add(factor.wrapping_mul(b.get(term, col)));
            }
        }
    });
}

/// A thin product is bound by reading its operands, so it costs as much as one with a few more rows or columns.
fn product_work(count: usize, [rows, cols]: [usize; 2], depth: usize) -> usize {
    work(&[count, rows.max(8), cols.max(8), depth])
}

fn tile_shape(count: usize, [rows, cols]: [usize; 2], depth: usize) -> [usize; 2] {
    let even = |size: usize, most: usize| size.div_ceil(size.div_ceil(most).max(1)).max(1);
    // With few rows the right operand is streamed, which is quickest in long runs.
    let [mut height, mut width] = if rows < 8 { [8, 8 * TILE[1]] } else { [even(rows, TILE[0]), TILE[1]] };
    while count * rows.div_ceil(height) * cols.div_ceil(width) < ENOUGH_TILES
        && product_work(1, [height, width.min(cols)], depth) >= parallel::MIN_PARALLEL_WORK
    {
        match (height, width) {
            (..=512, 128..) if cols > 64 => width /= 2,
            (64.., _) => height = height.div_ceil(2),
            _ => break,
        }
    }
    [height, width]
}

/// The library's own packing of a column-major right operand is slow enough to cost up to a third of the product, so
/// such an operand goes through a row-major panel, which has a fixed size and stays with its thread.
pub(crate) fn multiply_tile<F: Float>(mut out: MatrixMut<F>, write: Write, a: Matrix<F>, b: Matrix<F>) {
    thread_local! {
        static PANEL: RefCell<Vec<u64>> = RefCell::new(vec![0; PANEL_DEPTH * TILE[1]]);
    }
    if b.col_stride == 1 || a.rows < 8 || b.rows < 8 || !(16..=TILE[1]).contains(&b.cols) {
        return multiply_here(out, write, F::ONE, a, b);
    }
    PANEL.with_borrow_mut(|panel| {
        let panel: &mut [F] = bytemuck::cast_slice_mut(panel);
        for (index, terms) in ranges(b.rows, b.rows.div_ceil(b.rows.div_ceil(PANEL_DEPTH))).enumerate() {
            b.rows(terms.clone()).copy_to(MatrixMut::new(panel, terms.len(), b.cols));
            let packed = Matrix::new(panel, terms.len(), b.cols);
            multiply_here(out.cols(0..b.cols), write.for_term(index), F::ONE, a.cols(terms), packed);
        }
    });
}

/// Cuts `0..len` into ranges of `step`, and a shorter last one.
pub(crate) fn ranges(len: usize, step: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// Writes `scale a b` to `out`, on this thread. It is quickest where the rows of `b` are contiguous.
#[allow(unsafe_code)]
pub fn multiply_here<F: Float>(mut out: MatrixMut<F>, write: Write, scale: F, a: Matrix<F>, b: Matrix<F>) {
    assert_eq!([a.rows, b.cols, a.cols], [out.rows, out.cols, b.rows], "the shapes of a product must agree");
    if a.cols == 0 && write == Write::Replace {
        out.fill(F::ZERO);
    }
    if a.cols == 0 || out.rows == 0 || out.cols == 0 {
        return;
    }
    let stride = |size: usize, stride: usize| if size == 1 { 1 } else { stride as isize };
    // SAFETY: each matrix was checked against its slice when it was made, the shapes agree, and `out` is an exclusive
    // borrow of distinct elements. A stride that is used fits an `isize`, because its slice does.
    unsafe {
        gemm::gemm(
            out.rows,
            out.cols,
            a.cols,
            out.first,
            1,
            if out.rows == 1 { out.cols } else { out.row_stride } as isize,
            write == Write::Add,
            a.data.as_ptr(),
            stride(a.cols, a.col_stride),
            stride(a.rows, a.row_stride),
            b.data.as_ptr(),
            stride(b.cols, b.col_stride),
            stride(b.rows, b.row_stride),
            F::ONE,
            scale,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

//! Matrix products.
//!
//! Operands are read where they lie, in any float dtype, and converted a tile at a time. Sums are in f32 or f64.

mod factor;
mod floats;
mod library;
mod matrix;
mod method;
mod pairs;
mod strided;
#[cfg(test)]
mod tests;
mod thin;

use std::ops::Range;

pub use factor::Factor;
pub(crate) use floats::{Element, with_elements};
pub use floats::{Floats, Rounded};
pub use matrix::{Elements, Matrix, MatrixMut};
use method::Method;
use pairs::Instructions;
pub use strided::Strided;
pub(crate) use strided::offset;

use crate::isa::Float;
use crate::scratch::Scratch;
use crate::{DType, Precision, Stored, parallel};

/// Multiply-adds that take as long as one of the simple operations that [`parallel`] counts.
const MULTIPLY_ADDS_PER_OPERATION: usize = 32;

/// What becomes of the values that an output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    /// They are never read.
    Replace,
    /// The result is added to them.
    Add,
}

impl Write {
    /// How to write the term of a sum that has this index.
    #[must_use]
    pub(crate) fn for_term(self, index: usize) -> Self {
        if index == 0 { self } else { Self::Add }
    }

    /// Writes `scale sums`, as far as `out` goes.
    #[inline(always)]
    fn apply(self, out: &mut [f32], scale: f32, sums: &[f32]) {
        match self {
            Self::Replace => out.iter_mut().zip(sums).for_each(|(out, sum)| *out = scale * sum),
            Self::Add => out.iter_mut().zip(sums).for_each(|(out, sum)| *out += scale * sum),
        }
    }

    /// The same for the transpose of `sums`, which has at most `N` rows.
    fn apply_transposed<const N: usize>(self, mut out: MatrixMut<f32>, scale: f32, sums: Matrix<&[f32]>) {
        for row in 0..out.rows {
            let line: [f32; N] = std::array::from_fn(|col| if col < sums.rows { sums.get(col, row) } else { 0.0 });
            self.apply(out.row(row), scale, &line);
        }
    }
}

/// What the sums of a batch of products start from.
#[derive(Clone, Copy, Debug)]
pub enum Start<'a> {
    /// Nothing.
    Zero,
    /// What the output holds.
    Output,
    /// This, which has the rows of all the results, one below the other.
    Bias(Factor<'a>),
}

/// The cost of some multiply-adds, given as factors, in the units of [`parallel::for_each`].
pub fn work(factors: &[usize]) -> usize {
    factors.iter().fold(1_usize, |product, &factor| product.saturating_mul(factor)) / MULTIPLY_ADDS_PER_OPERATION
}

/// Whether bf16 operands would take a product with these rows and columns to the processor's instructions for them.
pub(crate) fn repays_rounding(rows: usize, cols: usize) -> bool {
    Instructions::suiting(rows, cols).is_some()
}

/// Writes `scale a b` to `out`, on this thread. Panics unless their shapes agree.
pub fn multiply_here<F: Float>(out: MatrixMut<F>, write: Write, scale: F, a: Factor, b: Factor) {
    Method::of::<F>(a, b).run(out, write, scale, a, b);
}

/// Writes the products of `[.., m, k]` and `[.., k, n]` matrices to the row-major `out`, of shape `[batch.., m, n]`,
/// on all threads. The leading dimensions of both operands broadcast to `batch`. A half is rounded once, at the end.
pub fn multiply_batch<S: Stored>(out: &mut [S], start: Start, batch: &[usize], a: Strided<Floats>, b: Strided<Floats>) {
    if out.is_empty() {
        return;
    }
    let multiply = if const { S::DTYPE.is(DType::F64) } { multiply_each::<S, f64> } else { multiply_each::<S, f32> };
    match a.stacked_rows().filter(|_| b.batch_len() == 1) {
        Some(tall) => multiply(out, start, &|_| [tall, b.matrix(&[], 0)]),
        None => multiply(out, start, &|index| [a.matrix(batch, index), b.matrix(batch, index)]),
    }
}

fn multiply_each<'a, S: Stored, F: Float>(
    out: &mut [S],
    start: Start,
    operands: &(dyn Fn(usize) -> [Factor<'a>; 2] + Sync),
) {
    let [a, b] = operands(0);
    let (method, shape, count) = (Method::of::<F>(a, b), [a.rows, b.cols], out.len() / (a.rows * b.cols));
    let tile_shape = method.tile_shape(count, shape, a.cols);
    let tiles = out
        .chunks_mut(a.rows * b.cols)
        .enumerate()
        .flat_map(|(index, out)| MatrixMut::new(out, a.rows, b.cols).tiles(tile_shape).map(move |tile| (index, tile)));
    parallel::for_each(product_work(count, shape, a.cols), tiles, |(index, ([rows, cols], out))| {
        let [a, b] = operands(index);
        let sum = |mut sums: MatrixMut<F>| {
            if let Start::Bias(bias) = start {
                let own = bias.rows(index * a.rows..(index + 1) * a.rows);
                own.rows(rows.clone()).cols(cols.clone()).convert_to(sums.cols(0..cols.len()));
            }
            let write = if matches!(start, Start::Zero) { Write::Replace } else { Write::Add };
            method.run(sums, write, F::ONE, a.rows(rows.clone()), b.cols(cols.clone()));
        };
        // A deep product goes over its sums several times, which is quicker where they lie close together.
        let is_revisited = a.cols > library::PANEL_DEPTH && cols.len() < b.cols && !matches!(start, Start::Output);
        if S::DTYPE == F::DTYPE && !is_revisited {
            return sum(out.cast());
        }
        assert!(!matches!(start, Start::Output), "a half is too coarse to add to");
        let mut sums = Scratch::new(rows.len() * cols.len());
        sum(MatrixMut::new(&mut sums, rows.len(), cols.len()));
        Matrix::new(&*sums, rows.len(), cols.len()).factor(Precision::F32).convert_to(out);
    });
}

/// As [`multiply_batch`], in wrapping integer arithmetic.
pub fn multiply_integer_batch(out: &mut [i64], batch: &[usize], a: Strided<&[i64]>, b: Strided<&[i64]>) {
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

/// Cuts `0..len` into ranges of `step`, and a shorter last one.
pub(crate) fn ranges(len: usize, step: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// Cuts `0..len` into as few ranges as can be, of about equal length and at most `most`.
pub(crate) fn even_ranges(len: usize, most: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    ranges(len, len.div_ceil(len.div_ceil(most).max(1)).max(1))
}

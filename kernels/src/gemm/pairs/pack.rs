//! Lays operands out in pairs of terms, rounding them on the way.
//!
//! An operand is read in the order in which it lies. If the pairs must lie the other way, a few lines of them are
//! transposed at a time.

use bytemuck::cast_slice_mut;

use super::{PAIRS, PANEL, Pair, Row, SLAB, Step};
use crate::bf16;
use crate::gemm::floats::Element;
use crate::gemm::{Factor, Floats, Matrix, MatrixMut, ranges};
use crate::isa::vectorised;
use crate::scratch::Scratch;

const LINES: usize = 16;

/// `rows` must have room for `pairs`, which may be more than the terms fill.
pub(super) fn left(a: Factor, rows: &mut [Row], pairs: usize) {
    let (rows, stride) = (rows.as_flattened_mut(), size_of::<Row>() / size_of::<Pair>());
    if !a.is_column_major() {
        return pair_along_rows(a, rows, stride, pairs);
    }
    let (mut target, mut lines) = (MatrixMut::new(rows, a.rows, stride), Scratch::new(LINES * SLAB));
    for some in ranges(pairs, LINES) {
        let terms = a.transposed().rows(a.cols.min(2 * some.start)..a.cols.min(2 * some.end));
        pair_across_rows::<SLAB>(terms, lines.as_chunks_mut().0, some.len());
        Matrix::new(&*lines, some.len(), SLAB).cols(0..a.rows).transposed().copy_to(target.cols(some));
    }
}

/// `steps` has `pairs` for each panel.
pub(super) fn right(b: Factor, steps: &mut [Step], pairs: usize) {
    if !b.is_column_major() {
        return pair_across_rows(b, steps, pairs);
    }
    let mut lines = Scratch::new(LINES * PAIRS);
    for cols in ranges(b.cols, LINES) {
        pair_along_rows(b.cols(cols.clone()).transposed(), &mut lines, pairs, pairs);
        let (panel, first) = (steps[cols.start / PANEL * pairs..].as_flattened_mut(), cols.start % PANEL);
        let mut panel = MatrixMut::new(panel, pairs, PANEL);
        Matrix::new(&*lines, cols.len(), pairs).transposed().copy_to(panel.cols(first..first + cols.len()));
    }
}

/// Neighbours in a row make a pair.
fn pair_along_rows(matrix: Factor, target: &mut [Pair], stride: usize, pairs: usize) {
    let mut target = MatrixMut::new(cast_slice_mut::<_, bf16>(target), matrix.rows, 2 * stride);
    matrix.convert_to(target.cols(0..matrix.cols));
    target.cols(matrix.cols..2 * pairs).fill(bf16::ZERO);
}

/// Neighbours in a column make a pair. `target` has `pairs` lines for the first `N` columns, and so on.
fn pair_across_rows<const N: usize>(matrix: Factor, target: &mut [[Pair; N]], pairs: usize) {
    match matrix.data {
        Floats::Rounded(values) => interleave(matrix.over(values), target, pairs),
        Floats::BF16(values) => interleave(matrix.over(values), target, pairs),
        _ => unreachable!("only bf16s are paired"),
    }
}

fn interleave<E: Element, const N: usize>(matrix: Matrix<&[E]>, target: &mut [[Pair; N]], pairs: usize) {
    let bits = |value: E| Pair::from(value.to::<bf16>().to_bits());
    vectorised(
        #[inline(always)]
        || {
            for (pair, [first, second]) in (0..pairs).map(|pair| (pair, [2 * pair, 2 * pair + 1])) {
                let lines = target[pair..].iter_mut().step_by(pairs).zip(ranges(matrix.cols, N));
                if second < matrix.rows && matrix.col_stride == 1 {
                    matrix.fetch_row(first + 8);
                    matrix.fetch_row(second + 8);
                    for (line, cols) in lines {
                        let (low, high) = (&matrix.row(first)[cols.clone()], &matrix.row(second)[cols]);
                        for ((to, &low), &high) in line.iter_mut().zip(low).zip(high) {
                            *to = bits(low) | bits(high) << 16;
                        }
                    }
                    continue;
                }
                let term = |row, col| if row < matrix.rows { bits(matrix.get(row, col)) } else { 0 };
                for (to, col) in lines.flat_map(|(line, cols)| line.iter_mut().zip(cols)) {
                    *to = term(first, col) | term(second, col) << 16;
                }
            }
        },
    );
}

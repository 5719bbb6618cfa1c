//! The one place that chooses how a product runs, and the tiles that suit each way.

use super::pairs::{self, Instructions};
use super::{Factor, MatrixMut, Write, library, product_work, thin};
use crate::isa::Float;
use crate::{DType, parallel};

/// Tiles shrink until there are this many, so that a mid-sized product still spreads over threads.
const ENOUGH_TILES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// The left operand has a few rows.
    FewRows,
    /// The right operand has a few columns.
    FewCols,
    Pairs(Instructions),
    Library,
    /// The same, where each tile has to copy its left operand: to widen it, or to bring its rows together.
    Copying,
}

impl Method {
    pub(super) fn of<F: Float>(a: Factor, b: Factor) -> Self {
        let is_single = F::DTYPE == DType::F32;
        let are_bf16 = is_single && a.data.are_bf16() && b.data.are_bf16();
        match () {
            () if is_single && thin::suits(a.rows, b) && a.rows <= b.cols => Self::FewRows,
            () if is_single && thin::suits(b.cols, a.transposed()) => Self::FewCols,
            () if are_bf16 && let Some(instructions) = Instructions::suiting(a.rows, b.cols) => {
                Self::Pairs(instructions)
            }
            () if a.exact::<F>().is_some() && !a.is_column_major() => Self::Library,
            () => Self::Copying,
        }
    }

    /// For `count` products of this shape. Where the cut could change a result, it depends on nothing else.
    pub(super) fn tile_shape(self, count: usize, [rows, cols]: [usize; 2], depth: usize) -> [usize; 2] {
        let even = |size: usize, most: usize| size.div_ceil(size.div_ceil(most).max(1)).max(1);
        let [most_rows, narrow] = library::TILE;
        // Tiles that copy both operands are wider.
        let ([mut height, mut width], enough) = match self {
            // The right operand is streamed, which is quickest in long runs.
            _ if rows <= thin::MOST => ([thin::MOST, 16 * narrow], ENOUGH_TILES),
            // A shallow product has little to pack, and gains more from keeping its sums in cache.
            Self::Pairs(_) => {
                ([even(rows, (4 * depth).clamp(pairs::SLAB, most_rows)), pairs::WIDTH], 2 * parallel::threads())
            }
            Self::Copying => ([even(rows, most_rows / 2), 4 * narrow], ENOUGH_TILES),
            _ => ([even(rows, most_rows), narrow], ENOUGH_TILES),
        };
        while count * rows.div_ceil(height) * cols.div_ceil(width) < enough
            && product_work(1, [height, width.min(cols)], depth) >= parallel::MIN_PARALLEL_WORK
        {
            // Keeping a tile square converts least, and the library prefers narrow to low.
            let is_wide = width >= 2 * narrow && 2 * width >= height;
            let can_narrow = self == Self::Library && width == narrow && height <= most_rows / 2 && cols > narrow / 2;
            match height {
                _ if is_wide || can_narrow => width /= 2,
                64.. => height = height.div_ceil(2),
                _ => break,
            }
        }
        [height, width]
    }

    /// Writes `scale a b` to `out`, on this thread.
    pub(super) fn run<F: Float>(self, mut out: MatrixMut<F>, write: Write, scale: F, a: Factor, b: Factor) {
        assert_eq!([a.rows, b.cols, a.cols], [out.rows, out.cols, b.rows], "the shapes of a product must agree");
        if a.cols == 0 && write == Write::Replace {
            out.fill(F::ZERO);
        }
        if a.cols == 0 || out.rows == 0 || out.cols == 0 {
            return;
        }
        match self {
            Self::FewRows => thin::multiply(out.cast(), write, scale.cast(), a, b),
            Self::FewCols => thin::multiply_transposed(out.cast(), write, scale.cast(), a, b),
            Self::Pairs(instructions) => instructions.multiply(out.cast(), write, scale.cast(), a, b),
            Self::Library | Self::Copying => library::multiply(out, write, scale, a, b),
        }
    }
}

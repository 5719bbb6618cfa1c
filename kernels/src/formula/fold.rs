//! Reduces tiles into accumulators, in an order that depends on neither the instruction set nor alignment.

use super::grid::{Grid, Window};
use super::program::{Code, Reduction, TileFn, vectorized};
use crate::Stored;

/// A type in which formulas are computed.
pub(super) trait Compute: Stored {
    /// The type of running totals, which is wide enough that long sums lose nothing.
    type Total: Compute;
    const LOWEST: Self;
    const HIGHEST: Self;
    fn plus(self, other: Self) -> Self;
    fn select(code: &Code) -> Option<TileFn<Self>>;
}

macro_rules! compute {
    ($($ty:ident, $total:ty, $lowest:ident..$highest:ident, $plus:path, |$code:ident| $select:expr;)*) => {$(
        impl Compute for $ty {
            type Total = $total;
            const LOWEST: Self = $ty::$lowest;
            const HIGHEST: Self = $ty::$highest;
            #[inline(always)]
            fn plus(self, other: Self) -> Self { $plus(self, other) }
            fn select($code: &Code) -> Option<TileFn<Self>> { $select }
        }
    )*};
}

compute! {
    f32, f64, NEG_INFINITY..INFINITY, std::ops::Add::add, |code| Some(code.f32);
    f64, f64, NEG_INFINITY..INFINITY, std::ops::Add::add, |code| Some(code.f64);
    i64, i64, MIN..MAX, i64::wrapping_add, |code| code.i64;
}

impl Reduction {
    #[inline(always)]
    pub(super) fn identity<T: Compute>(self) -> T {
        match self {
            Self::Sum => T::default(),
            Self::Max => T::LOWEST,
            Self::Min => T::HIGHEST,
        }
    }

    /// A NaN wins, as in `maximum` and `minimum`.
    #[inline(always)]
    #[allow(clippy::eq_op, reason = "the test for NaN that integers also have")]
    pub(super) fn combine<T: Compute>(self, a: T, b: T) -> T {
        match self {
            Self::Sum => a.plus(b),
            Self::Max if (a > b) | (a != a) => a,
            Self::Min if (a < b) | (a != a) => a,
            _ => b,
        }
    }

    /// Combines each element of the tile into the total at its position in `grid`.
    pub(super) fn fold<T: Compute>(self, tile: &[T], grid: &Grid, window: &Window, totals: &mut [T::Total]) {
        vectorized(
            #[inline(always)]
            || match self {
                // Spelt out so that each arm is compiled for a constant.
                Self::Sum => Self::Sum.fold_inline(tile, grid, window, totals),
                Self::Max => Self::Max.fold_inline(tile, grid, window, totals),
                Self::Min => Self::Min.fold_inline(tile, grid, window, totals),
            },
        );
    }

    #[inline(always)]
    fn fold_inline<T: Compute>(self, tile: &[T], grid: &Grid, window: &Window, totals: &mut [T::Total]) {
        grid.for_each_patch(
            window,
            #[inline(always)]
            |patch| {
                for (start, line) in patch.each_line() {
                    let (values, totals) = (&tile[line], &mut totals[start..]);
                    match patch.step {
                        0 => totals[0] = self.combine(totals[0], self.across(values).cast()),
                        1 => self.combine_each(totals.iter_mut(), values),
                        step => self.combine_each(totals.iter_mut().step_by(step), values),
                    }
                }
            },
        );
    }

    #[inline(always)]
    pub(super) fn combine_each<'a, T: Compute, U: Compute>(
        self,
        totals: impl Iterator<Item = &'a mut U>,
        values: &[T],
    ) {
        for (total, value) in totals.zip(values) {
            *total = self.combine(*total, value.cast());
        }
    }

    /// Many lanes keep the processor busy, and each one's chain of roundings short.
    #[inline(always)]
    fn across<T: Compute>(self, values: &[T]) -> T {
        let mut lanes = [self.identity::<T>(); 16];
        let (wide_chunks, rest) = values.as_chunks::<64>();
        let (chunks, rest) = rest.as_chunks::<16>();
        if let Some((first, others)) = wide_chunks.split_first() {
            let mut wide = *first;
            for chunk in others {
                self.combine_lanes(&mut wide, chunk);
            }
            for chunk in wide.as_chunks::<16>().0 {
                self.combine_lanes(&mut lanes, chunk);
            }
        }
        for chunk in chunks {
            self.combine_lanes(&mut lanes, chunk);
        }
        // Otherwise the optimiser lays out the loops above to suit the tree below, in pairs.
        let mut lanes = std::hint::black_box(lanes);
        for width in [8, 4, 2, 1] {
            for lane in 0..width {
                lanes[lane] = self.combine(lanes[lane], lanes[lane + width]);
            }
        }
        rest.iter().fold(lanes[0], |total, &value| self.combine(total, value))
    }

    #[inline(always)]
    fn combine_lanes<T: Compute, const N: usize>(self, lanes: &mut [T; N], values: &[T; N]) {
        for lane in 0..N {
            lanes[lane] = self.combine(lanes[lane], values[lane]);
        }
    }
}

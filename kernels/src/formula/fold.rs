//! Reduces tiles into accumulators, in an order that depends on neither the instruction set nor alignment.

use std::ops::{Add, Mul};

use super::grid::{Grid, Patch, Window};
use super::program::{Code, Reduction, TileFn};
use super::tiling::chunks;
use crate::Stored;
use crate::isa::vectorised;
use crate::math::select;

/// A line is first reduced to this many values.
const LANES: usize = 8;
/// The lines whose lanes are then reduced together.
const LINES: usize = 32;
/// The most values of a line that meet before they join the wider total.
const RUN: usize = 2048;

/// A type in which formulas are computed.
pub(crate) trait Compute: Stored {
    /// The type of running totals, which is wide enough that long sums lose nothing.
    type Total: Compute;
    const LOWEST: Self;
    const HIGHEST: Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// `other`, or a NaN if this is one.
    fn unless_nan(self, other: Self) -> Self;
    fn select(code: &Code) -> Option<TileFn<Self>>;
    fn select_rows(code: &Code) -> Option<TileFn<Self>>;
}

macro_rules! compute {
    ($($ty:ident, $total:ty, $lowest:ident..$highest:ident, $plus:path, $times:path, $bits:ty, |$code:ident| $select:expr, $rows:expr;)*) => {$(
        impl Compute for $ty {
            type Total = $total;
            const LOWEST: Self = $ty::$lowest;
            const HIGHEST: Self = $ty::$highest;
            #[inline(always)]
            fn plus(self, other: Self) -> Self { $plus(self, other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { $times(self, other) }
            #[inline(always)]
            #[allow(clippy::eq_op, reason = "the test for NaN that integers also have")]
            fn unless_nan(self, other: Self) -> Self {
                // Cheaper than a choice between two vectors.
                bytemuck::cast(bytemuck::cast::<_, $bits>(other) | -<$bits>::from(self != self))
            }
            fn select($code: &Code) -> Option<TileFn<Self>> { $select }
            #[allow(unused_variables)]
            fn select_rows($code: &Code) -> Option<TileFn<Self>> { $rows }
        }
    )*};
}

compute! {
    f32, f64, NEG_INFINITY..INFINITY, Add::add, Mul::mul, i32, |code| Some(code.f32), code.by_row.map(|by_row| by_row.f32);
    f64, f64, NEG_INFINITY..INFINITY, Add::add, Mul::mul, i64, |code| Some(code.f64), None;
    i64, i64, MIN..MAX, i64::wrapping_add, i64::wrapping_mul, i64, |code| code.i64, None;
}

/// Evaluates `$body` with `$T` as the [`Compute`] type of this dtype.
macro_rules! with_compute {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::DType::F64 => {
                type $T = f64;
                $body
            }
            $crate::DType::I64 => {
                type $T = i64;
                $body
            }
            _ => {
                type $T = f32;
                $body
            }
        }
    };
}
pub(crate) use with_compute;

impl Reduction {
    #[inline(always)]
    pub(crate) fn identity<T: Compute>(self) -> T {
        match self {
            Self::Sum => T::default(),
            Self::Max => T::LOWEST,
            Self::Min => T::HIGHEST,
        }
    }

    /// A NaN wins, as in `maximum` and `minimum`.
    #[inline(always)]
    pub(crate) fn combine<T: Compute>(self, a: T, b: T) -> T {
        match self {
            Self::Sum => a.plus(b),
            Self::Max => a.unless_nan(select(a > b, a, b)),
            Self::Min => a.unless_nan(select(a < b, a, b)),
        }
    }

    /// Combines each element of the tile into the total at its position in `grid`.
    pub(super) fn fold<T: Compute>(self, tile: &[T], grid: &Grid, window: &Window, totals: &mut [T::Total]) {
        // Spelt out so that each arm is compiled for a constant.
        match self {
            Self::Sum => Self::add(tile, grid, window, totals),
            Self::Max => vectorised(
                #[inline(always)]
                || Self::Max.fold_inline(tile, grid, window, totals),
            ),
            Self::Min => vectorised(
                #[inline(always)]
                || Self::Min.fold_inline(tile, grid, window, totals),
            ),
        }
    }

    /// As [`Reduction::fold`] for a sum, into totals of any type.
    pub(super) fn add<T: Compute, U: Compute>(tile: &[T], grid: &Grid, window: &Window, totals: &mut [U]) {
        vectorised(
            #[inline(always)]
            || Self::Sum.fold_inline(tile, grid, window, totals),
        );
    }

    #[inline(always)]
    fn fold_inline<T: Compute, U: Compute>(self, tile: &[T], grid: &Grid, window: &Window, totals: &mut [U]) {
        grid.for_each_patch(
            window,
            #[inline(always)]
            |patch| {
                if patch.step == 0 {
                    return self.fold_lines(tile, patch, totals);
                }
                let same_totals = (patch.step, patch.line_step) == (1, 0);
                let fours = if same_totals { patch.lines / 4 } else { 0 };
                for four in 0..fours {
                    let [a, b, c, d] = [0, 1, 2, 3].map(|line| patch.line(tile, 4 * four + line));
                    for (at, total) in totals[patch.start..][..patch.len].iter_mut().enumerate() {
                        *total = self.combine(*total, self.combine_four([a[at], b[at], c[at], d[at]]).cast());
                    }
                }
                for (start, line) in patch.each_line().skip(4 * fours) {
                    let (values, totals) = (&tile[line], &mut totals[start..]);
                    match patch.step {
                        1 => self.combine_each(totals.iter_mut(), values),
                        step => self.combine_each(totals.iter_mut().step_by(step), values),
                    }
                }
            },
        );
    }

    /// Combines each line into one total. The last steps are taken for many lines at once, so that they too are vectors.
    #[inline(always)]
    fn fold_lines<T: Compute, U: Compute>(self, tile: &[T], patch: Patch, totals: &mut [U]) {
        if patch.lines < 4 {
            for (total, line) in patch.each_line() {
                for run in tile[line].chunks(RUN) {
                    // Otherwise the optimiser lays out the loops that make the lanes to suit the tree, in pairs.
                    let [a, b, c, d, e, f, g, h] = std::hint::black_box(self.lanes(run));
                    let value = self.combine(self.combine_four([a, b, c, d]), self.combine_four([e, f, g, h]));
                    totals[total] = self.combine(totals[total], value.cast());
                }
            }
            return;
        }
        let (mut lanes, mut halves) = ([[T::default(); LANES]; LINES], [T::default(); LANES * LINES / 2]);
        for lines in chunks(0..patch.lines, LINES) {
            for (lanes, index) in lanes.iter_mut().zip(lines.clone()) {
                *lanes = self.lanes(patch.line(tile, index));
            }
            let lanes = lanes[..lines.len()].as_flattened_mut();
            self.combine_pairs(&mut halves, lanes);
            self.combine_pairs(lanes, &halves[..4 * lines.len()]);
            self.combine_pairs(&mut halves, &lanes[..2 * lines.len()]);
            for (value, index) in halves.iter().zip(lines) {
                let total = &mut totals[patch.start + index * patch.line_step];
                *total = self.combine(*total, value.cast());
            }
        }
    }

    #[inline(always)]
    pub(crate) fn combine_four<T: Compute>(self, [a, b, c, d]: [T; 4]) -> T {
        self.combine(self.combine(a, b), self.combine(c, d))
    }

    #[inline(always)]
    pub(crate) fn combine_pairs<T: Compute>(self, results: &mut [T], values: &[T]) {
        for (result, &[first, second]) in results.iter_mut().zip(values.as_chunks().0) {
            *result = self.combine(first, second);
        }
    }

    #[inline(always)]
    pub(crate) fn combine_each<'a, T: Compute, U: Compute>(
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
    fn lanes<T: Compute>(self, values: &[T]) -> [T; LANES] {
        let mut lanes = [self.identity::<T>(); LANES];
        let (wide_chunks, rest) = values.as_chunks::<64>();
        let (chunks, rest) = rest.as_chunks::<LANES>();
        if let Some((first, others)) = wide_chunks.split_first() {
            let mut wide = *first;
            for chunk in others {
                self.combine_lanes(&mut wide, chunk);
            }
            let (parts, _) = wide.as_chunks::<LANES>();
            for (lane, total) in lanes.iter_mut().enumerate() {
                let first = self.combine_four([parts[0][lane], parts[1][lane], parts[2][lane], parts[3][lane]]);
                *total = self.combine(
                    first,
                    self.combine_four([parts[4][lane], parts[5][lane], parts[6][lane], parts[7][lane]]),
                );
            }
        }
        for chunk in chunks {
            self.combine_lanes(&mut lanes, chunk);
        }
        if !rest.is_empty() {
            self.combine_lanes(&mut lanes, &std::array::from_fn(|lane| *rest.get(lane).unwrap_or(&self.identity())));
        }
        lanes
    }

    #[inline(always)]
    fn combine_lanes<T: Compute, const N: usize>(self, lanes: &mut [T; N], values: &[T; N]) {
        for lane in 0..N {
            lanes[lane] = self.combine(lanes[lane], values[lane]);
        }
    }
}

//! Finds the start of each line for the generated loop, some lines at a time.

use smallvec::SmallVec;

use super::arrange::Lie;
use super::lines::{LANES, Lines, Stream};
use super::pieces::{Job, LONGEST_LINE, Operand};
use super::scratch::Scratch;
use super::transfer::advance;
use crate::formula::{Compute, Reduction, with_compute};
use crate::isa::vectorised;
use crate::layout::Dims;
use crate::regions::blocks::Area;
use crate::regions::view::{Backing, Span, Use, View};

/// The most lines in a tile.
const LINES: usize = 64;
/// A long line is reduced into this many lanes, so that each addition need not wait for the one before.
const WIDE: usize = 4 * LANES;

/// What a line reads where a subscript is out of range.
static ZEROS: [u64; LONGEST_LINE] = [0; LONGEST_LINE];

/// One view's share of a tile.
struct Column<'a> {
    view: &'a View,
    is_still: bool,
    /// For each line, the number of its first element, or -1 if a subscript is out of range.
    firsts: [i64; LINES],
    /// If it is still, lanes for each line. For another result, a line to take what is out of range.
    scratch: Option<Scratch>,
}

impl Job<'_> {
    /// Every view lies in memory of its own type, and is still or dense along the line.
    pub(super) fn run_tiles(&self, area: &Area, operands: &[Operand]) {
        let (len, outer) = (self.line_len(area), &area[..self.first_line_dim(area)]);
        let reduced_lanes = if len >= 8 * WIDE { WIDE } else { LANES };
        let mut columns: Vec<_> =
            operands.iter().map(|it| Column::new(it.view, self.lie(it.view, area), len)).collect();
        let streams: SmallVec<[Stream; 12]> = columns.iter().map(|column| column.stream(reduced_lanes)).collect();
        let mut starts: Vec<*mut u8> = vec![std::ptr::null_mut(); LINES * columns.len()];
        let mut run = |columns: &mut [Column], lines: usize| {
            let starts = &mut starts[..lines * streams.len()];
            for (number, column) in columns.iter_mut().enumerate() {
                column.prepare(starts[number..].iter_mut().step_by(streams.len()), lines, len, reduced_lanes);
            }
            (self.code)(&Lines { scalars: self.scalars, streams: &streams, starts, len });
            columns.iter_mut().for_each(|column| column.finish(lines, reduced_lanes));
        };

        let mut place: Dims = area.iter().map(|range| range.start).collect();
        let (last, mut lines) = (outer.len().checked_sub(1), 0);
        loop {
            let count = last.map_or(1, |last| (outer[last].end - place[last]).min(LINES - lines));
            columns.iter_mut().for_each(|column| column.locate(&place, last, lines..lines + count));
            lines += count;
            last.into_iter().for_each(|last| place[last] += count - 1);
            let has_more = advance(&mut place, outer, None);
            if lines == LINES || !has_more {
                run(&mut columns, std::mem::take(&mut lines));
            }
            if !has_more {
                return;
            }
        }
    }
}

impl<'a> Column<'a> {
    fn new(view: &'a View, lie: Lie, len: usize) -> Self {
        let is_still = lie == Lie::Still;
        let needs_scratch = is_still || view.usage != Use::Read && !view.picks.is_empty();
        let scratch = needs_scratch.then(|| Scratch::new(if is_still { LINES * WIDE } else { len }, view.dtype));
        Self { view, is_still, firsts: [0; LINES], scratch }
    }

    fn stream(&self, reduced_lanes: usize) -> Stream {
        let combines = self.reduction().is_some();
        let mask = match self.is_still {
            false => usize::MAX,
            true if combines => reduced_lanes - LANES,
            true => 0,
        };
        Stream::new(self.view.dtype, mask, combines)
    }

    fn reduction(&self) -> Option<Reduction> {
        if let Use::Combine(reduction) = self.view.usage { Some(reduction) } else { None }
    }

    fn span(&self) -> Option<Span> {
        if let Backing::Memory(span) = self.view.backing { Some(span) } else { None }
    }

    /// Finds some lines that follow `place` along a dimension.
    #[inline]
    fn locate(&mut self, place: &[usize], dim: Option<usize>, lines: std::ops::Range<usize>) {
        let firsts = &mut self.firsts[lines];
        let (first, step) = (self.view.place.at(place), dim.map_or(0, |dim| self.view.place.steps[dim]));
        (0..).zip(firsts.iter_mut()).for_each(|(line, own)| *own = first + line * step);
        for pick in &self.view.picks {
            pick.add_to(firsts, pick.number.at(place), dim.map_or(0, |dim| pick.number.steps[dim]));
        }
    }

    fn prepare<'s>(&mut self, starts: impl Iterator<Item = &'s mut *mut u8>, lines: usize, len: usize, lanes: usize) {
        let (span, dtype, reduction) = (self.span(), self.view.dtype, self.reduction());
        let firsts = &self.firsts[..lines];
        let (Some(scratch), true) = (&mut self.scratch, self.is_still) else {
            let span = span.expect("what is not in memory is still");
            let nowhere = self.scratch.as_ref().map_or(ZEROS.as_ptr().cast_mut().cast(), |scratch| scratch.span.start);
            // A short line is in a stand-in, whose chunk ends where the line does.
            let before = LANES.saturating_sub(len);
            for (start, &first) in starts.zip(firsts) {
                *start = match first {
                    -1 if !self.view.picks.is_empty() => nowhere,
                    _ => span.address(first - before as i64, len + before).wrapping_add(before * dtype.size()),
                };
            }
            return;
        };
        let lanes = if reduction.is_some() { lanes } else { LANES };
        with_compute!(dtype, T => match (self.view.usage, span) {
            (Use::Read, Some(span)) => spread::<T>(span, firsts, scratch.as_mut_slice()),
            (Use::Combine(reduction), _) => fill(&mut scratch.as_mut_slice::<T>()[..lines * lanes], reduction.identity()),
            _ => {}
        });
        (0..).zip(starts).for_each(|(line, start)| *start = scratch.span.address(line * lanes as i64, lanes));
    }

    /// Moves the results that were gathered in lanes to their places.
    fn finish(&mut self, lines: usize, lanes: usize) {
        let (span, usage, firsts) = (self.span(), self.view.usage, &self.firsts[..lines]);
        if let (Some(scratch), Some(span), true) = (&mut self.scratch, span, self.is_still && usage != Use::Read) {
            with_compute!(span.dtype, T => collect::<T>(scratch.as_mut_slice(), lanes, usage, span, firsts));
        }
    }
}

fn fill<T: Compute>(values: &mut [T], value: T) {
    vectorised(
        #[inline(always)]
        || values.fill(value),
    );
}

/// Repeats one element for each line over a chunk.
fn spread<T: Compute>(span: Span, firsts: &[i64], lanes: &mut [T]) {
    // SAFETY: nothing writes what a region reads.
    let source = unsafe { span.slice::<T>(0, span.len) };
    vectorised(
        #[inline(always)]
        || {
            for (lanes, &first) in lanes.as_chunks_mut::<LANES>().0.iter_mut().zip(firsts) {
                *lanes = [if first < 0 { T::default() } else { source[first as usize] }; LANES];
            }
        },
    );
}

fn collect<T: Compute>(values: &mut [T], lanes: usize, usage: Use, span: Span, firsts: &[i64]) {
    let mut totals = [T::default(); LINES];
    match usage {
        Use::Combine(reduction) => vectorised(
            #[inline(always)]
            || match reduction {
                // Spelt out so that each arm is compiled for a constant.
                Reduction::Sum => reduce_lanes(Reduction::Sum, values, lanes, &mut totals[..firsts.len()]),
                Reduction::Max => reduce_lanes(Reduction::Max, values, lanes, &mut totals[..firsts.len()]),
                Reduction::Min => reduce_lanes(Reduction::Min, values, lanes, &mut totals[..firsts.len()]),
            },
        ),
        // The line has one element, which is in the last lane.
        _ => totals.iter_mut().zip(values.chunks(LANES)).for_each(|(total, lanes)| *total = lanes[LANES - 1]),
    }
    for (&total, &first) in totals.iter().zip(firsts).filter(|(_, first)| **first >= 0) {
        // SAFETY: the places of a region's results are its thread's alone.
        let place = unsafe { &mut span.slice_mut::<T>(first, 1)[0] };
        *place = if let Use::Combine(reduction) = usage { reduction.combine(*place, total) } else { total };
    }
}

/// Halves the lanes of all lines together, so that every step is in whole vectors.
#[inline(always)]
fn reduce_lanes<T: Compute>(reduction: Reduction, values: &mut [T], lanes: usize, totals: &mut [T]) {
    let (lines, mut halves) = (totals.len(), [T::default(); LINES * LANES / 2]);
    if lanes == WIDE {
        for line in 0..lines {
            let wide = &values[line * WIDE..][..WIDE];
            let four = |lane: usize| reduction.combine_four([0, 1, 2, 3].map(|part| wide[part * LANES + lane]));
            let narrow: [T; LANES] = std::array::from_fn(four);
            values[line * LANES..][..LANES].copy_from_slice(&narrow);
        }
    }
    reduction.combine_pairs(&mut halves, &values[..16 * lines]);
    reduction.combine_pairs(values, &halves[..8 * lines]);
    reduction.combine_pairs(&mut halves, &values[..4 * lines]);
    reduction.combine_pairs(totals, &halves[..2 * lines]);
}

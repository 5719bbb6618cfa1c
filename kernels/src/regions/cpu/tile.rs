//! Finds the start of each line for the generated loop, a tile of lines at a time.

use smallvec::SmallVec;

use super::arrange::Lie;
use super::lines::{LANES, LONGEST_STRETCH, Lines, Starts, Stream};
use super::pieces::{Job, LONGEST_LINE, Party};
use super::places::{Locator, NOWHERE, PLACES, Tiles};
use super::scratch::Scratch;
use super::tails::Tails;
use crate::formula::{Compute, Reduction, with_compute};
use crate::isa::{prefetch, vectorised};
use crate::regions::blocks::Area;
use crate::regions::view::{Backing, Lookup, Span, Use, View};

/// The most lanes that a view which is still along the line has for all of a tile.
const STILL_LANES: usize = 2 * PLACES * LANES;

/// A line that a table picks from more bytes than this is fetched ahead, since the processor cannot foresee it.
const NEAR_BYTES: usize = 1 << 18;
/// From there on it can.
const FETCHED_BYTES: usize = 1 << 10;

/// What a line reads where a subscript is out of range.
static ZEROS: [u64; LONGEST_LINE] = [0; LONGEST_LINE];

/// One view's share of a tile.
struct Column<'a> {
    view: &'a View,
    locator: Locator<'a>,
    is_still: bool,
    /// If it is still, a stretch for each line. For another result, a line to take what is out of range.
    scratch: Option<Scratch>,
    /// If it gathers terms or is overwritten, and the line is not whole chunks.
    tails: Option<Tails>,
}

/// The shape of a tile.
#[derive(Clone, Copy)]
struct Extent {
    lines: usize,
    len: usize,
    stretch: usize,
}

impl Job<'_> {
    /// Every view lies in memory of its own type, and is still or dense along the line.
    pub(super) fn run_tiles(&self, area: &Area, parties: &[Party]) {
        let len = self.line_len(area);
        let is_still = |party: &Party| self.lie(party.view, area) == Lie::Still;
        // A longer stretch costs each line more scratch, and each chunk less arithmetic on addresses.
        let (stretch, most_lines) = if parties.iter().any(is_still) {
            let chunks = match len / LANES {
                ..8 => 1,
                8..32 => 2,
                _ => 4,
            };
            (chunks * LANES, PLACES.min(STILL_LANES / (chunks * LANES)))
        } else {
            (LONGEST_STRETCH, PLACES)
        };
        let tiles = Tiles::new(area, (0..self.first_line_dim(area)).collect(), most_lines);
        let mut starts = vec![[std::ptr::null_mut(); PLACES]; parties.len()];
        let mut columns: Vec<_> =
            parties.iter().map(|it| Column::new(it.view, area, &tiles, is_still(it), len)).collect();
        if len > LANES && !len.is_multiple_of(LANES) {
            let start = |view: &View| view.span().map(|span| span.start);
            let written = || parties.iter().filter(|it| it.view.usage != Use::Read).map(|it| start(it.view));
            for column in
                columns.iter_mut().filter(|it| it.view.usage == Use::Read && written().any(|own| own == start(it.view)))
            {
                column.tails = Some(Tails::new(column.view.dtype, Reduction::Sum));
            }
        }
        let streams: SmallVec<[Stream; 12]> = columns.iter().map(|column| column.stream(stretch)).collect();
        tiles.each(|corner, count| {
            let extent = Extent { lines: count, len, stretch };
            let run = |starts: &[Starts], len| {
                (self.code)(&Lines { scalars: self.scalars, streams: &streams, starts, count, len, stretch });
            };
            vectorised(
                #[inline(always)]
                || {
                    for (column, starts) in columns.iter_mut().zip(&mut starts) {
                        column.prepare(corner, extent, starts);
                    }
                },
            );
            for (column, starts) in columns.iter_mut().zip(&starts).filter(|(it, _)| it.view.usage == Use::Read) {
                // SAFETY: each line was checked to lie in its memory.
                column.tails.iter_mut().for_each(|tails| unsafe { tails.preserve(&starts[..count], len) });
            }
            run(&starts, len / LANES * LANES);
            if !len.is_multiple_of(LANES) {
                columns.iter_mut().zip(&mut starts).for_each(|(column, starts)| column.prepare_tails(extent, starts));
                run(&starts, LANES);
            }
            columns.iter_mut().for_each(|column| column.finish(corner, extent));
        });
    }
}

impl<'a> Column<'a> {
    fn new(view: &'a View, area: &Area, tiles: &Tiles, is_still: bool, len: usize) -> Self {
        if let (Backing::Memory(span), false, []) = (view.backing, is_still, &view.picks[..]) {
            // A short line is in a stand-in, whose chunk ends where the line does.
            let ([least, most], before) = (view.place.bounds_in(area), LANES.saturating_sub(len));
            assert!(least >= before as i128 && most < span.len as i128, "a view lies within its buffer");
        }
        let needs_scratch = is_still || view.usage != Use::Read && !view.picks.is_empty();
        let scratch = needs_scratch.then(|| Scratch::new(if is_still { STILL_LANES } else { len }, view.dtype));
        let tails = match view.usage {
            Use::Combine(reduction) if !len.is_multiple_of(LANES) => Some(Tails::new(view.dtype, reduction)),
            _ => None,
        };
        Self { view, locator: tiles.locator(&view.place, &view.picks), is_still, scratch, tails }
    }

    fn stream(&self, stretch: usize) -> Stream {
        let advance = if self.is_still { 0 } else { stretch };
        Stream::new(self.view.dtype, advance, matches!(self.view.usage, Use::Combine(_)))
    }

    #[inline(always)]
    fn prepare(&mut self, corner: &[usize], extent: Extent, starts: &mut Starts) {
        let (span, Extent { lines, stretch, .. }, dtype) = (self.view.span(), extent, self.view.dtype);
        let (Some(scratch), true) = (&mut self.scratch, self.is_still) else {
            let (span, shift) = (span.expect("what is not in memory is still"), dtype.size().ilog2());
            if !self.view.picks.is_empty() {
                return self.pick_lines(span, corner, extent.len, &mut starts[..lines]);
            }
            let firsts = starts.iter_mut().zip(self.locator.place.at(corner));
            return firsts.for_each(|(start, first)| *start = span.start.wrapping_add((first as usize) << shift));
        };
        with_compute!(dtype, T => match (self.view.usage, span) {
            (Use::Read, Some(span)) => {
                let firsts = &mut [0; PLACES][..lines];
                self.locator.locate(corner, firsts);
                spread::<T>(span, firsts, stretch, scratch.as_mut_slice());
            }
            (Use::Combine(reduction), _) => scratch.as_mut_slice::<T>()[..lines * stretch].fill(reduction.identity()),
            _ => {}
        });
        let (first, shift) = (scratch.span.address(0, lines * stretch), (stretch * dtype.size()).ilog2());
        starts.iter_mut().enumerate().for_each(|(line, start)| *start = first.wrapping_add(line << shift));
    }

    #[inline(always)]
    fn pick_lines(&self, span: Span, corner: &[usize], len: usize, starts: &mut [*mut u8]) {
        assert!(len >= LANES, "a short line is in a stand-in");
        let nowhere = self.scratch.as_ref().map_or(ZEROS.as_ptr().cast_mut().cast(), |scratch| scratch.span.start);
        let firsts = &mut [0; PLACES][..starts.len()];
        self.locator.locate(corner, firsts);
        let (shift, last, mut misfits) = (span.dtype.size().ilog2(), span.len as i64 - len as i64, 0);
        for (start, &first) in starts.iter_mut().zip(&*firsts) {
            *start = if first == NOWHERE { nowhere } else { span.start.wrapping_add((first as usize) << shift) };
            misfits |= u64::from((first != NOWHERE) & ((first < 0) | (first > last)));
        }
        assert!(misfits == 0, "a view lies within its buffer");
        let has_table = self.view.picks.iter().any(|pick| matches!(pick.lookup, Lookup::Table(_)));
        if has_table && span.len << shift > NEAR_BYTES {
            for start in starts {
                (0..FETCHED_BYTES.min(len << shift)).step_by(64).for_each(|byte| prefetch(start.wrapping_add(byte)));
            }
        }
    }

    /// Moves on to the chunk that ends where the line does. In a short line it begins in the room before the start.
    fn prepare_tails(&mut self, Extent { lines, len, .. }: Extent, starts: &mut Starts) {
        let distance =
            if self.is_still { 0 } else { (len as isize - LANES as isize) * self.view.dtype.size() as isize };
        starts.iter_mut().for_each(|start| *start = start.wrapping_offset(distance));
        self.tails.iter_mut().for_each(|tails| tails.divert(&mut starts[..lines]));
    }

    /// Moves the results that were gathered in lanes to their places.
    fn finish(&mut self, corner: &[usize], Extent { lines, len, stretch }: Extent) {
        if self.view.usage == Use::Read {
            return;
        }
        // SAFETY: the places of a region's results are its thread's alone, and each line was checked to lie in them.
        self.tails.iter_mut().for_each(|tails| unsafe { tails.deliver(lines, len % LANES) });
        let (span, usage) = (self.view.span(), self.view.usage);
        if let (Some(scratch), Some(span), true) = (&mut self.scratch, span, self.is_still) {
            let firsts = &mut [0; PLACES][..lines];
            self.locator.locate(corner, firsts);
            with_compute!(span.dtype, T => vectorised(
                #[inline(always)]
                || collect::<T>(scratch.as_mut_slice(), stretch, usage, span, firsts),
            ));
        }
    }
}

/// Repeats one element for each line over a stretch.
#[inline(always)]
fn spread<T: Compute>(span: Span, firsts: &[i64], stretch: usize, lanes: &mut [T]) {
    // SAFETY: nothing writes what a region reads.
    let source = unsafe { span.slice::<T>(0, span.len) };
    let (chunks, each) = (lanes.as_chunks_mut::<LANES>().0, stretch / LANES);
    for (line, &first) in firsts.iter().enumerate() {
        let chunk = [if first == NOWHERE { T::default() } else { source[first as usize] }; LANES];
        match &mut chunks[line * each..][..each] {
            [one] => *one = chunk,
            many => many.as_chunks_mut().0.iter_mut().for_each(|two| *two = [chunk; 2]),
        }
    }
}

#[inline(always)]
fn collect<T: Compute>(values: &mut [T], stretch: usize, usage: Use, span: Span, firsts: &[i64]) {
    let mut totals = [T::default(); PLACES];
    let totals = &mut totals[..firsts.len()];
    match usage {
        // Spelt out so that each arm is compiled for a constant.
        Use::Combine(Reduction::Sum) => reduce_lanes(Reduction::Sum, values, stretch, totals),
        Use::Combine(Reduction::Max) => reduce_lanes(Reduction::Max, values, stretch, totals),
        Use::Combine(Reduction::Min) => reduce_lanes(Reduction::Min, values, stretch, totals),
        // The line has one element, which is in the last lane.
        _ => totals.iter_mut().zip(values.chunks(LANES)).for_each(|(total, lanes)| *total = lanes[LANES - 1]),
    }
    for (&total, &first) in totals.iter().zip(firsts).filter(|(_, first)| **first != NOWHERE) {
        // SAFETY: the places of a region's results are its thread's alone.
        let place = unsafe { &mut span.slice_mut::<T>(first, 1)[0] };
        *place = if let Use::Combine(reduction) = usage { reduction.combine(*place, total) } else { total };
    }
}

/// Halves the lanes of all lines together, so that every step is in whole vectors.
#[inline(always)]
fn reduce_lanes<T: Compute>(reduction: Reduction, values: &mut [T], stretch: usize, totals: &mut [T]) {
    let (lines, mut halves) = (totals.len(), [T::default(); PLACES * LANES / 2]);
    let chunks = values.as_chunks_mut::<LANES>().0;
    for halving in (0..(stretch / LANES).ilog2()).rev() {
        for pair in 0..lines << halving {
            let [mut left, right] = [chunks[2 * pair], chunks[2 * pair + 1]];
            reduction.combine_each(left.iter_mut(), &right);
            chunks[pair] = left;
        }
    }
    reduction.combine_pairs(&mut halves, &values[..16 * lines]);
    reduction.combine_pairs(values, &halves[..8 * lines]);
    reduction.combine_pairs(&mut halves, &values[..4 * lines]);
    reduction.combine_pairs(totals, &halves[..2 * lines]);
}

//! Pairs the elements of a stand-in with those of its view, in runs as long as strides and subscripts allow.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::places::{NOWHERE, PLACES, Tiles};
use crate::layout::Dims;
use crate::regions::blocks::Area;
use crate::regions::view::{Affine, Lookup, Pick, View};

/// Steps and starts below this cannot overflow in the arithmetic on runs.
const TAME: u64 = 1 << 40;

/// Some neighbours along one dimension.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// The first one's number in the stand-in.
    pub(super) own: usize,
    /// Its number in the view, or `NOWHERE` for them all.
    pub(super) first: i64,
    pub(super) len: usize,
}

/// How a run goes on in the view.
#[derive(Clone, Copy)]
pub(super) enum Path<'a> {
    Even(i64),
    /// Each element's offset from the first's number, or `NOWHERE`.
    Listed(&'a [i64]),
    Looked(Lookups<'a>),
}

/// Each run goes on by its own stretch of a table of positions.
#[derive(Clone, Copy)]
pub(super) struct Lookups<'a> {
    pub(super) pick: &'a Pick,
    pub(super) table: &'a [i64],
    /// Where in the table each run starts.
    pub(super) starts: &'a [i64],
}

/// Runs that go on alike.
pub(super) struct Batch<'a> {
    pub(super) runs: &'a [Run],
    pub(super) own_step: usize,
    pub(super) path: Path<'a>,
}

/// Visits all of an area, which lies in the stand-in as `layout` says.
pub(super) fn each_batch(view: &View, area: &Area, layout: &Affine, visit: &mut dyn FnMut(&Batch)) {
    if let Some((view, area, layout)) = with_longer_runs(view, area, layout) {
        return each_batch(&view, &area, &layout, visit);
    }
    let long = (0..area.len()).rev().find(|&dim| area[dim].len() >= 8);
    let along = long.or_else(|| (0..area.len()).max_by_key(|&dim| area[dim].len()));
    let step_of = |affine: &Affine| along.map_or(0, |dim| affine.steps[dim]);
    let (len, step) = (along.map_or(1, |dim| area[dim].len()), step_of(&view.place));
    let (moving, fixed): (Vec<&Pick>, Vec<&Pick>) = view.picks.iter().partition(|pick| step_of(&pick.number) != 0);
    let mut order: Dims = (0..area.len()).filter(|&dim| Some(dim) != along).collect();
    if view.picks.is_empty() {
        order.sort_by_key(|&dim| Reverse(view.place.steps[dim].unsigned_abs()));
    }
    let next = order.iter().rfind(|&&dim| area[dim].len() > 1);
    let shares_positions =
        next.is_some_and(|&dim| area[dim].len() >= 4 && moving.iter().all(|it| it.number.steps[dim] == 0));
    let tiles = Tiles::new(area, order, PLACES);
    let (owns, locator) = (tiles.pattern(layout), tiles.locator(&view.place, fixed));
    let patterns: Vec<_> = moving.iter().map(|pick| tiles.pattern(&pick.number)).collect();
    let mut visit = |runs: &[Run], path: Path| visit(&Batch { runs, own_step: step_of(layout) as usize, path });
    let (mut firsts, mut lines, mut pieces) = ([0; PLACES], Vec::with_capacity(PLACES), Vec::new());
    let mut listing = Listing { picks: &moving, along: along.unwrap_or(0), len, step, made: None, offsets: Vec::new() };
    tiles.each(|corner, count| {
        locator.locate(corner, &mut firsts[..count]);
        lines.clear();
        lines.extend(owns.at(corner).zip(&firsts[..count]).map(|(own, &first)| Run { own: own as usize, first, len }));
        match moving[..] {
            [] => visit(&lines, Path::Even(step)),
            [pick]
                if patterns[0]
                    .at(corner)
                    .take(count)
                    .all(|number| pick.steps_evenly(number, step_of(&pick.number))) =>
            {
                pieces.clear();
                for (&line, number) in lines.iter().zip(patterns[0].at(corner)) {
                    pick.cut(line, number, [layout, &view.place, &pick.number].map(step_of), &mut pieces);
                }
                visit(&pieces, Path::Even(step.wrapping_add(step_of(&pick.number).wrapping_mul(pick.stride))));
            }
            [pick @ &Pick { lookup: Lookup::Table(span), .. }]
                if step == 0 && step_of(&pick.number) == 1 && !shares_positions =>
            {
                firsts.iter_mut().zip(patterns[0].at(corner)).for_each(|(start, number)| *start = number);
                // SAFETY: nothing writes what a region reads.
                let table = unsafe { span.slice(0, span.len) };
                visit(&lines, Path::Looked(Lookups { pick, table, starts: &firsts }));
            }
            _ => {
                let numbers: SmallVec<[SmallVec<[i64; PLACES]>; 2]> =
                    patterns.iter().map(|pattern| pattern.at(corner).take(count).collect()).collect();
                let mut start = 0;
                while start < count {
                    let differs = |&line: &usize| numbers.iter().any(|own| own[line] != own[start]);
                    let end = (start + 1..count).find(differs).unwrap_or(count);
                    let offsets = listing.of(&mut lines[start..end], numbers.iter().map(|own| own[start]).collect());
                    visit(&lines[start..end], Path::Listed(offsets));
                    start = end;
                }
            }
        }
    });
}

/// The same elements with the last two dimensions as one, if the last is short and all steps evenly across them.
fn with_longer_runs(view: &View, area: &Area, layout: &Affine) -> Option<(View, Area, Affine)> {
    let [.., outer, inner] = &area[..] else { return None };
    let continues = |affine: &Affine| {
        let [far, near] = [area.len() - 2, area.len() - 1].map(|dim| affine.steps[dim]);
        near.checked_mul(inner.len() as i64) == Some(far)
    };
    if inner.len() >= 64 || outer.len() < 2 || !view.affines().chain([layout]).all(continues) {
        return None;
    }
    let kept: Dims = (0..area.len()).filter(|dim| dim + 2 != area.len()).collect();
    let (mut view, mut merged): (View, Area) = (view.clone(), kept.iter().map(|&dim| 0..area[dim].len()).collect());
    merged[kept.len() - 1].end *= outer.len();
    view.restrict(area, &kept);
    Some((view, merged, layout.restricted(area, &kept)))
}

/// The offsets along a line. They are kept for as long as the lines have the same.
struct Listing<'a> {
    /// Those that vary along it.
    picks: &'a [&'a Pick],
    along: usize,
    len: usize,
    /// The view's, but for the picks.
    step: i64,
    /// The picks' numbers at the start of the line for which the offsets hold.
    made: Option<SmallVec<[i64; 2]>>,
    offsets: Vec<i64>,
}

impl Listing<'_> {
    fn of(&mut self, lines: &mut [Run], numbers: SmallVec<[i64; 2]>) -> &[i64] {
        // Offsets must not be negative, so those of a line that runs backwards count from its other end.
        let least = (self.step * (self.len as i64 - 1)).min(0);
        lines.iter_mut().filter(|line| line.first != NOWHERE).for_each(|line| line.first += least);
        if self.made.as_ref() != Some(&numbers) {
            self.offsets.clear();
            self.offsets.extend((0..self.len as i64).map(|item| item * self.step - least));
            for (pick, number) in self.picks.iter().zip(&numbers) {
                let step = pick.number.steps[self.along];
                pick.add_to(&mut self.offsets, (0_i64..).map(|item| number.wrapping_add(item.wrapping_mul(step))));
            }
            self.made = Some(numbers);
        }
        &self.offsets
    }
}

impl Pick {
    fn steps_evenly(&self, number: i64, step: i64) -> bool {
        matches!(self.lookup, Lookup::Same | Lookup::Wrapped) && number.unsigned_abs().max(step.unsigned_abs()) < TAME
    }

    /// Cuts a line where the position wraps, or crosses an end of its axis.
    fn cut(&self, line: Run, number: i64, [own_step, place_step, step]: [i64; 3], pieces: &mut Vec<Run>) {
        let (mut item, wraps) = (0, matches!(self.lookup, Lookup::Wrapped) && self.size > 0);
        while item < line.len {
            let position = number + item as i64 * step;
            let position = if wraps { position.rem_euclid(self.size) } else { position };
            let is_inside = (0..self.size).contains(&position);
            // How far the position is from the edge that it is heading for, if there is one.
            let distance = match (is_inside, step > 0) {
                (true, true) => self.size - position,
                (true, false) => position + 1,
                (false, true) if position < 0 => -position,
                (false, false) if position >= self.size => position - self.size + 1,
                (false, _) => i64::MAX,
            };
            let len = (distance as u64).div_ceil(step.unsigned_abs()).min((line.len - item) as u64) as usize;
            let first = match is_inside && line.first != NOWHERE {
                true => line.first + item as i64 * place_step + position * self.stride,
                false => NOWHERE,
            };
            pieces.push(Run { own: line.own + item * own_step as usize, first, len });
            item += len;
        }
    }
}

//! Chooses the order in which a region goes through its dimensions, and which of them make up a line.

use std::cmp::Reverse;
use std::ops::Range;

use super::lines::LANES;
use crate::layout::Dims;
use crate::regions::edges::interior;
use crate::regions::view::{Backing, Lookup, Use, View};

/// How a view lies along a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lie {
    /// It is the same all along.
    Still,
    /// Its elements are neighbours.
    Dense,
    Scattered,
}

/// `line` has the dimensions of the line and their sizes, outermost first.
pub(super) fn lie(view: &View, line: impl DoubleEndedIterator<Item = (usize, usize)>) -> Lie {
    let (mut is_still, mut is_dense, mut expected) = (true, true, 1);
    for (dim, size) in line.rev().filter(|&(_, size)| size > 1) {
        is_still &= !view.varies(dim);
        is_dense &= view.place.steps[dim] == expected && !view.picks_vary(dim);
        expected *= size as i64;
    }
    match (is_still, is_dense) {
        (true, _) => Lie::Still,
        (_, true) => Lie::Dense,
        _ => Lie::Scattered,
    }
}

/// Whether generated code can come to the memory itself.
pub(super) fn is_native(view: &View) -> bool {
    match view.backing {
        Backing::Memory(span) => span.dtype == view.dtype,
        Backing::Nothing => true,
        _ => false,
    }
}

/// Puts the longest steps outermost, and merges the neighbours along which every view steps evenly.
pub(super) fn in_memory_order(shape: &[usize], views: &mut [View]) -> Dims {
    let distance = |view: &View, dim: usize| {
        let picks = view.picks.iter().map(|pick| match pick.lookup {
            Lookup::Table(_) => pick.number.steps[dim].unsigned_abs().min(1).saturating_mul(pick.stride.unsigned_abs()),
            _ => pick.number.steps[dim].unsigned_abs().saturating_mul(pick.stride.unsigned_abs()),
        });
        picks.fold(view.place.steps[dim].unsigned_abs(), u64::saturating_add)
    };
    let mut order: Dims = (0..shape.len()).collect();
    order.sort_by_cached_key(|&dim| Reverse(views.iter().map(|view| distance(view, dim)).fold(0, u64::saturating_add)));
    let (mut kept, mut sizes) = (Dims::new(), Dims::new());
    for dim in order {
        let continues = |outer: usize| {
            let mut affines = views.iter().flat_map(View::affines);
            affines.all(|affine| affine.steps[dim].checked_mul(shape[dim] as i64) == Some(affine.steps[outer]))
        };
        match (kept.last_mut(), sizes.last_mut()) {
            (Some(outer), Some(size)) if continues(*outer) => (*outer, *size) = (dim, *size * shape[dim]),
            _ => {
                kept.push(dim);
                sizes.push(shape[dim]);
            }
        }
    }
    reorder(views, &kept);
    sizes
}

/// Moves the dimensions of the cheapest line to the end. Returns the new shape, and how many they are.
pub(super) fn for_lines(shape: &[usize], views: &mut [View]) -> (Dims, usize) {
    let shape = in_memory_order(shape, views);
    let rank = shape.len();
    let singles = (0..rank).rev().map(|dim| dim..dim + 1);
    let tails = (0..rank.saturating_sub(1)).rev().map(|first| first..rank);
    let costs = singles.chain(tails).map(|line| (cost(&shape, views, line.clone()), line));
    let line = costs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0..0, |(_, line)| line);
    let next = next_to_line(&shape, views, &line);
    let outer = (0..rank).filter(|&dim| !line.contains(&dim) && Some(dim) != next);
    let order: Dims = outer.chain(next).chain(line.clone()).collect();
    reorder(views, &order);
    (order.iter().map(|&dim| shape[dim]).collect(), line.len())
}

/// The dimension along which lines should follow each other, if the order of memory is not the best guide.
fn next_to_line(shape: &[usize], views: &[View], line: &Range<usize>) -> Option<usize> {
    let len: usize = shape[line.clone()].iter().product();
    let moving = || views.iter().filter(|view| line.clone().any(|dim| view.varies(dim)));
    let mut outer = (0..shape.len()).rev().filter(|dim| !line.contains(dim));
    if len >= 16 * LANES {
        // What the next line shares with this one is still in the nearest cache.
        let traffic = |view: &View| if view.usage == Use::Read { 1 } else { 2 };
        return outer.min_by_key(|&dim| moving().filter(|view| view.varies(dim)).map(traffic).sum::<usize>());
    }
    // A short line that adds to the results of the one before would wait for them, and longer if they are not aligned.
    let waits = len < 4 * LANES || !len.is_multiple_of(LANES);
    let is_apart = |dim: usize| moving().all(|view| view.usage == Use::Read || view.varies(dim));
    outer.find(|&dim| !waits || is_apart(dim))
}

/// The whole chunks in the interior of the last dimension, if they are most of it.
pub(super) fn interior_chunks(shape: &[usize], views: &[View]) -> Option<Range<usize>> {
    let (&len, outer) = shape.split_last()?;
    let Range { start, end } = interior(shape, views, outer.len())?;
    let end = if end == len { len } else { end / LANES * LANES };
    Some(start.next_multiple_of(LANES)..end).filter(|chunks| chunks.len() >= (len / 2).max(4 * LANES))
}

pub(super) fn reorder(views: &mut [View], order: &[usize]) {
    for affine in views.iter_mut().flat_map(View::affines_mut) {
        affine.steps = order.iter().map(|&dim| affine.steps[dim]).collect();
    }
}

/// Roughly the cycles for each element, if these dimensions make up the line.
fn cost(shape: &[usize], views: &[View], line: Range<usize>) -> f64 {
    let len: usize = shape[line.clone()].iter().product();
    let of_view = |view: &View| {
        let lie = lie(view, line.clone().map(|dim| (dim, shape[dim])));
        let repeats = (0..shape.len()).filter(|dim| !line.contains(dim) && !view.varies(*dim));
        let share = 1.0 / repeats.map(|dim| shape[dim] as f64).product::<f64>().min(64.0);
        let last = line.end - 1;
        let is_shifted =
            view.picks.iter().all(|it| it.number.steps[last] == 0 || !matches!(it.lookup, Lookup::Table(_)));
        let staging = match lie {
            Lie::Scattered if line.len() == 1 && view.place.steps[last] == 0 && is_shifted => 0.4,
            Lie::Scattered => 1.5,
            Lie::Dense if !is_native(view) || len < LANES => 0.3,
            Lie::Dense | Lie::Still => 0.0,
        };
        let per_line = match lie {
            Lie::Still if view.usage != Use::Read => 12.0,
            _ if staging > 0.0 => 3.0 + 12.0 * share,
            _ => 3.0,
        };
        staging * share + (per_line + 0.1 * len.next_multiple_of(LANES) as f64) / len as f64
    };
    views.iter().map(of_view).sum()
}

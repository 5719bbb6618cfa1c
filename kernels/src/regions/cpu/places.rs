//! Goes through an area in tiles of one shape, so that a view's elements lie in the same pattern in each.

use smallvec::smallvec;

use crate::layout::Dims;
use crate::regions::blocks::{Area, even};
use crate::regions::view::{Affine, Lookup, Pick};

/// The most places in a tile.
pub(super) const PLACES: usize = 64;
/// The number of the element at a place where a subscript is out of range.
pub(super) const NOWHERE: i64 = -1;

/// The places of an area.
pub(super) struct Tiles {
    area: Area,
    /// The dimensions along which they follow each other, outermost first. Along others, only the first is visited.
    order: Dims,
    /// A tile's sizes. Only the outermost that is above one may be less than the area's.
    sizes: Dims,
}

/// An affine number at each place of a tile.
pub(super) struct Pattern<'a> {
    affine: &'a Affine,
    /// From the number at the tile's corner.
    offsets: [i64; PLACES],
}

/// Finds a view's element at each place of a tile.
pub(super) struct Locator<'a> {
    pub(super) place: Pattern<'a>,
    picks: Vec<(&'a Pick, Pattern<'a>)>,
}

impl Tiles {
    /// `room` is the most places in a tile.
    pub(super) fn new(area: &Area, order: Dims, mut room: usize) -> Self {
        let mut sizes: Dims = smallvec![1; area.len()];
        for &dim in order.iter().rev() {
            sizes[dim] = even(area[dim].len(), room);
            room = if sizes[dim] < area[dim].len() { 1 } else { room / sizes[dim] };
        }
        Self { area: area.clone(), order, sizes }
    }

    pub(super) fn pattern<'a>(&self, affine: &'a Affine) -> Pattern<'a> {
        let (mut offsets, mut known) = ([0_i64; PLACES], 1);
        for (size, step) in self.order.iter().rev().map(|&dim| (self.sizes[dim], affine.steps[dim])) {
            if known == 1 {
                (0..size).for_each(|position| offsets[position] = step.wrapping_mul(position as i64));
                known = size;
                continue;
            }
            let (first, copies) = offsets[..known * size].split_at_mut(known);
            for (position, copy) in (1_i64..).zip(copies.chunks_exact_mut(known)) {
                copy.iter_mut()
                    .zip(&*first)
                    .for_each(|(to, from)| *to = from.wrapping_add(position.wrapping_mul(step)));
            }
            known *= size;
        }
        Pattern { affine, offsets }
    }

    pub(super) fn locator<'a>(&self, place: &'a Affine, picks: impl IntoIterator<Item = &'a Pick>) -> Locator<'a> {
        let picks = picks.into_iter().map(|pick| (pick, self.pattern(&pick.number))).collect();
        Locator { place: self.pattern(place), picks }
    }

    /// Visits the corner of each tile, with the number of its places.
    pub(super) fn each(&self, mut visit: impl FnMut(&[usize], usize)) {
        let mut corner: Dims = self.area.iter().map(|range| range.start).collect();
        let (corner, area, order, sizes) = (&mut corner[..], &self.area[..], &self.order[..], &self.sizes[..]);
        loop {
            visit(corner, order.iter().map(|&dim| sizes[dim].min(area[dim].end - corner[dim])).product());
            let Some(at) = order.iter().rposition(|&dim| corner[dim] + sizes[dim] < area[dim].end) else { return };
            corner[order[at]] += sizes[order[at]];
            order[at + 1..].iter().for_each(|&inner| corner[inner] = area[inner].start);
        }
    }
}

impl Pattern<'_> {
    #[inline(always)]
    pub(super) fn at(&self, corner: &[usize]) -> impl Iterator<Item = i64> {
        let first = self.affine.at(corner);
        self.offsets.iter().map(move |offset| first.wrapping_add(*offset))
    }
}

impl Locator<'_> {
    #[inline(always)]
    pub(super) fn locate(&self, corner: &[usize], elements: &mut [i64]) {
        elements.iter_mut().zip(self.place.at(corner)).for_each(|(element, number)| *element = number);
        for (pick, numbers) in &self.picks {
            pick.add_to(elements, numbers.at(corner));
        }
    }
}

impl Pick {
    /// Adds its share to the numbers of some elements, given its own number for each.
    #[inline(always)]
    pub(super) fn add_to(&self, elements: &mut [i64], numbers: impl Iterator<Item = i64>) {
        let (size, stride) = (self.size, self.stride);
        let add = |element: &mut i64, position: i64| {
            let is_inside = (*element >= 0) & ((position as u64) < size as u64);
            *element = if is_inside { element.wrapping_add(position.wrapping_mul(stride)) } else { NOWHERE };
        };
        let numbered = elements.iter_mut().zip(numbers);
        match self.lookup {
            Lookup::Same => numbered.for_each(|(element, number)| add(element, number)),
            Lookup::Wrapped => {
                numbered.for_each(|(element, number)| add(element, number.checked_rem_euclid(size).unwrap_or(-1)));
            }
            Lookup::Phases { count, plane } => numbered.for_each(|(element, number)| {
                add(element, (number & (count - 1)) * plane + (number >> count.trailing_zeros()));
            }),
            Lookup::Table(span) => {
                // SAFETY: nothing writes what a region reads.
                let table = unsafe { span.slice::<i64>(0, span.len) };
                numbered.for_each(|(element, number)| add(element, table[number as usize]));
            }
        }
    }
}

//! Gives stand-ins to the views that need them, and cuts an area until those are small and no sum is long.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::Faults;
use super::arrange::{Lie, is_native, lie};
use super::lines::{LANES, Lines};
use super::stand_in::{Packing, StandIn};
use crate::formula::Reduction;
use crate::regions::blocks::{Area, even};
use crate::regions::view::{Use, View};
use crate::{DType, Scalar};

pub(super) const LONGEST_LINE: usize = 1 << 14;
/// The most terms that are added one after the other. A longer sum adds up sums of pieces, and so loses no accuracy.
const TERMS: usize = 256;
/// So few terms go straight into a sum that has others.
const FEW_TERMS: usize = 32;

pub(super) struct Job<'a> {
    pub(super) code: fn(&Lines),
    pub(super) scalars: &'a [Scalar],
    /// How many of the last dimensions make up a line.
    pub(super) line_dims: usize,
    /// In elements.
    pub(super) largest_stand_in: usize,
    pub(super) faults: &'a Faults,
}

/// A view, as a piece finds it.
#[derive(Clone, Copy)]
pub(super) struct Party<'a> {
    pub(super) view: &'a View,
    /// For a sum, how many terms each of its elements may get in all.
    terms: usize,
    /// Whether it is a stand-in with room before each line, which is shorter than a chunk.
    is_padded: bool,
}

/// Pieces of this length along this dimension.
type Split = (usize, usize);

impl Job<'_> {
    pub(super) fn run(&self, shape: &[usize], views: &[View]) {
        let parties = views.iter().map(|view| Party { view, terms: usize::MAX, is_padded: false });
        self.cover(&mut shape.iter().map(|&size| 0..size).collect(), &parties.collect::<SmallVec<[_; 12]>>());
    }

    pub(super) fn first_line_dim(&self, area: &Area) -> usize {
        area.len() - self.line_dims
    }

    pub(super) fn line_len(&self, area: &Area) -> usize {
        area[self.first_line_dim(area)..].iter().map(ExactSizeIterator::len).product()
    }

    pub(super) fn lie(&self, view: &View, area: &Area) -> Lie {
        lie(view, (self.first_line_dim(area)..area.len()).map(|dim| (dim, area[dim].len())))
    }

    fn cover(&self, area: &mut Area, given: &[Party]) {
        let (mut stand_ins, mut split) = (Vec::new(), None);
        let most = self.largest_stand_in;
        for (number, party) in given.iter().enumerate().filter(|(_, party)| self.needs_stand_in(party, area)) {
            let is_still = self.lie(party.view, area) == Lie::Still;
            let packing = Packing::new(party.view, area, self.first_line_dim(area), is_still);
            match self.outermost(party.view, &packing.area).filter(|_| packing.len > most) {
                Some(dim) => {
                    let size = packing.area[dim].len();
                    split = split.or(Some((dim, (most / packing.len.div_ceil(size)).min(size - 1))));
                }
                None => stand_ins.push((number, StandIn::new(party.view, area, packing))),
            }
        }
        let mut parties: SmallVec<[Party; 12]> = given.into();
        for (party, StandIn { view, .. }) in &stand_ins {
            let is_padded = self.line_len(area) < LANES;
            parties[*party] = Party { view, terms: self.terms(view, area), is_padded };
        }
        let long_sum = stand_ins.iter().find_map(|(_, stand_in)| self.split_sum(&stand_in.view, area));
        match long_sum.or(split).or_else(|| self.split_line(area)) {
            None => self.run_tiles(area, &parties),
            Some((dim, most)) => {
                let (whole, is_in_line) = (area[dim].clone(), dim >= self.first_line_dim(area));
                parties.iter_mut().for_each(|party| party.is_padded &= !is_in_line);
                let len = even(whole.len(), most);
                for start in whole.clone().step_by(len) {
                    area[dim] = start..whole.end.min(start + len);
                    self.cover(area, &parties);
                }
                area[dim] = whole;
            }
        }
        drop(parties);
        stand_ins.into_iter().for_each(|(party, stand_in)| stand_in.deliver(given[party].view, self.faults));
    }

    /// Where to cut a view's part of an area so that its pieces lie apart in memory, and lines stay whole.
    fn outermost(&self, view: &View, area: &Area) -> Option<usize> {
        let long = (0..area.len()).filter(|&dim| area[dim].len() > 1);
        let distance = |dim: usize| if view.picks.is_empty() { view.place.steps[dim].unsigned_abs() } else { 0 };
        let outer = long.clone().filter(|&dim| dim < self.first_line_dim(area));
        outer.min_by_key(|&dim| Reverse(distance(dim))).or(long.min())
    }

    fn needs_stand_in(&self, party: &Party, area: &Area) -> bool {
        let is_out_of_reach = match self.lie(party.view, area) {
            Lie::Still => false,
            Lie::Dense => self.line_len(area) < LANES && !party.is_padded,
            Lie::Scattered => true,
        };
        is_out_of_reach || !is_native(party.view) || party.terms > TERMS && self.terms(party.view, area) >= FEW_TERMS
    }

    /// The dimensions outside the line along which a view gathers terms.
    fn repeats(&self, view: &View, area: &Area) -> impl Iterator<Item = usize> {
        (0..self.first_line_dim(area)).filter(|&dim| area[dim].len() > 1 && !view.varies(dim))
    }

    /// How many lines add to each element, if the order of that matters.
    fn terms(&self, view: &View, area: &Area) -> usize {
        let is_rounded = view.usage == Use::Combine(Reduction::Sum) && view.dtype != DType::I64;
        if is_rounded { self.repeats(view, area).map(|dim| area[dim].len()).product() } else { 1 }
    }

    fn split_sum(&self, view: &View, area: &Area) -> Option<Split> {
        let terms = self.terms(view, area);
        let dim = self.repeats(view, area).next().filter(|_| terms > TERMS)?;
        Some((dim, (TERMS / (terms / area[dim].len())).max(area[dim].len().div_ceil(TERMS))))
    }

    fn split_line(&self, area: &Area) -> Option<Split> {
        let len = self.line_len(area);
        let dim = (self.first_line_dim(area)..area.len()).find(|&dim| area[dim].len() > 1)?;
        (len > LONGEST_LINE).then(|| (dim, LONGEST_LINE / (len / area[dim].len())))
    }
}

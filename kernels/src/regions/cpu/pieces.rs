//! Gives stand-ins to the views that need them, and cuts an area until those are small and no sum is long.

use smallvec::{SmallVec, smallvec};

use super::arrange::{Lie, is_native, lie};
use super::lines::{LANES, Lines};
use super::scratch::Scratch;
use super::{Faults, transfer};
use crate::formula::{Reduction, with_compute};
use crate::layout::Dims;
use crate::regions::blocks::{Area, even};
use crate::regions::view::{Affine, Backing, Use, View};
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
pub(super) struct Operand<'a> {
    pub(super) view: &'a View,
    /// For a sum, how many terms each of its elements may get in all.
    terms: usize,
    /// Whether it is a stand-in with room before each line, which is shorter than a chunk.
    is_padded: bool,
}

struct StandIn {
    operand: usize,
    view: View,
    /// The part of the area along which it varies.
    area: Area,
    scratch: Scratch,
}

/// Pieces of this length along this dimension.
type Split = (usize, usize);

impl Job<'_> {
    pub(super) fn run(&self, shape: &[usize], views: &[View]) {
        let operands = views.iter().map(|view| Operand { view, terms: usize::MAX, is_padded: false });
        self.cover(&mut shape.iter().map(|&size| 0..size).collect(), &operands.collect::<SmallVec<[_; 12]>>());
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

    fn cover(&self, area: &mut Area, given: &[Operand]) {
        let (mut stand_ins, mut split) = (Vec::new(), None);
        let most = self.largest_stand_in;
        for (number, operand) in given.iter().enumerate().filter(|(_, operand)| self.needs_stand_in(operand, area)) {
            let (own, layout, len) = self.layout(operand.view, area);
            match (0..area.len()).find(|&dim| own[dim].len() > 1).filter(|_| len > most) {
                Some(dim) => {
                    split = split.or(Some((dim, (most / len.div_ceil(own[dim].len())).min(own[dim].len() - 1))))
                }
                None => stand_ins.push(self.stand_in((number, operand.view), area, own, layout, len)),
            }
        }
        let mut operands: SmallVec<[Operand; 12]> = given.into();
        for StandIn { operand, view, .. } in &stand_ins {
            let is_padded = self.line_len(area) < LANES;
            operands[*operand] = Operand { view, terms: self.terms(view, area), is_padded };
        }
        let long_sum = stand_ins.iter().find_map(|stand_in| self.split_sum(&stand_in.view, area));
        match long_sum.or(split).or_else(|| self.split_line(area)) {
            None => self.run_tiles(area, &operands),
            Some((dim, most)) => {
                let (whole, is_in_line) = (area[dim].clone(), dim >= self.first_line_dim(area));
                operands.iter_mut().for_each(|operand| operand.is_padded &= !is_in_line);
                let len = even(whole.len(), most);
                for start in whole.clone().step_by(len) {
                    area[dim] = start..whole.end.min(start + len);
                    self.cover(area, &operands);
                }
                area[dim] = whole;
            }
        }
        drop(operands);
        for mut it in stand_ins.into_iter().filter(|it| it.view.usage != Use::Read) {
            let view = given[it.operand].view;
            with_compute!(view.dtype, T => transfer::scatter(view, &it.area, it.scratch.as_mut_slice::<T>(), &it.view.place, self.faults));
        }
    }

    fn needs_stand_in(&self, operand: &Operand, area: &Area) -> bool {
        let is_out_of_reach = match self.lie(operand.view, area) {
            Lie::Still => false,
            Lie::Dense => self.line_len(area) < LANES && !operand.is_padded,
            Lie::Scattered => true,
        };
        is_out_of_reach
            || !is_native(operand.view)
            || operand.terms > TERMS && self.terms(operand.view, area) >= FEW_TERMS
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

    /// The part of an area that a view's stand-in covers, how that lies in scratch, and how much it takes.
    fn layout(&self, view: &View, area: &Area) -> (Area, Affine, usize) {
        let (first, is_still) = (self.first_line_dim(area), self.lie(view, area) == Lie::Still);
        let (mut own, mut strides, mut len): (Area, Dims, usize) = (area.clone(), smallvec![0; area.len()], 1);
        let mut padding = 0;
        for dim in (0..area.len()).rev() {
            if if dim >= first { is_still } else { !view.varies(dim) } {
                own[dim].end = own[dim].start + 1;
                continue;
            }
            strides[dim] = len;
            len = len.saturating_mul(own[dim].len());
            if dim == first {
                (padding, len) = (LANES.saturating_sub(len), len.next_multiple_of(LANES));
            }
        }
        let mut layout = Affine::new(0, &strides);
        layout.start = padding as i64 - layout.at(&area.iter().map(|range| range.start).collect::<Dims>());
        (own, layout, len)
    }

    fn stand_in(
        &self,
        (operand, view): (usize, &View),
        whole: &Area,
        area: Area,
        place: Affine,
        len: usize,
    ) -> StandIn {
        let mut scratch = Scratch::new(len, view.dtype);
        let has_one_term = area == *whole && view.usage == Use::Combine(Reduction::Sum);
        let usage = if has_one_term { Use::Replace } else { view.usage };
        with_compute!(view.dtype, T => match usage {
            Use::Read => transfer::gather::<T>(view, &area, scratch.as_mut_slice(), &place),
            Use::Combine(reduction) => scratch.as_mut_slice::<T>().fill(reduction.identity()),
            Use::Replace => {}
        });
        let view = View { backing: Backing::Memory(scratch.span), dtype: view.dtype, usage, place, picks: Vec::new() };
        StandIn { operand, view, area, scratch }
    }
}

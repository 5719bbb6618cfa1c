//! Leaves out of each block what the mask hides.
//!
//! One dimension of the mask is narrowed to the stretches in which something may be visible. Positions stay what they
//! were. A region keeps to those stretches if its hidden places count for nothing, or feed only regions that do.

use std::ops::Range;

use smallvec::SmallVec;

use super::blocks::Area;
use super::bounds::{self, ZERO};
use super::plan::Sweep;
use super::work::{Access, Work, bits};

pub(super) struct Narrowing {
    pub(super) dim: usize,
    /// Whether each member of the sweep keeps to the stretches.
    pub(super) members: Vec<bool>,
    /// The locals that only those touch. They have room for the stretches alone, end to end.
    pub(super) packed: Vec<usize>,
}

#[derive(Clone)]
pub(super) struct Stretch {
    pub(super) positions: Range<usize>,
    /// Where it starts in a packed local.
    pub(super) packed: usize,
    /// Whether all of it is sure to be visible.
    pub(super) is_clear: bool,
}

pub(super) type Stretches = SmallVec<[Stretch; 4]>;

impl Narrowing {
    /// Along the longest dimension of the mask, and if possible one that is not `blocked`.
    pub(super) fn new(work: &Work, sweep: &Sweep, blocked: u64) -> Option<Self> {
        let of_mask = work.order.iter().copied().filter(|dim| work.masked >> dim & 1 == 1);
        let dim = of_mask.max_by_key(|&dim| (blocked >> dim & 1 == 0, work.launch.shape[dim]))?;
        if work.elements(work.masked) == 0 {
            return None;
        }
        let is_direct = |access: &Access| access.direct >> dim & 1 == 1;
        let mut packed = sweep.locals.clone();
        packed.retain(|&local| work.values[local].dims >> dim & 1 == 1);
        // The locals of which no reader so far needs what is hidden.
        let mut unseen = packed.clone();
        let mut members = vec![false; sweep.members.len()];
        for (member, is_narrowed) in sweep.members.iter().zip(&mut members).rev() {
            let region = &work.regions[member.region];
            let mut writes = region.writes.iter().filter(|write| sweep.takes(member, write.value));
            *is_narrowed = region.dims >> dim & 1 == 1
                && region.scanned == 0
                && writes.all(|write| write.skips_hidden || is_direct(write) && unseen.contains(&write.value));
            let is_wide = |accesses: &[Access], local: usize| {
                accesses.iter().any(|access| access.value == local && !(*is_narrowed && is_direct(access)))
            };
            unseen.retain(|&local| !is_wide(&region.reads, local));
            packed.retain(|&local| !is_wide(&region.reads, local) && !is_wide(&region.writes, local));
        }
        members.contains(&true).then_some(Self { dim, members, packed })
    }

    /// The stretches of a block in which bounds cannot rule everything out. They start at multiples of the grain.
    pub(super) fn stretches(&self, work: &Work, block: &Area) -> Stretches {
        let (mut stretches, mut area) = (Stretches::new(), block.clone());
        let (bound, grain) = (work.schedule.mask.as_ref().map_or(0, |mask| mask.bound), work.limits.grain);
        let mut pending: SmallVec<[Range<usize>; 16]> = smallvec::smallvec![block[self.dim].clone()];
        while let Some(positions) = pending.pop() {
            area[self.dim] = positions.clone();
            let visible = bounds::over(work, &area, bound);
            if visible == [0, 1] && positions.len() > grain {
                let middle = positions.start + positions.len().div_ceil(grain) / 2 * grain;
                pending.extend([middle..positions.end, positions.start..middle]);
            } else if visible != ZERO {
                let packed = stretches.last().map_or(0, Stretch::packed_end);
                Stretch { positions, packed, is_clear: visible == [1, 1] }.append_to(&mut stretches);
            }
        }
        // Each stretch is another launch of every region, which a short one does not repay.
        let mut fewer = Stretches::new();
        for stretch in stretches {
            let is_long = stretch.positions.len() > 4 * (grain - 1) || stretch.positions == block[self.dim];
            Stretch { is_clear: stretch.is_clear && is_long, ..stretch }.append_to(&mut fewer);
        }
        fewer
    }

    /// The dimensions of the mask along which short blocks see less.
    pub(super) fn others(&self, work: &Work) -> impl Iterator<Item = usize> {
        bits(work.masked & !(1 << self.dim))
    }
}

impl Stretch {
    pub(super) fn packed_end(&self) -> usize {
        self.packed + self.positions.len()
    }

    /// Some of its positions.
    pub(super) fn part(&self, positions: Range<usize>) -> Self {
        Self { packed: self.packed + positions.start - self.positions.start, positions, is_clear: self.is_clear }
    }

    pub(super) fn append_to(self, stretches: &mut Stretches) {
        match stretches.last_mut() {
            Some(last) if (last.positions.end, last.is_clear) == (self.positions.start, self.is_clear) => {
                last.positions.end = self.positions.end;
            }
            _ => stretches.push(self),
        }
    }
}

/// The same positions in as few stretches as there can be, of which none is known to be clear.
pub(super) fn joined(stretches: &[Stretch]) -> Stretches {
    let mut joined = Stretches::new();
    stretches.iter().for_each(|stretch| Stretch { is_clear: false, ..stretch.clone() }.append_to(&mut joined));
    joined
}

//! Goes through the blocks of one task, and runs the sweep's regions on each.
//!
//! Tasks write apart: a local and a partial sum are one thread's, and of any other value the tasks that share its
//! memory have different positions along a dimension that it owns. What a sweep reads it does not write, but for
//! locals, carried states and a sweep of one block, and a region overwrites only an element of a local that it has just read.
#![allow(unsafe_code)]

use super::cpu::{self, Faults};
use super::homes::{Homes, Viewer};
use super::narrowing::{Stretch, Stretches, joined};
use super::plan::{Member, Sweep};
use super::schedule::{Method, Origin};
use super::view::{Affine, Backing, Steps, Use, View, restricted};
use super::work::{Needed, Work, bits};
use crate::formula::Reduction;
use crate::{Device, Result};

pub(super) struct Task<'a> {
    pub(super) work: &'a Work<'a>,
    pub(super) sweep: &'a Sweep,
    pub(super) homes: &'a Homes<'a>,
    pub(super) faults: &'a Faults,
}

impl Task<'_> {
    /// `new` has the values that no earlier sweep has written.
    pub(super) fn run(&self, task: usize, new: &[usize]) -> Result<()> {
        let (work, Sweep { cut, finished, backwards, .. }) = (self.work, self.sweep);
        cut.each_block(&cut.area_of(task, work.launch.shape), &work.order, *backwards, |block, later| {
            let viewer = Viewer { homes: self.homes, sweep: self.sweep, block, stretch: None };
            for it in finished.iter().filter(|it| later & !it.owned == 0) {
                if new.contains(&it.value) && !work.values[it.value].is_begun || cut.copy_of(task, it.owned) > 0 {
                    self.clear(it.value, viewer, it.owned)?;
                }
            }
            self.block(viewer)
        })
    }

    fn block(&self, whole: Viewer) -> Result<()> {
        let (work, sweep) = (self.work, self.sweep);
        let mut stretches = sweep.narrowing.as_ref().map(|it| it.stretches(work, whole.block)).unwrap_or_default();
        let mut awaits_mask =
            work.device == Device::Cpu && work.schedule.mask.as_ref().is_some_and(|it| it.reads_tensors);
        for (number, member) in sweep.members.iter().enumerate() {
            let region = &work.regions[member.region];
            let narrowing = sweep.narrowing.as_ref().filter(|narrowing| narrowing.members[number]);
            if narrowing.is_some()
                && awaits_mask
                && let Some(mask) = self.mask_known_before(number)
            {
                (stretches, awaits_mask) = (self.seen_in_the_mask(whole, mask, &stretches), false);
            }
            let own = narrowing.map(|_| self.stretches_of(member, &stretches));
            let replaces = self.is_only_term(member, narrowing.map(|narrowing| narrowing.dim));
            for &local in member.begins.iter().filter(|_| !replaces) {
                let is_packed = narrowing.is_some_and(|narrowing| narrowing.packed.contains(&local));
                each_viewer(whole, is_packed.then(|| joined(&stretches)), |viewer| {
                    self.clear(local, viewer, u64::MAX)
                })?;
            }
            each_viewer(whole, own, |viewer| match region.region.method {
                _ if region.is_idle => Ok(()),
                Method::Scan { reverse, .. } => self.scan(member, viewer, reverse),
                _ => self.region(member, viewer, replaces),
            })?;
        }
        Ok(())
    }

    /// Where the mask lies, if that can be read before this member runs.
    fn mask_known_before(&self, member: usize) -> Option<Origin> {
        let origin = self.work.mask_origin()?;
        let Origin::Temporary(mask) = origin else { return Some(origin) };
        let reads = &self.work.regions[self.sweep.members[member].region].reads;
        let is_read = reads.iter().any(|read| read.value == mask && read.subscripted == 0);
        let was_written = || self.sweep.members[..member].last().is_some_and(|last| last.begins.contains(&mask));
        let is_whole =
            || self.homes.values[mask].as_ref().is_some_and(|home| !home.is_local) && !self.sweep.finishes(mask);
        (is_read || was_written() || is_whole()).then_some(origin)
    }

    /// The parts of some stretches in which something really is visible.
    fn seen_in_the_mask(&self, whole: Viewer, mask: Origin, stretches: &[Stretch]) -> Stretches {
        let (Some(narrowing), mut seen) = (&self.sweep.narrowing, Stretches::new()) else { return stretches.into() };
        for stretch in stretches {
            let viewer = Viewer { stretch: Some(stretch), ..whole };
            let view = viewer.load(mask, false, &[]);
            // SAFETY: a region could read the mask here.
            let parts = unsafe { cpu::visible_parts(self.work, &view, &viewer.area(), narrowing.dim) };
            parts.into_iter().for_each(|part| stretch.part(part).append_to(&mut seen));
        }
        seen
    }

    /// Only a region that reads the mask can use a clear stretch, and one that makes it need not go there at all.
    fn stretches_of(&self, member: &Member, stretches: &[Stretch]) -> Stretches {
        let (region, mask) = (&self.work.regions[member.region], self.work.mask_origin());
        let is_packed =
            |value| self.sweep.narrowing.as_ref().is_some_and(|narrowing| narrowing.packed.contains(&value));
        if self.work.device != Device::Cpu {
            return joined(stretches);
        }
        let is_read_in_place = |value| {
            self.sweep
                .regions(self.work)
                .flat_map(|it| &it.reads)
                .all(|read| read.value != value || read.subscripted == 0)
        };
        let is_mask = |value| mask == Some(Origin::Temporary(value)) && is_packed(value) && is_read_in_place(value);
        if region.writes.iter().all(|write| is_mask(write.value)) {
            return stretches.iter().filter(|stretch| !stretch.is_clear).cloned().collect();
        }
        if region.region.loads.iter().any(|load| mask == Some(load.from)) {
            stretches.into()
        } else {
            joined(stretches)
        }
    }

    /// Whether a member is a product that writes all of a local at once, which then needs no clearing.
    fn is_only_term(&self, member: &Member, narrowed: Option<usize>) -> bool {
        let region = &self.work.regions[member.region];
        let is_packed = |dim: usize| {
            let packed = self.sweep.narrowing.iter().flat_map(|narrowing| &narrowing.packed);
            region.writes[0].direct >> dim & 1 == 1 && packed.into_iter().any(|&local| local == region.writes[0].value)
        };
        region.is_product()
            && !region.is_idle
            && !member.begins.is_empty()
            && self.work.elements(region.dims) > 0
            && region.writes[0].direct & !region.dims == 0
            && narrowed.is_none_or(is_packed)
    }

    /// Starts the part of a value that lies in the block along `owned`, unless every place of it will be replaced.
    fn clear(&self, value: usize, viewer: Viewer, owned: u64) -> Result<()> {
        let own = &self.work.values[value];
        let Some(reduction) = own.reduction.or(own.has_gaps.then_some(Reduction::Sum)) else { return Ok(()) };
        let mut area = viewer.area();
        bits(own.dims & !owned).for_each(|dim| area[dim] = 0..self.work.launch.shape[dim]);
        let view = viewer.value(value, Use::Replace, &[]);
        let Some((shape, views)) = restricted(&area, own.dims, vec![view]) else { return Ok(()) };
        match self.work.device {
            #[cfg(feature = "cuda")]
            Device::Cuda(_) => super::gpu::fill(self.work, &shape, &views[0], reduction),
            _ => self.on_cpu(&shape, views, 1, |shape, views| {
                // SAFETY: tasks write apart.
                unsafe { cpu::fill(shape, &views[0], reduction) };
            }),
        }
    }

    fn region(&self, member: &Member, viewer: Viewer, replaces: bool) -> Result<()> {
        let needed @ Needed { region, dims, .. } = &self.work.regions[member.region];
        let loads = region.loads.iter().map(|load| viewer.load(load.from, load.whole, load.subscripts));
        let mut views: Vec<View> = loads.chain(region.stores.iter().map(|store| viewer.store(member, store))).collect();
        if replaces {
            views[2].usage = Use::Replace;
        }
        restricted(&viewer.area(), *dims, views).map_or(Ok(()), |(shape, views)| self.launch(needed, &shape, views))
    }

    fn launch(&self, needed: &Needed, shape: &[usize], views: Vec<View>) -> Result<()> {
        let (work, faults, region) = (self.work, self.faults, needed.region);
        match (work.device, region.method) {
            #[cfg(feature = "cuda")]
            (Device::Cuda(_), _) => super::gpu::run(work, region, shape, views),
            // SAFETY: tasks write apart.
            (_, Method::Product(code)) => self.on_cpu(shape, views, work.speed(needed), |shape, views| unsafe {
                cpu::multiply(code, work, region, shape, views, faults);
            }),
            // SAFETY: as above.
            (_, Method::Loop(code)) => self.on_cpu(shape, views, 1, |shape, views| unsafe {
                cpu::run(code, work, shape, views, faults);
            }),
            (_, Method::Scan { .. }) => unreachable!("a scan has steps as well"),
        }
    }

    /// Runs `body` here, or on pieces for all threads. It takes `speed` places to do one simple operation.
    fn on_cpu(
        &self,
        shape: &[usize],
        views: Vec<View>,
        speed: usize,
        body: impl Fn(&[usize], Vec<View>) + Sync,
    ) -> Result<()> {
        let pieces =
            if self.sweep.cut.spreads { shape.iter().product::<usize>() / speed / self.work.limits.task } else { 1 };
        // SAFETY: the views are those of one region, in one task.
        unsafe { cpu::spread(self.work, pieces, shape, views, &body) }
    }

    fn scan(&self, member: &Member, viewer: Viewer, reverse: bool) -> Result<()> {
        let (work, mut area) = (self.work, viewer.area());
        let Needed { region, dims, scanned, .. } = work.regions[member.region];
        let dim = scanned.trailing_zeros() as usize;
        let Some(last) = area[dim].clone().last() else { return Ok(()) };
        let (count, block) = (area[dim].len(), area[dim].start / self.sweep.cut.block[dim]);
        let carry = |block: Option<usize>, usage: Use| {
            let (home, block) = self.homes.carries[member.region].as_ref().zip(block)?;
            let mut place = Affine::new(block * home.strides[dim], &home.strides);
            place.steps[dim] = 0;
            Some(View::new(Backing::Memory(home.span), work.launch.compute, usage, place))
        };
        let earlier =
            if reverse { (last + 1 < work.launch.shape[dim]).then_some(block + 1) } else { block.checked_sub(1) };
        let [factors, terms, initial] = [0, 1, 2].map(|load| viewer.load(region.loads[load].from, false, &[]));
        let states = viewer.store(member, &region.stores[0]);
        let apart = [&factors, &terms, &states].map(|view| view.place.steps[dim] * if reverse { -1 } else { 1 });
        let mut views = vec![factors, terms, states, carry(earlier, Use::Read).unwrap_or(initial)];
        views.extend(carry(Some(block), Use::Replace));
        area[dim].start = if reverse { last } else { area[dim].start };
        let Some((lanes, views)) = restricted(&area, dims & !scanned, views) else { return Ok(()) };
        let steps = Steps { count, apart };
        match work.device {
            #[cfg(feature = "cuda")]
            Device::Cuda(_) => super::gpu::scan(work, &lanes, &views, steps),
            // SAFETY: tasks write apart, and so do the lanes of a scan.
            _ => unsafe {
                let pieces =
                    if self.sweep.cut.spreads { lanes.iter().product::<usize>() * count / work.limits.task } else { 1 };
                cpu::spread(work, pieces, &lanes, views, &|lanes, views| cpu::scan(lanes, views, steps))
            },
        }
    }
}

/// Visits each of some stretches or, if the block is not narrowed, all of it.
fn each_viewer(whole: Viewer, stretches: Option<Stretches>, mut visit: impl FnMut(Viewer) -> Result<()>) -> Result<()> {
    let Some(stretches) = stretches else { return visit(whole) };
    stretches.iter().try_for_each(|stretch| visit(Viewer { stretch: Some(stretch), ..whole }))
}

//! Cuts a sweep into tasks for the threads, and each task into blocks for the cache.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::plan::{Finished, Sweep};
use super::schedule::Origin;
use super::work::{Needed, Work, elements, strided_dims};
use crate::Device;
use crate::formula::Input;
use crate::layout::Dims;

/// Counts of elements, but for `tasks`.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// What a block should touch.
    pub(super) cache: usize,
    /// What the temporaries of one block may take, if another sweep can avoid more.
    pub(super) temporaries: usize,
    /// The least work that is worth a task.
    pub(super) task: usize,
    /// It must not depend on the number of threads, since each task has partial sums of its own.
    pub(super) tasks: usize,
    /// The shortest piece of the innermost dimension.
    line: usize,
    /// The shortest for a task, if there is another way. Threads that write nearer than this slow each other down.
    task_line: usize,
}

impl Limits {
    pub(super) fn of(work: &Work) -> Self {
        let cpu = Self { cache: 1 << 17, temporaries: 1 << 21, task: 1 << 15, tasks: 32, line: 64, task_line: 512 };
        let gpu = Self { cache: 1 << 23, temporaries: 1 << 23, task: 1 << 22, tasks: 1, line: 1024, task_line: 1024 };
        let limits = if work.device == Device::Cpu { cpu } else { gpu };
        let tiny = Self { cache: 6, temporaries: 6, task: 1, tasks: limits.tasks.min(4), line: 1, task_line: 1 };
        if work.has_tiny_blocks { tiny } else { limits }
    }
}

/// A range of positions along each dimension.
pub(super) type Area = SmallVec<[Range<usize>; 8]>;

#[derive(Clone)]
pub(super) struct Cut {
    /// For each dimension, the number of tasks among which it is divided.
    pub(super) parts: Dims,
    /// For each dimension, the most positions in one block.
    pub(super) block: Dims,
}

impl Cut {
    pub(super) fn none(work: &Work) -> Self {
        Self { parts: smallvec![1; work.launch.shape.len()], block: work.launch.shape.into() }
    }

    /// Cuts some of the `open` dimensions.
    pub(super) fn new(work: &Work, limits: Limits, open: u64, sweep: &Sweep) -> Self {
        let mut cut = Self::none(work);
        let order: Dims = work.order.iter().copied().filter(|dim| open >> dim & 1 == 1).collect();
        let least = |dim: usize| if work.order.last() == Some(&dim) { limits.line } else { 1 };
        cut.divide_among_tasks(work, limits, sweep, &order, least);
        let touched = touched(work, sweep, open);
        for &dim in &order {
            let extent = std::mem::replace(&mut cut.block[dim], 1);
            let having = touched.iter().filter(|&dims| dims >> dim & 1 == 1);
            let unit = having.fold(0_usize, |sum, &dims| sum.saturating_add(elements(&cut.block, dims)));
            let most = (limits.cache / unit.max(1)).max(least(dim));
            cut.block[dim] = if unit == 0 { extent } else { even(extent, most) };
        }
        cut
    }

    fn divide_among_tasks(
        &mut self,
        work: &Work,
        limits: Limits,
        sweep: &Sweep,
        order: &[usize],
        least: impl Fn(usize) -> usize,
    ) {
        let shape = work.launch.shape;
        let visits =
            sweep.members.iter().map(|member| work.elements(work.regions[member.region].dims)).max().unwrap_or(0);
        let wanted = (visits / limits.task).min(limits.tasks);
        let is_innermost = |dim: usize| work.order.last() == Some(&dim);
        for &dim in order {
            let least = if is_innermost(dim) { limits.task_line } else { 1 };
            self.parts[dim] = (shape[dim] / least).min(wanted / self.tasks()).max(1);
            while self.parts[dim] > 1 && self.partials(work, sweep) > (visits / 64).min(2 * limits.temporaries) {
                self.parts[dim] /= 2;
            }
        }
        // A second thread is worth far more than that.
        if self.tasks() == 1 && wanted > 1 {
            let halved = |&dim: &usize| {
                let mut halved = self.clone();
                halved.parts[dim] = 2;
                let partials = halved.partials(work, sweep);
                let cost = if is_innermost(dim) { partials.saturating_add(visits / 8) } else { partials };
                (shape[dim] >= 2 * least(dim) && partials <= 4 * limits.temporaries).then_some((cost, halved))
            };
            if let Some((_, cut)) = order.iter().filter_map(halved).min_by_key(|(cost, _)| *cost) {
                *self = cut;
            }
        }
        order.iter().for_each(|&dim| self.block[dim] = shape[dim].div_ceil(self.parts[dim]));
    }

    /// The elements of all copies that tasks need so as not to add into the same memory.
    fn partials(&self, work: &Work, sweep: &Sweep) -> usize {
        let copies = sweep.finished.iter().map(|it| (self.copies(it.owned) - 1).saturating_mul(work.size_of(it.value)));
        copies.fold(0, usize::saturating_add)
    }

    pub(super) fn tasks(&self) -> usize {
        self.parts.iter().product()
    }

    /// How many tasks write each element of a value that has these dimensions for its own.
    pub(super) fn copies(&self, owned: u64) -> usize {
        self.parts.iter().enumerate().filter(|(dim, _)| owned >> dim & 1 == 0).map(|(_, parts)| parts).product()
    }

    /// Which of those a task is.
    pub(super) fn copy_of(&self, task: usize, owned: u64) -> usize {
        let shared = self.places(task).enumerate().filter(|(dim, _)| owned >> dim & 1 == 0);
        shared.fold(0, |copy, (dim, place)| copy * self.parts[dim] + place)
    }

    /// Which part of each dimension a task has.
    fn places(&self, mut task: usize) -> impl Iterator<Item = usize> {
        self.parts.iter().map(move |&parts| {
            let place = task % parts;
            task /= parts;
            place
        })
    }

    pub(super) fn area_of(&self, task: usize, shape: &[usize]) -> Area {
        let range = |((place, &parts), &size): ((usize, &usize), &usize)| {
            let bound = |place: usize| size / parts * place + place.min(size % parts);
            bound(place)..bound(place + 1)
        };
        self.places(task).zip(&self.parts).zip(shape).map(range).collect()
    }

    /// Visits the blocks of a task's area, with the last of `order` changing fastest.
    pub(super) fn each_block<E>(
        &self,
        area: &mut Area,
        order: &[usize],
        visit: &mut impl FnMut(&Area) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some((&dim, inner)) = order.split_first() else { return visit(area) };
        let whole = area[dim].clone();
        for start in whole.clone().step_by(self.block[dim]) {
            area[dim] = start..whole.end.min(start + self.block[dim]);
            self.each_block(area, inner, visit)?;
        }
        area[dim] = whole;
        Ok(())
    }

    /// The dimensions that it really cuts.
    pub(super) fn dims(&self, work: &Work) -> u64 {
        work.order.iter().filter(|&&dim| self.block[dim] < work.launch.shape[dim]).fold(0, |dims, dim| dims | 1 << dim)
    }
}

/// The length of equal pieces that are no longer than `most`.
pub(super) fn even(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most.max(1)).max(1)).max(1)
}

/// The dimensions of all that should stay in cache for the length of a block.
fn touched(work: &Work, sweep: &Sweep, open: u64) -> Vec<u64> {
    let mut touched: Vec<u64> = sweep.locals.iter().map(|&local| work.values[local].dims).collect();
    let regions = || sweep.members.iter().map(|member| &work.regions[member.region]);
    if work.device != Device::Cpu {
        // There, what has subscripts may pass through memory.
        let has_subscripts = |it: &&Needed| {
            let stores = it.region.stores.iter().map(|store| store.subscripts);
            stores.chain(it.region.loads.iter().map(|load| load.subscripts)).any(|all| work.subscript_dims(all) != 0)
        };
        touched.extend(regions().filter(has_subscripts).map(|region| region.dims));
        return touched;
    }
    // A sum is cleared block by block, if no other block adds to that part of it.
    let is_cleared = |it: &&Finished| work.values[it.value].reduction.is_some() && open & !it.owned == 0;
    touched.extend(sweep.finished.iter().filter(is_cleared).map(|it| work.values[it.value].dims));
    for (number, input) in work.launch.inputs.iter().enumerate() {
        let reads_it = |region: &&Needed| {
            region.region.loads.iter().any(|load| matches!(load.from, Origin::Input(own) if own == number))
        };
        if let Input::Strided { strides, .. } = input
            && regions().filter(reads_it).count() > 1
        {
            touched.push(strided_dims(strides));
        }
    }
    touched
}

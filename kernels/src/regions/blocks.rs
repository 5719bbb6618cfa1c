//! Cuts a sweep into tasks for the threads, and each task into blocks for the cache.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::narrowing::Stretch;
use super::plan::{Finished, Sweep};
use super::products::{self, VECTOR};
use super::schedule::Origin;
use super::work::{Needed, Work, elements, strided_dims};
use crate::Device;
use crate::formula::Input;
use crate::layout::Dims;

/// With fewer tasks than this, a sweep that has products shares each of its regions among the threads instead.
const ENOUGH_TASKS: usize = 8;

/// A range of positions along each dimension.
pub(super) type Area = SmallVec<[Range<usize>; 8]>;

#[derive(Clone)]
pub(super) struct Cut {
    /// For each dimension, the number of tasks among which it is divided.
    pub(super) parts: Dims,
    /// For each dimension, the most positions in one block.
    pub(super) block: Dims,
    /// The dimensions along which tasks and blocks are whole vectors, if they are long.
    pub(super) aligned: u64,
    /// Whether there is one task, and the threads share each region of each block.
    pub(super) spreads: bool,
}

impl Cut {
    pub(super) fn none(shape: &[usize]) -> Self {
        Self { parts: smallvec![1; shape.len()], block: shape.into(), aligned: 0, spreads: false }
    }

    /// Cuts some of the `open` dimensions. Those that are `ordered` it does not divide among tasks.
    pub(super) fn new(work: &Work, open: u64, ordered: u64, sweep: &Sweep) -> Self {
        let cutter = Cutter::new(work, open, sweep);
        let whole = Self { aligned: cutter.aligned(), ..Self::none(work.launch.shape) };
        let cut = cutter.in_blocks(cutter.among_tasks(whole.clone(), ordered), work.limits.cache);
        let is_large = cutter.room(&cut.block) > work.limits.temporaries;
        if !cutter.has_products() || !is_large && cut.tasks() >= ENOUGH_TASKS.min(cutter.wanted_tasks()) {
            return cut;
        }
        let shared = cutter.in_blocks(Self { spreads: true, ..whole }, work.limits.shared_cache);
        if is_large || cutter.pieces(&shared.block) >= 2 * cut.tasks() { shared } else { cut }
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

    /// What pieces of this length along a dimension are a multiple of.
    fn unit(&self, dim: usize, len: usize) -> usize {
        if self.aligned >> dim & 1 == 1 && len >= 2 * VECTOR { VECTOR } else { 1 }
    }

    fn part(&self, dim: usize, place: usize, size: usize) -> Range<usize> {
        let (parts, unit) = (self.parts[dim], self.unit(dim, size / self.parts[dim]));
        let units = size.div_ceil(unit);
        let bound = |place: usize| ((units / parts * place + place.min(units % parts)) * unit).min(size);
        bound(place)..bound(place + 1)
    }

    pub(super) fn area_of(&self, task: usize, shape: &[usize]) -> Area {
        self.places(task).enumerate().map(|(dim, place)| self.part(dim, place, shape[dim])).collect()
    }

    /// Visits the blocks of a task's area, with the last of `order` changing fastest, and from the end along the
    /// dimensions in `backwards`. With each come the dimensions along which it is not the first.
    pub(super) fn each_block<E>(
        &self,
        area: &Area,
        order: &[usize],
        backwards: u64,
        mut visit: impl FnMut(&Area, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let counts: Dims = order.iter().map(|&dim| area[dim].len().div_ceil(self.block[dim])).collect();
        let mut block = area.clone();
        for mut number in 0..counts.iter().product() {
            let mut later = 0;
            for (&dim, &count) in order.iter().zip(&counts).rev() {
                let step = number % count;
                let place = if backwards >> dim & 1 == 1 { count - 1 - step } else { step };
                let start = area[dim].start + place * self.block[dim];
                block[dim] = start..area[dim].end.min(start + self.block[dim]);
                (number, later) = (number / count, later | u64::from(step > 0) << dim);
            }
            visit(&block, later)?;
        }
        Ok(())
    }

    /// The dimensions that it really cuts.
    pub(super) fn dims(&self, work: &Work) -> u64 {
        work.order.iter().filter(|&&dim| self.block[dim] < work.launch.shape[dim]).fold(0, |dims, dim| dims | 1 << dim)
    }

    /// The most positions that a packed local needs, in any block of a sweep that is narrowed.
    pub(super) fn widest_stretches(&self, work: &Work, sweep: &Sweep) -> Option<usize> {
        let (narrowing, mut widest) = (sweep.narrowing.as_ref()?, 0);
        let order: Dims = work.order.iter().copied().filter(|dim| work.masked >> dim & 1 == 1).collect();
        for task in (0..self.tasks()).filter(|&task| self.copy_of(task, work.masked) == 0) {
            let Ok(()) = self.each_block(&self.area_of(task, work.launch.shape), &order, 0, |block, _| {
                widest = widest.max(narrowing.stretches(work, block).last().map_or(0, Stretch::packed_end));
                Ok::<_, std::convert::Infallible>(())
            });
        }
        Some(widest)
    }
}

struct Cutter<'a> {
    work: &'a Work<'a>,
    sweep: &'a Sweep,
    /// The dimensions that may be cut, outermost first.
    order: Dims,
    /// For each dimension, the fewest positions in a block.
    least: Dims,
    /// The dimensions of all that should stay in cache for the length of a block.
    touched: Vec<u64>,
    /// The dimension that is narrowed and never cut, and about how many of its positions a block comes to.
    narrowed: Option<(usize, usize)>,
    /// The most positions in a block along the other dimensions of the mask.
    masked_rows: usize,
}

impl<'a> Cutter<'a> {
    fn new(work: &'a Work<'a>, open: u64, sweep: &'a Sweep) -> Self {
        let (limits, mut least) = (work.limits, products::least_extents(work, sweep));
        for &dim in &work.order {
            let line = if work.order.last() == Some(&dim) { limits.line } else { 1 };
            let is_in_no_tensor = |scan: &Needed| work.tensor_dims.iter().all(|dims| scan.dims & !dims != 0);
            let scans = sweep.regions(work).filter(|region| region.scanned >> dim & 1 == 1);
            let steps = scans.map(|scan| limits.steps << usize::from(is_in_no_tensor(scan)));
            least[dim] = steps.fold(least[dim].max(line), usize::max);
        }
        let order = work.order.iter().copied().filter(|dim| open >> dim & 1 == 1).collect();
        let (touched, masked_rows) = (touched(work, sweep, open), limits.rows);
        let mut cutter = Self { work, sweep, order, least, touched, narrowed: None, masked_rows };
        let is_packed = |dim: usize, packed: &[usize]| {
            sweep.locals.iter().all(|local| work.values[*local].dims >> dim & 1 == 0 || packed.contains(local))
        };
        if let Some(narrowing) =
            sweep.narrowing.as_ref().filter(|it| open >> it.dim & 1 == 0 && is_packed(it.dim, &it.packed))
        {
            let widest =
                |cutter: &Self| cutter.for_the_mask(Cut::none(work.launch.shape)).widest_stretches(work, sweep);
            cutter.masked_rows /= if widest(&cutter) <= Some(8 * limits.rows) { 2 } else { 1 };
            cutter.narrowed = widest(&cutter).map(|widest| (narrowing.dim, widest));
        }
        cutter
    }

    fn aligned(&self) -> u64 {
        let products = self.sweep.regions(self.work).filter(|region| region.is_product());
        products.fold(self.work.order.last().map_or(0, |dim| 1 << dim), |dims, product| dims | product.dims)
    }

    fn has_products(&self) -> bool {
        self.sweep.regions(self.work).any(Needed::is_product)
    }

    /// Among how many threads each of a block's larger regions could be shared.
    fn pieces(&self, block: &[usize]) -> usize {
        let weight = |region: &Needed| self.size(block, &[region.dims], 0) / self.work.speed(region);
        let weights: Vec<usize> = self.sweep.regions(self.work).map(weight).collect();
        let heaviest = weights.iter().copied().max().unwrap_or(0);
        weights.into_iter().filter(|&weight| weight >= heaviest / 16).min().unwrap_or(0) / self.work.limits.task
    }

    fn visits(&self) -> usize {
        self.sweep.regions(self.work).map(|region| self.work.weight(region)).max().unwrap_or(0)
    }

    fn wanted_tasks(&self) -> usize {
        (self.visits() / self.work.limits.task).min(self.work.limits.tasks)
    }

    fn among_tasks(&self, mut cut: Cut, ordered: u64) -> Cut {
        let (Work { limits, launch, .. }, visits, wanted) = (self.work, self.visits(), self.wanted_tasks());
        let is_innermost = |dim: usize| self.work.order.last() == Some(&dim);
        let order = || self.order.iter().copied().filter(|dim| ordered >> dim & 1 == 0);
        let worth = if self.has_products() { visits / 16 } else { visits / 64 };
        for dim in order() {
            let least = self.least[dim].max(if is_innermost(dim) { limits.task_line } else { 1 });
            cut.parts[dim] = (launch.shape[dim] / least).min(wanted / cut.tasks()).max(1);
            while cut.parts[dim] > 1 && self.partials(&cut) > worth.min(2 * limits.temporaries) {
                cut.parts[dim] /= 2;
            }
        }
        // A second thread is worth far more than that.
        if cut.tasks() == 1 && wanted > 1 {
            let halved = |dim: usize| {
                let mut halved = cut.clone();
                halved.parts[dim] = 2;
                let partials = self.partials(&halved);
                let cost = if is_innermost(dim) { partials.saturating_add(visits / 8) } else { partials };
                (launch.shape[dim] >= 2 * self.least[dim] && partials <= 4 * limits.temporaries)
                    .then_some((cost, halved))
            };
            if let Some((_, halved)) = order().filter_map(halved).min_by_key(|(cost, _)| *cost) {
                cut = halved;
            }
        }
        self.order.iter().for_each(|&dim| cut.block[dim] = cut.part(dim, 0, launch.shape[dim]).len());
        cut
    }

    /// The elements of all copies that tasks need so as not to add into the same memory.
    fn partials(&self, cut: &Cut) -> usize {
        let copies = |it: &Finished| (cut.copies(it.owned) - 1).saturating_mul(self.work.size_of(it.value));
        self.sweep.finished.iter().map(copies).fold(0, usize::saturating_add)
    }

    /// Shortens blocks along the mask, so that each sees less.
    fn for_the_mask(&self, mut cut: Cut) -> Cut {
        let others = self.sweep.narrowing.iter().flat_map(|narrowing| narrowing.others(self.work));
        for dim in others.filter(|dim| self.order.contains(dim)) {
            cut.block[dim] = cut.block[dim].min(self.masked_rows);
        }
        cut
    }

    /// Shortens the outer dimensions first, until a block touches no more than `cache` or has its least extents. Only
    /// a lack of memory takes it below those.
    fn in_blocks(&self, cut: Cut, cache: usize) -> Cut {
        let (mut cut, slots) = (self.for_the_mask(cut), self.sweep.slot_dims(self.work));
        for &dim in &self.order {
            self.shorten(&mut cut, dim, self.least[dim], &self.touched, cache);
        }
        for &dim in &self.order {
            let (room, most) = (self.room(&cut.block), self.work.limits.memory);
            let others = room.saturating_sub(self.size(&cut.block, &slots, 1 << dim));
            if room > most {
                self.shorten(&mut cut, dim, 1, &slots, most.saturating_sub(others).max(most / 2));
            }
        }
        cut
    }

    fn shorten(&self, cut: &mut Cut, dim: usize, least: usize, values: &[u64], room: usize) {
        let extent = std::mem::replace(&mut cut.block[dim], 1);
        let for_one = self.size(&cut.block, values, 1 << dim);
        let most = (room / for_one.max(1)).max(least);
        let unit = cut.unit(dim, most);
        let even = even(extent.div_ceil(unit), most / unit) * unit;
        cut.block[dim] = if for_one == 0 { extent } else { even.min(extent) };
    }

    /// The elements that a block has of those values that have all of `dims`.
    fn size(&self, block: &[usize], values: &[u64], dims: u64) -> usize {
        let mut block: Dims = block.into();
        self.narrowed.into_iter().for_each(|(dim, widest)| block[dim] = widest);
        let having = values.iter().filter(|&&own| dims & !own == 0);
        having.fold(0, |sum, &own| sum.saturating_add(elements(&block, own)))
    }

    /// The elements of a block's locals.
    fn room(&self, block: &[usize]) -> usize {
        self.size(block, &self.sweep.slot_dims(self.work), 0)
    }
}

/// The length of equal pieces that are no longer than `most`.
pub(super) fn even(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most.max(1)).max(1)).max(1)
}

fn touched(work: &Work, sweep: &Sweep, open: u64) -> Vec<u64> {
    let mut touched = sweep.slot_dims(work);
    let loops = || sweep.regions(work).filter(|region| !region.is_product());
    if work.device != Device::Cpu {
        // There, what has subscripts may pass through memory.
        let has_subscripts = |it: &&Needed| {
            let stores = it.region.stores.iter().map(|store| store.subscripts);
            stores.chain(it.region.loads.iter().map(|load| load.subscripts)).any(|all| work.subscript_dims(all) != 0)
        };
        touched.extend(loops().filter(has_subscripts).map(|region| region.dims));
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
            && loops().filter(reads_it).count() > 1
        {
            touched.push(strided_dims(strides));
        }
    }
    touched
}

//! Runs sweeps: finds memory for the values, deals the tasks out, and gives each region its views of each block.

use std::sync::{Mutex, PoisonError};

use smallvec::smallvec;

use super::blocks::Area;
use super::cpu::{self, Faults};
use super::plan::{Finished, Member, Sweep};
use super::schedule::{AxisBits, Check, Destination, Load, Origin, Position, Region, Store, Subscript};
use super::view::{Affine, Backing, Lookup, Pick, Span, Use, View, restricted};
use super::work::{Work, elements};
use crate::formula::{self, Input, Launch, Output, Reduction};
use crate::layout::Dims;
use crate::memory::{Account, Buffer};
use crate::{DType, Result, parallel};

/// Where a value lies.
#[derive(Clone)]
struct Home {
    span: Span,
    strides: Dims,
    /// Whether it holds only the current block.
    is_local: bool,
}

pub(super) fn run_all(work: &Work, sweeps: &[Sweep], outputs: &mut [Option<Output>]) -> Result<()> {
    let (shape, first_output) = (work.launch.shape, work.schedule.temporaries.len());
    let mut homes: Vec<Option<Home>> = vec![None; work.values.len()];
    let mut buffers: Vec<Option<Buffer>> = work.values.iter().map(|_| None).collect();
    let faults = Faults::default();
    for (number, sweep) in sweeps.iter().enumerate() {
        let finished = sweep.finished.iter().map(|finished| finished.value);
        let new: Vec<usize> = finished.filter(|&value| homes[value].is_none() && value != work.faults()).collect();
        for &value in &new {
            let own = &work.values[value];
            let output = value.checked_sub(first_output).and_then(|output| outputs[output].as_mut());
            let strides = output.as_ref().map_or_else(|| work.strides(own.dims, shape), |output| output.strides.into());
            let span = match output {
                // A sum of halves is gathered in f32, and rounded once.
                Some(output) if own.reduction.is_none() || output.dtype == own.dtype => {
                    Span::of_mut(output.buffer, output.dtype)
                }
                _ => Span::of_mut(buffers[value].insert(allocate(work, work.size_of(value), own.dtype)?), own.dtype),
            };
            homes[value] = Some(Home { span, strides, is_local: false });
        }
        Execution { work, sweep, homes: &homes, new: &new, faults: &faults }.all_tasks()?;
        let later = sweeps[number + 1..].iter().flat_map(|sweep| &sweep.members).map(|it| &work.regions[it.region]);
        let used: Vec<usize> =
            later.flat_map(|it| it.reads.iter().chain(&it.writes)).map(|access| access.value).collect();
        (0..first_output).filter(|value| !used.contains(value)).for_each(|value| buffers[value] = None);
    }
    faults.into_result()?;
    for ((output, buffer), value) in outputs.iter_mut().zip(&buffers[first_output..]).zip(&work.values[first_output..])
    {
        if let (Some(output), Some(buffer)) = (output, buffer) {
            round_into(output, buffer, value.dtype)?;
        }
    }
    Ok(())
}

fn allocate(work: &Work, len: usize, dtype: DType) -> Result<Buffer> {
    Buffer::on(work.device, len.saturating_mul(dtype.size()), Account::Activations)
}

fn round_into(output: &mut Output, sums: &Buffer, dtype: DType) -> Result<()> {
    let (shape, inputs) =
        (&[sums.len() / dtype.size()], &[Input::Strided { buffer: sums, dtype, offset: 0, strides: &[1] }]);
    let launch = Launch { shape, reduced: None, compute: dtype, scalars: &[], inputs, key: Default::default() };
    let output = Output { buffer: output.buffer, dtype: output.dtype, offset: 0, strides: &[1] };
    formula::run(&formula::COPY, &launch, &mut [Some(output)])
}

struct Execution<'a> {
    work: &'a Work<'a>,
    sweep: &'a Sweep,
    homes: &'a [Option<Home>],
    /// The values that no earlier sweep has written.
    new: &'a [usize],
    faults: &'a Faults,
}

impl Execution<'_> {
    fn all_tasks(&self) -> Result<()> {
        let (work, Sweep { locals, finished, cut, .. }) = (self.work, self.sweep);
        let room = |value: usize, len: usize| allocate(work, len, work.values[value].dtype);
        let span = |value: usize, buffer: &mut Buffer| Span::of_mut(buffer, work.values[value].dtype);
        let mut partials = Vec::new();
        for it in finished {
            let copies = (1..cut.copies(it.owned)).map(|_| room(it.value, work.size_of(it.value)));
            partials.push(copies.collect::<Result<Vec<_>>>()?);
        }
        let spans = |(it, copies): (&Finished, &mut Vec<Buffer>)| -> Vec<Span> {
            copies.iter_mut().map(|copy| span(it.value, copy)).collect()
        };
        let copies: Vec<Vec<Span>> = finished.iter().zip(&mut partials).map(spans).collect();
        let for_thread =
            |_| locals.iter().map(|&local| room(local, elements(&cut.block, work.values[local].dims))).collect();
        let mut scratch =
            (0..parallel::threads().min(cut.tasks())).map(for_thread).collect::<Result<Vec<Vec<Buffer>>>>()?;

        let failure = Mutex::new(Ok(()));
        parallel::for_each_with(usize::MAX, &mut scratch, 0..cut.tasks(), |buffers, task| {
            let mut homes = self.homes.to_vec();
            for (&local, buffer) in locals.iter().zip(buffers) {
                let strides = work.strides(work.values[local].dims, &cut.block);
                homes[local] = Some(Home { span: span(local, buffer), strides, is_local: true });
            }
            for (it, copies) in finished.iter().zip(&copies) {
                if let (Some(home), Some(copy)) = (&mut homes[it.value], cut.copy_of(task, it.owned).checked_sub(1)) {
                    home.span = copies[copy];
                }
            }
            if let Err(error) = (Execution { homes: &homes, ..*self }).task(task) {
                *failure.lock().unwrap_or_else(PoisonError::into_inner) = Err(error);
            }
        });
        for (it, copies) in finished.iter().zip(&copies).filter(|(_, copies)| !copies.is_empty()) {
            let reduction = work.values[it.value].reduction.expect("tasks share only what gathers terms");
            // SAFETY: the tasks have ended, and these are buffers of this call, each of its own.
            #[allow(unsafe_code)]
            unsafe {
                cpu::merge(self.home(it.value).span, copies, reduction);
            }
        }
        failure.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn task(&self, task: usize) -> Result<()> {
        let (work, cut) = (self.work, &self.sweep.cut);
        let own = cut.area_of(task, work.launch.shape);
        cut.each_block(&mut own.clone(), &work.order, &mut |block| {
            for it in &self.sweep.finished {
                let is_first = (0..own.len()).all(|dim| it.owned >> dim & 1 == 1 || block[dim].start == own[dim].start);
                if is_first && (self.new.contains(&it.value) || cut.copy_of(task, it.owned) > 0) {
                    self.clear(it.value, block, it.owned)?;
                }
            }
            self.sweep.locals.iter().try_for_each(|&local| self.clear(local, block, u64::MAX))?;
            self.sweep.members.iter().try_for_each(|member| self.region(member, block))
        })
    }

    /// Starts the part of a value that lies in the block along `owned`, if it gathers terms.
    fn clear(&self, value: usize, block: &Area, owned: u64) -> Result<()> {
        let Some(reduction) = self.work.values[value].reduction else { return Ok(()) };
        let extent = |(dim, &size): (usize, &usize)| if owned >> dim & 1 == 1 { block[dim].clone() } else { 0..size };
        let area: Area = self.work.launch.shape.iter().enumerate().map(extent).collect();
        let view = self.view_of(value, Use::Replace, &[], &area);
        let Some((shape, views)) = restricted(&area, self.work.values[value].dims, vec![view]) else { return Ok(()) };
        self.fill(&shape, &views[0], reduction)
    }

    fn region(&self, member: &Member, block: &Area) -> Result<()> {
        let needed = &self.work.regions[member.region];
        let loads = needed.region.loads.iter().map(|load| self.load(load, block));
        let stores = needed.region.stores.iter().map(|store| self.store(member, store, block));
        let Some((shape, views)) = restricted(block, needed.dims, loads.chain(stores).collect()) else { return Ok(()) };
        self.launch(needed.region, &shape, views)
    }

    // Tasks write apart: a local and a partial sum are one thread's, and of any other value the tasks that share its
    // memory have different positions along a dimension that it owns. What a sweep reads it does not write, but for
    // locals and a sweep of one block, and no region writes what it reads.
    #[allow(unsafe_code)]
    fn launch(&self, region: &Region, shape: &[usize], views: Vec<View>) -> Result<()> {
        match self.work.device {
            #[cfg(feature = "cuda")]
            crate::Device::Cuda(_) => super::gpu::run(self.work, region, shape, views),
            _ => {
                // SAFETY: as above.
                unsafe { cpu::run(region.code, self.work, shape, views, self.faults) };
                Ok(())
            }
        }
    }

    #[allow(unsafe_code)]
    fn fill(&self, shape: &[usize], view: &View, reduction: Reduction) -> Result<()> {
        match self.work.device {
            #[cfg(feature = "cuda")]
            crate::Device::Cuda(_) => super::gpu::fill(self.work, shape, view, reduction),
            _ => {
                // SAFETY: as for a launch.
                unsafe { cpu::fill(shape, view, reduction) };
                Ok(())
            }
        }
    }

    fn home(&self, value: usize) -> &Home {
        self.homes[value].as_ref().expect("a value is written before it is read")
    }

    fn load(&self, load: &Load, block: &Area) -> View {
        let launch = self.work.launch;
        let (backing, place) = match load.from {
            Origin::Temporary(temporary) => return self.view_of(temporary, Use::Read, load.subscripts, block),
            Origin::Input(input) => match &launch.inputs[input] {
                Input::Strided { buffer, dtype, offset, strides } => {
                    (Backing::Memory(Span::of(buffer, *dtype)), Affine::new(*offset, strides))
                }
                Input::Constant(value) => (Backing::Constant(*value), self.counter(0)),
                Input::InPlace(_) => unreachable!("a region may read any place, so nothing is overwritten"),
            },
            Origin::Position(axes) => (Backing::Counter, self.counter(axes)),
            Origin::Uniform(draw, axes) => (Backing::Draws(launch.key.of_draw(draw)), self.counter(axes)),
        };
        let view = View::new(backing, self.dtype(load.whole), Use::Read, place);
        self.subscripted(view, load.subscripts, block)
    }

    fn store(&self, member: &Member, store: &Store, block: &Area) -> View {
        let (work, value) = (self.work, self.work.value_of(store));
        let is_finished = member.finishes && self.sweep.finished.iter().any(|finished| finished.value == value);
        let (backing, place) = match store.to {
            _ if !is_finished && !self.sweep.locals.contains(&value) => (Backing::Nothing, self.counter(0)),
            Destination::Fault(check) => {
                let axes = if let Check::Position(axes, _) = check { axes } else { 0 };
                let all = work.regions[member.region].region.axes;
                (Backing::Fault(check, work.elements(work.dims(axes))), self.counter(all))
            }
            _ => {
                return self.view_of(
                    value,
                    work.values[value].reduction.map_or(Use::Replace, Use::Combine),
                    store.subscripts,
                    block,
                );
            }
        };
        View::new(backing, self.dtype(store.whole), store.combine.map_or(Use::Replace, Use::Combine), place)
    }

    fn dtype(&self, whole: bool) -> DType {
        if whole { DType::I64 } else { self.work.launch.compute }
    }

    fn view_of(&self, value: usize, usage: Use, subscripts: &[Subscript], block: &Area) -> View {
        let Home { span, strides, is_local } = self.home(value);
        let mut place = Affine::new(0, strides);
        if *is_local {
            place.start = -place.at(&block.iter().map(|range| range.start).collect::<Dims>());
        }
        let mut view = View::new(Backing::Memory(*span), self.work.values[value].dtype, usage, place);
        let shared = strides.iter().zip(&self.sweep.cut.parts).filter(|&(&stride, &parts)| stride > 0 && parts > 1);
        view.foreign_runs = shared.map(|(&stride, _)| stride).min().filter(|_| !is_local).unwrap_or(usize::MAX);
        self.subscripted(view, subscripts, block)
    }

    fn subscripted(&self, mut view: View, subscripts: &[Subscript], block: &Area) -> View {
        let work = self.work;
        for subscript in subscripts {
            let (number, lookup) = match subscript.position {
                Position::Table(table) => {
                    (self.view_of(table, Use::Read, &[], block).place, Lookup::Table(self.home(table).span))
                }
                Position::Linear { start, steps, wraps } => {
                    let mut number = Affine { start: work.coefficients[start], ..self.counter(0) };
                    for &(axes, step) in steps {
                        for (own, unit) in number.steps.iter_mut().zip(self.counter(axes).steps) {
                            *own = own.wrapping_add(unit.wrapping_mul(work.coefficients[step]));
                        }
                    }
                    (number, if wraps { Lookup::Wrapped } else { Lookup::Same })
                }
            };
            let dim = work.subscripted(std::slice::from_ref(subscript)).trailing_zeros() as usize;
            let stride = std::mem::take(&mut view.place.steps[dim]);
            view.picks.push(Pick { size: work.launch.shape[dim] as i64, stride, number, lookup });
        }
        view
    }

    /// Numbers the places along some axes in row-major order.
    fn counter(&self, axes: AxisBits) -> Affine {
        let (shape, dims) = (self.work.launch.shape, self.work.dims(axes));
        let (mut counter, mut step) = (Affine { start: 0, steps: smallvec![0; shape.len()] }, 1_i64);
        for dim in (0..shape.len()).rev().filter(|dim| dims >> dim & 1 == 1) {
            counter.steps[dim] = step;
            step = step.wrapping_mul(shape[dim] as i64);
        }
        counter
    }
}

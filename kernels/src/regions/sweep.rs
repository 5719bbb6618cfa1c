//! Runs sweeps: finds memory for the values, and deals the tasks out.

use std::sync::{Mutex, PoisonError};

use super::cpu::{self, Faults};
use super::homes::{Home, Homes};
use super::plan::{Finished, Sweep};
use super::products;
use super::task::Task;
use super::view::Span;
use super::work::{Work, bits, elements};
use crate::formula::{self, Input, Launch, Output};
use crate::layout::Dims;
use crate::memory::{Account, Buffer};
use crate::{DType, Result, parallel};

pub(super) fn run_all(work: &Work, sweeps: &[Sweep], outputs: &mut [Option<Output>]) -> Result<()> {
    let (shape, first_output) = (work.launch.shape, work.schedule.temporaries.len());
    let mut homes = Homes { work, values: vec![None; work.values.len()], carries: vec![None; work.regions.len()] };
    let mut buffers: Vec<Option<Buffer>> = work.values.iter().map(|_| None).collect();
    let mut carried: Vec<Option<Buffer>> = work.regions.iter().map(|_| None).collect();
    let faults = Faults::default();
    for (number, sweep) in sweeps.iter().enumerate() {
        let finished = sweep.finished.iter().map(|finished| finished.value);
        let new: Vec<usize> =
            finished.filter(|&value| homes.values[value].is_none() && value != work.faults()).collect();
        for &value in &new {
            let own = &work.values[value];
            let output = value.checked_sub(first_output).and_then(|output| outputs[output].as_mut());
            let strides = output.as_ref().map_or_else(
                || work.strides(own.dims, shape, layout_for(work, &sweeps[number..], value)),
                |it| it.strides.into(),
            );
            let span = match output {
                // A sum of halves is gathered in f32, and rounded once.
                Some(output) if own.reduction.is_none() || output.dtype == own.dtype => {
                    Span::of_mut(output.buffer, output.dtype)
                }
                _ => Span::of_mut(buffers[value].insert(allocate(work, work.size_of(value), own.dtype)?), own.dtype),
            };
            homes.values[value] = Some(Home { span, strides, is_local: false });
        }
        house_carries(sweep, &mut homes, &mut carried)?;
        run_tasks(sweep, &homes, &new, &faults)?;
        let later = sweeps[number + 1..].iter().flat_map(|sweep| sweep.regions(work));
        let used: Vec<usize> =
            later.flat_map(|it| it.reads.iter().chain(&it.writes)).map(|access| access.value).collect();
        for value in (0..first_output).filter(|value| !used.contains(value)) {
            (buffers[value], homes.values[value]) = (None, None);
        }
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

/// A temporary that is kept whole lies as the result of a product does, if it is to meet that element by element.
fn layout_for<'a>(work: &'a Work, sweeps: &'a [Sweep], value: usize) -> &'a [usize] {
    let reads_it = |sweep: &&Sweep| sweep.regions(work).flat_map(|it| &it.reads).any(|read| read.value == value);
    let suits = |sweep: &&Sweep| {
        sweep.regions(work).any(|it| {
            products::has_local_result(sweep, it) && products::spans_both_sides(work, it, work.values[value].dims)
        })
    };
    sweeps.iter().filter(reads_it).find(suits).map_or(&work.order, |sweep| &sweep.layout)
}

pub(super) fn allocate(work: &Work, len: usize, dtype: DType) -> Result<Buffer> {
    Buffer::on(work.device, len.saturating_mul(dtype.size()), Account::Activations)
}

fn round_into(output: &mut Output, sums: &Buffer, dtype: DType) -> Result<()> {
    let (shape, inputs) =
        (&[sums.len() / dtype.size()], &[Input::Strided { buffer: sums, dtype, offset: 0, strides: &[1] }]);
    let launch = Launch { shape, reduced: None, compute: dtype, scalars: &[], inputs, key: Default::default() };
    let output = Output { buffer: output.buffer, dtype: output.dtype, offset: 0, strides: &[1] };
    formula::run(&formula::COPY, &launch, &mut [Some(output)])
}

/// Gives each scan that the sweep is the first to cut a place for its state at every seam.
fn house_carries(sweep: &Sweep, homes: &mut Homes, buffers: &mut [Option<Buffer>]) -> Result<()> {
    let work = homes.work;
    for member in &sweep.members {
        let scan = &work.regions[member.region];
        let Some(dim) = bits(scan.scanned & sweep.cut.dims(work)).next() else { continue };
        if homes.carries[member.region].is_none() {
            let mut sizes: Dims = work.launch.shape.into();
            sizes[dim] = sizes[dim].div_ceil(sweep.cut.block[dim]);
            let buffer =
                buffers[member.region].insert(allocate(work, elements(&sizes, scan.dims), work.launch.compute)?);
            let (span, strides) =
                (Span::of_mut(buffer, work.launch.compute), work.strides(scan.dims, &sizes, &work.order));
            homes.carries[member.region] = Some(Home { span, strides, is_local: false });
        }
    }
    Ok(())
}

/// `new` has the values that no earlier sweep has written.
fn run_tasks(sweep: &Sweep, homes: &Homes, new: &[usize], faults: &Faults) -> Result<()> {
    let (work, Sweep { locals, finished, cut, .. }) = (homes.work, sweep);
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

    let widest = cut.widest_stretches(work, sweep);
    let sizes_of = |local: usize| {
        let mut sizes = cut.block.clone();
        if let Some((narrowing, widest)) = sweep.narrowing.as_ref().filter(|it| it.packed.contains(&local)).zip(widest)
        {
            sizes[narrowing.dim] = widest;
        }
        sizes
    };
    let for_slot = |slot: usize| {
        let tenants = locals.iter().zip(&sweep.slots).filter(|(_, own)| **own == slot);
        let lens = tenants.map(|(&local, _)| elements(&sizes_of(local), work.values[local].dims));
        room(locals[slot], lens.max().unwrap_or(0))
    };
    let for_thread = |_| (0..locals.len()).map(for_slot).collect();
    let mut scratch =
        (0..parallel::threads().min(cut.tasks())).map(for_thread).collect::<Result<Vec<Vec<Buffer>>>>()?;

    let failure = Mutex::new(Ok(()));
    // Under a causal mask the last tasks are the longest, and those should start first.
    let tasks = (0..cut.tasks()).map(|task| if widest.is_some() { cut.tasks() - 1 - task } else { task });
    parallel::for_each_with(usize::MAX, &mut scratch, tasks, |buffers, task| {
        let mut homes = homes.clone();
        let slots: Vec<Span> = locals.iter().zip(buffers).map(|(&local, buffer)| span(local, buffer)).collect();
        for (&local, &slot) in locals.iter().zip(&sweep.slots) {
            let strides = work.strides(work.values[local].dims, &sizes_of(local), &sweep.layout);
            homes.values[local] = Some(Home { span: slots[slot], strides, is_local: true });
        }
        for (it, copies) in finished.iter().zip(&copies) {
            if let (Some(home), Some(copy)) = (&mut homes.values[it.value], cut.copy_of(task, it.owned).checked_sub(1))
            {
                home.span = copies[copy];
            }
        }
        if let Err(error) = (Task { work, sweep, homes: &homes, faults }).run(task, new) {
            *failure.lock().unwrap_or_else(PoisonError::into_inner) = Err(error);
        }
    });
    for (it, copies) in finished.iter().zip(&copies).filter(|(_, copies)| !copies.is_empty()) {
        let reduction = work.values[it.value].reduction.expect("tasks share only what gathers terms");
        // SAFETY: the tasks have ended, and these are buffers of this call, each of its own.
        #[allow(unsafe_code)]
        unsafe {
            cpu::merge(homes.of(it.value).span, copies, reduction);
        }
    }
    failure.into_inner().unwrap_or_else(PoisonError::into_inner)
}

//! Runs a program: sets up its operands, deals out the tasks, and finishes the sums.

use super::fold::{Compute, with_compute};
use super::grid::{Grid, Shared};
use super::job::{Job, Target};
use super::operands::{Input, Launch, Output};
use super::program::{Level, Program, Reduction, Sink};
use super::route::{self, Choice};
use super::stage::{RowValues, run_rows, run_share};
use super::tiling::{Axes, Blocks, Tiling, chunks};
use super::{COPY, Forced, direct, forced, soundness};
use crate::dtype::convert;
use crate::layout::contiguous_strides;
use crate::memory::{Account, Buffer};
use crate::{DType, Few, Result, parallel, with_stored};

/// Runs `program` on the device of its operands, skipping the stages that only an absent output needs.
///
/// # Panics
/// If the operands do not fit the program or their buffers.
pub fn run(program: &Program, launch: &Launch, outputs: &mut [Option<Output>]) -> Result<()> {
    // There may be no end of empty rows.
    if launch.shape.contains(&0) && outputs.iter().flatten().all(|output| output.buffer.is_empty()) {
        return Ok(());
    }
    let is_wanted = |sink| match sink {
        Sink::Output(output) => outputs[output].is_some(),
        other => matches!(other, Sink::Fault(_)),
    };
    let mut stages = Few::new();
    program.needed_stages(launch.compute, is_wanted, &mut stages);
    match &route::choose(program, &stages, launch, outputs) {
        Choice::Direct => {
            with_compute!(launch.compute, T => direct::run::<T>(&program.stages[stages[0]], launch, outputs));
            Ok(())
        }
        choice => run_checked((program, &stages), launch, choice, outputs),
    }
}

/// The routes that are not safe code alone. Out of line, so that a direct launch does not pay for their stack.
#[inline(never)]
fn run_checked(
    (program, stages): (&Program, &[usize]),
    launch: &Launch,
    choice: &Choice,
    outputs: &mut [Option<Output>],
) -> Result<()> {
    soundness::check(program, launch, outputs);
    match *choice {
        Choice::Direct => unreachable!("it needs no check"),
        Choice::Nothing => Ok(()),
        Choice::ThroughCopy { input } => run_with_copy(program, launch, outputs, input),
        Choice::Tiles { ref axes, ref grids, blocks } => {
            with_compute!(launch.compute, T => run_tiles::<T>((program, stages), launch, (axes, grids, blocks), outputs))
        }
        #[cfg(feature = "cuda")]
        Choice::Gpu(device) => super::gpu::run(device, program, launch, outputs),
        #[cfg(not(feature = "cuda"))]
        Choice::Gpu(device) => crate::cuda::gpu(device).map(drop),
    }
}

fn run_tiles<T: Compute>(
    (program, stages): (&Program, &[usize]),
    launch: &Launch,
    (axes, grids, blocks): (&Axes, &[Grid], Blocks),
    outputs: &mut [Option<Output>],
) -> Result<()> {
    let (targets, mut sums) = targets(program, axes, outputs);
    let summed: usize = sums.iter().map(|sum| sum.bytes.len() / sum.dtype.size()).sum();
    let tiling = Tiling::new(axes, launch.reduced.is_some(), blocks, summed);
    let job = Job::<T>::new((program, stages), launch, (axes, &tiling), (grids, &targets), summed);

    let mut partials = Buffer::zeroed((tiling.tasks * summed).saturating_mul(8), Account::Activations)?;
    let partials = partials.as_mut_slice::<T::Total>();
    if tiling.shares_blocks {
        share_each_block(&job, partials)?;
    } else {
        parallel::for_each(axes.rows * axes.cols.max(1), split(partials, tiling.tasks), |(task, partials)| {
            run_rows(&job, tiling.share(task, axes.rows, tiling.block_rows), partials);
        });
    }
    finish_sums::<T>(partials, summed, &mut sums);
    job.into_result()
}

/// Runs the program on a contiguous copy of one input.
fn run_with_copy(program: &Program, launch: &Launch, outputs: &mut [Option<Output>], input: usize) -> Result<()> {
    let (dtype, strides) = (launch.compute, contiguous_strides(launch.shape));
    let mut buffer = Buffer::new(launch.shape.iter().product::<usize>() * dtype.size(), Account::Activations)?;
    let copy = Output { buffer: &mut buffer, dtype, offset: 0, strides: &strides };
    let alone = Launch { reduced: None, inputs: &launch.inputs[input..=input], ..*launch };
    Forced { route: None, ..forced() }.scope(|| run(&COPY, &alone, &mut [Some(copy)]))?;
    let mut inputs = launch.inputs.to_vec();
    inputs[input] = Input::Strided { buffer: &buffer, dtype, offset: 0, strides: &strides };
    run(program, &Launch { inputs: &inputs, ..*launch }, outputs)
}

/// Runs one stage of one block at a time, with the columns dealt out among the tasks.
fn share_each_block<T: Compute>(job: &Job<T>, partials: &mut [T::Total]) -> Result<()> {
    let (axes, tiling) = (job.axes, job.tiling);
    let mut totals = Buffer::new(tiling.tasks * job.row_storage() * 8, Account::Activations)?;
    let totals = totals.as_mut_slice::<T::Total>();
    let (mut numbers, mut wholes) = (vec![T::default(); job.row_storage()], vec![0; job.whole_storage()]);
    let mut row_values = RowValues { numbers: &mut numbers, wholes: &mut wholes };
    for rows in chunks(0..axes.rows, tiling.block_rows) {
        for duty in &job.duties {
            let tasks = if duty.stage.level == Level::Row { 1 } else { tiling.tasks };
            let shares = split(partials, tiling.tasks).zip(split(totals, tiling.tasks)).take(tasks);
            parallel::for_each(usize::MAX, shares, |((task, partials), (_, totals))| {
                let cols = tiling.share(task, axes.cols, tiling.tile_cols);
                run_share((job, duty), [rows.clone(), cols], &row_values, totals, partials);
            });
            let (first, others) = totals.split_at_mut(job.row_storage());
            for result in job.row_results(duty.stage, rows.len()) {
                for other in others.chunks(job.row_storage()).take(tasks - 1) {
                    result.combine(first, other);
                }
                row_values.settle(&result, first);
            }
        }
    }
    Ok(())
}

/// Equal numbered parts, which may be empty.
fn split<T: Send>(mut rest: &mut [T], parts: usize) -> impl Iterator<Item = (usize, &mut [T])> + Send {
    let len = rest.len() / parts;
    (0..parts).map(move |part| (part, rest.split_off_mut(..len).unwrap_or_default()))
}

/// An output that is written only at the end, from the tasks' partial sums.
struct Sum<'a> {
    bytes: &'a mut [u8],
    dtype: DType,
}

fn targets<'a>(program: &Program, axes: &Axes, outputs: &'a mut [Option<Output>]) -> (Few<Target<'a>>, Few<Sum<'a>>) {
    let (mut targets, mut sums, mut summed) = (Few::new(), Few::new(), 0);
    for (index, output) in outputs.iter_mut().enumerate() {
        let Some(Output { buffer, dtype, offset, strides }) = output else {
            targets.push(Target::Unwanted);
            continue;
        };
        let bytes = buffer.as_mut_slice::<u8>();
        let writes_it = |stage: &super::Stage| stage.writes.iter().any(|write| write.sink() == Sink::Output(index));
        let per_element = program.stages.iter().any(|stage| stage.level == Level::Element && writes_it(stage));
        if axes.extents(strides, per_element).any(|(size, stride)| size != 1 && stride == 0) {
            targets.push(Target::Summed(axes.grid(summed, strides)));
            summed += bytes.len() / dtype.size();
            sums.push(Sum { bytes, dtype: *dtype });
        } else {
            targets.push(Target::Stored {
                memory: Shared::new(bytes),
                dtype: *dtype,
                grid: axes.grid(*offset, strides),
            });
        }
    }
    (targets, sums)
}

fn finish_sums<T: Compute>(partials: &mut [T::Total], summed: usize, sums: &mut [Sum]) {
    let (totals, others) = partials.split_at_mut(summed);
    for other in others.chunks(summed.max(1)) {
        Reduction::Sum.combine_each(totals.iter_mut(), other);
    }
    let mut totals = &*totals;
    for sum in sums.iter_mut().filter(|sum| !sum.bytes.is_empty()) {
        let own = totals.split_off(..sum.bytes.len() / sum.dtype.size()).unwrap_or_default();
        with_stored!(sum.dtype, S => convert::<_, S>(own, bytemuck::cast_slice_mut(sum.bytes)));
    }
}

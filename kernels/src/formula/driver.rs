//! Runs a program: sets up its operands, deals out the tasks, and finishes the sums.

use smallvec::SmallVec;

use super::fold::Compute;
use super::grid::{Grid, Shared};
use super::job::{Job, Target};
use super::operands::{Input, Launch, Output};
use super::program::{Fault, Level, Program, Read, Reduction, RowRead, Sink, Stage};
use super::stage::{run_rows, run_share};
use super::tiling::{Axes, TASK, Tiling, chunks};
use super::{COPY, direct, soundness};
use crate::dtype::convert;
use crate::layout::contiguous_strides;
use crate::memory::{Account, Buffer};
use crate::{DType, Device, Result, cuda, parallel, with_stored};

/// Runs `program` on the device of its operands, skipping the stages that only an absent output needs.
///
/// # Panics
/// If the operands do not fit the program or their buffers.
pub fn run(program: &Program, launch: &Launch, outputs: &mut [Option<Output>]) -> Result<()> {
    // There may be no end of empty rows.
    if launch.shape.contains(&0) && outputs.iter().flatten().all(|output| output.buffer.is_empty()) {
        return Ok(());
    }
    soundness::check(program, launch, outputs);
    if let Some(device @ Device::Cuda(_)) = outputs.iter().flatten().next().map(|output| output.buffer.device()) {
        return cuda::gpu(device)?.run(program, launch, outputs);
    }
    match launch.compute {
        DType::F64 => run_as::<f64>(program, launch, outputs),
        DType::I64 => run_as::<i64>(program, launch, outputs),
        _ => run_as::<f32>(program, launch, outputs),
    }
}

fn run_as<T: Compute>(program: &Program, launch: &Launch, outputs: &mut [Option<Output>]) -> Result<()> {
    let scalars: SmallVec<[T; 8]> = launch.scalars.iter().map(|scalar| scalar.cast()).collect();
    let stages = needed_stages::<T>(program, outputs);
    if direct::try_run(&stages, launch, &scalars, outputs) {
        return Ok(());
    }
    let axes = Axes::new(launch, outputs);
    if let Some(input) = crosswise_input(&stages, launch, &axes, outputs) {
        return run_with_copy::<T>(program, launch, outputs, input);
    }
    let (targets, mut sums) = targets(&stages, &axes, outputs);
    let summed: usize = sums.iter().map(|sum| sum.bytes.len() / sum.dtype.size()).sum();
    let grids: SmallVec<[Grid; 4]> = (launch.inputs.iter())
        .map(|input| match input {
            Input::Strided { offset, strides, .. } => axes.grid(*offset, strides),
            Input::Constant(_) => Grid::default(),
            Input::InPlace(output) => targets[*output].grid().clone(),
        })
        .collect();
    let tiling = Tiling::new(&axes, launch.reduced.is_some(), grids.iter(), summed);
    let job = Job::new((program, &stages), (launch, &scalars), (&axes, &tiling), (&grids, &targets), summed);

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

/// A large input whose rows lie across those of an output, in a program that would turn it once for every stage.
fn crosswise_input(stages: &[&Stage], launch: &Launch, axes: &Axes, outputs: &[Option<Output>]) -> Option<usize> {
    if stages.len() < 2 || axes.cols < 32 || axes.rows * axes.cols < 2 * TASK {
        return None;
    }
    let dense = |strides: &[usize]| axes.grid(0, strides).cols.is_dense();
    let natural = contiguous_strides(launch.shape);
    outputs.iter().flatten().find(|output| output.strides == natural && dense(&natural))?;
    launch.inputs.iter().position(
        |input| matches!(input, Input::Strided { strides, .. } if axes.grid(0, strides).runs_along_rows(axes.rows)),
    )
}

/// Runs the program on a contiguous copy of one input.
fn run_with_copy<T: Compute>(
    program: &Program,
    launch: &Launch,
    outputs: &mut [Option<Output>],
    input: usize,
) -> Result<()> {
    let (dtype, strides) = (T::DTYPE, contiguous_strides(launch.shape));
    let mut buffer = Buffer::new(launch.shape.iter().product::<usize>() * dtype.size(), Account::Activations)?;
    let copy = Output { buffer: &mut buffer, dtype, offset: 0, strides: strides.clone() };
    run_as::<T>(&COPY, &Launch { reduced: None, inputs: &launch.inputs[input..=input], ..*launch }, &mut [Some(copy)])?;
    let mut inputs = launch.inputs.to_vec();
    inputs[input] = Input::Strided { buffer: &buffer, dtype, offset: 0, strides };
    run_as::<T>(program, &Launch { inputs: &inputs, ..*launch }, outputs)
}

/// Runs one stage of one block at a time, with the columns dealt out among the tasks.
fn share_each_block<T: Compute>(job: &Job<T>, partials: &mut [T::Total]) -> Result<()> {
    let (axes, tiling) = (job.axes, job.tiling);
    let mut totals = Buffer::new(tiling.tasks * job.row_storage() * 8, Account::Activations)?;
    let totals = totals.as_mut_slice::<T::Total>();
    let mut row_values = vec![T::default(); job.row_storage()];
    for rows in chunks(0..axes.rows, tiling.block_rows) {
        for step in &job.steps {
            let tasks = if step.stage.level == Level::Row { 1 } else { tiling.tasks };
            let shares = split(partials, tiling.tasks).zip(split(totals, tiling.tasks)).take(tasks);
            parallel::for_each(usize::MAX, shares, |((task, partials), (_, totals))| {
                let cols = tiling.share(task, axes.cols, tiling.tile_cols);
                run_share((job, step), [rows.clone(), cols], &row_values, totals, partials);
            });
            let (first, others) = totals.split_at_mut(job.row_storage());
            for (reduction, range) in job.row_results(step.stage, rows.len()) {
                for other in others.chunks(job.row_storage()).take(tasks - 1) {
                    reduction.combine_each(first[range.clone()].iter_mut(), &other[range.clone()]);
                }
                convert(&first[range.clone()], &mut row_values[range]);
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

fn needed_stages<T: Compute>(program: &Program, outputs: &[Option<Output>]) -> SmallVec<[&'static Stage; 6]> {
    let mut read = SmallVec::<[Read; 16]>::new();
    let mut stages = SmallVec::new();
    for stage in program.stages.iter().rev() {
        let needed = stage.writes.iter().any(|write| match write.sink() {
            Sink::Output(output) => outputs[output].is_some(),
            Sink::Row(value) | Sink::Reduce(_, value) => read.contains(&Read::Row(value)),
            Sink::Fault(fault) => fault != Fault::Division || T::DTYPE == DType::I64,
        });
        if needed {
            read.extend_from_slice(stage.reads);
            for operand in stage.code.and_then(|code| code.by_row).map_or(&[][..], |by_row| by_row.reads) {
                if let RowRead::Terms(value) = *operand {
                    read.push(Read::Row(value));
                }
            }
            stages.push(stage);
        }
    }
    stages.reverse();
    stages
}

/// An output that is written only at the end, from the tasks' partial sums.
struct Sum<'a> {
    bytes: &'a mut [u8],
    dtype: DType,
}

fn targets<'a>(
    stages: &[&Stage],
    axes: &Axes,
    outputs: &'a mut [Option<Output>],
) -> (SmallVec<[Target<'a>; 3]>, SmallVec<[Sum<'a>; 3]>) {
    let (mut targets, mut sums, mut summed) = (SmallVec::new(), SmallVec::new(), 0);
    for (index, output) in outputs.iter_mut().enumerate() {
        let Some(Output { buffer, dtype, offset, strides }) = output else {
            targets.push(Target::Unwanted);
            continue;
        };
        let bytes = buffer.as_mut_slice::<u8>();
        let writes_it = |stage: &Stage| stage.writes.iter().any(|write| write.sink() == Sink::Output(index));
        let per_element = stages.iter().any(|stage| stage.level == Level::Element && writes_it(stage));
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

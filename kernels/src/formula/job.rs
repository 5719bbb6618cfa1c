//! What all tasks of a launch share, worked out once so that little is left to decide for each tile.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;

use super::fold::Compute;
use super::grid::{Grid, Shared, Window};
use super::operands::{Input, Launch};
use super::program::{Fault, Level, Program, Read, Reduction, RowRead, Sink, Stage, TileFn, Wholes};
use super::streaming::{self, Upcoming};
use super::tiling::{Axes, Tiling};
use crate::layout::contiguous_strides;
use crate::{DType, Error, Result};

/// One for each operand of a loop, with no allocation in the common case.
pub(super) type PerOperand<T> = SmallVec<[T; 8]>;

/// The most elements of one block that a thread keeps from one stage for another.
const MAX_KEPT: usize = 1 << 17;
/// The most partial sums that a thread first gathers in the type that it computes in.
const MAX_RECENT: usize = 1 << 14;
/// The rows that it gathers there, which are few enough to lose no accuracy.
pub(super) const RECENT_ROWS: usize = 128;

/// Where the results for an output go.
pub(super) enum Target<'a> {
    Unwanted,
    /// Straight into its buffer. No two elements have the same position in `grid`.
    Stored {
        memory: Shared<'a>,
        dtype: DType,
        grid: Grid,
    },
    /// Into the task's partial sums.
    Summed(Grid),
}

/// A row value that a stage makes.
pub(super) struct RowResult {
    pub(super) reduction: Reduction,
    /// Where it lies in a block's storage.
    pub(super) range: Range<usize>,
    pub(super) is_whole: bool,
}

// Every total has eight bytes, so that of a whole number lies there as its bits.
impl RowResult {
    pub(super) fn start<U: Compute>(&self, totals: &mut [U]) {
        let totals = &mut totals[self.range.clone()];
        match self.is_whole {
            true => bytemuck::cast_slice_mut::<U, i64>(totals).fill(self.reduction.identity()),
            false => totals.fill(self.reduction.identity()),
        }
    }

    pub(super) fn combine<U: Compute>(&self, totals: &mut [U], others: &[U]) {
        let (totals, others) = (&mut totals[self.range.clone()], &others[self.range.clone()]);
        if self.is_whole {
            let totals = bytemuck::cast_slice_mut::<U, i64>(totals);
            self.reduction.combine_each(totals.iter_mut(), bytemuck::cast_slice::<U, i64>(others));
        } else {
            self.reduction.combine_each(totals.iter_mut(), others);
        }
    }
}

/// A stage, as this launch runs it.
pub(super) struct Duty<'a, T> {
    pub(super) stage: &'a Stage,
    pub(super) code: Option<TileFn<T>>,
    /// Whether that code sums each row itself.
    pub(super) sums: bool,
    /// Whether that code is given a [`Streaming`](streaming::Streaming).
    pub(super) streams: bool,
    /// Whether that code is flat, and fetches the halves that come next.
    pub(super) fetches: bool,
    /// In the order of their slots.
    pub(super) feeds: SmallVec<[Feed<'a, T>; 6]>,
}

/// One operand of a duty.
pub(super) struct Feed<'a, T> {
    pub(super) read: RowRead,
    /// Its place among the loop's reads.
    pub(super) position: usize,
    /// The tile of scratch that it has in every duty, so that what is loaded once stays.
    pub(super) slot: usize,
    /// The buffer of an input that needs no conversion.
    pub(super) memory: Option<&'a [T]>,
    pub(super) is_whole: bool,
}

pub(super) struct Job<'a, T> {
    pub(super) axes: &'a Axes<'a>,
    pub(super) tiling: &'a Tiling,
    pub(super) launch: &'a Launch<'a>,
    pub(super) wholes: &'a Wholes,
    /// How many `T`s each element of a tile has room for, which is more than one where it may be a whole number.
    pub(super) width: usize,
    pub(super) targets: &'a [Target<'a>],
    pub(super) duties: SmallVec<[Duty<'a, T>; 1]>,
    pub(super) by_row: Grid,
    pub(super) slots: usize,
    /// The row values whose terms a later duty reads.
    pub(super) kept: SmallVec<[usize; 2]>,
    /// The length of a thread's recent sums: that of the partial sums, or zero.
    pub(super) recent_len: usize,
    row_values: usize,
    inputs: &'a [Grid],
    /// Each element's place in the random stream.
    draws: Grid,
    by_col: Grid,
    /// The fault in the earliest row, so that the error does not depend on timing.
    fault: Mutex<Option<(usize, Error)>>,
}

impl<'a, T: Compute> Job<'a, T> {
    /// `summed` is how many partial sums each task has.
    pub(super) fn new(
        (program, stages): (&'a Program, &[usize]),
        launch: &'a Launch,
        (axes, tiling): (&'a Axes, &'a Tiling),
        (inputs, targets): (&'a [Grid], &'a [Target]),
        summed: usize,
    ) -> Self {
        let whole_rows = !tiling.transposed && !tiling.shares_blocks;
        let streams = streaming::pays(axes.rows * axes.cols, launch.inputs);
        let (mut distinct, mut kept, mut duties) = (PerOperand::new(), SmallVec::new(), SmallVec::new());
        let repeats = |read| match read {
            Read::Input(input) => inputs[input].rows.is_constant(),
            other => matches!(other, Read::Index | Read::WholeIndex),
        };
        let has_halves = launch.inputs.iter().any(|it| matches!(it, Input::Strided { dtype, .. } if dtype.size() == 2));
        let mut has_wholes = false;
        for stage in stages.iter().map(|&stage| &program.stages[stage]) {
            let code = stage.code.as_ref();
            let by_row = code
                .filter(|_| whole_rows && axes.cols <= MAX_KEPT)
                .and_then(|code| T::select_rows(code).zip(code.by_row));
            let (code, reads): (_, PerOperand<RowRead>) = match by_row {
                Some((code, by_row)) => (Some(code), by_row.reads.into()),
                None => (
                    code.map(|code| {
                        T::select(code).expect("integers reach only the programs that are compiled for them")
                    }),
                    stage.reads.iter().copied().map(RowRead::Elements).collect(),
                ),
            };
            // So that it shares its slot with other duties.
            let plain = |read| match read {
                RowRead::Rows(read) if !repeats(read) => RowRead::Elements(read),
                other => other,
            };
            let mut feeds = SmallVec::<[Feed<T>; 6]>::new();
            for (position, read) in reads.into_iter().map(plain).enumerate() {
                let source = match read {
                    RowRead::Elements(source) | RowRead::Rows(source) | RowRead::Value(source) => Some(source),
                    RowRead::Terms(value) => {
                        place_in(&mut kept, value);
                        None
                    }
                };
                let is_whole = source.is_some_and(|source| program.wholes.has_read(source));
                let memory = match source {
                    Some(Read::Input(input))
                        if let Input::Strided { buffer, dtype, .. } = launch.inputs[input]
                            && dtype == if is_whole { DType::I64 } else { T::DTYPE } =>
                    {
                        Some(buffer.as_slice())
                    }
                    _ => None,
                };
                has_wholes |= is_whole;
                feeds.push(Feed { read, position, slot: place_in(&mut distinct, read), memory, is_whole });
            }
            has_wholes |= stage.writes.iter().any(|write| program.wholes.has_sink(write.sink()));
            feeds.sort_unstable_by_key(|feed| feed.slot);
            let sums = by_row.is_some_and(|(_, by_row)| by_row.sums);
            let fetches = has_halves && by_row.is_none() && stage.level == Level::Element;
            duties.push(Duty { stage, code, sums, streams: streams && by_row.is_some() && !sums, fetches, feeds });
        }
        let sums_rows = targets.iter().any(|target| matches!(target, Target::Summed(grid) if grid.is_one_row()));
        let draws = distinct.iter().any(|read| matches!(read, RowRead::Elements(Read::Uniform(_))));
        Self {
            axes,
            tiling,
            launch,
            wholes: &program.wholes,
            width: if has_wholes { size_of::<i64>() / size_of::<T>() } else { 1 },
            targets,
            duties,
            by_row: Grid::regular(1, 0),
            slots: distinct.len(),
            kept,
            recent_len: if sums_rows && whole_rows && summed <= MAX_RECENT && tiling.block_rows <= RECENT_ROWS {
                summed
            } else {
                0
            },
            row_values: program.row_values,
            inputs,
            draws: if draws { axes.grid(0, &contiguous_strides(launch.shape)) } else { Grid::default() },
            by_col: Grid::regular(0, 1),
            fault: Mutex::new(None),
        }
    }

    pub(super) fn grid(&self, read: Read) -> &Grid {
        match read {
            Read::Input(input) => &self.inputs[input],
            Read::Row(_) => &self.by_row,
            Read::Index | Read::WholeIndex => &self.by_col,
            Read::Uniform(_) => &self.draws,
        }
    }

    /// The tiles that a duty will read from memory in the next block, and those of halves that it is about to
    /// write, which go through the cache.
    pub(super) fn upcoming(&self, duty: &Duty<T>, window: &Window) -> PerOperand<Upcoming> {
        let next = Window { rows: window.rows.end..window.rows.end + window.rows.len(), ..window.clone() };
        let read = duty.feeds.iter().filter_map(|feed| match feed.read {
            RowRead::Elements(read @ Read::Input(input))
                if let Input::Strided { buffer, dtype, .. } = self.launch.inputs[input]
                    && next.rows.end <= self.axes.rows =>
            {
                Some(Upcoming::new(buffer.as_slice().as_ptr(), dtype, self.grid(read).as_tile(&next)?.start))
            }
            _ => None,
        });
        let written = duty.stage.writes.iter().filter_map(|write| match write.sink() {
            Sink::Output(output) if let Target::Stored { memory, dtype, grid } = &self.targets[output] => {
                Some(Upcoming::new(memory.address(), *dtype, grid.as_tile(window)?.start))
                    .filter(Upcoming::is_of_halves)
            }
            _ => None,
        });
        read.chain(written).collect()
    }

    /// The length of the row values of one block.
    pub(super) fn row_storage(&self) -> usize {
        self.row_values * self.tiling.block_rows
    }

    /// The same, for the whole ones.
    pub(super) fn whole_storage(&self) -> usize {
        if self.wholes.row_values.is_empty() { 0 } else { self.row_storage() }
    }

    pub(super) fn row_range(&self, value: usize, rows: usize) -> Range<usize> {
        value * self.tiling.block_rows..value * self.tiling.block_rows + rows
    }

    pub(super) fn row_results(&self, stage: &Stage, rows: usize) -> impl Iterator<Item = RowResult> {
        stage.writes.iter().filter_map(move |write| {
            let (reduction, value) = as_reduction(write.sink())?;
            Some(RowResult {
                reduction,
                range: self.row_range(value, rows),
                is_whole: self.wholes.has_sink(write.sink()),
            })
        })
    }

    pub(super) fn into_result(self) -> Result<()> {
        self.fault.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), |(_, error)| Err(error))
    }

    pub(super) fn report<U: Compute>(&self, fault: Fault, window: &Window, values: &[U]) {
        let Some(value) = values.iter().find(|&&value| value != U::default()) else { return };
        let error = match fault {
            Fault::Index => {
                let shifted: i64 = value.cast();
                Error::IndexOutOfRange { index: shifted - i64::from(shifted > 0), size: self.axes.cols }
            }
            Fault::Division => Error::DivisionByZero,
        };
        let mut first = self.fault.lock().unwrap_or_else(PoisonError::into_inner);
        if first.as_ref().is_none_or(|(row, _)| window.rows.start < *row) {
            *first = Some((window.rows.start, error));
        }
    }
}

/// The largest of one value is that value, so a row stage's result needs no path of its own.
fn as_reduction(sink: Sink) -> Option<(Reduction, usize)> {
    match sink {
        Sink::Row(value) => Some((Reduction::Max, value)),
        Sink::Reduce(reduction, value) => Some((reduction, value)),
        Sink::Output(_) | Sink::Fault(_) => None,
    }
}

/// The position of an item, which is added if it is new.
fn place_in<A: smallvec::Array<Item: PartialEq>>(items: &mut SmallVec<A>, item: A::Item) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

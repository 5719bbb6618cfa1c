//! What all tasks of a launch share, worked out once so that little is left to decide for each tile.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;

use super::fold::Compute;
use super::grid::{Grid, Shared, Window};
use super::operands::{Input, Launch};
use super::program::{Fault, Program, Read, Reduction, RowRead, Sink, Stage, TileFn};
use super::streaming;
use super::tiling::{Axes, Tiling};
use crate::layout::contiguous_strides;
use crate::{DType, Error, Result};

pub(super) type Few<T> = SmallVec<[T; 8]>;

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

impl Target<'_> {
    pub(super) fn grid(&self) -> &Grid {
        match self {
            Self::Stored { grid, .. } | Self::Summed(grid) => grid,
            Self::Unwanted => unreachable!("an input is in place only in a wanted output"),
        }
    }
}

/// A stage, as this launch runs it.
pub(super) struct Step<'a, T> {
    pub(super) stage: &'a Stage,
    pub(super) code: Option<TileFn<T>>,
    /// Whether that code sums each row itself.
    pub(super) sums: bool,
    /// Whether that code is given a [`Streaming`](streaming::Streaming).
    pub(super) streams: bool,
    /// In the order of their slots.
    pub(super) feeds: SmallVec<[Feed<'a, T>; 6]>,
}

/// One operand of a step.
pub(super) struct Feed<'a, T> {
    pub(super) read: RowRead,
    /// Its place among the loop's reads.
    pub(super) position: usize,
    /// The tile of scratch that it has in every step, so that what is loaded once stays.
    pub(super) slot: usize,
    /// The buffer of an input that needs no conversion.
    pub(super) memory: Option<&'a [T]>,
}

pub(super) struct Job<'a, T> {
    pub(super) axes: &'a Axes<'a>,
    pub(super) tiling: &'a Tiling,
    pub(super) launch: &'a Launch<'a>,
    pub(super) scalars: &'a [T],
    pub(super) targets: &'a [Target<'a>],
    pub(super) steps: SmallVec<[Step<'a, T>; 1]>,
    pub(super) by_row: Grid,
    pub(super) slots: usize,
    /// The row values whose terms a later step reads.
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
        (program, stages): (&Program, &[&'a Stage]),
        (launch, scalars): (&'a Launch, &'a [T]),
        (axes, tiling): (&'a Axes, &'a Tiling),
        (inputs, targets): (&'a [Grid], &'a [Target]),
        summed: usize,
    ) -> Self {
        let whole_rows = !tiling.transposed && !tiling.shares_blocks;
        let streams = streaming::pays(axes.rows * axes.cols, launch.inputs);
        let (mut distinct, mut kept, mut steps) = (Few::new(), SmallVec::new(), SmallVec::new());
        let repeats =
            |read| read == Read::Index || matches!(read, Read::Input(input) if inputs[input].rows.is_constant());
        for &stage in stages {
            let code = stage.code.as_ref();
            let by_row = code
                .filter(|_| whole_rows && axes.cols <= MAX_KEPT)
                .and_then(|code| T::select_rows(code).zip(code.by_row));
            let (code, reads): (_, Few<RowRead>) = match by_row {
                Some((code, by_row)) => (Some(code), by_row.reads.into()),
                None => (
                    code.map(|code| {
                        T::select(code).expect("integers reach only the programs that are compiled for them")
                    }),
                    stage.reads.iter().copied().map(RowRead::Elements).collect(),
                ),
            };
            // So that it shares its slot with other steps.
            let plain = |read| match read {
                RowRead::Rows(read) if !repeats(read) => RowRead::Elements(read),
                other => other,
            };
            let mut feeds = SmallVec::<[Feed<T>; 6]>::new();
            for (position, read) in reads.into_iter().map(plain).enumerate() {
                let memory = match read {
                    RowRead::Elements(Read::Input(input))
                    | RowRead::Rows(Read::Input(input))
                    | RowRead::Value(Read::Input(input)) => match launch.inputs[input] {
                        Input::Strided { buffer, dtype, .. } if dtype == T::DTYPE => Some(buffer.as_slice()),
                        _ => None,
                    },
                    RowRead::Terms(value) => {
                        place_in(&mut kept, value);
                        None
                    }
                    _ => None,
                };
                feeds.push(Feed { read, position, slot: place_in(&mut distinct, read), memory });
            }
            feeds.sort_unstable_by_key(|feed| feed.slot);
            let sums = by_row.is_some_and(|(_, by_row)| by_row.sums);
            steps.push(Step { stage, code, sums, streams: streams && by_row.is_some() && !sums, feeds });
        }
        let sums_rows = targets.iter().any(|target| matches!(target, Target::Summed(grid) if grid.is_one_row()));
        let draws = distinct.iter().any(|read| matches!(read, RowRead::Elements(Read::Uniform(_))));
        Self {
            axes,
            tiling,
            launch,
            scalars,
            targets,
            steps,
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
            Read::Index => &self.by_col,
            Read::Uniform(_) => &self.draws,
        }
    }

    /// The first two tiles that a step will read from memory in the next block. `at_hand` makes up the number.
    pub(super) fn upcoming<'t>(&self, step: &'t Step<T>, window: &Window, at_hand: &'t [T]) -> [&'t [T]; 2] {
        let next = Window { rows: window.rows.end..window.rows.end + window.rows.len(), ..window.clone() };
        let mut tiles = step.feeds.iter().filter_map(|feed| match feed.read {
            RowRead::Elements(read) if next.rows.end <= self.axes.rows => {
                feed.memory?.get(self.grid(read).as_tile(&next)?)
            }
            _ => None,
        });
        let first = tiles.next().unwrap_or(at_hand);
        [first, tiles.next().unwrap_or(first)]
    }

    /// The length of the row values of one block.
    pub(super) fn row_storage(&self) -> usize {
        self.row_values * self.tiling.block_rows
    }

    pub(super) fn row_range(&self, value: usize, rows: usize) -> Range<usize> {
        value * self.tiling.block_rows..value * self.tiling.block_rows + rows
    }

    /// The row values that a stage makes: how each is reduced, and where it lies in a block's storage.
    pub(super) fn row_results(&self, stage: &Stage, rows: usize) -> impl Iterator<Item = (Reduction, Range<usize>)> {
        let results = stage.writes.iter().filter_map(|write| as_reduction(write.sink()));
        results.map(move |(reduction, value)| (reduction, self.row_range(value, rows)))
    }

    pub(super) fn into_result(self) -> Result<()> {
        self.fault.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), |(_, error)| Err(error))
    }

    pub(super) fn report(&self, fault: Fault, window: &Window, values: &[T]) {
        let Some(value) = values.iter().find(|&&value| value != T::default()) else { return };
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

//! Cuts a launch into rows, columns, tiles and tasks, in ways whose results depend on its shapes and layouts alone.

use std::ops::Range;

use super::TILE;
use super::grid::{Grid, Walk};
use super::operands::{Input, Launch, Output};

/// The fewest elements worth a task of their own.
pub(super) const TASK: usize = 4 * TILE;
/// Each task keeps its own partial sums, so there are only so many.
const MAX_SUMMING_TASKS: usize = 32;

/// Which dimensions of a launch number its rows, and which its columns.
pub(super) struct Axes<'a> {
    shape: &'a [usize],
    col_dims: u64,
    pub(super) rows: usize,
    pub(super) cols: usize,
}

impl<'a> Axes<'a> {
    pub(super) fn new(launch: &Launch<'a>, outputs: &[Option<Output>]) -> Self {
        let shape = launch.shape;
        // Without reductions the choice is free: the columns are as much as every operand steps through evenly.
        let col_dims = launch.reduced.unwrap_or_else(|| {
            let inputs = launch.inputs.iter().filter_map(|input| match input {
                Input::Strided { strides, .. } => Some(strides),
                _ => None,
            });
            let operands = inputs.chain(outputs.iter().flatten().map(|output| &output.strides));
            let first = operands.map(|strides| even_tail(shape, strides)).max().unwrap_or(0);
            u64::MAX.checked_shl(first as u32).unwrap_or(0)
        });
        let count = |cols: bool| {
            (0..shape.len()).filter(|dim| (col_dims >> dim & 1 == 1) == cols).map(|dim| shape[dim]).product()
        };
        Self { shape, col_dims, rows: count(false), cols: count(true) }
    }

    fn dims(&self, strides: &[usize], cols: bool) -> impl Iterator<Item = (usize, usize)> {
        let dims = self.shape.iter().zip(strides).enumerate();
        dims.filter(move |(dim, _)| (self.col_dims >> dim & 1 == 1) == cols).map(|(_, (&size, &stride))| (size, stride))
    }

    pub(super) fn grid(&self, offset: usize, strides: &[usize]) -> Grid {
        Grid { offset, rows: Walk::new(self.dims(strides, false)), cols: Walk::new(self.dims(strides, true)) }
    }

    /// The sizes and strides of an output along the rows, and along the columns too if `with_cols`.
    pub(super) fn extents(&self, strides: &[usize], with_cols: bool) -> impl Iterator<Item = (usize, usize)> {
        self.dims(strides, false).chain(self.dims(strides, true).filter(move |_| with_cols))
    }
}

/// The first dimension from which on the strides step evenly.
fn even_tail(shape: &[usize], strides: &[usize]) -> usize {
    let mut expected = None;
    for dim in (0..shape.len()).rev().filter(|&dim| shape[dim] != 1) {
        if expected.is_some_and(|expected| expected != strides[dim]) {
            return dim + 1;
        }
        expected = Some(strides[dim] * shape[dim]);
    }
    0
}

/// The rows that go through all stages while they are in cache.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    pub(super) rows: usize,
    tile_cols: usize,
    transposed: bool,
    /// Whether threads share the columns of each.
    pub(super) are_shared: bool,
    /// The fewest elements in a task.
    task: usize,
}

impl Blocks {
    pub(super) fn new(axes: &Axes, has_rows: bool, inputs: &[Grid], are_tiny: bool) -> Self {
        let (rows, cols, tile) = (axes.rows.max(1), axes.cols.max(1), if are_tiny { 4 } else { TILE });
        let mut varying = inputs.iter().filter(|grid| !grid.rows.is_constant() && !grid.cols.is_constant());
        let runs_along_rows = |grid: &Grid| grid.runs_along_rows(rows);
        let transposed = has_rows && (cols < 8 && rows > cols || varying.next().is_some_and(runs_along_rows));
        let rows = rows.min(match () {
            () if transposed => tile,
            // Outputs are row-major, so a transposed input meets them in tiles that use whole cache lines of both.
            () if !has_rows && varying.any(runs_along_rows) => (tile / cols).max(32).min(tile),
            () => (tile / cols).max(1),
        });
        Self { rows, tile_cols: cols.min(tile / rows), transposed, are_shared: false, task: TASK / TILE * tile }
    }
}

pub(super) struct Tiling {
    pub(super) block_rows: usize,
    pub(super) tile_cols: usize,
    pub(super) transposed: bool,
    pub(super) shares_blocks: bool,
    pub(super) tasks: usize,
}

impl Tiling {
    /// `summed` is how many partial sums each task needs.
    pub(super) fn new(axes: &Axes, has_rows: bool, blocks: Blocks, summed: usize) -> Self {
        let Blocks { rows: block_rows, tile_cols, transposed, are_shared: shares_blocks, task } = blocks;
        let (rows, cols) = (axes.rows.max(1), axes.cols.max(1));
        let blocks = rows.div_ceil(block_rows);
        let (pieces, elements) =
            if shares_blocks { (cols.div_ceil(tile_cols), block_rows * cols) } else { (blocks, rows * cols) };
        let mut tasks = pieces.min(elements / task).min(4096);
        if let Some(terms) = (rows * cols).checked_div(summed) {
            tasks = tasks.min(MAX_SUMMING_TASKS).min((terms / 32).max(2));
        }
        if summed == 0 && !shares_blocks {
            // Here the cut changes no result, and each task starts by loading what all its blocks share.
            tasks = tasks.min(16 * crate::parallel::threads());
        }
        if shares_blocks && has_rows {
            tasks = tasks.min(MAX_SUMMING_TASKS);
        }
        Self { block_rows, tile_cols, transposed, shares_blocks, tasks: tasks.max(1) }
    }

    /// One task's part of `0..count`, in whole steps.
    pub(super) fn share(&self, task: usize, count: usize, step: usize) -> Range<usize> {
        let steps = count.div_ceil(step);
        let bound = |task: usize| ((steps / self.tasks * task + task.min(steps % self.tasks)) * step).min(count);
        bound(task)..bound(task + 1)
    }
}

#[inline(always)]
pub(super) fn chunks(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(step).map(move |start| start..(start + step).min(end))
}

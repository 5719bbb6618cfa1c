//! One thread's work on a stage: load the tiles, call the generated code, and deliver its results.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use smallvec::{SmallVec, smallvec};

use super::fold::Compute;
use super::grid::{Exchange, Grid, Shared, Window};
use super::operands::{Input, Launch};
use super::program::{Fault, Level, Program, Read, Reduction, Sink, Stage, Tile, Write};
use super::tiling::{Axes, Tiling, chunks};
use crate::dtype::convert;
use crate::{DType, Error, Result, Stored, random, with_stored};

type Few<T> = SmallVec<[T; 8]>;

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

/// What all tasks of a launch share.
pub(super) struct Job<'a, T> {
    pub(super) axes: &'a Axes<'a>,
    pub(super) tiling: &'a Tiling,
    program: &'a Program,
    launch: &'a Launch<'a>,
    scalars: &'a [T],
    inputs: &'a [Grid],
    targets: &'a [Target<'a>],
    /// Each element's place in the random stream.
    draws: Grid,
    by_row: Grid,
    by_col: Grid,
    /// Every distinct read, each of which has a tile of scratch.
    reads: Few<Read>,
    most_writes: usize,
    /// The fault in the earliest row, so that the error does not depend on timing.
    fault: Mutex<Option<(usize, Error)>>,
}

impl<'a, T: Compute> Job<'a, T> {
    #[allow(clippy::too_many_arguments)]
    pub(super) fn new(
        program: &'a Program,
        launch: &'a Launch,
        scalars: &'a [T],
        axes: &'a Axes,
        tiling: &'a Tiling,
        inputs: &'a [Grid],
        targets: &'a [Target],
        draws: Grid,
    ) -> Self {
        let mut reads = Few::new();
        for read in program.stages.iter().flat_map(|stage| stage.reads) {
            if !reads.contains(read) {
                reads.push(*read);
            }
        }
        let most_writes = program.stages.iter().map(|stage| stage.writes.len()).max().unwrap_or(0);
        let (by_row, by_col, fault) = (Grid::regular(1, 0), Grid::regular(0, 1), Mutex::new(None));
        Self {
            axes,
            tiling,
            program,
            launch,
            scalars,
            inputs,
            targets,
            draws,
            by_row,
            by_col,
            reads,
            most_writes,
            fault,
        }
    }

    /// The length of the row values of one block.
    pub(super) fn row_storage(&self) -> usize {
        self.program.row_values * self.tiling.block_rows
    }

    fn row_range(&self, value: usize, rows: usize) -> Range<usize> {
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

    fn report(&self, fault: Fault, window: &Window, values: &[T]) {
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

thread_local! {
    /// A few tiles, whatever the size of the tensors, so no ledger counts it.
    static SCRATCH: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
}

pub(super) struct Worker<'a, T> {
    job: &'a Job<'a, T>,
    scratch: Vec<u64>,
    /// For each of the job's reads, which part of it its tile of scratch holds.
    loaded: Few<Option<Window>>,
}

impl<T> Drop for Worker<'_, T> {
    fn drop(&mut self) {
        let _ = SCRATCH.try_with(|scratch| scratch.set(std::mem::take(&mut self.scratch)));
    }
}

impl<'a, T: Compute> Worker<'a, T> {
    pub(super) fn new(job: &'a Job<'a, T>) -> Self {
        let mut scratch = SCRATCH.try_with(Cell::take).unwrap_or_default();
        let words = 2 * job.row_storage() + (job.reads.len() + job.most_writes) * tile_room(job.tiling) + 8;
        if scratch.len() < words {
            scratch.resize(words, 0);
        }
        Self { job, scratch, loaded: smallvec![None; job.reads.len()] }
    }

    /// Runs a stage on whole rows, keeping their values for the next.
    pub(super) fn run_block(&mut self, stage: &Stage, rows: Range<usize>, partials: &mut [T::Total]) {
        let job = self.job;
        let (totals, rest) = self.scratch.split_at_mut(job.row_storage());
        let (values, tiles) = rest.split_at_mut(job.row_storage());
        let (totals, values) = (bytemuck::cast_slice_mut(totals), bytemuck::cast_slice_mut(values));
        Pass { job, stage, row_values: values, totals, partials, loaded: &mut self.loaded }.run(
            rows.clone(),
            0..job.axes.cols,
            tiles,
        );
        for (_, range) in job.row_results(stage, rows.len()) {
            convert::<T::Total, T>(&totals[range.clone()], &mut values[range]);
        }
    }

    /// Runs a stage on part of each row, leaving its reductions unfinished in `totals`.
    pub(super) fn run_share(
        &mut self,
        stage: &Stage,
        rows: Range<usize>,
        cols: Range<usize>,
        row_values: &[T],
        totals: &mut [T::Total],
        partials: &mut [T::Total],
    ) {
        Pass { job: self.job, stage, row_values, totals, partials, loaded: &mut self.loaded }.run(
            rows,
            cols,
            &mut self.scratch,
        );
    }
}

/// Whole cache lines, and one more so that tiles do not all fall into the same cache sets.
fn tile_room(tiling: &Tiling) -> usize {
    (tiling.block_rows * tiling.tile_cols).next_multiple_of(16) + 16
}

struct Pass<'a, T: Compute> {
    job: &'a Job<'a, T>,
    stage: &'a Stage,
    row_values: &'a [T],
    totals: &'a mut [T::Total],
    partials: &'a mut [T::Total],
    loaded: &'a mut [Option<Window>],
}

// A window belongs to one task, and a stored output's grid is one to one. So the elements of a window are this
// thread's alone, which is all that `Shared` asks.
#[allow(unsafe_code)]
impl<'a, T: Compute> Pass<'a, T> {
    fn run(mut self, rows: Range<usize>, cols: Range<usize>, scratch: &mut [u64]) {
        let job = self.job;
        let aligned = scratch.as_ptr().addr().wrapping_neg() % 64 / 8;
        let scratch: &mut [T] = bytemuck::cast_slice_mut(&mut scratch[aligned..]);
        for (reduction, range) in job.row_results(self.stage, rows.len()) {
            self.totals[range].fill(reduction.identity());
        }
        let cols = if self.stage.level == Level::Row { 0..1 } else { cols };
        for cols in chunks(cols, job.tiling.tile_cols) {
            self.run_tile(&Window { rows: rows.clone(), cols, transposed: job.tiling.transposed }, scratch);
        }
    }

    fn run_tile(&mut self, window: &Window, scratch: &mut [T]) {
        let (job, stage, len) = (self.job, self.stage, window.size());
        let mut tiles = scratch.chunks_exact_mut(tile_room(job.tiling)).map(|tile| &mut tile[..len]);
        let mut reads: Few<&[T]> = smallvec![&[][..]; stage.reads.len()];
        for ((slot, &read), tile) in job.reads.iter().enumerate().zip(&mut tiles) {
            if let Some(position) = stage.reads.iter().position(|&own| own == read) {
                reads[position] = self.load(read, slot, window, tile);
            }
        }

        let (mut writes, mut delivered) = (Few::new(), Few::new());
        for (write, tile) in stage.writes.iter().zip(tiles) {
            if let Write::Computed(sink) = *write {
                let in_output = self.output_tile(sink, window);
                delivered.push(in_output.is_some());
                writes.push(in_output.unwrap_or(tile));
            }
        }
        if let Some(code) = &stage.code {
            let code = T::select(code).expect("integers reach only the programs that are compiled for them");
            code(Tile { len, scalars: job.scalars, reads: &reads, writes: writes.iter_mut() });
        }

        let mut computed = writes.iter().zip(delivered);
        for write in stage.writes {
            match *write {
                Write::Passed(read, sink) => self.deliver(sink, window, reads[read]),
                Write::Computed(sink) => {
                    if let Some((values, false)) = computed.next() {
                        self.deliver(sink, window, values);
                    }
                }
            }
        }
    }

    /// The window of a read: borrowed where it already lies as a tile, and otherwise brought into `tile`.
    fn load<'t>(&mut self, read: Read, slot: usize, window: &Window, tile: &'t mut [T]) -> &'t [T]
    where
        'a: 't,
    {
        let job = self.job;
        let grid = match read {
            Read::Input(input) => &job.inputs[input],
            Read::Row(_) => &job.by_row,
            Read::Index => &job.by_col,
            Read::Uniform(_) => &job.draws,
        };
        match read {
            Read::Row(value) if window.cols.len() == 1 => return &self.row_values[job.row_range(value, tile.len())],
            Read::Input(input) => {
                if let Input::Strided { buffer, dtype, .. } = job.launch.inputs[input]
                    && dtype == T::DTYPE
                    && let Some(range) = grid.as_tile(window)
                {
                    return &buffer.as_slice()[range];
                }
            }
            _ => {}
        }
        // A value that repeats along the rows or columns is the same in every window of one size.
        let from_zero = |range: &Range<usize>, repeats: bool| if repeats { 0..range.len() } else { range.clone() };
        let rows = from_zero(&window.rows, grid.rows.is_constant());
        let part = Some(Window { rows, cols: from_zero(&window.cols, grid.cols.is_constant()), ..*window });
        if self.loaded[slot] == part {
            return tile;
        }
        self.loaded[slot] = part;
        match read {
            Read::Input(input) => self.load_input(&job.launch.inputs[input], grid, window, tile),
            Read::Row(value) => {
                let values = &self.row_values[job.row_range(value, window.rows.len())];
                grid.gather(&Window { rows: 0..values.len(), ..window.clone() }, values, tile);
            }
            Read::Index => fill_lines(grid, window, tile, fill_positions),
            Read::Uniform(draw) => fill_lines(grid, window, tile, |first, step, line| {
                let (key, first, step) =
                    (if draw == 0 { job.launch.key } else { job.launch.key.fork(draw) }, first as u64, step as u64);
                match T::DTYPE {
                    DType::F32 => random::fill_uniform::<f32>(key, first, step, bytemuck::cast_slice_mut(line)),
                    DType::F64 => random::fill_uniform::<f64>(key, first, step, bytemuck::cast_slice_mut(line)),
                    _ => line.fill(T::default()),
                }
            }),
        }
        tile
    }

    fn load_input(&self, input: &Input, grid: &Grid, window: &Window, tile: &mut [T]) {
        match *input {
            Input::Strided { buffer, dtype, .. } => {
                with_stored!(dtype, S => grid.gather::<S, T>(window, buffer.as_slice(), tile));
            }
            Input::Constant(value) => tile.fill(value.cast()),
            Input::InPlace(output) => {
                let Target::Stored { memory, dtype, .. } = &self.job.targets[output] else {
                    unreachable!("an input is in place only in a stored output")
                };
                // SAFETY: the window is this thread's, and no slice of it is alive while reads are loaded.
                with_stored!(*dtype, S => unsafe { memory.exchange::<S, T>(grid, window, Exchange::Load(tile)) });
            }
        }
    }

    /// The window of an output, if generated code can write it where it lies.
    fn output_tile(&self, sink: Sink, window: &Window) -> Option<&'a mut [T]> {
        let Sink::Output(output) = sink else { return None };
        let Target::Stored { memory, dtype, grid } = &self.job.targets[output] else { return None };
        // SAFETY: the window is this thread's, and a stage writes each output once.
        grid.as_tile(window).filter(|_| *dtype == T::DTYPE).map(|range| unsafe { memory.slice(range) })
    }

    fn deliver(&mut self, sink: Sink, window: &Window, values: &[T]) {
        let job = self.job;
        if let Some((reduction, value)) = as_reduction(sink) {
            let totals = &mut self.totals[job.row_range(value, window.rows.len())];
            reduction.fold(values, &job.by_row, &Window { rows: 0..window.rows.len(), ..window.clone() }, totals);
        }
        match sink {
            Sink::Output(output) => match &job.targets[output] {
                Target::Summed(grid) => Reduction::Sum.fold(values, grid, window, self.partials),
                // SAFETY: the window is this thread's, and `output_tile` lent out no part of this output.
                Target::Stored { memory, dtype, grid } => with_stored!(*dtype, S => unsafe {
                    memory.exchange::<S, T>(grid, window, Exchange::Store(values));
                }),
                Target::Unwanted => {}
            },
            Sink::Fault(fault) => job.report(fault, window, values),
            Sink::Row(_) | Sink::Reduce(..) => {}
        }
    }
}

/// Has `fill` make each line of a tile from its first position in the grid and its step there.
fn fill_lines<T>(grid: &Grid, window: &Window, tile: &mut [T], fill: impl Fn(usize, usize, &mut [T])) {
    grid.for_each_patch(window, |patch| {
        patch.each_line().for_each(|(first, line)| fill(first, patch.step, &mut tile[line]))
    });
}

fn fill_positions<T: Compute>(first: usize, step: usize, line: &mut [T]) {
    // A tile is short, so only the start needs a wide conversion, which does not vectorise.
    let (first, step) = (T::from_i64(first as i64), step as i32);
    super::program::vectorized(
        #[inline(always)]
        || {
            (0..line.len() as i32)
                .zip(line)
                .for_each(|(item, value)| *value = first.plus(((item * step) as f32).cast()))
        },
    );
}

//! One thread's work on a stage: load the tiles, call the generated code, and deliver its results.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::{SmallVec, smallvec};

use super::fold::Compute;
use super::grid::{Exchange, Grid, Window};
use super::job::{Duty, Job, PerOperand, RECENT_ROWS, RowResult, Target};
use super::operands::Input;
use super::program::{Level, Read, Reduction, RowRead, Sink, Tile, Write};
use super::streaming::Streaming;
use super::tiling::chunks;
use crate::dtype::convert;
use crate::isa::vectorised;
use crate::scratch::Scratch;
use crate::{DType, random, with_stored};

/// The row values of one block, each at its range in the slice for its type.
pub(super) struct RowValues<'a, T> {
    pub(super) numbers: &'a mut [T],
    pub(super) wholes: &'a mut [i64],
}

impl<T: Compute> RowValues<'_, T> {
    /// Takes over a finished total.
    pub(super) fn settle(&mut self, result: &RowResult, totals: &[T::Total]) {
        let (range, totals) = (result.range.clone(), &totals[result.range.clone()]);
        if result.is_whole {
            self.wholes[range].copy_from_slice(cast_slice(totals));
        } else {
            convert(totals, &mut self.numbers[range]);
        }
    }
}

/// Runs all duties on each block of these rows in turn.
pub(super) fn run_rows<T: Compute>(job: &Job<T>, rows: Range<usize>, partials: &mut [T::Total]) {
    with_worker(job, partials, |worker| {
        for recent in chunks(rows, RECENT_ROWS.next_multiple_of(job.tiling.block_rows)) {
            worker.recent.fill(T::default());
            for rows in chunks(recent, job.tiling.block_rows) {
                for duty in &job.duties {
                    worker.run(duty, rows.clone(), 0..job.axes.cols);
                    for result in job.row_results(duty.stage, rows.len()) {
                        worker.row_values.settle(&result, worker.totals);
                    }
                }
            }
            vectorised(
                #[inline(always)]
                || Reduction::Sum.combine_each(worker.partials.iter_mut(), worker.recent),
            );
        }
    });
}

/// Runs one duty on part of each row, leaving its reductions unfinished in `totals`.
pub(super) fn run_share<T: Compute>(
    (job, duty): (&Job<T>, &Duty<T>),
    [rows, cols]: [Range<usize>; 2],
    row_values: &RowValues<T>,
    totals: &mut [T::Total],
    partials: &mut [T::Total],
) {
    with_worker(job, partials, |worker| {
        worker.row_values.numbers.copy_from_slice(row_values.numbers);
        worker.row_values.wholes.copy_from_slice(row_values.wholes);
        worker.run(duty, rows, cols);
        totals.copy_from_slice(worker.totals);
    });
}

fn with_worker<T: Compute>(job: &Job<T>, partials: &mut [T::Total], work: impl FnOnce(&mut Worker<T>)) {
    // Whole cache lines, and one more so that parts do not all fall into the same cache sets.
    let room = |len: usize| len.next_multiple_of(16) + 16;
    let tile_room = room(job.tiling.block_rows * job.tiling.tile_cols * job.width);
    let kept_room = if job.kept.is_empty() { 0 } else { room(job.tiling.block_rows * job.axes.cols) };
    let most_writes = job.duties.iter().map(|duty| duty.stage.writes.len()).max().unwrap_or(0);
    let eight_bytes = size_of::<i64>() / size_of::<T>();
    let [tiles, kept] = [(job.slots + most_writes) * tile_room, job.kept.len() * kept_room];
    let [totals, wholes] = [job.row_storage(), job.whole_storage()].map(|len| len * eight_bytes);
    let lens = [tiles, kept, totals, wholes, job.recent_len, job.row_storage()];
    let mut scratch = Scratch::<T>::new(lens.iter().sum());
    let mut rest = &mut *scratch;
    let [tiles, kept, totals, wholes, recent, numbers] = lens.map(|len| rest.split_off_mut(..len).unwrap_or_default());
    let (totals, loaded) = (cast_slice_mut(totals), smallvec![None; job.slots]);
    let row_values = RowValues { numbers, wholes: cast_slice_mut(wholes) };
    work(&mut Worker { job, tiles, tile_room, kept, kept_room, loaded, row_values, totals, recent, partials });
}

struct Worker<'a, 'j, T: Compute> {
    job: &'a Job<'j, T>,
    /// One for each slot, and then one for each write.
    tiles: &'a mut [T],
    tile_room: usize,
    /// A block for each of the job's kept terms.
    kept: &'a mut [T],
    kept_room: usize,
    /// For each slot, which part of its read it holds.
    loaded: PerOperand<Option<Window>>,
    row_values: RowValues<'a, T>,
    totals: &'a mut [T::Total],
    recent: &'a mut [T],
    partials: &'a mut [T::Total],
}

impl<T: Compute> Worker<'_, '_, T> {
    fn run(&mut self, duty: &Duty<T>, rows: Range<usize>, cols: Range<usize>) {
        let job = self.job;
        job.row_results(duty.stage, rows.len()).for_each(|result| result.start(self.totals));
        let cols = if duty.stage.level == Level::Row { 0..1 } else { cols };
        for cols in chunks(cols, job.tiling.tile_cols) {
            self.run_tile(duty, &Window { rows: rows.clone(), cols, transposed: job.tiling.transposed });
        }
    }

    fn run_tile(&mut self, duty: &Duty<T>, window: &Window) {
        let (job, stage, len) = (self.job, duty.stage, window.size());
        let (mut slots, mut spare) = self.tiles.split_at_mut(job.slots * self.tile_room);
        // A block that has several tiles has one row, so a tile's terms start at its first column.
        let blocks = self.kept.chunks_mut(self.kept_room.max(1));
        let mut kept = SmallVec::<[_; 2]>::new();
        blocks.for_each(|block| kept.push(Some(&mut block[window.cols.start..][..len])));
        let mut take_kept = |value| kept[job.kept.iter().position(|&own| own == value)?].take();

        let mut reads: PerOperand<&[T]> = PerOperand::new();
        duty.feeds.iter().for_each(|_| reads.push(&[]));
        let (one_row, one_col) = (Window { rows: 0..1, ..window.clone() }, Window { cols: 0..1, ..window.clone() });
        let mut next_slot = 0;
        for feed in &duty.feeds {
            let tile = slots.split_off_mut(..(feed.slot + 1 - next_slot) * self.tile_room).unwrap_or_default();
            let tile = &mut tile[(feed.slot - next_slot) * self.tile_room..];
            next_slot = feed.slot + 1;
            let loaded = &mut self.loaded[feed.slot];
            let (read, window) = match feed.read {
                RowRead::Elements(read) => (read, window),
                RowRead::Rows(read) => (read, &one_row),
                RowRead::Value(read) => (read, &one_col),
                RowRead::Terms(value) => {
                    reads[feed.position] = take_kept(value).expect("a duty reads kept terms once");
                    continue;
                }
            };
            reads[feed.position] = if feed.is_whole {
                let (memory, tile) = (feed.memory.map(cast_slice), cast_slice_mut(tile));
                cast_slice(job.load::<i64>(read, memory, window, self.row_values.wholes, (tile, loaded)))
            } else {
                job.load(read, feed.memory, window, self.row_values.numbers, (tile, loaded))
            };
        }

        let (mut writes, mut delivered) = (PerOperand::new(), PerOperand::new());
        for write in stage.writes {
            if let Write::Computed(sink) = *write {
                let in_output = job.output_tile(sink, window);
                delivered.push(in_output.is_some());
                let place =
                    in_output.or_else(|| if let Sink::Reduce(_, value) = sink { take_kept(value) } else { None });
                writes.push(place.unwrap_or_else(|| {
                    &mut spare.split_off_mut(..self.tile_room).unwrap_or_default()[..len * job.width]
                }));
            }
        }
        if let Some(code) = duty.code {
            let (shape, scalars) = ([window.rows.len(), window.cols.len()], job.launch.scalars);
            let mut upcoming =
                if duty.streams || duty.fetches { job.upcoming(duty, window) } else { PerOperand::new() };
            let tile =
                Tile { len, shape, scalars, reads: &reads, writes: writes.iter_mut(), streaming: None, halves: &[] };
            if duty.streams {
                Streaming::scope(&delivered, &upcoming, |streaming| code(Tile { streaming: Some(streaming), ..tile }));
            } else {
                upcoming.retain(|it| it.is_of_halves());
                code(Tile { halves: &upcoming, ..tile });
            }
        }

        let mut sums = Sums { totals: self.totals, recent: self.recent, partials: self.partials };
        let mut computed = writes.iter().zip(delivered.iter());
        for write in stage.writes {
            let (values, window): (&[T], _) = match *write {
                Write::Passed(read, _) => (reads[read], window),
                Write::Computed(_) => match computed.next() {
                    Some((values, false)) => (values, if duty.sums { &one_col } else { window }),
                    _ => continue,
                },
            };
            if job.wholes.has_sink(write.sink()) {
                job.deliver::<i64>(write.sink(), window, &cast_slice(values)[..window.size()], &mut sums);
            } else {
                job.deliver::<T>(write.sink(), window, &values[..window.size()], &mut sums);
            }
        }
    }
}

/// Where a thread adds things up.
struct Sums<'a, T: Compute> {
    totals: &'a mut [T::Total],
    recent: &'a mut [T],
    partials: &'a mut [T::Total],
}

// A window belongs to one task, and a stored output's grid is one to one. So the elements of a window are this
// thread's alone, which is all that `Shared` asks.
#[allow(unsafe_code)]
impl<T: Compute> Job<'_, T> {
    /// The window of a read: borrowed where it already lies as a tile, and otherwise brought into `tile`.
    #[inline]
    fn load<'t, U: Compute>(
        &self,
        read: Read,
        memory: Option<&'t [U]>,
        window: &Window,
        row_values: &'t [U],
        (tile, loaded): (&'t mut [U], &mut Option<Window>),
    ) -> &'t [U] {
        let grid = self.grid(read);
        match (read, memory) {
            (Read::Row(value), _) if window.cols.len() == 1 => {
                return &row_values[self.row_range(value, window.rows.len())];
            }
            (_, Some(memory)) if let Some(range) = grid.as_tile(window) => return &memory[range],
            _ => {}
        }
        // A value that repeats along the rows or columns is the same in every window of one size.
        let from_zero = |range: &Range<usize>, repeats: bool| if repeats { 0..range.len() } else { range.clone() };
        let rows = from_zero(&window.rows, grid.rows.is_constant());
        let part = Some(Window { rows, cols: from_zero(&window.cols, grid.cols.is_constant()), ..*window });
        let tile = &mut tile[..window.size()];
        if *loaded != part {
            *loaded = part;
            self.fill(read, window, row_values, tile);
        }
        tile
    }

    #[inline(never)]
    fn fill<U: Compute>(&self, read: Read, window: &Window, row_values: &[U], tile: &mut [U]) {
        let (grid, key) = (self.grid(read), self.launch.key);
        match read {
            Read::Input(input) => self.load_input(&self.launch.inputs[input], grid, window, tile),
            Read::Row(value) => {
                let values = &row_values[self.row_range(value, window.rows.len())];
                grid.gather(&Window { rows: 0..values.len(), ..window.clone() }, values, tile);
            }
            Read::Index | Read::WholeIndex => fill_lines(grid, window, tile, fill_positions),
            Read::Uniform(draw) => fill_lines(grid, window, tile, |first, step, line| {
                let (key, first, step) = (key.of_draw(draw), first as u64, step as u64);
                match U::DTYPE {
                    DType::F32 => random::fill_uniform::<f32>(key, first, step, cast_slice_mut(line)),
                    DType::F64 => random::fill_uniform::<f64>(key, first, step, cast_slice_mut(line)),
                    _ => line.fill(U::default()),
                }
            }),
        }
    }

    fn load_input<U: Compute>(&self, input: &Input, grid: &Grid, window: &Window, tile: &mut [U]) {
        match *input {
            Input::Strided { buffer, dtype, .. } => {
                with_stored!(dtype, S => grid.gather::<S, U>(window, buffer.as_slice(), tile));
            }
            Input::Constant(value) => tile.fill(value.cast()),
            Input::InPlace(output) => {
                let Target::Stored { memory, dtype, .. } = &self.targets[output] else {
                    unreachable!("an input is in place only in a stored output")
                };
                // SAFETY: the window is this thread's, and no slice of it is alive while reads are loaded.
                with_stored!(*dtype, S => unsafe { memory.exchange::<S, U>(grid, window, Exchange::Load(tile)) });
            }
        }
    }

    /// The window of an output, if generated code can write it where it lies.
    #[allow(clippy::mut_from_ref)]
    fn output_tile(&self, sink: Sink, window: &Window) -> Option<&mut [T]> {
        let (Sink::Output(output), false) = (sink, self.wholes.has_sink(sink)) else { return None };
        let Target::Stored { memory, dtype, grid } = &self.targets[output] else { return None };
        // SAFETY: the window is this thread's, and a stage writes each output once.
        grid.as_tile(window).filter(|_| *dtype == T::DTYPE).map(|range| unsafe { memory.slice(range) })
    }

    fn deliver<U: Compute>(&self, sink: Sink, window: &Window, values: &[U], sums: &mut Sums<T>) {
        let totals: &mut [U::Total] = cast_slice_mut(sums.totals);
        match sink {
            Sink::Row(value) => convert(values, &mut totals[self.row_range(value, values.len())]),
            Sink::Reduce(reduction, value) => {
                let totals = &mut totals[self.row_range(value, window.rows.len())];
                reduction.fold(values, &self.by_row, &Window { rows: 0..window.rows.len(), ..window.clone() }, totals);
            }
            Sink::Output(output) => match &self.targets[output] {
                Target::Summed(grid) if !sums.recent.is_empty() && grid.is_one_row() => {
                    Reduction::add(values, grid, window, sums.recent);
                }
                Target::Summed(grid) => Reduction::add(values, grid, window, sums.partials),
                // SAFETY: the window is this thread's, and `output_tile` lent out no part of this output.
                Target::Stored { memory, dtype, grid } => with_stored!(*dtype, S => unsafe {
                    memory.exchange::<S, U>(grid, window, Exchange::Store(values));
                }),
                Target::Unwanted => {}
            },
            Sink::Fault(fault) => self.report(fault, window, values),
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
    vectorised(
        #[inline(always)]
        || (0..line.len() as i32).zip(line).for_each(|(item, value)| *value = first.plus(whole_or_float(item * step))),
    );
}

#[inline(always)]
fn whole_or_float<T: Compute>(number: i32) -> T {
    if T::DTYPE == DType::I64 { T::from_i64(number.into()) } else { T::from_f32(number as f32) }
}

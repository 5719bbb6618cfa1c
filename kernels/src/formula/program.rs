//! What the generator emits for a formula.

use std::marker::PhantomData;
use std::ops::Range;

use super::streaming::{Stream, Streaming, Upcoming};
use crate::isa::{Float, Task, prefetch};
use crate::math::{F64, Number, Real, Whole};
use crate::{DType, Few, Scalar};

/// A formula as a sequence of passes over rows.
#[derive(Debug)]
pub struct Program {
    /// The passes, in order. Only the last [`Level::Element`] one writes outputs that have a value per element.
    pub stages: &'static [Stage],
    /// How many values each row hands from one stage to a later one.
    pub row_values: usize,
    /// Which of its values are i64, whatever the launch computes in.
    pub wholes: Wholes,
    /// The code of stage N as the CUDA function `stageN`.
    pub cuda: &'static str,
}

/// The numbers of the values that are whole.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Wholes {
    pub inputs: &'static [usize],
    pub row_values: &'static [usize],
    pub outputs: &'static [usize],
}

impl Wholes {
    /// For a program that has none.
    pub const NONE: Self = Self { inputs: &[], row_values: &[], outputs: &[] };

    #[inline]
    pub(super) fn has_read(&self, read: Read) -> bool {
        match read {
            Read::Input(input) => self.inputs.contains(&input),
            Read::Row(value) => self.row_values.contains(&value),
            Read::WholeIndex => true,
            Read::Index | Read::Uniform(_) => false,
        }
    }

    #[inline]
    pub(super) fn has_sink(&self, sink: Sink) -> bool {
        match sink {
            Sink::Output(output) => self.outputs.contains(&output),
            Sink::Row(value) | Sink::Reduce(_, value) => self.row_values.contains(&value),
            Sink::Fault(_) => true,
        }
    }
}

impl Program {
    /// Fills an empty list with the numbers of the stages that these sinks need, in order. A fault is wanted only if it
    /// can happen in `compute`.
    #[inline]
    pub(super) fn needed_stages(&self, compute: DType, is_wanted: impl Fn(Sink) -> bool, needed: &mut Few<usize>) {
        for (number, stage) in self.stages.iter().enumerate().rev() {
            let is_needed = |write: &Write| match write.sink() {
                Sink::Fault(Fault::Division) if compute != DType::I64 => false,
                sink @ (Sink::Row(value) | Sink::Reduce(_, value)) => {
                    is_wanted(sink) || needed.iter().any(|&later: &usize| self.stages[later].uses(value))
                }
                sink => is_wanted(sink),
            };
            if stage.writes.iter().any(is_needed) {
                needed.push(number);
            }
        }
        needed.reverse();
    }
}

impl Stage {
    /// Whether either form of its loop reads a row value, or the terms of it.
    fn uses(&self, value: usize) -> bool {
        let by_row = self.code.and_then(|code| code.by_row).map_or(&[][..], |by_row| by_row.reads);
        self.reads.contains(&Read::Row(value)) || by_row.contains(&RowRead::Terms(value))
    }
}

/// One pass.
#[derive(Debug)]
pub struct Stage {
    /// Whether it visits each row or each element.
    pub level: Level,
    /// The slices that its code is given.
    pub reads: &'static [Read],
    /// What becomes of its results.
    pub writes: &'static [Write],
    /// Absent where every write passes a read along unchanged.
    pub code: Option<Code>,
}

/// How often a value changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Level {
    Row,
    Element,
}

/// Where a stage's operand comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    /// One of the launch's inputs.
    Input(usize),
    /// A row value of an earlier stage.
    Row(usize),
    /// Each element's position in its row.
    Index,
    /// The same, as a whole number.
    WholeIndex,
    /// One of the call's independent random draws.
    Uniform(u32),
}

/// A result of a stage.
#[derive(Clone, Copy, Debug)]
pub enum Write {
    /// The next slice that the code fills.
    Computed(Sink),
    /// The read at this position.
    Passed(usize, Sink),
}

/// Where a result goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    /// One of the launch's outputs.
    Output(usize),
    /// A row value, from a stage that visits rows.
    Row(usize),
    /// A row value, reduced from the row's elements.
    Reduce(Reduction, usize),
    /// Any value but zero is this error.
    Fault(Fault),
}

/// How the elements of a row combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}

/// An error that only the data can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A position outside the row. The value is that position, plus one unless it is negative.
    Index,
    /// A zero divisor, which matters only to integers.
    Division,
}

impl Write {
    /// Where it goes.
    #[inline]
    pub fn sink(self) -> Sink {
        match self {
            Self::Computed(sink) | Self::Passed(_, sink) => sink,
        }
    }
}

/// The slices of one call of generated code, which all have `len` elements. One of whole numbers is there as its bits.
pub struct Tile<'a, 'b, R> {
    pub(super) len: usize,
    /// The rows among which a loop over rows divides them.
    pub(super) shape: [usize; 2],
    pub(super) scalars: &'a [Scalar],
    pub(super) reads: &'a [&'a [R]],
    pub(super) writes: std::slice::IterMut<'a, &'b mut [R]>,
    pub(super) streaming: Option<Streaming>,
    /// Those that a flat loop is to fetch.
    pub(super) halves: &'a [Upcoming],
}

// Each slice is cut to `len` where the optimiser can see it, which removes the loop's bounds checks.
impl<'a, R: bytemuck::Pod> Tile<'a, '_, R> {
    /// For a flat loop, the start and length of each run of elements. Before each, it asks for as many of the halves
    /// that will be converted next. In one burst they would stall the processor, and so not arrive during the loop.
    #[inline(always)]
    pub fn runs(&self) -> impl Iterator<Item = (usize, usize)> + use<'a, R> {
        const RUN: usize = 256;
        let (len, halves, mut end) = (self.len, self.halves, 0);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let start = Some(end).filter(|&end| end < len)?;
                end = if halves.is_empty() { len } else { len.min(start + RUN) };
                for tile in halves {
                    (0..RUN / 32).for_each(|line| prefetch(tile.start.wrapping_add(2 * start + 64 * line)));
                }
                Some((start, end - start))
            },
        )
    }

    /// The launch's attributes and sizes.
    #[inline(always)]
    pub fn scalars(&self) -> &'a [Scalar] {
        self.scalars
    }

    /// One of the stage's reads.
    #[inline(always)]
    pub fn read<T: Number>(&self, index: usize) -> &'a [T::Raw] {
        &bytemuck::cast_slice(self.reads[index])[..self.len]
    }

    /// For a loop over rows, their number and their length.
    #[inline(always)]
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// For a loop over rows, a read that has elements for each, or the same for all, and the step between rows in it.
    #[inline(always)]
    pub fn rows<T: Number>(&self, index: usize) -> (&'a [T::Raw], usize) {
        let read: &[T::Raw] = bytemuck::cast_slice(self.reads[index]);
        (read, if read.len() < self.len { 0 } else { self.shape[1] })
    }

    /// For a loop over rows, a read that has one value for each.
    #[inline(always)]
    pub fn row_values<T: Number>(&self, index: usize) -> &'a [T::Raw] {
        &bytemuck::cast_slice(self.reads[index])[..self.shape[0]]
    }

    /// For a loop over rows, whether to go chunk by chunk: if they are many, and each is whole chunks.
    #[inline(always)]
    pub fn streaming(&self) -> Option<Streaming> {
        self.streaming.filter(|_| self.shape[1].is_multiple_of(16))
    }

    /// The next of the stage's computed writes.
    #[inline(always)]
    pub fn write<T: Number>(&mut self) -> &'a mut [T::Raw] {
        &mut bytemuck::cast_slice_mut(self.next_write())[..self.len]
    }

    #[inline(always)]
    fn next_write(&mut self) -> &'a mut [R] {
        self.writes.next().expect("a slice for each computed write")
    }

    /// As [`Tile::write`], for a loop that goes chunk by chunk.
    #[inline(always)]
    pub fn stream(&mut self) -> Stream<'a, R> {
        let slice = &mut self.next_write()[..self.len];
        Stream::new(slice, self.streaming.is_some_and(|streaming| streaming.covers(self.writes.len())))
    }
}

/// The whole chunks of a row, in runs so short that adding them up in lanes loses no accuracy.
#[inline(always)]
pub fn runs_of_chunks(cols: usize) -> impl Iterator<Item = Range<usize>> {
    super::tiling::chunks(0..cols / 16, 64)
}

/// The generated loop of a stage that works on floats.
pub trait Loop {
    /// Must be `#[inline(always)]`, to be compiled anew for each instruction set.
    fn run<T: Real>(tile: Tile<'_, '_, T::Raw>);
}

/// The generated loop of a stage that works on integers too.
pub trait IntegerLoop {
    /// As [`Loop::run`].
    fn run<T: Number>(tile: Tile<'_, '_, T::Raw>);
}

impl<L: IntegerLoop> Loop for L {
    #[inline(always)]
    fn run<T: Real>(tile: Tile<'_, '_, T::Raw>) {
        <L as IntegerLoop>::run::<T>(tile);
    }
}

pub(crate) type TileFn<R> = fn(Tile<'_, '_, R>);

/// A second form of a stage's loop, which goes row by row. What is the same for a whole row stays in registers,
/// and what an earlier stage has reduced need not be computed again.
#[derive(Clone, Copy, Debug)]
pub(super) struct ByRow {
    pub(super) f32: TileFn<f32>,
    pub(super) reads: &'static [RowRead],
    /// Whether it writes the sum of each row, and not the terms.
    pub(super) sums: bool,
}

/// An operand of a loop over rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowRead {
    /// A slice.
    Elements(Read),
    /// A slice, which has just one row if all are the same.
    Rows(Read),
    /// One value for the row.
    Value(Read),
    /// The elements from which this row value was reduced.
    Terms(usize),
}

/// A loop, compiled for each type that it computes in.
#[derive(Clone, Copy, Debug)]
pub struct Code {
    pub(super) f32: TileFn<f32>,
    pub(super) f64: TileFn<f64>,
    pub(super) i64: Option<TileFn<i64>>,
    pub(super) by_row: Option<ByRow>,
    pub(super) in_place: Option<InPlace>,
}

/// A form of a flat loop that finds some inputs in the outputs that replace them, and so needs no copy of either.
#[derive(Clone, Copy, Debug)]
pub(super) struct InPlace {
    pub(super) f32: TileFn<f32>,
    /// The number of each such input, and that of its output.
    pub(super) pairs: &'static [(usize, usize)],
}

impl Code {
    /// For f32 and f64.
    pub const fn float<L: Loop>() -> Self {
        Self { f32: dispatch::<L>, f64: L::run::<F64>, i64: None, by_row: None, in_place: None }
    }

    /// For i64 as well.
    pub const fn integer<L: IntegerLoop>() -> Self {
        Self { i64: Some(<L as IntegerLoop>::run::<Whole>), ..Self::float::<L>() }
    }

    /// Adds a loop over rows, with reads of its own. With `sums`, each computed write is one sum for each row.
    #[must_use]
    pub const fn by_row<L: Loop>(self, reads: &'static [RowRead], sums: bool) -> Self {
        Self { by_row: Some(ByRow { f32: dispatch::<L>, reads, sums }), ..self }
    }

    /// Adds a loop that reads the first of each pair, an input, from the second, an output.
    #[must_use]
    pub const fn in_place<L: Loop>(self, pairs: &'static [(usize, usize)]) -> Self {
        Self { in_place: Some(InPlace { f32: dispatch::<L>, pairs }), ..self }
    }
}

fn dispatch<L: Loop>(tile: Tile<'_, '_, f32>) {
    struct Run<'a, 'b, L>(Tile<'a, 'b, f32>, PhantomData<L>);
    impl<L: Loop> Task<f32> for Run<'_, '_, L> {
        type Output = ();
        #[inline(always)]
        fn run<T: Real<Raw = f32>>(self) {
            L::run::<T>(self.0);
        }
    }
    f32::dispatch(Run::<L>(tile, PhantomData));
}

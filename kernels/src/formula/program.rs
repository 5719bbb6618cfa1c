//! What the generator emits for a formula.

use std::marker::PhantomData;
use std::ops::Range;

use super::streaming::{Stream, Streaming};
use crate::isa::{Float, Task};
use crate::math::{F64, Int, Number, Real};

/// A formula as a sequence of passes over rows.
#[derive(Debug)]
pub struct Program {
    /// The passes, in order. Only the last [`Level::Element`] one writes outputs that have a value per element.
    pub stages: &'static [Stage],
    /// How many values each row hands from one stage to a later one.
    pub row_values: usize,
    /// The code of stage N as the CUDA function `stageN`.
    pub cuda: &'static str,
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
    /// One of the call's independent random draws. Draw 0 uses the launch's key, and the others a fork of it.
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

/// The slices of one call of generated code, which all have `len` elements.
pub struct Tile<'a, 'b, R> {
    pub(super) len: usize,
    /// The rows among which a loop over rows divides them.
    pub(super) shape: [usize; 2],
    pub(super) scalars: &'a [R],
    pub(super) reads: &'a [&'a [R]],
    pub(super) writes: std::slice::IterMut<'a, &'b mut [R]>,
    pub(super) streaming: Option<Streaming<'a, R>>,
}

// Each slice is cut to `len` where the optimiser can see it, which removes the loop's bounds checks.
impl<'a, R: bytemuck::Pod> Tile<'a, '_, R> {
    /// The number of elements.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.len
    }

    /// One of the launch's scalars.
    #[inline(always)]
    pub fn scalar<T: Number<Raw = R>>(&self, index: usize) -> T {
        T::new(self.scalars[index])
    }

    /// One of the stage's reads.
    #[inline(always)]
    pub fn read(&self, index: usize) -> &'a [R] {
        &self.reads[index][..self.len]
    }

    /// For a loop over rows, their number and their length.
    #[inline(always)]
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// For a loop over rows, a read that has elements for each, or the same for all, and the step between rows in it.
    #[inline(always)]
    pub fn rows(&self, index: usize) -> (&'a [R], usize) {
        (self.reads[index], if self.reads[index].len() < self.len { 0 } else { self.shape[1] })
    }

    /// For a loop over rows, a read that has one value for each.
    #[inline(always)]
    pub fn row_values(&self, index: usize) -> &'a [R] {
        &self.reads[index][..self.shape[0]]
    }

    /// For a loop over rows, whether to go chunk by chunk: if they are many, and each is whole chunks.
    #[inline(always)]
    pub fn streaming(&self) -> Option<Streaming<'a, R>> {
        self.streaming.filter(|_| self.shape[1].is_multiple_of(16))
    }

    /// The next of the stage's computed writes.
    #[inline(always)]
    pub fn write(&mut self) -> &'a mut [R] {
        &mut self.writes.next().expect("a slice for each computed write")[..self.len]
    }

    /// As [`Tile::write`], for a loop that goes chunk by chunk.
    #[inline(always)]
    pub fn stream(&mut self) -> Stream<'a, R> {
        let slice = self.write();
        Stream::new(slice, self.streaming.is_some_and(|streaming| streaming.covers(self.writes.len())))
    }
}

/// The running sums of a loop that adds up a row, of which term `i` goes to lane `i % 16`.
pub type Lanes<T> = [T; 16];

/// The whole chunks of a row, in runs so short that adding them up in lanes loses no accuracy.
#[inline(always)]
pub fn runs_of_chunks(cols: usize) -> impl Iterator<Item = Range<usize>> {
    super::tiling::chunks(0..cols / 16, 64)
}

/// The sum of the lanes.
#[inline(always)]
pub fn sum_of_lanes<T: Number>(lanes: Lanes<T>) -> T {
    let half: [T; 8] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + 8]);
    // Otherwise the optimiser lays out the loop that makes the lanes to suit this tree, in pairs.
    let [a, b, c, d, e, f, g, h] = std::hint::black_box(half);
    ((a + e) + (c + g)) + ((b + f) + (d + h))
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

pub(super) type TileFn<R> = fn(Tile<'_, '_, R>);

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
}

impl Code {
    /// For f32 and f64.
    pub const fn float<L: Loop>() -> Self {
        Self { f32: dispatch::<L>, f64: L::run::<F64>, i64: None, by_row: None }
    }

    /// For i64 as well.
    pub const fn integer<L: IntegerLoop>() -> Self {
        Self { i64: Some(<L as IntegerLoop>::run::<Int>), ..Self::float::<L>() }
    }

    /// Adds a loop over rows, with reads of its own. With `sums`, each computed write is one sum for each row.
    #[must_use]
    pub const fn by_row<L: Loop>(self, reads: &'static [RowRead], sums: bool) -> Self {
        Self { by_row: Some(ByRow { f32: dispatch::<L>, reads, sums }), ..self }
    }

    /// Runs it on slices of `len` elements, one for each of the stage's reads and computed writes.
    #[inline]
    pub fn run(&self, len: usize, scalars: &[f32], reads: &[&[f32]], writes: &mut [&mut [f32]]) {
        (self.f32)(Tile { len, shape: [1, len], scalars, reads, writes: writes.iter_mut(), streaming: None });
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

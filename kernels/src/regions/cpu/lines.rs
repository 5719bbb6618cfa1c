//! What the generated loop of a region is given.
//!
//! It sees only chunks of sixteen lanes, in stretches along which every operand and result advances. One that is the
//! same all along a line, or is reduced along it, is a stretch of scratch that is used again and again. So one loop
//! with no branch serves every layout.

use std::marker::PhantomData;

use super::places::PLACES;
use crate::formula::Reduction;
use crate::isa::{Float, Task, prefetch};
use crate::math::{F64, Number, Real, Whole, select};
use crate::{DType, Scalar};

pub(super) const LANES: usize = 16;
pub(super) const LONGEST_STRETCH: usize = 16 * LANES;
/// How far ahead of its use a tensor is fetched.
const AHEAD_BYTES: usize = 2048;

/// Where one operand or result starts in each line.
pub(super) type Starts = [*mut u8; PLACES];

/// How one operand or result lies along each line.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    element_size: usize,
    /// The bytes from one stretch to the next.
    advance: usize,
    /// For a result, whether it joins what is there. A maximum and a minimum always do.
    combines: bool,
    /// What it joins otherwise: a stretch that is neutral in a sum.
    neutral: *const u8,
}

impl Stream {
    /// `advance` is in elements.
    pub(super) fn new(dtype: DType, advance: usize, combines: bool) -> Self {
        // They must come from outside the loop: where the optimiser can see them, it takes the lanes apart.
        static F32: [f32; LONGEST_STRETCH] = [-0.0; LONGEST_STRETCH];
        static F64: [f64; LONGEST_STRETCH] = [-0.0; LONGEST_STRETCH];
        static I64: [i64; LONGEST_STRETCH] = [0; LONGEST_STRETCH];
        let neutral = match dtype {
            DType::F32 => F32.as_ptr().cast(),
            DType::F64 => F64.as_ptr().cast(),
            _ => I64.as_ptr().cast(),
        };
        Self { element_size: dtype.size(), advance: advance * dtype.size(), combines, neutral }
    }
}

/// Some lines of a region, of equal length.
pub struct Lines<'a> {
    pub(super) scalars: &'a [Scalar],
    /// The operands, and then the results.
    pub(super) streams: &'a [Stream],
    /// One for each stream. This thread alone may write the results there.
    pub(super) starts: &'a [Starts],
    pub(super) count: usize,
    /// In whole chunks.
    pub(super) len: usize,
    /// In whole chunks too, and at most [`LONGEST_STRETCH`].
    pub(super) stretch: usize,
}

/// Sixteen neighbours in a line.
pub struct Chunk<'a, const N: usize> {
    streams: &'a [Stream; N],
    /// Those of the streams, as constants, so that the optimiser drops the check of each access.
    element_sizes: [usize; N],
    /// Where each stream's stretch starts.
    starts: &'a [*mut u8; N],
    /// From there.
    column: usize,
}

impl Lines<'_> {
    /// The launch's attributes and sizes.
    #[inline(always)]
    pub fn scalars(&self) -> &[Scalar] {
        self.scalars
    }

    /// Visits every chunk. `element_sizes` has the size of each operand's numbers, and then each result's.
    ///
    /// This is compiled four times for every region, and so would any closure in it be.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    pub fn each_chunk<const N: usize>(&self, element_sizes: [usize; N], mut visit: impl FnMut(Chunk<N>)) {
        let (&streams, line_starts) = self.checked(element_sizes);
        let &Self { count, len, stretch, .. } = self;
        for line in 0..count.min(PLACES) {
            let (mut starts, mut left) = ([std::ptr::null_mut(); N], len);
            for at in 0..N {
                starts[at] = line_starts[at][line];
            }
            while left > 0 {
                let (end, mut column) = (stretch.min(left), 0);
                loop {
                    visit(Chunk { streams: &streams, element_sizes, starts: &starts, column });
                    column += LANES;
                    if column >= end {
                        break;
                    }
                }
                for at in 0..N {
                    starts[at] = starts[at].wrapping_add(streams[at].advance);
                }
                left -= end;
            }
        }
    }

    /// Its streams and their starts, which must be those that the code was generated for.
    #[inline(never)]
    fn checked<const N: usize>(&self, element_sizes: [usize; N]) -> (&[Stream; N], &[Starts; N]) {
        assert!(self.streams.iter().map(|stream| stream.element_size).eq(element_sizes), "the code is the region's");
        self.streams.first_chunk().zip(self.starts.first_chunk()).expect("each stream has its starts")
    }
}

#[allow(unsafe_code)]
impl<const N: usize> Chunk<'_, N> {
    /// Its place in a stretch of the stream `at`.
    #[inline(always)]
    fn within<T: Number>(&self, stretch: *const u8, at: usize) -> *mut [T; LANES] {
        assert!(self.element_sizes[at] == size_of::<T>());
        stretch.cast::<T>().wrapping_add(self.column).cast_mut().cast()
    }

    /// Asks for the memory that the stream `at` will come to.
    #[inline(always)]
    pub fn fetch_ahead(&self, at: usize) {
        prefetch(self.starts[at].wrapping_add(self.column * self.element_sizes[at] + AHEAD_BYTES));
    }

    /// An operand.
    #[inline(always)]
    pub fn read<T: Number>(&self, at: usize) -> [T; LANES] {
        // SAFETY: the driver has checked that each line lies in its memory, and any bits are a number.
        unsafe { self.within(self.starts[at], at).read() }
    }

    /// Delivers a result, which comes after the operands.
    #[inline(always)]
    pub fn write<T: Number>(&self, at: usize, reduction: Reduction, values: [T; LANES]) {
        let (start, Stream { combines, neutral, .. }) = (self.starts[at].cast_const(), self.streams[at]);
        // Where the optimiser can see that an extreme stays in its place, it makes a masked store, which is slow.
        let earlier = select(combines, start, neutral);
        // SAFETY: as for a read, and the neutral stretch has numbers of this size.
        let mut results = unsafe { self.within::<T>(earlier, at).read() };
        for lane in 0..LANES {
            let (earlier, value) = (results[lane], values[lane]);
            results[lane] = match reduction {
                Reduction::Sum => earlier + value,
                Reduction::Max => earlier.maximum(value),
                Reduction::Min => earlier.minimum(value),
            };
        }
        // SAFETY: as for a read, and the line of a result is this thread's to write.
        unsafe { self.within(start, at).write(results) }
    }
}

/// The generated loop of a region that works on floats.
pub trait RegionLoop {
    /// Must be `#[inline(always)]`, to be compiled anew for each instruction set.
    fn run<T: Real>(lines: &Lines);
}

/// The generated loop of a region that works on integers too.
pub trait IntegerRegionLoop {
    /// As [`RegionLoop::run`].
    fn run<T: Number>(lines: &Lines);
}

impl<L: IntegerRegionLoop> RegionLoop for L {
    #[inline(always)]
    fn run<T: Real>(lines: &Lines) {
        <L as IntegerRegionLoop>::run::<T>(lines);
    }
}

/// A region's loop, compiled for each type that it computes in.
#[derive(Clone, Copy, Debug)]
pub struct RegionCode {
    f32: fn(&Lines),
    f64: fn(&Lines),
    i64: Option<fn(&Lines)>,
}

impl RegionCode {
    /// For f32 and f64.
    pub const fn float<L: RegionLoop>() -> Self {
        Self { f32: dispatch::<L>, f64: L::run::<F64>, i64: None }
    }

    /// For i64 as well.
    pub const fn integer<L: IntegerRegionLoop>() -> Self {
        Self { i64: Some(<L as IntegerRegionLoop>::run::<Whole>), ..Self::float::<L>() }
    }

    pub(super) fn select(self, compute: DType) -> fn(&Lines) {
        match compute {
            DType::F64 => self.f64,
            DType::I64 => self.i64.expect("integers reach only the regions that are compiled for them"),
            _ => self.f32,
        }
    }
}

fn dispatch<L: RegionLoop>(lines: &Lines) {
    struct OnIsa<'a, L>(&'a Lines<'a>, PhantomData<L>);
    impl<L: RegionLoop> Task<f32> for OnIsa<'_, L> {
        type Output = ();
        #[inline(always)]
        fn run<T: Real<Raw = f32>>(self) {
            L::run::<T>(self.0);
        }
    }
    f32::dispatch(OnIsa::<L>(lines, PhantomData));
}

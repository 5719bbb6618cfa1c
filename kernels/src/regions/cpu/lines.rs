//! What the generated loop of a region is given.
//!
//! It sees only chunks of sixteen lanes. An operand that is the same all along a line, and a result that is reduced
//! along it, are a chunk of scratch that does not advance, so one loop with no branch serves every layout.

use std::marker::PhantomData;

use crate::formula::Reduction;
use crate::isa::{Float, Task};
use crate::math::{F64, Number, Real, Whole, select};
use crate::{DType, Scalar};

pub(super) const LANES: usize = 16;

/// How one operand or result lies along each line.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    element_size: usize,
    /// Of a column, the bits that count towards its address.
    mask: usize,
    /// For a result, whether it joins what is there.
    combines: bool,
    /// What it joins otherwise: a neutral chunk for a sum, for a maximum and for a minimum.
    neutral: *const u8,
    /// From `LANES - overlap` on, whether each lane of a chunk counts.
    counted: &'static [u32; 2 * LANES],
}

impl Stream {
    /// Its tables must come from outside the loop: where the optimiser can see them, it takes the lanes apart.
    pub(super) fn new(dtype: DType, mask: usize, combines: bool) -> Self {
        static F32: [[f32; LANES]; 3] = [[-0.0; LANES], [f32::NEG_INFINITY; LANES], [f32::INFINITY; LANES]];
        static F64: [[f64; LANES]; 3] = [[-0.0; LANES], [f64::NEG_INFINITY; LANES], [f64::INFINITY; LANES]];
        static I64: [[i64; LANES]; 3] = [[0; LANES], [i64::MIN; LANES], [i64::MAX; LANES]];
        static ONLY_NEW: [u32; 2 * LANES] = {
            let mut flags = [0; 2 * LANES];
            flags.split_at_mut(LANES).1.copy_from_slice(&[1; LANES]);
            flags
        };
        let neutral = match dtype {
            DType::F32 => F32.as_ptr().cast(),
            DType::F64 => F64.as_ptr().cast(),
            _ => I64.as_ptr().cast(),
        };
        let counted = if combines { &ONLY_NEW } else { &[1; 2 * LANES] };
        Self { element_size: dtype.size(), mask, combines, neutral, counted }
    }
}

/// Some lines of a region, of equal length.
pub struct Lines<'a> {
    pub(super) scalars: &'a [Scalar],
    /// The operands, and then the results.
    pub(super) streams: &'a [Stream],
    /// For each line, where each stream starts. This thread alone may write the results there.
    pub(super) starts: &'a [*mut u8],
    /// With fewer than a chunk, each stream that advances has room for the rest of one before its start.
    pub(super) len: usize,
}

/// Sixteen neighbours in a line.
pub struct Chunk<'a, const N: usize> {
    streams: &'a [Stream; N],
    starts: &'a [*mut u8; N],
    /// It wraps below zero in a line that is shorter than a chunk.
    column: usize,
    /// The first lanes, which an earlier chunk has covered.
    overlap: usize,
}

impl Lines<'_> {
    /// The launch's attributes and sizes.
    #[inline(always)]
    pub fn scalars(&self) -> &[Scalar] {
        self.scalars
    }

    /// Visits every chunk. `element_sizes` has the size of each operand's numbers, and then each result's.
    #[inline(always)]
    pub fn each_chunk<const N: usize>(&self, element_sizes: [usize; N], mut visit: impl FnMut(Chunk<N>)) {
        assert!(self.streams.iter().map(|stream| stream.element_size).eq(element_sizes), "the code is the region's");
        // Constant sizes let the optimiser drop the check of each access.
        let streams = &std::array::from_fn(|at| Stream { element_size: element_sizes[at], ..self.streams[at] });
        let last = self.len as isize - LANES as isize;
        for starts in self.starts.as_chunks::<N>().0 {
            let (starts, mut next) = (&{ *starts }, 0);
            while next < self.len as isize {
                let column = next.min(last);
                visit(Chunk { streams, starts, column: column as usize, overlap: (next - column) as usize % LANES });
                next += LANES as isize;
            }
        }
    }
}

#[allow(unsafe_code)]
impl<const N: usize> Chunk<'_, N> {
    #[inline(always)]
    fn address<T: Number>(&self, at: usize) -> *mut [T; LANES] {
        assert!(self.streams[at].element_size == size_of::<T>());
        self.starts[at].cast::<T>().wrapping_add(self.column & self.streams[at].mask).cast()
    }

    /// An operand.
    #[inline(always)]
    pub fn read<T: Number>(&self, at: usize) -> [T; LANES] {
        // SAFETY: the driver has checked that each line lies in its memory, and any bits are a number.
        unsafe { self.address(at).read() }
    }

    /// Delivers a result, which comes after the operands.
    #[inline(always)]
    pub fn write<T: Number>(&self, at: usize, reduction: Reduction, values: [T; LANES]) {
        let (address, Stream { combines, neutral, counted, .. }) = (self.address::<T>(at), self.streams[at]);
        let neutral = neutral.cast::<[T; LANES]>().wrapping_add(reduction as usize);
        // SAFETY: as for a read, and there are three neutral chunks with numbers of this size.
        let mut results = unsafe { select(combines, address.cast_const(), neutral).read() };
        let counted = &counted[LANES - self.overlap..][..LANES];
        for lane in 0..LANES {
            let (earlier, value) =
                (results[lane], select(counted[lane] != 0, values[lane], T::of(reduction.neutral())));
            results[lane] = match reduction {
                Reduction::Sum => earlier + value,
                Reduction::Max => earlier.maximum(value),
                Reduction::Min => earlier.minimum(value),
            };
        }
        // SAFETY: as for a read, and the line of a result is this thread's to write.
        unsafe { address.write(results) }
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
    struct Run<'a, L>(&'a Lines<'a>, PhantomData<L>);
    impl<L: RegionLoop> Task<f32> for Run<'_, L> {
        type Output = ();
        #[inline(always)]
        fn run<T: Real<Raw = f32>>(self) {
            L::run::<T>(self.0);
        }
    }
    f32::dispatch(Run::<L>(lines, PhantomData));
}

//! The last chunk of a line overlaps the one before. Its terms wait in scratch, so that none counts twice, and so
//! does an operand that a result overwrites.

use super::lines::{LANES, Starts};
use super::places::PLACES;
use super::scratch::Scratch;
use super::transfer::set;
use crate::DType;
use crate::formula::{Compute, Reduction, with_compute};
use crate::isa::vectorised;
use crate::math::select;

pub(super) struct Tails {
    reduction: Reduction,
    /// A chunk for each line of a tile.
    scratch: Scratch,
    /// Where those belong.
    homes: Box<Starts>,
}

impl Tails {
    pub(super) fn new(dtype: DType, reduction: Reduction) -> Self {
        let mut scratch = Scratch::new(PLACES * LANES, dtype);
        with_compute!(dtype, T => set(scratch.as_mut_slice::<T>(), reduction.identity()));
        Self { reduction, scratch, homes: Box::new([std::ptr::null_mut(); PLACES]) }
    }

    pub(super) fn divert(&mut self, starts: &mut [*mut u8]) {
        let (first, step) = (self.scratch.span.address(0, PLACES * LANES), LANES * self.scratch.span.dtype.size());
        self.homes[..starts.len()].copy_from_slice(starts);
        starts.iter_mut().enumerate().for_each(|(line, start)| *start = first.wrapping_add(line * step));
    }

    /// Copies the last chunk of each line, for [`Tails::divert`] to lead to.
    ///
    /// # Safety
    /// The lines must be alive, and have this length, which is a chunk or more.
    pub(super) unsafe fn preserve(&mut self, starts: &[*mut u8], len: usize) {
        with_compute!(self.scratch.span.dtype, T => {
            for (chunk, start) in self.scratch.as_mut_slice::<T>().as_chunks_mut::<LANES>().0.iter_mut().zip(starts) {
                // SAFETY: the caller vouches for the line.
                *chunk = unsafe { start.cast::<T>().add(len - LANES).cast::<[T; LANES]>().read() };
            }
        });
    }

    /// Adds the last `new` lanes of each chunk to its home, and clears it.
    ///
    /// # Safety
    /// Each start that was diverted must be that of a chunk which nothing else touches meanwhile.
    pub(super) unsafe fn deliver(&mut self, lines: usize, new: usize) {
        let (homes, dtype) = (&self.homes[..lines], self.scratch.span.dtype);
        // SAFETY: the caller vouches for the homes.
        with_compute!(dtype, T => vectorised(#[inline(always)] || unsafe {
            let chunks = self.scratch.as_mut_slice::<T>().as_chunks_mut().0;
            match self.reduction {
                // Spelt out so that each arm is compiled for a constant.
                Reduction::Sum => deliver(Reduction::Sum, chunks, homes, new),
                Reduction::Max => deliver(Reduction::Max, chunks, homes, new),
                Reduction::Min => deliver(Reduction::Min, chunks, homes, new),
            }
        }));
    }
}

#[inline(always)]
unsafe fn deliver<T: Compute>(reduction: Reduction, chunks: &mut [[T; LANES]], homes: &[*mut u8], new: usize) {
    // Where the optimiser can see lanes' numbers, it takes them apart.
    static OLD_THEN_NEW: [[u32; LANES]; 2] = [[0; LANES], [1; LANES]];
    let is_new = &OLD_THEN_NEW.as_flattened()[new..][..LANES];
    for (chunk, home) in chunks.iter_mut().zip(homes) {
        let (terms, home) = (std::mem::replace(chunk, [reduction.identity(); LANES]), home.cast::<[T; LANES]>());
        // SAFETY: the caller vouches for the home.
        let mut totals = unsafe { home.read() };
        for lane in 0..LANES {
            totals[lane] =
                reduction.combine(totals[lane], select(is_new[lane] != 0, terms[lane], reduction.identity()));
        }
        // SAFETY: as above.
        unsafe { home.write(totals) };
    }
}

//! Runs one region on one block, on one thread.
//!
//! The generated loop goes along lines, in memory of its own type. An operand that does not lie so gets a stand-in in
//! scratch, and the block is cut into pieces until all stand-ins are small.
#![allow(unsafe_code)]

mod arrange;
mod lines;
mod pieces;
mod places;
mod runs;
mod scratch;
mod stand_in;
mod tails;
mod tile;
mod transfer;

use std::sync::{Mutex, PoisonError};

pub use lines::{Chunk, IntegerRegionLoop, Lines, RegionCode, RegionLoop};

use super::edges::around;
use super::schedule::Check;
use super::view::{Backing, Span, View};
use super::work::Work;
use crate::formula::{Compute, Reduction, with_compute};
use crate::isa::vectorised;
use crate::layout::Dims;
use crate::{Error, Result, parallel};

/// # Safety
/// The views' memory must be alive. Nothing else may touch the elements that they write, or write those that they read.
pub(super) unsafe fn run(code: RegionCode, work: &Work, shape: &[usize], mut views: Vec<View>, faults: &Faults) {
    views.iter_mut().for_each(|view| view.fold_picks(shape));
    let (shape, line_dims) = arrange::for_lines(shape, &mut views);
    let (code, scalars) = (code.select(work.launch.compute), work.launch.scalars);
    let largest_stand_in = if work.has_tiny_blocks { 3 * lines::LANES } else { 1 << 15 };
    let job = pieces::Job { code, scalars, line_dims, largest_stand_in, faults };
    let Some(interior) = arrange::interior_chunks(&shape, &views) else { return job.run(&shape, &views) };
    let all: Dims = (0..shape.len()).collect();
    for area in around(&shape, shape.len() - 1, interior) {
        let (shape, mut views): (Dims, _) = (area.iter().map(ExactSizeIterator::len).collect(), views.clone());
        for view in &mut views {
            view.restrict(&area, &all);
            view.fold_picks(&shape);
        }
        job.run(&shape, &views);
    }
}

/// Sets a view, which has no picks, to what a reduction starts from.
///
/// # Safety
/// As for [`run`].
pub(super) unsafe fn fill(shape: &[usize], view: &View, reduction: Reduction) {
    let mut views = [view.clone()];
    let shape = arrange::in_memory_order(shape, &mut views);
    let Backing::Memory(span) = view.backing else { unreachable!("a value lies in memory") };
    let area = shape.iter().map(|&size| 0..size).collect();
    with_compute!(view.dtype, T => transfer::fill::<T>(span, &views[0], &area, reduction.identity()));
}

/// Combines partial results into the total, in order.
///
/// # Safety
/// The spans must be alive, apart from each other, and touched by nothing else.
pub(super) unsafe fn merge(total: Span, partials: &[Span], reduction: Reduction) {
    fn merge_as<T: Compute>(total: &mut [T], partials: &[&[T]], reduction: Reduction) {
        const PIECE: usize = 1 << 13;
        parallel::for_each(total.len() * partials.len(), total.chunks_mut(PIECE).enumerate(), |(piece, total)| {
            for partial in partials {
                vectorised(
                    #[inline(always)]
                    || reduction.combine_each(total.iter_mut(), &partial[piece * PIECE..]),
                );
            }
        });
    }
    // SAFETY: the caller vouches for the spans.
    with_compute!(total.dtype, T => unsafe {
        let partials: Vec<&[T]> = partials.iter().map(|partial| partial.slice(0, partial.len)).collect();
        merge_as(total.slice_mut(0, total.len), &partials, reduction);
    });
}

impl Span {
    /// # Safety
    /// The memory must be alive, and nothing may write these elements meanwhile.
    #[inline(always)]
    unsafe fn slice<'a, S: crate::Stored>(self, first: i64, len: usize) -> &'a [S] {
        assert!(S::DTYPE == self.dtype);
        // SAFETY: the elements lie in the span and have this type, and the caller vouches for the rest.
        if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.address(first, len).cast(), len) } }
    }

    /// # Safety
    /// The memory must be alive and writable, and nothing else may touch these elements meanwhile.
    #[inline(always)]
    unsafe fn slice_mut<'a, S: crate::Stored>(self, first: i64, len: usize) -> &'a mut [S] {
        assert!(S::DTYPE == self.dtype);
        // SAFETY: as above.
        if len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(self.address(first, len).cast(), len) } }
    }
}

/// The least fault of a call, so that the error does not depend on timing: its check, its value, and the axis's size.
#[derive(Default)]
pub(super) struct Faults(Mutex<Option<(Check, i64, usize)>>);

impl Faults {
    fn report(&self, fault: (Check, i64, usize)) {
        let mut least = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *least = Some(least.map_or(fault, |least| least.min(fault)));
    }

    pub(super) fn into_result(self) -> Result<()> {
        match self.0.into_inner().unwrap_or_else(PoisonError::into_inner) {
            None => Ok(()),
            Some((Check::Position(_, axis), value, size)) => {
                Err(Error::PositionOutOfRange { axis, position: value - i64::from(value > 0), size })
            }
            Some(_) => Err(Error::DivisionByZero),
        }
    }
}

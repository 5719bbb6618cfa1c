//! Runs one region on one block, on one thread.
//!
//! The generated loop goes along lines, in memory of its own type. An operand that does not lie so gets a stand-in in
//! scratch, and the block is cut into pieces until all stand-ins are small.
#![allow(unsafe_code)]

mod arrange;
mod lines;
mod pieces;
mod places;
mod product;
mod runs;
mod scan;
mod scratch;
mod spread;
mod stand_in;
mod tails;
mod tile;
mod transfer;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

pub use lines::{Chunk, IntegerRegionLoop, Lines, RegionCode, RegionLoop};
pub(super) use product::multiply;
pub(super) use scan::scan;
pub(super) use spread::spread;

use super::blocks::Area;
use super::edges::around;
use super::schedule::Check;
use super::view::{Affine, Backing, Span, View};
use super::work::{Work, bits};
use crate::formula::{Compute, Reduction, with_compute};
use crate::isa::vectorised;
use crate::layout::Dims;
use crate::{DType, Error, Result, gemm, parallel, with_stored};

/// # Safety
/// The views' memory must be alive. Nothing else may touch the elements that they write, or write those that they read.
/// A result may lie exactly where an operand does.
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
    if span.dtype == view.dtype {
        with_compute!(span.dtype, T => transfer::fill::<T>(span, &views[0], &area, reduction.identity()));
    } else {
        with_stored!(span.dtype, S => transfer::fill(span, &views[0], &area, S::default()));
    }
}

/// The ranges along one dimension of an area, of a grain each, in which the mask is true somewhere.
///
/// # Safety
/// As for [`run`].
pub(super) unsafe fn visible_parts(work: &Work, mask: &View, area: &Area, dim: usize) -> Vec<Range<usize>> {
    const MOST: usize = 1 << 15;
    let (mut strides, mut face, mut batch): (Dims, usize, Area) = (smallvec::smallvec![0; area.len()], 1, area.clone());
    batch.iter_mut().enumerate().filter(|(other, _)| !mask.varies(*other)).for_each(|(_, it)| it.end = it.start + 1);
    for other in bits(work.masked).filter(|&other| other != dim) {
        (strides[other], face) = (face, face * batch[other].len());
    }
    strides[dim] = face;
    let (grain, mut parts) = (work.limits.grain, Vec::new());
    if face == 0 || face * grain > 4 * MOST {
        return vec![area[dim].clone()];
    }
    for offsets in gemm::ranges(area[dim].len(), (MOST / face / grain).max(1) * grain) {
        batch[dim] = area[dim].start + offsets.start..area[dim].start + offsets.end;
        // The innermost dimension must come last.
        let mut order: Dims = (0..area.len()).collect();
        order.sort_by_key(|&dim| (strides[dim] != 0, std::cmp::Reverse(strides[dim])));
        let (mut view, mut flags) = (mask.clone(), scratch::Scratch::new(offsets.len() * face, DType::F32));
        view.restrict(&batch, &order);
        let (own, layout): (Area, Dims) = order.iter().map(|&dim| (0..batch[dim].len(), strides[dim])).unzip();
        transfer::gather::<f32>(&view, &own, flags.as_mut_slice(), &Affine::new(0, &layout));
        let has_one =
            |flags: &[f32]| flags.chunks(64).any(|some| some.iter().fold(0, |all, it| all | it.to_bits() << 1) != 0);
        let grains = batch[dim].clone().step_by(grain).zip(flags.as_mut_slice().chunks(grain * face));
        parts
            .extend(grains.filter(|(_, flags)| has_one(flags)).map(|(start, flags)| start..start + flags.len() / face));
    }
    parts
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

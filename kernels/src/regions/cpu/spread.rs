//! Shares one region of one block among the threads, in pieces that depend on its shape alone.

use std::cmp::Reverse;

use super::{Faults, fill, transfer};
use crate::formula::{Reduction, with_compute};
use crate::layout::Dims;
use crate::regions::blocks::{Area, Cut};
use crate::regions::products::VECTOR;
use crate::regions::sweep::allocate;
use crate::regions::view::{Affine, Backing, Span, Use, View, restricted};
use crate::regions::work::{Work, bits, elements};
use crate::{Result, parallel};

/// A result that several pieces would write. Each has sums of its own instead, which are then added up in order.
struct Partials {
    result: usize,
    /// The dimensions along which it varies.
    dims: u64,
    /// Where an element lies in the first copy.
    place: Affine,
    span: Span,
    len: usize,
}

/// Runs `body` on about this many pieces.
///
/// # Safety
/// As for [`super::run`]. `body` must touch only the views that it is given.
pub(in crate::regions) unsafe fn spread(
    work: &Work,
    pieces: usize,
    shape: &[usize],
    mut views: Vec<View>,
    body: &(dyn Fn(&[usize], Vec<View>) + Sync),
) -> Result<()> {
    if pieces < 2 {
        body(shape, views);
        return Ok(());
    }
    let all = shape.iter().enumerate().fold(0, |dims, (dim, _)| dims | 1 << dim);
    let (cut, mut partials) = (cut(work, pieces, shape, &views), Vec::new());
    let mut buffers: Vec<_> = views.iter().map(|_| None).collect();
    for (result, view) in views.iter_mut().enumerate().filter(|(_, view)| is_written(view)) {
        let (dims, len) = (view.dims(), elements(shape, view.dims()));
        view.foreign_runs = 1;
        if cut.copies(dims) > 1 {
            let buffer = buffers[result].insert(allocate(work, cut.copies(dims) * len, view.dtype)?);
            let span = Span::of_mut(buffer, view.dtype);
            partials.push(Partials { result, dims, place: packed_like(view, shape), span, len });
        }
    }
    parallel::for_each(usize::MAX, 0..cut.tasks(), |piece| {
        let (area, mut views) = (cut.area_of(piece, shape), views.clone());
        for it in &partials {
            let (view, start) = (&mut views[it.result], (cut.copy_of(piece, it.dims) * it.len) as i64);
            let place = Affine { start, ..it.place.clone() };
            *view = View::new(Backing::Memory(it.span), view.dtype, Use::Combine(reduction_of(view)), place);
            if let Some((shape, own)) = restricted(&area, it.dims, vec![view.clone()]) {
                // SAFETY: this part of this copy is the piece's alone.
                unsafe { fill(&shape, &own[0], reduction_of(view)) };
            }
        }
        restricted(&area, all, views).into_iter().for_each(|(shape, views)| body(&shape, views));
    });
    for it in &partials {
        let (mut dims, corner): (Dims, Area) = (bits(it.dims).collect(), shape.iter().map(|_| 0..1).collect());
        dims.sort_by_key(|&dim| Reverse(it.place.steps[dim]));
        let (mut view, (area, strides)): (_, (Area, Dims)) =
            (views[it.result].clone(), dims.iter().map(|&dim| (0..shape[dim], it.place.steps[dim] as usize)).unzip());
        view.restrict(&corner, &dims);
        let [total, others] =
            [(0, it.len), (it.len, it.span.len - it.len)].map(|(first, len)| it.span.part(first, len));
        let others: Vec<Span> = (0..others.len).step_by(it.len).map(|first| others.part(first, it.len)).collect();
        // SAFETY: the pieces have ended, and the copies lie apart.
        with_compute!(view.dtype, T => unsafe {
            super::merge(total, &others, reduction_of(&view));
            transfer::scatter::<T>(&view, &area, total.slice(0, it.len), &Affine::new(0, &strides), &Faults::default());
        });
    }
    Ok(())
}

fn is_written(view: &View) -> bool {
    view.usage != Use::Read && matches!(view.backing, Backing::Memory(_))
}

/// A product that replaces its result is still a sum.
fn reduction_of(view: &View) -> Reduction {
    if let Use::Combine(reduction) = view.usage { reduction } else { Reduction::Sum }
}

/// The elements of a view with no gaps between them, in the order of its memory.
fn packed_like(view: &View, shape: &[usize]) -> Affine {
    let (mut dims, mut strides): (Dims, Dims) = (bits(view.dims()).collect(), smallvec::smallvec![0; shape.len()]);
    dims.sort_by_key(|&dim| view.place.steps[dim].unsigned_abs().wrapping_sub(1));
    dims.iter().fold(1, |step, &dim| {
        strides[dim] = step;
        step * shape[dim]
    });
    Affine::new(0, &strides)
}

/// Halves again and again the side that adds the least traffic, for as long as the partial sums stay small.
fn cut(work: &Work, pieces: usize, shape: &[usize], views: &[View]) -> Cut {
    let (limits, mut cut) = (work.limits, Cut { aligned: u64::MAX, ..Cut::none(shape) });
    let results = || views.iter().filter(|view| is_written(view));
    // Terms that subscripts place may meet.
    let scatters = |dim: usize| results().any(|view| view.picks_vary(dim) && view.place.steps[dim] == 0);
    let worth = (pieces * limits.task / 32).min(limits.temporaries / 2).max(limits.cache / 2);
    while 2 * cut.tasks() <= pieces.min(limits.tasks) {
        let halved = |dim: usize| {
            let mut halved = cut.clone();
            halved.parts[dim] *= 2;
            let shared = results().map(View::dims).filter(|&dims| halved.copies(dims) > 1);
            let partials: usize = shared.map(|dims| halved.copies(dims) * elements(shape, dims)).sum();
            let (len, piece): (_, Dims) = (
                shape[dim] / halved.parts[dim],
                shape.iter().zip(&cut.parts).map(|(size, parts)| size / parts).collect(),
            );
            // Both halves go through what lacks the dimension, and short runs of memory are slow to go through.
            let traffic = views.iter().map(|view| match view.place.steps[dim] {
                _ if !view.varies(dim) => elements(&piece, view.dims()) * if is_written(view) { 4 } else { 1 },
                1 => elements(&piece, view.dims()) * VECTOR / len.max(1),
                _ => 0,
            });
            (len > 0 && partials <= worth && !scatters(dim)).then(|| ((traffic.sum::<usize>(), Reverse(len)), halved))
        };
        let Some((_, halved)) = (0..shape.len()).filter_map(halved).min_by_key(|(cost, _)| *cost) else { break };
        cut = halved;
    }
    cut
}

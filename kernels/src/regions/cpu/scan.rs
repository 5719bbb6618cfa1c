//! Runs one scan on one block, on one thread. Its lanes go side by side, so that no step waits for the one before.

use super::places::{PLACES, Tiles};
use super::product::merged;
use crate::formula::{Compute, with_compute};
use crate::isa::vectorised;
use crate::layout::Dims;
use crate::regions::blocks::Area;
use crate::regions::view::{Span, Steps, View};

/// The most lanes whose states are held at once.
const WIDTH: usize = 256;

/// One element of each of some lanes.
#[derive(Clone, Copy)]
struct Row {
    span: Span,
    first: i64,
    step: i64,
}

/// `views` are those that [`Steps`] describes, over the lanes.
///
/// # Safety
/// As for [`super::run`].
pub(in crate::regions) unsafe fn scan(lanes: &[usize], mut views: Vec<View>, steps: Steps) {
    let lanes = merged(lanes, &mut views);
    let is_dense = |dim: usize| views[2].place.steps[dim] == 1 && lanes[dim] >= 8;
    let across = (0..lanes.len()).max_by_key(|&dim| (is_dense(dim), lanes[dim]));
    let (area, outer): (Area, Dims) =
        (lanes.iter().map(|&size| 0..size).collect(), (0..lanes.len()).filter(|&dim| Some(dim) != across).collect());
    // Lanes that lie far apart would crowd each other out of the cache.
    let (len, width) = across.map_or((1, 1), |dim| (lanes[dim], if is_dense(dim) { WIDTH } else { PLACES / 16 }));
    Tiles::new(&area, outer, 1).each(|corner, _| {
        for start in (0..len).step_by(width) {
            let row = |view: &View| {
                let span = view.span().expect("a scan has only temporaries");
                let step = across.map_or(0, |dim| view.place.steps[dim]);
                Row { span, first: view.place.at(corner) + start as i64 * step, step }
            };
            let (moving, ends) = ([0, 1, 2].map(|at| row(&views[at])), (row(&views[3]), views.get(4).map(row)));
            // SAFETY: the caller vouches for the views.
            with_compute!(views[2].dtype, T => vectorised(#[inline(always)] || unsafe {
                run::<T>(moving, ends, width.min(len - start), steps);
            }));
        }
    });
}

#[inline(always)]
unsafe fn run<T: Compute>(mut rows: [Row; 3], (initial, last): (Row, Option<Row>), width: usize, steps: Steps) {
    let state = &mut [T::default(); WIDTH][..width];
    let is_dense = rows.iter().all(|row| row.step == 1);
    // SAFETY: each element is checked to lie in its span, and the caller vouches for the rest.
    unsafe {
        state.iter_mut().enumerate().for_each(|(lane, state)| *state = *initial.at(lane));
        for _ in 0..steps.count {
            let [factors, terms, states] = rows;
            if is_dense {
                let given =
                    factors.span.slice::<T>(factors.first, width).iter().zip(terms.span.slice(terms.first, width));
                let states = states.span.slice_mut::<T>(states.first, width).iter_mut().zip(&mut *state);
                for ((before, state), (&factor, &term)) in states.zip(given) {
                    (*before, *state) = (*state, factor.times(*state).plus(term));
                }
            } else {
                for (lane, state) in state.iter_mut().enumerate() {
                    *states.at(lane) = *state;
                    *state = (*factors.at::<T>(lane)).times(*state).plus(*terms.at(lane));
                }
            }
            rows.iter_mut().zip(steps.apart).for_each(|(row, apart)| row.first += apart);
        }
        if let Some(last) = last {
            state.iter().enumerate().for_each(|(lane, &state)| *last.at(lane) = state);
        }
    }
}

impl Row {
    #[inline(always)]
    fn at<T: Compute>(self, lane: usize) -> *mut T {
        assert!(self.span.dtype == T::DTYPE);
        self.span.address(self.first + lane as i64 * self.step, 1).cast()
    }
}

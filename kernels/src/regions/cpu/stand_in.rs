//! Scratch that takes a view's place, and how the view's elements lie in it.

use smallvec::smallvec;

use super::lines::LANES;
use super::scratch::Scratch;
use super::{Faults, transfer};
use crate::formula::{Reduction, with_compute};
use crate::layout::Dims;
use crate::regions::blocks::Area;
use crate::regions::view::{Affine, Backing, Lookup, Pick, Use, View};

/// How a view is to lie in scratch.
pub(super) struct Packing {
    /// In elements.
    pub(super) len: usize,
    /// The part of the area along which the view varies.
    pub(super) area: Area,
    form: Form,
}

enum Form {
    /// Each place has an element of its own.
    Places(Affine),
    /// The memory that the view touches, from its first element to its last, so that windows share what they overlap
    /// in. Every `step`-th element lies together, which makes a line dense.
    Footprint { first: i64, len: usize, step: usize },
}

pub(super) struct StandIn {
    pub(super) view: View,
    packing: Packing,
    scratch: Scratch,
}

impl Packing {
    /// Lines are made of the dimensions from `first_line_dim` on. Along them the view may be still.
    pub(super) fn new(view: &View, area: &Area, first_line_dim: usize, is_still: bool) -> Self {
        let (mut own, mut strides, mut len): (Area, Dims, usize) = (area.clone(), smallvec![0; area.len()], 1);
        let mut padding = 0;
        for dim in (0..area.len()).rev() {
            if if dim >= first_line_dim { is_still } else { !view.varies(dim) } {
                own[dim].end = own[dim].start + 1;
                continue;
            }
            strides[dim] = len;
            len = len.saturating_mul(own[dim].len());
            if dim == first_line_dim {
                (padding, len) = (LANES.saturating_sub(len), len.next_multiple_of(LANES));
            }
        }
        let mut place = Affine::new(0, &strides);
        place.start = padding as i64 - place.at(&area.iter().map(|range| range.start).collect::<Dims>());
        let footprint = (first_line_dim + 1 == area.len()).then(|| Self::footprint(view, &own)).flatten();
        let smaller = footprint.filter(|footprint| footprint.len < len / 3 * 2);
        smaller.unwrap_or(Self { len, area: own, form: Form::Places(place) })
    }

    fn footprint(view: &View, area: &Area) -> Option<Self> {
        let step = usize::try_from(*view.place.steps.last()?).ok().filter(|step| step.is_power_of_two())?;
        let is_plain = matches!(view.backing, Backing::Memory(_)) && view.picks.is_empty();
        // A sum adds zeros to the elements in between, so those must not be another thread's.
        let is_safe = view.usage == Use::Read
            || view.usage == Use::Combine(Reduction::Sum) && longest_gap(&view.place, area) < view.foreign_runs;
        if !is_plain || !is_safe || area.last()?.len() < LANES {
            return None;
        }
        let [first, last] = view.place.bounds_in(area);
        let len = (last - first + 1) as usize;
        let form = Form::Footprint { first: first as i64, len, step };
        Some(Self { len: plane(len, step) * step, area: area.clone(), form })
    }

    /// Visits what is to be moved: a view, an area of it, and where that lies in the scratch.
    fn each_part(&self, view: &View, mut visit: impl FnMut(&View, &Area, &Affine)) {
        match self.form {
            Form::Places(ref place) => visit(view, &self.area, place),
            Form::Footprint { first, len, step } => {
                let view = View { place: Affine::new(first as usize, &[1, step]), ..view.clone() };
                let (place, whole) = (Affine::new(0, &[plane(len, step), 1]), len / step);
                visit(&view, &smallvec![0..step, 0..whole], &place);
                if len % step > 0 {
                    visit(&view, &smallvec![0..len % step, whole..whole + 1], &place);
                }
            }
        }
    }
}

/// The distance between the phases of a footprint.
fn plane(len: usize, step: usize) -> usize {
    len.div_ceil(step).next_multiple_of(LANES)
}

/// At most this many elements in a row are skipped between the first that an area touches and the last.
fn longest_gap(place: &Affine, area: &Area) -> usize {
    let mut extents: Vec<_> =
        place.steps.iter().zip(area).map(|(step, range)| (step.unsigned_abs() as usize, range.len())).collect();
    extents.sort_unstable();
    let (mut gap, mut reach) = (0, 0);
    for (step, len) in extents.into_iter().filter(|&(_, len)| len > 1) {
        gap = gap.max(step.saturating_sub(reach + 1));
        reach += step * (len - 1);
    }
    gap
}

impl StandIn {
    /// `whole` is the area for which it stands.
    pub(super) fn new(view: &View, whole: &Area, packing: Packing) -> Self {
        let mut scratch = Scratch::new(packing.len, view.dtype);
        let has_one_term = packing.area == *whole && matches!(packing.form, Form::Places(_));
        let usage = if has_one_term && view.usage == Use::Combine(Reduction::Sum) { Use::Replace } else { view.usage };
        with_compute!(view.dtype, T => match usage {
            Use::Read => packing.each_part(view, |view, area, place| transfer::gather::<T>(view, area, scratch.as_mut_slice(), place)),
            Use::Combine(reduction) => transfer::set(scratch.as_mut_slice::<T>(), reduction.identity()),
            Use::Replace => {}
        });
        let own = |place| View::new(Backing::Memory(scratch.span), view.dtype, usage, place);
        let view = match packing.form {
            Form::Places(ref place) => own(place.clone()),
            Form::Footprint { first, len, step } => {
                let (line, mut number) = (whole.len() - 1, view.place.clone());
                let column = whole[line].start as i64;
                (number.start, number.steps[line]) = (number.start + column * step as i64 - first, 0);
                let mut place = Affine { start: -column, steps: smallvec![0; whole.len()] };
                place.steps[line] = 1;
                let lookup = Lookup::Phases { count: step as i64, plane: plane(len, step) as i64 };
                View { picks: vec![Pick { size: packing.len as i64, stride: 1, number, lookup }], ..own(place) }
            }
        };
        Self { view, packing, scratch }
    }

    /// Moves its results to the view that it stood for.
    pub(super) fn deliver(mut self, view: &View, faults: &Faults) {
        if view.usage != Use::Read {
            with_compute!(view.dtype, T => self.packing.each_part(view, |view, area, place| {
                transfer::scatter(view, area, self.scratch.as_mut_slice::<T>(), place, faults);
            }));
        }
    }
}

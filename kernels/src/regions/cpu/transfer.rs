//! Moves elements between a view and its stand-in: any strides, subscripts and dtypes, in runs as long as they allow.

use std::ops::Range;

use smallvec::SmallVec;

use super::Faults;
use crate::dtype::convert;
use crate::formula::{Compute, Reduction};
use crate::isa::vectorised;
use crate::layout::Dims;
use crate::regions::blocks::Area;
use crate::regions::view::{Affine, Backing, Lookup, Pick, Span, Use, View};
use crate::{DType, Stored, random, with_stored};

/// Steps and starts below this cannot overflow in the arithmetic on runs.
const TAME: u64 = 1 << 40;

/// Where some neighbours in the stand-in lie in the view.
#[derive(Clone, Copy)]
enum Run<'a> {
    Even {
        first: i64,
        step: i64,
    },
    /// A subscript is out of range.
    Nowhere,
    /// Each at `first` and its own offset, or nowhere if that is negative.
    Listed {
        first: i64,
        offsets: &'a [i64],
    },
}

impl Pick {
    /// Adds its share to the numbers of some elements, along which its own goes from `number` by `step`. Where the
    /// position is out of range, or was for an earlier pick, the element's number is -1.
    #[inline]
    pub(super) fn add_to(&self, elements: &mut [i64], number: i64, step: i64) {
        let add = |element: &mut i64, position: i64| {
            let is_inside = *element >= 0 && (position as u64) < self.size as u64;
            *element = if is_inside { *element + position * self.stride } else { -1 };
        };
        let numbered = (0_i64..).map(|item| number.wrapping_add(item.wrapping_mul(step))).zip(elements);
        match self.lookup {
            Lookup::Same => numbered.for_each(|(number, element)| add(element, number)),
            Lookup::Wrapped => {
                numbered.for_each(|(number, element)| add(element, number.checked_rem_euclid(self.size).unwrap_or(-1)));
            }
            Lookup::Table(span) => {
                // SAFETY: nothing writes what a region reads.
                let table = unsafe { span.slice::<i64>(0, span.len) };
                numbered.for_each(|(number, element)| add(element, table[number as usize]));
            }
        }
    }

    /// Cuts a line into the runs along which the position steps evenly, with the position at the start of each.
    fn runs(&self, number: i64, step: i64, len: usize, mut visit: impl FnMut(Range<usize>, Option<i64>)) {
        let (mut item, wraps) = (0, matches!(self.lookup, Lookup::Wrapped) && self.size > 0);
        while item < len {
            let position = number + item as i64 * step;
            let position = if wraps { position.rem_euclid(self.size) } else { position };
            let is_inside = (0..self.size).contains(&position);
            // How far the position is from the edge that it is heading for, if there is one.
            let distance = match (is_inside, step > 0) {
                (true, true) => self.size - position,
                (true, false) => position + 1,
                (false, true) if position < 0 => -position,
                (false, false) if position >= self.size => position - self.size + 1,
                (false, _) => i64::MAX,
            };
            let count = (distance as u64).div_ceil(step.unsigned_abs()).min((len - item) as u64) as usize;
            visit(item..item + count, is_inside.then_some(position));
            item += count;
        }
    }
}

/// Steps to the next place, with the last dimension fastest and one left out. Returns whether there is one.
#[inline]
pub(super) fn advance(place: &mut [usize], area: &[Range<usize>], left_out: Option<usize>) -> bool {
    for dim in (0..area.len()).rev().filter(|&dim| Some(dim) != left_out) {
        place[dim] += 1;
        if place[dim] < area[dim].end {
            return true;
        }
        place[dim] = area[dim].start;
    }
    false
}

/// Visits the runs of an area, each with its first element in the stand-in, the step there, and its length.
fn each_run(view: &View, area: &Area, layout: &Affine, visit: &mut dyn FnMut([usize; 3], Run)) {
    let long = (0..area.len()).rev().find(|&dim| area[dim].len() >= 8);
    let along = long.or_else(|| (0..area.len()).max_by_key(|&dim| area[dim].len()));
    let step_of = |affine: &Affine| along.map_or(0, |dim| affine.steps[dim]);
    let (len, step, own_step) =
        (along.map_or(1, |dim| area[dim].len()), step_of(&view.place), step_of(layout) as usize);
    let (moving, fixed): (Vec<&Pick>, Vec<&Pick>) = view.picks.iter().partition(|pick| step_of(&pick.number) != 0);
    let (mut offsets, mut listed_for) = (Vec::new(), SmallVec::<[i64; 2]>::new());
    let mut place: Dims = area.iter().map(|range| range.start).collect();
    loop {
        let (own, mut first) = (layout.at(&place) as usize, [view.place.at(&place)]);
        fixed.iter().for_each(|pick| pick.add_to(&mut first, pick.number.at(&place), 0));
        let [first] = first;
        let is_tame =
            |pick: &Pick| pick.number.at(&place).unsigned_abs().max(step_of(&pick.number).unsigned_abs()) < TAME;
        match moving[..] {
            _ if first < 0 && !fixed.is_empty() => visit([own, own_step, len], Run::Nowhere),
            [] => visit([own, own_step, len], Run::Even { first, step }),
            [pick] if !matches!(pick.lookup, Lookup::Table(_)) && is_tame(pick) => {
                pick.runs(pick.number.at(&place), step_of(&pick.number), len, |items, position| {
                    let run = position.map_or(Run::Nowhere, |position| Run::Even {
                        first: first + items.start as i64 * step + position * pick.stride,
                        step: step.wrapping_add(step_of(&pick.number).wrapping_mul(pick.stride)),
                    });
                    visit([own + items.start * own_step, own_step, items.len()], run);
                });
            }
            _ => {
                // Offsets must not be negative, so those of a line that runs backwards count from its other end.
                let least = (step * (len as i64 - 1)).min(0);
                let numbers: SmallVec<[i64; 2]> = moving.iter().map(|pick| pick.number.at(&place)).collect();
                if numbers != listed_for {
                    offsets.clear();
                    offsets.extend((0..len as i64).map(|item| item * step - least));
                    moving
                        .iter()
                        .zip(&numbers)
                        .for_each(|(pick, &at)| pick.add_to(&mut offsets, at, step_of(&pick.number)));
                    listed_for = numbers;
                }
                visit([own, own_step, len], Run::Listed { first: first + least, offsets: &offsets });
            }
        }
        if !advance(&mut place, area, along) {
            return;
        }
    }
}

/// Fills a stand-in from a view.
pub(super) fn gather<T: Compute>(view: &View, area: &Area, stand_in: &mut [T], layout: &Affine) {
    let mut apart = Vec::new();
    each_run(view, area, layout, &mut |[own, own_step, len], run| {
        if own_step <= 1 {
            return read_run(view.backing, run, &mut stand_in[own..own + len]);
        }
        apart.resize(len, T::default());
        read_run(view.backing, run, &mut apart);
        stand_in[own..].iter_mut().step_by(own_step).zip(&apart).for_each(|(to, from)| *to = *from);
    });
}

fn read_run<T: Compute>(backing: Backing, run: Run, values: &mut [T]) {
    match (backing, run) {
        (_, Run::Nowhere) => values.fill(T::default()),
        (Backing::Memory(span), _) => {
            // SAFETY: nothing writes what a region reads.
            with_stored!(span.dtype, S => read_memory::<S, T>(unsafe { span.slice(0, span.len) }, run, values));
        }
        (Backing::Constant(value), _) => values.fill(value.cast()),
        (Backing::Draws(key), Run::Even { first, step }) => match T::DTYPE {
            DType::F32 => random::fill_uniform::<f32>(key, first as u64, step as u64, bytemuck::cast_slice_mut(values)),
            _ => random::fill_uniform::<f64>(key, first as u64, step as u64, bytemuck::cast_slice_mut(values)),
        },
        (Backing::Counter, Run::Even { first, step }) => vectorised(
            #[inline(always)]
            || (0..values.len()).for_each(|item| values[item] = T::from_i64(first + item as i64 * step)),
        ),
        _ => unreachable!("only memory has subscripts, and only results are faults or unwanted"),
    }
}

fn read_memory<S: Stored, T: Compute>(source: &[S], run: Run, values: &mut [T]) {
    match run {
        Run::Even { first, step: step @ (1 | 2) } => vectorised(
            #[inline(always)]
            || {
                let source = &source[first as usize..=first as usize + (values.len() - 1) * step as usize];
                if step == 1 {
                    return convert(source, values);
                }
                values.iter_mut().zip(source.as_chunks::<2>().0).for_each(|(to, pair)| *to = pair[0].cast());
                values[values.len() - 1] = source[source.len() - 1].cast();
            },
        ),
        Run::Even { first, step } => {
            (0..).zip(values).for_each(|(item, to)| *to = source[(first + item * step) as usize].cast());
        }
        Run::Listed { first, offsets } => {
            let source = source.get(first as usize..).unwrap_or_default();
            for (to, &offset) in values.iter_mut().zip(offsets) {
                *to = source.get(offset as usize).map_or_else(T::default, |from| from.cast());
            }
        }
        Run::Nowhere => values.fill(T::default()),
    }
}

/// Moves the results in a stand-in to their view.
pub(super) fn scatter<T: Compute>(view: &View, area: &Area, stand_in: &[T], layout: &Affine, faults: &Faults) {
    let mut apart = Vec::new();
    each_run(view, area, layout, &mut |[own, own_step, len], run| {
        if let (Backing::Memory(span), Use::Replace, 0, Run::Even { first, step: 1 }) =
            (view.backing, view.usage, own_step, run)
            && span.dtype == T::DTYPE
        {
            // SAFETY: the places of a region's results are its thread's alone.
            return unsafe { span.slice_mut(first, len) }.fill(stand_in[own]);
        }
        if own_step != 1 {
            apart.clear();
            apart.extend((0..len).map(|item| stand_in[own + item * own_step]));
        }
        let values = if own_step == 1 { &stand_in[own..own + len] } else { &apart };
        match (view.backing, view.usage) {
            (Backing::Fault(check, size), _) => {
                let least = values.iter().map(|value| value.cast::<i64>()).filter(|&value| value != 0).min();
                least.into_iter().for_each(|value| faults.report((check, value, size)));
            }
            (Backing::Memory(span), Use::Combine(Reduction::Sum)) => write_memory(span, run, values, T::plus),
            (Backing::Memory(span), Use::Combine(reduction)) => {
                write_memory(span, run, values, |earlier, value| reduction.combine(earlier, value));
            }
            (Backing::Memory(span), _) => with_stored!(span.dtype, S => match run {
                // SAFETY: as above.
                Run::Even { first, step: 1 } => vectorised(#[inline(always)] || convert::<T, S>(values, unsafe { span.slice_mut(first, len) })),
                _ => write_apart(span, run, values, |_: S, value: T| value.cast()),
            }),
            _ => {}
        }
    });
}

#[inline(always)]
fn write_memory<T: Compute>(span: Span, run: Run, values: &[T], join: impl Fn(T, T) -> T) {
    let Run::Even { first, step: 1 } = run else { return write_apart(span, run, values, join) };
    // SAFETY: the places of a region's results are its thread's alone.
    let places = unsafe { span.slice_mut::<T>(first, values.len()) };
    vectorised(
        #[inline(always)]
        || places.iter_mut().zip(values).for_each(|(place, &value)| *place = join(*place, value)),
    );
}

/// Writes element by element, since those between them may be another thread's.
#[inline(always)]
fn write_apart<S: Stored, T: Compute>(span: Span, run: Run, values: &[T], join: impl Fn(S, T) -> S) {
    assert!(S::DTYPE == span.dtype);
    let write = |element: i64, value: T| {
        assert!((element as usize) < span.len, "a view lies within its buffer");
        let place = span.start.cast::<S>().wrapping_add(element as usize);
        // SAFETY: it lies in the span, and the places of a region's results are its thread's alone.
        unsafe { place.write(join(place.read(), value)) }
    };
    match run {
        Run::Even { first, step } => (0..).zip(values).for_each(|(item, &value)| write(first + item * step, value)),
        Run::Listed { first, offsets } => {
            let inside = offsets.iter().zip(values).filter(|(offset, _)| **offset >= 0);
            inside.for_each(|(offset, &value)| write(first + offset, value));
        }
        Run::Nowhere => {}
    }
}

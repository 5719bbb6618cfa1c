//! Moves elements between a view and its stand-in: any strides, subscripts and dtypes.

use smallvec::SmallVec;

use super::Faults;
use super::lines::LANES;
use super::places::{NOWHERE, PLACES};
use super::runs::{Batch, Lookups, Path, Run, each_batch};
use crate::dtype::convert;
use crate::formula::{Compute, Reduction};
use crate::isa::vectorised;
use crate::regions::blocks::Area;
use crate::regions::view::{Affine, Backing, Span, Use, View};
use crate::transpose::transpose;
use crate::{DType, Stored, random, with_stored};

impl Batch<'_> {
    /// Hands `read` the first element of each run, and room for its values.
    #[inline(always)]
    fn fill<T: Compute>(&self, stand_in: &mut [T], mut read: impl FnMut(i64, &mut [T])) {
        for &Run { own, first, len } in self.runs {
            let values = &mut stand_in[own..own + len];
            if first == NOWHERE { values.fill(T::default()) } else { read(first, values) }
        }
    }

    /// Hands `write` the first element of each run that has a place, and its values.
    #[inline(always)]
    fn drain<T: Compute>(&self, stand_in: &[T], mut write: impl FnMut(i64, &[T])) {
        for &Run { own, first, len } in self.runs {
            if first != NOWHERE {
                write(first, &stand_in[own..own + len]);
            }
        }
    }

    /// Visits the number in the stand-in and in the view of each element that has a place. They are below `lens`.
    #[inline(always)]
    fn each_listed(&self, offsets: &[i64], lens: [usize; 2], mut visit: impl FnMut(usize, usize)) {
        let Ok(farthest) = usize::try_from(offsets.iter().fold(NOWHERE, |most, &offset| most.max(offset))) else {
            return;
        };
        let placed = self.runs.iter().filter(|run| run.first != NOWHERE);
        let starts: SmallVec<[[usize; 2]; PLACES]> = placed.map(|run| [run.own, run.first as usize]).collect();
        let fits =
            |&[own, first]: &[usize; 2]| own + offsets.len() <= lens[0] && first.saturating_add(farthest) < lens[1];
        assert!(starts.iter().all(fits), "a view lies within its buffer");
        let inside = || offsets.iter().enumerate().filter(|(_, offset)| **offset >= 0);
        // Several runs at once share the offsets, and sums into one place do not wait for each other.
        let (fours, rest) = starts.as_chunks::<4>();
        for &four in fours {
            for (item, &offset) in inside() {
                four.into_iter().for_each(|[own, first]| visit(own + item, first + offset as usize));
            }
        }
        for &[own, first] in rest {
            inside().for_each(|(item, &offset)| visit(own + item, first + offset as usize));
        }
    }

    /// Visits each run that has a place: its number in the stand-in, its positions, and the number in the view of the
    /// element at position zero. Any position below the axis's size leads to an element below `len`.
    #[inline(always)]
    fn each_looked(
        &self,
        Lookups { pick, table, starts }: Lookups,
        len: usize,
        mut visit: impl FnMut(usize, &[i64], usize),
    ) {
        for (run, &start) in self.runs.iter().zip(starts).filter(|(run, _)| run.first != NOWHERE && pick.size > 0) {
            let reach = (pick.size - 1).saturating_mul(pick.stride);
            assert!(
                run.first.min(reach) >= 0 && (run.first.saturating_add(reach) as usize) < len,
                "a view lies within its buffer"
            );
            visit(run.own, &table[start as usize..][..run.len], run.first as usize);
        }
    }

    /// Its runs, in groups that are neighbours in the view.
    fn side_by_side(&self) -> impl Iterator<Item = &[Run]> {
        self.runs.chunk_by(|a, b| a.first != NOWHERE && a.first + 1 == b.first && a.len == b.len)
    }

    /// Its runs, one after the other in memory of their own.
    fn packed(&self) -> Vec<Run> {
        let mut end = 0;
        let packed = |run: &Run| {
            end += run.len;
            Run { own: end - run.len, ..*run }
        };
        self.runs.iter().map(packed).collect()
    }

    /// The numbers in the stand-in of all its elements.
    fn owns(&self) -> impl Iterator<Item = usize> {
        self.runs.iter().flat_map(|run| (0..run.len).map(|item| run.own + item * self.own_step))
    }
}

/// Fills a stand-in from a view.
pub(super) fn gather<T: Compute>(view: &View, area: &Area, stand_in: &mut [T], layout: &Affine) {
    each_batch(view, area, layout, &mut |batch| {
        if batch.own_step <= 1 {
            return read(view.backing, batch, stand_in);
        }
        let mut values = vec![T::default(); batch.runs.iter().map(|run| run.len).sum()];
        read(view.backing, &Batch { runs: &batch.packed(), own_step: 1, ..*batch }, &mut values);
        batch.owns().enumerate().for_each(|(item, own)| stand_in[own] = values[item]);
    });
}

fn read<T: Compute>(backing: Backing, batch: &Batch, stand_in: &mut [T]) {
    match (backing, batch.path) {
        (Backing::Memory(span), _) => {
            // SAFETY: nothing writes what a region reads.
            with_stored!(span.dtype, S => read_memory::<S, T>(unsafe { span.slice(0, span.len) }, batch, stand_in));
        }
        (Backing::Constant(value), _) => batch.fill(stand_in, |_, values| values.fill(value.cast())),
        (Backing::Draws(key), Path::Even(step)) => batch.fill(stand_in, |first, values| match T::DTYPE {
            DType::F32 => random::fill_uniform::<f32>(key, first as u64, step as u64, bytemuck::cast_slice_mut(values)),
            _ => random::fill_uniform::<f64>(key, first as u64, step as u64, bytemuck::cast_slice_mut(values)),
        }),
        (Backing::Counter, Path::Even(step)) => batch.fill(stand_in, |first, values| {
            vectorised(
                #[inline(always)]
                || (0..values.len()).for_each(|item| values[item] = T::from_i64(first + item as i64 * step)),
            );
        }),
        _ => unreachable!("only memory has subscripts, and only results are faults or unwanted"),
    }
}

/// Whether `S` is computed in `T` unless it meets another dtype. Only those pairs get the paths that are long to compile.
const fn is_usual<S: Stored, T: Compute>() -> bool {
    S::DTYPE.compute().is(T::DTYPE)
}

fn read_memory<S: Stored, T: Compute>(source: &[S], batch: &Batch, stand_in: &mut [T]) {
    match batch.path {
        Path::Even(1) => vectorised(
            #[inline(always)]
            || {
                batch.fill(
                    stand_in,
                    #[inline(always)]
                    |first, values| convert(&source[first as usize..][..values.len()], values),
                );
            },
        ),
        Path::Even(2) if const { is_usual::<S, T>() } => vectorised(
            #[inline(always)]
            || {
                batch.fill(
                    stand_in,
                    #[inline(always)]
                    |first, values| read_every_other(&source[first as usize..], values),
                );
            },
        ),
        Path::Even(step @ 3..) if const { is_usual::<S, T>() } => {
            for runs in batch.side_by_side() {
                let Run { own, first, len } = runs[0];
                if first == NOWHERE {
                    stand_in[own..][..len].fill(T::default());
                    continue;
                }
                transpose(
                    (&source[first as usize..], step as usize),
                    [runs.len(), len],
                    #[inline(always)]
                    |[row, col], values| convert(values, &mut stand_in[runs[row].own + col..][..values.len()]),
                );
            }
        }
        Path::Even(step) => batch.fill(stand_in, |first, values| {
            (0..).zip(values).for_each(|(item, to)| *to = source[(first + item * step) as usize].cast());
        }),
        Path::Looked(lookups) => {
            let (size, stride) = (lookups.pick.size as usize, lookups.pick.stride as usize);
            if size == 0 || batch.runs.iter().any(|run| run.first == NOWHERE) {
                batch.fill(stand_in, |_, values| values.fill(T::default()));
            }
            batch.each_looked(lookups, source.len(), |own, positions, first| {
                for (to, &position) in stand_in[own..].iter_mut().zip(positions) {
                    // SAFETY: the position is below the size.
                    let element = || unsafe { source.get_unchecked(first + position as usize * stride) }.cast();
                    *to = if (position as usize) < size { element() } else { T::default() };
                }
            });
        }
        Path::Listed(offsets) => {
            if offsets.contains(&NOWHERE) || batch.runs.iter().any(|run| run.first == NOWHERE) {
                batch.fill(stand_in, |_, values| values.fill(T::default()));
            }
            batch.each_listed(offsets, [stand_in.len(), source.len()], |own, element| {
                // SAFETY: both are below the lengths that were given.
                unsafe { *stand_in.get_unchecked_mut(own) = source.get_unchecked(element).cast() };
            });
        }
    }
}

#[inline(always)]
fn read_every_other<S: Stored, T: Compute>(source: &[S], values: &mut [T]) {
    let (len, source) = (values.len(), &source[..2 * values.len() - 1]);
    let mut chunk = |start: usize, pairs: &[S; 2 * LANES - 1]| {
        let mut lanes = [T::default(); LANES];
        (0..LANES).for_each(|lane| lanes[lane] = pairs[2 * lane].cast());
        values[start..start + LANES].copy_from_slice(&lanes);
    };
    let Some(last) = source.last_chunk() else {
        return values.iter_mut().zip(source.iter().step_by(2)).for_each(|(to, from)| *to = from.cast());
    };
    for (number, pairs) in source.as_chunks::<{ 2 * LANES }>().0.iter().enumerate() {
        chunk(number * LANES, pairs.first_chunk().expect("it is shorter"));
    }
    chunk(len - LANES, last);
}

/// Moves the results in a stand-in to their view.
pub(super) fn scatter<T: Compute>(view: &View, area: &Area, stand_in: &[T], layout: &Affine, faults: &Faults) {
    each_batch(view, area, layout, &mut |batch| {
        if batch.own_step == 1 {
            return write(view, batch, stand_in, faults);
        }
        let values: Vec<T> = batch.owns().map(|own| stand_in[own]).collect();
        write(view, &Batch { runs: &batch.packed(), own_step: 1, ..*batch }, &values, faults);
    });
}

/// Sets every element of a view of memory, which has no picks.
pub(super) fn fill<T: Stored>(span: Span, view: &View, area: &Area, value: T) {
    each_batch(view, area, &view.place, &mut |batch| {
        let Path::Even(step) = batch.path else { unreachable!("it has no picks") };
        let (count, len) = if step == 1 { (1, batch.runs[0].len) } else { (batch.runs[0].len, 1) };
        for first in batch.runs.iter().flat_map(|run| (0..count as i64).map(move |item| run.first + item * step)) {
            // SAFETY: the places of a region's results are its thread's alone.
            set(unsafe { span.slice_mut(first, len) }, value);
        }
    });
}

pub(super) fn set<T: Stored>(places: &mut [T], value: T) {
    // The system's routine for zeros need not read the memory first.
    let is_zero = bytemuck::bytes_of(&value).iter().all(|&byte| byte == 0);
    if is_zero { bytemuck::fill_zeroes(places) } else { places.fill(value) }
}

fn write<T: Compute>(view: &View, batch: &Batch, stand_in: &[T], faults: &Faults) {
    match (view.backing, view.usage, batch.path) {
        (Backing::Fault(check, size), ..) => batch.drain(stand_in, |_, values| {
            let least = values.iter().map(|value| value.cast::<i64>()).filter(|&value| value != 0).min();
            least.into_iter().for_each(|value| faults.report((check, value, size)));
        }),
        (Backing::Memory(span), Use::Combine(Reduction::Sum), _) => combine(span, batch, stand_in, T::plus),
        (Backing::Memory(span), Use::Combine(reduction), _) => {
            combine(span, batch, stand_in, |earlier, value| reduction.combine(earlier, value));
        }
        (Backing::Memory(span), _, Path::Even(1)) => with_stored!(span.dtype, S => vectorised(
            #[inline(always)]
            // SAFETY: the places of a region's results are its thread's alone.
            || batch.drain(stand_in, #[inline(always)] |first, values| convert::<T, S>(values, unsafe { span.slice_mut(first, values.len()) })),
        )),
        (Backing::Memory(span), ..) => {
            with_stored!(span.dtype, S => write_strided(span, batch, stand_in, |_: S, value: T| value.cast()));
        }
        _ => {}
    }
}

fn combine<T: Compute>(span: Span, batch: &Batch, stand_in: &[T], join: impl Fn(T, T) -> T + Copy) {
    let Path::Even(1) = batch.path else { return write_strided(span, batch, stand_in, join) };
    vectorised(
        #[inline(always)]
        || {
            batch.drain(
                stand_in,
                #[inline(always)]
                |first, values| {
                    // SAFETY: the places of a region's results are its thread's alone.
                    let places = unsafe { span.slice_mut::<T>(first, values.len()) };
                    places.iter_mut().zip(values).for_each(|(place, &value)| *place = join(*place, value));
                },
            );
        },
    );
}

/// Runs that are neighbours in the view are written together, in vectors.
fn write_strided<S: Stored, T: Compute>(span: Span, batch: &Batch, stand_in: &[T], join: impl Fn(S, T) -> S + Copy) {
    let step = match batch.path {
        Path::Even(step @ 2..) if const { is_usual::<S, T>() } => step,
        _ => return write_apart(span, batch, stand_in, join),
    };
    // SAFETY: the places of a region's results are its thread's alone.
    let places = |first: i64, len: usize| unsafe { span.slice_mut::<S>(first, len) };
    for runs in batch.side_by_side().flat_map(|runs| runs.chunks(step as usize)) {
        let (Run { own, first, len }, distance) = (runs[0], runs[1 % runs.len()].own.wrapping_sub(runs[0].own));
        let is_even = runs.windows(2).all(|pair| pair[0].own < pair[1].own && pair[1].own - pair[0].own == distance);
        match runs {
            [_, odd] if step == 2 => {
                let values = stand_in[own..own + len].iter().zip(&stand_in[odd.own..odd.own + len]);
                let pairs = places(first, 2 * len).as_chunks_mut().0.iter_mut().zip(values);
                vectorised(
                    #[inline(always)]
                    || pairs.for_each(|(pair, (&even, &odd))| *pair = [join(pair[0], even), join(pair[1], odd)]),
                );
            }
            [_, _, _, _, ..] if is_even => transpose(
                (&stand_in[own..], distance),
                [len, runs.len()],
                #[inline(always)]
                |[row, col], values| {
                    let places = places(first + row as i64 * step + col as i64, values.len());
                    places.iter_mut().zip(values).for_each(|(place, &value)| *place = join(*place, value));
                },
            ),
            _ => write_apart(span, &Batch { runs, ..*batch }, stand_in, join),
        }
    }
}

/// Writes element by element, since those between them may be another thread's.
fn write_apart<S: Stored, T: Compute>(span: Span, batch: &Batch, stand_in: &[T], join: impl Fn(S, T) -> S) {
    assert!(S::DTYPE == span.dtype);
    let start = span.start.cast::<S>();
    let write = move |element: i64, value: T| {
        let place = start.wrapping_add(element as usize);
        // SAFETY: each run is checked to lie in the span, and the places of a region's results are its thread's alone.
        unsafe { place.write(join(place.read(), value)) }
    };
    let check = |element: i64| assert!((element as usize) < span.len, "a view lies within its buffer");
    match batch.path {
        Path::Even(step) => batch.drain(stand_in, |first, values| {
            [first, first.saturating_add(step.saturating_mul(values.len() as i64 - 1))].into_iter().for_each(check);
            (0..).zip(values).for_each(|(item, &value)| write(first + item * step, value));
        }),
        Path::Looked(lookups) => batch.each_looked(lookups, span.len, |own, positions, first| {
            let inside = positions
                .iter()
                .zip(&stand_in[own..])
                .filter(|(position, _)| (0..lookups.pick.size).contains(position));
            inside.for_each(|(position, &value)| write(first as i64 + position * lookups.pick.stride, value));
        }),
        Path::Listed(offsets) => {
            batch.each_listed(offsets, [stand_in.len(), span.len], |own, element| {
                // SAFETY: it is below the length that was given.
                write(element as i64, unsafe { *stand_in.get_unchecked(own) });
            });
        }
    }
}

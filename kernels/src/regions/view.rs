//! Where each place of a region finds an operand, or puts a result.

use smallvec::SmallVec;

use super::blocks::Area;
use super::schedule::Check;
use super::work::bits;
use crate::formula::Reduction;
use crate::layout::Dims;
use crate::memory::Buffer;
use crate::random::Key;
use crate::{DType, Device, Scalar};

/// A whole number for each place: a start, and a step along each dimension. It wraps as a formula's numbers do.
#[derive(Clone, Debug, Default)]
pub(super) struct Affine {
    pub(super) start: i64,
    pub(super) steps: SmallVec<[i64; 8]>,
}

impl Affine {
    pub(super) fn new(start: usize, strides: &[usize]) -> Self {
        Self { start: start as i64, steps: strides.iter().map(|&stride| stride as i64).collect() }
    }

    #[inline]
    pub(super) fn at(&self, place: &[usize]) -> i64 {
        let terms = self.steps.iter().zip(place).map(|(step, &position)| step.wrapping_mul(position as i64));
        terms.fold(self.start, i64::wrapping_add)
    }

    /// With the first place of an area as the origin, and only these dimensions.
    pub(super) fn restricted(&self, area: &Area, dims: &[usize]) -> Self {
        let terms = self.steps.iter().zip(area).map(|(step, range)| step.wrapping_mul(range.start as i64));
        Self {
            start: terms.fold(self.start, i64::wrapping_add),
            steps: dims.iter().map(|&dim| self.steps[dim]).collect(),
        }
    }

    /// Its least and greatest value over an area.
    pub(super) fn bounds_in(&self, area: &Area) -> [i128; 2] {
        let (corner, shape): (Dims, Dims) = area.iter().map(|range| (range.start, range.len())).unzip();
        Self { start: self.at(&corner), steps: self.steps.clone() }.bounds(&shape)
    }

    /// Its least and greatest value over a box that starts at the origin.
    pub(super) fn bounds(&self, shape: &[usize]) -> [i128; 2] {
        let reaches = self.steps.iter().zip(shape).map(|(&step, &size)| i128::from(step) * (size as i128 - 1));
        reaches.fold([self.start.into(); 2], |[least, most], reach| {
            [least.saturating_add(reach.min(0)), most.saturating_add(reach.max(0))]
        })
    }
}

/// Elements in memory, on either device.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) start: *mut u8,
    pub(super) len: usize,
    pub(super) dtype: DType,
}

#[allow(unsafe_code)]
// SAFETY: a span is only an address. Those who read or write through it say why they may.
unsafe impl Send for Span {}
#[allow(unsafe_code)]
// SAFETY: as above.
unsafe impl Sync for Span {}

impl Span {
    /// It must only be read.
    pub(super) fn of(buffer: &Buffer, dtype: DType) -> Self {
        let start = match buffer.device() {
            Device::Cpu => buffer.as_slice::<u8>().as_ptr().cast_mut(),
            _ => std::ptr::without_provenance_mut(buffer.address() as usize),
        };
        Self { start, len: buffer.len() / dtype.size(), dtype }
    }

    /// The buffer must not move while this is in use: a small one holds its bytes itself.
    pub(super) fn of_mut(buffer: &mut Buffer, dtype: DType) -> Self {
        let span = Self::of(buffer, dtype);
        if buffer.device() == Device::Cpu {
            Self { start: buffer.as_mut_slice::<u8>().as_mut_ptr(), ..span }
        } else {
            span
        }
    }

    pub(super) fn part(self, first: usize, len: usize) -> Self {
        Self { start: self.address(first as i64, len), len, ..self }
    }

    /// The address of `len` elements from `first` on.
    #[inline(always)]
    pub(super) fn address(self, first: i64, len: usize) -> *mut u8 {
        assert!((first as usize) <= self.len && len <= self.len - first as usize, "a view lies within its buffer");
        self.start.wrapping_add(first as usize * self.dtype.size())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Backing {
    Memory(Span),
    Constant(Scalar),
    /// Each element is its own number.
    Counter,
    Draws(Key),
    /// Any result but zero is this error, along a dimension of this size.
    Fault(Check, usize),
    /// Nothing wants the result.
    Nothing,
}

/// A subscript: a position along a dimension of the memory.
#[derive(Clone)]
pub(super) struct Pick {
    pub(super) size: i64,
    pub(super) stride: i64,
    pub(super) number: Affine,
    pub(super) lookup: Lookup,
}

/// How a pick's number becomes its position.
#[derive(Clone, Copy)]
pub(super) enum Lookup {
    Same,
    Wrapped,
    Table(Span),
    /// In memory that holds every `count`-th element together, in planes this far apart. The count is a power of two.
    Phases {
        count: i64,
        plane: i64,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Read,
    Replace,
    Combine(Reduction),
}

#[derive(Clone)]
pub(super) struct View {
    pub(super) backing: Backing,
    /// The type that the region's code has for it.
    pub(super) dtype: DType,
    pub(super) usage: Use,
    /// The number of the element, but for what the picks add.
    pub(super) place: Affine,
    pub(super) picks: Vec<Pick>,
    /// What other threads write in its memory lies in runs of at least this many elements.
    pub(super) foreign_runs: usize,
}

impl View {
    pub(super) fn new(backing: Backing, dtype: DType, usage: Use, place: Affine) -> Self {
        Self { backing, dtype, usage, place, picks: Vec::new(), foreign_runs: 1 }
    }

    pub(super) fn span(&self) -> Option<Span> {
        if let Backing::Memory(span) = self.backing { Some(span) } else { None }
    }

    pub(super) fn affines(&self) -> impl Iterator<Item = &Affine> {
        std::iter::once(&self.place).chain(self.picks.iter().map(|pick| &pick.number))
    }

    pub(super) fn affines_mut(&mut self) -> impl Iterator<Item = &mut Affine> {
        std::iter::once(&mut self.place).chain(self.picks.iter_mut().map(|pick| &mut pick.number))
    }

    pub(super) fn varies(&self, dim: usize) -> bool {
        self.affines().any(|affine| affine.steps[dim] != 0)
    }

    /// Those along which it varies.
    pub(super) fn dims(&self) -> u64 {
        (0..self.place.steps.len()).fold(0, |dims, dim| dims | u64::from(self.varies(dim)) << dim)
    }

    pub(super) fn picks_vary(&self, dim: usize) -> bool {
        self.picks.iter().any(|pick| pick.number.steps[dim] != 0)
    }

    /// Makes the first place of an area the origin, and keeps only these dimensions.
    pub(super) fn restrict(&mut self, area: &Area, dims: &[usize]) {
        self.affines_mut().for_each(|affine| *affine = affine.restricted(area, dims));
    }

    /// Turns into plain strides each linear pick that stays in range all over a box, which has elements.
    pub(super) fn fold_picks(&mut self, shape: &[usize]) {
        let place = &mut self.place;
        self.picks.retain(|Pick { size, stride, number, lookup }| {
            let [least, most] = number.bounds(shape);
            if matches!(lookup, Lookup::Table(_)) || least < 0 || most >= i128::from(*size) {
                return true;
            }
            place.start += number.start * stride;
            let steps = place.steps.iter_mut().zip(&number.steps).zip(shape).filter(|(_, size)| **size > 1);
            steps.for_each(|((own, step), _)| *own += step * stride);
            false
        });
    }
}

/// How a scan goes on from its first step, at which it has views of its factors, its terms and the states that it
/// stores. After those come the state before that step, and any place for the one after the last.
#[derive(Clone, Copy)]
pub(super) struct Steps {
    pub(super) count: usize,
    /// For each of the first three views, the elements from one step to the next.
    pub(super) apart: [i64; 3],
}

/// The part of an area along `dims` as a box of its own, with no dimension of size one. `None` if it is empty.
pub(super) fn restricted(area: &Area, dims: u64, mut views: Vec<View>) -> Option<(Dims, Vec<View>)> {
    let kept: Dims = bits(dims).filter(|&dim| area[dim].len() != 1).collect();
    let shape: Dims = kept.iter().map(|&dim| area[dim].len()).collect();
    views.iter_mut().for_each(|view| view.restrict(area, &kept));
    (!shape.contains(&0)).then_some((shape, views))
}

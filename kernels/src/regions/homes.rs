//! Where the values of a sweep lie, and the views that a region has of them in a block.

use smallvec::smallvec;

use super::blocks::Area;
use super::narrowing::Stretch;
use super::plan::{Member, Sweep};
use super::schedule::{AxisBits, Check, Destination, Origin, Position, Store, Subscript};
use super::view::{Affine, Backing, Lookup, Pick, Span, Use, View};
use super::work::Work;
use crate::formula::Input;
use crate::layout::Dims;
use crate::{DType, Scalar};

#[derive(Clone)]
pub(super) struct Home {
    pub(super) span: Span,
    pub(super) strides: Dims,
    /// Whether it holds only the current block.
    pub(super) is_local: bool,
}

#[derive(Clone)]
pub(super) struct Homes<'a> {
    pub(super) work: &'a Work<'a>,
    pub(super) values: Vec<Option<Home>>,
    /// For each region that is a scan cut into blocks, the state with which each block ends.
    pub(super) carries: Vec<Option<Home>>,
}

impl Homes<'_> {
    pub(super) fn of(&self, value: usize) -> &Home {
        self.values[value].as_ref().expect("a value is written before it is read")
    }
}

/// Makes views in one block, or in one stretch of it.
#[derive(Clone, Copy)]
pub(super) struct Viewer<'a> {
    pub(super) homes: &'a Homes<'a>,
    pub(super) sweep: &'a Sweep,
    pub(super) block: &'a Area,
    pub(super) stretch: Option<&'a Stretch>,
}

impl Viewer<'_> {
    /// The positions that it stands for.
    pub(super) fn area(&self) -> Area {
        let mut area = self.block.clone();
        if let Some((narrowing, stretch)) = self.sweep.narrowing.as_ref().zip(self.stretch) {
            area[narrowing.dim] = stretch.positions.clone();
        }
        area
    }

    pub(super) fn load(&self, from: Origin, whole: bool, subscripts: &[Subscript]) -> View {
        let work = self.homes.work;
        let is_clear = self.stretch.is_some_and(|stretch| stretch.is_clear);
        let (backing, place) = match from {
            _ if is_clear && subscripts.is_empty() && work.mask_origin() == Some(from) => {
                (Backing::Constant(Scalar::Int(1)), self.counter(0))
            }
            Origin::Temporary(temporary) => return self.value(temporary, Use::Read, subscripts),
            Origin::Input(input) => match &work.launch.inputs[input] {
                Input::Strided { buffer, dtype, offset, strides } => {
                    (Backing::Memory(Span::of(buffer, *dtype)), Affine::new(*offset, strides))
                }
                Input::Constant(value) => (Backing::Constant(*value), self.counter(0)),
                Input::InPlace(_) => unreachable!("a region may read any place, so nothing is overwritten"),
            },
            Origin::Position(axes) => (Backing::Counter, self.counter(axes)),
            Origin::Uniform(draw, axes) => (Backing::Draws(work.launch.key.of_draw(draw)), self.counter(axes)),
        };
        self.subscripted(View::new(backing, self.dtype(whole), Use::Read, place), subscripts)
    }

    pub(super) fn store(&self, member: &Member, store: &Store) -> View {
        let work = self.homes.work;
        let value = work.value_of(store);
        let (backing, place) = match store.to {
            _ if !self.sweep.takes(member, value) => (Backing::Nothing, self.counter(0)),
            Destination::Fault(check) => {
                let axes = if let Check::Position(axes, _) = check { axes } else { 0 };
                let all = work.regions[member.region].region.axes;
                (Backing::Fault(check, work.elements(work.dims(axes))), self.counter(all))
            }
            _ => {
                let usage = work.values[value].reduction.map_or(Use::Replace, Use::Combine);
                return self.value(value, usage, store.subscripts);
            }
        };
        View::new(backing, self.dtype(store.whole), store.combine.map_or(Use::Replace, Use::Combine), place)
    }

    fn dtype(&self, whole: bool) -> DType {
        if whole { DType::I64 } else { self.homes.work.launch.compute }
    }

    pub(super) fn value(&self, value: usize, usage: Use, subscripts: &[Subscript]) -> View {
        let Home { span, strides, is_local } = self.homes.of(value);
        let mut place = Affine::new(0, strides);
        if *is_local {
            let mut corner: Dims = self.block.iter().map(|range| range.start).collect();
            if let Some((narrowing, stretch)) = self.sweep.narrowing.as_ref().zip(self.stretch)
                && narrowing.packed.contains(&value)
            {
                corner[narrowing.dim] = stretch.positions.start - stretch.packed;
            }
            place.start = -place.at(&corner);
        }
        let mut view = View::new(Backing::Memory(*span), self.homes.work.values[value].dtype, usage, place);
        let shared = strides.iter().zip(&self.sweep.cut.parts).filter(|&(&stride, &parts)| stride > 0 && parts > 1);
        view.foreign_runs = shared.map(|(&stride, _)| stride).min().filter(|_| !is_local).unwrap_or(usize::MAX);
        self.subscripted(view, subscripts)
    }

    fn subscripted(&self, mut view: View, subscripts: &[Subscript]) -> View {
        let work = self.homes.work;
        for subscript in subscripts {
            let (number, lookup) = match subscript.position {
                Position::Table(table) => {
                    (self.value(table, Use::Read, &[]).place, Lookup::Table(self.homes.of(table).span))
                }
                Position::Linear { start, steps, wraps } => {
                    let mut number = Affine { start: work.coefficients[start], ..self.counter(0) };
                    for &(axes, step) in steps {
                        for (own, unit) in number.steps.iter_mut().zip(self.counter(axes).steps) {
                            *own = own.wrapping_add(unit.wrapping_mul(work.coefficients[step]));
                        }
                    }
                    (number, if wraps { Lookup::Wrapped } else { Lookup::Same })
                }
            };
            let dim = work.subscripted(std::slice::from_ref(subscript)).trailing_zeros() as usize;
            let stride = std::mem::take(&mut view.place.steps[dim]);
            view.picks.push(Pick { size: work.launch.shape[dim] as i64, stride, number, lookup });
        }
        view
    }

    /// Numbers the places along some axes in row-major order.
    fn counter(&self, axes: AxisBits) -> Affine {
        let (shape, dims) = (self.homes.work.launch.shape, self.homes.work.dims(axes));
        let (mut counter, mut step) = (Affine { start: 0, steps: smallvec![0; shape.len()] }, 1_i64);
        for dim in (0..shape.len()).rev().filter(|dim| dims >> dim & 1 == 1) {
            counter.steps[dim] = step;
            step = step.wrapping_mul(shape[dim] as i64);
        }
        counter
    }
}

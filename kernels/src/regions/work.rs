//! A schedule as one call runs it: the regions that are needed, and what they touch, in terms of dimensions.

use std::cmp::Reverse;

use super::Call;
use super::blocks::Area;
use super::bounds;
use super::limits::Limits;
use super::schedule::{AxisBits, Check, Destination, Method, Origin, Position, Region, Schedule, Store, Subscript};
use crate::formula::{Input, Launch, Reduction, forced};
use crate::layout::{Dims, checked_numel};
use crate::{DType, Device, Precision, Result};

/// A dimension this short makes a poor line.
const SHORT: usize = 8;

pub(super) struct Work<'a> {
    pub(super) schedule: &'a Schedule,
    pub(super) launch: &'a Launch<'a>,
    pub(super) device: Device,
    pub(super) coefficients: Vec<i64>,
    pub(super) regions: Vec<Needed>,
    /// The temporaries, then the outputs, and last one that stands for all faults.
    pub(super) values: Vec<Value>,
    /// The dimensions of more than one element, outermost first.
    pub(super) order: Dims,
    /// Whether a test has asked for them.
    pub(super) has_tiny_blocks: bool,
    pub(super) limits: Limits,
    /// The dimensions of the mask.
    pub(super) masked: u64,
    /// Those of each input and output.
    pub(super) tensor_dims: Vec<u64>,
    pub(super) call: &'a Call<'a>,
}

/// Something that regions write.
pub(super) struct Value {
    pub(super) dims: u64,
    /// That in which its regions compute it.
    pub(super) dtype: DType,
    /// Whether the call is there to write it.
    pub(super) is_result: bool,
    /// Set if it gathers terms, and so must start from the identity.
    pub(super) reduction: Option<Reduction>,
    /// Whether it holds a sum already.
    pub(super) is_begun: bool,
    /// Whether its hidden places may not be written, and so must start from zero.
    pub(super) has_gaps: bool,
}

pub(super) struct Needed {
    pub(super) region: &'static Region,
    pub(super) dims: u64,
    /// For a scan, the dimension that it goes along.
    pub(super) scanned: u64,
    /// Whether it is a product that this call has no use for, and so gives zeros.
    pub(super) is_idle: bool,
    /// Of temporaries.
    pub(super) reads: Vec<Access>,
    pub(super) writes: Vec<Access>,
}

/// How a region comes to a value.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub(super) value: usize,
    /// The dimensions along which it is at the region's own position.
    pub(super) direct: u64,
    pub(super) subscripted: u64,
    /// For a write, whether it may leave out what is hidden.
    pub(super) skips_hidden: bool,
}

impl Needed {
    pub(super) fn is_product(&self) -> bool {
        matches!(self.region.method, Method::Product(_))
    }
}

/// The numbers of the bits that are set.
pub(super) fn bits(mut set: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let bit = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        bit
    })
}

pub(super) fn dims_of(axes: &[u64], set: AxisBits) -> u64 {
    bits(set.into()).fold(0, |dims, axis| dims | axes[axis])
}

pub(super) fn elements(shape: &[usize], dims: u64) -> usize {
    bits(dims).fold(1, |product, dim| product.saturating_mul(shape[dim]))
}

/// The dimensions along which a tensor varies.
pub(super) fn strided_dims(strides: &[usize]) -> u64 {
    strides.iter().enumerate().fold(0, |dims, (dim, &stride)| dims | u64::from(stride != 0) << dim)
}

impl<'a> Work<'a> {
    /// `outputs` has the strides of each that is wanted.
    pub(super) fn new(
        schedule: &'a Schedule,
        launch: &'a Launch<'a>,
        call: &'a Call<'a>,
        outputs: &[Option<&[usize]>],
        device: Device,
    ) -> Result<Self> {
        let value = |dims, is_result, is_begun: bool| {
            let reduction = is_begun.then_some(Reduction::Sum);
            Value { dims, dtype: launch.compute, is_result, reduction, is_begun, has_gaps: false }
        };
        let temporaries = schedule.temporaries.iter().map(|it| value(dims_of(call.axes, it.axes), false, false));
        let results = outputs
            .iter()
            .enumerate()
            .map(|(number, it)| value(it.map_or(0, strided_dims), it.is_some(), call.begun >> number & 1 == 1));
        let tensors = tensor_strides(launch, outputs);
        let mut work = Self {
            schedule,
            launch,
            device,
            coefficients: (schedule.coefficients)(launch.scalars),
            regions: Vec::new(),
            values: temporaries.chain(results).chain([value(u64::MAX, true, false)]).collect(),
            order: layout_order(launch.shape, &tensors),
            has_tiny_blocks: forced().tiny_blocks,
            limits: Limits::of(device, forced().tiny_blocks),
            masked: schedule.mask.as_ref().map_or(0, |mask| dims_of(call.axes, mask.axes)),
            tensor_dims: tensors.into_iter().map(strided_dims).collect(),
            call,
        };
        let mut is_needed: Vec<bool> = work.values.iter().map(|value| value.is_result).collect();
        for region in schedule.regions.iter().rev() {
            let is_whole_needed = region.stores.iter().all(|store| is_needed[work.value_of(store)]);
            let pieces =
                if is_whole_needed || region.parts.is_empty() { std::slice::from_ref(region) } else { region.parts };
            pieces.iter().rev().try_for_each(|piece| work.add_if_needed(piece, &mut is_needed))?;
        }
        work.regions.reverse();
        Ok(work)
    }

    fn add_if_needed(&mut self, region: &'static Region, is_needed: &mut [bool]) -> Result<()> {
        let (dims, shape) = (self.dims(region.axes), self.launch.shape);
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        let is_idle = region.idle_if_zero.is_some_and(|bound| bounds::over(self, &self.area(), bound) == bounds::ZERO);
        for store in region.stores {
            let write =
                Access { skips_hidden: store.skips_hidden, ..self.access(self.value_of(store), store.subscripts) };
            let cannot_fail = match store.to {
                Destination::Fault(check) => is_idle || check == Check::Division && self.launch.compute != DType::I64,
                _ => false,
            };
            if is_needed[write.value] && !cannot_fail {
                // The gradient of an input that is broadcast.
                let repeats = bits(dims & !write.direct).any(|dim| shape[dim] != 1);
                let value = &mut self.values[write.value];
                value.reduction = value.reduction.or(store.combine).or(repeats.then_some(Reduction::Sum));
                value.has_gaps |= store.skips_hidden && matches!(store.to, Destination::Output(_));
                value.dtype = if store.whole { DType::I64 } else { value.dtype };
                reads.extend(self.tables(store.subscripts));
                writes.push(write);
            }
        }
        if writes.is_empty() {
            return Ok(());
        }
        checked_numel(&bits(dims).map(|dim| shape[dim]).collect::<Dims>())?;
        for load in region.loads.iter().filter(|_| !is_idle) {
            if let Origin::Temporary(temporary) = load.from {
                reads.push(self.access(temporary, load.subscripts));
            }
            reads.extend(self.tables(load.subscripts));
        }
        reads.iter().for_each(|read| is_needed[read.value] = true);
        let scanned = if let Method::Scan { axis, .. } = region.method { self.call.axes[axis] } else { 0 };
        self.regions.push(Needed { region, dims, scanned, is_idle, reads, writes });
        Ok(())
    }

    fn access(&self, value: usize, subscripts: &[Subscript]) -> Access {
        let subscripted = self.subscripted(subscripts);
        Access { value, direct: self.values[value].dims & !subscripted, subscripted, skips_hidden: false }
    }

    pub(super) fn tables(&self, subscripts: &[Subscript]) -> impl Iterator<Item = Access> {
        subscripts.iter().filter_map(|subscript| match subscript.position {
            Position::Table(table) => Some(self.access(table, &[])),
            Position::Linear { .. } => None,
        })
    }

    pub(super) fn subscripted(&self, subscripts: &[Subscript]) -> u64 {
        subscripts.iter().fold(0, |dims, subscript| dims | self.call.axes[subscript.axis])
    }

    /// The dimensions along which subscripts vary.
    pub(super) fn subscript_dims(&self, subscripts: &[Subscript]) -> u64 {
        subscripts.iter().fold(0, |dims, subscript| match subscript.position {
            Position::Table(table) => dims | self.values[table].dims,
            Position::Linear { steps, .. } => steps.iter().fold(dims, |dims, &(axes, _)| dims | self.dims(axes)),
        })
    }

    pub(super) fn value_of(&self, store: &Store) -> usize {
        match store.to {
            Destination::Temporary(temporary) => temporary,
            Destination::Output(output) => self.schedule.temporaries.len() + output,
            Destination::Fault(_) => self.faults(),
        }
    }

    pub(super) fn faults(&self) -> usize {
        self.values.len() - 1
    }

    pub(super) fn dims(&self, axes: AxisBits) -> u64 {
        dims_of(self.call.axes, axes)
    }

    pub(super) fn elements(&self, dims: u64) -> usize {
        elements(self.launch.shape, dims)
    }

    pub(super) fn area(&self) -> Area {
        self.launch.shape.iter().map(|&size| 0..size).collect()
    }

    /// Roughly the simple operations of a region.
    pub(super) fn weight(&self, region: &Needed) -> usize {
        self.elements(region.dims) / self.speed(region)
    }

    /// So many places of a region take about as long as one of a loop.
    pub(super) fn speed(&self, region: &Needed) -> usize {
        if region.is_product() && !self.has_tiny_blocks { 8 } else { 1 }
    }

    /// That of the call, where it applies.
    pub(super) fn precision(&self) -> Precision {
        let applies = self.launch.compute == DType::F32 && self.call.dtype != DType::F16;
        if applies { self.call.precision } else { Precision::F32 }
    }

    /// Whether a product goes to a GEMM, and not to its region's own loop, which has integers but does not round.
    pub(super) fn takes_gemm(&self, is_worthwhile: bool) -> bool {
        let is_forced = self.precision() == Precision::BF16 || self.has_tiny_blocks;
        self.launch.compute != DType::I64 && (is_worthwhile || is_forced)
    }

    pub(super) fn mask_origin(&self) -> Option<Origin> {
        self.schedule.mask.as_ref()?.origin
    }

    /// How many elements a value has in memory.
    pub(super) fn size_of(&self, value: usize) -> usize {
        if value == self.faults() { 0 } else { self.elements(self.values[value].dims) }
    }

    /// The strides of a temporary with these dimensions and sizes, which are laid out in `order`.
    pub(super) fn strides(&self, dims: u64, sizes: &[usize], order: &[usize]) -> Dims {
        let (mut strides, mut step): (Dims, usize) = (smallvec::smallvec![0; sizes.len()], 1);
        for is_short in [false, true] {
            let suits = |&&dim: &&usize| dims >> dim & 1 == 1 && (self.launch.shape[dim] < SHORT) == is_short;
            for &dim in order.iter().rev().filter(suits) {
                strides[dim] = step;
                step = step.saturating_mul(sizes[dim]);
            }
        }
        strides
    }
}

fn tensor_strides<'a>(launch: &Launch<'a>, outputs: &[Option<&'a [usize]>]) -> Vec<&'a [usize]> {
    let inputs = launch.inputs.iter().filter_map(|input| match input {
        Input::Strided { strides, .. } => Some(*strides),
        _ => None,
    });
    inputs.chain(outputs.iter().flatten().copied()).collect()
}

/// Orders the dimensions by their strides in the largest tensor that has them. Those that none has come first.
fn layout_order(shape: &[usize], tensors: &[&[usize]]) -> Dims {
    let tensors: Vec<_> = tensors.iter().map(|strides| (elements(shape, strided_dims(strides)), strides)).collect();
    let mut order: Dims = (0..shape.len()).filter(|&dim| shape[dim] > 1).collect();
    order.sort_by_key(|&dim| {
        let largest = tensors.iter().filter(|(_, strides)| strides[dim] != 0).max_by_key(|(size, _)| size);
        largest.map(|&(size, strides)| (Reverse(strides[dim]), size))
    });
    order
}

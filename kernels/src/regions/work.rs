//! A schedule as one call runs it: the regions that are needed, and what they touch, in terms of dimensions.

use std::cmp::Reverse;

use super::schedule::{AxisBits, Check, Destination, Origin, Position, Region, Schedule, Store, Subscript};
use crate::formula::{Input, Launch, Output, Reduction, forced};
use crate::layout::{Dims, checked_numel};
use crate::{DType, Device, Result};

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
    axes: &'a [u64],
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
}

pub(super) struct Needed {
    pub(super) region: &'static Region,
    pub(super) dims: u64,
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
    pub(super) fn new(
        schedule: &'a Schedule,
        launch: &'a Launch<'a>,
        axes: &'a [u64],
        outputs: &[Option<Output>],
    ) -> Result<Self> {
        let value = |dims, is_result| Value { dims, dtype: launch.compute, is_result, reduction: None };
        let temporaries = schedule.temporaries.iter().map(|temporary| value(dims_of(axes, temporary.axes), false));
        let results =
            outputs.iter().map(|it| value(it.as_ref().map_or(0, |it| strided_dims(it.strides)), it.is_some()));
        let mut work = Self {
            schedule,
            launch,
            device: outputs.iter().flatten().next().map_or(Device::Cpu, |output| output.buffer.device()),
            coefficients: (schedule.coefficients)(launch.scalars),
            regions: Vec::new(),
            values: temporaries.chain(results).chain([value(u64::MAX, true)]).collect(),
            order: layout_order(launch, outputs),
            has_tiny_blocks: forced().tiny_blocks,
            axes,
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
        for store in region.stores {
            let write = self.access(self.value_of(store), store.subscripts);
            let cannot_fail =
                matches!(store.to, Destination::Fault(Check::Division)) && self.launch.compute != DType::I64;
            if is_needed[write.value] && !cannot_fail {
                // The gradient of an input that is broadcast.
                let repeats = bits(dims & !write.direct).any(|dim| shape[dim] != 1);
                let value = &mut self.values[write.value];
                value.reduction = value.reduction.or(store.combine).or(repeats.then_some(Reduction::Sum));
                value.dtype = if store.whole { DType::I64 } else { value.dtype };
                reads.extend(self.tables(store.subscripts));
                writes.push(write);
            }
        }
        if writes.is_empty() {
            return Ok(());
        }
        checked_numel(&bits(dims).map(|dim| shape[dim]).collect::<Dims>())?;
        for load in region.loads {
            if let Origin::Temporary(temporary) = load.from {
                reads.push(self.access(temporary, load.subscripts));
            }
            reads.extend(self.tables(load.subscripts));
        }
        reads.iter().for_each(|read| is_needed[read.value] = true);
        self.regions.push(Needed { region, dims, reads, writes });
        Ok(())
    }

    fn access(&self, value: usize, subscripts: &[Subscript]) -> Access {
        let subscripted = self.subscripted(subscripts);
        Access { value, direct: self.values[value].dims & !subscripted, subscripted }
    }

    fn tables(&self, subscripts: &[Subscript]) -> impl Iterator<Item = Access> {
        subscripts.iter().filter_map(|subscript| match subscript.position {
            Position::Table(table) => Some(self.access(table, &[])),
            Position::Linear { .. } => None,
        })
    }

    pub(super) fn subscripted(&self, subscripts: &[Subscript]) -> u64 {
        subscripts.iter().fold(0, |dims, subscript| dims | self.axes[subscript.axis])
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
        dims_of(self.axes, axes)
    }

    pub(super) fn elements(&self, dims: u64) -> usize {
        elements(self.launch.shape, dims)
    }

    /// How many elements a value has in memory.
    pub(super) fn size_of(&self, value: usize) -> usize {
        if value == self.faults() { 0 } else { self.elements(self.values[value].dims) }
    }

    /// The strides of a temporary with these dimensions and sizes. It follows the layout of the largest tensors.
    pub(super) fn strides(&self, dims: u64, sizes: &[usize]) -> Dims {
        let (mut strides, mut step): (Dims, usize) = (smallvec::smallvec![0; sizes.len()], 1);
        for is_short in [false, true] {
            let suits = |&&dim: &&usize| dims >> dim & 1 == 1 && (self.launch.shape[dim] < SHORT) == is_short;
            for &dim in self.order.iter().rev().filter(suits) {
                strides[dim] = step;
                step = step.saturating_mul(sizes[dim]);
            }
        }
        strides
    }
}

/// Orders the dimensions by their strides in the largest tensor that has them. Those that none has come first.
fn layout_order(launch: &Launch, outputs: &[Option<Output>]) -> Dims {
    let inputs = launch.inputs.iter().filter_map(|input| match input {
        Input::Strided { strides, .. } => Some(strides),
        _ => None,
    });
    let tensors = inputs.chain(outputs.iter().flatten().map(|output| &output.strides));
    let tensors: Vec<_> = tensors.map(|strides| (elements(launch.shape, strided_dims(strides)), strides)).collect();
    let mut order: Dims = (0..launch.shape.len()).filter(|&dim| launch.shape[dim] > 1).collect();
    order.sort_by_key(|&dim| {
        let largest = tensors.iter().filter(|(_, strides)| strides[dim] != 0).max_by_key(|(size, _)| size);
        largest.map(|&(size, strides)| (Reverse(strides[dim]), size))
    });
    order
}

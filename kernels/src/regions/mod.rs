//! Runs formulas that have named axes.
//!
//! The generator cuts such a formula into regions: fused loops, products and scans, each over some of the axes, which
//! hand values on through temporaries. Here a call is cut into blocks, so that those temporaries stay small. The cut
//! depends on shapes, layouts and the mask alone, and so does the order of every sum.

mod blocks;
mod bounds;
mod cost;
mod cpu;
mod edges;
#[cfg(feature = "cuda")]
mod gpu;
mod homes;
mod limits;
mod narrowing;
mod plan;
mod products;
mod schedule;
mod slots;
mod sweep;
mod task;
mod view;
mod work;

pub use cost::operations;
pub use cpu::{Chunk, IntegerRegionLoop, Lines, RegionCode, RegionLoop};
#[cfg(feature = "cuda")]
pub use gpu::compile_schedule;
pub use schedule::{
    AxisBits, Bound, Check, Destination, Load, Mask, Method, Operation, Origin, Position, Region, Schedule, Store,
    Subscript, Temporary,
};

use crate::formula::{Launch, Output};
use crate::{DType, Device, Precision, Result};

/// What a formula with named axes needs to know of a call, beyond its launch.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// For each axis, a bit for each dimension of the launch that it stands for.
    pub axes: &'a [u64],
    /// That of the op's tensors. If it is a half, what goes into a product may be rounded to it.
    pub dtype: DType,
    /// That of its products.
    pub precision: Precision,
    /// A bit for each output that holds a sum already, in the type that the launch computes in, and is to be added to.
    pub begun: u64,
}

/// Runs the regions that the given outputs need, on their device. An output fills its buffer, and has stride zero
/// where it has no dimension.
///
/// # Panics
/// If the operands do not fit the schedule or their buffers.
pub fn run(schedule: &Schedule, launch: &Launch, call: &Call, outputs: &mut [Option<Output>]) -> Result<()> {
    if outputs.iter().flatten().all(|output| output.buffer.is_empty() || output.buffer.device() == Device::Meta) {
        return Ok(());
    }
    let strides: Vec<_> = outputs.iter().map(|output| output.as_ref().map(|output| output.strides)).collect();
    let device = outputs.iter().flatten().next().map_or(Device::Cpu, |output| output.buffer.device());
    let work = work::Work::new(schedule, launch, call, &strides, device)?;
    sweep::run_all(&work, &plan::sweeps(&work), outputs)
}

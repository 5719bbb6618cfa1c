//! Runs formulas that have named axes.
//!
//! The generator cuts such a formula into regions: fused loops, each over some of the axes, which hand values on
//! through temporaries. Here a call is cut into blocks, so that those temporaries stay small. The cut depends on shapes
//! and layouts alone, and so does the order of every sum.

mod blocks;
mod cpu;
mod edges;
#[cfg(feature = "cuda")]
mod gpu;
mod plan;
mod schedule;
mod sweep;
mod view;
mod work;

pub use cpu::{Chunk, IntegerRegionLoop, Lines, RegionCode, RegionLoop};
#[cfg(feature = "cuda")]
pub use gpu::compile_schedule;
pub use schedule::{
    AxisBits, Check, Destination, Load, Origin, Position, Region, Schedule, Store, Subscript, Temporary,
};

use crate::Result;
use crate::formula::{Launch, Output};

/// Runs the regions that the given outputs need, on their device. `axes` has, for each axis, a bit for each dimension
/// of the launch that it stands for. An output fills its buffer, and has stride zero where it has no dimension.
///
/// # Panics
/// If the operands do not fit the schedule or their buffers.
pub fn run(schedule: &Schedule, launch: &Launch, axes: &[u64], outputs: &mut [Option<Output>]) -> Result<()> {
    if outputs.iter().flatten().all(|output| output.buffer.is_empty()) {
        return Ok(());
    }
    let work = work::Work::new(schedule, launch, axes, outputs)?;
    sweep::run_all(&work, &plan::sweeps(&work), outputs)
}

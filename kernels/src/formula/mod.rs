//! Runs generated formulas on the CPU, or hands them to a GPU.
//!
//! Generated code is only ever a loop over contiguous slices. Broadcasting, strides, half conversion, reductions, the
//! sums of broadcast gradients and threads are all here, once.

mod basic;
mod direct;
mod driver;
mod fold;
#[cfg(feature = "cuda")]
pub(crate) mod gpu;
mod grid;
mod job;
mod operands;
mod program;
mod route;
mod soundness;
mod stage;
mod streaming;
mod tiling;

pub use basic::{ADD, COPY, INDEX, UNIFORM};
pub use driver::run;
pub(crate) use fold::{Compute, with_compute};
#[cfg(feature = "cuda")]
pub use gpu::compile_program;
pub use operands::{Input, Launch, Output};
pub use program::{
    Code, Fault, IntegerLoop, Level, Loop, Program, Read, Reduction, RowRead, Sink, Stage, Tile, Wholes, Write,
    runs_of_chunks,
};
pub(crate) use route::forced;
pub use route::{Forced, Route};
pub use streaming::{Stream, Streaming};

/// The elements in a tile: enough to hide the cost of finding them, and few enough to stay near the core.
const TILE: usize = 8192;

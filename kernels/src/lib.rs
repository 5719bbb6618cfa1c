//! Buffers, layouts, vector maths and loop drivers for opforge. Nothing here knows about autograd.
//!
//! This crate is an implementation detail of `opforge`, and makes no promise of a stable API.

pub mod cpu;
pub mod cuda;
mod device;
pub mod dtype;
mod error;
pub mod formula;
pub mod gemm;
mod halves;
pub mod isa;
pub mod layout;
pub mod math;
pub mod memory;
pub mod parallel;
mod precision;
pub mod random;
pub mod regions;
pub mod scoped;
mod scratch;
mod transpose;

pub use device::Device;
pub use dtype::{Byte, DType, Scalar, Stored};
pub use error::{Error, ParseNameError, Result};
pub use half::{bf16, f16};
pub use precision::Precision;

/// A list that is nearly always short enough to need no allocation.
pub type Few<T> = smallvec::SmallVec<[T; 4]>;

//! Tensor ops and their gradients, written once in YAML.
//!
//! ```
//! use opforge::Tensor;
//!
//! opforge::define_ops!("
//! - op: reglu
//!   args: (Tensor gate, Tensor up)
//!   formula: maximum(gate, 0) * up
//!   backward: auto
//! ");
//!
//! # fn main() -> opforge::Result<()> {
//! let gate = Tensor::from_slice(&[-1.0_f32, 2.0], [2])?.requiring_grad()?;
//! reglu(&gate, 3.0)?.sum()?.backward()?;
//! assert_eq!(gate.grad()?.unwrap().to_vec::<f32>()?, [0.0, 3.0]);
//! # Ok(())
//! # }
//! ```
//!
//! | To | See |
//! | --- | --- |
//! | compute | [`Tensor`], and the standard [`ops`] |
//! | add an op | [`include_ops!`], [`define_ops!`], [`mod@kernel`] and [`testing`] |
//! | differentiate | [`Tensor::backward`] and [`autograd`] |
//! | train | [`nn`], [`optim`], [`store`] and [`random`] |
//! | multiply in bf16 | [`Precision`] |
//! | use less memory | [`mod@recompute`] and [`memory`] |
//! | split a model or a batch | [`pipeline`] and [`trace`] |
//! | serve another framework | [`host`] |
//!
//! The feature `cuda` adds NVIDIA GPUs as a [`Device`], `mpi` runs pipelines over several processes, and `dlpack`
//! shares tensors with other libraries.
//!
//! What these pages show is the public API. Hidden items are for generated code, and may change in any release.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_debug_implementations)]

// Generated code names this crate as a user's would.
extern crate self as opforge;

pub mod autograd;
mod call;
mod error;
pub mod host;
mod ints;
pub mod kernel;
pub mod memory;
pub mod nn;
mod op;
pub mod ops;
pub mod optim;
mod param;
pub mod pipeline;
pub mod random;
pub mod recompute;
pub mod store;
mod tensor;
pub mod testing;
pub mod trace;
mod world;

pub use autograd::no_grad;
pub use error::{Error, ErrorKind, Result};
pub use ints::{Int, Ints};
pub use op::OptionalTensor;
pub use opforge_kernels::parallel::{threads, with_threads};
use opforge_kernels::scoped;
pub use opforge_kernels::{DType, Device, ParseNameError, Precision, bf16, f16};
/// ```
/// use opforge::kernel::{Array, Context};
/// use opforge::{Result, Tensor};
///
/// opforge::define_ops!("
/// - op: reverse
///   args: (Tensor x)
///   kernel: reverse_kernel
///   backward: none
/// ");
///
/// #[opforge::kernel]
/// fn reverse_kernel(_: &Context, x: &Tensor) -> Result<Tensor> {
///     let mut out = Array::<f64>::copy_of(x)?;
///     out.reverse();
///     out.into_tensor_as(x.dtype())
/// }
/// # fn main() {}
/// ```
///
/// In a module that does not have the ops in scope, name the one that does: `#[kernel(in crate::ops)]`.
pub use opforge_macros::kernel;
pub use ops::slicing::{Slice, Slices};
pub use param::Param;
pub use recompute::recompute;
pub use tensor::{Element, IntegerElement, Meta, MoreMethods, Tensor, gpu_count, synchronize};

/// Calling ops by name.
pub mod dynamic {
    pub use crate::call::{Op, OpTable};
    pub use crate::op::Value;
}

/// Brings in the ops that `opforge_codegen::build` generated in the crate's build script.
///
/// These items appear in the calling module:
///
/// | Item | For |
/// | --- | --- |
/// | `name` | each public op: a function of its required arguments |
/// | `name_with`, `NameOptions` | an op with defaults or optionals |
/// | `NameArgument` | each `str` argument: an enum of its choices |
/// | `name_rule`, `name_rule_with` | an op that [updates](optim::Rule) a `param`: the rule of an optimizer |
/// | `TensorMethods` | the ops that ask for `method: true` |
/// | `OPS` | all of them, [by name](dynamic::OpTable) |
#[macro_export]
macro_rules! include_ops {
    () => {
        ::core::include!(::core::concat!(
            ::core::env!("OUT_DIR", "include_ops! needs a build.rs that calls opforge_codegen::build"),
            "/opforge_ops.rs"
        ));
    };
}

/// Defines ops with no build script, from a string of YAML or from paths relative to the calling file.
///
/// `define_ops!("ops.yaml", "backward.yaml")` reads two files, of which the second may be absent. Inline YAML, or one
/// file alone, may hold both `op` and `backward_op` entries; the [crate's first page](crate) has an example.
#[macro_export]
macro_rules! define_ops {
    ($($input:literal),+ $(,)?) => {
        $crate::__define_ops! { $($input),+ }
    };
}

include!(concat!(env!("OUT_DIR"), "/define_ops.rs"));

/// What generated code calls. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use opforge_kernels::Scalar;
    pub use opforge_kernels::formula::{
        Code, Fault, Forced, IntegerLoop, Level, Loop, Read, Reduction, Route, RowRead, Sink, Stage, Tile, Wholes,
        Write, runs_of_chunks,
    };
    pub use opforge_kernels::math::{F64, Lanes, Number, Real, Whole, sum_of_lanes};
    pub use opforge_kernels::regions::{
        Bound, Check, Destination, IntegerRegionLoop, Lines, Load, Mask, Method, Operation, Origin, Position, Region,
        RegionCode, RegionLoop, Store, Subscript, Temporary,
    };
    pub use opforge_macros::{bind_kernel, define_ops_with, export_library};
    pub use types::*;

    pub use crate::call::{glue, steps};
    pub use crate::op::def::*;
    pub use crate::op::{Frame, Value, builtin};
    pub use crate::optim::update_rule;

    /// Not under its own name, which a glob import of the ops would set against that of the user's module.
    pub mod standard {
        pub use crate::ops::__opforge::*;
    }

    /// The standard definitions, and what an outside crate knows of them, for the command line.
    pub mod definitions {
        pub const OPS: &str = include_str!("../ops.yaml");
        pub const BACKWARD: &str = include_str!("../backward.yaml");
        pub const SIGNATURES: &str = include_str!(concat!(env!("OUT_DIR"), "/signatures.txt"));
    }

    pub mod types {
        pub use crate::kernel::{Context, Retained};
        pub use crate::{DType, Meta, Result, Tensor};
    }
}

/// The Rust in the manual runs as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/cuda.md")]
#[doc = include_str!("../docs/halves.md")]
#[doc = include_str!("../docs/kernels.md")]
#[doc = include_str!("../docs/memory.md")]
#[doc = include_str!("../docs/pipelines.md")]
#[doc = include_str!("../docs/replicas.md")]
#[doc = include_str!("../docs/training.md")]
struct Manual;

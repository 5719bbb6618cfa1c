//! opforge's ops on candle's tensors, with their gradients.
//!
//! ```
//! use opforge_candle::candle_core::{Device, Var};
//!
//! let x = Var::new(&[[1.0_f32, 1.0]], &Device::Cpu)?;
//! let first = opforge_candle::ops::softmax(&x, -1)?.narrow(1, 0, 1)?;
//! assert_eq!(first.backward()?.get(&x).unwrap().to_vec2::<f32>()?, [[0.25, -0.25]]);
//! # Ok::<(), opforge_candle::candle_core::Error>(())
//! ```
//!
//! The standard ops are in [`ops`]. For your own, build with `opforge_codegen::Builder::candle`.

// Generated code names this crate as a user's would.
extern crate self as opforge_candle;

mod call;
mod graph;
mod lending;

pub use candle_core;
use candle_core::Tensor;

/// The standard ops. Each is described in full in [`opforge::ops`].
pub mod ops {
    opforge::include_ops!();
}

/// What a `Tensor?` argument takes: a `&Tensor`, or an `Option` of one. It is sealed.
pub trait OptionalTensor: sealed::Sealed {
    #[doc(hidden)]
    fn into_optional(self) -> Option<Tensor>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for &super::Tensor {}
    impl Sealed for &candle_core::Var {}
    impl Sealed for Option<&super::Tensor> {}
}

impl OptionalTensor for &Tensor {
    fn into_optional(self) -> Option<Tensor> {
        Some(self.clone())
    }
}

impl OptionalTensor for &candle_core::Var {
    fn into_optional(self) -> Option<Tensor> {
        Some(self.as_tensor().clone())
    }
}

impl OptionalTensor for Option<&Tensor> {
    fn into_optional(self) -> Option<Tensor> {
        self.cloned()
    }
}

/// What generated code calls. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::call::{Argument, call};
}

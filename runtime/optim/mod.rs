//! Optimizers, the course of a learning rate, and clipping by global norm.
//!
//! ```
//! use opforge::nn::{Init, Linear};
//! use opforge::optim::{AdamW, Optimizer, clip_grad_norm};
//! use opforge::{DType, Tensor};
//!
//! let model = Linear::new(&Init::new(0), 3, 1)?;
//! let mut optimizer = Optimizer::new(&model, AdamW::new(1e-2))?;
//! for _ in 0..10 {
//!     model.forward(Tensor::randn([8, 3], DType::F32)?)?.square()?.mean()?.backward()?;
//!     clip_grad_norm(&model, 1.0)?;
//!     optimizer.step()?;
//!     optimizer.zero_grad();
//! }
//! # Ok::<(), opforge::Error>(())
//! ```

pub(crate) mod arithmetic;
pub(crate) mod clip;
mod cuda;
mod optimizer;
mod rule;
mod standard;
pub(crate) mod state;
mod update;
mod warmup;

pub use clip::{clip_grad_norm, grad_norm};
pub use optimizer::Optimizer;
pub(crate) use optimizer::Share;
pub use rule::Rule;
#[doc(hidden)]
pub use rule::update_rule;
pub use standard::{AdamW, Sgd};
pub use warmup::Warmup;

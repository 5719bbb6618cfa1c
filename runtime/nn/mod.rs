//! Models: named parameters, their initial values, and the common layers.
//!
//! A clone of a layer shares its parameters, as a clone of a [`Param`](crate::Param) does. A layer takes its input
//! as an op does, so one passed by value is freed as early as it can be.
//!
//! ```
//! use opforge::nn::{Init, Linear, Module};
//! use opforge::{Result, Tensor};
//!
//! #[derive(Module)]
//! struct Mlp {
//!     up: Linear,
//!     down: Linear,
//! }
//!
//! impl Mlp {
//!     fn new(init: &Init) -> Result<Self> {
//!         Ok(Self { up: Linear::new(&init.at("up"), 2, 8)?, down: Linear::new(&init.at("down"), 8, 1)? })
//!     }
//!
//!     fn forward(&self, x: &Tensor) -> Result<Tensor> {
//!         self.down.forward(self.up.forward(x)?.relu()?)
//!     }
//! }
//!
//! let params = Mlp::new(&Init::new(0))?.params();
//! assert!(params.names().eq(["up.weight", "up.bias", "down.weight", "down.bias"]));
//! # Ok::<(), opforge::Error>(())
//! ```

mod cache;
mod convolutions;
mod init;
mod layers;
mod lora;
mod module;
mod norms;
mod params;
pub(crate) mod stored;

pub use cache::Cache;
pub use convolutions::{Conv1d, Conv2d, ConvTranspose2d};
pub use init::{Fill, Init};
pub use layers::{Dropout, Embedding, Linear};
pub use lora::Lora;
pub use module::{Mode, Module, Visitor};
pub use norms::{BatchNorm, GroupNorm, LayerNorm, RmsNorm};
/// A field takes `#[module(skip)]`, `#[module(rename = "name")]`, or `#[module(flatten)]`, which adds nothing to the
/// names in it. The only field of a tuple struct or variant is flattened. Numbers, strings and tensors need no
/// attribute. A field of any other type must be a module or be skipped, so that no parameter is left out by mistake.
pub use opforge_macros::Module;
pub use params::Params;

/// A name inside another, where either may be empty.
fn join(outer: &str, inner: impl std::fmt::Display) -> String {
    let inner = inner.to_string();
    format!("{outer}{}{inner}", if outer.is_empty() || inner.is_empty() { "" } else { "." })
}

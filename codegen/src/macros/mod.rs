//! What the procedural macros expand to.

mod define_ops;
mod kernel;
mod module;

pub use crate::carrier::export_library;
pub use define_ops::define_ops;
pub use kernel::{bind_kernel, kernel};
pub use module::derive_module;

//! GPT-2, written against opforge's public API alone.

mod model;
#[cfg(feature = "hub")]
pub mod pretrained;
mod text;

pub use model::{Config, Gpt2, Recompute};
pub use text::{Batch, Text, Tokenizer};

mod custom {
    opforge::include_ops!();
}

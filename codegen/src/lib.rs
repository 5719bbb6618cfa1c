//! Checks opforge's YAML definitions and generates code from them. A build script calls [`build`].
//!
//! `compile.rs` shows the phases.

mod binding;
mod builder;
mod carrier;
mod check;
mod compile;
#[doc(hidden)]
pub mod derive;
mod diagnostic;
mod emit;
mod evaluate;
mod inherent;
mod inspect;
#[doc(hidden)]
pub mod ir;
mod limits;
mod link;
mod load;
#[doc(hidden)]
pub mod macros;
#[doc(hidden)]
pub mod model;
mod parse;
mod print;
mod reference;
mod schedule;
mod source;
mod standard;
mod tokens;

pub use builder::{Builder, build};
#[doc(hidden)]
pub use {
    builder::build_standard_for_candle,
    diagnostic::Diagnostics,
    evaluate::oracle::Evaluation,
    inspect::{Checked, UnknownOp},
    source::{Definitions, Source},
    standard::Standard,
};

/// Lays generated code out for people to read.
pub(crate) fn format(code: proc_macro2::TokenStream) -> String {
    // Should the emitter ever be wrong, rustc gives the better message.
    syn::parse2(code.clone()).map_or_else(|_| code.to_string(), |file| prettyplease::unparse(&file))
}

#[cfg(test)]
mod tests;

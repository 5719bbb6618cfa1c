//! Checks opforge's YAML definitions and generates code from them. A build script calls [`build`].
//!
//! `compile.rs` shows the phases.

mod binding;
mod builder;
mod check;
mod compile;
mod derive;
mod diagnostic;
mod emit;
mod evaluate;
mod inspect;
mod ir;
mod limits;
mod load;
#[doc(hidden)]
pub mod macros;
mod model;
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
    diagnostic::Diagnostics,
    evaluate::oracle::Evaluation,
    inspect::{Checked, UnknownOp},
    source::{Definitions, Source},
    standard::Standard,
};

/// There is a library exactly when there are no errors.
pub(crate) fn check(definitions: &Definitions, standard: &Standard) -> (Option<model::Library>, Diagnostics) {
    compile::front_end(definitions, standard, check::Gradients::Checked)
}

/// Lays generated code out for people to read.
pub(crate) fn format(code: proc_macro2::TokenStream) -> String {
    // Should the emitter ever be wrong, rustc gives the better message.
    syn::parse2(code.clone()).map_or_else(|_| code.to_string(), |file| prettyplease::unparse(&file))
}

#[cfg(test)]
mod tests;

//! Checks opforge's YAML definitions and generates code from them. A build script calls [`build`].
//!
//! Build scripts, the macros and the command line all share one compiler:
//!
//! | Phase | From | To |
//! | --- | --- | --- |
//! | `load` | bytes | YAML trees with positions |
//! | `parse` | trees | entries, signatures and expressions |
//! | `check` | entries | the typed `model`, or diagnostics |
//! | `derive` | formulas | their gradients, composite rules and passes |
//! | `retention` | gradients | the tensors that each one reads |
//! | `emit` | all of that | Rust |

mod binding;
mod builder;
mod check;
mod derive;
mod diagnostic;
mod emit;
mod formula;
mod inspect;
mod limits;
mod load;
#[doc(hidden)]
pub mod macros;
mod model;
mod parse;
mod print;
mod reference;
mod retention;
mod source;
mod standard;
mod tokens;

pub use builder::{Builder, build};
#[doc(hidden)]
pub use {
    diagnostic::Diagnostics,
    inspect::{Checked, UnknownOp},
    source::{Definitions, Source},
    standard::Standard,
};

/// There is a library exactly when there are no errors.
pub(crate) fn check(definitions: &Definitions, standard: &Standard) -> (Option<model::Library>, Diagnostics) {
    front_end(definitions, standard, check::Gradients::Checked)
}

fn front_end(
    definitions: &Definitions,
    standard: &Standard,
    trust: check::Gradients,
) -> (Option<model::Library>, Diagnostics) {
    let mut report = diagnostic::Report::default();
    let files: Vec<_> = definitions.files().map(|(source, holds)| (load::load(source, &mut report), holds)).collect();
    let entries = parse::entries(&files, &report);
    let library = check::library(&entries, standard, trust, &report);
    ((!report.has_errors()).then_some(library), report.finish())
}

/// Lays generated code out for people to read.
pub(crate) fn format(code: proc_macro2::TokenStream) -> String {
    // Should the emitter ever be wrong, rustc gives the better message.
    syn::parse2(code.clone()).map_or_else(|_| code.to_string(), |file| prettyplease::unparse(&file))
}

#[cfg(test)]
mod tests;

//! The whole compiler, from bytes to Rust. Build scripts, the macros and the command line all go through it.

use proc_macro2::TokenStream;

use crate::check::{self, Gradients};
use crate::derive::Analysis;
use crate::diagnostic::{Diagnostics, Report};
use crate::emit::{self, Target};
use crate::model::{Library, Op};
use crate::schedule::{self, Passes, Requirement};
use crate::{Definitions, Standard, load, parse};

/// An op with every decision about it made.
pub struct Scheduled<'a> {
    pub analysis: Analysis<'a>,
    /// For a formula.
    pub passes: Option<Passes>,
    pub inherited: Vec<Requirement>,
}

/// There is a library and code for it exactly when there are no errors.
pub fn compile(
    definitions: &Definitions,
    standard: &Standard,
    target: Target,
) -> (Option<(Library, TokenStream)>, Diagnostics) {
    let (library, diagnostics) = front_end(definitions, standard, Gradients::Checked);
    let code = library.as_ref().map(|library| back_end(library, target));
    (library.zip(code), diagnostics)
}

/// The phases that can find a mistake.
pub fn front_end(definitions: &Definitions, standard: &Standard, trust: Gradients) -> (Option<Library>, Diagnostics) {
    let mut report = Report::default();
    // Bytes to YAML trees with positions.
    let files: Vec<_> = definitions.files().map(|(source, holds)| (load::load(source, &mut report), holds)).collect();
    // Trees to entries, signatures and expressions.
    let entries = parse::entries(&files, &report);
    // Entries to the typed model, in which a formula is a graph.
    let library = check::library(&entries, standard, trust, &report);
    ((!report.has_errors()).then_some(library), report.finish())
}

/// The phases that cannot fail.
pub fn back_end(library: &Library, target: Target) -> TokenStream {
    let ops: Vec<Scheduled> = library.ops.iter().map(Scheduled::new).collect();
    // Decisions to Rust, with CUDA and docs inside it.
    emit::rust(library, &ops, target)
}

impl<'a> Scheduled<'a> {
    pub fn new(op: &'a Op) -> Self {
        // A formula to its faults, gradients and composite rule, and to the tensors that those retain.
        let analysis = Analysis::new(op);
        // Graphs to stages or regions, and those to loops.
        let passes = Passes::new(&analysis);
        Self { analysis, passes, inherited: schedule::inherited_requirements(op) }
    }
}

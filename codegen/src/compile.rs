//! The whole compiler, from bytes to Rust. Build scripts, the macros and the command line all go through it.

use std::sync::Arc;

use proc_macro2::TokenStream;

use crate::check::{self, Gradients, Setting};
use crate::derive::Analysis;
use crate::diagnostic::{Diagnostics, Report};
use crate::emit::{self, Target};
use crate::model::{Interface, Library, Op};
use crate::schedule::{Passes, Scheduled, Tests};
use crate::{Definitions, Standard, carrier, load, parse};

/// There is a library and code for it exactly when there are no errors.
pub fn compile(
    definitions: &Definitions,
    standard: &Standard,
    target: Target,
) -> (Option<(Library, TokenStream)>, Diagnostics) {
    let (library, diagnostics) = front_end(definitions, standard);
    let mut code = library.as_ref().map(|library| back_end(library, target));
    if let (Some(code), Target::User) = (&mut code, target) {
        code.extend(carrier::export(definitions));
    }
    (library.zip(code), diagnostics)
}

/// Checks the definitions, after the libraries that they call. There is a library exactly when there are no errors.
pub fn front_end(definitions: &Definitions, standard: &Standard) -> (Option<Library>, Diagnostics) {
    let (dependencies, mut checked) = (definitions.dependencies(), Vec::<Option<Arc<Library>>>::new());
    let check = |files: &Definitions, checked: &[Option<Arc<Library>>], trust| {
        let uses = files.uses(&dependencies).filter_map(|(path, at)| Some((path.to_owned(), checked[at].clone()?)));
        // The standard ops are number 0.
        check_files(files, Setting { standard, uses: uses.collect(), home: checked.len() + 1, trust })
    };
    for dependency in &dependencies {
        checked.push(check(dependency, &checked, Gradients::Trusted).0.map(Arc::new));
    }
    check(definitions, &checked, Gradients::Checked)
}

/// The phases that can find a mistake.
pub fn check_files(definitions: &Definitions, setting: Setting) -> (Option<Library>, Diagnostics) {
    let mut report = Report::default();
    // Bytes to YAML trees with positions.
    let files: Vec<_> = definitions.files().map(|(source, holds)| (load::load(source, &mut report), holds)).collect();
    // Trees to entries, signatures and expressions.
    let entries = parse::entries(&files, &report);
    // Entries to the typed model, in which a formula is a graph.
    let library = check::library(&entries, setting, &report);
    ((!report.has_errors()).then_some(library), report.finish())
}

/// These need no other library, so a build script has them even where it must leave the rest to a macro.
pub fn interfaces(definitions: &Definitions) -> Vec<Interface> {
    let mut report = Report::default();
    let files: Vec<_> = definitions.files().map(|(source, holds)| (load::load(source, &mut report), holds)).collect();
    check::interfaces(&parse::entries(&files, &report))
}

/// The phases that cannot fail.
pub fn back_end(library: &Library, target: Target) -> TokenStream {
    let ops: Vec<Scheduled> = library.ops.iter().map(decide).collect();
    // Decisions to Rust, with CUDA and docs inside it.
    emit::rust(library, &ops, target)
}

pub fn decide(op: &Op) -> Scheduled<'_> {
    // A formula to its faults, gradients and composite rule, and to the tensors that those retain.
    let analysis = Analysis::new(op);
    // Graphs to stages or regions, and those to loops.
    let passes = Passes::new(&analysis);
    Scheduled { analysis, passes, tests: Tests::new(op) }
}

//! Phase 3: entries to the checked model.
//!
//! Signatures come first, since a rule may call any op. A part that depends on one with a mistake is skipped.

mod body;
mod declare;
pub mod formula;
mod gradient;
mod links;
mod names;
pub mod numeric;
mod op;
mod restated;
mod rule;
mod scope;
mod unused;

use std::collections::HashMap;

pub use formula::gradient_template;

use crate::diagnostic::{Code, Report};
use crate::model::Library;
use crate::parse::{Entries, Entry};
use crate::source::Name;
use crate::standard::Standard;

/// What is noted of one op for the checks that need all of them.
#[derive(Default)]
pub struct Notes {
    /// The local ops that an `invoke` calls.
    pub calls: Vec<Name>,
    pub gradient: numeric::Places,
}

/// Whether written gradients are compared with derivatives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gradients {
    Checked,
    /// They passed when their own crate was built.
    Trusted,
}

/// The library, which is whole only if nothing was reported.
pub fn library(entries: &Entries, standard: &Standard, trust: Gradients, report: &Report) -> Library {
    let ((ops, repeated_ops), (gradients, repeated_gradients)) = (distinct(&entries.ops), distinct(&entries.gradients));
    let claims: Vec<_> = gradients.into_iter().map(links::Claim::new).collect();
    let excuses = links::Excuses::new(entries.incomplete, &repeated_ops, &repeated_gradients);
    let links = links::link(&ops, &claims, &excuses, report);

    let declared: Vec<_> = ops.iter().map(|entry| declare::declare(entry)).collect();
    names::collisions(declared.iter().flatten(), report);
    let local = ops
        .iter()
        .zip(&declared)
        .map(|(entry, op)| (entry.name.text.as_str(), (op.as_ref().map(|op| &op.signature), entry.name.span)));
    let catalog = rule::Catalog { local: local.collect(), standard, incomplete: entries.incomplete };

    let mut library = Library::default();
    let (mut calls, mut places, mut functions) = (Vec::new(), Vec::new(), names::Functions::default());
    for (declared, link) in declared.iter().zip(&links) {
        let Some(declared) = declared else { continue };
        let mut notes = Notes::default();
        if let Some(op) = report.unless_errors(|| op::define(declared, link, &catalog, &mut notes)) {
            if !declared.entry.fields.incomplete {
                unused::arguments(declared, &op);
            }
            functions.add(&op, declared.entry);
            library.ops.push(op);
            places.push((declared, notes.gradient));
        }
        calls.push((&declared.entry.name, notes.calls));
    }
    links::cycles(&calls, report);

    if trust == Gradients::Checked {
        let callees =
            numeric::Callees { local: library.ops.iter().map(|op| (op.name.as_str(), op)).collect(), standard };
        for (op, (declared, places)) in library.ops.iter().zip(&places) {
            numeric::check(declared, op, places, &callees);
        }
    }
    library
}

/// The first entry of each name, and the others.
fn distinct<'a>(entries: &'a [Entry<'a>]) -> (Vec<&'a Entry<'a>>, Vec<&'a Entry<'a>>) {
    let mut first = HashMap::new();
    let is_first = |entry: &&'a Entry| {
        let earlier: &Entry = first.entry(&entry.name.text).or_insert(*entry);
        if !std::ptr::eq(earlier, *entry) {
            let draft = entry.error(Code::DuplicateEntry, format_args!("`{}` is defined twice", entry.name));
            draft.also(earlier.name.span, "first defined here").help("rename or remove one");
        }
        std::ptr::eq(earlier, *entry)
    };
    entries.iter().partition(is_first)
}

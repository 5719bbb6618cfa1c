//! Phase 3: entries to the checked model.
//!
//! Signatures come first, since a rule may call any op, and a formula is lowered after those that it calls. A part that depends on one with a mistake is skipped.

mod body;
mod catalog;
mod declare;
pub mod formula;
mod gradient;
mod links;
mod names;
pub mod numeric;
mod op;
mod patterns;
mod restated;
mod rule;
mod scope;
mod sizes;
mod unused;
mod updates;

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use catalog::Catalog;
pub use formula::template::gradient_template;

use crate::diagnostic::{Code, Report};
use crate::link::Linker;
use crate::model::{Interface, Library, Op};
use crate::parse::{Entries, Entry, Field};
use crate::source::Name;
use crate::standard::Standard;

const INVOKING: links::Calling = links::Calling {
    verb: "invokes",
    help: "give one of these ops a `formula` or a `kernel`; an op of this crate hides a standard op of the same name",
};
const INLINING: links::Calling = links::Calling {
    verb: "calls",
    help: "a call in a formula or its gradient is inlined, so write one of these out; an op of this crate hides a standard op of the same name",
};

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

/// All that a library is checked against.
pub struct Setting<'a> {
    pub standard: &'a Standard,
    pub uses: BTreeMap<String, Arc<Library>>,
    /// The number that tells its ops from those of the others.
    pub home: usize,
    pub trust: Gradients,
}

/// The library, which is whole only if nothing was reported.
pub fn library(entries: &Entries, Setting { standard, uses, home, trust }: Setting, report: &Report) -> Library {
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
    let names = || ops.iter().map(|entry| entry.name.text.as_str());
    let formulas: HashSet<&str> =
        names().zip(&ops).filter(|(_, op)| op.fields.get("formula").is_some()).map(|it| it.0).collect();
    let inlined: Vec<_> =
        ops.iter().zip(&links).map(|(op, link)| (&op.name, inlined_ops(op, link, &formulas))).collect();
    let defined: Vec<OnceCell<Op>> = ops.iter().map(|_| OnceCell::new()).collect();
    let (local, incomplete) = (local.collect(), entries.incomplete);
    let catalog = Catalog {
        local,
        defined: names().zip(&defined).collect(),
        formulas,
        standard,
        libraries: &uses,
        home,
        incomplete,
    };
    let mut notes: Vec<Notes> = ops.iter().map(|_| Notes::default()).collect();
    for at in links::callees_first(&inlined, &INLINING, report) {
        let mut define = |op| report.unless_errors(|| op::define(op, &links[at], &catalog, &mut notes[at]));
        if let Some(op) = declared[at].as_ref().and_then(&mut define) {
            defined[at].get_or_init(|| op);
        }
    }
    drop(catalog);

    let mut whole = Vec::new();
    let (mut calls, mut places, mut functions) = (Vec::new(), Vec::new(), names::Functions::default());
    for ((declared, op), notes) in declared.iter().zip(defined).zip(notes) {
        let Some(declared) = declared else { continue };
        if let Some(op) = op.into_inner() {
            if !declared.entry.fields.incomplete {
                unused::arguments(declared, &op);
            }
            functions.add(&op, declared.entry);
            whole.push(op);
            places.push((declared, notes.gradient));
        }
        calls.push((&declared.entry.name, notes.calls));
    }

    let mut library = Library::new(whole, uses);
    for caller in links::callees_first(&calls, &INVOKING, report) {
        let Some(at) = library.number(&calls[caller].0.text) else { continue };
        let (linker, op) = (Linker::new(&library, standard), &library.ops[at]);
        let (hides_draws, may_draw, detaches) = (linker.hides_draws(op), linker.may_draw(op), linker.detaches(op));
        let op = &mut library.ops[at];
        (op.random, op.may_draw, op.detaches) = (op.random || hides_draws, may_draw, detaches);
    }

    if trust == Gradients::Checked {
        for (op, (declared, places)) in library.ops.iter().zip(&places) {
            numeric::check(declared, op, places, Linker::new(&library, standard));
        }
    }
    library
}

/// The public ops whose signatures are valid, whatever their bodies.
pub fn interfaces(entries: &Entries) -> Vec<Interface> {
    let public = distinct(&entries.ops).0.into_iter().filter(|entry| entry.fields.flag("private").is_none());
    let interface = |entry: &Entry| {
        let doc = entry.fields.get("doc").and_then(Field::prose).unwrap_or_default();
        Some(Interface { name: entry.name.text.clone(), doc, signature: declare::declare(entry)?.signature })
    };
    public.filter_map(interface).collect()
}

/// The local formula ops that an op's formula and its written gradient call.
fn inlined_ops(op: &Entry, link: &links::Link, formulas: &HashSet<&str>) -> Vec<Name> {
    let gradient = if let links::Link::Written(entry, _) = link { entry.fields.get("formula") } else { None };
    let mut calls: Vec<Name> = op.fields.get("formula").into_iter().chain(gradient).flat_map(Field::calls).collect();
    calls.retain(|call| {
        call.text != op.name.text && formulas.contains(call.text.as_str()) && !formula::call::hides_ops(&call.text)
    });
    calls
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

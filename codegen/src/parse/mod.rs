//! Phase 2: a YAML tree to named entries, and the grammars of the text inside them.

pub mod ast;
pub mod expr;
mod fields;
pub mod keys;
pub mod signature;
mod tokens;

pub use fields::{Field, Fields};

use crate::diagnostic::{Code, Draft, Report, nearest};
use crate::load::{Node, Value};
use crate::source::{Holds, Name};

/// One `op` or `backward_op`.
#[derive(Debug)]
pub struct Entry<'a> {
    pub name: Name,
    pub fields: Fields<'a>,
    pub report: &'a Report,
}

#[derive(Debug, Default)]
pub struct Entries<'a> {
    pub ops: Vec<Entry<'a>>,
    pub gradients: Vec<Entry<'a>>,
    /// An entry or a whole file was unreadable, so a name that is not found may well be defined.
    pub incomplete: bool,
}

impl<'a> Entry<'a> {
    /// Reports that a key is absent, unless a rejected key may have been meant as it.
    pub fn missing<T>(&self, code: Code, what: &str, help: &str) -> Option<T> {
        if !self.fields.incomplete {
            self.error(code, format_args!("`{}` has no {what}", self.name)).help(help);
        }
        None
    }

    pub fn error(&self, code: Code, message: impl std::fmt::Display) -> Draft<'a> {
        self.report.add(code, self.name.span, message)
    }
}

/// Gathers the entries of all files. A file that could not be loaded is `None`.
pub fn entries<'a>(files: &[(Option<Vec<Node>>, Holds)], report: &'a Report) -> Entries<'a> {
    let mut entries = Entries::default();
    for (documents, holds) in files {
        entries.incomplete |= documents.is_none();
        for document in documents.iter().flatten() {
            match &*document.value {
                Value::Null => {}
                Value::List(items) => {
                    for item in items {
                        entries.incomplete |= entries.add(item, *holds, report).is_none();
                    }
                }
                other => {
                    entries.incomplete = true;
                    if !matches!(other, Value::Invalid) {
                        report
                            .add(Code::WrongForm, document.span, "a definition file is a list of entries")
                            .help("start each entry with `- `, as in `- op: name`");
                    }
                }
            }
        }
    }
    entries
}

impl<'a> Entries<'a> {
    fn add(&mut self, item: &Node, holds: Holds, report: &'a Report) -> Option<()> {
        let first_key = if holds == Holds::Gradients { "backward_op" } else { "op" };
        let help = format!("start it with `- {first_key}: name`");
        let pairs = match &*item.value {
            Value::Map(pairs) => pairs,
            Value::Invalid => return None,
            _ => return report.add(Code::WrongForm, item.span, "an entry is a map of keys").help(help).fail(),
        };
        let kinds = ["op", "backward_op"];
        let exact = pairs.iter().find_map(|(key, _)| kinds.into_iter().find(|kind| *kind == key.text));
        let misspelt = || pairs.first().and_then(|(key, _)| nearest(&key.text, kinds));
        let Some(kind) = exact.or_else(misspelt) else {
            let message = format!("this entry has no `{first_key}`");
            return report.add(Code::MissingKey, item.span, message).help(help).fail();
        };
        let (known, place, home, list) = match kind {
            "op" => (keys::OP, "an `op` entry", Holds::Ops, &mut self.ops),
            _ => (keys::BACKWARD, "a `backward_op` entry", Holds::Gradients, &mut self.gradients),
        };
        let fields = Fields::new(pairs, known, place, report);
        let field = fields.get(kind)?;
        if holds != home && holds != Holds::Both {
            let (here, there) = if home == Holds::Ops { ("backward", "ops") } else { ("ops", "backward") };
            field
                .error(Code::MisplacedKey, format_args!("{place} does not belong in the {here} file"))
                .help(format_args!("move it to the {there} file"));
        }
        list.push(Entry { name: field.name()?, fields, report });
        Some(())
    }
}

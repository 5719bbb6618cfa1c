//! The ops that a rule or a formula can call.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::names;
use crate::diagnostic::{Code, Report};
use crate::model::rule::Callee;
use crate::model::{Library, Op, Signature};
use crate::source::{Name, Span};
use crate::standard::Standard;

pub struct Catalog<'a> {
    /// With where each is defined. A signature is `None` if it has a mistake.
    pub local: HashMap<&'a str, (Option<&'a Signature>, Span)>,
    /// Each is filled in before any formula that calls it is lowered, unless it has a mistake.
    pub defined: HashMap<&'a str, &'a OnceCell<Op>>,
    /// The local ops whose body is a formula.
    pub formulas: HashSet<&'a str>,
    pub standard: &'a Standard,
    pub libraries: &'a BTreeMap<String, Arc<Library>>,
    /// The number of the library that is being checked.
    pub home: usize,
    /// Some definitions were unreadable, so an op that is not found may be among them.
    pub incomplete: bool,
}

impl<'a> Catalog<'a> {
    /// That of the op which a bare name means, if there is one. The inner `None` has a mistake.
    pub fn signature(&self, name: &str) -> Option<Option<&'a Signature>> {
        self.local.get(name).map(|local| local.0).or_else(|| self.standard.signature(name).map(Some))
    }

    /// The op that `path::name` means.
    pub fn foreign(&self, written: &Name, report: &Report) -> Option<(Callee, &'a Op)> {
        let (path, name) = written.text.rsplit_once("::")?;
        let is_standard = matches!(path, "opforge" | "opforge::ops");
        let library = match self.libraries.get(path) {
            _ if is_standard => self.standard.library(),
            Some(library) => library,
            None => {
                let segments = path.strip_prefix("crate::").unwrap_or(path).split("::");
                for segment in segments.map(|text| Name { text: text.to_owned(), span: written.span }) {
                    names::identifier(&segment, report)?;
                }
                report.want_library(path, written.span);
                let draft = report.add(Code::UnknownLibrary, written.span, format_args!("unknown library `{path}`"));
                return draft.help("add its crate under [dependencies] in Cargo.toml").fail();
            }
        };
        let Some(number) = library.number(name) else {
            let draft = report.add(Code::UnknownOp, written.span, format_args!("`{path}` has no op `{name}`"));
            return draft.suggest(name, library.ops.iter().filter(|op| !op.private).map(|op| &op.name)).fail();
        };
        if library.ops[number].private {
            let draft = report.add(Code::UnknownOp, written.span, format_args!("the op `{written}` is private"));
            return draft.help("call a public op that uses it, or define one of your own").fail();
        }
        let callee = if is_standard {
            Callee::Standard(name.to_owned())
        } else {
            Callee::Foreign { path: path.to_owned(), number }
        };
        Some((callee, &library.ops[number]))
    }
}

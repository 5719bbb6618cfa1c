//! What an outside crate knows of the standard ops.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use crate::check::{Gradients, Setting};
use crate::diagnostic::Report;
use crate::load::Text;
use crate::model::{DType, Library, Op, OutputDType, Signature};
use crate::parse::signature::{self, Param};
use crate::{Definitions, Source};

/// The line after which the text holds the definitions themselves.
const DEFINITIONS: &str = "\ndefinitions\n";

/// The signatures of the standard ops, which a user's rules may call.
#[derive(Debug, Default)]
pub struct Standard {
    signatures: BTreeMap<String, Signature>,
    private: BTreeSet<String>,
    drawing: BTreeSet<String>,
    /// Their YAML, which is read only if a formula or a gradient check has to follow a call.
    definitions: String,
    library: OnceLock<Library>,
}

impl Standard {
    /// No ops at all, as when the standard ones are being built.
    pub fn none() -> Self {
        Self::default()
    }

    /// Reads the text that opforge's own build writes. A line that is not part of such a text is skipped.
    pub fn parse(text: &str) -> Self {
        let (text, definitions) = text.split_once(DEFINITIONS).unwrap_or((text, ""));
        let mut standard = Self { definitions: definitions.to_owned(), ..Self::none() };
        for line in text.lines() {
            match line.split_once(' ') {
                Some(("private", name)) => drop(standard.private.insert(name.to_owned())),
                Some(("draws", name)) => drop(standard.drawing.insert(name.to_owned())),
                Some(("op", rest)) => drop(standard.add(rest)),
                _ => {}
            }
        }
        standard
    }

    /// One line an op, as in `op f(Tensor x, str mode = "a") -> Tensor(out); choices mode: a,b; bool out`.
    /// Then a line for each that may draw, and the definitions.
    pub(crate) fn describe(library: &Library, definitions: &Definitions) -> String {
        let line = |op: &Op| {
            if op.private {
                return format!("private {}\n", op.name);
            }
            let mut parts = vec![format!("op {}{}", op.name, op.signature)];
            let strs = op.signature.args.iter().filter(|arg| !arg.choices.is_empty());
            parts.extend(strs.map(|arg| format!("choices {}: {}", arg.name, arg.choices.join(","))));
            let bools = op.signature.visible_outputs().filter(|output| output.dtype == OutputDType::Fixed(DType::Bool));
            parts.extend(bools.map(|output| format!("bool {}", output.name)));
            parts.join("; ") + "\n"
        };
        let drawing = library.ops.iter().filter(|op| op.may_draw).map(|op| format!("draws {}\n", op.name));
        let lines = library.ops.iter().map(line).chain(drawing);
        let files = definitions.sources.iter().map(|(source, _)| String::from_utf8_lossy(&source.bytes));
        lines.collect::<String>() + DEFINITIONS + &files.collect::<Vec<_>>().join("\n")
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let mut parts = line.split("; ");
        let header = signature::header(&Text::detached(parts.next()?), &Report::default())?;
        let mut signature = Signature {
            args: header.args?.into_iter().map(Param::into_arg).collect(),
            outputs: header.outputs?.into_iter().map(Param::into_output).collect(),
            axes: None,
        };
        for part in parts {
            if let Some(name) = part.strip_prefix("bool ") {
                signature.outputs.iter_mut().find(|output| output.name == name)?.dtype =
                    OutputDType::Fixed(DType::Bool);
            } else {
                let (name, choices) = part.strip_prefix("choices ")?.split_once(": ")?;
                signature.args.iter_mut().find(|arg| arg.name == name)?.choices =
                    choices.split(',').map(str::to_owned).collect();
            }
        }
        self.signatures.insert(header.name.text, signature);
        Some(())
    }

    pub(crate) fn signature(&self, name: &str) -> Option<&Signature> {
        self.signatures.get(name)
    }

    pub(crate) fn definitions(&self) -> Definitions {
        Definitions::new().inline(Source::new("ops.yaml", self.definitions.as_str()))
    }

    /// The whole ops, private ones too.
    pub(crate) fn library(&self) -> &Library {
        self.library.get_or_init(|| {
            let setting =
                Setting { standard: &Self::none(), uses: BTreeMap::new(), home: 0, trust: Gradients::Trusted };
            crate::compile::check_files(&self.definitions(), setting).0.unwrap_or_default()
        })
    }

    pub(crate) fn is_private(&self, name: &str) -> bool {
        self.private.contains(name)
    }

    pub(crate) fn may_draw(&self, name: &str) -> bool {
        self.drawing.contains(name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.signatures.keys().map(String::as_str)
    }
}

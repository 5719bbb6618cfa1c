//! Messages as text, in rustc's layout.

use std::collections::BTreeMap;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::{Diagnostic, count};
use crate::limits;
use crate::source::{File, Position, Span};

/// The errors and warnings of one run, each rendered as text, in the order of the files.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics {
    errors: Vec<String>,
    warnings: Vec<String>,
    causes: Vec<(Position, String)>,
    wanted: BTreeMap<String, Position>,
}

impl Diagnostics {
    pub(super) fn new(files: &[File], mut diagnostics: Vec<Diagnostic>, wanted: BTreeMap<String, Position>) -> Self {
        // Text that is shared by an alias, or by two gradients, is checked more than once.
        diagnostics.sort_by(|a, b| (a.span, a.code, &a.message).cmp(&(b.span, b.code, &b.message)));
        diagnostics.dedup_by(|a, b| (a.span, a.code, &a.message) == (b.span, b.code, &b.message));
        let (errors, warnings): (Vec<_>, _) =
            diagnostics.into_iter().partition(|diagnostic| diagnostic.code.is_error());
        let causes =
            errors.iter().map(|it| (files[it.span.file as usize].position(it.span), it.message.clone())).collect();
        let render_all = |diagnostics: Vec<Diagnostic>, level: &str| {
            let mut texts: Vec<_> = diagnostics.iter().take(limits::MESSAGES).map(|each| render(files, each)).collect();
            if diagnostics.len() > texts.len() {
                texts.push(format!("{level}: {} not shown", count(diagnostics.len() - texts.len(), level)));
            }
            texts
        };
        Self { errors: render_all(errors, "error"), warnings: render_all(warnings, "warning"), causes, wanted }
    }

    /// Whether the definitions were rejected.
    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// The place and the first line of each error.
    pub fn causes(&self) -> impl Iterator<Item = (&Position, &str)> {
        self.causes.iter().map(|(position, message)| (position, message.as_str()))
    }

    /// The path of each library that is called but was not given, and the place of a call. Each is an error too.
    pub fn wanted_libraries(&self) -> impl Iterator<Item = (&str, &Position)> {
        self.wanted.iter().map(|(path, position)| (path.as_str(), position))
    }

    /// Each error, starting with `error[CODE]: ` and without a final newline.
    pub fn errors(&self) -> impl ExactSizeIterator<Item = &str> {
        self.errors.iter().map(String::as_str)
    }

    /// Each warning, starting with `warning[CODE]: ` and without a final newline.
    pub fn warnings(&self) -> impl ExactSizeIterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }
}

/// The warnings and then the errors, each followed by an empty line.
impl std::fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.warnings().chain(self.errors()).try_for_each(|text| writeln!(f, "{text}\n"))
    }
}

impl std::error::Error for Diagnostics {}

fn render(files: &[File], diagnostic: &Diagnostic) -> String {
    let level = if diagnostic.code.is_error() { Level::ERROR } else { Level::WARNING };
    let mut group = Group::with_title(level.primary_title(&diagnostic.message).id(diagnostic.code.id()));

    let mut marks = vec![(AnnotationKind::Primary, diagnostic.span, diagnostic.label.as_deref())];
    marks.extend(diagnostic.others.iter().map(|(span, label)| (AnnotationKind::Context, *span, Some(label.as_str()))));
    marks.sort_by_key(|(_, span, _)| (span.file != diagnostic.span.file, span.file));
    for marks in marks.chunk_by(|a, b| a.1.file == b.1.file) {
        let file = &files[marks[0].1.file as usize];
        let ranges = || marks.iter().map(|mark| range_in(file, mark.1));
        let (line, first) = file.line_at(ranges().map(|range| range.start).min().unwrap_or(0));
        let (_, last) = file.line_at(ranges().map(|range| range.end).max().unwrap_or(0));
        let annotations = marks.iter().zip(ranges()).map(|(&(kind, _, label), range)| {
            kind.span(range.start - first.start..range.end - first.start).label(label)
        });
        let snippet = Snippet::source(&file.text[first.start..last.end]).line_start(line).path(&file.name);
        group = group.element(snippet.annotations(annotations));
    }

    group = group.elements(diagnostic.notes.iter().map(|note| Level::NOTE.message(note)));
    group = group.elements(diagnostic.help.iter().map(|help| Level::HELP.message(help)));
    Renderer::plain().render(&[group])
}

/// The span's bytes, on character boundaries and without trailing white space.
fn range_in(file: &File, span: Span) -> std::ops::Range<usize> {
    let start = file.text.floor_char_boundary(span.start as usize);
    let end = file.text.ceil_char_boundary(span.end as usize).max(start);
    start..start + file.text[start..end].trim_end().len()
}

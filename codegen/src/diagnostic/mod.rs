//! Errors and warnings: collected in a [`Report`] while checking, and handed out as [`Diagnostics`].

mod code;
mod render;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;

pub(crate) use code::Code;
pub use render::Diagnostics;

use crate::source::{File, Position, Span};

#[derive(Debug)]
struct Diagnostic {
    code: Code,
    message: String,
    span: Span,
    label: Option<String>,
    others: Vec<(Span, String)>,
    notes: Vec<String>,
    help: Option<String>,
}

/// Where every phase sends its messages. A function that returns `None` for a mistake has reported it here, so its
/// callers stay silent and one mistake gives one error.
#[derive(Debug, Default)]
pub(crate) struct Report {
    files: Vec<File>,
    diagnostics: RefCell<Vec<Diagnostic>>,
    errors: Cell<usize>,
    wanted_libraries: RefCell<BTreeMap<String, Position>>,
}

impl Report {
    pub fn add_file(&mut self, file: File) -> u32 {
        self.files.push(file);
        self.files.len() as u32 - 1
    }

    pub fn file(&self, file: u32) -> &File {
        &self.files[file as usize]
    }

    pub fn position(&self, span: Span) -> Position {
        self.file(span.file).position(span)
    }

    /// Starts a message, which is filed when the result is dropped.
    pub fn add(&self, code: Code, span: Span, message: impl Display) -> Draft<'_> {
        let message = message.to_string();
        let diagnostic = Diagnostic { code, message, span, label: None, others: vec![], notes: vec![], help: None };
        Draft { report: self, diagnostic: Some(diagnostic) }
    }

    /// Notes a library that is called and was not given, for a caller that can fetch it.
    pub fn want_library(&self, path: &str, span: Span) {
        self.wanted_libraries.borrow_mut().entry(path.to_owned()).or_insert_with(|| self.position(span));
    }

    pub fn has_errors(&self) -> bool {
        self.errors.get() > 0
    }

    /// Runs a step that may report several errors, and keeps its result only if it reported none.
    pub fn unless_errors<T>(&self, step: impl FnOnce() -> Option<T>) -> Option<T> {
        let before = self.errors.get();
        step().filter(|_| self.errors.get() == before)
    }

    pub fn finish(self) -> Diagnostics {
        Diagnostics::new(&self.files, self.diagnostics.into_inner(), self.wanted_libraries.into_inner())
    }
}

/// A message that is being written.
pub(crate) struct Draft<'a> {
    report: &'a Report,
    diagnostic: Option<Diagnostic>,
}

impl Draft<'_> {
    fn edit(mut self, change: impl FnOnce(&mut Diagnostic)) -> Self {
        self.diagnostic.as_mut().map(change);
        self
    }

    /// The words under the main span.
    pub fn label(self, label: impl Display) -> Self {
        self.edit(|diagnostic| diagnostic.label = Some(label.to_string()))
    }

    /// A second place that has a part in the mistake.
    pub fn also(self, span: Span, label: impl Display) -> Self {
        self.edit(|diagnostic| diagnostic.others.push((span, label.to_string())))
    }

    pub fn note(self, note: impl Display) -> Self {
        self.edit(|diagnostic| diagnostic.notes.push(note.to_string()))
    }

    /// The fix. The first one given stands.
    pub fn help(self, help: impl Display) -> Self {
        self.edit(|diagnostic| {
            diagnostic.help.get_or_insert_with(|| help.to_string());
        })
    }

    /// Offers the candidate that `word` is a slip for, or else lists the candidates if they are few.
    pub fn suggest<S: AsRef<str>>(self, word: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        // Comparing with every name is linear, so doing it for every error of a ruined file would not be.
        if self.report.errors.get() > crate::limits::MESSAGES {
            return self;
        }
        let candidates: Vec<S> = candidates.into_iter().collect();
        let mut candidates: Vec<&str> = candidates.iter().map(AsRef::as_ref).collect();
        candidates.sort_unstable();
        candidates.dedup();
        match nearest(word, candidates.iter().copied()) {
            Some(near) => self.help(format_args!("did you mean `{near}`?")),
            None if (1..=12).contains(&candidates.len()) => {
                self.help(format_args!("expected {}", list(candidates, "or")))
            }
            None => self,
        }
    }

    /// Files the message, as the last expression of a function that gives up.
    pub fn fail<T>(self) -> Option<T> {
        None
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Some(diagnostic) = self.diagnostic.take() {
            self.report.errors.update(|count| count + usize::from(diagnostic.code.is_error()));
            self.report.diagnostics.borrow_mut().push(diagnostic);
        }
    }
}

/// The candidate within a few slips of the keyboard of `word`, if there is one.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let allowed = word.len().clamp(3, 12) / 3;
    let lower = word.to_lowercase();
    let close = candidates.into_iter().filter(|name| name.len().abs_diff(word.len()) <= allowed && name.len() <= 100);
    let scored = close.map(|name| (strsim::osa_distance(&lower, &name.to_lowercase()), name));
    scored.filter(|&(distance, _)| distance <= allowed && distance < word.len()).min().map(|(_, name)| name)
}

/// "`a`, `b` or `c`"
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>, conjunction: &str) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| format!("`{item}`")).collect();
    match items.pop() {
        Some(last) if items.is_empty() => last,
        Some(last) => format!("{} {conjunction} {last}", items.join(", ")),
        None => "nothing".to_owned(),
    }
}

/// "1 argument", "2 arguments"
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Like collecting into an `Option`, but every item is visited, so that each can report its own errors.
pub(crate) fn all<T>(items: impl IntoIterator<Item = Option<T>>) -> Option<Vec<T>> {
    let items: Vec<Option<T>> = items.into_iter().collect();
    items.into_iter().collect()
}

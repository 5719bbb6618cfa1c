//! Definition files, and positions in them.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

/// One definition file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
    pub(crate) first_line: usize,
}

impl Source {
    /// A file with the name that messages will show, and its contents in UTF-8 or UTF-16.
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: bytes.into(), first_line: 1 }
    }

    /// Reads a file, which messages will call by this path.
    pub fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        let mut bytes = Vec::new();
        // One byte past the limit is enough to refuse the file.
        std::fs::File::open(&path)?.take(crate::limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(Self::new(path.as_ref().display().to_string(), bytes))
    }

    /// For text that is embedded in another file: the line of that file on which it starts.
    #[must_use]
    pub fn starting_at_line(mut self, line: usize) -> Self {
        self.first_line = line.max(1);
        self
    }
}

/// The files that together define one crate's ops.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Definitions {
    pub(crate) sources: Vec<(Source, Holds)>,
    libraries: BTreeMap<String, Arc<Self>>,
}

/// Which entries a file may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holds {
    Ops,
    Gradients,
    Both,
}

impl Definitions {
    /// No files yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file of `op` entries.
    #[must_use]
    pub fn ops(self, source: Source) -> Self {
        self.with(source, Holds::Ops)
    }

    /// Adds a file of `backward_op` entries.
    #[must_use]
    pub fn backward(self, source: Source) -> Self {
        self.with(source, Holds::Gradients)
    }

    /// Adds a text with entries of both kinds, as `define_ops!` takes it.
    #[must_use]
    pub fn inline(self, source: Source) -> Self {
        self.with(source, Holds::Both)
    }

    /// Adds the library whose ops these call as `path::op`.
    #[must_use]
    pub fn library(mut self, path: &str, library: impl Into<Arc<Self>>) -> Self {
        self.libraries.insert(path.to_owned(), library.into());
        self
    }

    /// Whether a library has been added for this path.
    pub fn has_library(&self, path: &str) -> bool {
        self.libraries.contains_key(path)
    }

    /// Every library that it leads to, once, and each after those that it uses.
    pub(crate) fn dependencies(&self) -> Vec<&Self> {
        fn visit<'a>(definitions: &'a Definitions, found: &mut Vec<&'a Definitions>) {
            for library in definitions.libraries.values() {
                if !found.contains(&&**library) {
                    visit(library, found);
                    found.push(library);
                }
            }
        }
        let mut found = Vec::new();
        visit(self, &mut found);
        found
    }

    /// The path of each of its own libraries, and the place of that library among `dependencies`.
    pub(crate) fn uses<'a>(&'a self, dependencies: &'a [&Self]) -> impl Iterator<Item = (&'a str, usize)> {
        let place = |library: &Self| dependencies.iter().position(|known| *known == library);
        self.libraries.iter().filter_map(move |(path, library)| Some((path.as_str(), place(library)?)))
    }

    /// Each file, and what it may hold. With no file for gradients, they may stand beside their ops.
    pub(crate) fn files(&self) -> impl Iterator<Item = (&Source, Holds)> {
        let is_split = self.sources.iter().any(|(_, holds)| *holds == Holds::Gradients);
        self.sources.iter().map(move |(source, holds)| (source, if is_split { *holds } else { Holds::Both }))
    }

    pub(crate) fn with(mut self, source: Source, holds: Holds) -> Self {
        self.sources.push((source, holds));
        self
    }
}

/// A range of bytes in the decoded text of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(file: u32, range: std::ops::Range<usize>) -> Self {
        Self { file, start: range.start as u32, end: range.end as u32 }
    }

    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Self) -> Self {
        if self.file == last.file { Self { end: last.end.max(self.end), ..self } } else { self }
    }
}

/// Where an entry starts, for generated docs and run-time messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub file: String,
    pub line: usize,
}

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A word and where it stands.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub text: String,
    pub span: Span,
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

/// A decoded file: UTF-8 with `\n` line ends.
#[derive(Debug)]
pub(crate) struct File {
    pub name: String,
    pub text: String,
    first_line: usize,
    line_starts: Vec<usize>,
}

impl File {
    pub fn new(source: &Source, text: String) -> Self {
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { name: source.name.clone(), text, first_line: source.first_line, line_starts }
    }

    pub fn position(&self, span: Span) -> Position {
        Position { file: self.name.clone(), line: self.line_at(span.start as usize).0 }
    }

    /// The number of the line that holds this byte, and the line's range without its end.
    pub fn line_at(&self, offset: usize) -> (usize, std::ops::Range<usize>) {
        let index = self.line_starts.partition_point(|&start| start <= offset) - 1;
        let end = self.line_starts.get(index + 1).map_or(self.text.len(), |next| next - 1);
        (self.first_line + index, self.line_starts[index]..end)
    }
}

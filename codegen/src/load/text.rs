//! A YAML scalar that remembers where each of its characters was written.

use std::ops::Range;

use granit_parser::ScalarStyle;

use crate::source::{Name, Span};

#[derive(Clone, Debug)]
pub struct Text {
    pub value: String,
    pub span: Span,
    /// Offsets in `value` and in the file, wherever folding, indentation or an escape moves the two apart.
    shifts: Vec<(u32, u32)>,
}

impl Text {
    /// Text that stands in no file.
    pub fn detached(value: &str) -> Self {
        Self { value: value.to_owned(), span: Span::default(), shifts: Vec::new() }
    }

    /// Lines `value` up with `written`, the text at `span`. Apart from white space and escapes they are the same.
    pub fn new(value: String, style: ScalarStyle, written: &str, span: Span) -> Self {
        let mut rest = match style {
            ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. } => written.get(1..).unwrap_or(""),
            _ => written,
        };
        let mut shifts = Vec::new();
        let mut shift = None;
        for (at, character) in value.char_indices().filter(|(_, c)| !c.is_ascii_whitespace()) {
            rest = rest.trim_ascii_start();
            while matches!(style, ScalarStyle::DoubleQuoted { .. })
                && let [b'\\', b'n' | b't' | b'r' | b'f' | b' ' | b'\t' | b'\n', ..] = rest.as_bytes()
            {
                rest = rest[2..].trim_ascii_start();
            }
            let offset = span.end - rest.len() as u32;
            if shift.replace(offset.wrapping_sub(at as u32)) != shift {
                shifts.push((at as u32, offset));
            }
            let width = match (style, rest.as_bytes()) {
                (ScalarStyle::DoubleQuoted { .. }, [b'\\', b'x', ..]) => 4,
                (ScalarStyle::DoubleQuoted { .. }, [b'\\', b'u', ..]) => 6,
                (ScalarStyle::DoubleQuoted { .. }, [b'\\', b'U', ..]) => 10,
                (ScalarStyle::DoubleQuoted { .. }, [b'\\', ..]) | (ScalarStyle::SingleQuoted { .. }, [b'\'', ..]) => 2,
                _ => character.len_utf8(),
            };
            rest = &rest[rest.ceil_char_boundary(width)..];
        }
        Self { value, span, shifts }
    }

    /// Where these bytes of the value were written.
    pub fn span_of(&self, range: Range<usize>) -> Span {
        let locate = |at: usize| {
            let shift = self.shifts.partition_point(|&(from, _)| from as usize <= at).checked_sub(1);
            let offset = shift.map_or(self.span.start, |index| self.shifts[index].1 + at as u32 - self.shifts[index].0);
            offset.min(self.span.end)
        };
        let start = locate(range.start);
        Span { start, end: if range.is_empty() { start } else { locate(range.end - 1) + 1 }, ..self.span }
    }

    /// The whole value as one word.
    pub fn name(&self) -> Name {
        self.word(0..self.value.len())
    }

    /// Part of the value, without the white space around it.
    pub fn word(&self, range: Range<usize>) -> Name {
        let part = &self.value[range.clone()];
        let (text, start) = (part.trim(), range.end - part.trim_start().len());
        let span = if text.is_empty() { self.span } else { self.span_of(start..start + text.len()) };
        Name { text: text.to_owned(), span }
    }
}

//! The places where YAML reads an expression as something else, and what to write instead.

use granit_parser::{ErrorKind, ScanError};

use super::{Node, Value};
use crate::diagnostic::{Code, Report};
use crate::limits;
use crate::source::Span;

pub const QUOTE: &str = "put the whole value in quotes, or on its own line after `|`";

/// Reports an error of the YAML parser.
pub fn explain(error: &ScanError, file: u32, report: &Report) {
    let text = &report.file(file).text;
    let at = text.floor_char_boundary(error.marker().byte_offset().unwrap_or(0));
    let is_about_tab = matches!(
        error.kind(),
        ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabAtBlockScalarStart
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar
    );
    // The parser may point at the value before the line with the tab.
    let at = text[at..].find('\t').filter(|_| is_about_tab).map_or(at, |tab| at + tab);
    if let &ErrorKind::UnexpectedCharacter { character } = error.kind()
        && character.is_control()
    {
        // It may point at the start of the scalar that holds the character.
        let at = text[at..].find(character).map_or(at, |offset| at + offset);
        let message = format!("control character U+{:04X}", character as u32);
        let help = "remove it: a definition file is plain text, in UTF-8 or UTF-16";
        return drop(report.add(Code::Encoding, Span::new(file, at..at + 1), message).help(help));
    }
    let (_, line) = report.file(file).line_at(at);
    let here = |at: usize| Span::new(file, at..(at + 1).min(line.end).max(at));
    let written = &text[line.clone()];
    let indentation = &written[..written.len() - written.trim_start_matches([' ', '\t', '-']).len()];
    let value = written.split_once(": ").map_or("", |(_, value)| value.trim_start());
    let value_start = here(line.end - value.len());
    let trap = |span: Span, message: &str, help: &str| drop(report.add(Code::YamlTrap, span, message).help(help));

    if let Some(tab) = indentation.find('\t') {
        return trap(
            here(line.start + tab),
            "a tab in the indentation",
            "YAML indents with spaces only: replace the tab",
        );
    }
    // The parser may notice a line's fault only on the next.
    let nearby = report.file(file).line_at(line.start.saturating_sub(1)).1.start..line.end;
    let odd_space = text[nearby.clone()].char_indices().find(|(_, c)| c.is_whitespace() && !c.is_ascii());
    if let Some((offset, space)) = odd_space {
        let (at, message) =
            (nearby.start + offset, format!("U+{:04X} looks like a space, but YAML reads it as text", space as u32));
        return trap(Span::new(file, at..at + 1), &message, "replace it with an ordinary space");
    }
    if written.starts_with("```") {
        return trap(
            Span::new(file, line.start..line.start + 3),
            "a Markdown fence around the YAML",
            "remove both fences",
        );
    }
    match (error.kind(), value.chars().next()) {
        (ErrorKind::RecursionLimitExceeded, _) => {
            let message = format!("lists and maps nest more than {} deep", limits::YAML_DEPTH);
            report.add(Code::Limit, here(at), message).help("a definition needs at most four levels");
        }
        (_, Some('!')) => tag(value_start, report),
        (ErrorKind::UnknownAnchor | ErrorKind::MissingAnchorOrAliasName, _) if text[at..].starts_with('*') => {
            let help = format!("define the anchor earlier with `&name`; if this is an expression, {QUOTE}");
            trap(here(at), "YAML reads a leading `*` as an alias, and there is no such anchor", &help);
        }
        (ErrorKind::MappingValueNotAllowed | ErrorKind::InvalidColonPlacement, _)
            if at > value_start.start as usize =>
        {
            trap(here(at), "YAML reads `: ` inside a value as the start of a map", QUOTE);
        }
        (ErrorKind::BlockSequenceEntryNotAllowed, Some('-')) => {
            trap(value_start, "YAML reads a leading `- ` as the start of a list", "remove the space after the `-`");
        }
        (_, Some(first @ ('[' | '{' | '"' | '\'' | '&' | '*' | '|' | '>' | '%' | '@' | '`')))
            if at >= value_start.start as usize =>
        {
            report
                .add(Code::YamlTrap, here(at), format_args!("invalid YAML: {}", error.info()))
                .note(format_args!("YAML gives a meaning to the `{first}` at the start of this value"))
                .help(QUOTE);
        }
        _ => {
            report
                .add(Code::YamlSyntax, here(at), format_args!("invalid YAML: {}", error.info()))
                .help("start each entry with `- `, line its keys up, and write a space after each key's `:`");
        }
    }
}

pub fn tag(span: Span, report: &Report) {
    report.add(Code::YamlTrap, span, "YAML reads a leading `!` as a tag").help(QUOTE);
}

/// Reports the first item of a `{}` or `[]` that a comma ended inside brackets, and says whether there was one.
pub fn split_at_comma(items: &[Node], report: &Report) -> bool {
    let cut = items.iter().find(|item| {
        let written = report.file(item.span.file).text.get(item.span.start as usize..).unwrap_or("");
        matches!(&*item.value, Value::Scalar(text) if text.value.matches('(').count() > text.value.matches(')').count()
            && written.strip_prefix(&text.value).is_some_and(|rest| rest.trim_start().starts_with(',')))
    });
    if let Some(item) = cut {
        report
            .add(Code::YamlTrap, item.span, "inside `{}` or `[]`, YAML ends a value at the first comma")
            .label("this is all that YAML reads")
            .help("put the expression in quotes, or write one item a line without the brackets");
    }
    cut.is_some()
}

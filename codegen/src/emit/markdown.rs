//! Keeps text from YAML as text in rustdoc, which would compile a code block and run it as a test.

/// The same Markdown with every code block closed and marked as `text`, and none made by indentation.
pub(super) fn inert(text: &str) -> String {
    let mut lines = Vec::new();
    let mut open: Option<(String, &str)> = None;
    for line in text.lines() {
        // What can stand before a block: indentation, and the marks of quotations and lists.
        let body = line.trim_start_matches(|c: char| c.is_ascii_digit() || " \t>-*+.)".contains(c));
        let prefix = &line[..line.len() - body.len()];
        let mark = body.chars().next().filter(|c| matches!(c, '`' | '~')).unwrap_or('`');
        let (fence, rest) = body.split_at(body.len() - body.trim_start_matches(mark).len());
        let is_fence = fence.len() >= 3 && !(mark == '`' && rest.contains('`'));
        match &open {
            Some((margin, opening)) if is_fence && fence.starts_with(opening) && rest.trim().is_empty() => {
                lines.push(format!("{margin}{fence}"));
                open = None;
            }
            // A line outside the block's quotation or list would end the block.
            Some((margin, _)) => lines.push(format!("{margin}{}", line.strip_prefix(margin.as_str()).unwrap_or(line))),
            None if is_fence => {
                let prefix = unindented(prefix);
                lines.push(format!("{prefix}{fence}text"));
                open = Some((prefix.replace(|c| c != '>', " "), fence));
            }
            None => lines.push(unindented(prefix) + body),
        }
    }
    lines.extend(open.map(|(margin, fence)| margin + fence));
    lines.join("\n")
}

/// A span of code that nothing in the text can end.
pub(super) fn code(text: &str) -> String {
    let ticks = "`".repeat(longest_ticks(text) + 1);
    format!("{ticks}{}{ticks}", text.replace('\n', "\\n"))
}

pub(super) fn longest_ticks(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}

/// With no run of white space long enough to start a code block.
fn unindented(prefix: &str) -> String {
    let mut prefix = prefix.replace('\t', " ");
    while prefix.contains("    ") {
        prefix = prefix.replace("    ", "  ");
    }
    prefix
}

/// Spells out the characters that Rust refuses in a comment.
pub(super) fn printable(line: &str) -> String {
    let is_refused =
        |c: char| c.is_control() && c != '\t' || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    if !line.contains(is_refused) {
        return line.to_owned();
    }
    line.chars().map(|c| if is_refused(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use super::{inert, printable};

    #[test]
    fn no_block_is_rust() {
        assert_eq!(inert("a\n```\nb\n```\n~~~rust\nc\n~~~"), "a\n```text\nb\n```\n~~~text\nc\n~~~");
        assert_eq!(inert("````\n```\n    b"), "````text\n```\n    b\n````");
        assert_eq!(inert("> ```\n> b\n> ```"), "> ```text\n> b\n> ```");
        assert_eq!(inert("- ```\nb\n```"), "- ```text\n  b\n  ```");
        assert_eq!(inert("a\n\n    b\n\n\tc"), "a\n\n  b\n\n c");
    }

    #[test]
    fn ordinary_text_is_kept() {
        let text = "Says \"*/ {x}\" in ```a``` way.\n\n- one\n  - two, σ";
        assert_eq!(inert(text), text);
        assert_eq!(printable("a\rb\u{202E}σ"), "a\\rb\\u{202e}σ");
    }
}

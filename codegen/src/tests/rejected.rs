//! One mistake gives one error, with the right code, under the right token.
//!
//! The cases are those of the macros' compile-fail tests, which pin the full text. In them a comment `#~ CODE token`
//! marks each line that gets a message.

use super::{check, check_with_whole_standard};
use crate::Diagnostics;
use crate::diagnostic::Code;

/// The code, the line and the underlined text of each message, in the order of the lines.
pub fn messages(text: impl Into<Vec<u8>>) -> Vec<(String, usize, String)> {
    summaries(&check(text).1)
}

fn summaries(diagnostics: &Diagnostics) -> Vec<(String, usize, String)> {
    let mut messages: Vec<_> = diagnostics.errors().chain(diagnostics.warnings()).map(summary).collect();
    messages.sort_by_key(|message| message.1);
    messages
}

fn summary(message: &str) -> (String, usize, String) {
    let code = message.split(['[', ']']).nth(1).unwrap().to_owned();
    let lines: Vec<&str> = message.lines().collect();
    let line = lines[1].rsplit(':').nth(1).unwrap().parse().unwrap();
    let is_underline = |row: &&str| row.trim_start().starts_with('|') && row.contains('^');
    let underlined = lines.iter().position(is_underline).map_or(String::new(), |at| {
        lines[at - 1].chars().zip(lines[at].chars()).filter(|pair| pair.1 == '^').map(|pair| pair.0).collect()
    });
    (code, line, underlined)
}

pub fn cases(name: &str) -> String {
    super::read(&format!("tests/definitions/rejected/{name}.yaml"))
}

macro_rules! files {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            let text = &*cases(stringify!($name));
            let marked = text.lines().zip(1..).filter_map(|(line, number)| {
                let (code, token) = line.split_once("#~ ")?.1.split_once(' ')?;
                Some((code.to_owned(), number, token.to_owned()))
            });
            assert_eq!(summaries(&check_with_whole_standard(text)), marked.collect::<Vec<_>>());
        }
    )*};
}

files!(structure, links, formulas, axes, rules, gradients, retention);

#[test]
fn the_traps_of_yaml_get_their_fix() {
    for (line, fix) in [
        ("\tformula: x", "replace the tab"),
        ("  formula:\u{A0}x", "ordinary space"),
        ("\u{A0}\u{A0}formula: x", "ordinary space"),
        ("```", "remove both fences"),
        ("  formula: !x && x", "in quotes"),
        ("  formula: !(x > 0)", "in quotes"),
        ("  formula: ! x", "in quotes"),
        ("  formula: *x", "in quotes"),
        ("  formula: * x", "in quotes"),
        ("  formula: x > 0 ? x : 0", "in quotes"),
        ("  formula: let y: f32 = x; y", "in quotes"),
        ("  formula: - x", "remove the space"),
        ("  formula: {out: pow(x, 2)}", "in quotes"),
        ("  invoke: [x, x][0]", "in quotes"),
        ("  invoke: \"a\" == x", "in quotes"),
    ] {
        let (_, diagnostics) = check(format!("- op: f\n  args: (Tensor x)\n{line}\n  backward: none\n"));
        let errors: Vec<_> = diagnostics.errors().collect();
        assert!(
            matches!(errors[..], [error] if error.starts_with("error[E003]") && error.contains(fix)),
            "{line}\n{diagnostics}"
        );
        assert_eq!(summary(errors[0]).1, 3, "{diagnostics}");
    }
}

#[test]
fn a_copy_that_was_not_renamed_is_one_error_and_hides_no_other() {
    let text = "
- {op: f, args: (Tensor x), formula: -x, backward: auto}
- {op: f, args: (Tensor x), formula: x, backward: g_grad}
- {backward_op: g_grad, forward: g, formula: out_grad}
- {op: h, args: (Tensor x), formula: x, backward: nothing}
- {op: k, args: (Tensor x), invoke: nothing(x)}";
    assert_eq!(messages(text).into_iter().map(|message| message.0).collect::<Vec<_>>(), ["E106", "E202", "E309"]);
}

#[test]
fn bools_count_as_ints_only_where_ints_are_taken() {
    let op = |dtypes| messages(format!("- {{op: f, args: (Tensor x), dtypes: [{dtypes}], invoke: abs(x)}}"));
    assert_eq!(op("int, bool_as_int"), []);
    for dtypes in ["float, bool_as_int", "int, bool, bool_as_int"] {
        assert!(matches!(&op(dtypes)[..], [(code, ..)] if code == Code::BadDeclaration.id()), "{dtypes}");
    }
}

#[test]
fn an_unreadable_file_is_not_blamed_on_the_other() {
    let ops = crate::Source::new("ops.yaml", "- {op: f, args: (Tensor x), formula: x, backward: f_grad}");
    let backward = crate::Source::new("backward.yaml", "- backward_op: f_grad\n forward: f\n");
    let (_, diagnostics) =
        crate::compile::front_end(&crate::Definitions::new().ops(ops).backward(backward), &crate::Standard::none());
    assert_eq!(diagnostics.errors().len(), 1, "{diagnostics}");
    assert!(diagnostics.to_string().contains("backward.yaml:2:"), "{diagnostics}");
}

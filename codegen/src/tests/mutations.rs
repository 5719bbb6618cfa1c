//! Damaged definitions get errors, never a panic; and whatever still passes becomes valid Rust.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::accepted::SAMPLE;
use super::{check, seeded};

/// Each op of the valid and the invalid samples, with its backward entry.
fn entries() -> Vec<String> {
    let files = ["formulas", "gradients", "links", "retention", "rules"].map(super::rejected::cases);
    let files = files.iter().map(String::as_str).chain([SAMPLE]);
    files.flat_map(|file| file.split("- op:").skip(1)).map(|entry| format!("- op:{entry}")).collect()
}

const SPLINTERS: &[&str] = &[
    "",
    " ",
    "\n",
    "\t",
    "\r",
    "é",
    "🚪",
    "\u{FEFF}",
    "\u{2028}",
    "\"",
    "'",
    "\\",
    "#",
    ": ",
    "- ",
    ",",
    ";",
    "?",
    "[]",
    "{}",
    "()",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "|",
    "&a ",
    "*a",
    "<<",
    "!",
    "-",
    "..",
    "=",
    "_",
    "0",
    "-1",
    "1e999",
    "9223372036854775807",
    "null",
    "true",
    "None",
    "f32",
    "x",
    "out",
    "out_grad",
    "x_grad",
    "Tensor",
    "Tensor[]",
    "Tensor?",
    "int",
    "str",
    "bool",
    "auto",
    "none",
    "let",
    "if",
    "match",
    "sum",
    "uniform()",
    "index()",
    ".shape",
    ".is_some()",
    ".unwrap_or(x)",
    "kernel",
    "invoke",
    "composite",
];

/// Words, runs of spaces, and single marks.
fn pieces(text: &str) -> Vec<&str> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let together = |a: &u8, b: &u8| is_word(a) && is_word(b) || [*a, *b] == *b"  ";
    text.as_bytes().chunk_by(together).map(|piece| str::from_utf8(piece).unwrap()).collect()
}

fn mutate(text: &str, (kind, at, from, splinter): (u8, Index, Index, &str)) -> String {
    let mut parts = if kind < 3 { text.split_inclusive('\n').collect() } else { pieces(text) };
    parts.push("");
    let (at, from) = (at.index(parts.len()), from.index(parts.len()));
    match kind {
        0 | 3 => parts[at] = "",
        1 | 4 => parts.insert(at, parts[from]),
        2 | 5 | 6 => parts[at] = parts[from],
        7 => parts.insert(at, splinter),
        8 => parts[at] = splinter,
        _ => parts.truncate(at),
    }
    parts.concat()
}

fn survive(bytes: Vec<u8>) {
    let (library, diagnostics) = check(bytes);
    assert_eq!(library.is_none(), diagnostics.has_errors());
    if let Some(library) = library {
        syn::parse2::<syn::File>(crate::compile::back_end(&library, crate::emit::Target::User)).unwrap();
    }
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn edits_never_panic(
        entry in select(entries()),
        edits in prop::collection::vec((0..10u8, any::<Index>(), any::<Index>(), select(SPLINTERS)), 1..4),
    ) {
        survive(edits.into_iter().fold(entry, |text, edit| mutate(&text, edit)).into());
    }

    #[test]
    fn stray_bytes_never_panic(length in 0..400usize, bytes in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        let mut text = SAMPLE.as_bytes()[..length].to_vec();
        for (at, byte) in bytes {
            text.insert(at.index(text.len() + 1), byte);
        }
        survive(text);
    }
}

//! Bytes to text.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::diagnostic::{Code, Report};
use crate::limits;
use crate::source::{File, Source, Span};

/// Adds the file to the report, and returns its number if it is readable.
pub fn decode(source: &Source, report: &mut Report) -> Option<u32> {
    if source.bytes.len() > limits::FILE_BYTES {
        let file = report.add_file(File::new(source, String::new()));
        let message = format!("the file is larger than {} MiB", limits::FILE_BYTES >> 20);
        return report.add(Code::Limit, Span::new(file, 0..0), message).help("split it into several files").fail();
    }
    // Language 1, like YAML, takes UTF-16 that has no byte order mark.
    let unmarked = match source.bytes[..] {
        [_, 0, ..] => UTF_16LE,
        [0, _, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, encoding, is_damaged) = unmarked.decode(&source.bytes);
    // Joining files leaves a byte order mark at the start of a later line.
    let text =
        text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{FEFF}", "\n");
    let damage = text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_damaged);
    let file = report.add_file(File::new(source, text));
    let Some(at) = damage else { return Some(file) };
    let message = format!("the file is not valid {}", encoding.name());
    report.add(Code::Encoding, Span::new(file, at..at + 1), message).help("save it as UTF-8").fail()
}

//! Bytes to text, whichever way an editor saved them.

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
    let (text, complete) = match source.bytes.as_slice() {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => (String::new(), Err("UTF-32, which is not supported")),
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(&source.bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(&source.bytes, u16::from_be_bytes),
        bytes => match bytes.utf8_chunks().next() {
            Some(chunk) if !chunk.invalid().is_empty() => (chunk.valid().to_owned(), Err("not valid UTF-8")),
            chunk => (chunk.map_or("", |chunk| chunk.valid()).to_owned(), Ok(())),
        },
    };
    // Joining files leaves a byte order mark at the start of a later line.
    let mut text =
        text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{FEFF}", "\n");
    let end = text.len();
    if complete.is_err() {
        text.push(char::REPLACEMENT_CHARACTER);
    }
    let control = text.char_indices().find(|&(_, c)| c.is_ascii_control() && c != '\n' && c != '\t');
    let file = report.add_file(File::new(source, text));
    match (complete, control) {
        (Err(cause), _) => report
            .add(Code::Encoding, Span::new(file, end..end + 1), format_args!("the file is {cause}"))
            .help("save it as UTF-8")
            .fail(),
        (_, Some((at, c))) => report
            .add(Code::Encoding, Span::new(file, at..at + 1), format_args!("control character U+{:04X}", c as u32))
            .help("remove it: a definition file is plain text")
            .fail(),
        _ => Some(file),
    }
}

/// The text up to the first fault, and the fault.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, Result<(), &'static str>) {
    let (pairs, rest) = bytes.as_chunks();
    let text: String = char::decode_utf16(pairs.iter().copied().map(unit)).map_while(Result::ok).collect();
    let complete = rest.is_empty() && text.encode_utf16().count() == pairs.len();
    (text, if complete { Ok(()) } else { Err("not valid UTF-16") })
}

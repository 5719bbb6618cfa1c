//! The tokens of expressions and signatures, which are Rust's.
//!
//! They are not read with syn, which has no columns inside a procedural macro and takes no keyword as a name.

use crate::diagnostic::{Code, Draft, Report};
use crate::load::Text;
use crate::source::{Name, Span};

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    Int(i128),
    Float(f64),
    Str(String),
    Symbol(&'static str),
    End,
}

/// Longer symbols come first.
const SYMBOLS: &[&str] = &[
    "(", ")", ",", "**", "==", "!=", "<=", ">=", "&&", "||", "=>", "->", "...", "..", "::", "+", "-", "*", "/", "%",
    "^", "<", ">", "=", "!", "&", "|", "[", "]", "{", "}", ";", ":", ".", "?",
];

pub struct Tokens<'a> {
    pub report: &'a Report,
    tokens: Vec<(Token<'a>, Span)>,
    next: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a Text, report: &'a Report) -> Option<Self> {
        let mut tokens = Vec::new();
        let mut rest = skip_blank(&text.value);
        let mut end = 0;
        while !rest.is_empty() {
            let start = text.value.len() - rest.len();
            let (token, length) = scan(rest);
            end = start + length;
            let span = text.span_of(start..end);
            match token {
                Ok(token) => tokens.push((token, span)),
                Err((message, help)) => return report.add(Code::Syntax, span, message).help(help).fail(),
            }
            rest = skip_blank(&rest[length..]);
        }
        let last = text.span_of(end.saturating_sub(1)..end);
        tokens.push((Token::End, Span { start: last.end, ..last }));
        Some(Self { report, tokens, next: 0 })
    }

    pub fn peek(&self) -> &Token<'a> {
        self.peek_at(0)
    }

    pub fn peek_at(&self, ahead: usize) -> &Token<'a> {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |(token, _)| token)
    }

    /// The span of the next token.
    pub fn span(&self) -> Span {
        self.tokens[self.next].1
    }

    /// From `start` to the end of the last token taken.
    pub fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.next.saturating_sub(1)].1)
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek().clone();
        self.next = (self.next + 1).min(self.tokens.len() - 1);
        token
    }

    /// Whether this symbol or word is next.
    pub fn at(&self, text: &str) -> bool {
        matches!(self.peek(), Token::Symbol(next) | Token::Word(next) if *next == text)
    }

    pub fn at_end(&self) -> bool {
        matches!(self.peek(), Token::End)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        self.next += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Option<()> {
        if self.eat(text) { Some(()) } else { self.expected(&format!("`{text}`")).fail() }
    }

    /// Takes the bracket that closes the one at `opening`.
    pub fn close(&mut self, bracket: &str, opening: Span) -> Option<()> {
        if self.eat(bracket) {
            Some(())
        } else {
            self.expected(&format!("`{bracket}`")).also(opening, "to close this").fail()
        }
    }

    pub fn finish(&self) -> Option<()> {
        if self.at_end() { Some(()) } else { self.expected("nothing more").fail() }
    }

    pub fn name(&mut self, what: &str) -> Option<Name> {
        let (&Token::Word(word), span) = (self.peek(), self.span()) else { return self.expected(what).fail() };
        self.advance();
        Some(Name { text: word.to_owned(), span })
    }

    pub fn expected(&self, what: &str) -> Draft<'a> {
        let found = match self.peek() {
            Token::Word(text) | Token::Symbol(text) => format!("`{text}`"),
            Token::Int(_) | Token::Float(_) => "a number".to_owned(),
            Token::Str(_) => "a string".to_owned(),
            Token::End => "the end".to_owned(),
        };
        self.report.add(Code::Syntax, self.span(), format_args!("expected {what}, found {found}"))
    }
}

/// Skips white space and comments. Inside a block scalar a `#` comment reaches us too.
fn skip_blank(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        text = match text.as_bytes() {
            [b'#', ..] | [b'/', b'/', ..] => text.split_once('\n').map_or("", |(_, rest)| rest),
            [b'/', b'*', ..] if let Some((_, rest)) = text[2..].split_once("*/") => rest,
            _ => return text,
        };
    }
}

/// A token, or a message and its fix; and how many bytes that covers.
type Scanned<'a> = (Result<Token<'a>, (String, &'static str)>, usize);

fn scan(text: &str) -> Scanned<'_> {
    let first = text.chars().next().unwrap_or(' ');
    if first.is_ascii_digit() {
        number(text)
    } else if first.is_alphabetic() || first == '_' {
        let start = if text.starts_with("r#") && word_length(&text[2..]) > 0 { 2 } else { 0 };
        let end = start + word_length(&text[start..]);
        (Ok(Token::Word(&text[start..end])), end)
    } else if first == '"' || first == '\'' {
        string(text, first)
    } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
        (Ok(Token::Symbol(symbol)), symbol.len())
    } else {
        let help = match first {
            '@' => "a matrix product is `dot(a, b, d)` in a formula with `axes`, and `matmul(x, y)` in an `invoke`",
            _ if first.is_ascii() => "remove it",
            _ => "retype it in ASCII",
        };
        (Err((format!("unexpected character `{}`", first.escape_debug()), help)), first.len_utf8())
    }
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())
}

fn number(text: &str) -> Scanned<'_> {
    let bytes = text.as_bytes();
    let digits = |from: usize| from + bytes[from..].iter().take_while(|b| b.is_ascii_digit() || **b == b'_').count();
    let whole = digits(0);
    let mut end = whole;
    // The point of `1..2` or `1.max(n)` is not the number's.
    if let Some(after) = text[end..].strip_prefix('.')
        && !after.starts_with('.')
        && (after.starts_with(|c: char| c.is_ascii_digit()) || matches!(&after[..word_length(after)], "" | "f"))
    {
        end = digits(end + 1);
    }
    match bytes[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => end = digits(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => end = digits(end + 2),
        _ => {}
    }
    let length = end + word_length(&text[end..]);
    let plain = text[..end].replace('_', "");
    let token = match &text[end..length] {
        "" | "i64" | "L" | "LL" if end == whole => plain.parse().ok().map(Token::Int),
        "" | "f" | "F" | "f32" | "f64" => plain.parse().ok().filter(|value: &f64| value.is_finite()).map(Token::Float),
        _ => {
            let help = "write a number in decimal, and a product with `*`";
            return (Err((format!("`{}` is not a number", &text[..length]), help)), length);
        }
    };
    (token.ok_or_else(|| ("this number is too large".to_owned(), "for infinity, write `INFINITY`")), length)
}

fn string(text: &str, quote: char) -> Scanned<'_> {
    let mut value = String::new();
    let mut characters = text.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        match character {
            _ if character == quote => return (Ok(Token::Str(value)), at + 1),
            '\\' => value.extend(characters.next().map(|(_, escaped)| escaped)),
            _ => value.push(character),
        }
    }
    (Err(("this string is never closed".to_owned(), "add the closing quote")), 1)
}

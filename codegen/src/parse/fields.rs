//! A YAML map with known keys, and readers for the forms that its values take.

use super::ast::{Body, Expr, ExprKind, Let};
use super::{expr, keys};
use crate::diagnostic::{Code, Draft, Report, all, nearest};
use crate::load::{Node, Text, Value};
use crate::source::{Name, Span};

#[derive(Debug)]
pub struct Fields<'a> {
    fields: Vec<Field<'a>>,
    /// A key was rejected, and may have been meant as one that is now missing.
    pub incomplete: bool,
}

/// A key and its value. Each reader reports a value of the wrong form.
#[derive(Clone, Debug)]
pub struct Field<'a> {
    pub key: Name,
    pub node: Node,
    report: &'a Report,
}

impl<'a> Fields<'a> {
    /// Keeps the known keys, and reads a misspelt one as what it stands for. `place` completes "unknown key in".
    pub fn new(pairs: &[(Name, Node)], known: &[&str], place: &str, report: &'a Report) -> Self {
        let mut result = Self { fields: Vec::new(), incomplete: false };
        for (key, node) in pairs {
            let mut key = key.clone();
            if !known.contains(&key.text.as_str()) {
                let Some(meant) =
                    reject(&key, known, place, report).filter(|meant| pairs.iter().all(|(key, _)| key.text != *meant))
                else {
                    result.incomplete = true;
                    continue;
                };
                key.text = meant.to_owned();
            }
            result.fields.push(Field { key, node: node.clone(), report });
        }
        result
    }

    pub fn get(&self, key: &str) -> Option<&Field<'a>> {
        self.fields.iter().find(|field| field.key.text == key)
    }

    /// Those of `keys` that are given, in the order of the file.
    pub fn among(&self, keys: &[&str]) -> Vec<&Field<'a>> {
        self.fields.iter().filter(|field| keys.contains(&field.key.text.as_str())).collect()
    }

    /// The names listed under a key that may be absent.
    pub fn names(&self, key: &str) -> Vec<Name> {
        self.get(key).and_then(Field::names).unwrap_or_default()
    }

    /// The pairs under a key that may be absent.
    pub fn pairs(&self, key: &str) -> Vec<Field<'a>> {
        self.get(key).and_then(Field::pairs).unwrap_or_default()
    }

    /// The key's span, if it is given and true.
    pub fn flag(&self, key: &str) -> Option<Span> {
        self.get(key).filter(|field| field.flag() == Some(true)).map(|field| field.key.span)
    }
}

/// Reports a key that is not known here, and returns the one that it is a slip for.
fn reject<'k>(key: &Name, known: &[&'k str], place: &str, report: &Report) -> Option<&'k str> {
    let word = key.text.as_str();
    let misplaced = |home: &str| {
        let draft = report.add(Code::MisplacedKey, key.span, format_args!("`{key}` does not belong in {place}"));
        draft.help(format_args!("move it to {home}")).fail()
    };
    if let Some((_, reason)) = keys::PADDLE.iter().find(|(name, _)| *name == word) {
        let message = format!("`{key}` is a PaddlePaddle key that has no meaning in {place}");
        let draft = report.add(Code::PaddleKey, key.span, message).note("`opforge import-paddle` converts whole files");
        draft.help(format_args!("remove it: {reason}")).fail()
    } else if keys::OP.contains(&word) {
        misplaced("the `op` entry")
    } else if keys::BACKWARD.contains(&word) {
        misplaced("the `backward_op` entry")
    } else if keys::REDUCE.contains(&word) {
        misplaced("`reduce`, as in `reduce: {over: dim, keepdim: true}`")
    } else {
        let draft = report.add(Code::UnknownKey, key.span, format_args!("unknown key `{key}` in {place}"));
        draft.suggest(word, known).help("the manual lists the keys, in docs/definitions.md");
        nearest(word, known.iter().copied())
    }
}

impl<'a> Field<'a> {
    pub fn error(&self, code: Code, message: impl std::fmt::Display) -> Draft<'a> {
        self.report.add(code, self.key.span, message)
    }

    fn wrong_form<T>(&self, expected: &str) -> Option<T> {
        let (span, found) = match *self.node.value {
            Value::Invalid => return None,
            Value::Null => (self.key.span, "nothing"),
            Value::Scalar(_) => (self.node.span, "this text"),
            Value::Merge => (self.node.span, "a merge key"),
            Value::List(_) => (self.node.span, "a list"),
            Value::Map(_) => (self.node.span, "a map"),
        };
        let draft =
            self.report.add(Code::WrongForm, span, format_args!("`{}` takes {expected}, not {found}", self.key));
        match *self.node.value {
            Value::Scalar(_) => draft.fail(),
            Value::Null if self.node.span.start == self.node.span.end => draft.fail(),
            _ => draft.help("if this is meant as text, put it in quotes").fail(),
        }
    }

    fn with(&self, node: &Node) -> Self {
        Self { node: node.clone(), ..self.clone() }
    }

    pub fn is_map(&self) -> bool {
        matches!(*self.node.value, Value::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(*self.node.value, Value::List(_))
    }

    pub fn is_text(&self) -> bool {
        matches!(*self.node.value, Value::Scalar(_))
    }

    /// Whether the key has no value.
    pub fn is_bare(&self) -> bool {
        matches!(*self.node.value, Value::Null)
    }

    /// Whether the value is a map with the key `func`.
    pub fn names_function(&self) -> bool {
        matches!(&*self.node.value, Value::Map(pairs) if pairs.iter().any(|(key, _)| key.text == "func"))
    }

    pub fn text(&self, expected: &str) -> Option<&Text> {
        match &*self.node.value {
            Value::Scalar(text) => Some(text),
            _ => self.wrong_form(expected),
        }
    }

    /// Free text, which may be left empty.
    pub fn prose(&self) -> Option<String> {
        match *self.node.value {
            Value::Null => Some(String::new()),
            _ => Some(self.text("text")?.value.trim().to_owned()),
        }
    }

    pub fn name(&self) -> Option<Name> {
        self.text("a name").map(Text::name)
    }

    /// The value, if it is a bool in any of YAML's spellings.
    pub fn as_flag(&self) -> Option<bool> {
        let Value::Scalar(text) = &*self.node.value else { return None };
        match text.value.as_str() {
            "true" | "True" | "TRUE" => Some(true),
            "false" | "False" | "FALSE" => Some(false),
            _ => None,
        }
    }

    pub fn flag(&self) -> Option<bool> {
        self.as_flag().or_else(|| self.wrong_form("`true` or `false`"))
    }

    /// A list of words, written as `a, b` or as a YAML list.
    pub fn names(&self) -> Option<Vec<Name>> {
        match &*self.node.value {
            Value::Null => Some(Vec::new()),
            Value::Scalar(text) => {
                let mut start = 0;
                let words = text.value.split(',').map(|part| {
                    start += part.len() + 1;
                    text.word(start - part.len() - 1..start - 1)
                });
                Some(words.filter(|word| !word.text.is_empty()).collect())
            }
            Value::List(items) => all(items.iter().map(|item| self.with(item).text("a list of names").map(Text::name))),
            _ => self.wrong_form("a list of names"),
        }
    }

    /// The items of a list; anything else is a list of one.
    pub fn items(&self) -> Vec<Self> {
        match &*self.node.value {
            Value::List(items) => items.iter().map(|item| self.with(item)).collect(),
            _ => vec![self.clone()],
        }
    }

    /// A map whose keys the author chooses.
    pub fn pairs(&self) -> Option<Vec<Self>> {
        let Value::Map(pairs) = &*self.node.value else { return self.wrong_form("a map") };
        Some(pairs.iter().map(|(key, node)| Self { key: key.clone(), ..self.with(node) }).collect())
    }

    /// A map with known keys.
    pub fn fields(&self, known: &[&str]) -> Option<Fields<'a>> {
        let Value::Map(pairs) = &*self.node.value else {
            return self.wrong_form(&format!("a map with {}", crate::diagnostic::list(known, "and")));
        };
        Some(Fields::new(pairs, known, &format!("`{}`", self.key), self.report))
    }

    /// The name of a Rust function: `name` or `{func: name}`.
    pub fn function(&self) -> Option<Name> {
        if !self.is_map() {
            return self.name();
        }
        let fields = self.fields(keys::FUNCTION)?;
        match fields.get("func") {
            Some(func) => func.name(),
            None if fields.incomplete => None,
            None => self
                .error(Code::MissingKey, format_args!("`{}` has no `func`", self.key))
                .help("write `{func: name}`")
                .fail(),
        }
    }

    /// An expression. YAML reads `[a, b]` as a list of its own, which means the same.
    pub fn expression(&self) -> Option<Expr> {
        if let Value::List(_) = *self.node.value {
            let item = |item: &Self| expr::expression(item.text("an expression")?, self.report);
            return Some(Expr::new(ExprKind::List(all(self.items().iter().map(item))?), self.node.span));
        }
        expr::expression(self.text("an expression")?, self.report)
    }

    /// The functions that a body calls, as far as it parses. Mistakes are left for [`Field::body`] to report.
    pub fn calls(&self) -> Vec<Name> {
        let unheard = Report::default();
        let Some(body) = (Field { key: self.key.clone(), node: self.node.clone(), report: &unheard }).body() else {
            return Vec::new();
        };
        let mut calls = Vec::new();
        body.lets
            .iter()
            .map(|binding| &binding.value)
            .chain(&body.tail)
            .for_each(|expr| expr.collect_calls(&mut calls));
        calls.into_iter().cloned().collect()
    }

    /// A block, or a map from results to expressions.
    pub fn body(&self) -> Option<Body> {
        if !self.is_map() {
            return expr::body(self.text("an expression")?, self.report);
        }
        let pairs = self.pairs()?;
        let lets = all(pairs.iter().map(|pair| Some(Let { name: pair.key.clone(), value: pair.expression()? })))?;
        let lines = pairs.iter().map(|pair| {
            let texts = pair.items().iter().filter_map(Self::prose).collect::<Vec<_>>().join(", ");
            match (&*pair.node.value, texts.contains(';')) {
                (Value::List(_), _) => format!("{} = [{texts}]", pair.key),
                (_, true) => format!("{} = {{\n    {}\n}}", pair.key, texts.replace('\n', "\n    ")),
                (_, false) => format!("{} = {texts}", pair.key),
            }
        });
        Some(Body { lets, tail: None, is_map: true, text: lines.collect::<Vec<_>>().join("\n") })
    }
}

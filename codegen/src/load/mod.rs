//! Phase 1: bytes to a YAML tree with positions. Aliases and merge keys are resolved, and scalars stay untyped.

mod decode;
mod text;
mod traps;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, StrInput, StructureStyle};
pub use text::Text;

use crate::diagnostic::{Code, Report};
use crate::limits;
use crate::source::{Name, Source, Span};

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub value: Rc<Value>,
}

#[derive(Debug)]
pub enum Value {
    Null,
    /// The key `<<`, with no quotes or tag.
    Merge,
    Scalar(Text),
    List(Vec<Node>),
    Map(Vec<(Name, Node)>),
    /// Stands in for something that has been reported.
    Invalid,
}

/// The file's documents, or `None` if it cannot be read to its end.
pub fn load(source: &Source, report: &mut Report) -> Option<Vec<Node>> {
    let file = decode::decode(source, report)?;
    let text = &report.file(file).text;
    let options =
        granit_parser::options! { block_nesting_limit: limits::YAML_DEPTH, flow_nesting_limit: limits::YAML_DEPTH };
    let parser = Parser::new_from_str_with_options(text, options);
    Loader { report, file, text, parser, anchors: HashMap::new(), size: 0, expanded: 0 }.documents()
}

struct Loader<'a> {
    report: &'a Report,
    file: u32,
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchored node, and its size with all aliases written out.
    anchors: HashMap<usize, (Node, usize)>,
    size: usize,
    expanded: usize,
}

/// An event, its span, and the span of its tag.
type Located<'a> = (Event<'a>, Span, Option<Span>);

impl<'a> Loader<'a> {
    fn documents(&mut self) -> Option<Vec<Node>> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, ..) => return Some(documents),
                event if event.0.is_node() => documents.push(self.node(event)?),
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Option<Located<'a>> {
        loop {
            let (event, span) = match self.parser.next_event()? {
                Ok(located) => located,
                Err(error) => {
                    traps::explain(&error, self.file, self.report);
                    return None;
                }
            };
            let ends = matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. });
            if ends || event.is_node() {
                let convert = |span: granit_parser::Span| Span::new(self.file, span.byte_range().unwrap_or(0..0));
                return Some((event, convert(span), span.tag_span().map(convert)));
            }
        }
    }

    fn node(&mut self, (event, mut span, tag_span): Located<'a>) -> Option<Node> {
        let (anchor, size_before) = (event.anchor_id(), self.size);
        let tagged = event.tag().is_some_and(|tag| !tag.is_yaml_core_schema());
        let is_string = event.tag().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
        self.size += 8;
        let mut value = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, span),
            Event::Scalar { value, style, .. } => self.scalar(value.into_owned(), style, is_string, span),
            Event::SequenceStart { style, .. } => {
                self.collection(style, &mut span)?.map_or(Value::Invalid, Value::List)
            }
            Event::MappingStart { style, .. } => {
                self.collection(style, &mut span)?.map_or(Value::Invalid, |items| self.map(&items))
            }
            _ => Value::Null,
        };
        if tagged {
            traps::tag(tag_span.unwrap_or(span), self.report);
            value = Value::Invalid;
        }
        let node = Node { span, value: Rc::new(value) };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (node.clone(), self.size - size_before));
        }
        Some(node)
    }

    fn scalar(&mut self, value: String, style: ScalarStyle, is_string: bool, span: Span) -> Value {
        match value.as_str() {
            _ if is_string || !matches!(style, ScalarStyle::Plain { .. }) => {}
            "" | "~" | "null" | "Null" | "NULL" => return Value::Null,
            "<<" => return Value::Merge,
            _ => {}
        }
        self.size += value.len();
        let written = self.text.get(span.start as usize..span.end as usize).unwrap_or("");
        Value::Scalar(Text::new(value, style, written, span))
    }

    fn alias(&mut self, anchor: usize, span: Span) -> Option<Node> {
        let Some((node, size)) = self.anchors.get(&anchor) else {
            return self.report.add(Code::YamlSyntax, span, "an alias inside the node that it names").fail();
        };
        self.size += size;
        self.expanded += size;
        if self.expanded > limits::ALIAS_BYTES {
            let message = format!("aliases expand to more than {} MiB", limits::ALIAS_BYTES >> 20);
            return self.report.add(Code::Limit, span, message).help("use fewer aliases of aliases").fail();
        }
        Some(node.clone())
    }

    /// The nodes up to the end of a list or map; the inner `None` if a comma has cut an expression in two.
    fn collection(&mut self, style: StructureStyle, span: &mut Span) -> Option<Option<Vec<Node>>> {
        let mut items: Vec<Node> = Vec::new();
        loop {
            let event = self.next()?;
            if event.0.is_node() {
                items.push(self.node(event)?);
            } else if matches!(style, StructureStyle::Flow) {
                *span = span.to(event.1);
                return Some((!traps::split_at_comma(&items, self.report)).then_some(items));
            } else {
                *span = items
                    .first()
                    .filter(|first| first.span.start >= span.start)
                    .map_or(*span, |first| span.to(first.span));
                return Some(Some(items));
            }
        }
    }

    fn map(&self, items: &[Node]) -> Value {
        let mut pairs: Vec<(Name, Node)> = Vec::new();
        let mut first_use: HashMap<&str, Span> = HashMap::new();
        let mut merged = Vec::new();
        for [key, value] in items.as_chunks().0 {
            let text = match &*key.value {
                Value::Scalar(text) => text,
                Value::Merge => {
                    merged.extend(if let Value::List(maps) = &*value.value {
                        maps
                    } else {
                        std::slice::from_ref(value)
                    });
                    continue;
                }
                Value::Invalid => return Value::Invalid,
                _ => {
                    self.report.add(Code::WrongForm, key.span, "a key must be a word").help(traps::QUOTE);
                    return Value::Invalid;
                }
            };
            if let Some(&first) = first_use.get(text.value.as_str()) {
                self.report
                    .add(Code::DuplicateKey, key.span, format_args!("the key `{}` is given twice", text.value))
                    .also(first, "first given here")
                    .help("remove one, or start a new entry with `- `");
            } else {
                first_use.insert(&text.value, key.span);
                pairs.push((text.name(), value.clone()));
            }
        }
        let mut taken: HashSet<&str> = first_use.into_keys().collect();
        for node in merged {
            let Value::Map(inherited) = &*node.value else {
                if !matches!(*node.value, Value::Invalid) {
                    self.report.add(Code::WrongForm, node.span, "`<<` merges only maps").help("write `<<: *anchor`");
                }
                return Value::Invalid;
            };
            pairs.extend(inherited.iter().filter(|(key, _)| taken.insert(&key.text)).cloned());
        }
        Value::Map(pairs)
    }
}

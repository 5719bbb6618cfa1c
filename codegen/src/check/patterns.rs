//! The key `axes`: a pattern for each tensor.

use super::declare::Declared;
use super::names;
use crate::diagnostic::Code;
use crate::ir::Axis;
use crate::limits;
use crate::model::{Pattern, REST};
use crate::parse::Field;
use crate::source::{Name, Span};

const USAGE: &str = "a pattern is names with spaces between them, such as `.. t (p f)`, or `\"\"` for no dimensions";

impl Declared<'_> {
    pub(super) fn read_axes(&mut self) {
        let fields = &self.entry.fields;
        let Some(field) = fields.get("axes") else {
            if let (Some(sizes), false) = (fields.get("sizes"), fields.incomplete) {
                sizes
                    .error(Code::MisplacedKey, "`sizes` goes only with `axes`")
                    .help("give each tensor a pattern under `axes`");
            }
            return;
        };
        for stray in fields.among(&["reduce", "per_row", "per_column"]) {
            let draft = stray.error(Code::MisplacedKey, format_args!("`{}` does not go with `axes`", stray.key));
            draft
                .also(field.key.span, "the op names its axes here")
                .help("remove it, and name the axes in each reduction, as in `sum(x, d)`");
        }
        self.signature.axes = Some(Vec::new());
        let is_whole = self.entry.report.unless_errors(|| {
            if field.is_text() {
                let draft = field.error(Code::WrongForm, "`axes` takes a map, with a pattern for each tensor");
                return draft.help("write it as in `axes: {x: i d, y: j d, out: i j}`").fail();
            }
            let pairs = field.pairs()?;
            // Within braces, YAML ends a pattern at a comma, and takes the next axis for a key.
            if let Some(stray) = pairs.iter().skip(1).find(|pair| pair.is_bare() && !self.is_tensor(&pair.key)) {
                return stray.error(Code::BadPattern, "a comma ends a pattern").help(USAGE).fail();
            }
            for pair in pairs {
                self.read_pattern(&pair);
            }
            for pair in fields.pairs("sizes").iter().filter(|pair| pair.key.text != REST) {
                self.declare_axis(&pair.key);
            }
            Some(())
        });
        if is_whole.is_some() {
            self.report_missing_patterns(field);
        }
    }

    fn report_missing_patterns(&self, field: &Field) {
        let args = self.signature.args.iter().zip(&self.arg_spans).filter(|(arg, _)| arg.ty.is_tensor());
        let args = args.map(|(arg, span)| (&arg.name, &arg.pattern, span));
        let outputs =
            self.signature.outputs.iter().zip(&self.output_spans).map(|(it, span)| (&it.name, &it.pattern, span));
        for (name, _, &span) in args.chain(outputs).filter(|(_, pattern, _)| pattern.is_none()) {
            let mut draft = field.error(Code::BadPattern, format_args!("`{name}` has no pattern"));
            if span != self.entry.name.span {
                draft = draft.also(span, "declared here");
            }
            draft.help(format_args!("every tensor and output needs one: add it, as in `{name}: .. d`"));
        }
    }

    fn is_tensor(&self, name: &Name) -> bool {
        self.tensors().any(|own| *own == name.text)
    }

    fn tensors(&self) -> impl Iterator<Item = &String> {
        let args = self.signature.args.iter().filter(|arg| arg.ty.is_tensor()).map(|arg| &arg.name);
        args.chain(self.signature.outputs.iter().map(|output| &output.name))
    }

    fn read_pattern(&mut self, pair: &Field) -> Option<()> {
        let (name, signature) = (&pair.key, &self.signature);
        let arg = signature.args.iter().position(|arg| arg.name == name.text && arg.ty.is_tensor());
        let output = signature.outputs.iter().position(|output| output.name == name.text);
        if arg.is_none() && output.is_none() {
            let draft = pair.error(Code::UnknownArgument, format_args!("`{}` has no tensor `{name}`", self.entry.name));
            return draft.suggest(&name.text, self.tensors()).fail();
        }
        let pattern = Some(self.pattern(pair)?);
        match arg {
            Some(arg) => self.signature.args[arg].pattern = pattern,
            None => self.signature.outputs[output?].pattern = pattern,
        }
        Some(())
    }

    fn pattern(&mut self, field: &Field) -> Option<Pattern> {
        let report = self.entry.report;
        let mistake = |span: Span, message: &str| report.add(Code::BadPattern, span, message).help(USAGE).fail();
        if field.is_list() {
            return mistake(field.node.span, "a pattern is not a list");
        }
        let (mut pattern, mut open, mut seen) = (Pattern::new(), None, Vec::<Name>::new());
        for word in words(field)? {
            match (word.text.as_str(), open) {
                ("(", None) => {
                    open = Some(word.span);
                    pattern.push(Vec::new());
                }
                ("(", Some(_)) => return mistake(word.span, "a split cannot hold another"),
                (")", Some(_)) if pattern.last().is_some_and(|split| !split.is_empty()) => open = None,
                (")", Some(_)) => return mistake(word.span, "a split needs at least one axis"),
                (REST, Some(_)) => return mistake(word.span, "`..` cannot be part of a split"),
                ("...", _) => return mistake(word.span, "any number of dimensions is `..`, with two points"),
                (text, _) if text != REST && !text.starts_with(|c: char| c.is_alphabetic() || c == '_') => {
                    return mistake(
                        word.span,
                        &format!("expected the name of an axis, found `{}`", text.escape_debug()),
                    );
                }
                _ => {
                    if let Some(first) = seen.iter().find(|first| first.text == word.text) {
                        let message = format!("`{word}` is in the pattern of `{}` twice", field.key);
                        let draft = report.add(Code::DuplicateName, word.span, message).also(first.span, "first here");
                        return draft
                            .help("give each dimension an axis of its own; `s.at(j = i)` reads a diagonal")
                            .fail();
                    }
                    let axis = self.declare_axis(&word)?;
                    match pattern.last_mut().filter(|_| open.is_some()) {
                        Some(split) => split.push(axis),
                        None => pattern.push(vec![axis]),
                    }
                    seen.push(word);
                }
            }
        }
        open.map_or(Some(pattern), |span| mistake(span, "this split is never closed"))
    }

    fn declare_axis(&mut self, name: &Name) -> Option<Axis> {
        let (report, signature) = (self.entry.report, &self.signature);
        if let Some(known) = signature.axis(&name.text) {
            return Some(known);
        }
        if name.text != REST {
            names::identifier(name, report)?;
        }
        let args = signature.args.iter().map(|arg| &arg.name).zip(&self.arg_spans);
        let mut taken = args.chain(signature.outputs.iter().map(|output| &output.name).zip(&self.output_spans));
        let clash = taken.find(|(own, _)| **own == name.text).map(|(_, &span)| span);
        if self.axis_spans.len() == limits::AXES {
            let draft = report.add(Code::Limit, name.span, format_args!("more than {} axes", limits::AXES));
            return draft.help("let `..` stand for those that the formula does not name").fail();
        }
        // Declared all the same, so that the clash is reported once.
        self.signature.axes.as_mut()?.push(name.text.clone());
        self.axis_spans.push(name.span);
        let Some(other) = clash else { return Some(self.axis_spans.len() - 1) };
        let draft = report.add(Code::DuplicateName, name.span, format_args!("`{name}` names both an axis and a value"));
        draft.also(other, "the value").help("rename one of them: in a formula, an axis is the position along it").fail()
    }
}

/// The names, numbers, runs of points and other single characters of a pattern.
fn words(field: &Field) -> Option<Vec<Name>> {
    let text = field.text("a pattern")?;
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut words, mut rest) = (Vec::new(), text.value.trim_start());
    while let Some(first) = rest.chars().next() {
        let ends = |c: char| if first == '.' { c != '.' } else { !is_in_word(c) };
        let len = rest.find(ends).unwrap_or(rest.len()).max(first.len_utf8());
        let start = text.value.len() - rest.len();
        words.push(text.word(start..start + len));
        rest = rest[len..].trim_start();
    }
    Some(words)
}

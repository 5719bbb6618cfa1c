//! Names must be ones that Rust can take, and must not collide with those that are generated from others.

use std::collections::HashMap;

use super::declare::Declared;
use crate::diagnostic::{Code, Report};
use crate::model::Op;
use crate::parse::Entry;
use crate::source::{Name, Span};
use crate::tokens::camel_case;

/// Checks the name of an op, an argument, an output or a function.
pub fn identifier(name: &Name, report: &Report) -> Option<()> {
    let text = name.text.as_str();
    let reason = if text.is_empty() || !text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') {
        "a name is made of ASCII letters, digits and `_`"
    } else if !camel_case(text).starts_with(|c: char| c.is_ascii_alphabetic())
        || text.starts_with(|c: char| c.is_ascii_digit())
    {
        "a name needs a letter before any digit"
    } else if text.starts_with("__") || text == "OPS" {
        "`OPS`, and names that start with `__`, are kept for generated code"
    } else if text.starts_with(char::is_uppercase) && text.ends_with("Options") {
        "names of this form are kept for the generated options"
    } else if matches!(text, "self" | "Self" | "super" | "crate" | "Some" | "None" | "Ok" | "Err") {
        "Rust cannot take this word as a name, even in raw form"
    } else if matches!(text, "if" | "else" | "match" | "true" | "false") {
        "this word has a meaning of its own in expressions"
    } else {
        return Some(());
    };
    let message = format!("`{}` cannot be a name", text.escape_debug());
    report.add(Code::BadName, name.span, message).help(reason).fail()
}

/// Checks the name of a Rust function, which also names a generated trait and so must not hide a type.
pub fn function(name: &Name, report: &Report) -> Option<()> {
    identifier(name, report)?;
    if "Context DType Function Meta Option Result Retained Tensor Vec bool f64 i64 str"
        .split(' ')
        .any(|ty| ty == name.text)
    {
        let draft = report.add(Code::BadName, name.span, format_args!("`{name}` cannot name a function"));
        return draft.help("this is the name of a type that kernels use").fail();
    }
    Some(())
}

/// The Rust functions that entries have named, each with its type and the first op that uses it.
#[derive(Default)]
pub struct Functions(HashMap<String, (String, Span)>);

impl Functions {
    /// Checks that ops share a function only where they need the same type of it.
    pub fn add(&mut self, op: &Op, entry: &Entry) {
        for (function, ty) in crate::binding::function_types(op) {
            let (first_ty, first) = self.0.entry(function.clone()).or_insert_with(|| (ty.clone(), entry.name.span));
            if *first_ty != ty {
                let draft = entry
                    .error(Code::NameCollision, format_args!("the function `{function}` would need two signatures"));
                let draft = if *first == entry.name.span {
                    draft.label("this op names it in two roles")
                } else {
                    draft.also(*first, "this op also names it")
                };
                draft.help("give each use a function of its own");
            }
        }
    }
}

/// Checks that the choices of a `str` make distinct variants of an enum.
pub fn choices(choices: &[Name], report: &Report) {
    let mut variants = HashMap::new();
    for choice in choices {
        let variant = camel_case(&choice.text);
        let is_plain = choice.text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_- .".contains(&b));
        if !is_plain || !variant.starts_with(|c: char| c.is_ascii_alphabetic()) || variant == "Self" {
            report
                .add(Code::BadName, choice.span, format_args!("`{}` cannot be a choice", choice.text.escape_debug()))
                .help("a choice names a Rust variant: start with a letter, go on with letters, digits, `_` or `-`, and avoid `self`");
        } else if let Some(first) = variants.insert(variant.clone(), choice.span) {
            report
                .add(
                    Code::NameCollision,
                    choice.span,
                    format_args!("two choices would both be the variant `{variant}`"),
                )
                .also(first, "the other one")
                .help("remove or rename one");
        }
    }
}

/// Checks that no two ops generate the same Rust item.
pub fn collisions<'a>(ops: impl Iterator<Item = &'a Declared<'a>>, report: &Report) {
    let mut taken: HashMap<String, Span> = HashMap::new();
    for op in ops {
        let (name, args) = (&op.entry.name, &op.signature.args);
        let camel = camel_case(&name.text);
        let mut items = vec![(name.text.clone(), name.span)];
        if args.iter().any(|arg| !arg.is_required()) {
            items.extend([(format!("{name}_with"), name.span), (format!("{camel}Options"), name.span)]);
        }
        if op.signature.is_optimizer() {
            items.extend([(format!("{name}_rule"), name.span), (format!("{name}_rule_with"), name.span)]);
        }
        for (arg, &span) in args.iter().zip(&op.arg_spans) {
            if !arg.choices.is_empty() {
                let choices = format!("{camel}{}", camel_case(&arg.name));
                if choices == "TensorMethods" {
                    report
                        .add(
                            Code::NameCollision,
                            span,
                            "the enum `TensorMethods` would collide with the trait of methods",
                        )
                        .help("rename the argument");
                }
                items.push((choices, span));
            }
            if arg.name == "new" && !arg.is_required() {
                let message = format!("the setter of `new` would collide with `{camel}Options::new`");
                report.add(Code::NameCollision, span, message).help("rename the argument");
            }
        }
        if let Some((item, span, first)) =
            items.into_iter().find_map(|(item, span)| Some((item.clone(), span, taken.insert(item, span)?)))
        {
            report
                .add(Code::NameCollision, span, format_args!("the Rust name `{item}` would be generated twice"))
                .also(first, "it is also generated for this")
                .help("rename one of them");
        }
    }
}

//! The rustdoc of generated items.

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::markdown;
use crate::derive::Analysis;
use crate::model::{Arg, Backward, Body, Op, Slot};
use crate::print::slot_name;

pub(super) fn lines(text: &str) -> TokenStream {
    let lines = text.lines().map(|line| format!(" {}", markdown::printable(line)).trim_end().to_owned());
    quote!(#(#[doc = #lines])*)
}

pub(super) fn function(analysis: &Analysis) -> TokenStream {
    let op = analysis.op;
    let mut paragraphs = vec![summary(&op.name, op.doc.trim())];
    if let Body::Formula(formula) = &op.body {
        paragraphs.push(fenced(formula.text.trim_end()));
        if let Some(visible) = &formula.visible {
            paragraphs.extend(["Only where this holds:".to_owned(), fenced(&visible.text)]);
        }
    }
    paragraphs.extend(
        op.signature
            .args
            .iter()
            .filter(|arg| !arg.is_required())
            .map(|arg| format!("`{}` {}.", arg.name, default(arg))),
    );
    paragraphs.extend(op.signature.visible_outputs().filter_map(|output| {
        Some(format!("`{}` is the next value of `{}`.", output.name, op.signature.args[output.replaces?].name))
    }));
    paragraphs.extend(retention(analysis));
    paragraphs.push(format!("Defined at `{}`.", op.position));
    lines(&paragraphs.join("\n\n"))
}

pub(super) fn method(op: &Op, function: &Ident) -> TokenStream {
    let first_paragraph = op.doc.trim().split("\n\n").next().unwrap_or_default();
    lines(&format!("{}\n\nSee [`{function}()`].", summary(&op.name, first_paragraph)))
}

pub(super) fn setter(arg: &Arg) -> TokenStream {
    lines(&format!("Sets `{}`, which {}.", arg.name, default(arg)))
}

pub(super) fn summary(op: &str, doc: &str) -> String {
    if doc.is_empty() { format!("The op `{op}`.") } else { markdown::inert(doc) }
}

fn default(arg: &Arg) -> String {
    arg.default.as_ref().map_or_else(
        || "is absent by default".to_owned(),
        |value| format!("defaults to {}", markdown::code(&value.to_string())),
    )
}

fn retention(analysis: &Analysis) -> Option<String> {
    let signature = &analysis.op.signature;
    match analysis.op.backward {
        Backward::None => return Some("It has no gradient.".to_owned()),
        Backward::Through => return None,
        Backward::Auto | Backward::Written(_) => {}
    }
    let name = |slot| format!("`{}`", slot_name(signature, slot));
    let sentences = signature.differentiable_args().enumerate().map(|(index, arg)| {
        let kept: Vec<_> = analysis.retained(index).into_iter().map(name).collect();
        format!(
            "The gradient of {} keeps {}.",
            name(Slot::Arg(arg)),
            if kept.is_empty() { "nothing".to_owned() } else { kept.join(", ") }
        )
    });
    Some(sentences.collect::<Vec<_>>().join(" "))
}

/// A block that no backticks in the text can end.
fn fenced(text: &str) -> String {
    let fence = "`".repeat(markdown::longest_ticks(text).max(2) + 1);
    format!("{fence}text\n{text}\n{fence}")
}

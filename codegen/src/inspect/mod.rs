//! What the command line shows of checked definitions.

mod regions;

use crate::binding::{Binding, bindings_of};
use crate::compile::{back_end, decide};
use crate::derive::Analysis;
use crate::diagnostic::{list, nearest};
use crate::emit::{self, Target};
use crate::evaluate::oracle::{self, Evaluation};
use crate::model::{Backward, Body, Composite, Fused, Gradient, Library, Op, Slot};
use crate::print::{print, slot_name};
use crate::schedule::{Passes, Scheduled};
use crate::{Definitions, Diagnostics, Standard};

/// Definitions that have no errors.
#[derive(Debug)]
pub struct Checked {
    library: Library,
    target: Target,
}

impl Checked {
    /// Checks the definitions: a user's against the standard ops, or with [`Standard::none`] the standard ops.
    pub fn new(definitions: &Definitions, standard: &Standard) -> (Option<Self>, Diagnostics) {
        let (library, diagnostics) = crate::compile::front_end(definitions, standard);
        let target = if standard.names().next().is_none() { Target::Standard } else { Target::User };
        (library.map(|library| Self { library, target }), diagnostics)
    }

    /// The checked model, for a program that interprets it.
    pub fn into_library(self) -> Library {
        self.library
    }

    /// The signature of each Rust function that an op names.
    pub fn functions(&self, op: &str) -> Result<Vec<String>, UnknownOp> {
        Ok(bindings_of(self.find(op)?).iter().map(Binding::declaration).collect())
    }

    /// The names of the ops, in the order of the files.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.library.ops.iter().map(|op| op.name.as_str())
    }

    /// The op's signature and body, its gradient, what that retains, which rules exist, and any regions.
    pub fn explain(&self, op: &str) -> Result<String, UnknownOp> {
        Ok(explain(&decide(self.find(op)?)))
    }

    /// The Rust that is generated for the op.
    pub fn expand(&self, op: &str) -> Result<String, UnknownOp> {
        Ok(crate::format(emit::one_op(&decide(self.find(op)?))))
    }

    /// The CUDA C that is generated for the op: a function for each stage of its formula, and of its gradient.
    pub fn expand_cuda(&self, op: &str) -> Result<String, UnknownOp> {
        Ok(emit::cuda::listing(&decide(self.find(op)?)))
    }

    /// What a formula with named axes means at one point: each output's elements with their derivatives, or `None` if
    /// a position is out of range.
    pub fn evaluate(&self, op: &str, call: &Evaluation) -> Result<Option<Vec<Vec<[f64; 2]>>>, UnknownOp> {
        Ok(oracle::evaluate(self.find(op)?, call))
    }

    /// A Markdown page about all the ops.
    pub fn reference(&self) -> String {
        crate::reference::page(&self.library)
    }

    /// The whole generated file.
    pub fn rust(&self) -> String {
        crate::format(back_end(&self.library, self.target))
    }

    fn find(&self, name: &str) -> Result<&Op, UnknownOp> {
        let unknown = || UnknownOp { name: name.to_owned(), near: nearest(name, self.names()).map(str::to_owned) };
        self.library.ops.iter().find(|op| op.name == name).ok_or_else(unknown)
    }
}

/// The definitions have no op of this name.
#[derive(Debug)]
pub struct UnknownOp {
    name: String,
    near: Option<String>,
}

impl std::fmt::Display for UnknownOp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "there is no op `{}`", self.name)?;
        self.near.iter().try_for_each(|near| write!(f, "; did you mean `{near}`?"))
    }
}

impl std::error::Error for UnknownOp {}

fn explain(Scheduled { analysis, passes, .. }: &Scheduled) -> String {
    let op = analysis.op;
    let mut sections =
        vec![section(&format!("{}{}", op.name, op.signature), &format!("{}\nDefined at {}.", op.doc, op.position))];
    sections.push(match &op.body {
        Body::Formula(formula) => {
            let visible = formula.visible.as_ref().map(|visible| format!("visible: {}\n", visible.text));
            section("Forward: a fused formula", &(visible.unwrap_or_default() + &formula.text))
        }
        Body::Kernel { function, .. } => format!("Forward: the kernel `{function}`\n"),
        Body::Invoke(_) => "Forward: an expression over other ops\n".to_owned(),
        Body::InvokeFunction(function) => format!("Forward: the function `{function}`, made of other ops\n"),
    });
    match &op.backward {
        Backward::None => sections.push("Gradient: none, so nothing is retained\n".to_owned()),
        Backward::Through => {
            sections.push("Gradient: that of the ops it calls, which retain what they need\n".to_owned())
        }
        Backward::Auto => {
            sections.push(section("Gradient: a fused formula, derived", &derived(analysis).unwrap_or_default()));
            sections.extend([composite(analysis, &Composite::Default), retention(analysis)]);
        }
        Backward::Written(gradient) => {
            sections.extend([written(gradient), composite(analysis, &gradient.composite), retention(analysis)])
        }
    }
    if let Some(Passes::Regions { forward, backward }) = passes {
        let outputs = op.signature.outputs.iter().map(|output| output.name.clone()).collect();
        sections.push(section("Regions, forward", &regions::describe(&op.signature, forward, outputs)));
        let gradients =
            op.signature.differentiable_args().map(|arg| format!("{}_grad", op.signature.args[arg].name)).collect();
        sections.extend(
            backward.as_ref().map(|it| section("Regions, backward", &regions::describe(&op.signature, it, gradients))),
        );
    }
    sections.join("\n")
}

fn section(title: &str, body: &str) -> String {
    let lines = body.trim().lines().map(|line| format!("    {line}").trim_end().to_owned() + "\n");
    format!("{title}\n{}", lines.collect::<String>())
}

/// The formula gradients, as a block that backward.yaml would take.
pub(crate) fn derived(analysis: &Analysis) -> Option<String> {
    let (signature, formula) = (&analysis.op.signature, analysis.formula.as_ref()?);
    let names = signature.differentiable_args().map(|arg| format!("{}_grad", signature.args[arg].name));
    Some(print(&formula.graph, signature, &names.zip(formula.gradients.clone()?).collect::<Vec<_>>()))
}

fn written(gradient: &Gradient) -> String {
    let (kind, text) = match &gradient.fused {
        Some(Fused::Formula { text, .. }) => ("a fused formula".to_owned(), text.as_str()),
        Some(Fused::Kernel(kernel)) => (format!("the kernel `{}`", kernel.function), ""),
        None => ("no fused body".to_owned(), ""),
    };
    let inexact = gradient.inexact.as_ref().map(|reason| format!("Inexact: {reason}")).unwrap_or_default();
    section(
        &format!("Gradient: {kind}, in `{}` at {}", gradient.name, gradient.position),
        &format!("{text}\n{inexact}"),
    )
}

fn composite(analysis: &Analysis, composite: &Composite) -> String {
    let (kind, text) = match composite {
        Composite::Default if analysis.composite.is_some() => ("supplied by the formula".to_owned(), ""),
        Composite::Default => ("none, so a second derivative is an error".to_owned(), ""),
        Composite::OptedOut => ("opted out, so a second derivative is an error".to_owned(), ""),
        Composite::Rules { text, .. } => ("written".to_owned(), text.as_str()),
        Composite::Function(function) => (format!("the function `{}`", function.function), ""),
    };
    section(&format!("Composite rule: {kind}"), text)
}

fn retention(analysis: &Analysis) -> String {
    let signature = &analysis.op.signature;
    let lines = signature.differentiable_args().enumerate().map(|(index, arg)| {
        let kept = analysis.retained(index).into_iter().map(|slot| slot_name(signature, slot));
        format!("for the gradient of `{}`: {}\n", slot_name(signature, Slot::Arg(arg)), list(kept, "and"))
    });
    section("Retained", &lines.collect::<String>())
}

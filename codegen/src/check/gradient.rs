//! A `backward_op` entry: its fused body, its composite rule, and what they say about retention.

use std::collections::HashMap;
use std::ptr;

use super::declare::Declared;
use super::numeric;
use super::rule::{Checker, Ty as RuleTy};
use super::scope::gradient_slots;
use super::{Catalog, body, restated};
use crate::diagnostic::{Code, all};
use crate::ir::{Id, Node, Ty};
use crate::model::rule::Expr;
use crate::model::{Body, Composite, Formula, Fused, Gradient, GradientFunction, GradientParam, Signature, Slot};
use crate::parse::ast::{self, Let};
use crate::parse::signature::Header;
use crate::parse::{Entry, Field};
use crate::source::{Name, Span};

/// `places` gets what the gradient check needs for its messages.
pub fn gradient(
    op: &Declared,
    signature: &Signature,
    forward: &mut Body,
    (entry, header): (&Entry, &Header),
    catalog: &Catalog,
    places: &mut numeric::Places,
) -> Option<Gradient> {
    let (report, fields) = (entry.report, &entry.fields);
    restated::forward(op, header);
    unambiguous(op, signature, entry)?;
    fields.get("doc").map(Field::prose);
    let listed = fields.get("args").map(|field| restated::args(op, signature, entry, field));
    for name in fields.names("optional") {
        restated::slot(op, signature, &name);
    }
    let output_agrees = fields.get("output").map_or(Some(()), |field| restated::output(op, signature, field));
    let mut this = Written {
        op,
        signature,
        entry,
        listed: listed.map_or(Some(None), |listed| listed.map(Some))?,
        reads: Vec::new(),
    };
    let unneeded = this.no_need_buffer();
    output_agrees?;

    let fused = match (&fields.among(&["formula", "kernel"])[..], &mut *forward) {
        ([], _) => Some(None),
        ([first, second, ..], _) => {
            let draft = second.error(Code::TwoBodies, format_args!("`{}` has two fused bodies", entry.name));
            draft.also(first.key.span, "the first one").help("keep one of `formula` and `kernel`").fail()
        }
        ([field], _) if field.key.text == "kernel" => this.function(field, &unneeded).map(Fused::Kernel).map(Some),
        ([field], Body::Formula(forward)) => this.formula(field, forward, catalog, places).map(Some),
        ([field], _) => field
            .error(Code::NeedsFormula, "a `formula` gradient needs a `formula` to differentiate")
            .also(op.entry.name.span, "this op is not one")
            .help("write the gradient under `composite`, or as a `kernel`")
            .fail(),
    };
    if let (Some(cuda), None, false) = (fields.get("cuda"), fields.get("kernel"), fields.incomplete) {
        let draft = cuda.error(Code::WrongForm, "`cuda` goes only with a `kernel`");
        draft.help("remove it: a formula or a composite rule runs on a GPU as it is");
    }
    let composite = this.composite(fused.as_ref().is_none_or(Option::is_some), catalog, &unneeded, places);
    for (name, slot) in &unneeded {
        if let Some((_, span)) = this.reads.iter().find(|(read, _)| read == slot) {
            report
                .add(Code::BufferIsRead, *span, format_args!("the data of `{name}` is read here"))
                .also(name.span, "but this says that it is not needed")
                .help(format_args!("remove `{name}` from `no_need_buffer`, or read only its shape"));
        }
    }
    if let (Some(Composite::Default), Body::Formula(forward)) = (&composite, &*forward) {
        this.check_recomputed(forward, &unneeded);
    }
    let inexact = fields.get("inexact").map_or(Some(None), |field| inexact(field).map(Some));
    let gradient = Gradient {
        name: entry.name.text.clone(),
        position: report.position(entry.name.span),
        fused: fused?,
        composite: composite?,
        inexact: inexact?,
    };
    this.check_retention(&gradient, &unneeded);
    Some(gradient)
}

/// In a gradient, `out_grad` and `x_grad` must not also be arguments or outputs.
fn unambiguous(op: &Declared, signature: &Signature, entry: &Entry) -> Option<()> {
    let mut names: Vec<String> = gradient_slots(signature).into_iter().map(|(name, _)| name).collect();
    let spans: Vec<Span> = op.arg_spans.iter().chain(&op.output_spans).copied().collect();
    let gradients = names.split_off(spans.len());
    let Some(at) = names.iter().position(|name| gradients.contains(name)) else { return Some(()) };
    entry
        .report
        .add(Code::NameCollision, spans[at], format_args!("`{}` is also the name of an output's gradient", names[at]))
        .also(entry.name.span, "this entry could not tell the two apart")
        .help("rename it, or the output")
        .fail()
}

/// Marks the outer `let`s of a rule that have a number.
fn sharing(mut rule: Expr, numbers: impl Iterator<Item = Option<usize>>) -> Expr {
    if let Expr::Block { lets, .. } = &mut rule {
        for ((_, value), number) in lets.iter_mut().zip(numbers).filter_map(|(each, number)| Some((each, number?))) {
            *value = Expr::Shared(number, Box::new(std::mem::replace(value, Expr::None)));
        }
    }
    rule
}

fn inexact(field: &Field) -> Option<String> {
    let reason = field.prose()?;
    if reason.is_empty() || field.as_flag().is_some() {
        let draft = field.error(Code::WrongForm, "`inexact` takes the reason why the gradient is not the derivative");
        return draft.help("write, for example, `inexact: straight-through estimator`").fail();
    }
    Some(reason)
}

struct Written<'a> {
    op: &'a Declared<'a>,
    signature: &'a Signature,
    entry: &'a Entry<'a>,
    /// The entry's `args`, if it has any.
    listed: Option<Vec<(Name, Slot)>>,
    /// Where the formula and the composite rule read data.
    reads: Vec<(Slot, Span)>,
}

impl Written<'_> {
    /// Whether the slot is a tensor that the forward call could retain.
    fn is_retainable(&self, slot: Slot) -> bool {
        match slot {
            Slot::Arg(index) => self.signature.args[index].ty.is_tensor(),
            Slot::Output(_) => true,
            Slot::OutputGrad(_) => false,
        }
    }

    fn has_function(&self) -> bool {
        self.entry.fields.get("kernel").is_some()
            || self.entry.fields.get("composite").is_some_and(Field::names_function)
    }

    /// The parameters of a kernel or of a composite function, and else all that a gradient can name.
    fn params(&self) -> Vec<(String, Slot)> {
        match &self.listed {
            Some(listed) => listed.iter().map(|(name, slot)| (name.text.clone(), *slot)).collect(),
            None => {
                let mut slots = gradient_slots(self.signature);
                slots.retain(|(_, slot)| !self.has_function() || !matches!(slot, Slot::Output(_)));
                slots
            }
        }
    }

    /// The tensor that a name under `key` stands for.
    fn retained(&self, key: &str, name: &Name) -> Option<Slot> {
        let mut tensors = self.params();
        tensors.retain(|&(_, slot)| self.is_retainable(slot));
        tensors.iter().find(|(each, _)| *each == name.text).map(|&(_, slot)| slot).or_else(|| {
            let message =
                format!("`{key}` names `{name}`, which is not a forward tensor that `{}` takes", self.entry.name);
            self.entry
                .report
                .add(Code::UnknownBuffer, name.span, message)
                .suggest(&name.text, tensors.iter().map(|each| &each.0))
                .fail()
        })
    }

    fn no_need_buffer(&self) -> Vec<(Name, Slot)> {
        let names = self.entry.fields.names("no_need_buffer").into_iter();
        names.filter_map(|name| self.retained("no_need_buffer", &name).map(|slot| (name, slot))).collect()
    }

    fn function(&self, field: &Field, unneeded: &[(Name, Slot)]) -> Option<GradientFunction> {
        let claim = |slot: Slot| unneeded.iter().find(|each| each.1 == slot).map(|each| each.0.span);
        let params = self.params().into_iter().map(|(name, slot)| GradientParam {
            name,
            slot,
            no_need_buffer: claim(slot).is_some(),
        });
        let params: Vec<_> = params.collect();
        let buffers = params.iter().filter(|param| self.is_retainable(param.slot) && !param.no_need_buffer);
        let targets: Vec<usize> = self.signature.differentiable_args().collect();
        let mut reads = vec![buffers.map(|param| param.slot).collect::<Vec<_>>(); targets.len()];
        let read = |name: &Name| {
            let is_incoming =
                |param: &GradientParam| param.name == name.text && matches!(param.slot, Slot::OutputGrad(_));
            if params.iter().any(is_incoming) {
                return Some(None);
            }
            let slot = self.retained("reads", name)?;
            let Some(claim) = claim(slot) else { return Some(Some(slot)) };
            let draft =
                self.entry.report.add(Code::BufferIsRead, name.span, format_args!("the data of `{name}` is read here"));
            draft.also(claim, "but this says that it is not needed").help("remove it from one of the two lists").fail()
        };
        let listed = all(self.entry.fields.pairs("reads").iter().map(|pair| {
            let target = restated::target(self.op, self.signature, &pair.key);
            let mut slots: Vec<Slot> = all(pair.names()?.iter().map(read))?.into_iter().flatten().collect();
            slots.sort_unstable();
            slots.dedup();
            reads[targets.binary_search(&target?).ok()?] = slots;
            Some(())
        }));
        let cuda =
            body::optional_function(self.op, self.entry.fields.get("cuda").filter(|_| field.key.text == "kernel"));
        let (function, cuda) = (body::function(self.op, field)?, cuda?);
        listed.map(|_| GradientFunction { function, cuda, params, reads })
    }

    /// For each differentiable argument: its index, the `let`s that its gradient needs, and the gradient.
    fn split<'b>(&self, field: &Field, body: &'b ast::Body) -> Option<Vec<(usize, Vec<&'b Let>, &'b ast::Expr)>> {
        let is_target = |binding: &&Let| body.is_map || restated::gradient_of(self.signature, &binding.name).is_some();
        all(body
            .lets
            .iter()
            .filter(is_target)
            .map(|binding| restated::target(self.op, self.signature, &binding.name)))?;
        all(self.signature.differentiable_args().enumerate().map(|(place, arg)| {
            match body.result(&format!("{}_grad", self.signature.args[arg].name), place == 0) {
                Some((lets, value)) => Some((arg, lets, value)),
                None => restated::missing_gradient(self.op, field, arg),
            }
        }))
    }

    /// Where each gradient stands.
    fn spans(&self, field: &Field, body: &ast::Body) -> Option<Vec<Span>> {
        Some(self.split(field, body)?.iter().map(|(_, _, value)| value.span).collect())
    }

    fn arg_names(&self) -> Vec<&str> {
        self.signature.args.iter().map(|arg| arg.name.as_str()).collect()
    }

    fn formula(
        &mut self,
        field: &Field,
        forward: &mut Formula,
        catalog: &Catalog,
        places: &mut numeric::Places,
    ) -> Option<Fused> {
        let (body, op) = (field.body()?, self.op);
        let mut lowering = body::lowering(op, forward.reduce.is_some(), catalog);
        lowering.enter_gradient(forward, self.signature);
        let gradients = self.entry.report.unless_errors(|| {
            let gradients = self.split(field, &body).and_then(|parts| {
                all(parts.into_iter().map(|(arg, lets, value)| {
                    lowering.scoped(&[&op.signature.args[arg].name], |lowering| {
                        let bound = all(lets.into_iter().map(|binding| lowering.bind(binding)));
                        let gradient = bound.and(lowering.typed(value, Ty::Number))?;
                        Some(lowering.zero_if_hidden(gradient, op.signature.args[arg].axes()))
                    })
                }))
            });
            self.reads.append(&mut lowering.reads);
            // A `let` that no gradient uses can hold a mistake too.
            lowering.scoped(&self.arg_names(), |lowering| all(body.lets.iter().map(|binding| lowering.bind(binding))));
            gradients
        });
        forward.graph = lowering.graph;
        forward.conditions.append(&mut lowering.conditions);
        places.branches.append(&mut lowering.branches);
        let gradients = gradients?;
        places.formula = self.spans(field, &body)?;
        Some(Fused::Formula { gradients, text: body.text })
    }

    fn composite(
        &mut self,
        has_fused: bool,
        catalog: &Catalog,
        unneeded: &[(Name, Slot)],
        places: &mut numeric::Places,
    ) -> Option<Composite> {
        let (entry, signature) = (self.entry, self.signature);
        let Some(field) = entry.fields.get("composite") else {
            let no_body = || entry.missing(Code::NoBody, "body", "add a `formula`, a `kernel` or a `composite` rule");
            return if has_fused { Some(Composite::Default) } else { no_body() };
        };
        match field.as_flag() {
            Some(false) if has_fused => return Some(Composite::OptedOut),
            Some(false) if entry.fields.incomplete => return None,
            Some(false) => {
                let message = format!("`composite: false` leaves `{}` with no way to run", entry.name);
                return field
                    .error(Code::OptOutWithoutBody, message)
                    .help("add a `formula` or a `kernel`, or write the rule here")
                    .fail();
            }
            Some(true) => {
                let draft = field.error(Code::WrongForm, "`composite` takes a rule, `{func: name}` or `false`");
                return draft.help("remove the key: a formula supplies its own rule").fail();
            }
            None if field.names_function() => return self.function(field, unneeded).map(Composite::Function),
            None => {}
        }
        let body = field.body()?;
        let mut checker = Checker::new(signature, |_| true, Some(catalog), entry.report);
        let gradients = self.split(field, &body).and_then(|parts| {
            let mut users = HashMap::<_, usize>::new();
            parts.iter().flat_map(|part| &part.1).for_each(|&each| *users.entry(ptr::from_ref(each)).or_default() += 1);
            let numbers: HashMap<_, _> = body.lets.iter().map(ptr::from_ref).zip(0..).collect();
            let shared = |each: &Let| (users[&ptr::from_ref(each)] > 1).then(|| numbers[&ptr::from_ref(each)]);
            all(parts.iter().map(|(arg, lets, value)| {
                let arg = &signature.args[*arg];
                let rule =
                    checker.rule(lets, value, &[&arg.name], RuleTy::of_arg(arg), &format!("`{}_grad`", arg.name))?;
                Some(sharing(rule, lets.iter().map(|each| shared(each))))
            }))
        });
        let reads = std::mem::take(&mut checker.reads);
        checker.unused(&body.lets, &self.arg_names());
        for (index, output) in signature.outputs.iter().enumerate() {
            if let Some(&(_, span)) = reads.iter().find(|read| read.0 == Slot::Output(index))
                && !output.has_history()
                && self.op.output_may_be_float(output)
            {
                let kind = if output.intermediate { "intermediate" } else { "non-differentiable output" };
                let message = format!("a composite rule cannot read the {kind} `{}`", output.name);
                entry
                    .report
                    .add(Code::ReadsIntermediate, span, message)
                    .also(self.op.output_spans[index], "no gradient flows through this")
                    .help("compute it again from the inputs, so that second derivatives are right");
            }
        }
        self.reads.extend(reads);
        let gradients = gradients?;
        places.composite = self.spans(field, &body)?;
        Some(Composite::Rules { gradients, text: body.text })
    }

    /// The composite rule that a formula supplies computes each float intermediate again, and so reads its inputs.
    fn check_recomputed(&self, forward: &Formula, unneeded: &[(Name, Slot)]) {
        for (name, claimed) in unneeded.iter().filter(|(_, slot)| self.reads.iter().all(|read| read.0 != *slot)) {
            let is_claimed = |&id: &Id| matches!(forward.graph[id], Node::Read { slot, .. } if slot == *claimed);
            let culprit = self.signature.outputs.iter().enumerate().find_map(|(index, output)| {
                let &(_, span) = self.reads.iter().find(|read| read.0 == Slot::Output(index))?;
                let is_recomputed = !output.has_history() && self.op.output_may_be_float(output);
                (is_recomputed && forward.graph.reachable([forward.outputs[index]]).iter().any(is_claimed))
                    .then_some((output, span))
            });
            if let Some((output, span)) = culprit {
                self.entry
                    .report
                    .add(
                        Code::BufferIsRead,
                        span,
                        format_args!("the composite rule computes `{}` again from `{name}`", output.name),
                    )
                    .also(name.span, "but this says that its data is not needed")
                    .help(format_args!(
                        "remove `{name}` from `no_need_buffer`, or do without second derivatives: `composite: false`"
                    ));
            }
        }
    }

    /// Rejects a `reads` that nothing uses, and warns about tensors in `args` that nothing reads.
    fn check_retention(&self, gradient: &Gradient, unneeded: &[(Name, Slot)]) {
        let function = match (&gradient.fused, &gradient.composite) {
            (Some(Fused::Kernel(function)), _) | (_, Composite::Function(function)) => Some(function),
            _ => None,
        };
        if let (None, Some(field)) = (function, self.entry.fields.get("reads")) {
            let draft = field.error(Code::MisplacedKey, "`reads` goes only with a Rust function");
            draft.help("remove it: what an expression reads is worked out from it");
        }
        let is_read = |slot: &Slot| {
            self.reads.iter().any(|read| read.0 == *slot)
                || function.is_some_and(|function| function.reads.iter().flatten().any(|each| each == slot))
        };
        for (name, slot) in self.listed.iter().flatten() {
            if self.is_retainable(*slot) && !is_read(slot) && unneeded.iter().all(|each| each.1 != *slot) {
                self.entry
                    .report
                    .add(
                        Code::UnreadTensor,
                        name.span,
                        format_args!("`{}` takes `{name}`, but nothing reads its data", self.entry.name),
                    )
                    .help("remove it from `args`, or list it under `no_need_buffer` if its shape is needed");
            }
        }
    }
}

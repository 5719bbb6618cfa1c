//! What a `backward_op` entry repeats from its op must agree with it.

use super::declare::{self, Declared};
use super::scope::gradient_slots;
use crate::diagnostic::{Code, all, list};
use crate::model::{Signature, Slot, Type};
use crate::parse::signature::{self, Header, Param};
use crate::parse::{Entry, Field};
use crate::source::{Name, Span};

/// Checks a `forward` that spells out the signature.
pub fn forward(op: &Declared, header: &Header) {
    let Signature { args, outputs, .. } = &op.signature;
    if let Some(restated) = &header.args {
        let declared = args.iter().zip(&op.arg_spans).map(|(arg, &span)| (arg.to_string(), span));
        let agrees =
            |at: usize, param: &Param| param.name.text == args[at].name && agrees(&op.signature, Slot::Arg(at), param);
        compare(op, header.name.span, "argument", restated, declared.collect(), agrees);
    }
    if let Some(restated) = &header.outputs {
        // Callers do not see the intermediates, so they may be left out.
        let shown = restated.len().max(op.signature.visible_outputs().count());
        let declared = outputs.iter().zip(&op.output_spans).take(shown);
        let declared = declared.map(|(output, &span)| (output.to_string(), span));
        let agrees = |at: usize, param: &Param| param.name.text == outputs[at].name && param.ty == outputs[at].ty();
        compare(op, header.name.span, "output", restated, declared.collect(), agrees);
    }
}

/// Reports the first place where two lists differ.
fn compare(
    op: &Declared,
    whole: Span,
    noun: &str,
    restated: &[Param],
    declared: Vec<(String, Span)>,
    agrees: impl Fn(usize, &Param) -> bool,
) {
    let differs = |&at: &usize| at >= declared.len() || restated.get(at).is_none_or(|param| !agrees(at, param));
    let Some(at) = (0..restated.len().max(declared.len())).find(differs) else { return };
    let name = &op.entry.name;
    let span = restated.get(at).or(restated.last()).map_or(whole, |param| param.span);
    let draft = op.entry.report.add(
        Code::SignatureDiffers,
        span,
        format_args!("{noun} {} differs from that of `{name}`", at + 1),
    );
    let draft = if at < restated.len() { draft } else { draft.label("the list ends here") };
    match declared.get(at) {
        Some((text, span)) => draft.also(*span, format_args!("declared as `{text}`")),
        None => draft.also(name.span, format_args!("this has no {noun} {}", at + 1)),
    }
    .help(format_args!("make the two agree, or write just `forward: {name}`"));
}

/// A restated parameter may leave out the `?` and the default.
fn agrees(signature: &Signature, slot: Slot, param: &Param) -> bool {
    match slot {
        Slot::Arg(index) => {
            let arg = &signature.args[index];
            let same_default = |default: &crate::model::Literal| {
                arg.default.as_ref().is_some_and(|ours| ours.to_string() == default.to_string())
            };
            param.ty == arg.ty && (arg.optional || !param.optional) && param.default.as_ref().is_none_or(same_default)
        }
        Slot::Output(index) | Slot::OutputGrad(index) => param.ty == signature.outputs[index].ty(),
    }
}

/// What a name in a backward entry stands for.
pub fn slot(op: &Declared, signature: &Signature, name: &Name) -> Option<Slot> {
    let slots = gradient_slots(signature);
    slots.iter().find(|(each, _)| *each == name.text).map(|&(_, slot)| slot).or_else(|| {
        let message = format!("`{name}` is not an argument, an output or an output's gradient of `{}`", op.entry.name);
        let draft = op.entry.report.add(Code::UnknownParameter, name.span, message);
        let declared = op.entry.fields.get("args").map_or(op.entry.name.span, |args| args.node.span);
        draft.also(declared, "the op's arguments").suggest(&name.text, slots.iter().map(|(name, _)| name)).fail()
    })
}

/// The entry's `args`, each with what it stands for.
pub fn args(op: &Declared, signature: &Signature, entry: &Entry, field: &Field) -> Option<Vec<(Name, Slot)>> {
    let params = signature::args(field.text("arguments in brackets")?, entry.report)?;
    declare::distinct_names(params.iter(), entry)?;
    all(params.into_iter().map(|param| {
        let slot = slot(op, signature, &param.name)?;
        if agrees(signature, slot, &param) {
            return Some((param.name, slot));
        }
        let (declared, span) = match slot {
            Slot::Arg(index) => (signature.args[index].to_string(), op.arg_spans[index]),
            Slot::Output(index) | Slot::OutputGrad(index) => {
                (signature.outputs[index].ty().name().to_owned(), op.output_spans[index])
            }
        };
        let message = format!("`{}` differs from its declaration in `{}`", param.name, op.entry.name);
        let draft = entry.report.add(Code::SignatureDiffers, param.span, message);
        draft.also(span, format_args!("declared as `{declared}`")).help("make the two agree").fail()
    }))
}

/// Checks that the entry's `output` lists the gradients of the differentiable arguments, in their order.
pub fn output(op: &Declared, signature: &Signature, field: &Field) -> Option<()> {
    let params = declare::outputs(field, op.entry.report)?;
    let targets = all(params.iter().map(|param| target(op, signature, &param.name)))?;
    let expected = || signature.differentiable_args();
    if let Some(arg) = expected().find(|arg| !targets.contains(arg)) {
        return missing_gradient(op, field, arg);
    }
    let is_typed = |(&arg, param): (&usize, &Param)| signature.args[arg].ty == param.ty;
    if expected().eq(targets.iter().copied()) && targets.iter().zip(&params).all(is_typed) {
        return Some(());
    }
    let spell = |arg: usize| format!("{}({}_grad)", signature.args[arg].ty.name(), signature.args[arg].name);
    op.entry
        .report
        .add(
            Code::SignatureDiffers,
            field.node.span,
            "the gradients must have the order and the types of their arguments",
        )
        .help(format_args!(
            "write `output: {}`, or leave the key out",
            expected().map(spell).collect::<Vec<_>>().join(", ")
        ))
        .fail()
}

/// The differentiable argument whose gradient has this name.
pub fn target(op: &Declared, signature: &Signature, name: &Name) -> Option<usize> {
    let report = op.entry.report;
    let Some(index) = gradient_of(signature, name) else {
        let names: Vec<_> =
            signature.differentiable_args().map(|arg| format!("{}_grad", signature.args[arg].name)).collect();
        let message = format!("`{name}` is not the gradient of an argument of `{}`", op.entry.name);
        let draft = report.add(Code::UnknownParameter, name.span, message).suggest(&name.text, &names);
        return draft.help(format_args!("expected {}", list(&names, "or"))).fail();
    };
    let arg = &signature.args[index];
    let reason = match arg.ty {
        _ if arg.differentiable => return Some(index),
        Type::Tensor | Type::Tensors if op.may_be_float(arg) => "is listed under `non_differentiable`",
        Type::Tensor | Type::Tensors => "is never a float",
        _ => "is an attribute",
    };
    report
        .add(Code::NotDifferentiable, name.span, format_args!("`{}` takes no gradient", arg.name))
        .also(op.arg_spans[index], format_args!("it {reason}"))
        .help(format_args!("remove `{name}`; only a float tensor has a gradient"))
        .fail()
}

/// The argument `x` of any kind, for the name `x_grad`.
pub fn gradient_of(signature: &Signature, name: &Name) -> Option<usize> {
    let stem = name.text.strip_suffix("_grad")?;
    signature.args.iter().position(|arg| arg.name == stem)
}

pub fn missing_gradient<T>(op: &Declared, field: &Field, arg: usize) -> Option<T> {
    let name = &op.signature.args[arg].name;
    field
        .error(Code::MissingGradient, format_args!("`{}` has no `{name}_grad`", field.key))
        .also(op.arg_spans[arg], "this float input needs a gradient")
        .help(format_args!("add `{name}_grad`, or give the op `non_differentiable: {name}`"))
        .fail()
}

//! A whole op: its body, its gradient, and the keys around them.

use super::declare::Declared;
use super::links::Link;
use super::numeric::Places;
use super::rule::{Checker, Member, Ty};
use super::{Catalog, Notes, body, gradient, updates};
use crate::diagnostic::{Code, all};
use crate::inherent;
use crate::ir::Node;
use crate::model::rule::Expr;
use crate::model::{Backward, Body, Cost, Op, Requirement, Signature, Slot, Type};
use crate::parse::ast::ExprKind;
use crate::parse::{Field, keys};

pub fn define(op: &Declared, link: &Link, catalog: &Catalog, notes: &mut Notes) -> Option<Op> {
    let (entry, fields) = (op.entry, &op.entry.fields);
    let mut signature = op.signature.clone();
    let mut body = body::body(op, &mut signature, catalog, notes);
    let backward = body.as_mut().and_then(|body| backward(op, &signature, body, link, catalog, &mut notes.gradient));
    let requirements =
        all(fields.get("require").iter().flat_map(|field| field.items()).map(|item| requirement(op, &item)));
    let (cost, initial) = (cost(op), updates::initial(op, catalog));
    let examples =
        all(fields.get("examples").iter().flat_map(|field| field.items()).map(|item| example(op, &item, catalog)));
    let doc = fields.get("doc").map_or(Some(String::new()), Field::prose);
    let (random, private) = (fields.flag("random").is_some(), fields.flag("private").is_some());
    let (method, part_of) = (method(op, private), part_of(op, private, catalog));

    let (body, backward) = (body?, backward?);
    if let Backward::None = backward {
        signature.args.iter_mut().for_each(|arg| arg.differentiable = false);
    }
    let draws = matches!(&body, Body::Formula(formula)
        if formula.graph.reachable(formula.outputs.iter().copied()).iter().any(|&id| matches!(formula.graph[id], Node::Uniform(..))));
    Some(Op {
        name: entry.name.text.clone(),
        home: catalog.home,
        doc: doc?,
        position: entry.report.position(entry.name.span),
        signature,
        dtypes: op.dtypes,
        requirements: requirements?,
        body,
        backward,
        random: random || draws,
        may_draw: false,
        detaches: false,
        initial: initial?,
        cost: cost?,
        private,
        part_of: part_of?,
        method: method?,
        examples: examples?,
    })
}

fn backward(
    op: &Declared,
    signature: &Signature,
    body: &mut Body,
    link: &Link,
    catalog: &Catalog,
    places: &mut Places,
) -> Option<Backward> {
    let (entry, is_formula) = (op.entry, matches!(body, Body::Formula(_)));
    let float_in = signature.differentiable_args().next().is_some();
    let float_out = signature.outputs.iter().any(|output| output.has_history() && op.output_may_be_float(output));
    let is_invoke = matches!(body, Body::Invoke(_) | Body::InvokeFunction(_));
    if let Some(field) = entry.fields.get("intermediate")
        && is_invoke
        && matches!(link, Link::Absent(None) | Link::None | Link::Auto(_))
    {
        let draft = field.error(Code::MisplacedKey, "with `invoke`, `intermediate` needs a written gradient");
        return draft.help("remove it: the ops that it calls keep what they need").fail();
    }
    match *link {
        Link::Absent(None) | Link::Auto(_) if is_invoke => Some(Backward::Through),
        Link::Absent(None) if signature.visible_outputs().all(|output| output.replaces.is_some()) => {
            Some(Backward::None)
        }
        Link::Broken => None,
        Link::Absent(Some(claimant)) => {
            entry.missing(Code::MissingBackward, "`backward`", &format!("add `backward: {claimant}`"))
        }
        Link::Absent(None) if float_in && float_out => {
            let first = if is_formula { "`backward: auto` to derive it" } else { "the name of a `backward_op` entry" };
            let help = format!("a float goes in and comes out: add {first}, or `backward: none` to stop the gradient");
            entry.missing(Code::MissingBackward, "`backward`", &help)
        }
        Link::Absent(None) | Link::None => Some(Backward::None),
        _ if !float_in || !float_out => {
            let reason = if float_in { "no output is a float" } else { "no argument takes a gradient" };
            let message = format!("`{}` has nothing to differentiate: {reason}", entry.name);
            entry.fields.get("backward")?.error(Code::NotDifferentiable, message).help("remove `backward`").fail()
        }
        Link::Auto(_) if is_formula => Some(Backward::Auto),
        Link::Auto(span) => {
            let draft =
                entry.report.add(Code::NeedsFormula, span, "only a `formula` can be differentiated automatically");
            draft.help("name a `backward_op` entry that has a `kernel` or a `composite` rule").fail()
        }
        Link::Written(entry, header) => {
            gradient::gradient(op, signature, body, (entry, header), catalog, places).map(Backward::Written)
        }
    }
}

fn requirement(op: &Declared, item: &Field) -> Option<Requirement> {
    let (report, fields) = (op.entry.report, item.fields(keys::REQUIRE)?);
    let (Some(that), Some(message)) = (fields.get("that"), fields.get("else")) else {
        if !fields.incomplete {
            let draft = report.add(Code::MissingKey, item.node.span, "a requirement needs both `that` and `else`");
            draft.help("`that` is the condition, and `else` the message for a call that breaks it");
        }
        return None;
    };
    let mut checker = Checker::new(&op.signature, |slot| matches!(slot, Slot::Arg(_)), None, report);
    let condition = checker.rule(&[], &that.expression()?, &[], Ty::Bool, "a requirement")?;
    Some(Requirement { condition, message: message.prose()? })
}

fn example(op: &Declared, item: &Field, catalog: &Catalog) -> Option<Vec<Option<Expr>>> {
    let (name, report, written) = (&op.entry.name, op.entry.report, item.expression()?);
    if !matches!(&written.kind, ExprKind::Call(call) if call.function.text == name.text) {
        let draft = report.add(Code::TypeMismatch, written.span, format_args!("an example must be a call of `{name}`"));
        return draft.help(format_args!("write one such as `{name}(randn([2, 3], f64))`")).fail();
    }
    let mut checker = Checker::new(&op.signature, |_| false, Some(catalog), report);
    match checker.rule(&[], &written, &[], Member::of_results(op.signature.visible_outputs()), "an example")? {
        Expr::Call { args, .. } => Some(args),
        _ => None,
    }
}

fn cost(op: &Declared) -> Option<Cost> {
    match (op.entry.fields.flag("view"), op.entry.fields.get("cost")) {
        (None, None) => Some(Cost::Memory),
        (Some(_), None) => Some(Cost::View),
        (Some(view), Some(field)) => field
            .error(Code::BadDeclaration, "a view has no cost")
            .also(view, "declared a view here")
            .help("keep one of the two")
            .fail(),
        (None, Some(field)) => {
            let mut checker =
                Checker::new(&op.signature, |slot| !matches!(slot, Slot::OutputGrad(_)), None, op.entry.report);
            checker.rule(&[], &field.expression()?, &[], Ty::Float, "a cost").map(Cost::Flops)
        }
    }
}

fn part_of(op: &Declared, private: bool, catalog: &Catalog) -> Option<Option<String>> {
    let Some(field) = op.entry.fields.get("part_of") else { return Some(None) };
    let whole = field.name()?;
    if !private {
        let draft = field.error(Code::BadDeclaration, "only a private op can be part of another");
        return draft.help("add `private: true`, or remove `part_of`").fail();
    }
    if !catalog.local.contains_key(whole.text.as_str()) && !catalog.incomplete {
        let draft = op.entry.report.add(Code::UnknownOp, whole.span, format_args!("unknown op `{whole}`"));
        return draft.suggest(&whole.text, catalog.local.keys().copied()).fail();
    }
    Some(Some(whole.text))
}

fn method(op: &Declared, private: bool) -> Option<bool> {
    let (entry, args) = (op.entry, &op.signature.args);
    let Some(key) = entry.fields.flag("method") else { return Some(false) };
    if private || !args.first().is_some_and(|first| first.ty == Type::Tensor && !first.optional) {
        let draft = entry.report.add(Code::BadDeclaration, key, format_args!("`{}` cannot be a method", entry.name));
        return draft.help("a method is a public op whose first argument is a `Tensor` that is not optional").fail();
    }
    let with = args.iter().any(|arg| !arg.is_required()).then(|| format!("{}_with", entry.name));
    if let Some(taken) = [entry.name.text.clone()].into_iter().chain(with).find(|name| inherent::is_method(name)) {
        return entry
            .error(Code::MethodClash, format_args!("`Tensor` already has a method `{taken}`, which would silently win"))
            .also(key, "a method is asked for here")
            .help("rename the op, or remove `method` and call it as a function")
            .fail();
    }
    Some(true)
}

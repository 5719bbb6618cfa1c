//! An op's body: a formula, a kernel, or a rule made of other ops.

use super::declare::Declared;
use super::formula::{Context, Lowering};
use super::rule::{Checker, Member};
use super::{Catalog, Notes, names, sizes};
use crate::diagnostic::{Code, all, list};
use crate::ir::{AxisSet, Graph, Id, Ty};
use crate::model::{
    Body, DType, DimSource, Formula, Keepdim, Output, OutputDType, Placement, Reduce, ReduceDims, Signature, Slot,
    TensorRole, Type, Visible, axes_of,
};
use crate::parse::{Field, ast, keys};
use crate::source::Name;

pub const BODIES: [&str; 3] = ["formula", "kernel", "invoke"];

/// Keys that go with only some bodies, and why.
const ONLY_WITH: &[(&str, &[&str], &str)] = &[
    ("infer_meta", &["kernel"], "the shapes of its results follow from its body"),
    ("cuda", &["kernel"], "it runs on a GPU as it is"),
    ("reduce", &["formula"], "only a formula has rows"),
    ("per_row", &["formula"], "only a formula has rows"),
    ("per_column", &["formula"], "only a formula has rows"),
    ("axes", &["formula"], "only a formula has axes"),
    ("visible", &["formula"], "only a formula has axes"),
    ("any_text", &["kernel", "invoke"], "a formula needs the `choices` of each `str`"),
    ("view", &["kernel", "invoke"], "a formula always writes a new buffer"),
];

/// Checks the body. A formula settles which of the outputs in `signature` are bools.
pub fn body(op: &Declared, signature: &mut Signature, catalog: &Catalog, notes: &mut Notes) -> Option<Body> {
    let (entry, report) = (op.entry, op.entry.report);
    let field = match entry.fields.among(&BODIES)[..] {
        [] => return entry.missing(Code::NoBody, "body", "add a `formula`, a `kernel` or an `invoke`"),
        [only] => only,
        [first, second, ..] => {
            let draft = second.error(Code::TwoBodies, format_args!("`{}` has two bodies", entry.name));
            return draft
                .also(first.key.span, "the first one")
                .help(format_args!("keep one of {}", list(BODIES, "and")))
                .fail();
        }
    };
    let kind = field.key.text.as_str();
    for (key, _, reason) in ONLY_WITH.iter().filter(|(_, bodies, _)| !bodies.contains(&kind)) {
        if let Some(stray) = entry.fields.get(key) {
            let draft = stray.error(Code::MisplacedKey, format_args!("`{key}` does not go with `{kind}`"));
            draft.also(field.key.span, "the op's body").help(format_args!("remove it: {reason}"));
        }
    }
    match kind {
        "formula" => formula(op, field, signature, catalog, notes).map(Body::Formula),
        "kernel" => {
            let [cuda, infer_meta] = ["cuda", "infer_meta"].map(|key| optional_function(op, entry.fields.get(key)));
            Some(Body::Kernel { function: function(op, field)?, cuda: cuda?, infer_meta: infer_meta? })
        }
        _ if field.is_map() => function(op, field).map(Body::InvokeFunction),
        _ => {
            let mut checker = Checker::new(signature, |slot| matches!(slot, Slot::Arg(_)), Some(catalog), report);
            let results = Member::of_results(&signature.outputs);
            let rule = checker.rule(&[], &field.expression()?, &[], results, "the op's result");
            notes.calls = checker.local_calls;
            rule.map(Body::Invoke)
        }
    }
}

/// The name of a Rust function.
pub fn function(op: &Declared, field: &Field) -> Option<String> {
    let name = field.function()?;
    names::function(&name, op.entry.report).map(|()| name.text)
}

/// As [`function`], for a key that may be absent.
pub fn optional_function(op: &Declared, field: Option<&Field>) -> Option<Option<String>> {
    field.map_or(Some(None), |field| function(op, field).map(Some))
}

/// Starts to lower one of the op's formulas.
pub fn lowering<'a>(op: &'a Declared, has_rows: bool, catalog: &'a Catalog) -> Lowering<'a> {
    let dtypes_key = op.entry.fields.get("dtypes").map_or(op.entry.name.span, |field| field.node.span);
    let context = Context {
        name: &op.entry.name.text,
        signature: &op.signature,
        axis_spans: &op.axis_spans,
        catalog: Some(catalog),
    };
    Lowering::new(context, (op.dtypes, dtypes_key), has_rows, op.entry.report)
}

fn formula(
    op: &Declared,
    field: &Field,
    signature: &mut Signature,
    catalog: &Catalog,
    notes: &mut Notes,
) -> Option<Formula> {
    let (fields, report) = (&op.entry.fields, op.entry.report);
    let reduce = fields.get("reduce").map(|field| reduce(op, field));
    let placed = fields.among(&["per_row", "per_column"]);
    if let (None, Some(placed), false) = (&reduce, placed.first(), fields.incomplete) {
        let message = format!("`{}` needs rows, and the op has no `reduce`", placed.key);
        placed.error(Code::NoReduce, message).help("say which dimensions make up a row, as in `reduce: -1`");
    }
    let (body, sizes) = (field.body(), suits_a_formula(op, field).and_then(|()| sizes::sizes(op)));
    let (body, sizes) = (body?, sizes?);
    let mut lowering = lowering(op, reduce.is_some() || !placed.is_empty() || fields.incomplete, catalog);
    lowering.graph.fixed_sizes = sizes::fixed(&sizes);
    let visible = fields.get("visible").map_or(Some(None), |field| visible(op, field, &mut lowering).map(Some))?;
    let optionals = op.signature.outputs.iter().enumerate().map(|(at, Output { name, optional, .. })| {
        body.result(name, at == 0).filter(|_| *optional).map(|(_, value)| (name, value))
    });
    all(optionals.clone().flatten().map(|(name, value)| lowering.expect_optional(name, value)))?;
    let outputs = report.unless_errors(|| outputs(op, field, &body, &mut lowering))?;
    let presence = optionals.map(|optional| lowering.presence(optional?.1)).collect();
    if let Some(idle) = visible.as_ref().filter(|it| !governs_something(&lowering.graph, it.holds, &outputs)) {
        let names = list(op.signature.axis_names(lowering.graph.axes(idle.holds)), "and");
        let message = format!("`visible` governs nothing: no value of the formula has all of {names}");
        return report.add(Code::EscapedMask, idle.span, message).help("remove it, or correct its axes").fail();
    }
    let axes_of_output = |(output, &id): (&Output, &Id)| match &output.pattern {
        Some(pattern) => axes_of(pattern),
        None if reduce.is_some() => lowering.graph.axes(id),
        None => AxisSet::ROW,
    };
    let output_axes = op.signature.outputs.iter().zip(&outputs).map(axes_of_output).collect();

    for (index, &id) in outputs.iter().enumerate() {
        let (output, is_bool) = (&mut signature.outputs[index], lowering.graph.ty(id) == Ty::Bool);
        let declared = fields.pairs("output_dtype").into_iter().find(|pair| pair.key.text == output.name);
        let is_shared = |arg: &crate::model::Arg| arg.ty.is_tensor() && arg.role == TensorRole::Shared && !arg.optional;
        match declared {
            Some(pair) if is_bool != (output.dtype == OutputDType::Fixed(DType::Bool)) => {
                let message =
                    format!("the formula gives `{}` {}", output.name, if is_bool { "a bool" } else { "a number" });
                let draft =
                    report.add(Code::TypeMismatch, pair.node.span, message).label("but its dtype is declared here");
                return draft
                    .help("turn a bool into a number with `if`, or a number into a bool by comparing it")
                    .fail();
            }
            None if is_bool => output.dtype = OutputDType::Fixed(DType::Bool),
            None if output.dtype == OutputDType::Shared && !op.signature.args.iter().any(is_shared) => {
                return report
                    .add(
                        Code::MissingKey,
                        op.output_spans[index],
                        format_args!("nothing decides the dtype of `{}`", output.name),
                    )
                    .note("every required tensor has a dtype of its own")
                    .help(format_args!("declare it, as in `output_dtype: {{{}: f32}}`", output.name))
                    .fail();
            }
            _ => {}
        }
    }
    notes.gradient.branches = lowering.branches;
    Some(Formula {
        graph: lowering.graph,
        outputs,
        output_axes,
        presence,
        sizes,
        conditions: lowering.conditions,
        visible: visible.map(Box::new),
        reduce: reduce.map_or(Some(None), |reduce| reduce.map(Some))?,
        text: body.text,
    })
}

fn visible(op: &Declared, field: &Field, lowering: &mut Lowering) -> Option<Visible> {
    if op.signature.axes.is_none() {
        let draft = field.error(Code::MisplacedKey, "`visible` goes only with `axes`");
        return draft.help("give each tensor a pattern under `axes`").fail();
    }
    let condition = field.expression()?;
    Some(Visible { holds: lowering.see_only(&condition)?, span: condition.span, text: field.prose()? })
}

fn governs_something(graph: &Graph, visible: Id, outputs: &[Id]) -> bool {
    graph.is_scalar(visible) || graph.reachable(outputs.iter().copied()).contains(&visible)
}

fn suits_a_formula(op: &Declared, field: &Field) -> Option<()> {
    let (args, outputs) = (&op.signature.args, &op.signature.outputs);
    let list_arg = args.iter().position(|arg| arg.ty == Type::Tensors).map(|at| op.arg_spans[at]);
    if let Some(span) = list_arg.or(outputs.iter().position(|output| output.list).map(|at| op.output_spans[at])) {
        let draft = op.entry.report.add(Code::Unsupported, span, "a formula cannot take or give a `Tensor[]`");
        return draft.also(field.key.span, "the op's body").help("use a `kernel` or an `invoke`").fail();
    }
    // That `any_text` does not go with a formula has been reported.
    args.iter().all(|arg| arg.ty != Type::Str || !arg.choices.is_empty()).then_some(())?;
    let gives_shape =
        |arg: &crate::model::Arg| arg.ty == Type::Tensor && !arg.optional && arg.placement == Placement::Element;
    if op.signature.axes.is_none() && !args.iter().any(gives_shape) {
        let draft = field.error(Code::Unsupported, "a formula needs a tensor to take its shape from");
        return draft.help("add a `Tensor` argument that is not optional, `per_row` or `per_column`").fail();
    }
    Some(())
}

/// Lowers the body, and finds the value of each output in it.
fn outputs(op: &Declared, field: &Field, body: &ast::Body, lowering: &mut Lowering) -> Option<Vec<Id>> {
    let (report, outputs) = (op.entry.report, &op.signature.outputs);
    let bound: Vec<_> = body.lets.iter().map(|binding| lowering.bind(binding)).collect();
    let tail = body.tail.as_ref().map(|tail| lowering.value(tail));
    let is_output = |name: &Name| outputs.iter().any(|output| output.name == name.text);
    if let Some(ast::Let { name, .. }) = body.lets.iter().find(|binding| body.is_map && !is_output(&binding.name)) {
        let draft =
            report.add(Code::UnknownArgument, name.span, format_args!("`{}` has no output `{name}`", op.entry.name));
        return draft.suggest(&name.text, outputs.iter().map(|output| &output.name)).fail();
    }
    all(outputs.iter().enumerate().map(|(index, output)| {
        let named = || {
            let at = body.lets.iter().rposition(|binding| binding.name.text == output.name)?;
            Some(bound[at].map(|id| (id, body.lets[at].value.span)))
        };
        let last = tail.zip(body.tail.as_ref()).map(|(id, written)| id.map(|id| (id, written.span)));
        let (id, span) = last.filter(|_| index == 0).or_else(named).unwrap_or_else(|| {
            let mut draft =
                field.error(Code::MissingOutput, format_args!("the formula gives `{}` no value", output.name));
            if op.output_spans[index] != op.entry.name.span {
                draft = draft.also(op.output_spans[index], "declared here");
            }
            let ending = if index == 0 { "end with an expression, or " } else { "" };
            draft.help(format_args!("{ending}bind it with `let {} = ...;`", output.name)).fail()
        })?;
        lowering.expect_fit(id, span, output)?;
        let id = lowering.zero_if_hidden(id, output.pattern.as_ref().map_or(AxisSet::EMPTY, axes_of));
        Some(if op.signature.is_always_whole(index) { id } else { lowering.graph.as_float(id) })
    }))
}

fn reduce(op: &Declared, field: &Field) -> Option<Reduce> {
    if !field.is_map() {
        return Some(Reduce {
            dims: ReduceDims::Over(dims(op, field)?),
            keepdim: Keepdim::Fixed(false),
            nonempty: false,
        });
    }
    let fields = field.fields(keys::REDUCE)?;
    let keepdim = fields.get("keepdim").map_or(Some(Keepdim::Fixed(false)), |field| keepdim(op, field));
    let which = match fields.among(&["over", "except", "last"])[..] {
        [only] => only,
        [] if fields.incomplete => return None,
        [] => {
            return field
                .error(Code::MissingKey, "`reduce` names no dimensions")
                .help("add `over`, `except` or `last`")
                .fail();
        }
        [first, second, ..] => {
            let draft = second.error(Code::BadDeclaration, "`reduce` names its dimensions twice");
            return draft.also(first.key.span, "first named here").help("keep one").fail();
        }
    };
    let dims = match (which.key.text.as_str(), dims(op, which)?) {
        ("over", source) => ReduceDims::Over(source),
        ("except", source) => ReduceDims::Except(source),
        (_, DimSource::Literal(counts)) if !matches!(counts[..], [count] if count >= 0) => {
            let draft =
                op.entry.report.add(Code::BadDeclaration, which.node.span, "`last` takes a count of dimensions");
            return draft.help("write one number that is not negative, or the name of an argument").fail();
        }
        (_, source) => ReduceDims::Last(source),
    };
    Some(Reduce { dims, keepdim: keepdim?, nonempty: fields.flag("nonempty").is_some() })
}

fn dims(op: &Declared, field: &Field) -> Option<DimSource> {
    let (report, words) = (op.entry.report, field.names()?);
    if let [name] = &words[..]
        && name.text.starts_with(|c: char| c.is_alphabetic() || c == '_')
    {
        return op
            .find_arg("reduce", name, |ty| matches!(ty, Type::Int | Type::Ints), "an `int` or an `int[]`")
            .map(DimSource::Arg);
    }
    let mut dims = Vec::new();
    for word in words.iter().take(crate::limits::LIST_ITEMS) {
        let (message, help) = match word.text.parse::<i64>() {
            Ok(dim) if dims.contains(&dim) => (format!("dimension {dim} is listed twice"), "remove one"),
            Ok(dim) => {
                dims.push(dim);
                continue;
            }
            Err(_) => (format!("`{word}` is not a dimension"), "write whole numbers, or the name of one argument"),
        };
        return report.add(Code::BadDeclaration, word.span, message).help(help).fail();
    }
    Some(DimSource::Literal(dims))
}

fn keepdim(op: &Declared, field: &Field) -> Option<Keepdim> {
    if let Some(fixed) = field.as_flag() {
        return Some(Keepdim::Fixed(fixed));
    }
    let name = field.name()?;
    let index = op.find_arg("keepdim", &name, |ty| ty == Type::Bool, "`true`, `false` or a `bool` argument")?;
    if op.signature.args[index].optional {
        let draft = op.entry.report.add(Code::BadDeclaration, name.span, "`keepdim` cannot come from an optional");
        return draft.also(op.arg_spans[index], "this may be absent").help("give it a default instead").fail();
    }
    Some(Keepdim::Arg(index))
}

//! What a formula can do with named axes: reduce them, count them, and read at other positions along them.

use std::collections::HashMap;

use super::Lowering;
use crate::check::scope::find_axis;
use crate::diagnostic::{Code, all, list};
use crate::ir::{AxisSet, Id, Node, Primitive as P, Subscripts, Ty};
use crate::model::{Output, Slot, axes_of};
use crate::parse::ast::{Call, Expr, ExprKind};
use crate::source::{Name, Span};

/// A float position beyond this is out of range, whatever whole arithmetic would have wrapped it to.
const FAR: f64 = (1_u64 << 53) as f64;

impl Lowering<'_> {
    /// A function that works along a row, given axes in the row's place after its own `params`.
    pub(super) fn along_axes(&mut self, call: &Call, params: &[&str]) -> Option<Id> {
        let (function, names) = (&call.function, self.op.signature.axes.as_deref().unwrap_or_default());
        let example = names.last().map_or("t", String::as_str);
        let instead = match function.text.as_str() {
            "index" => Some(format!("an axis is the position along it: write `{example}`")),
            "pick" => Some(format!("write `x.at({example} = position)`")),
            _ => None,
        };
        if let Some(help) = instead {
            let message = format!("`{function}` works along a row, and this op names its axes");
            return self.report.add(Code::Unsupported, function.span, message).help(help).fail();
        }
        if let ("max" | "min", [_, second]) = (function.text.as_str(), &call.args[..])
            && !self.is_axis(second)
            && second.as_name().is_none_or(|name| self.scope.get(name).is_some())
        {
            let draft = self.report.add(Code::UnknownAxis, second.span, "expected the name of an axis");
            return draft
                .help(format_args!("`{function}` reduces axes; of two values, take `{function}imum(x, y)`"))
                .fail();
        }
        if call.args.len() < params.len() + usize::from(function.text != "uniform") || !call.named.is_empty() {
            let usage = format!("write `{function}({})`", [params, &[example]].concat().join(", "));
            let message = format!("`{function}` needs the names of the axes that it works along");
            return self.report.add(Code::Arity, function.span, message).help(usage).fail();
        }
        let (operands, axes) = call.args.split_at(params.len());
        let Some(axes) = self.named_axes(axes) else { return all(operands.iter().map(|it| self.value(it))).and(None) };
        self.derived(function, operands, axes)
    }

    pub(super) fn is_axis(&self, expr: &Expr) -> bool {
        expr.as_name().is_some_and(|name| self.op.signature.axis(name).is_some())
    }

    /// Distinct axes, each by its name or in a list.
    pub(super) fn named_axes(&self, written: &[Expr]) -> Option<AxisSet> {
        let names = self.op.signature.axes.as_deref().unwrap_or_default();
        let items = written
            .iter()
            .flat_map(|it| if let ExprKind::List(items) = &it.kind { items } else { std::slice::from_ref(it) });
        let mut spans = HashMap::new();
        for item in items {
            self.note_axis(find_axis(names, item, self.report)?, item.span, &mut spans)?;
        }
        Some(spans.into_keys().collect())
    }

    fn note_axis(&self, axis: usize, span: Span, earlier: &mut HashMap<usize, Span>) -> Option<()> {
        let Some(first) = earlier.insert(axis, span) else { return Some(()) };
        let message = format!("`{}` is named twice", self.op.signature.axis_names(AxisSet::of(axis))[0]);
        self.report.add(Code::DuplicateName, span, message).also(first, "first here").help("remove one").fail()
    }

    /// Checks that a value's `own` axes include the named ones that `function` works along.
    pub(super) fn expect_axes(&self, own: AxisSet, axes: AxisSet, span: Span, function: &Name) -> Option<()> {
        let signature = self.op.signature;
        let missing = signature.axis_names(axes - own);
        let Some(first) = missing.first() else { return Some(()) };
        let message = format!("`{function}` works along {}, which this value lacks", list(&missing, "and"));
        let help = match function.text.as_str() {
            "sum" => format!("name one that it has; a sum of equal terms is a product with `count({first})`"),
            _ => "name one that it has".to_owned(),
        };
        let label = if own.is_empty() {
            "it has no axes".to_owned()
        } else {
            format!("it has {}", list(signature.axis_names(own), "and"))
        };
        self.report.add(Code::AbsentAxis, span, message).label(label).help(help).fail()
    }

    /// Checks that a value has no axis beyond the pattern of its output.
    pub(in crate::check) fn expect_fit(&self, value: Id, span: Span, output: &Output) -> Option<()> {
        let Some(pattern) = output.pattern.as_ref().map(axes_of) else { return Some(()) };
        let (signature, own, name) = (self.op.signature, self.graph.axes(value), &output.name);
        let (leftover, unused) = (signature.axis_names(own - pattern), signature.axis_names(pattern - own));
        let Some((axis, first)) = (own - pattern).iter().next().zip(leftover.first()) else { return Some(()) };
        let carriers = self.graph.reachable_until([value], |id| !self.graph.axes(id).has(axis));
        let tensors = signature.args.iter().enumerate().filter(|&(at, arg)| {
            arg.axes().has(axis) && carriers.iter().any(|&id| self.graph[id].slot() == Some(Slot::Arg(at)))
        });
        let tensors: Vec<_> = tensors.map(|(_, arg)| &arg.name).collect();

        let message = format!("this value has {}, which `{name}` lacks", list(&leftover, "and"));
        let mut draft = self.report.add(Code::LeftoverAxis, span, message);
        if !tensors.is_empty() {
            draft = draft.label(format_args!("it gets `{first}` from {}", list(tensors, "and")));
        } else if carriers.iter().any(|&id| self.graph[id] == Node::Position(AxisSet::of(axis))) {
            draft = draft.label(format_args!("`{first}` is a position here; the size is `count({first})`"));
        }
        let instead = match (&leftover[..], &unused[..]) {
            ([_], [other]) => format!("put it in place of `{other}` in"),
            _ => "add it to".to_owned(),
        };
        let help = format!("reduce it, as in `sum(value, {first})`, or {instead} the pattern of `{name}`");
        draft.note("nothing is summed unless the formula says so").help(help).fail()
    }

    /// `source.at(axis = position, ..)`, with the value to take where that is out of range.
    pub(super) fn at(&mut self, call: &Call, fallback: Option<&Expr>) -> Option<Id> {
        let function = &call.function;
        let Some(names) = &self.op.signature.axes else {
            let draft = self.report.add(Code::UnknownAxis, function.span, "`at` needs named axes, and the op has none");
            return draft.help("give each tensor a pattern, as in `axes: {x: .. t, out: .. t}`").fail();
        };
        let ([written], [_, ..]) = (&call.args[..], &call.named[..]) else {
            let draft =
                self.report.add(Code::Arity, function.span, "`at` takes a position for each of some axes, by name");
            return draft
                .help(format_args!("write `x.at({} = position)`", names.last().map_or("t", String::as_str)))
                .fail();
        };
        let (source, mut spans) = (self.value(written), HashMap::new());
        let subscripts = all(call.named.iter().map(|(name, position)| {
            let axis = find_axis(names, &Expr::new(ExprKind::Name(name.text.clone()), name.span), self.report);
            let position = self.whole_number(position, "a subscript");
            self.note_axis(axis?, name.span, &mut spans).and(axis.zip(position))
        }));
        let (source, subscripts): (Id, Subscripts) = (source?, subscripts?);
        self.expect_axes(self.graph.axes(source), subscripts.iter().map(|it| it.0).collect(), written.span, function)?;
        let source = self.zero_if_hidden(source, AxisSet::EMPTY);
        let Some(fallback) = fallback else {
            let checked =
                subscripts.iter().map(|&(axis, it)| (axis, self.graph.intern(Node::InRange(AxisSet::of(axis), it))));
            let checked: Subscripts = checked.collect();
            return Some(self.graph.at(source, &checked));
        };
        let otherwise = self.typed(fallback, self.graph.ty(source))?;
        let operands = [self.graph.inside(&subscripts), self.graph.at(source, &subscripts), otherwise];
        Some(self.graph.apply(P::Select, &operands))
    }

    /// A value that is whole, or is made as whole numbers are from floats that have been rounded.
    pub(super) fn whole_number(&mut self, expr: &Expr, what: &str) -> Option<Id> {
        let value = self.like(expr, Ty::Number)?;
        let Some(exact) = self.as_whole(value) else {
            let draft = self.report.add(Code::NotWhole, expr.span, format_args!("{what} must be a whole number"));
            let help =
                "round it with `floor`, `ceil`, `round` or `trunc`, and list a tensor of positions under `index`";
            return draft.label("this may have a fraction").help(help).fail();
        };
        if self.graph.ty(value) == Ty::Whole {
            return Some(value);
        }
        let sides = [self.graph.apply(P::Abs, &[value]), self.graph.number(FAR)];
        let operands = [self.graph.apply(P::Le, &sides), exact, self.graph.whole(i64::MIN)];
        Some(self.graph.apply(P::Select, &operands))
    }

    fn as_whole(&mut self, value: Id) -> Option<Id> {
        let graph = &mut self.graph;
        let is_rounded = |node: &Node| matches!(node, Node::Apply(primitive, _) if primitive.rounds_to_whole());
        let mut wholes = HashMap::new();
        for id in graph.reachable_until([value], |id| graph.ty(id) != Ty::Number || is_rounded(&graph[id])) {
            let whole = match graph[id].clone() {
                _ if graph.ty(id) != Ty::Number => id,
                // An infinite bound, as in a `clamp` with one, counts as whole.
                Node::Number(bits) if f64::from_bits(bits).floor() == f64::from_bits(bits) && id != value => {
                    graph.whole(f64::from_bits(bits).clamp(-FAR, FAR) as i64)
                }
                node if is_rounded(&node) => {
                    let [low, high] = [-FAR, FAR].map(|bound| graph.number(bound));
                    let raised = graph.apply(P::Maximum, &[id, low]);
                    let held = graph.apply(P::Minimum, &[raised, high]);
                    graph.apply(P::ToWhole, &[held])
                }
                Node::Apply(P::Float, operands) | Node::Inlined(_, operands) => wholes[&operands[0]],
                Node::Apply(primitive, _) if !primitive.takes_wholes() => return None,
                node @ (Node::Apply(..) | Node::At(..) | Node::Reduce(..)) => {
                    graph.intern(node.map_operands(|it| wholes[&it]))
                }
                _ => return None,
            };
            wholes.insert(id, whole);
        }
        wholes.remove(&value)
    }
}

//! A formula's call of another formula op, whose body takes the place of the call.

use std::collections::HashMap;
use std::sync::Arc;

use super::Lowering;
use crate::check::numeric;
use crate::check::rule::Target;
use crate::check::scope::choice;
use crate::diagnostic::{Code, all};
use crate::ir::{
    AxisSet, CalleeGradient, Graph, Id, Inlined, Level, Node, Primitive as P, Row, Slot, Ty, WrittenGradient,
};
use crate::limits;
use crate::model::rule::Callee;
use crate::model::{
    Arg, Backward, Body, Composite, Condition, DimSource, Formula, Fused, Literal, Op, Placement, Reduce, ReduceDims,
    Type,
};
use crate::parse::ast::{Call, Expr, ExprKind};
use crate::source::Name;

/// What a call gives one parameter.
struct Given {
    present: Id,
    value: Id,
    /// For a `str`, whether it has each of its choices.
    chosen: Vec<Id>,
}

/// A call whose arguments have been lowered.
struct Site<'a> {
    op: &'a Op,
    formula: &'a Formula,
    given: Vec<Given>,
    /// The caller's axes that make up the callee's row.
    row: Row,
    /// The callee's draws, and the caller's that stand for them.
    draws: HashMap<Id, Id>,
}

impl<'a> Lowering<'a> {
    /// `op` may be absent if it is not a formula.
    pub(super) fn inline(&mut self, call: &Call, callee: Callee, op: Option<&'a Op>) -> Option<Vec<Id>> {
        let (name, catalog) = (&call.function, self.op.catalog?);
        let (op, formula) = self.inlinable(name, op)?;
        let defined = if let Callee::Local(name) = &callee { Some(catalog.local[name.as_str()].1) } else { None };
        let target = Target { name, callee, signature: &op.signature, defined };
        let row_param = formula.reduce.as_ref().and_then(row_param);
        let takes_no_tensor = |&at: &usize| op.signature.args.get(at).is_none_or(|param| !param.ty.is_tensor());
        if let Some(second) = row_param
            .map(|at| at + 1)
            .filter(takes_no_tensor)
            .and_then(|at| call.args.get(at))
            .filter(|it| self.is_axis(it))
        {
            let draft =
                self.report.add(Code::Arity, second.span, format_args!("`{name}` takes its axes as one argument"));
            return draft.help(format_args!("put them in a list, as in `{name}(x, [u, v])`")).fail();
        }
        let places = target.match_arguments(&call.args, &call.named, |at| Some(at) == row_param, self.report)?;
        let written: Vec<&Expr> = call.args.iter().chain(call.named.iter().map(|(_, value)| value)).collect();
        let written: Vec<Option<&Expr>> = places.iter().map(|place| place.map(|at| written[at])).collect();
        let exact = if op.dtypes.int { Some(()) } else { self.needs_floats(&format!("`{name}`"), name.span) };

        let row = row_param.map_or(Some(AxisSet::EMPTY), |param| self.row_of_call(call, written[param]));
        let params = op.signature.args.iter().zip(&written).enumerate();
        let given = all(params.map(|(at, (param, expr))| {
            self.pass(param, param.node(at, op.dtypes), expr.filter(|_| Some(at) != row_param))
        }));
        let (given, axes) = (given?, exact.and(row)?);
        let mut site = Site { op, formula, given, row: Row { axes, visible: None }, draws: HashMap::new() };
        self.check_placements(call, &site, &written)?;
        site.row = self.row(axes, site.axes(&self.graph), name)?;
        self.draw_for(call, &mut site)?;

        let before = self.graph.len();
        let results = self.copy_body(&site, name);
        self.inlined_values += self.graph.len() - before;
        if self.inlined_values > limits::INLINED_VALUES {
            let message = format!("calls add more than {} values to this formula", limits::INLINED_VALUES);
            self.inlined_values = 0;
            return self.report.add(Code::Limit, name.span, message).help("join the ops with `invoke` instead").fail();
        }
        let mut reductions = self.graph.reachable_until(results.iter().copied(), |id| id.index() < before);
        reductions.retain(|&id| matches!(self.graph[id], Node::Reduce(..)));
        all(reductions.into_iter().map(|id| self.count_reduction(id, name.span))).map(|_| results)
    }

    /// The op that is called, if it can be inlined.
    fn inlinable(&self, name: &Name, op: Option<&'a Op>) -> Option<(&'a Op, &'a Formula)> {
        let reason = match op.map(|op| (op, &op.body, &op.backward)) {
            Some((op, ..)) if op.signature.axes.is_some() => "it has axes of its own",
            Some((op, ..)) if op.signature.outputs.iter().any(|output| output.optional) => "it has an optional output",
            Some((_, Body::Formula(Formula { reduce: Some(reduce), .. }), _)) if row_param(reduce).is_none() => {
                "no argument names the dimensions that it reduces"
            }
            Some((_, Body::Formula(_), Backward::Written(it)))
                if it.inexact.is_some() && !matches!(it.fused, Some(Fused::Formula { .. })) =>
            {
                "its gradient is inexact, and is not a formula"
            }
            Some((op, Body::Formula(formula), _)) => return Some((op, formula)),
            _ => "it is not a formula",
        };
        let draft =
            self.report.add(Code::Unsupported, name.span, format_args!("a formula cannot call `{name}`: {reason}"));
        let help = match self.has_axes() {
            true => "write out what it computes: a matrix product is `dot(a, b, d)`, and a running sum `scan(1, x, t)`",
            false => "write out what it computes, or join the ops with `invoke`",
        };
        draft.help(help).fail()
    }

    fn row_of_call(&mut self, call: &Call, written: Option<&Expr>) -> Option<AxisSet> {
        let name = &call.function;
        match written {
            Some(axes) if self.has_axes() => {
                self.named_axes(std::slice::from_ref(axes)).filter(|axes| !axes.is_empty()).or_else(|| {
                    let is_empty = matches!(&axes.kind, ExprKind::List(items) if items.is_empty());
                    is_empty
                        .then(|| self.report.add(Code::UnknownAxis, axes.span, "expected the name of an axis"))?
                        .fail()
                })
            }
            None if self.has_axes() => {
                let draft = self.report.add(
                    Code::Arity,
                    name.span,
                    format_args!("`{name}` needs the axis that it works along"),
                );
                draft.help(format_args!("name it in place of the dimension, as in `{name}(x, t)`")).fail()
            }
            Some(dims) => {
                let draft =
                    self.report.add(Code::Arity, dims.span, format_args!("here `{name}` works along the op's own row"));
                draft.help("leave the dimension out, or give the op `axes` and name one").fail()
            }
            None => {
                self.needs_rows(name);
                Some(AxisSet::ROW)
            }
        }
    }

    /// `read` is how the callee reads the parameter.
    fn pass(&mut self, param: &Arg, read: Node, written: Option<&Expr>) -> Option<Given> {
        let (Node::Read { ty, .. } | Node::Attribute { ty, .. }) = read else { return None };
        let Some(expr) = written.filter(|expr| !param.optional || expr.as_name() != Some("None")) else {
            return Some(self.default(param, ty));
        };
        let optional = self.arg(expr).filter(|&arg| param.optional && self.args[arg].optional);
        let present = self.graph.intern(optional.map_or(Node::Bool(true), Node::Present));
        let names: Vec<&str> = optional.and(expr.as_name()).into_iter().collect();
        let mut given = Given { present, ..self.default(param, ty) };
        match param.ty {
            Type::Str => given.chosen = self.choices(param, expr)?,
            Type::Ints | Type::Floats | Type::DType | Type::Tensors => {
                return self.unsupported(expr.span, &format!("`{}`", param.ty.name()), "leave it at its default");
            }
            _ if ty == Ty::Whole => {
                given.value = self.scoped(&names, |this| this.whole_number(expr, &format!("`{}`", param.name)))?
            }
            _ => given.value = self.scoped(&names, |this| this.typed(expr, ty))?,
        }
        if !param.ty.is_tensor() && !self.graph.is_scalar(given.value) {
            let message = format!("`{}` is an attribute, and this is not made of attributes alone", param.name);
            let draft = self.report.add(Code::TypeMismatch, expr.span, message);
            return draft
                .help("an attribute takes no gradient, and has one value in a call; write the formula out")
                .fail();
        }
        if param.ty.is_tensor() && !param.differentiable && ty == Ty::Number && !self.graph.is_scalar(given.value) {
            given.value = self.graph.apply(P::Detach, &[given.value]);
        }
        Some(given)
    }

    fn default(&mut self, param: &Arg, ty: Ty) -> Given {
        let value = match (&param.default, ty) {
            (default, Ty::Bool) => Node::Bool(*default == Some(Literal::Bool(true))),
            (Some(Literal::Int(value)), Ty::Whole) => Node::Whole(*value),
            (Some(Literal::Int(value)), _) => Node::Number((*value as f64).to_bits()),
            (Some(Literal::Float(value)), _) => Node::Number(value.to_bits()),
            (_, Ty::Whole) => Node::Whole(0),
            _ => Node::Number(0),
        };
        let is_default =
            |choice: &String| Node::Bool(matches!(&param.default, Some(Literal::Str(own)) if own == choice));
        let chosen = param.choices.iter().map(|choice| self.graph.intern(is_default(choice))).collect();
        Given { present: self.graph.intern(Node::Bool(!param.optional)), value: self.graph.intern(value), chosen }
    }

    /// A quoted choice, or a `str` argument of the caller.
    fn choices(&mut self, param: &Arg, expr: &Expr) -> Option<Vec<Id>> {
        let nodes: Vec<Node> = if let ExprKind::Str(text) = &expr.kind {
            let chosen = choice(text, expr.span, &param.choices, self.report)?;
            (0..param.choices.len()).map(|choice| Node::Bool(choice == chosen)).collect()
        } else if let Some(arg) = self.str_arg(expr).filter(|&arg| param.optional || !self.args[arg].optional) {
            let own = &self.args[arg].choices;
            all(own.iter().map(|text| choice(text, expr.span, &param.choices, self.report)))?;
            let place = |text| own.iter().position(|own| own == text);
            param
                .choices
                .iter()
                .map(|text| place(text).map_or(Node::Bool(false), |choice| Node::Chosen { arg, choice }))
                .collect()
        } else {
            let draft = self.report.add(Code::TypeMismatch, expr.span, format_args!("`{}` takes a `str`", param.name));
            return draft.help("quote one of its choices, or pass on a `str` argument that is always there").fail();
        };
        Some(nodes.into_iter().map(|node| self.graph.intern(node)).collect())
    }

    fn check_placements(&mut self, call: &Call, site: &Site, written: &[Option<&Expr>]) -> Option<()> {
        let tensors =
            site.op.signature.args.iter().zip(&site.given).zip(written).filter(|((param, _), _)| param.ty.is_tensor());
        let mut elements = Vec::new();
        for ((param, given), expr) in tensors.filter_map(|(both, expr)| Some((both, (*expr)?))) {
            if param.placement == Placement::Element {
                elements.push((given.value, expr.span));
            } else if param.placement == Placement::Row && self.graph.axes(given.value).meets(site.row.axes) {
                let message = format!("`{}` takes one `{}` for each row", call.function, param.name);
                return self
                    .report
                    .add(Code::TypeMismatch, expr.span, message)
                    .label("this varies along the row")
                    .fail();
            }
        }
        let fullest = elements.iter().rev().min_by_key(|(id, _)| (site.row.axes - self.graph.axes(*id)).iter().count());
        fullest
            .map_or(Some(()), |&(id, span)| self.expect_axes(self.graph.axes(id), site.row.axes, span, &call.function))
    }

    fn draw_for(&mut self, call: &Call, site: &mut Site) -> Option<()> {
        let graph = &site.formula.graph;
        let axes = site.axes(&self.graph);
        for id in graph
            .reachable(site.formula.outputs.iter().copied())
            .into_iter()
            .filter(|&id| matches!(graph[id], Node::Uniform(..)))
        {
            if axes.is_empty() && !self.has_axes() {
                let draft = self.report.add(
                    Code::Unsupported,
                    call.function.span,
                    "without `axes`, a draw is one for each element",
                );
                return draft.help("give the op `axes`, to draw once for each row").fail();
            }
            site.draws.insert(id, self.uniform(&call.function, axes)?);
        }
        Some(())
    }

    fn copy_body(&mut self, site: &Site, name: &Name) -> Vec<Id> {
        let (op, formula) = (site.op, site.formula);
        let (source, conditions) = numeric::conditions(op, formula);
        for Condition { holds, message } in conditions {
            // It is checked before the call starts, and so against the whole row.
            let holds = site.copy(&mut self.graph, &source, &[holds], Row { visible: None, ..site.row }, &[])[0];
            let holds = self.assumed.iter().fold(holds, |holds, &assumed| {
                let is_skipped = self.graph.build(P::Not, &[assumed]);
                self.graph.build(P::Or, &[is_skipped, holds])
            });
            if self.graph[holds] != Node::Bool(true) && self.conditions.iter().all(|known| known.holds != holds) {
                self.conditions.push(Condition { holds, message: format!("in `{name}`, {message}") });
            }
        }
        let mut outputs = site.copy(&mut self.graph, &formula.graph, &formula.outputs, site.row, &[]);
        for (index, output) in outputs.iter_mut().enumerate() {
            if op.signature.is_always_whole(index) && self.graph.ty(*output) == Ty::Number {
                *output = self.graph.apply(P::ToWhole, &[*output]);
            }
        }
        let gradient = written_gradient(op, formula).map(Arc::new);
        let leaves =
            gradient.as_ref().map(|it| site.copy(&mut self.graph, &formula.graph, &it.leaves, site.row, &outputs));
        let result = |output: usize| match (&gradient, &leaves, outputs[output]) {
            (.., value) if self.graph.ty(value) != Ty::Number || self.graph.is_scalar(value) => value,
            (.., value) if op.signature.outputs[output].detached => self.graph.apply(P::Detach, &[value]),
            (Some(gradient), Some(leaves), value) => {
                let is_per_row = formula.output_axes[output].is_empty();
                let Row { axes: row, visible } = site.row;
                let call =
                    Inlined { gradient: gradient.clone(), output, row, is_per_row, is_masked: visible.is_some() };
                self.graph.intern(Node::Inlined(call, [&[value], &leaves[..], visible.as_slice()].concat()))
            }
            (.., value) => value,
        };
        (0..op.signature.visible_outputs().count()).map(result).collect()
    }
}

impl Site<'_> {
    /// Those of the row, and of all that the call is given.
    fn axes(&self, graph: &Graph) -> AxisSet {
        self.given.iter().fold(self.row.axes, |all, given| all | graph.axes(given.value))
    }

    /// Copies values of the callee into the caller's graph. `outputs` are the copies of its outputs, if it reads those.
    fn copy(&self, graph: &mut Graph, source: &Graph, roots: &[Id], row: Row, outputs: &[Id]) -> Vec<Id> {
        graph.copy_from(source, roots, row, |graph, id| match source[id] {
            Node::Read { slot: Slot::Arg(arg), .. } | Node::Attribute { arg, .. } => Some(self.given[arg].value),
            Node::Read { slot: Slot::Output(output), ty: Ty::Number, .. } => Some(graph.as_float(outputs[output])),
            Node::Read { slot: Slot::Output(output), .. } => Some(outputs[output]),
            Node::Present(arg) => Some(self.given[arg].present),
            Node::Chosen { arg, choice } => Some(self.given[arg].chosen[choice]),
            _ => self.draws.get(&id).copied(),
        })
    }
}

/// The argument that names the dimensions of a row.
fn row_param(reduce: &Reduce) -> Option<usize> {
    match reduce.dims {
        ReduceDims::Over(DimSource::Arg(arg)) | ReduceDims::Last(DimSource::Arg(arg)) => Some(arg),
        _ => None,
    }
}

/// `None` if the callee's formula is to be differentiated as it stands.
fn written_gradient(op: &Op, formula: &Formula) -> Option<WrittenGradient> {
    let Backward::Written(written) = &op.backward else { return None };
    let Some(Fused::Formula { gradients: values, .. }) = &written.fused else { return None };
    let (graph, args) = (&formula.graph, || op.signature.differentiable_args());
    let nodes = graph.reachable(values.iter().copied());
    let is_input = |&id: &Id| args().any(|arg| graph[id].slot() == Some(Slot::Arg(arg)));
    let mut leaves: Vec<Id> = graph.reachable(formula.outputs.iter().copied()).into_iter().filter(is_input).collect();
    let is_leaf = |node: &Node| {
        node.operands().is_empty() && !node.is_literal() && !matches!(node.slot(), Some(Slot::OutputGrad(_)))
    };
    leaves.extend(nodes.iter().filter(|&&id| is_leaf(&graph[id])));
    leaves.sort_unstable();
    leaves.dedup();
    let gradient = |(arg, &value): (usize, &Id)| {
        let operand = 1 + leaves.iter().position(|&leaf| graph[leaf].slot() == Some(Slot::Arg(arg)))?;
        let is_per_row = op.signature.args[arg].placement == Placement::Row && graph.level(value) < Level::Element;
        Some(CalleeGradient { operand, value, is_per_row })
    };
    let is_differentiable = match written.composite {
        Composite::Default => true,
        Composite::OptedOut => false,
        Composite::Rules { .. } | Composite::Function(_) => {
            !nodes.iter().any(|&id| matches!(graph[id], Node::Apply(P::Detach, _)))
        }
    };
    let (callee, gradients) = ((op.name.clone(), op.home), args().zip(values).filter_map(gradient).collect());
    Some(WrittenGradient {
        callee,
        graph: graph.clone(),
        leaves,
        gradients,
        is_exact: written.inexact.is_none(),
        is_differentiable,
    })
}

//! `dot` and `scan`.

use super::Lowering;
use crate::diagnostic::{Code, all};
use crate::ir::{AxisSet, Id, Node, Primitive as P, Reduction, Ty, Way};
use crate::model::REST;
use crate::parse::ast::{Call, Expr};
use crate::source::Name;

const SCAN_OPTIONS: [&str; 2] = ["reverse", "initial"];

impl Lowering<'_> {
    pub(super) fn dot(&mut self, call: &Call) -> Option<Id> {
        let ([left, right], axes) = self.operands_and_axes(call, &[], "dot(a, b, d)")?;
        let (operands, function) = ([left, right], &call.function);
        let domain = self.graph.axes_of_all(&operands);
        self.expect_axes(domain, axes, call.args[0].span.to(call.args[1].span), function)?;
        let row = self.row(axes, domain, function)?;
        if operands.iter().all(|&operand| self.graph.ty(operand) == Ty::Whole) {
            let products = self.graph.apply(P::Mul, &operands);
            return self.reduced(Reduction::Sum, row, products, function);
        }
        let factors = operands.map(|operand| self.graph.as_float(operand));
        let id = self.graph.intern(Node::Dot(axes, [&factors, row.visible.as_slice()].concat()));
        self.count_reduction(id, function.span)
    }

    pub(super) fn scan(&mut self, call: &Call) -> Option<Id> {
        if let [_, _, along, option, ..] = &call.args[..]
            && self.is_axis(along)
            && !self.is_axis(option)
        {
            let draft = self.report.add(Code::Arity, option.span, "`scan` takes its options by name");
            return draft.help("write `initial = state`, or `reverse = true`").fail();
        }
        let (operands, axes) = self.operands_and_axes(call, &SCAN_OPTIONS, "scan(a, b, t)")?;
        let (&[name], Some(axis)) = (&self.op.signature.axis_names(axes)[..], axes.iter().next()) else {
            let draft = self.report.add(Code::Arity, call.args[2].span, "`scan` goes along one axis");
            return draft.help("put one scan inside another").fail();
        };
        if name == REST {
            return self.unsupported(call.args[2].span, "a scan along `..`", "it has no order; name the dimension");
        }
        let [reverse, initial] = SCAN_OPTIONS.map(|key| call.named.iter().find(|it| it.0.text == key).map(|it| &it.1));
        let (reverse, initial) = (self.direction(reverse), self.initial_state(initial, axes));
        let (reverse, initial) = (reverse?, initial?);
        let [factor, term] = operands.map(|operand| {
            let operand = self.graph.as_float(operand);
            self.zero_if_hidden(operand, AxisSet::EMPTY)
        });
        let [backwards, forwards] =
            [true, false].map(|reverse| self.graph.intern(Node::Scan(Way { axis, reverse }, [factor, term, initial])));
        let before = self.graph.build(P::Select, &[reverse, backwards, forwards]);
        let kept = self.graph.build(P::Mul, &[factor, before]);
        self.count_reduction(before, call.function.span)?;
        Some(self.graph.apply(P::Add, &[kept, term]))
    }

    fn direction(&mut self, written: Option<&Expr>) -> Option<Id> {
        let Some(expr) = written else { return Some(self.graph.intern(Node::Bool(false))) };
        let reverse = self.typed(expr, Ty::Bool)?;
        if !self.graph.is_scalar(reverse) {
            let draft = self.report.add(Code::TypeMismatch, expr.span, "`reverse` has one value in a call");
            return draft.help("write `true`, `false` or a `bool` argument").fail();
        }
        Some(reverse)
    }

    fn initial_state(&mut self, written: Option<&Expr>, along: AxisSet) -> Option<Id> {
        let Some(expr) = written else { return Some(self.graph.number(0.0)) };
        let initial = self.typed(expr, Ty::Number)?;
        if self.graph.axes(initial).meets(along) {
            let name = self.op.signature.axis_names(along)[0];
            let message = format!("`initial` is the state before the first step, so it cannot have `{name}`");
            let draft = self.report.add(Code::LeftoverAxis, expr.span, message);
            return draft.help(format_args!("read it at one position, as in `e.at({name} = 0)`")).fail();
        }
        Some(self.zero_if_hidden(initial, AxisSet::EMPTY))
    }

    /// Two numbers, and the axes that follow them. By name, the call may have only these `options`.
    fn operands_and_axes(&mut self, call: &Call, options: &[&str], usage: &str) -> Option<([Id; 2], AxisSet)> {
        let function = &call.function;
        if !self.has_axes() {
            let message = format!("`{function}` needs named axes, and the op has none");
            let draft = self.report.add(Code::UnknownAxis, function.span, message);
            return draft.help("give each tensor a pattern, as in `axes: {x: .. t, out: .. t}`").fail();
        }
        for (at, (name, _)) in call.named.iter().enumerate() {
            self.check_option(function, name, options, &call.named[..at])?;
        }
        let [left, right, axes @ ..] = &call.args[..] else { return self.lacks_axes(function, usage) };
        let operands = all([left, right].map(|operand| self.like(operand, Ty::Number)));
        let axes = self.named_axes(axes)?;
        if axes.is_empty() {
            return self.lacks_axes(function, usage);
        }
        Some((operands?.try_into().ok()?, axes))
    }

    fn check_option(&self, function: &Name, name: &Name, options: &[&str], earlier: &[(Name, Expr)]) -> Option<()> {
        if let Some((first, _)) = earlier.iter().find(|it| it.0.text == name.text) {
            let draft = self.report.add(Code::DuplicateName, name.span, format_args!("`{name}` is given twice"));
            return draft.also(first.span, "first here").help("remove one").fail();
        }
        if !options.contains(&name.text.as_str()) {
            let draft = self.report.add(Code::Arity, name.span, format_args!("`{function}` has no option `{name}`"));
            return draft.suggest(&name.text, options).help("its operands and axes go by position").fail();
        }
        Some(())
    }

    fn lacks_axes<T>(&self, function: &Name, usage: &str) -> Option<T> {
        let message = format!("`{function}` takes two values, and then what it works along");
        self.report.add(Code::Arity, function.span, message).help(format_args!("write `{usage}`")).fail()
    }
}

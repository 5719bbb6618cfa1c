//! Operators, fields and methods in a rule.

use super::{Checker, Ty, Typed};
use crate::check::scope::choice;
use crate::diagnostic::{Code, all, count};
use crate::ir::Primitive;
use crate::model::Literal;
use crate::model::rule::{BUILTINS, Builtin, Expr, Kind, Syntax};
use crate::parse::ast;
use crate::source::Name;

pub fn named(name: &str) -> &'static Builtin {
    BUILTINS.iter().find(|builtin| builtin.name == name).expect("the checker names only builtins of the table")
}

pub fn with_syntax(syntax: Syntax) -> impl Iterator<Item = &'static Builtin> {
    BUILTINS.iter().filter(move |builtin| builtin.syntax == syntax)
}

pub fn methods() -> impl Iterator<Item = &'static Builtin> {
    with_syntax(Syntax::Method).chain(with_syntax(Syntax::LaterMethod))
}

pub fn to_float(int: Expr) -> Expr {
    Expr::Builtin { builtin: named("mul"), args: vec![int, Expr::Literal(Literal::Float(1.0))] }
}

/// `None` if the kind takes this type, and otherwise what it does take.
pub fn refusal(kind: Kind, ty: &Ty) -> Option<&'static str> {
    let (takes, expected) = match kind {
        Kind::Meta | Kind::Tensor => (*ty == Ty::Tensor, "a `Tensor`"),
        Kind::Int => (*ty == Ty::Int, "an `int`"),
        Kind::Ints => (matches!(ty, Ty::Ints | Ty::Empty), "an `int[]`"),
        Kind::Number | Kind::Float => (ty.is_number(), "a number"),
        Kind::Bool => (*ty == Ty::Bool, "a `bool`"),
        Kind::DType => (*ty == Ty::DType, "a `DataType`"),
        Kind::List => (ty.item().is_some(), "a list"),
        Kind::Attribute => (!ty.holds_tensors(), "an attribute"),
        Kind::Item | Kind::Optional => (true, ""),
    };
    (!takes).then_some(expected)
}

impl Checker<'_> {
    pub(super) fn operator(&mut self, operator: &Name, written: &[ast::Expr]) -> Option<Typed> {
        let symbol = operator.text.as_str();
        let is_logical = matches!(symbol, "&&" | "||");
        let first = self.present(&written[0]);
        let present = if is_logical { written[0].present_if(symbol == "&&") } else { Vec::new() };
        let second = written.get(1).map(|second| self.scoped(&present, |this| this.present(second)));
        let operands = all([first].into_iter().chain(second))?;

        if operands.iter().any(|operand| operand.ty == Ty::Tensor) {
            let op = Name {
                text: Primitive::for_operator(symbol, written.len())?.info().name.to_owned(),
                span: operator.span,
            };
            return self.call_for_operator(&op, operands, written);
        }
        if is_logical {
            if let Some((operand, written)) = operands.iter().zip(written).find(|(operand, _)| operand.ty != Ty::Bool) {
                return self.mismatch(written.span, Ty::Bool, &operand.ty).fail();
            }
            let [condition, second] = <[Typed; 2]>::try_from(operands).ok()?.map(|operand| Box::new(operand.expr));
            let decided = Box::new(Expr::Literal(Literal::Bool(symbol == "||")));
            let (then, otherwise) = if symbol == "&&" { (second, decided) } else { (decided, second) };
            return Some(Typed::new(Expr::If { condition, then, otherwise }, Ty::Bool));
        }
        let is_written = |builtin: &&Builtin| {
            matches!(builtin.syntax, Syntax::Operator(each) if each == symbol) && builtin.params.len() == written.len()
        };
        self.builtin(BUILTINS.iter().find(is_written)?, operands, written)
    }

    pub(super) fn field(&mut self, base: &ast::Expr, field: &Name) -> Option<Typed> {
        let operand = self.present(base);
        let Some(builtin) = with_syntax(Syntax::Field).find(|builtin| builtin.name == field.text) else {
            operand.inspect(|operand| self.only_shape(&operand.expr, base));
            let mut draft = self.report.add(Code::UnknownName, field.span, format_args!("unknown field `{field}`"));
            if methods().any(|builtin| builtin.name == field.text) {
                draft = draft.help(format_args!("it is a method: write `{field}(...)`"));
            }
            return draft.suggest(&field.text, with_syntax(Syntax::Field).map(|builtin| builtin.name)).fail();
        };
        self.builtin(builtin, vec![operand?], std::slice::from_ref(base))
    }

    pub(super) fn unwrap_or(&mut self, call: &ast::Call) -> Option<Typed> {
        let ([optional, fallback], []) = (&call.args[..], &call.named[..]) else { return self.wrong_arity(call, 2) };
        let (value, otherwise) = (self.value(optional), self.value(fallback));
        let value = self.optional(&call.function.text, value?, optional)?;
        // Binding the value keeps a chain of fallbacks from doubling in size at each step.
        let (lets, read) = match value.expr {
            simple @ (Expr::Slot(_) | Expr::Local(_)) => (vec![], simple),
            other => (vec![("__optional".to_owned(), other)], Expr::Local("__optional".to_owned())),
        };
        let condition = Expr::Builtin { builtin: named("is_some"), args: vec![read.clone()] };
        let then = Typed { expr: read, ty: value.ty, optional: false };
        let chosen = self.select(condition, (then, optional.span), (otherwise?, fallback.span))?;
        Some(if lets.is_empty() {
            chosen
        } else {
            Typed { expr: Expr::Block { lets, value: Box::new(chosen.expr) }, ..chosen }
        })
    }

    fn optional(&self, method: &str, typed: Typed, written: &ast::Expr) -> Option<Typed> {
        // Where a guard has made a name present, asking again is harmless.
        if typed.optional || written.as_name().is_some_and(|name| self.scope.ever(name, |each| each.optional)) {
            return Some(typed);
        }
        self.report
            .add(Code::TypeMismatch, written.span, format_args!("`{method}` takes an optional"))
            .label("this is always present")
            .help("declare the argument with a `?`, as in `Tensor? weight`")
            .fail()
    }

    pub(super) fn wrong_arity<T>(&self, call: &ast::Call, params: usize) -> Option<T> {
        let (function, receiver) = (&call.function, usize::from(call.method));
        let (takes, given) = (count(params - receiver, "unnamed argument"), call.args.len() - receiver);
        self.report.add(Code::Arity, function.span, format_args!("`{function}` takes {takes}, not {given}")).fail()
    }

    /// Checks the operands, of which there is one for each parameter.
    pub(super) fn builtin(
        &mut self,
        builtin: &'static Builtin,
        operands: Vec<Typed>,
        written: &[ast::Expr],
    ) -> Option<Typed> {
        let mut checked: Vec<Typed> = Vec::new();
        for ((operand, written), &kind) in operands.into_iter().zip(written).zip(builtin.params) {
            if matches!(kind, Kind::Meta | Kind::Optional) || builtin.name == "len" {
                self.only_shape(&operand.expr, written);
            }
            let operand = if kind == Kind::Optional {
                self.optional(builtin.name, operand, written)
            } else {
                self.unwrap(operand, written)
            }?;
            if let Some(expected) = refusal(kind, &operand.ty) {
                return self.mismatch(written.span, expected, &operand.ty).fail();
            }
            checked.push(operand);
        }
        if let ([Kind::Attribute, Kind::Attribute], [left, right]) = (builtin.params, &checked[..]) {
            self.comparable([left, right], written)?;
        }
        let ty = match (builtin.result, &checked[0].ty) {
            (Kind::Number, _) if checked.iter().all(|operand| operand.ty == Ty::Int) => Ty::Int,
            (Kind::Number | Kind::Float, _) => Ty::Float,
            (Kind::Meta | Kind::Tensor, _) => Ty::Tensor,
            (Kind::Int, _) => Ty::Int,
            (Kind::Item, list) => list.item()?,
            (Kind::List, Ty::Tensors(_)) => Ty::Tensors(None),
            (Kind::List, Ty::Floats) => Ty::Floats,
            (Kind::Ints | Kind::List, _) => Ty::Ints,
            (Kind::Bool, _) => Ty::Bool,
            (Kind::DType, _) => Ty::DType,
            (Kind::Optional | Kind::Attribute, first) => first.clone(),
        };
        let builtin = if builtin.name == "div" && ty == Ty::Float { named("quotient") } else { builtin };
        Some(Typed::new(Expr::Builtin { builtin, args: checked.into_iter().map(|operand| operand.expr).collect() }, ty))
    }

    fn comparable(&self, sides: [&Typed; 2], written: &[ast::Expr]) -> Option<()> {
        for (this, other) in [(1, 0), (0, 1)] {
            if let (Expr::Literal(Literal::Str(value)), Ty::Str(choices)) = (&sides[this].expr, &sides[other].ty)
                && !choices.is_empty()
            {
                return choice(value, written[this].span, choices, self.report).map(drop);
            }
        }
        sides[0].ty.join(&sides[1].ty).map(drop).or_else(|| {
            self.mismatch(written[1].span, &sides[0].ty, &sides[1].ty)
                .also(written[0].span, "it is compared with this")
                .fail()
        })
    }
}

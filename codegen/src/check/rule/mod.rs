//! Rules: typed expressions over ops, shapes and attributes.

mod builtin;
mod call;
mod types;

pub use call::{Catalog, Target};
pub use types::Ty;
use types::Typed;

use super::scope::{CONSTANTS, Domain, Scope, check_arms};
use crate::diagnostic::{Code, Draft, Report, all};
use crate::model::rule::Expr;
use crate::model::{DType, Literal, Signature, Slot};
use crate::parse::ast::{self, ExprKind, Let};
use crate::source::{Name, Span};

pub struct Checker<'a> {
    /// Each place where the data of a tensor is read, and not only its shape.
    pub reads: Vec<(Slot, Span)>,
    /// Each call of an op of the same library.
    pub local_calls: Vec<Name>,
    report: &'a Report,
    /// `None` in `require` and `cost`, which call no ops.
    catalog: Option<&'a Catalog<'a>>,
    scope: Scope<Typed>,
    /// The op's named axes, whose sizes `count` gives.
    axes: Option<Vec<String>>,
}

impl<'a> Checker<'a> {
    /// A checker for a rule that may name the slots for which `visible` holds.
    pub fn new(
        signature: &Signature,
        visible: fn(Slot) -> bool,
        catalog: Option<&'a Catalog<'a>>,
        report: &'a Report,
    ) -> Self {
        let mut scope = Scope::default();
        scope.bind("None", Some(Typed::new(Expr::None, Ty::Absent)));
        for (name, value) in CONSTANTS {
            scope.bind(name, Some(Typed::literal(Literal::Float(value))));
        }
        for dtype in DType::ALL {
            scope.bind(dtype.name(), Some(Typed::literal(Literal::DType(dtype))));
        }
        for (name, slot) in super::scope::gradient_slots(signature).into_iter().filter(|(_, slot)| visible(*slot)) {
            let (ty, optional) = match slot {
                Slot::Arg(index) => (Ty::of_arg(&signature.args[index]), signature.args[index].optional),
                Slot::Output(index) | Slot::OutputGrad(index) => {
                    (Ty::declared(signature.outputs[index].ty(), &[]), false)
                }
            };
            scope.bind(&name, Some(Typed { expr: Expr::Slot(slot), ty, optional }));
        }
        Self { reads: Vec::new(), local_calls: Vec::new(), report, catalog, scope, axes: signature.axes.clone() }
    }

    /// Checks a whole rule, whose value is `what` and has the type `wanted`.
    pub fn rule(
        &mut self,
        lets: &[&Let],
        value: &ast::Expr,
        present: &[&str],
        wanted: &Ty,
        what: &str,
    ) -> Option<Expr> {
        let typed = self.scoped(present, |this| this.block(lets.iter().copied(), value))?;
        let mut last = value;
        while let ExprKind::Block(_, inner) = &last.kind {
            last = inner;
        }
        let typed = self.unwrap(typed, last)?;
        // A number stands for a tensor only as the argument of an op.
        if wanted.takes(&typed.ty) && (*wanted != Ty::Tensor || typed.ty == Ty::Tensor) {
            return Some(typed.expr);
        }
        self.report
            .add(Code::TypeMismatch, last.span, format_args!("{what} must be {wanted}, but this is {}", typed.ty))
            .fail()
    }

    /// Checks `let`s that no result uses.
    pub fn unused(&mut self, lets: &[Let], present: &[&str]) {
        self.scoped(present, |this| lets.iter().for_each(|binding| drop(this.bind(binding))));
    }

    fn scoped<T>(&mut self, present: &[&str], check: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.scope.mark();
        for name in present {
            if let Some(typed) = self.scope.get(name).filter(|typed| typed.ty != Ty::Absent) {
                self.scope.bind(name, Some(Typed { optional: false, ..typed.clone() }));
            }
        }
        let result = check(self);
        self.scope.rewind(mark);
        result
    }

    fn bind(&mut self, binding: &Let) -> Option<(String, Expr)> {
        let (name, value) = (&binding.name.text, self.value(&binding.value));
        let local =
            |value: &Typed| Typed { expr: Expr::Local(name.clone()), ty: value.ty.clone(), optional: value.optional };
        self.scope.bind(name, value.as_ref().map(local));
        Some((name.clone(), value?.expr))
    }

    fn block<'e>(&mut self, lets: impl Iterator<Item = &'e Let>, value: &ast::Expr) -> Option<Typed> {
        let lets = all(lets.map(|binding| self.bind(binding)));
        let (value, lets) = (self.value(value)?, lets?);
        Some(if lets.is_empty() {
            value
        } else {
            Typed { expr: Expr::Block { lets, value: Box::new(value.expr) }, ..value }
        })
    }

    /// A value that may be an absent optional.
    fn value(&mut self, expr: &ast::Expr) -> Option<Typed> {
        match &expr.kind {
            ExprKind::Int(value) => match i64::try_from(*value) {
                Ok(value) => Some(Typed::literal(Literal::Int(value))),
                Err(_) => self.report.add(Code::Inexact, expr.span, "this number does not fit in an `int`").fail(),
            },
            ExprKind::Float(value) => Some(Typed::literal(Literal::Float(*value))),
            ExprKind::Bool(value) => Some(Typed::literal(Literal::Bool(*value))),
            ExprKind::Str(value) => Some(Typed::literal(Literal::Str(value.clone()))),
            ExprKind::Name(name) => self.name(name, expr.span),
            ExprKind::Operator(operator, operands) => self.operator(operator, operands),
            ExprKind::Call(call) => self.call(call),
            ExprKind::Field(base, field) => self.field(base, field),
            ExprKind::Index(parts) => self.index("item", &parts[..]),
            ExprKind::Slice(parts) => self.index("slice", &parts[..]),
            ExprKind::List(items) => self.list(items),
            ExprKind::Block(lets, value) => self.scoped(&[], |this| this.block(lets.iter(), value)),
            ExprKind::If(parts) => self.conditional(parts),
            ExprKind::Match(arms) => self.arms(arms),
        }
    }

    /// A value that is certainly there.
    fn present(&mut self, expr: &ast::Expr) -> Option<Typed> {
        let typed = self.value(expr)?;
        self.unwrap(typed, expr)
    }

    fn unwrap(&self, typed: Typed, expr: &ast::Expr) -> Option<Typed> {
        if !typed.optional {
            return Some(typed);
        }
        let (subject, help) = match expr.as_name().filter(|_| typed.ty != Ty::Absent) {
            Some(name) => {
                (format!("`{name}`"), format!("write `{name}.unwrap_or(...)`, or use it inside `if {name}.is_some()`"))
            }
            None => ("this".to_owned(), "only an optional parameter takes `None`".to_owned()),
        };
        let message = format!("{subject} may be absent, and is used with no fallback");
        self.report.add(Code::UnguardedOptional, expr.span, message).help(help).fail()
    }

    fn mismatch(&self, span: Span, expected: impl std::fmt::Display, found: &Ty) -> Draft<'a> {
        self.report.add(Code::TypeMismatch, span, format_args!("expected {expected}, found {found}"))
    }

    fn name(&mut self, name: &str, span: Span) -> Option<Typed> {
        if self.scope.get(name).is_none() && self.axes.iter().flatten().any(|axis| axis == name) {
            let draft = self.report.add(Code::UnknownName, span, format_args!("a rule has no position along `{name}`"));
            return draft.help(format_args!("its size is `count({name})`")).fail();
        }
        let typed = self.scope.resolve(name, span, self.report)?;
        if let (Expr::Slot(slot), Ty::Tensor | Ty::Tensors(_)) = (&typed.expr, &typed.ty) {
            self.reads.push((*slot, span));
        }
        Some(typed)
    }

    /// Notes that of this operand, a name or an item of one, only the shape was read after all.
    fn only_shape(&mut self, expr: &ast::Expr) {
        match &expr.kind {
            ExprKind::Index(parts) => self.only_shape(&parts[0]),
            _ if let Some(at) = self.reads.iter().rev().take(8).position(|read| read.1 == expr.span) => {
                self.reads.remove(self.reads.len() - 1 - at);
            }
            _ => {}
        }
    }

    fn list(&mut self, items: &[ast::Expr]) -> Option<Typed> {
        let typed = all(items.iter().map(|item| self.present(item)))?;
        let mut ty = Ty::Empty;
        for (item, written) in typed.iter().zip(items) {
            ty = match (&ty, &item.ty) {
                (_, Ty::Empty) => continue,
                (Ty::Empty | Ty::Ints, Ty::Int | Ty::Ints) => Ty::Ints,
                (Ty::Empty, Ty::Tensor) => Ty::Tensors(Some(1)),
                (Ty::Empty, Ty::Tensors(_)) => item.ty.clone(),
                (Ty::Tensors(length), Ty::Tensor) => Ty::Tensors(length.and_then(|length| length.checked_add(1))),
                (Ty::Tensors(a), Ty::Tensors(b)) => Ty::Tensors(a.zip(*b).and_then(|(a, b)| a.checked_add(b))),
                (_, found) => {
                    let expected = match ty {
                        Ty::Ints => "an `int`",
                        Ty::Tensors(_) => "a `Tensor`",
                        _ => "an `int` or a `Tensor`",
                    };
                    return self
                        .mismatch(written.span, expected, found)
                        .help("a list holds only ints, or only tensors")
                        .fail();
                }
            };
        }
        Some(Typed::new(Expr::List(typed.into_iter().map(|item| item.expr).collect()), ty))
    }

    fn condition(&mut self, expr: &ast::Expr) -> Option<Expr> {
        let typed = self.present(expr)?;
        match typed.ty {
            Ty::Bool => Some(typed.expr),
            Ty::Tensor => {
                let help =
                    "`if` tests attributes and shapes; to choose element by element, call `where(condition, a, b)`";
                self.mismatch(expr.span, Ty::Bool, &typed.ty).help(help).fail()
            }
            _ => self.mismatch(expr.span, Ty::Bool, &typed.ty).fail(),
        }
    }

    fn conditional(&mut self, [test, then, otherwise]: &[ast::Expr; 3]) -> Option<Typed> {
        let condition = self.condition(test);
        let first = self.scoped(&test.present_if(true), |this| this.value(then));
        let second = self.scoped(&test.present_if(false), |this| this.value(otherwise));
        self.select(condition?, (first?, then.span), (second?, otherwise.span))
    }

    fn select(
        &self,
        condition: Expr,
        (then, first): (Typed, Span),
        (otherwise, second): (Typed, Span),
    ) -> Option<Typed> {
        let Some(ty) = then.ty.join(&otherwise.ty) else {
            return self
                .mismatch(second, &then.ty, &otherwise.ty)
                .also(first, "the type of the other alternative")
                .fail();
        };
        let optional = then.optional || otherwise.optional;
        // An int in a float's place must not divide as an int.
        let widen = |branch: Typed| match (&ty, &branch.ty, branch.expr) {
            (Ty::Float, _, Expr::Literal(Literal::Int(value))) => Box::new(Expr::Literal(Literal::Float(value as f64))),
            (Ty::Float, Ty::Int, expr) if !branch.optional => Box::new(builtin::to_float(expr)),
            (_, _, expr) => Box::new(expr),
        };
        let expr = Expr::If { condition: Box::new(condition), then: widen(then), otherwise: widen(otherwise) };
        Some(Typed { expr, ty, optional })
    }

    fn arms(&mut self, arms: &ast::Match) -> Option<Typed> {
        let subject = self.present(&arms.subject)?;
        let domain = match &subject.ty {
            Ty::Str(choices) => Domain::Choices(choices),
            Ty::Bool => Domain::Bool,
            Ty::Int => Domain::Ints,
            Ty::DType => Domain::DTypes,
            other => return self.mismatch(arms.subject.span, "a `str`, `bool`, `int` or `DataType`", other).fail(),
        };
        check_arms(arms, &domain, self.report)?;
        self.value(&arms.chain)
    }
}

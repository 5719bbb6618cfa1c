//! Rules: typed expressions over ops, shapes and attributes.

mod builtin;
mod call;
mod lists;
mod types;

pub use call::Target;
use types::Typed;
pub use types::{Member, Ty};

use super::Catalog;
use super::scope::{CONSTANTS, Domain, Scope, check_arms};
use crate::diagnostic::{Code, Draft, Report, all};
use crate::model::rule::Expr;
use crate::model::{DType, Literal, Signature, Slot};
use crate::parse::ast::{self, ExprKind, Let, Subscript};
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
        scope.bind("compute", Some(Typed::new(Expr::Compute, Ty::DType)));
        for (name, value) in CONSTANTS {
            scope.bind(name, Some(Typed::literal(Literal::Float(value))));
        }
        for dtype in DType::ALL {
            scope.bind(dtype.name(), Some(Typed::literal(Literal::DType(dtype))));
        }
        for (name, slot) in super::scope::gradient_slots(signature).into_iter().filter(|(_, slot)| visible(*slot)) {
            let member = match slot {
                Slot::Arg(index) => {
                    Member { ty: Ty::of_arg(&signature.args[index]), optional: signature.args[index].optional }
                }
                Slot::Output(index) | Slot::OutputGrad(index) => Member::of_output(&signature.outputs[index]),
            };
            scope.bind(&name, Some(member.typed(Expr::Slot(slot))));
        }
        Self { reads: Vec::new(), local_calls: Vec::new(), report, catalog, scope, axes: signature.axes.clone() }
    }

    /// Checks a whole rule, whose value is `what` and has the type `wanted`.
    pub fn rule(
        &mut self,
        lets: &[&Let],
        value: &ast::Expr,
        present: &[&str],
        wanted: impl Into<Member>,
        what: &str,
    ) -> Option<Expr> {
        let wanted = wanted.into();
        let due = if let Ty::Tuple(members) = &wanted.ty { &members[..] } else { &[] };
        let typed = self.scoped(present, |this| this.block(lets.iter().copied(), value, due))?;
        let mut last = value;
        while let ExprKind::Block(_, inner) = &last.kind {
            last = inner;
        }
        self.conform(typed, last, &wanted, what)
    }

    fn conform(&self, typed: Typed, written: &ast::Expr, wanted: &Member, what: &str) -> Option<Expr> {
        let (typed, wanted) = (if wanted.optional { typed } else { self.unwrap(typed, written)? }, &wanted.ty);
        // A number stands for a tensor only as the argument of an op.
        if typed.ty == Ty::Absent || wanted.takes(&typed.ty) && (*wanted != Ty::Tensor || typed.ty == Ty::Tensor) {
            return Some(typed.expr);
        }
        self.report
            .add(Code::TypeMismatch, written.span, format_args!("{what} must be {wanted}, but this is {}", typed.ty))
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

    fn block<'e>(&mut self, lets: impl Iterator<Item = &'e Let>, value: &ast::Expr, due: &[Member]) -> Option<Typed> {
        let lets = all(lets.map(|binding| self.bind(binding)));
        let (value, lets) = (self.result(value, due)?, lets?);
        Some(if lets.is_empty() {
            value
        } else {
            Typed { expr: Expr::Block { lets, value: Box::new(value.expr) }, ..value }
        })
    }

    /// A value that may be an absent optional.
    fn value(&mut self, expr: &ast::Expr) -> Option<Typed> {
        self.result(expr, &[])
    }

    /// The same where a tuple may be `due`, which is written as a list is.
    fn result(&mut self, expr: &ast::Expr, due: &[Member]) -> Option<Typed> {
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
            ExprKind::Index(parts) => self.index(&parts[0], &[Subscript::At(parts[1].clone())]),
            ExprKind::Slice(base, subscripts) => self.index(base, subscripts),
            ExprKind::Closure(..) => {
                let draft = self.report.add(Code::Unsupported, expr.span, "only `map` takes a closure");
                draft.help("write it as in `tensors.map(|x| x * 2)`").fail()
            }
            ExprKind::List(items) if !due.is_empty() => self.tuple(items, due, expr.span),
            ExprKind::List(items) => self.list(items),
            ExprKind::Block(lets, value) => self.scoped(&[], |this| this.block(lets.iter(), value, due)),
            ExprKind::If(parts) => self.conditional(parts, due),
            ExprKind::Match(arms) => self.arms(arms, due),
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

    /// Notes that of this operand, a name or a part of a named list, only the shape was read after all.
    fn only_shape(&mut self, operand: &Expr, written: &ast::Expr) {
        match (operand, &written.kind) {
            (Expr::Builtin { builtin, args }, ExprKind::Index(parts)) if builtin.name == "item" => {
                self.only_shape(&args[0], &parts[0]);
            }
            (Expr::Builtin { builtin, args }, ExprKind::Slice(list, _)) if builtin.name == "slice" => {
                self.only_shape(&args[0], list);
            }
            _ if let Some(at) = self.reads.iter().rev().take(8).position(|read| read.1 == written.span) => {
                self.reads.remove(self.reads.len() - 1 - at);
            }
            _ => {}
        }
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

    fn conditional(&mut self, [test, then, otherwise]: &[ast::Expr; 3], due: &[Member]) -> Option<Typed> {
        let condition = self.condition(test);
        let first = self.scoped(&test.present_if(true), |this| this.result(then, due));
        let second = self.scoped(&test.present_if(false), |this| this.result(otherwise, due));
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

    fn arms(&mut self, arms: &ast::Match, due: &[Member]) -> Option<Typed> {
        let subject = self.present(&arms.subject)?;
        let domain = match &subject.ty {
            Ty::Str(choices) => Domain::Choices(choices),
            Ty::Bool => Domain::Bool,
            Ty::Int => Domain::Ints,
            Ty::DType => Domain::DTypes,
            other => return self.mismatch(arms.subject.span, "a `str`, `bool`, `int` or `DataType`", other).fail(),
        };
        check_arms(arms, &domain, self.report)?;
        self.result(&arms.chain, due)
    }
}

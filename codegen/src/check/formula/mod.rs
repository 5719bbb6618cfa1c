//! Formulas: from expressions to a typed graph of primitives.

pub mod call;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::numeric::Branch;
use super::rule::Catalog;
use super::scope::{CONSTANTS, Domain, Scope, check_arms, choice};
use crate::diagnostic::{Code, Report, all};
use crate::formula::{Graph, Id, Level, Node, Primitive, Ty};
use crate::load::Text;
use crate::model::{Arg, DTypeClasses, Placement, Signature, Slot, TensorRole, Type};
use crate::parse::ast::{Expr, ExprKind, Let};
use crate::source::{Name, Span};

#[derive(Clone, Copy)]
enum Meaning {
    Value(Id),
    Constant(f64),
    /// `guarded` is false for an optional argument that may be absent here.
    Slot {
        slot: Slot,
        level: Level,
        ty: Ty,
        guarded: bool,
    },
}

/// Whether the op has rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rows {
    Declared,
    Undeclared,
}

/// What `uniform()` means.
#[derive(Clone, Copy)]
enum Draws {
    /// A new draw, after this many.
    Forward(u32),
    /// The forward formula's draw, if it has exactly one.
    Gradient(Option<u32>),
}

pub struct Lowering<'a> {
    pub graph: Graph,
    /// Each place where the data of an argument, output or gradient is read.
    pub reads: Vec<(Slot, Span)>,
    pub branches: Vec<Branch>,
    report: &'a Report,
    /// For the message about a call of an op.
    catalog: Option<&'a Catalog<'a>>,
    args: &'a [Arg],
    scope: Scope<Meaning>,
    rows: Rows,
    /// The `dtypes` key, while lowering a formula that also runs on integers.
    integers: Option<Span>,
    /// The optionals whose unguarded read has been reported.
    unguarded: HashSet<Slot>,
    reductions: HashSet<Id>,
    draws: Draws,
}

impl<'a> Lowering<'a> {
    /// Starts on a forward formula. `dtypes_key` is where `dtypes` was declared.
    pub fn new(
        args: &'a [Arg],
        dtypes: DTypeClasses,
        dtypes_key: Span,
        rows: Rows,
        catalog: Option<&'a Catalog<'a>>,
        report: &'a Report,
    ) -> Self {
        let mut scope = Scope::default();
        for (name, value) in CONSTANTS {
            scope.bind(name, Some(Meaning::Constant(value)));
        }
        for (index, arg) in args.iter().enumerate() {
            let level = match (arg.ty.is_tensor(), arg.placement) {
                (false, _) => Level::Scalar,
                (true, Placement::Row) => Level::Row,
                (true, _) => Level::Element,
            };
            let is_bool = match (arg.ty, arg.role) {
                (Type::Bool, _) | (Type::Tensor, TensorRole::Mask) => true,
                (Type::Tensor, TensorRole::Shared) => !dtypes.float && !dtypes.int,
                _ => false,
            };
            let ty = if is_bool { Ty::Bool } else { Ty::Number };
            scope.bind(&arg.name, Some(Meaning::Slot { slot: Slot::Arg(index), level, ty, guarded: !arg.optional }));
        }
        let integers = (dtypes.int || dtypes.bool).then_some(dtypes_key);
        Self {
            graph: Graph::default(),
            reads: Vec::new(),
            branches: Vec::new(),
            report,
            catalog,
            args,
            scope,
            rows,
            integers,
            unguarded: HashSet::new(),
            reductions: HashSet::new(),
            draws: Draws::Forward(0),
        }
    }

    /// Goes on to the gradients of the forward formula that has these outputs.
    pub fn enter_gradient(&mut self, graph: Graph, outputs: &[Id], signature: &Signature) {
        let draws = graph.reachable(outputs.iter().copied()).into_iter().filter_map(|id| match graph[id] {
            Node::Uniform(draw) => Some(draw),
            _ => None,
        });
        self.draws = Draws::Gradient(if let [only] = draws.collect::<Vec<_>>()[..] { Some(only) } else { None });
        (self.graph, self.integers) = (graph, None);
        for (name, slot) in super::scope::gradient_slots(signature) {
            if let Slot::Output(index) | Slot::OutputGrad(index) = slot {
                let least = if self.rows == Rows::Declared { Level::Row } else { Level::Element };
                let (level, ty) = (self.graph.level(outputs[index]).max(least), self.graph.ty(outputs[index]));
                self.scope.bind(&name, Some(Meaning::Slot { slot, level, ty, guarded: true }));
            }
        }
    }

    /// Binds a name for the rest of the current scope.
    pub fn bind(&mut self, binding: &Let) -> Option<Id> {
        let value = self.value(&binding.value);
        self.scope.bind(&binding.name.text, value.map(Meaning::Value));
        value
    }

    /// Runs `lower` in a scope of its own, in which the named optionals are known to be present.
    pub fn scoped<T>(&mut self, present: &[&str], lower: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.scope.mark();
        for name in present {
            if let Some(&Meaning::Slot { slot, level, ty, .. }) = self.scope.get(name) {
                self.scope.bind(name, Some(Meaning::Slot { slot, level, ty, guarded: true }));
            }
        }
        let result = lower(self);
        self.scope.rewind(mark);
        result
    }

    pub fn typed(&mut self, expr: &Expr, ty: Ty) -> Option<Id> {
        let id = self.value(expr)?;
        self.expect(id, ty, expr.span)
    }

    fn expect(&self, id: Id, ty: Ty, span: Span) -> Option<Id> {
        let (message, help) = match ty {
            _ if self.graph.ty(id) == ty => return Some(id),
            Ty::Number => ("a bool is used as a number", "choose the numbers, as in `if condition { 1 } else { 0 }`"),
            Ty::Bool => ("a number is used as a bool", "compare it, as in `x != 0`; list a bool tensor under `mask`"),
        };
        self.report.add(Code::TypeMismatch, span, message).help(help).fail()
    }

    pub fn value(&mut self, expr: &Expr) -> Option<Id> {
        match &expr.kind {
            ExprKind::Int(value) => self.integer(*value, expr.span),
            ExprKind::Float(value) => self.number(*value, expr.span),
            ExprKind::Bool(value) => Some(self.graph.intern(Node::Bool(*value))),
            ExprKind::Name(name) => self.name(name, expr.span),
            ExprKind::Operator(operator, operands) => self.operator(operator, operands),
            ExprKind::Call(call) => self.call(call),
            ExprKind::Block(lets, value) => self.scoped(&[], |this| {
                let bound = all(lets.iter().map(|binding| this.bind(binding)));
                bound.and(this.value(value))
            }),
            ExprKind::If(parts) => self.conditional(parts),
            ExprKind::Match(arms) => {
                let domain = match self.str_arg(&arms.subject) {
                    Some(arg) if self.is_guarded(&arms.subject) || arms.has_wildcard => {
                        Domain::Choices(&self.args[arg].choices)
                    }
                    _ => self
                        .value(&arms.subject)
                        .map(|id| if self.graph.ty(id) == Ty::Bool { Domain::Bool } else { Domain::Ints })?,
                };
                check_arms(arms, &domain, self.report)?;
                self.value(&arms.chain)
            }
            ExprKind::Str(_) => self.unsupported(expr.span, "a string", "compare it with a `str` argument"),
            ExprKind::Field(_, field) => self.unsupported(field.span, "a field", "`count()` is the length of a row"),
            ExprKind::Index(_) | ExprKind::Slice(_) => self.unsupported(
                expr.span,
                "indexing",
                "`pick(x, i)` reads from a row; for a slice, call `narrow` in an `invoke`",
            ),
            ExprKind::List(_) => self.unsupported(expr.span, "a list", "bind each output by name, with `let`"),
        }
    }

    fn unsupported<T>(&self, span: Span, what: &str, help: &str) -> Option<T> {
        self.report.add(Code::Unsupported, span, format_args!("a formula has no use for {what}")).help(help).fail()
    }

    fn integer(&mut self, value: i128, span: Span) -> Option<Id> {
        if value as f64 as i128 != value || value == i128::MAX {
            let draft = self.report.add(Code::Inexact, span, format_args!("f64 cannot hold {value} exactly"));
            return draft
                .help(format_args!("pass it as an `int` argument, or accept the rounding: `{value}.0`"))
                .fail();
        }
        Some(self.graph.number(value as f64))
    }

    fn number(&mut self, value: f64, span: Span) -> Option<Id> {
        if value.trunc() != value {
            self.needs_floats("a fraction", span)?;
        }
        Some(self.graph.number(value))
    }

    /// Reports the first float-only part of a formula that also runs on integers.
    fn needs_floats(&mut self, what: &str, span: Span) -> Option<()> {
        let Some(dtypes) = self.integers.take() else { return Some(()) };
        self.report
            .add(Code::Inexact, span, format_args!("{what} has no exact meaning on integers"))
            .also(dtypes, "the op takes more than floats")
            .help("declare `dtypes: float`, or do without it")
            .fail()
    }

    fn name(&mut self, name: &str, span: Span) -> Option<Id> {
        let (slot, level, ty, guarded) = match self.scope.resolve(name, span, self.report)? {
            Meaning::Value(id) => return Some(id),
            Meaning::Constant(value) => return self.number(value, span),
            Meaning::Slot { slot, level, ty, guarded } => (slot, level, ty, guarded),
        };
        if let Slot::Arg(arg) = slot
            && let ty @ (Type::Str | Type::Ints | Type::DType) = self.args[arg].ty
        {
            let help = match ty {
                Type::Str => {
                    format!("compare it, as in `{name} == \"{}\"`, or `match` on it", self.args[arg].choices[0])
                }
                _ => "a formula reads tensors, `int`, `float` and `bool`".to_owned(),
            };
            let message = format!("`{name}` is `{}`, not a number", ty.name());
            return self.report.add(Code::TypeMismatch, span, message).help(help).fail();
        }
        if !guarded {
            // One missing `unwrap_or` or stray `?` is one mistake.
            if !self.unguarded.insert(slot) {
                return None;
            }
            let fallback = if ty == Ty::Bool { "false" } else { "0" };
            return self
                .report
                .add(Code::UnguardedOptional, span, format_args!("`{name}` is optional, and is read with no fallback"))
                .help(format_args!("write `{name}.unwrap_or({fallback})`, or read it inside `if {name}.is_some()`"))
                .fail();
        }
        self.reads.push((slot, span));
        Some(self.graph.intern(Node::Read { slot, level, ty }))
    }

    /// The argument that this expression names, if it is just such a name.
    fn arg(&self, expr: &Expr) -> Option<usize> {
        match self.scope.get(expr.as_name()?)? {
            Meaning::Slot { slot: Slot::Arg(arg), .. } => Some(*arg),
            _ => None,
        }
    }

    fn str_arg(&self, expr: &Expr) -> Option<usize> {
        self.arg(expr).filter(|&arg| self.args[arg].ty == Type::Str)
    }

    fn is_guarded(&self, expr: &Expr) -> bool {
        !matches!(expr.as_name().and_then(|name| self.scope.get(name)), Some(Meaning::Slot { guarded: false, .. }))
    }

    fn operator(&mut self, operator: &Name, operands: &[Expr]) -> Option<Id> {
        let symbol = operator.text.as_str();
        if let ("==" | "!=", [left, right]) = (symbol, operands)
            && let Some(chosen) = self.chosen(left, right).or_else(|| self.chosen(right, left))
        {
            return Some(if symbol == "==" { chosen? } else { self.graph.apply(Primitive::Not, &[chosen?]) });
        }
        let primitive = Primitive::for_operator(symbol, operands.len())?;
        let first = self.value(&operands[0]);
        let present = match symbol {
            "&&" | "||" => operands[0].present_if(symbol == "&&"),
            _ => Vec::new(),
        };
        let second = operands.get(1).map(|second| self.scoped(&present, |this| this.value(second)));
        self.apply(primitive, &all([first].into_iter().chain(second))?, operands)
    }

    /// `attribute == "choice"`, if the operands have that form; the inner `None` is a mistake in them.
    fn chosen(&mut self, attribute: &Expr, literal: &Expr) -> Option<Option<Id>> {
        let ExprKind::Str(value) = &literal.kind else { return None };
        let Some(arg) = self.str_arg(attribute) else {
            let mismatch =
                || self.report.add(Code::TypeMismatch, literal.span, "only a `str` argument compares with a string");
            let _ = self.scope.resolve(attribute.as_name()?, attribute.span, self.report).map(|_| mismatch());
            return Some(None);
        };
        let choice = choice(value, literal.span, &self.args[arg].choices, self.report);
        Some(choice.map(|choice| self.graph.intern(Node::Chosen { arg, choice })))
    }

    fn conditional(&mut self, parts: &[Expr; 3]) -> Option<Id> {
        let [condition, then, otherwise] = parts;
        let operands = [
            self.typed(condition, Ty::Bool),
            self.scoped(&condition.present_if(true), |this| this.value(then)),
            self.scoped(&condition.present_if(false), |this| this.value(otherwise)),
        ];
        self.apply(Primitive::Select, &all(operands)?, parts)
    }

    /// Checks the operands' types. `written` has their source, for messages.
    fn apply(&mut self, primitive: Primitive, operands: &[Id], written: &[Expr]) -> Option<Id> {
        let mut generic = None;
        for ((&id, expr), ty) in operands.iter().zip(written).zip(primitive.info().operands) {
            self.expect(id, ty.unwrap_or_else(|| *generic.get_or_insert(self.graph.ty(id))), expr.span)?;
        }
        let id = self.graph.apply(primitive, operands);
        if let (Primitive::Select, [_, then, otherwise]) = (primitive, written) {
            self.branches.push(Branch { select: id, ways: [otherwise.span, then.span] });
        }
        Some(id)
    }
}

/// One of a primitive's `gradients` as a graph, in which `a` and `b` read
/// arguments 0 and 1, `out` reads output 0, and `g` its gradient.
pub fn gradient_template(text: &'static str) -> (Rc<Graph>, Id) {
    thread_local!(static CACHE: RefCell<HashMap<&'static str, (Rc<Graph>, Id)>> = RefCell::default());
    CACHE.with_borrow_mut(|cache| cache.entry(text).or_insert_with(|| lower_template(text)).clone())
}

fn lower_template(text: &str) -> (Rc<Graph>, Id) {
    let (report, floats) = (Report::default(), DTypeClasses::FLOAT);
    let mut lowering = Lowering::new(&[], floats, Span::default(), Rows::Undeclared, None, &report);
    for (name, slot) in [("a", Slot::Arg(0)), ("b", Slot::Arg(1)), ("out", Slot::Output(0)), ("g", Slot::OutputGrad(0))]
    {
        let read = lowering.graph.intern(Node::Read { slot, level: Level::Element, ty: Ty::Number });
        lowering.scope.bind(name, Some(Meaning::Value(read)));
    }
    let root = crate::parse::expr::expression(&Text::detached(text), &report).and_then(|expr| lowering.value(&expr));
    (Rc::new(lowering.graph), root.expect("the table of primitives holds only valid formulas"))
}

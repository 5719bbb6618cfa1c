//! Formulas: from expressions to a typed graph of primitives.

mod axes;
pub mod call;
mod cuts;
mod inline;
mod optional;
pub mod template;
mod visible;

use std::collections::HashSet;

use super::Catalog;
use super::numeric::Branch;
use super::scope::{CONSTANTS, Domain, Scope, check_arms, choice};
use crate::diagnostic::{Code, Report, all};
use crate::ir::{AxisSet, Graph, Id, Node, Primitive, Ty};
use crate::model::{Arg, Condition, DTypeClasses, Formula, REST, Signature, Slot, Type};
use crate::parse::ast::{Expr, ExprKind, Let};
use crate::source::{Name, Span};

#[derive(Clone)]
enum Meaning {
    Value(Id),
    /// The results of an op that has several.
    Tuple(Vec<Id>),
    /// An optional output, which is there only where `present` holds.
    Optional {
        value: Id,
        present: Id,
    },
    Constant(f64),
    /// The node that reads it. `guarded` is false for an optional argument that may be absent here.
    Slot {
        read: Node,
        guarded: bool,
    },
}

/// What `uniform()` means.
#[derive(Clone, Copy, PartialEq)]
enum Draws {
    /// A new draw, after this many.
    Forward(u32),
    /// The forward formula's draw, if it has exactly one.
    Gradient(Option<Id>),
}

/// The op whose formula is being lowered.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub name: &'a str,
    pub signature: &'a Signature,
    pub axis_spans: &'a [Span],
    pub catalog: Option<&'a Catalog<'a>>,
}

pub struct Lowering<'a> {
    pub graph: Graph,
    /// Each place where the data of an argument, output or gradient is read.
    pub reads: Vec<(Slot, Span)>,
    pub branches: Vec<Branch>,
    pub conditions: Vec<Condition>,
    /// The `if` of each optional output, and its condition once that has been lowered.
    optionals: Vec<(Span, Option<Id>)>,
    report: &'a Report,
    op: Context<'a>,
    args: &'a [Arg],
    scope: Scope<Meaning>,
    /// Also set once it has been reported that there are none.
    has_rows: bool,
    /// The `dtypes` key, while lowering a formula that also runs on integers.
    integers: Option<Span>,
    /// The optionals whose unguarded read has been reported.
    unguarded: HashSet<Slot>,
    reductions: HashSet<Id>,
    draws: Draws,
    /// The conditions on attributes under which the current expression is reached.
    assumed: Vec<Id>,
    /// How many values calls have added.
    inlined_values: usize,
    /// The mask, and where it is written.
    visible: Option<(Id, Span)>,
}

impl<'a> Lowering<'a> {
    /// Starts on a forward formula. `dtypes` come with the place where they were declared.
    pub fn new(
        op: Context<'a>,
        (dtypes, dtypes_key): (DTypeClasses, Span),
        has_rows: bool,
        report: &'a Report,
    ) -> Self {
        let (mut scope, mut graph) = (Scope::default(), Graph::default());
        for (name, value) in CONSTANTS {
            scope.bind(name, Some(Meaning::Constant(value)));
        }
        for (index, arg) in op.signature.args.iter().enumerate() {
            scope.bind(&arg.name, Some(Meaning::Slot { read: arg.node(index, dtypes), guarded: !arg.optional }));
        }
        for (axis, name) in op.signature.axes.iter().flatten().enumerate().filter(|(_, name)| *name != REST) {
            scope.bind(name, Some(Meaning::Value(graph.intern(Node::Position(AxisSet::of(axis))))));
        }
        Self {
            graph,
            reads: Vec::new(),
            branches: Vec::new(),
            conditions: Vec::new(),
            optionals: Vec::new(),
            report,
            op,
            args: &op.signature.args,
            scope,
            has_rows,
            integers: (dtypes.int || dtypes.bool).then_some(dtypes_key),
            unguarded: HashSet::new(),
            reductions: HashSet::new(),
            draws: Draws::Forward(0),
            assumed: Vec::new(),
            inlined_values: 0,
            visible: None,
        }
    }

    /// Goes on to the gradients of a forward formula, whose graph it takes over.
    pub fn enter_gradient(&mut self, forward: &mut Formula, signature: &Signature) {
        let mut draws = forward.graph.reachable(forward.outputs.iter().copied());
        draws.retain(|&id| matches!(forward.graph[id], Node::Uniform(..)));
        self.draws = Draws::Gradient(if let [only] = draws[..] { Some(only) } else { None });
        for (name, slot) in super::scope::gradient_slots(signature) {
            if let Some(read) = forward.node(slot) {
                self.scope.bind(&name, Some(Meaning::Slot { read, guarded: true }));
            }
        }
        self.visible = forward.visible.as_ref().map(|visible| (visible.holds, visible.span));
        // The positions along its axes have the same ids there, since both lowerings start with them.
        (self.graph, self.integers) = (std::mem::take(&mut forward.graph), None);
    }

    /// Binds a name for the rest of the current scope. The value of several results is the first.
    pub fn bind(&mut self, binding: &Let) -> Option<Id> {
        let (name, values) = (&binding.name, self.values(&binding.value));
        if let Some(axis) = self.op.signature.axis(&name.text) {
            let draft = self.report.add(
                Code::DuplicateName,
                name.span,
                format_args!("`{name}` names both an axis and a value"),
            );
            draft
                .also(self.op.axis_spans[axis], "the axis")
                .help("rename one of them: in a formula, an axis is the position along it");
            self.scope.bind(&name.text, None);
            return None;
        }
        let presence = self.presence(&binding.value);
        let meaning = |values: &Vec<Id>| match (&values[..], presence) {
            (&[value], Some(present)) => Meaning::Optional { value, present },
            (&[only], None) => Meaning::Value(only),
            _ => Meaning::Tuple(values.clone()),
        };
        self.scope.bind(&name.text, values.as_ref().map(meaning));
        Some(values?[0])
    }

    /// Runs `lower` in a scope of its own, in which the named optionals are known to be present.
    pub fn scoped<T>(&mut self, present: &[&str], lower: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.scope.mark();
        for name in present {
            if let Some(Meaning::Slot { read, .. }) = self.scope.get(name) {
                self.scope.bind(name, Some(Meaning::Slot { read: read.clone(), guarded: true }));
            }
        }
        let result = lower(self);
        self.scope.rewind(mark);
        result
    }

    /// A value of this type. Where a number is asked for, a whole one is converted.
    pub fn typed(&mut self, expr: &Expr, ty: Ty) -> Option<Id> {
        let id = self.like(expr, ty)?;
        if ty == Ty::Number { self.exact_float(id, expr.span) } else { Some(id) }
    }

    /// A bool if `ty` is one, and otherwise a number, whole or not.
    fn like(&mut self, expr: &Expr, ty: Ty) -> Option<Id> {
        let id = self.value(expr)?;
        self.expect(id, ty, expr.span)
    }

    fn exact_float(&mut self, id: Id, span: Span) -> Option<Id> {
        match self.graph[id] {
            Node::Whole(value) => self.integer_as_float(value.into(), span),
            _ => Some(self.graph.as_float(id)),
        }
    }

    fn expect(&self, id: Id, ty: Ty, span: Span) -> Option<Id> {
        let (message, help) = match ty {
            _ if (self.graph.ty(id) == Ty::Bool) == (ty == Ty::Bool) => return Some(id),
            Ty::Number | Ty::Whole => {
                ("a bool is used as a number", "choose the numbers, as in `if condition { 1 } else { 0 }`")
            }
            Ty::Bool => ("a number is used as a bool", "compare it, as in `x != 0`; list a bool tensor under `mask`"),
        };
        self.report.add(Code::TypeMismatch, span, message).help(help).fail()
    }

    /// One value, or the several of a call.
    fn values(&mut self, expr: &Expr) -> Option<Vec<Id>> {
        match &expr.kind {
            ExprKind::Call(call) => self.call(call),
            _ => self.value(expr).map(|id| vec![id]),
        }
    }

    pub fn value(&mut self, expr: &Expr) -> Option<Id> {
        match &expr.kind {
            ExprKind::Int(value) if let Ok(whole) = i64::try_from(*value) => Some(self.graph.whole(whole)),
            ExprKind::Int(value) => self.integer_as_float(*value, expr.span),
            ExprKind::Float(value) => self.number(*value, expr.span),
            ExprKind::Bool(value) => Some(self.graph.intern(Node::Bool(*value))),
            ExprKind::Name(name) => self.name(name, expr.span),
            ExprKind::Operator(operator, operands) => self.operator(operator, operands),
            ExprKind::Call(call) => match self.call(call)?[..] {
                [only] => Some(only),
                _ => self.several_results(expr.span),
            },
            ExprKind::Block(lets, value) => self.scoped(&[], |this| {
                let bound = all(lets.iter().map(|binding| this.bind(binding)));
                bound.and(this.value(value))
            }),
            ExprKind::If(parts) if let Some(at) = self.optionals.iter().position(|it| it.0 == expr.span) => {
                self.optional_output(at, parts)
            }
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
            ExprKind::Field(_, field) if self.has_axes() => {
                self.unsupported(field.span, "a field", "`count(t)` is the size of an axis")
            }
            ExprKind::Field(_, field) => self.unsupported(field.span, "a field", "`count()` is the length of a row"),
            ExprKind::Index(parts) if let Some(result) = self.result_of_call(parts) => result,
            ExprKind::Index(_) | ExprKind::Slice(..) => self.unsupported(
                expr.span,
                "indexing",
                "with `axes`, `x.at(t = s)` reads at any position; `pick(x, i)` reads from a row",
            ),
            ExprKind::Closure(..) => self.unsupported(expr.span, "a closure", "it works on every element as it is"),
            ExprKind::List(_) => self.unsupported(expr.span, "a list", "bind each output by name, with `let`"),
        }
    }

    /// `results.0`, if the operands have that form; the inner `None` is a mistake in them.
    fn result_of_call(&mut self, [results, position]: &[Expr; 2]) -> Option<Option<Id>> {
        let ExprKind::Int(at) = position.kind else { return None };
        let values = match &results.kind {
            ExprKind::Name(name) => match self.scope.resolve(name, results.span, self.report) {
                Some(Meaning::Tuple(values)) => Some(values),
                Some(_) => return None,
                None => None,
            },
            ExprKind::Call(call) => self.call(call),
            _ => return None,
        };
        let Some(values) = values else { return Some(None) };
        let missing = || {
            self.report
                .add(Code::Arity, position.span, format_args!("there is no result {at} among {}", values.len()))
                .fail()
        };
        (values.len() > 1).then(|| usize::try_from(at).ok().and_then(|at| values.get(at).copied()).or_else(missing))
    }

    fn several_results<T>(&self, span: Span) -> Option<T> {
        let draft = self.report.add(Code::TypeMismatch, span, "this is several results, where one value is needed");
        draft.help("take them apart, as in `let (first, second) = f(x);`").fail()
    }

    fn has_axes(&self) -> bool {
        self.op.signature.axes.is_some()
    }

    fn unsupported<T>(&self, span: Span, what: &str, help: &str) -> Option<T> {
        self.report.add(Code::Unsupported, span, format_args!("a formula has no use for {what}")).help(help).fail()
    }

    fn integer_as_float(&mut self, value: i128, span: Span) -> Option<Id> {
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
        if name == REST {
            return self.unsupported(span, "`..` as a value", "it has no position; reduce it, or take `count(..)`");
        }
        if !self.scope.binds(name) && self.op.signature.outputs.iter().any(|output| output.name == name) {
            let draft = self.report.add(Code::UnknownName, span, format_args!("the output `{name}` has no value here"));
            return draft.help("bind it first, with `let`; a recurrence on itself is a `scan(a, b, t)`").fail();
        }
        let (read, guarded) = match self.scope.resolve(name, span, self.report)? {
            Meaning::Value(id) => return Some(id),
            Meaning::Tuple(_) => return self.several_results(span),
            Meaning::Optional { value, present } => return self.known_present(name, present, span).map(|()| value),
            Meaning::Constant(value) => return self.number(value, span),
            Meaning::Slot { read, guarded } => (read, guarded),
        };
        let (slot, id) = (read.slot()?, self.graph.intern(read));
        if let Slot::Arg(arg) = slot
            && let ty @ (Type::Str | Type::Ints | Type::Floats | Type::DType) = self.args[arg].ty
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
            let fallback = if self.graph.ty(id) == Ty::Bool { "false" } else { "0" };
            return self
                .report
                .add(Code::UnguardedOptional, span, format_args!("`{name}` is optional, and is read with no fallback"))
                .help(format_args!("write `{name}.unwrap_or({fallback})`, or read it inside `if {name}.is_some()`"))
                .fail();
        }
        self.reads.push((slot, span));
        Some(id)
    }

    /// The argument that this expression names, if it is just such a name.
    fn arg(&self, expr: &Expr) -> Option<usize> {
        match self.scope.get(expr.as_name()?)? {
            Meaning::Slot { read, .. } if let Some(Slot::Arg(arg)) = read.slot() => Some(arg),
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
        let test = self.typed(condition, Ty::Bool);
        let operands = [test, self.branch(condition, test, true, then), self.branch(condition, test, false, otherwise)];
        self.apply(Primitive::Select, &all(operands)?, parts)
    }

    /// The value of `expr`, which is reached only where `test`, the lowered `condition`, is `holds`.
    fn branch(&mut self, condition: &Expr, test: Option<Id>, holds: bool, expr: &Expr) -> Option<Id> {
        let known = test.filter(|&test| self.graph.is_scalar(test));
        let known = known.map(|test| if holds { test } else { self.graph.build(Primitive::Not, &[test]) });
        self.assumed.extend(known);
        let value = self.scoped(&condition.present_if(holds), |this| this.value(expr));
        self.assumed.truncate(self.assumed.len() - usize::from(known.is_some()));
        value
    }

    /// Checks the operands' types. `written` has their source, for messages.
    fn apply(&mut self, primitive: Primitive, operands: &[Id], written: &[Expr]) -> Option<Id> {
        let mut generic = None;
        for ((&id, expr), ty) in operands.iter().zip(written).zip(primitive.info().operands) {
            self.expect(id, ty.unwrap_or_else(|| *generic.get_or_insert(self.graph.ty(id))), expr.span)?;
        }
        if primitive == Primitive::Floor
            && let Some(quotient) = self.whole_quotient(operands[0])
        {
            return Some(quotient);
        }
        let id = self.graph.apply(primitive, operands);
        for ((&operand, converted), expr) in operands.iter().zip(self.graph[id].operands().to_vec()).zip(written) {
            if operand != converted {
                self.exact_float(operand, expr.span)?;
            }
        }
        if let (Primitive::Select, [_, then, otherwise]) = (primitive, written) {
            self.branches.push(Branch { select: id, ways: [otherwise.span, then.span] });
        }
        Some(id)
    }

    /// `floor(a / b)`, exactly, if the value is the quotient of two whole numbers.
    fn whole_quotient(&mut self, value: Id) -> Option<Id> {
        let Node::Apply(Primitive::Div, operands) = self.graph[value].clone() else { return None };
        let mut whole = |id: Id| match self.graph.as_number(id) {
            Some(literal) => (literal as i64 as f64 == literal).then(|| self.graph.whole(literal as i64)),
            None => Some(self.graph.before_conversion(id)).filter(|&id| self.graph.ty(id) == Ty::Whole),
        };
        let operands = [whole(operands[0])?, whole(operands[1])?];
        let exact = self.graph.apply(Primitive::FloorDiv, &operands);
        if self.integers.is_none() {
            return Some(exact);
        }
        // A call on integers divides as they do, and is one in which a half is nothing.
        let [zero, one, two] = [0.0, 1.0, 2.0].map(|number| self.graph.number(number));
        let (half, truncated) =
            (self.graph.apply(Primitive::Div, &[one, two]), self.graph.apply(Primitive::ToWhole, &[value]));
        let on_integers = self.graph.apply(Primitive::Eq, &[half, zero]);
        Some(self.graph.apply(Primitive::Select, &[on_integers, truncated, exact]))
    }
}

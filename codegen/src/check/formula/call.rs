//! The functions of the formula language: the primitives, and those that are lowered to several nodes.

use super::{Draws, Lowering};
use crate::diagnostic::{Code, all, count};
use crate::ir::{AxisSet, Id, Level, Node, Primitive, Reduction, Row, Ty};
use crate::limits;
use crate::model::rule::Callee;
use crate::parse::ast::{Call, Expr, ExprKind};
use crate::source::{Name, Span};

/// The functions that are not primitives: name, parameters, and whether they work along a row.
const DERIVED: &[(&str, &[&str], bool)] = &[
    ("sum", &["x"], true),
    ("mean", &["x"], true),
    ("max", &["x"], true),
    ("min", &["x"], true),
    ("any", &["condition"], true),
    ("all", &["condition"], true),
    ("pick", &["x", "position"], true),
    ("count", &[], true),
    ("index", &[], true),
    ("uniform", &[], false),
    ("square", &["x"], false),
    ("unwrap_or", &["optional", "fallback"], false),
    ("is_some", &["optional"], false),
    ("is_none", &["optional"], false),
];

/// What other languages call a function, or how to do without it.
const ELSEWHERE: &[(&str, &str)] = &[
    ("ln", "write `log(x)`"),
    ("powf", "write `pow(x, y)`"),
    ("powi", "write `pow(x, y)`"),
    ("signum", "write `sign(x)`"),
    ("size", "`count()` is the length of a row, and with `axes`, `count(t)` is the size of an axis"),
];

/// The functions that give way to an op of the same name in the caller's crate, which may be older than they are.
const LATER: &[&str] = &["at", "dot", "scan", "erfinv", "lgamma", "digamma", "polygamma"];

/// Whether a call of this name means a built-in function, whatever ops there are.
pub fn hides_ops(name: &str) -> bool {
    functions().any(|function| function == name) && !LATER.contains(&name)
}

/// Every built-in function.
pub fn functions() -> impl Iterator<Item = &'static str> {
    let primitives = Primitive::callable().map(|primitive| primitive.info().name);
    primitives.chain(DERIVED.iter().map(|each| each.0)).chain(["at", "dot", "scan"])
}

impl Lowering<'_> {
    /// The results of a call, of which there is one unless it calls an op with more.
    pub(super) fn call(&mut self, call: &Call) -> Option<Vec<Id>> {
        let name = call.function.text.as_str();
        let is_standard = self.op.catalog.is_some_and(|catalog| catalog.standard.signature(name).is_some());
        let only = match name {
            _ if hides_ops(name) => self.built_in(call),
            _ if name.contains("::") => {
                let (callee, op) = self.op.catalog?.foreign(&call.function, self.report)?;
                return self.inline(call, callee, Some(op));
            }
            _ if self.is_local_op(name) => {
                let catalog = self.op.catalog?;
                // If a formula is not there, its mistake has been reported.
                let op = if catalog.formulas.contains(name) { Some(catalog.defined[name].get()?) } else { None };
                return self.inline(call, Callee::Local(name.to_owned()), op);
            }
            "at" => self.at(call, None),
            "dot" => self.dot(call),
            "scan" => self.scan(call),
            _ if LATER.contains(&name) => self.built_in(call),
            _ if is_standard => {
                let op = self.op.catalog?.standard.library().op(name);
                return self.inline(call, Callee::Standard(name.to_owned()), op);
            }
            _ => self.unknown_function(call),
        };
        Some(vec![only?])
    }

    fn is_local_op(&self, name: &str) -> bool {
        name != self.op.name && self.op.catalog.is_some_and(|catalog| catalog.local.contains_key(name))
    }

    fn built_in(&mut self, call: &Call) -> Option<Id> {
        let (function, args) = (&call.function, &call.args[..]);
        if let Some(primitive) = Primitive::callable().find(|primitive| primitive.info().name == function.text) {
            self.check_arity(call, &["x", "y", "z"][..primitive.info().operands.len()], false)?;
            let exact = if primitive.info().integer {
                Some(())
            } else {
                self.needs_floats(&format!("`{function}`"), function.span)
            };
            let operands = all(args.iter().map(|arg| self.value(arg)))?;
            return exact.and(self.apply(primitive, &operands, args));
        }
        let &(_, params, along_row) = DERIVED.iter().find(|derived| derived.0 == function.text)?;
        if self.has_axes() && (along_row || function.text == "uniform") {
            return self.along_axes(call, params);
        }
        self.check_arity(call, params, along_row)?;
        if along_row {
            self.needs_rows(function);
        }
        self.derived(function, args, AxisSet::ROW)
    }

    pub(super) fn needs_rows(&mut self, function: &Name) {
        if !std::mem::replace(&mut self.has_rows, true) {
            let message = format!("`{function}` works along a row, and the op has no `reduce`");
            let draft = self.report.add(Code::NoReduce, function.span, message);
            draft.help("say which dimensions make up a row, as in `reduce: -1` or `reduce: dim`");
        }
    }

    fn unknown_function(&mut self, call: &Call) -> Option<Id> {
        let (function, catalog) = (&call.function, self.op.catalog);
        if function.text == self.op.name {
            let draft = self.report.add(Code::Cycle, function.span, format_args!("`{function}` calls itself"));
            draft.help("a call in a formula is inlined, so write it out");
        } else if !catalog.is_some_and(|catalog| catalog.incomplete) {
            let mut draft =
                self.report.add(Code::UnknownFunction, function.span, format_args!("unknown function `{function}`"));
            if let Some((_, help)) = ELSEWHERE.iter().find(|known| known.0 == function.text) {
                draft = draft.help(help);
            }
            let ops =
                catalog.iter().flat_map(|catalog| catalog.formulas.iter().copied().chain(catalog.standard.names()));
            let known = functions().map(|name| -> &str { name }).chain(ops.filter(|&name| name != self.op.name));
            draft.suggest(&function.text, known).help("the manual lists the functions, in docs/definitions.md");
        }
        // A method's receiver may be an optional, which the intended method might have taken.
        all(call.args.iter().skip(usize::from(call.method)).map(|arg| self.value(arg))).and(None)
    }

    fn check_arity(&self, call: &Call, params: &[&str], along_row: bool) -> Option<()> {
        let (function, given) = (&call.function, call.args.len() + call.named.len());
        let usage = format!("write `{function}({})`", params.join(", "));
        if given == params.len() {
            let Some((name, _)) = call.named.first() else { return Some(()) };
            return self
                .report
                .add(Code::Arity, name.span, "a formula's functions take no named arguments")
                .help(usage)
                .fail();
        }
        let help = match function.text.as_str() {
            "max" | "min" if given == 2 => {
                format!("`{function}(x)` reduces a row; of two values, take `{function}imum(x, y)`")
            }
            _ if along_row && given > params.len() => {
                format!("{usage}: the op's `reduce` key names the dimensions, unless it has `axes`")
            }
            _ => usage,
        };
        let message = format!("`{function}` takes {}, not {given}", count(params.len(), "argument"));
        self.report.add(Code::Arity, function.span, message).help(help).fail()
    }

    /// Those that work along a row do so along `axes`.
    pub(super) fn derived(&mut self, function: &Name, args: &[Expr], axes: AxisSet) -> Option<Id> {
        let node = match (function.text.as_str(), args) {
            ("sum", [x]) => return self.reduce(Reduction::Sum, x, function, axes),
            ("max", [x]) => return self.reduce(Reduction::Max, x, function, axes),
            ("min", [x]) => return self.reduce(Reduction::Min, x, function, axes),
            ("mean", [x]) => {
                let (terms, row) = self.terms(x, Ty::Number, function, axes)?;
                let sum = self.reduced(Reduction::Sum, row, terms, function)?;
                Node::Apply(Primitive::Div, vec![sum, self.graph.divisor_of_mean(row)])
            }
            ("any", [condition]) => self.quantify(Reduction::Max, condition, function, axes)?,
            ("all", [condition]) => self.quantify(Reduction::Min, condition, function, axes)?,
            ("pick", [x, position]) => return self.pick(function, x, position),
            ("square", [x]) => Node::Apply(Primitive::Mul, vec![self.like(x, Ty::Number)?; 2]),
            ("is_some", [optional]) => Node::Present(self.optional(function, optional)?),
            ("is_none", [optional]) => {
                let present = Node::Present(self.optional(function, optional)?);
                Node::Apply(Primitive::Not, vec![self.graph.intern(present)])
            }
            ("unwrap_or", [Expr { kind: ExprKind::Call(read), .. }, fallback])
                if read.function.text == "at" && !self.is_local_op("at") =>
            {
                return self.at(read, Some(fallback));
            }
            ("unwrap_or", [optional, fallback]) => {
                let present = Node::Present(self.optional(function, optional)?);
                let read = self.scoped(&[optional.as_name()?], |this| this.value(optional))?;
                let fallback = self.typed(fallback, self.graph.ty(read))?;
                Node::Apply(Primitive::Select, vec![self.graph.intern(present), read, fallback])
            }
            ("count", _) => return Some(self.graph.count(axes)),
            ("index", _) => Node::Position(axes),
            _ => return self.uniform(function, axes),
        };
        Some(self.graph.intern(node))
    }

    fn reduce(&mut self, reduction: Reduction, terms: &Expr, function: &Name, axes: AxisSet) -> Option<Id> {
        let (terms, row) = self.terms(terms, Ty::Number, function, axes)?;
        self.reduced(reduction, row, terms, function)
    }

    /// What `function` is to reduce along `axes`.
    fn terms(&mut self, written: &Expr, ty: Ty, function: &Name, axes: AxisSet) -> Option<(Id, Row)> {
        let terms = self.like(written, ty)?;
        self.expect_axes(self.graph.axes(terms), axes, written.span, function)?;
        Some((terms, self.row(axes, self.graph.axes(terms), function)?))
    }

    pub(super) fn reduced(&mut self, reduction: Reduction, row: Row, terms: Id, function: &Name) -> Option<Id> {
        let terms = self.graph.visible_terms(reduction, row, terms);
        let id = self.graph.intern(Node::Reduce(reduction, row.axes, terms));
        self.count_reduction(id, function.span)
    }

    pub(super) fn count_reduction(&mut self, id: Id, span: Span) -> Option<Id> {
        if self.reductions.insert(id) && self.reductions.len() == limits::REDUCTIONS + 1 {
            let message = format!("more than {} reductions in one formula", limits::REDUCTIONS);
            return self
                .report
                .add(Code::Limit, span, message)
                .help("split the op, and join the parts with `invoke`")
                .fail();
        }
        Some(id)
    }

    /// On an empty row the largest value is -inf and the smallest +inf, so `any` is false and `all` true.
    fn quantify(&mut self, reduction: Reduction, condition: &Expr, function: &Name, axes: AxisSet) -> Option<Node> {
        let (holds, row) = self.terms(condition, Ty::Bool, function, axes)?;
        let (one, zero) = (self.graph.number(1.0), self.graph.number(0.0));
        let flags = self.graph.apply(Primitive::Select, &[holds, one, zero]);
        Some(Node::Apply(Primitive::Gt, vec![self.reduced(reduction, row, flags, function)?, zero]))
    }

    fn pick(&mut self, function: &Name, x: &Expr, position: &Expr) -> Option<Id> {
        let (value, at) = (self.like(x, Ty::Number), self.like(position, Ty::Number)?);
        if self.graph.level(at) == Level::Element {
            let draft = self.report.add(Code::TypeMismatch, position.span, "`pick` takes one position for each row");
            return draft.label("this has a value for each element").help("list the argument under `per_row`").fail();
        }
        let sides = [Node::Position(AxisSet::ROW), Node::InRange(AxisSet::ROW, at)].map(|node| self.graph.intern(node));
        let operands = [self.graph.apply(Primitive::Eq, &sides), value?, self.graph.whole(0)];
        let terms = self.graph.apply(Primitive::Select, &operands);
        let picked = self.graph.intern(Node::Reduce(Reduction::Sum, AxisSet::ROW, terms));
        self.count_reduction(picked, function.span)
    }

    pub(super) fn uniform(&mut self, function: &Name, axes: AxisSet) -> Option<Id> {
        match self.draws {
            Draws::Forward(drawn) => {
                self.draws = Draws::Forward(drawn + 1);
                self.needs_floats("`uniform`", function.span)?;
                Some(self.graph.intern(Node::Uniform(drawn, axes)))
            }
            Draws::Gradient(Some(draw)) if self.graph.axes(draw) == axes => Some(draw),
            Draws::Gradient(draw) => {
                let rest = if draw.is_some() { "whose draw has these axes" } else { "with exactly one draw" };
                let message = format!("in a gradient, `uniform()` needs a forward formula {rest}");
                let draft = self.report.add(Code::Unsupported, function.span, message);
                draft.help("use `backward: auto`, which repeats every draw").fail()
            }
        }
    }

    /// The optional argument that `function` is called on.
    fn optional(&mut self, function: &Name, expr: &Expr) -> Option<usize> {
        if let Some(arg) = self.arg(expr).filter(|&arg| self.args[arg].optional) {
            return Some(arg);
        }
        if let Some(name) = expr.as_name() {
            self.scope.resolve(name, expr.span, self.report)?;
        }
        self.report
            .add(Code::TypeMismatch, expr.span, format_args!("`{function}` takes an optional argument"))
            .label("this is always present")
            .help(if self.has_axes() && self.arg(expr).is_none() {
                "of an `at` that may be out of range, there is only `unwrap_or`, directly after it"
            } else {
                "declare the argument with a `?`, as in `Tensor? weight`"
            })
            .fail()
    }
}

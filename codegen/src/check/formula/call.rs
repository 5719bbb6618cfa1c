//! The functions of the formula language: the primitives, and those that are lowered to several nodes.

use super::{Draws, Lowering, Rows};
use crate::diagnostic::{Code, all, count};
use crate::formula::{Id, Level, Node, Primitive, Reduction, Ty};
use crate::limits;
use crate::parse::ast::{Call, Expr};
use crate::source::Name;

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
    ("relu", "write `maximum(x, 0)`"),
    ("silu", "write `x * sigmoid(x)`"),
    ("clamp", "write `minimum(maximum(x, low), high)`"),
    ("reciprocal", "write `1 / x`"),
];

/// Every function that a formula can call.
pub fn functions() -> impl Iterator<Item = &'static str> {
    Primitive::ALL.iter().map(|primitive| primitive.info().name).chain(DERIVED.iter().map(|each| each.0))
}

impl Lowering<'_> {
    pub(super) fn call(&mut self, call: &Call) -> Option<Id> {
        let (function, args) = (&call.function, &call.args[..]);
        let primitive = Primitive::ALL.iter().copied().find(|primitive| primitive.info().name == function.text);
        let (params, along_row) = match (primitive, DERIVED.iter().find(|derived| derived.0 == function.text)) {
            (Some(primitive), _) => (&["x", "y", "z"][..primitive.info().operands.len()], false),
            (None, Some(&(_, params, along_row))) => (params, along_row),
            (None, None) => return self.unknown_function(call),
        };
        self.check_arity(call, params, along_row)?;
        if along_row && std::mem::replace(&mut self.rows, Rows::Declared) == Rows::Undeclared {
            self.report
                .add(
                    Code::NoReduce,
                    function.span,
                    format_args!("`{function}` works along a row, and the op has no `reduce`"),
                )
                .help("say which dimensions make up a row, as in `reduce: -1` or `reduce: dim`");
        }
        let Some(primitive) = primitive else { return self.derived(function, args) };
        let exact = if primitive.info().integer {
            Some(())
        } else {
            self.needs_floats(&format!("`{function}`"), function.span)
        };
        let operands = all(args.iter().map(|arg| self.value(arg)))?;
        exact.and(self.apply(primitive, &operands, args))
    }

    fn unknown_function(&mut self, call: &Call) -> Option<Id> {
        let function = &call.function;
        let mut draft =
            self.report.add(Code::UnknownFunction, function.span, format_args!("unknown function `{function}`"));
        if let Some((_, help)) = ELSEWHERE.iter().find(|known| known.0 == function.text) {
            draft = draft.help(help);
        }
        if self.catalog.is_some_and(|catalog| catalog.knows(&function.text)) {
            draft = draft
                .help(format_args!("`{function}` is an op, and a formula calls only built-in functions; use `invoke`"));
        }
        draft.suggest(&function.text, functions()).help("the manual lists the functions, in docs/definitions.md");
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
            _ if along_row && given > params.len() => format!("{usage}: the op's `reduce` key names the dimensions"),
            _ => usage,
        };
        let message = format!("`{function}` takes {}, not {given}", count(params.len(), "argument"));
        self.report.add(Code::Arity, function.span, message).help(help).fail()
    }

    fn derived(&mut self, function: &Name, args: &[Expr]) -> Option<Id> {
        let node = match (function.text.as_str(), args) {
            ("sum", [x]) => Node::Reduce(Reduction::Sum, self.typed(x, Ty::Number)?),
            ("max", [x]) => Node::Reduce(Reduction::Max, self.typed(x, Ty::Number)?),
            ("min", [x]) => Node::Reduce(Reduction::Min, self.typed(x, Ty::Number)?),
            ("mean", [x]) => {
                let sum = Node::Reduce(Reduction::Sum, self.typed(x, Ty::Number)?);
                Node::Apply(Primitive::Div, vec![self.graph.intern(sum), self.graph.intern(Node::Count)])
            }
            ("any", [condition]) => self.quantify(Reduction::Max, condition)?,
            ("all", [condition]) => self.quantify(Reduction::Min, condition)?,
            ("pick", [x, position]) => self.pick(x, position)?,
            ("square", [x]) => Node::Apply(Primitive::Mul, vec![self.typed(x, Ty::Number)?; 2]),
            ("is_some", [optional]) => Node::Present(self.optional(function, optional)?),
            ("is_none", [optional]) => {
                let present = Node::Present(self.optional(function, optional)?);
                Node::Apply(Primitive::Not, vec![self.graph.intern(present)])
            }
            ("unwrap_or", [optional, fallback]) => {
                let present = Node::Present(self.optional(function, optional)?);
                let read = self.scoped(&[optional.as_name()?], |this| this.value(optional))?;
                let fallback = self.typed(fallback, self.graph.ty(read))?;
                Node::Apply(Primitive::Select, vec![self.graph.intern(present), read, fallback])
            }
            ("count", _) => Node::Count,
            ("index", _) => Node::Index,
            _ => self.uniform(function)?,
        };
        let id = self.graph.intern(node);
        let reduces = matches!(function.text.as_str(), "sum" | "mean" | "max" | "min" | "any" | "all" | "pick");
        if reduces && self.reductions.insert(id) && self.reductions.len() == limits::REDUCTIONS + 1 {
            let message = format!("more than {} reductions in one formula", limits::REDUCTIONS);
            return self
                .report
                .add(Code::Limit, function.span, message)
                .help("split the op, and join the parts with `invoke`")
                .fail();
        }
        Some(id)
    }

    /// On an empty row the largest value is -inf and the smallest +inf, so `any` is false and `all` true.
    fn quantify(&mut self, reduction: Reduction, condition: &Expr) -> Option<Node> {
        let (condition, one, zero) = (self.typed(condition, Ty::Bool)?, self.graph.number(1.0), self.graph.number(0.0));
        let flags = self.graph.apply(Primitive::Select, &[condition, one, zero]);
        Some(Node::Apply(Primitive::Gt, vec![self.graph.intern(Node::Reduce(reduction, flags)), zero]))
    }

    fn pick(&mut self, x: &Expr, position: &Expr) -> Option<Node> {
        let (value, at) = (self.typed(x, Ty::Number), self.typed(position, Ty::Number)?);
        if self.graph.level(at) == Level::Element {
            let draft = self.report.add(Code::TypeMismatch, position.span, "`pick` takes one position for each row");
            return draft.label("this has a value for each element").help("list the argument under `per_row`").fail();
        }
        let sides = [self.graph.intern(Node::Index), self.graph.intern(Node::InRow(at))];
        let operands = [self.graph.apply(Primitive::Eq, &sides), value?, self.graph.number(0.0)];
        Some(Node::Reduce(Reduction::Sum, self.graph.apply(Primitive::Select, &operands)))
    }

    fn uniform(&mut self, function: &Name) -> Option<Node> {
        match self.draws {
            Draws::Forward(drawn) => {
                self.draws = Draws::Forward(drawn + 1);
                self.needs_floats("`uniform`", function.span).map(|()| Node::Uniform(drawn))
            }
            Draws::Gradient(Some(draw)) => Some(Node::Uniform(draw)),
            Draws::Gradient(None) => {
                let message = "in a gradient, `uniform()` needs a forward formula with exactly one draw";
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
            .help("declare the argument with a `?`, as in `Tensor? weight`")
            .fail()
    }
}

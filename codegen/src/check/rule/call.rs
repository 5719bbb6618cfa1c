//! Calls of ops in a rule.

use super::builtin::{methods, refusal, with_syntax};
use super::{Checker, Member, Ty, Typed};
use crate::check::scope::{choice, find_axis};
use crate::diagnostic::{Code, Draft, Report, all, count, list};
use crate::model::rule::{Builtin, Callee, Expr, Kind, Syntax};
use crate::model::{Arg, Literal, Signature};
use crate::parse::ast::{self, ExprKind};
use crate::source::{Name, Span};

/// An op that is being called, and the place of the call.
pub struct Target<'a> {
    pub name: &'a Name,
    pub callee: Callee,
    pub signature: &'a Signature,
    pub defined: Option<Span>,
}

impl Target<'_> {
    pub fn describe<'r>(&self, draft: Draft<'r>) -> Draft<'r> {
        let draft = draft.help(format_args!("the signature is `{}{}`", self.name, self.signature));
        match self.defined {
            Some(span) => draft.also(span, "defined here"),
            None => draft,
        }
    }

    /// For each parameter, which of the arguments it gets, counting the positional ones first.
    pub fn match_arguments(
        &self,
        positional: &[ast::Expr],
        named: &[(Name, ast::Expr)],
        may_be_left_out: impl Fn(usize) -> bool,
        report: &Report,
    ) -> Option<Vec<Option<usize>>> {
        let (op, params) = (self.name, &self.signature.args);
        if let Some(extra) = positional.get(params.len()) {
            let at_most = if params.iter().all(Arg::is_required) { "" } else { "at most " };
            let message =
                format!("`{op}` takes {at_most}{}, not {}", count(params.len(), "argument"), positional.len());
            return self.describe(report.add(Code::Arity, extra.span, message)).fail();
        }
        let mut given: Vec<_> = (0..params.len()).map(|at| (at < positional.len()).then_some(at)).collect();
        for (number, (name, _)) in named.iter().enumerate() {
            let Some(at) = params.iter().position(|param| param.name == name.text) else {
                let draft =
                    report.add(Code::UnknownArgument, name.span, format_args!("`{op}` has no argument `{name}`"));
                return self.describe(draft.suggest(&name.text, params.iter().map(|param| &param.name))).fail();
            };
            if let Some(first) = given[at].replace(positional.len() + number) {
                let first = positional.get(first).unwrap_or_else(|| &named[first - positional.len()].1);
                let draft = report.add(Code::Arity, name.span, format_args!("`{name}` is given twice"));
                return self.describe(draft.also(first.span, "first given here")).fail();
            }
        }
        let missing =
            (0..params.len()).filter(|&at| params[at].is_required() && given[at].is_none() && !may_be_left_out(at));
        let missing: Vec<_> = missing.map(|at| &params[at].name).collect();
        if missing.is_empty() {
            return Some(given);
        }
        let message = format!("this call of `{op}` lacks {}", list(missing, "and"));
        self.describe(report.add(Code::Arity, op.span, message)).fail()
    }
}

impl<'a> Checker<'a> {
    pub(super) fn call(&mut self, call: &ast::Call) -> Option<Typed> {
        let function = &call.function;
        if call.method && function.text == "unwrap_or" {
            return self.unwrap_or(call);
        }
        if let ("map", [list, ast::Expr { kind: ExprKind::Closure(names, body), .. }], []) =
            (function.text.as_str(), &call.args[..], &call.named[..])
        {
            return self.map(list, names, body);
        }
        if let (Some(axes), "count", [axis]) = (&self.axes, function.text.as_str(), &call.args[..])
            && axis.as_name().is_some_and(|name| self.scope.get(name).is_none())
        {
            return Some(Typed::new(Expr::Count(find_axis(axes, axis, self.report)?), Ty::Int));
        }
        let operands =
            all(call.args.iter().chain(call.named.iter().map(|(_, value)| value)).map(|arg| self.value(arg)));
        if let Some(builtin) = methods().find(|builtin| builtin.name == function.text)
            && self.means_builtin(builtin, call.method, operands.as_ref()?)
        {
            if call.args.len() != builtin.params.len() || !call.named.is_empty() {
                return self.wrong_arity(call, builtin.params.len());
            }
            return self.builtin(builtin, operands?, &call.args);
        }
        let target = self.target(function, false, call.method);
        self.pass(&target?, operands?, &call.args, &call.named)
    }

    /// `n.sqrt()` and `sqrt(n)` are the builtin, but `x.sqrt()` on a tensor is the op.
    fn means_builtin(&self, builtin: &Builtin, as_method: bool, operands: &[Typed]) -> bool {
        let suits = operands.first().is_some_and(|first| refusal(builtin.params[0], &first.ty).is_none());
        let op = self.catalog.and_then(|catalog| catalog.signature(builtin.name));
        if builtin.syntax == Syntax::LaterMethod {
            let needs_tensor = |op: &Signature| op.args.first().is_some_and(|first| first.ty.is_tensor());
            let has_tensor = operands.iter().any(|operand| operand.ty.holds_tensors());
            return op.map_or(suits || !has_tensor, |op| suits && !has_tensor && op.is_none_or(needs_tensor));
        }
        (as_method && (suits || op.is_none())) || (suits && (builtin.params[0] == Kind::Number || op.is_none()))
    }

    /// An operator always means the standard op, whatever the library defines.
    pub(super) fn call_for_operator(
        &mut self,
        op: &Name,
        operands: Vec<Typed>,
        written: &[ast::Expr],
    ) -> Option<Typed> {
        let target = self.target(op, true, false)?;
        self.pass(&target, operands, written, &[])
    }

    fn target<'n>(&mut self, name: &'n Name, prefer_standard: bool, method: bool) -> Option<Target<'n>>
    where
        'a: 'n,
    {
        if let Some(catalog) = self.catalog.filter(|_| name.text.contains("::")) {
            let (callee, op) = catalog.foreign(name, self.report)?;
            return Some(Target { name, callee, signature: &op.signature, defined: None });
        }
        let standard = self.catalog.and_then(|catalog| catalog.standard.signature(&name.text));
        let local = self.catalog.and_then(|catalog| catalog.local.get(name.text.as_str()));
        match (local.filter(|_| !prefer_standard || standard.is_none()), standard) {
            (Some(&(signature, span)), _) => {
                self.local_calls.push(name.clone());
                Some(Target {
                    name,
                    callee: Callee::Local(name.text.clone()),
                    signature: signature?,
                    defined: Some(span),
                })
            }
            (None, Some(signature)) => {
                Some(Target { name, callee: Callee::Standard(name.text.clone()), signature, defined: None })
            }
            (None, None) => self.unknown(name, method),
        }
    }

    fn unknown<T>(&self, name: &Name, method: bool) -> Option<T> {
        let methods = methods().map(|builtin| builtin.name).chain(["unwrap_or", "map"]).filter(|_| method);
        let mut draft = match self.catalog {
            Some(catalog) if catalog.incomplete => return None,
            Some(catalog) if catalog.standard.is_private(&name.text) => {
                let draft =
                    self.report.add(Code::UnknownOp, name.span, format_args!("the standard op `{name}` is private"));
                return draft
                    .help("call a public op that uses it, as docs/ops.md shows, or define one of your own")
                    .fail();
            }
            Some(_) => self.report.add(Code::UnknownOp, name.span, format_args!("unknown op `{name}`")),
            None => {
                let message = format!("`{name}` is not available here: only shapes, dtypes and attributes are");
                self.report.add(Code::Unsupported, name.span, message)
            }
        };
        if with_syntax(Syntax::Field).any(|builtin| builtin.name == name.text) {
            draft = draft.help(format_args!("it is a field: write `x.{name}`, with no brackets"));
        }
        match name.text.as_str() {
            "map" => draft = draft.help("it takes a closure, as in `tensors.map(|x| x * 2)`"),
            "minimum" | "maximum" if self.catalog.is_none() => draft = draft.help("of numbers, take `min` or `max`"),
            _ => {}
        }
        let ops = self.catalog.iter().flat_map(|catalog| catalog.local.keys().copied().chain(catalog.standard.names()));
        draft.suggest(&name.text, ops.chain(methods.map(|name| -> &str { name }))).fail()
    }

    /// Matches the operands, first those of `positional` and then those of `named`, with the op's parameters.
    fn pass(
        &self,
        target: &Target,
        operands: Vec<Typed>,
        positional: &[ast::Expr],
        named: &[(Name, ast::Expr)],
    ) -> Option<Typed> {
        let (op, params) = (target.name, &target.signature.args);
        let written: Vec<&ast::Expr> = positional.iter().chain(named.iter().map(|(_, value)| value)).collect();
        let places = target.match_arguments(positional, named, |_| false, self.report)?;
        let given: Vec<_> =
            places.into_iter().map(|place| place.map(|at| (operands[at].clone(), written[at]))).collect();

        let tensors =
            || params.iter().zip(&given).filter(|(param, _)| param.ty.is_tensor()).filter_map(|pair| pair.1.as_ref());
        let is_number = |(operand, _): &(Typed, _)| operand.ty.is_number() || operand.ty == Ty::Operand;
        if let Some((operand, written)) = tensors().next().filter(|_| tensors().all(is_number)) {
            let help =
                format!("a number stands for a tensor only beside one, which gives it a dtype; `{op}` gets none");
            return self.mismatch(written.span, Ty::Tensor, &operand.ty).help(help).fail();
        }
        let args = params.iter().zip(given).map(|(param, given)| match given {
            Some((operand, written)) => self.argument(target, param, operand, written).map(Some),
            None => Some(None),
        });
        let call = Expr::Call { callee: target.callee.clone(), args: all(args)? };
        Some(Member::of_results(target.signature.visible_outputs()).typed(call))
    }

    fn argument(&self, target: &Target, param: &Arg, operand: Typed, written: &ast::Expr) -> Option<Expr> {
        let operand = if param.optional { operand } else { self.unwrap(operand, written)? };
        let wanted = Ty::of_arg(param);
        match (&operand.expr, &operand.ty) {
            (_, Ty::Absent) => {}
            (_, found) if !wanted.takes(found) => {
                let expected = format!("{wanted} for `{}`", param.name);
                return target.describe(self.mismatch(written.span, expected, found)).fail();
            }
            _ if param.choices.is_empty() => {}
            (_, Ty::Str(any)) if any.is_empty() => {
                let message = format!("this may be any text, which `{}` does not take", target.name);
                let help = format!("its choices are {}", list(&param.choices, "and"));
                return self.report.add(Code::UnknownChoice, written.span, message).help(help).fail();
            }
            (Expr::Literal(Literal::Str(value)), _) => drop(choice(value, written.span, &param.choices, self.report)?),
            (_, Ty::Str(values)) if let Some(value) = values.iter().find(|value| !param.choices.contains(value)) => {
                let message = format!("this may be \"{value}\", which `{}` does not take", target.name);
                let help = format!("its choices are {}", list(&param.choices, "and"));
                return self.report.add(Code::UnknownChoice, written.span, message).help(help).fail();
            }
            _ => {}
        }
        Some(operand.expr)
    }
}

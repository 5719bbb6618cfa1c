//! What formulas and rules share: nested scopes, named constants, and the check of a `match`.

use std::collections::{HashMap, HashSet};

use crate::diagnostic::{Code, Report, all, list};
use crate::ir::Axis;
use crate::model::{DType, Signature, Slot};
use crate::parse::ast::{Expr, ExprKind, Match};
use crate::source::Span;

pub const CONSTANTS: [(&str, f64); 4] =
    [("PI", std::f64::consts::PI), ("E", std::f64::consts::E), ("INFINITY", f64::INFINITY), ("NAN", f64::NAN)];

/// Names and their meanings. A name bound to `None` has a mistake that was reported.
pub struct Scope<T> {
    bindings: HashMap<String, Vec<Option<T>>>,
    order: Vec<String>,
    unknown: HashSet<String>,
}

impl<T> Default for Scope<T> {
    fn default() -> Self {
        Self { bindings: HashMap::new(), order: Vec::new(), unknown: HashSet::new() }
    }
}

impl<T: Clone> Scope<T> {
    pub fn bind(&mut self, name: &str, meaning: Option<T>) {
        self.bindings.entry(name.to_owned()).or_default().push(meaning);
        self.order.push(name.to_owned());
    }

    pub fn mark(&self) -> usize {
        self.order.len()
    }

    /// Forgets what was bound since `mark`.
    pub fn rewind(&mut self, mark: usize) {
        for name in self.order.drain(mark..) {
            self.bindings.get_mut(&name).and_then(Vec::pop);
        }
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.bindings.get(name)?.last()?.as_ref()
    }

    /// Whether the name is bound, if only to a mistake.
    pub fn binds(&self, name: &str) -> bool {
        self.bindings.get(name).is_some_and(|stack| !stack.is_empty())
    }

    /// Whether `test` holds for the name's meaning, or for one that it shadows.
    pub fn ever(&self, name: &str, test: impl Fn(&T) -> bool) -> bool {
        self.bindings.get(name).is_some_and(|stack| stack.iter().flatten().any(test))
    }

    /// Reports an unknown name at its first use only: the mistake may be in its declaration.
    pub fn resolve(&mut self, name: &str, span: Span, report: &Report) -> Option<T> {
        if let Some(meaning) = self.bindings.get(name).and_then(|stack| stack.last()) {
            return meaning.clone();
        }
        if self.unknown.insert(name.to_owned()) {
            let is_builtin = |name: &str| {
                matches!(name, "None" | "compute")
                    || DType::from_name(name).is_some()
                    || CONSTANTS.iter().any(|constant| constant.0 == name)
            };
            let candidates = self.order.iter().filter(|each| !is_builtin(each) || each.eq_ignore_ascii_case(name));
            let draft = report.add(Code::UnknownName, span, format_args!("unknown name `{name}`"));
            let near = if name.eq_ignore_ascii_case("inf") { draft.help("write `INFINITY`") } else { draft };
            near.suggest(name, candidates.filter(|each| !each.starts_with("__")));
        }
        None
    }
}

/// Everything that a gradient can name: arguments, outputs, and the gradients of the outputs.
pub fn gradient_slots(signature: &Signature) -> Vec<(String, Slot)> {
    let args = signature.args.iter().enumerate().map(|(index, arg)| (arg.name.clone(), Slot::Arg(index)));
    let outputs = || signature.outputs.iter().enumerate();
    let gradients = outputs().filter(|(_, output)| output.is_differentiable());
    args.chain(outputs().map(|(index, output)| (output.name.clone(), Slot::Output(index))))
        .chain(gradients.map(|(index, output)| (format!("{}_grad", output.name), Slot::OutputGrad(index))))
        .collect()
}

/// The position of a string among the choices of a `str`.
pub fn choice(value: &str, span: Span, choices: &[String], report: &Report) -> Option<usize> {
    choices.iter().position(|choice| choice == value).or_else(|| {
        let message = format!("\"{}\" is not one of the choices", value.escape_debug());
        report.add(Code::UnknownChoice, span, message).suggest(value, choices).fail()
    })
}

/// The axis that an expression names.
pub fn find_axis(axes: &[String], expr: &Expr, report: &Report) -> Option<Axis> {
    let Some(name) = expr.as_name() else {
        return report.add(Code::UnknownAxis, expr.span, "expected the name of an axis").suggest("", axes).fail();
    };
    axes.iter().position(|axis| axis == name).or_else(|| {
        report.add(Code::UnknownAxis, expr.span, format_args!("there is no axis `{name}`")).suggest(name, axes).fail()
    })
}

/// The values that the subject of a `match` can have.
pub enum Domain<'a> {
    /// With none, any text.
    Choices(&'a [String]),
    Bool,
    Ints,
    DTypes,
}

/// Checks that the arms cover the domain, each value once.
pub fn check_arms(arms: &Match, domain: &Domain, report: &Report) -> Option<()> {
    let spell = |pattern: &Expr| match (&pattern.kind, domain) {
        (ExprKind::Str(value), Domain::Choices([])) => Some(value.clone()),
        (ExprKind::Str(value), Domain::Choices(choices)) => {
            choice(value, pattern.span, choices, report).map(|_| value.clone())
        }
        (ExprKind::Bool(value), Domain::Bool) => Some(value.to_string()),
        (ExprKind::Int(value), Domain::Ints) => Some(value.to_string()),
        (ExprKind::Name(name), Domain::DTypes) if DType::from_name(name).is_some() => Some(name.clone()),
        _ => report
            .add(Code::TypeMismatch, pattern.span, "this pattern is not a value of the matched type")
            .also(arms.subject.span, "this is matched")
            .help("a pattern is a quoted choice, `true`, `false`, a whole number, a dtype or `_`")
            .fail(),
    };
    let spelt = all(arms.patterns.iter().map(spell))?;
    let mut seen = HashMap::new();
    for (value, pattern) in spelt.iter().zip(&arms.patterns) {
        if let Some(first) = seen.insert(value.as_str(), pattern.span) {
            let draft = report.add(Code::IncompleteMatch, pattern.span, format_args!("`{value}` is matched twice"));
            return draft.also(first, "first matched here").help("remove one arm").fail();
        }
    }
    let mut missing: Vec<&str> = match domain {
        Domain::Ints | Domain::Choices([]) => vec!["_"],
        Domain::Choices(choices) => choices.iter().map(String::as_str).collect(),
        Domain::Bool => vec!["true", "false"],
        // The arm of i64 takes the small integers that have none.
        Domain::DTypes => DType::ALL.into_iter().filter(|dtype| !dtype.is_small_integer()).map(DType::name).collect(),
    };
    missing.retain(|value| !seen.contains_key(value));
    if arms.has_wildcard || missing.is_empty() {
        return Some(());
    }
    let message = format!("this `match` has no arm for {}", list(missing, "and"));
    report.add(Code::IncompleteMatch, arms.subject.span, message).help("add the arm, or end with `_ => ...`").fail()
}

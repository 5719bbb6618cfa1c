//! Expressions as written. Formulas and rules share this syntax.

use std::collections::HashSet;

use crate::source::{Name, Span};

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    /// The height of this tree, which the parser bounds so that later phases may recurse.
    pub depth: usize,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Int(i128),
    Float(f64),
    Bool(bool),
    Str(String),
    Name(String),
    /// A prefix operator has one operand, and an infix operator two.
    Operator(Name, Vec<Expr>),
    Call(Call),
    Field(Box<Expr>, Name),
    /// `list[index]`, and `tuple.0`.
    Index(Box<[Expr; 2]>),
    /// `list[start..end]`, and `tensor[..., 0, start..end]`.
    Slice(Box<Expr>, Vec<Subscript>),
    /// `|item| body`, or `|item, position| body`.
    Closure(Vec<Name>, Box<Expr>),
    /// `[a, b]` or `(a, b)`.
    List(Vec<Expr>),
    Block(Vec<Let>, Box<Expr>),
    /// The condition and the two branches.
    If(Box<[Expr; 3]>),
    Match(Box<Match>),
}

#[derive(Clone, Debug)]
pub enum Subscript {
    At(Expr),
    /// An open start is 0, and an open end `i64::MAX`.
    Range([Expr; 2]),
    /// `...`: the dimensions that the others leave.
    Rest,
}

impl Subscript {
    pub fn positions(&self) -> &[Expr] {
        match self {
            Self::At(position) => std::slice::from_ref(position),
            Self::Range(ends) => ends,
            Self::Rest => &[],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    /// That of another library's op starts with the path, as in `lib::op`.
    pub function: Name,
    /// A method's receiver is the first.
    pub args: Vec<Expr>,
    /// The arguments written as `name = value`, which follow the others.
    pub named: Vec<(Name, Expr)>,
    pub method: bool,
}

#[derive(Clone, Debug)]
pub struct Match {
    pub subject: Expr,
    pub patterns: Vec<Expr>,
    pub has_wildcard: bool,
    /// The arms as a chain of `if`s, in which the last arm is the final `else`.
    pub chain: Expr,
}

#[derive(Clone, Debug)]
pub struct Let {
    pub name: Name,
    pub value: Expr,
}

/// A whole body: a block, whose `let`s may bind results by name, or a YAML map, read as one `let` for each key.
#[derive(Debug)]
pub struct Body {
    pub lets: Vec<Let>,
    pub tail: Option<Expr>,
    /// Written as a map, so every name has to be a result.
    pub is_map: bool,
    pub text: String,
}

impl Expr {
    pub fn new(kind: ExprKind, span: Span) -> Self {
        let mut expr = Self { kind, span, depth: 0 };
        expr.depth = 1 + expr.children().iter().map(|child| child.depth).max().unwrap_or(0);
        expr
    }

    fn children(&self) -> Vec<&Self> {
        match &self.kind {
            ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Bool(_) | ExprKind::Str(_) | ExprKind::Name(_) => vec![],
            ExprKind::Operator(_, items) | ExprKind::List(items) => items.iter().collect(),
            ExprKind::Call(call) => call.args.iter().chain(call.named.iter().map(|(_, value)| value)).collect(),
            ExprKind::Field(only, _) | ExprKind::Closure(_, only) => vec![only],
            ExprKind::Index(parts) => parts.iter().collect(),
            ExprKind::Slice(base, parts) => parts.iter().flat_map(Subscript::positions).chain([&**base]).collect(),
            ExprKind::If(parts) => parts.iter().collect(),
            ExprKind::Block(lets, value) => lets.iter().map(|each| &each.value).chain([&**value]).collect(),
            ExprKind::Match(arms) => vec![&arms.subject, &arms.chain],
        }
    }

    pub fn as_name(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Name(name) => Some(name),
            _ => None,
        }
    }

    /// Adds every name in value position, even one that an inner `let` binds.
    pub fn collect_names<'a>(&'a self, names: &mut HashSet<&'a str>) {
        names.extend(self.as_name());
        self.children().into_iter().for_each(|child| child.collect_names(names));
    }

    /// Adds the name of every function that it calls.
    pub fn collect_calls<'a>(&'a self, calls: &mut Vec<&'a Name>) {
        if let ExprKind::Call(call) = &self.kind {
            calls.push(&call.function);
        }
        self.children().into_iter().for_each(|child| child.collect_calls(calls));
    }

    /// The optionals that must be present if this condition has the value `outcome`.
    pub fn present_if(&self, outcome: bool) -> Vec<&str> {
        match &self.kind {
            ExprKind::Call(call) if call.function.text == if outcome { "is_some" } else { "is_none" } => {
                call.args.iter().filter_map(Self::as_name).collect()
            }
            ExprKind::Operator(operator, operands) => match (operator.text.as_str(), outcome) {
                ("!", _) => operands[0].present_if(!outcome),
                ("&&", true) | ("||", false) => operands.iter().flat_map(|each| each.present_if(outcome)).collect(),
                _ => vec![],
            },
            _ => vec![],
        }
    }
}

impl Body {
    /// The expression for one result, and the `let`s before it that it needs. The tail is the first result.
    pub fn result(&self, name: &str, is_first: bool) -> Option<(Vec<&Let>, &Expr)> {
        let (before, value) = match &self.tail {
            Some(tail) if is_first => (&self.lets[..], tail),
            _ => {
                let at = self.lets.iter().rposition(|each| each.name.text == name)?;
                (&self.lets[..at], &self.lets[at].value)
            }
        };
        let mut needed = HashSet::new();
        value.collect_names(&mut needed);
        let mut lets = Vec::new();
        for each in before.iter().rev() {
            if needed.remove(each.name.text.as_str()) {
                each.value.collect_names(&mut needed);
                lets.push(each);
            }
        }
        lets.reverse();
        Some((lets, value))
    }
}

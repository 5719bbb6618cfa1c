//! A graph as the text of a formula, which parses back to the same values.
//!
//! Two things have no spelling in the language. `terms(e, u).put(t = s)` adds each term along `u` in at `t = s`, and
//! `scan(a, b, t).before()` is the state before each step.

use std::collections::HashMap;

use crate::ir::{AxisSet, Graph, Id, Node, Primitive, Reduction, Ty};
use crate::model::{Signature, Slot};

/// A value used once is written in place, unless that would make its user longer than this.
const INLINE_WIDTH: usize = 60;

/// How tightly a piece of text binds.
const CONDITIONAL: u8 = 0;
const PREFIX: u8 = 6;
const ATOM: u8 = 7;

/// One `let` for each shared or long value, and then one for each named root.
pub fn print(graph: &Graph, signature: &Signature, roots: &[(String, Id)]) -> String {
    let nodes = graph.reachable(roots.iter().map(|root| root.1));
    let mut uses: HashMap<Id, usize> = HashMap::new();
    for &id in nodes.iter().flat_map(|&id| graph[id].operands()).chain(roots.iter().map(|root| &root.1)) {
        *uses.entry(id).or_default() += 1;
    }
    let is_taken = |name: &str| {
        let values = signature.args.iter().map(|arg| &arg.name).chain(signature.outputs.iter().map(|it| &it.name));
        values.chain(signature.axes.iter().flatten()).any(|taken| taken == name)
    };
    let mut names = (1..).map(|number| format!("t{number}")).filter(|name| !is_taken(name));
    let mut printer = Printer { graph, signature, texts: HashMap::new() };
    let mut lines = Vec::new();
    for id in nodes {
        let (mut text, mut strength) = printer.node(id);
        let is_shared = uses[&id] > 1
            && (!graph[graph.before_conversion(id)].operands().is_empty() || matches!(graph[id], Node::Uniform(..)));
        if (is_shared || text.len() > INLINE_WIDTH && roots.iter().all(|root| root.1 != id))
            && let Some(name) = names.next()
        {
            lines.push(format!("let {name} = {text};"));
            (text, strength) = (name, ATOM);
        }
        printer.texts.insert(id, (text, strength));
    }
    lines.extend(roots.iter().map(|(name, id)| format!("let {name} = {};", printer.texts[id].0)));
    lines.join("\n")
}

/// The name that a formula has for a slot.
pub fn slot_name(signature: &Signature, slot: Slot) -> String {
    match slot {
        Slot::Arg(index) => signature.args[index].name.clone(),
        Slot::Output(index) => signature.outputs[index].name.clone(),
        Slot::OutputGrad(index) => format!("{}_grad", signature.outputs[index].name),
    }
}

struct Printer<'a> {
    graph: &'a Graph,
    signature: &'a Signature,
    texts: HashMap<Id, (String, u8)>,
}

impl Printer<'_> {
    /// In brackets, unless it binds at least this tightly.
    fn operand(&self, id: Id, strength: u8) -> String {
        let (text, own) = &self.texts[&id];
        if *own < strength { format!("({text})") } else { text.clone() }
    }

    fn node(&self, id: Id) -> (String, u8) {
        let args = &self.signature.args;
        let atom = match self.graph[id] {
            Node::Number(bits) => return number(f64::from_bits(bits)),
            Node::Bool(value) => value.to_string(),
            Node::Whole(value) => return (value.to_string(), if value < 0 { PREFIX } else { ATOM }),
            Node::Read { slot: Slot::Arg(arg), ty, .. } | Node::Attribute { arg, ty } if args[arg].optional => {
                format!("{}.unwrap_or({})", args[arg].name, if ty == Ty::Bool { "false" } else { "0" })
            }
            Node::Read { slot, .. } => slot_name(self.signature, slot),
            Node::Attribute { arg, .. } => args[arg].name.clone(),
            Node::Present(arg) => format!("{}.is_some()", args[arg].name),
            Node::GradPresent(output) => format!("{}.is_some()", slot_name(self.signature, Slot::OutputGrad(output))),
            Node::Chosen { arg, choice } => {
                return (format!("{} == \"{}\"", args[arg].name, args[arg].choices[choice]), 3);
            }
            Node::Count(axes)
                if let [first, rest @ ..] = &self.signature.axis_names(axes)[..]
                    && !rest.is_empty() =>
            {
                return (rest.iter().fold(format!("count({first})"), |all, name| format!("{all} * count({name})")), 5);
            }
            Node::Count(axes) => self.call("count", None, axes),
            Node::Position(axes) if let [only] = self.signature.axis_names(axes)[..] => only.to_owned(),
            Node::Position(axes) => self.call("index", None, axes),
            Node::Uniform(_, axes) => self.call("uniform", None, axes),
            Node::InRange(..) | Node::Inlined(..) | Node::Apply(Primitive::Float | Primitive::ToWhole, _) => {
                return self.texts[&self.graph[id].operands()[0]].clone();
            }
            Node::Apply(Primitive::FloorDiv, ref operands) => {
                format!("floor({})", self.apply(Primitive::Div, operands).0)
            }
            Node::At(_, ref operands) => format!("{}.at({})", self.operand(operands[0], ATOM), self.subscripts(id)),
            Node::Scatter { over, ref operands, .. } => {
                format!("{}.put({})", self.call("terms", Some(operands[0]), over), self.subscripts(id))
            }
            Node::Reduce(reduction, axes, operand) => {
                let name = match reduction {
                    Reduction::Sum => "sum",
                    Reduction::Max => "max",
                    Reduction::Min => "min",
                };
                self.call(name, Some(operand), axes)
            }
            Node::Dot(over, ref operands) => self.call("dot", operands[..2].iter().copied(), over),
            Node::Scan(way, [factor, term, initial]) => {
                let mut text = self.call("scan", [factor, term], AxisSet::of(way.axis));
                let reverse = if way.reverse { ", reverse = true" } else { "" };
                text.insert_str(text.len() - 1, reverse);
                if self.graph.as_number(initial) != Some(0.0) {
                    text.insert_str(text.len() - 1, &format!(", initial = {}", self.operand(initial, CONDITIONAL)));
                }
                text + ".before()"
            }
            Node::Apply(primitive, ref operands) => return self.apply(primitive, operands),
        };
        (atom, ATOM)
    }

    /// A function of some values, and of named axes.
    fn call(&self, function: &str, values: impl IntoIterator<Item = Id>, axes: AxisSet) -> String {
        let values: Vec<String> = values.into_iter().map(|id| self.operand(id, CONDITIONAL)).collect();
        let args: Vec<&str> = values.iter().map(String::as_str).chain(self.signature.axis_names(axes)).collect();
        format!("{function}({})", args.join(", "))
    }

    fn subscripts(&self, id: Id) -> String {
        let subscript = |(axis, position)| {
            format!(
                "{} = {}",
                self.signature.axis_names(AxisSet::of(axis)).concat(),
                self.operand(position, CONDITIONAL)
            )
        };
        self.graph.subscripts(id).into_iter().map(subscript).collect::<Vec<_>>().join(", ")
    }

    fn apply(&self, primitive: Primitive, operands: &[Id]) -> (String, u8) {
        let whole = |id: Id| self.operand(id, CONDITIONAL);
        match (primitive.info().operator, operands) {
            (_, &[test, then, otherwise]) => match (&self.graph[test], &self.graph[then]) {
                (Node::Present(arg), read) if read.slot() == Some(Slot::Arg(*arg)) => {
                    (format!("{}.unwrap_or({})", self.signature.args[*arg].name, whole(otherwise)), ATOM)
                }
                _ if self.texts[&otherwise].1 == CONDITIONAL => (
                    format!("if {} {{ {} }} else {}", self.operand(test, 1), whole(then), whole(otherwise)),
                    CONDITIONAL,
                ),
                _ => (
                    format!("if {} {{ {} }} else {{ {} }}", self.operand(test, 1), whole(then), whole(otherwise)),
                    CONDITIONAL,
                ),
            },
            (Some(symbol), &[operand]) => (format!("{symbol}{}", self.operand(operand, ATOM)), PREFIX),
            (Some(symbol), &[left, right]) if let Some(strength) = crate::parse::expr::precedence(symbol) => {
                let chains = primitive.info().result == primitive.info().operands[0];
                let left = self.operand(left, if chains { strength } else { strength + 1 });
                (format!("{left} {symbol} {}", self.operand(right, strength + 1)), strength)
            }
            _ => {
                let operands: Vec<_> = operands.iter().copied().map(whole).collect();
                (format!("{}({})", primitive.info().name, operands.join(", ")), ATOM)
            }
        }
    }
}

fn number(value: f64) -> (String, u8) {
    let text = format!("{value:?}").replace("inf", "INFINITY").replace("NaN", "NAN");
    let strength = if text.starts_with('-') { PREFIX } else { ATOM };
    (text.strip_suffix(".0").unwrap_or(&text).to_owned(), strength)
}

//! Writes an op's rules out as formulas, as far as they keep to the op's own rows, so that the search can evaluate them.

mod call;
mod value;

use std::collections::HashMap;

use value::{Dims, Logic, Tensor, Value};

use super::point::LONGEST_RANDOM_ROW;
use crate::ir::{AxisSet, Graph, Id, Level, Node, Primitive as P, Reduction, Ty};
use crate::link::Linker;
use crate::model::rule::{Builtin, Expr, Kind};
use crate::model::{Condition, DType, Formula, Op, OutputDType, Placement, Slot, TensorRole, Type};

/// Calls of calls can multiply, so a rule is given up after this many parts, or at this depth.
const MAX_STEPS: usize = 20_000;
const MAX_DEPTH: usize = 128;

pub struct Inliner<'a> {
    pub graph: Graph,
    op: &'a Op,
    formula: &'a Formula,
    /// `None` where only requirements are followed, which call no ops.
    linker: Option<Linker<'a>>,
    /// The op's rows, if a call could name them.
    rows: Option<Dims>,
    steps: usize,
    depth: usize,
}

/// The names that one rule can see.
#[derive(Default)]
struct Frame<'a> {
    slots: HashMap<Slot, Value>,
    locals: Vec<(&'a str, Value)>,
    linker: Option<Linker<'a>>,
}

/// How much a rule is told of the op's tensors.
#[derive(Clone, Copy, PartialEq)]
enum Sight {
    Presence,
    Sizes,
    All,
}

impl<'a> Inliner<'a> {
    pub fn new(op: &'a Op, formula: &'a Formula, linker: Option<Linker<'a>>) -> Self {
        let rows = formula.reduce.as_ref().and_then(|reduce| call::rows(reduce, |arg| Some(Dims::Arg(arg))));
        Self { graph: formula.graph.clone(), op, formula, linker, rows, steps: 0, depth: 0 }
    }

    /// The value of the rule for an argument's gradient, unless it goes beyond what formulas can say.
    pub fn gradient(&mut self, rule: &'a Expr, arg: usize) -> Option<Id> {
        let Value::Tensor(Tensor { id, extent, dtype: Some(DType::F64) }) = *self.rule(rule, Sight::All).unwrapped()
        else {
            return None;
        };
        match (self.op.signature.args[arg].placement, extent) {
            (Placement::Row, Level::Element) => Some(self.graph.intern(Node::Reduce(Reduction::Sum, AxisSet::ROW, id))),
            (Placement::Row, _) | (_, Level::Element) => Some(id),
            _ => None,
        }
    }

    /// The size that a rule gives an axis, if it is arithmetic on attributes and other sizes.
    pub fn size(&mut self, rule: &'a Expr) -> Option<Id> {
        if let Value::Number { id, .. } = *self.rule(rule, Sight::Presence).unwrapped() { Some(id) } else { None }
    }

    /// The requirements, as far as attributes and the length of the row decide them.
    pub fn conditions(&mut self) -> Vec<Condition> {
        let op = self.op;
        let condition = |requirement: &'a crate::model::Requirement| {
            let [holds, _] = self.rule(&requirement.condition, Sight::Sizes).possibilities(&mut self.graph);
            Condition { holds, message: requirement.message.clone() }
        };
        op.requirements.iter().map(condition).collect()
    }

    /// A bool that fails only where a requirement is sure to.
    pub fn admissible(&mut self) -> Id {
        let of_callees =
            self.formula.conditions.iter().fold(self.graph.flag(true), |all, it| self.graph.and(all, it.holds));
        let [by_attributes, by_sizes] = [Sight::Presence, Sight::Sizes].map(|sight| {
            self.op.requirements.iter().fold(of_callees, |all, requirement| {
                let [may_hold, _] = self.rule(&requirement.condition, sight).possibilities(&mut self.graph);
                self.graph.and(all, may_hold)
            })
        });
        if by_sizes == by_attributes {
            return by_attributes;
        }
        // Short rows stand in for rows of any length, since the lengths that an op takes may be out of reach.
        let sides = [self.graph.count(AxisSet::ROW), self.graph.number(LONGEST_RANDOM_ROW as f64)];
        let is_short = self.graph.apply(P::Le, &sides);
        self.graph.apply(P::Select, &[is_short, by_attributes, by_sizes])
    }

    /// A bool that holds only where every requirement is sure to. A rule may lean on one, as a formula cannot: on the
    /// length of a row, or on a tensor being broadcast along it.
    pub fn surely_admissible(&mut self) -> Id {
        self.op.requirements.iter().fold(self.graph.flag(true), |all, requirement| {
            let [_, may_fail] = self.rule(&requirement.condition, Sight::Sizes).possibilities(&mut self.graph);
            let holds = self.graph.not(may_fail);
            self.graph.and(all, holds)
        })
    }

    fn rule(&mut self, rule: &'a Expr, sight: Sight) -> Value {
        let mut frame = Frame { linker: self.linker, ..Frame::default() };
        for index in 0..self.op.signature.args.len() {
            frame.slots.insert(Slot::Arg(index), self.argument(index, sight));
        }
        for (index, output) in self.op.signature.outputs.iter().enumerate() {
            let (axes, ty) = (self.formula.output_axes[index], self.formula.graph.ty(self.formula.outputs[index]));
            let extent = if axes.is_empty() { Level::Row } else { Level::Element };
            let dtype = if let OutputDType::Fixed(dtype) = output.dtype { call::class(dtype) } else { DType::F64 };
            for slot in [Slot::Output(index), Slot::OutputGrad(index)] {
                let id = self.graph.intern(Node::Read { slot, axes, ty });
                frame.slots.insert(slot, Value::Tensor(Tensor { id, extent, dtype: Some(dtype) }));
            }
        }
        self.steps = 0;
        self.value(rule, &mut frame)
    }

    fn argument(&mut self, index: usize, sight: Sight) -> Value {
        let (arg, graph) = (&self.op.signature.args[index], &mut self.graph);
        let id = graph.intern(arg.node(index, self.op.dtypes));
        let value = match arg.ty {
            Type::Int | Type::Ints | Type::Float => Value::Number { id, is_whole: arg.ty != Type::Float },
            Type::Bool => Value::Bool(id),
            Type::Str if !arg.choices.is_empty() => {
                let when = |(choice, text): (usize, &String)| {
                    (text.clone(), graph.intern(Node::Chosen { arg: index, choice }))
                };
                Value::Text(arg.choices.iter().enumerate().map(when).collect())
            }
            Type::Tensor if sight != Sight::Presence => {
                let dtype = match arg.role {
                    TensorRole::Mask => Some(DType::Bool),
                    TensorRole::Index => Some(DType::I64),
                    TensorRole::Mixed => Some(DType::F64),
                    TensorRole::Shared if self.op.dtypes.float => Some(DType::F64),
                    TensorRole::Shared | TensorRole::Any => None,
                };
                let extent = if arg.placement == Placement::Row { Level::Row } else { Level::Element };
                Value::Tensor(Tensor { id, extent, dtype: dtype.filter(|_| sight == Sight::All) })
            }
            Type::Tensor | Type::Tensors | Type::Floats | Type::Str | Type::DType => Value::Unknown,
        };
        match arg.optional {
            true => Value::Optional { present: graph.intern(Node::Present(index)), value: Box::new(value) },
            false => value,
        }
    }

    fn value(&mut self, expr: &'a Expr, frame: &mut Frame<'a>) -> Value {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.depth > MAX_DEPTH {
            return Value::Unknown;
        }
        self.depth += 1;
        let value = self.evaluate(expr, frame).unwrap_or(Value::Unknown);
        self.depth -= 1;
        value
    }

    fn evaluate(&mut self, expr: &'a Expr, frame: &mut Frame<'a>) -> Option<Value> {
        Some(match expr {
            Expr::Literal(literal) => Value::literal(&mut self.graph, literal),
            Expr::None => Value::Absent,
            Expr::Tuple(_) | Expr::Map { .. } => Value::Unknown,
            Expr::Shared(_, value) => self.value(value, frame),
            Expr::Compute => Value::DType(DType::F64),
            Expr::Slot(slot) => frame.slots.get(slot)?.clone(),
            Expr::Count(axis) => Value::Number { id: self.graph.count(AxisSet::of(*axis)), is_whole: true },
            Expr::Local(name) => frame.locals.iter().rfind(|local| local.0 == name)?.1.clone(),
            Expr::List(items) => {
                let is_single = |item: &Value| matches!(item, Value::Number { .. } | Value::Tensor(_));
                let items = items.iter().map(|item| Some(self.value(item, frame)).filter(is_single));
                Value::List(items.collect::<Option<_>>()?)
            }
            Expr::Block { lets, value } => {
                let outer = frame.locals.len();
                for (name, bound) in lets {
                    let bound = self.value(bound, frame);
                    frame.locals.push((name, bound));
                }
                let value = self.value(value, frame);
                frame.locals.truncate(outer);
                value
            }
            Expr::If { condition, then, otherwise } => match self.value(condition, frame) {
                Value::Bool(id) if let Node::Bool(holds) = self.graph[id] => {
                    self.value(if holds { then } else { otherwise }, frame)
                }
                condition => {
                    let (then, otherwise) = (self.value(then, frame), self.value(otherwise, frame));
                    Value::choice(&mut self.graph, &condition, &then, &otherwise)
                }
            },
            Expr::Call { callee, args } => {
                let args = args.iter().map(|arg| arg.as_ref().map(|arg| self.value(arg, frame))).collect();
                self.call(callee, args, frame.linker?)?
            }
            Expr::Builtin { builtin, args } => {
                let args: Vec<_> = args.iter().map(|arg| self.value(arg, frame)).collect();
                self.builtin(builtin, &args)?
            }
        })
    }

    fn is_own_rows(&self, dims: &Value) -> bool {
        self.rows.is_some() && dims.as_dims(&self.graph) == self.rows
    }

    fn builtin(&mut self, builtin: &Builtin, args: &[Value]) -> Option<Value> {
        let is_along_rows = args.get(1).is_some_and(|dim| self.is_own_rows(dim));
        let (graph, present) = (&mut self.graph, args.iter().map(Value::unwrapped).collect::<Vec<_>>());
        Some(match (builtin.name, &present[..]) {
            ("is_some", _) => Value::Bool(args[0].is_present(graph)?),
            ("is_none", _) => Value::Bool(args[0].is_present(graph).map(|present| graph.not(present))?),
            ("not", [Value::Bool(id)]) => Value::Bool(graph.not(*id)),
            ("not", &[&Value::Uncertain { may_hold, may_fail }]) => {
                Value::Uncertain { may_hold: may_fail, may_fail: may_hold }
            }
            ("detach", [tensor]) => self.detached((*tensor).clone()),
            ("dtype", [Value::Tensor(tensor)]) => Value::DType(tensor.dtype?),
            ("is_float", [Value::DType(dtype)]) => Value::Bool(graph.flag(dtype.is_float())),
            ("shape", [Value::Tensor(tensor)]) => Value::Shape(tensor.extent),
            ("with" | "without", [Value::Shape(Level::Element), ..]) if is_along_rows => Value::Shape(Level::Row),
            ("size", [Value::Tensor(Tensor { extent: Level::Element, .. }), _])
            | ("item", [Value::Shape(Level::Element), _])
                if is_along_rows =>
            {
                Value::Number { id: graph.count(AxisSet::ROW), is_whole: true }
            }
            ("item", [Value::List(items), Value::Number { id, .. }]) if let [Value::Tensor(_), ..] = items[..] => {
                items.get(graph.as_number(*id).filter(|&place| place >= 0.0)? as usize)?.clone()
            }
            // A formula sees a list only through the sizes of axes, for which one number may stand for every item.
            ("item", [Value::Number { id, .. }, _]) if self.op.signature.axes.is_some() => {
                Value::Number { id: *id, is_whole: true }
            }
            ("eq", [a, b]) => Value::Bool(equal(graph, a, b)?),
            ("ne", [a, b]) => Value::Bool(equal(graph, a, b).map(|equal| graph.not(equal))?),
            _ => arithmetic(graph, builtin, &present)?,
        })
    }
}

fn equal(graph: &mut Graph, a: &Value, b: &Value) -> Option<Id> {
    Some(match (a, b) {
        (Value::DType(a), Value::DType(b)) => graph.flag(a == b),
        (&Value::Bool(a), &Value::Bool(b)) | (&Value::Number { id: a, .. }, &Value::Number { id: b, .. }) => {
            graph.apply(P::Eq, &[a, b])
        }
        (Value::Text(a), Value::Text(b)) => a.iter().fold(graph.flag(false), |any, (text, when)| {
            let both = b.iter().find(|other| other.0 == *text).map(|other| graph.and(*when, other.1));
            both.map_or(any, |both| graph.or(any, both))
        }),
        _ => return None,
    })
}

fn arithmetic(graph: &mut Graph, builtin: &Builtin, args: &[&Value]) -> Option<Value> {
    let number = |arg: &&Value| if let Value::Number { id, is_whole } = **arg { Some((id, is_whole)) } else { None };
    let (operands, wholes): (Vec<Id>, Vec<bool>) = args.iter().map(number).collect::<Option<_>>()?;
    let primitive = match builtin.name {
        "rem" => P::Remainder,
        "quotient" => P::Div,
        "min" => P::Minimum,
        "max" => P::Maximum,
        name => P::ALL.iter().copied().find(|primitive| primitive.info().name == name)?,
    };
    let is_whole = match builtin.result {
        Kind::Number => !wholes.contains(&false),
        other => other == Kind::Int,
    };
    let id = graph.apply(primitive, &operands);
    Some(match primitive {
        _ if graph.ty(id) == Ty::Bool => Value::Bool(id),
        P::Div if is_whole => Value::Number { id: graph.apply(P::Trunc, &[id]), is_whole },
        _ => Value::Number { id, is_whole },
    })
}

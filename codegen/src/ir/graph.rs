//! A formula as a graph in which equal subexpressions are one node.
//!
//! Operands always precede their users, so a plain loop over the ids visits a formula of any depth without recursion.

use std::collections::HashMap;

use super::{AxisSet, Node, Primitive, Ty};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How often a value changes, in a formula without named axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    Scalar,
    Row,
    Element,
}

#[derive(Clone, Debug)]
struct Value {
    node: Node,
    axes: AxisSet,
    ty: Ty,
    is_scalar: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Value>,
    ids: HashMap<Node, Id>,
    /// For each axis, its size if that is the same in every call.
    pub fixed_sizes: Vec<Option<i64>>,
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()].node
    }
}

impl Graph {
    /// Adds a well-typed node, or finds it. Where a whole number meets a number, it is converted first.
    pub fn intern(&mut self, mut node: Node) -> Id {
        if let Node::Apply(primitive, operands) = &node
            && operands.iter().any(|&id| self.ty(id) == Ty::Whole)
            && (!primitive.takes_wholes() || operands.iter().any(|&id| self.ty(id) == Ty::Number))
        {
            node = node.map_operands(|operand| self.as_float(operand));
        }
        if let Some(&id) = self.ids.get(&node) {
            return id;
        }
        let is_scalar = match &node {
            Node::Read { .. } | Node::Position(_) | Node::Uniform(..) => false,
            Node::At(..) => false,
            other => !other.gathers() && other.operands().iter().all(|&operand| self.is_scalar(operand)),
        };
        let id = Id(self.nodes.len() as u32);
        self.nodes.push(Value { node: node.clone(), axes: self.axes_of(&node), ty: self.ty_of(&node), is_scalar });
        self.ids.insert(node, id);
        id
    }

    fn axes_of(&self, node: &Node) -> AxisSet {
        let all = self.axes_of_all(node.operands());
        match node {
            Node::Read { axes, .. } | Node::Position(axes) | Node::Uniform(_, axes) => *axes,
            Node::Reduce(_, over, _) | Node::Dot(over, _) => all - *over,
            Node::Scan(way, _) => all | AxisSet::of(way.axis),
            Node::At(axes, operands) => (self.axes(operands[0]) - *axes) | self.axes_of_all(&operands[1..]),
            Node::Scatter { into, over, .. } => (all - *over) | *into,
            Node::Inlined(call, _) if call.is_per_row => all - call.row,
            _ => all,
        }
    }

    fn ty_of(&self, node: &Node) -> Ty {
        match node {
            Node::Number(_) | Node::Uniform(..) => Ty::Number,
            Node::Whole(_) | Node::Count(_) | Node::Position(_) => Ty::Whole,
            Node::Bool(_) | Node::Present(_) | Node::GradPresent(_) | Node::Chosen { .. } => Ty::Bool,
            Node::Read { ty, .. } | Node::Attribute { ty, .. } => *ty,
            Node::Apply(Primitive::Float, _) => Ty::Number,
            Node::Apply(primitive, operands) => match primitive.info().result {
                Some(Ty::Number) | None => self.ty(operands[operands.len() - 1]),
                Some(other) => other,
            },
            other => self.ty(other.operands()[0]),
        }
    }

    pub fn number(&mut self, value: f64) -> Id {
        self.intern(Node::Number(value.to_bits()))
    }

    pub fn whole(&mut self, value: i64) -> Id {
        self.intern(Node::Whole(value))
    }

    pub fn count(&mut self, axes: AxisSet) -> Id {
        let fixed = axes.iter().try_fold(1_i64, |all, axis| all.checked_mul((*self.fixed_sizes.get(axis)?)?));
        self.intern(fixed.map_or(Node::Count(axes), Node::Whole))
    }

    /// A whole number as a number, and anything else as it is.
    pub fn as_float(&mut self, id: Id) -> Id {
        match self[id] {
            Node::Whole(value) => self.number(value as f64),
            _ if self.ty(id) == Ty::Whole => self.apply(Primitive::Float, &[id]),
            _ => id,
        }
    }

    pub fn apply(&mut self, primitive: Primitive, operands: &[Id]) -> Id {
        self.intern(Node::Apply(primitive, operands.to_vec()))
    }

    pub fn axes(&self, id: Id) -> AxisSet {
        self.nodes[id.index()].axes
    }

    pub fn axes_of_all(&self, ids: &[Id]) -> AxisSet {
        ids.iter().fold(AxisSet::EMPTY, |all, &id| all | self.axes(id))
    }

    /// The axes at each place of which a node uses its operands.
    pub fn domain(&self, id: Id) -> AxisSet {
        match &self[id] {
            Node::Reduce(_, over, _) | Node::Dot(over, _) | Node::Scatter { over, .. } => {
                self.axes_of_all(self[id].operands()) | *over
            }
            _ => self.axes(id),
        }
    }

    /// Whether it follows from attributes and sizes alone, and so is known before any tensor is read.
    pub fn is_scalar(&self, id: Id) -> bool {
        self.nodes[id.index()].is_scalar
    }

    pub fn level(&self, id: Id) -> Level {
        match self.axes(id) {
            _ if self.is_scalar(id) => Level::Scalar,
            AxisSet::EMPTY => Level::Row,
            _ => Level::Element,
        }
    }

    pub fn ty(&self, id: Id) -> Ty {
        self.nodes[id.index()].ty
    }

    /// Whether it takes more than an instruction or two for each element.
    pub fn is_costly(&self, id: Id) -> bool {
        let is_slow = |primitive: Primitive| !primitive.info().integer || primitive == Primitive::Pow;
        !self.axes(id).is_empty() && matches!(self[id], Node::Apply(primitive, _) if is_slow(primitive))
    }

    /// The whole number that a value converts, or else the value.
    pub fn before_conversion(&self, id: Id) -> Id {
        if let Node::Apply(Primitive::Float, operands) = &self[id] { operands[0] } else { id }
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn as_number(&self, id: Id) -> Option<f64> {
        match self[id] {
            Node::Number(bits) => Some(f64::from_bits(bits)),
            Node::Whole(value) => Some(value as f64),
            _ => None,
        }
    }

    /// The nodes that make a bool from something else.
    pub fn tests_among(&self, nodes: &[Id]) -> Vec<Id> {
        let is_test =
            |&id: &Id| self.ty(id) == Ty::Bool && self[id].operands().iter().all(|&each| self.ty(each) != Ty::Bool);
        nodes.iter().copied().filter(is_test).collect()
    }

    /// The roots and all that they depend on, operands first.
    pub fn reachable(&self, roots: impl IntoIterator<Item = Id>) -> Vec<Id> {
        self.reachable_until(roots, |_| false)
    }

    /// As [`Graph::reachable`], but without looking beneath the nodes for which `stop` holds.
    pub fn reachable_until(&self, roots: impl IntoIterator<Item = Id>, stop: impl Fn(Id) -> bool) -> Vec<Id> {
        let mut seen = vec![false; self.len()];
        let mut pending: Vec<Id> = roots.into_iter().collect();
        let mut found = Vec::new();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut seen[id.index()], true) {
                found.push(id);
                if !stop(id) {
                    pending.extend(self[id].operands());
                }
            }
        }
        found.sort_unstable();
        found
    }
}

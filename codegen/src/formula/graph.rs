//! A formula as a graph in which equal subexpressions are one node.
//!
//! Operands always precede their users, so a plain loop over the ids visits a formula of any depth without recursion.

use std::collections::HashMap;

use super::Primitive;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Something that a gradient can name, by its index in the forward signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Slot {
    Arg(usize),
    Output(usize),
    OutputGrad(usize),
}

/// How often a value changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    Scalar,
    Row,
    Element,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Number,
    Bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The bits of an f64.
    Number(u64),
    Bool(bool),
    /// The data of a tensor, or a numeric or bool attribute, which is at [`Level::Scalar`]. Absent, it reads as zero.
    Read {
        slot: Slot,
        level: Level,
        ty: Ty,
    },
    /// Whether this optional argument was given.
    Present(usize),
    /// Whether a gradient arrived for this output.
    GradPresent(usize),
    /// Whether this `str` argument has this one of its choices.
    Chosen {
        arg: usize,
        choice: usize,
    },
    /// The length of a row.
    Count,
    /// An element's position in its row.
    Index,
    /// The n-th `uniform()` of the forward formula.
    Uniform(u32),
    Apply(Primitive, Vec<Id>),
    /// Runs over the whole row, whatever the level of its operand.
    Reduce(Reduction, Id),
    /// A per-row position in the row, unchanged. Wherever it is used, it is an error for it to lie outside the row.
    InRow(Id),
}

impl Node {
    pub fn operands(&self) -> &[Id] {
        match self {
            Self::Apply(_, operands) => operands,
            Self::Reduce(_, operand) | Self::InRow(operand) => std::slice::from_ref(operand),
            _ => &[],
        }
    }

    /// The same operation on other operands.
    pub fn map_operands(&self, mut replace: impl FnMut(Id) -> Id) -> Self {
        match self {
            Self::Apply(primitive, operands) => {
                Self::Apply(*primitive, operands.iter().map(|&id| replace(id)).collect())
            }
            Self::Reduce(reduction, operand) => Self::Reduce(*reduction, replace(*operand)),
            Self::InRow(operand) => Self::InRow(replace(*operand)),
            leaf => leaf.clone(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<(Node, Level, Ty)>,
    ids: HashMap<Node, Id>,
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()].0
    }
}

impl Graph {
    /// Adds a well-typed node exactly as given, or finds it.
    pub fn intern(&mut self, node: Node) -> Id {
        if let Some(&id) = self.ids.get(&node) {
            return id;
        }
        let (level, ty) = match &node {
            Node::Number(_) | Node::Count => (Level::Scalar, Ty::Number),
            Node::Bool(_) | Node::Present(_) | Node::GradPresent(_) | Node::Chosen { .. } => (Level::Scalar, Ty::Bool),
            Node::Read { level, ty, .. } => (*level, *ty),
            Node::Index | Node::Uniform(_) => (Level::Element, Ty::Number),
            Node::Reduce(..) | Node::InRow(_) => (Level::Row, Ty::Number),
            Node::Apply(primitive, operands) => {
                let level = operands.iter().map(|&id| self.level(id)).max().unwrap_or(Level::Scalar);
                (level, primitive.info().result.unwrap_or_else(|| self.ty(operands[operands.len() - 1])))
            }
        };
        let id = Id(self.nodes.len() as u32);
        self.nodes.push((node.clone(), level, ty));
        self.ids.insert(node, id);
        id
    }

    pub fn number(&mut self, value: f64) -> Id {
        self.intern(Node::Number(value.to_bits()))
    }

    pub fn apply(&mut self, primitive: Primitive, operands: &[Id]) -> Id {
        self.intern(Node::Apply(primitive, operands.to_vec()))
    }

    pub fn level(&self, id: Id) -> Level {
        self.nodes[id.index()].1
    }

    pub fn ty(&self, id: Id) -> Ty {
        self.nodes[id.index()].2
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn as_number(&self, id: Id) -> Option<f64> {
        match self[id] {
            Node::Number(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// The nodes that make a bool from something else.
    pub fn tests_among(&self, nodes: &[Id]) -> Vec<Id> {
        let is_test =
            |&id: &Id| self.ty(id) == Ty::Bool && self[id].operands().iter().all(|&each| self.ty(each) == Ty::Number);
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

//! Reading values at other positions, and seeing which positions step evenly.

use std::collections::HashMap;

use super::{Axis, AxisSet, Graph, Id, Node, Primitive as P, Reduction, Ty};

/// A position for each of some axes, in the order of the axes.
pub type Subscripts = Vec<(Axis, Id)>;

/// `start + step * position + ..`, in which the start and the steps are the same all over a call.
#[derive(Clone, Debug)]
pub struct Linear {
    pub start: Id,
    pub steps: Vec<(AxisSet, Id)>,
    /// Whether it is taken modulo the size of its axis.
    pub wraps: bool,
}

impl Graph {
    /// The subscripts of an `At` or a `Scatter`.
    pub fn subscripts(&self, id: Id) -> Subscripts {
        match &self[id] {
            Node::At(axes, operands) | Node::Scatter { into: axes, operands, .. } => {
                axes.iter().zip(operands[1..].iter().copied()).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn at(&mut self, source: Id, subscripts: &[(Axis, Id)]) -> Id {
        let (axes, operands) = with_subscripts(source, subscripts);
        if axes.is_empty() { source } else { self.intern(Node::At(axes, operands)) }
    }

    pub fn scatter(&mut self, terms: Id, over: AxisSet, subscripts: &[(Axis, Id)]) -> Id {
        match with_subscripts(terms, subscripts) {
            _ if self.as_number(terms) == Some(0.0) => terms,
            (AxisSet::EMPTY, _) => self.simplified(Node::Reduce(Reduction::Sum, over, terms)),
            (into, operands) => self.intern(Node::Scatter { into, over, operands }),
        }
    }

    /// Whether every subscript is in range.
    pub fn inside(&mut self, subscripts: &[(Axis, Id)]) -> Id {
        subscripts.iter().fold(self.intern(Node::Bool(true)), |all, &(axis, position)| {
            let bounds = [self.whole(0), self.count(AxisSet::of(axis))];
            let sides = [self.build(P::Ge, &[position, bounds[0]]), self.build(P::Lt, &[position, bounds[1]])];
            let inside = self.build(P::And, &sides);
            self.build(P::And, &[all, inside])
        })
    }

    /// As [`Graph::at`], but with the subscripts carried as far towards the tensors as they go.
    pub fn read_at(&mut self, source: Id, subscripts: &[(Axis, Id)]) -> Id {
        Reader { graph: self, known: HashMap::new() }.read(source, subscripts)
    }

    /// The form of a position along an axis, if it steps evenly.
    pub fn linear(&mut self, axis: Axis, position: Id) -> Option<Linear> {
        let size = self.count(AxisSet::of(axis));
        let (root, wraps) = match &self[position] {
            Node::Apply(P::Remainder, operands) if operands[1] == size => (operands[0], true),
            _ => (position, false),
        };
        let mut forms = HashMap::<Id, Linear>::new();
        for id in self.reachable([root]) {
            let constant = |start| Linear { start, steps: Vec::new(), wraps };
            let form = match self[id].clone() {
                // A float may round one way on the host and another in a kernel.
                _ if self.ty(id) == Ty::Number => return None,
                _ if self.is_scalar(id) => constant(id),
                Node::Position(axes) => Linear { steps: vec![(axes, self.whole(1))], ..constant(self.whole(0)) },
                Node::Apply(P::Neg, operands) => {
                    self.map_linear(&forms[&operands[0]], |graph, it| graph.build(P::Neg, &[it]))
                }
                Node::Apply(P::Add, operands) => self.add_linear(&forms[&operands[0]], &forms[&operands[1]]),
                Node::Apply(P::Sub, operands) => {
                    let negated = self.map_linear(&forms[&operands[1]], |graph, it| graph.build(P::Neg, &[it]));
                    self.add_linear(&forms[&operands[0]], &negated)
                }
                Node::Apply(P::Mul, operands) => {
                    let factor = operands.iter().position(|&operand| self.is_scalar(operand))?;
                    self.map_linear(&forms[&operands[1 - factor]], |graph, it| match graph[it] {
                        Node::Whole(0) => it,
                        _ => graph.build(P::Mul, &[it, operands[factor]]),
                    })
                }
                _ => return None,
            };
            forms.insert(id, form);
        }
        forms.remove(&root)
    }

    fn map_linear(&mut self, form: &Linear, mut change: impl FnMut(&mut Self, Id) -> Id) -> Linear {
        let steps = form.steps.iter().map(|&(axes, step)| (axes, change(self, step))).collect();
        Linear { start: change(self, form.start), steps, wraps: form.wraps }
    }

    fn add_linear(&mut self, first: &Linear, second: &Linear) -> Linear {
        let mut sum = Linear { start: self.build(P::Add, &[first.start, second.start]), ..first.clone() };
        for &(axes, step) in &second.steps {
            match sum.steps.iter_mut().find(|own| own.0 == axes) {
                Some(own) => own.1 = self.build(P::Add, &[own.1, step]),
                None => sum.steps.push((axes, step)),
            }
        }
        sum
    }
}

fn with_subscripts(first: Id, subscripts: &[(Axis, Id)]) -> (AxisSet, Vec<Id>) {
    let mut sorted = subscripts.to_vec();
    sorted.sort_unstable();
    (sorted.iter().map(|it| it.0).collect(), [first].into_iter().chain(sorted.iter().map(|it| it.1)).collect())
}

/// The axes along which a node mixes the elements of its operands, if along all others it is pointwise.
pub fn bound_axes(node: &Node) -> Option<AxisSet> {
    match node {
        Node::Reduce(_, over, _) | Node::Dot(over, _) => Some(*over),
        Node::Scan(way, _) => Some(AxisSet::of(way.axis)),
        Node::Inlined(call, _) => Some(call.row),
        _ => None,
    }
}

struct Reader<'a> {
    graph: &'a mut Graph,
    known: HashMap<(Id, Subscripts), Id>,
}

impl Reader<'_> {
    fn read(&mut self, source: Id, subscripts: &[(Axis, Id)]) -> Id {
        let axes: AxisSet = subscripts.iter().map(|it| it.0).collect();
        let is_pointwise = |graph: &Graph, id: Id| match &graph[id] {
            Node::Inlined(call, _) => call.row.is_empty(),
            node => matches!(node, Node::Apply(..) | Node::InRange(..)),
        };
        let graph = &*self.graph;
        let mut new = HashMap::new();
        for id in graph.reachable_until([source], |id| !graph.axes(id).meets(axes) || !is_pointwise(graph, id)) {
            let own: Subscripts = subscripts.iter().copied().filter(|it| self.graph.axes(id).has(it.0)).collect();
            let read = match self.known.get(&(id, own.clone())) {
                _ if own.is_empty() => id,
                Some(&known) => known,
                None if is_pointwise(self.graph, id) => {
                    self.graph.simplified(self.graph[id].map_operands(|it| new[&it]))
                }
                None => self.read_cut(id, &own),
            };
            self.known.insert((id, own), read);
            new.insert(id, read);
        }
        new[&source]
    }

    /// Reads a node that is not pointwise, and has all the axes of the subscripts.
    fn read_cut(&mut self, id: Id, subscripts: &[(Axis, Id)]) -> Id {
        let involved =
            subscripts.iter().fold(AxisSet::EMPTY, |all, it| all | AxisSet::of(it.0) | self.graph.axes(it.1));
        match self.graph[id].clone() {
            Node::Position(axes)
                if let [(axis, position)] = *subscripts
                    && axes == AxisSet::of(axis) =>
            {
                position
            }
            Node::At(axes, operands) => {
                let mut own = self.graph.subscripts(id);
                own.iter_mut().for_each(|(_, position)| *position = self.read(*position, subscripts));
                own.extend(subscripts.iter().filter(|it| (self.graph.axes(operands[0]) - axes).has(it.0)));
                self.graph.at(operands[0], &own)
            }
            node if bound_axes(&node).is_some_and(|bound| !bound.meets(involved)) => {
                let node = node.map_operands(|operand| self.read(operand, subscripts));
                self.graph.simplified(node)
            }
            Node::Scatter { into, over, operands } if subscripts.iter().all(|it| self.graph.is_scalar(it.1)) => {
                let (mut targets, mut left) = (self.graph.subscripts(id), Subscripts::new());
                let (placed, kept): (Subscripts, Subscripts) = subscripts.iter().partition(|it| into.has(it.0));
                targets.iter_mut().for_each(|(_, position)| *position = self.read(*position, &kept));
                for (axis, position) in placed {
                    let target = targets.iter().position(|it| it.0 == axis && self.graph[it.1].is_literal());
                    match target.filter(|_| self.graph[position].is_literal()) {
                        Some(target) if targets.remove(target).1 != position => return self.graph.number(0.0),
                        Some(_) => {}
                        None => left.push((axis, position)),
                    }
                }
                let terms = self.read(operands[0], &kept);
                let scattered = self.graph.scatter(terms, over, &targets);
                self.graph.at(scattered, &left)
            }
            _ => self.graph.at(id, subscripts),
        }
    }
}

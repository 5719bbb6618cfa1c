//! Orders a formula into stages: passes over the elements, with the work on whole rows between them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::simplify::Rewrite;
use super::{Derived, guard};
use crate::formula::{Graph, Id, Level, Node, Primitive as P, Reduction};
use crate::model::{Op, Slot};

pub struct Plan {
    pub graph: Graph,
    pub stages: Vec<Stage>,
    /// The tensors that the stages read.
    pub inputs: Vec<Slot>,
    /// The nodes whose values are given as plain numbers: attributes, the row length and the like.
    pub scalars: Vec<Id>,
    pub row_values: usize,
}

pub struct Stage {
    pub level: Level,
    pub reads: Vec<(Id, Read)>,
    pub writes: Vec<(Id, Sink)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Read {
    Input(usize),
    Row(usize),
    Index,
    Uniform(u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sink {
    Output(usize),
    Row(usize),
    Reduce(Reduction, usize),
    /// Nonzero for a position outside the row: that position, plus one unless it is negative.
    IndexFault,
    /// Nonzero for a zero divisor. Such a stage has no other writes, and runs for integers only.
    DivisionFault,
}

type Root = (Id, Level, Sink);

impl Plan {
    pub fn forward(op: &Op, derived: &Derived, has_rows: bool) -> Self {
        let mut graph = derived.graph.clone();
        let outputs = without_markers(&mut graph, &derived.outputs, false);
        let mut roots: Vec<Root> =
            (0..outputs.len()).map(|index| (outputs[index], derived.levels[index], Sink::Output(index))).collect();
        roots.extend(faults(&mut graph, &outputs, op.dtypes.int, has_rows));
        Self::new(graph, &roots)
    }

    pub fn backward(op: &Op, derived: &Derived, gradients: &[Id]) -> Self {
        let mut graph = derived.graph.clone();
        let values = without_markers(&mut graph, gradients, true);
        let root =
            |(index, arg)| (values[index], derived.gradient_level(op, arg, gradients[index]), Sink::Output(index));
        Self::new(graph, &op.signature.differentiable_args().enumerate().map(root).collect::<Vec<_>>())
    }

    fn new(graph: Graph, roots: &[Root]) -> Self {
        let nodes = graph.reachable(roots.iter().map(|root| root.0));
        // How many passes over the elements must end before a value is known.
        let mut depth = HashMap::<Id, usize>::new();
        for &id in &nodes {
            let deepest = graph[id].operands().iter().map(|operand| depth[operand]).max().unwrap_or(0);
            depth.insert(id, deepest + usize::from(matches!(graph[id], Node::Reduce(..))));
        }

        // Row stage d comes before element stage d, which is the order of the keys.
        let mut writes = BTreeMap::<(usize, Level, bool), Vec<(Id, Sink)>>::new();
        let mut row_values = HashMap::new();
        for id in row_values_to_store(&graph, &nodes, roots) {
            let value = row_values.len();
            row_values.insert(id, value);
            let (key, write) = match graph[id] {
                Node::Reduce(reduction, operand) => {
                    ((depth[&operand], Level::Element), (operand, Sink::Reduce(reduction, value)))
                }
                _ => ((depth[&id], Level::Row), (id, Sink::Row(value))),
            };
            writes.entry((key.0, key.1, true)).or_default().push(write);
        }
        // Outputs come last, so that one may overwrite an input.
        let deepest = |level| roots.iter().filter(|root| root.1 == level).map(|root| depth[&root.0]).max();
        let reducing = writes.keys().filter(|key| key.1 == Level::Element).map(|key| key.0).max();
        let last_element = deepest(Level::Element).max(reducing).unwrap_or(0);
        let last_row = deepest(Level::Row).unwrap_or(0);
        for &(id, level, sink) in roots {
            let depth = if level == Level::Row { last_row } else { last_element };
            writes.entry((depth, level, sink != Sink::DivisionFault)).or_default().push((id, sink));
        }

        let is_scalar = |&id: &Id| {
            graph.level(id) == Level::Scalar && !matches!(graph[id], Node::Apply(..) | Node::Number(_) | Node::Bool(_))
        };
        let scalars = nodes.iter().copied().filter(is_scalar).collect();
        let mut plan = Self { graph, stages: Vec::new(), inputs: Vec::new(), scalars, row_values: row_values.len() };
        let mut stored = HashSet::new();
        for ((_, level, _), writes) in writes {
            let is_stored = |id| row_values.get(&id).copied().filter(|value| stored.contains(value));
            let reads = plan.reads(&writes, is_stored);
            stored.extend(writes.iter().filter_map(|write| match write.1 {
                Sink::Row(value) | Sink::Reduce(_, value) => Some(value),
                _ => None,
            }));
            plan.stages.push(Stage { level, reads, writes });
        }
        plan
    }

    fn reads(&mut self, writes: &[(Id, Sink)], stored: impl Fn(Id) -> Option<usize>) -> Vec<(Id, Read)> {
        let nodes = self.graph.reachable_until(writes.iter().map(|write| write.0), |id| stored(id).is_some());
        let mut read = |id: Id| match self.graph[id] {
            _ if let Some(value) = stored(id) => Some(Read::Row(value)),
            Node::Read { slot, level: Level::Row | Level::Element, .. } => {
                if !self.inputs.contains(&slot) {
                    self.inputs.push(slot);
                }
                self.inputs.iter().position(|&input| input == slot).map(Read::Input)
            }
            Node::Index => Some(Read::Index),
            Node::Uniform(draw) => Some(Read::Uniform(draw)),
            _ => None,
        };
        nodes.into_iter().filter_map(|id| Some((id, read(id)?))).collect()
    }
}

/// How a loop over rows comes by a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowRead {
    Elements(Read),
    /// It may be the same in every row.
    Rows(Read),
    /// It is the same all along the row.
    Value(Read),
    /// An earlier stage computed it, to reduce it to this row value.
    Terms(usize),
}

impl Plan {
    /// The reads of a second loop for a stage, row by row, if that would save work. They start with the stage's own.
    pub fn reads_by_row(&self, number: usize) -> Option<Vec<(Id, RowRead)>> {
        let (graph, stage) = (&self.graph, &self.stages[number]);
        let access = |&(id, read): &(Id, Read)| match graph.level(id) {
            _ if stage.writes.iter().any(|write| write.0 == id) => (id, RowRead::Elements(read)),
            Level::Row => (id, RowRead::Value(read)),
            _ => (id, RowRead::Rows(read)),
        };
        let mut reads: Vec<_> = stage.reads.iter().map(access).collect();
        let needed = graph.reachable_until(stage.results(), |id| stage.read_of(id).is_some());
        for earlier in &self.stages[..number] {
            for &(id, sink) in earlier.writes.iter().filter(|write| needed.contains(&write.0)) {
                if let Sink::Reduce(_, value) = sink
                    && reads.iter().all(|read| read.0 != id)
                    && self.computes_much(earlier, id)
                {
                    reads.push((id, RowRead::Terms(value)));
                }
            }
        }
        let saves = reads.iter().any(|read| matches!(read.1, RowRead::Value(_) | RowRead::Terms(_)));
        (stage.level == Level::Element && (saves || self.only_sums(stage))).then_some(reads)
    }

    /// Whether all that a stage computes is cheap terms of sums, which a loop over rows then need not store.
    pub fn only_sums(&self, stage: &Stage) -> bool {
        let mut computed = stage.writes.iter().filter(|write| stage.read_of(write.0).is_none());
        computed.all(|&(id, sink)| matches!(sink, Sink::Reduce(Reduction::Sum, _)) && !self.computes_much(stage, id))
    }

    /// Whether something costly lies between a stage's reads and a value.
    fn computes_much(&self, stage: &Stage, value: Id) -> bool {
        let is_read = |id: Id| stage.read_of(id).is_some();
        self.graph.reachable_until([value], is_read).into_iter().any(|id| !is_read(id) && self.is_costly(id))
    }

    /// Whether it takes more than an instruction or two for each element.
    pub fn is_costly(&self, id: Id) -> bool {
        let graph = &self.graph;
        graph.level(id) == Level::Element
            && matches!(&graph[id], Node::Apply(primitive, _) if !primitive.info().integer || *primitive == P::Pow)
    }
}

impl Stage {
    /// The values that it writes and has to compute, in order.
    pub fn results(&self) -> Vec<Id> {
        self.writes.iter().map(|write| write.0).filter(|&id| self.read_of(id).is_none()).collect()
    }

    /// The position of a node among the reads, if the stage has no need to compute it.
    pub fn read_of(&self, id: Id) -> Option<usize> {
        self.reads.binary_search_by_key(&id, |read| read.0).ok()
    }
}

/// Reductions, and the values worked out for a row that a pass over its elements then needs.
fn row_values_to_store(graph: &Graph, nodes: &[Id], roots: &[Root]) -> BTreeSet<Id> {
    let is_reduction = |id: &Id| matches!(graph[*id], Node::Reduce(..));
    let element_users = nodes.iter().filter(|&id| graph.level(*id) == Level::Element || is_reduction(id));
    let element_roots = roots.iter().filter(|root| root.1 == Level::Element).map(|root| root.0);
    let needed = element_users.flat_map(|&id| graph[id].operands()).copied().chain(element_roots);
    let computed = needed.filter(|&id| graph.level(id) == Level::Row && !graph[id].operands().is_empty());
    computed.chain(nodes.iter().copied().filter(is_reduction)).collect()
}

/// Drops `detach`, which only differentiation heeds, and the range checks too if forward has made them.
fn without_markers(graph: &mut Graph, roots: &[Id], checked: bool) -> Vec<Id> {
    let mut new = HashMap::new();
    for id in graph.reachable(roots.iter().copied()) {
        let rebuilt = match graph[id].map_operands(|operand| new[&operand]) {
            Node::Apply(P::Detach, operands) => operands[0],
            Node::InRow(position) if checked => position,
            node => graph.simplified(node),
        };
        new.insert(id, rebuilt);
    }
    roots.iter().map(|root| new[root]).collect()
}

/// The checks that the data must pass wherever the value in question is used.
fn faults(graph: &mut Graph, outputs: &[Id], integer: bool, has_rows: bool) -> Vec<Root> {
    let can_fail = |node: &Node| {
        matches!(node, Node::InRow(_)) || integer && matches!(node, Node::Apply(P::Div | P::Remainder, _))
    };
    let mut risky = graph.reachable(outputs.iter().copied());
    risky.retain(|&id| can_fail(&graph[id]));
    if risky.is_empty() {
        return Vec::new();
    }
    let guards = guard::of_nodes(graph, outputs, |_| true);
    let (zero, one) = (graph.number(0.0), graph.number(1.0));
    let fault = |id: Id| {
        let operand = graph[id].operands()[graph[id].operands().len() - 1];
        let (failed, value, sink) = if let Node::InRow(_) = graph[id] {
            let (count, negative) = (graph.intern(Node::Count), graph.build(P::Lt, &[operand, zero]));
            let (beyond, next) = (graph.build(P::Ge, &[operand, count]), graph.build(P::Add, &[operand, one]));
            (
                graph.build(P::Or, &[negative, beyond]),
                graph.build(P::Select, &[negative, operand, next]),
                Sink::IndexFault,
            )
        } else {
            (graph.build(P::Eq, &[operand, zero]), one, Sink::DivisionFault)
        };
        let failed = graph.build(P::And, &[guards[&id], failed]);
        let value = guard::or_zero(graph, failed, value);
        let level = if has_rows && graph.level(value) < Level::Element { Level::Row } else { Level::Element };
        (value != zero).then_some((value, level, sink))
    };
    risky.into_iter().filter_map(fault).collect()
}

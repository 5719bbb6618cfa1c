//! Orders a formula into stages: passes over the elements, with the work on whole rows between them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::loops::{Form, Loop, Operand};
use super::{Scalars, for_kernels, loaded};
use crate::derive::{Derived, Fault};
use crate::ir::{AxisSet, Graph, Id, Level, Node, Reduction, Ty};
use crate::model::{Formula, Op, Slot};

pub struct Plan {
    pub graph: Graph,
    pub stages: Vec<Stage>,
    /// The tensors that the stages read, and whether each is read as whole numbers.
    pub inputs: Vec<(Slot, bool)>,
    pub scalars: Scalars,
    /// Those that a stage hands on to a later one.
    pub row_values: Vec<Id>,
}

pub struct Stage {
    pub level: Level,
    pub reads: Vec<(Id, Read)>,
    pub writes: Vec<(Id, Sink)>,
    /// Absent where every write passes a read along unchanged.
    pub code: Option<Loop>,
    /// A second loop, row by row, where that saves work, and how it comes by each operand.
    pub by_row: Option<(Loop, Vec<RowRead>)>,
    /// If there are any, a further loop reads these from the results that replace them.
    pub overwrites: Vec<Overwrite>,
}

/// An input that an output replaces.
#[derive(Clone, Copy)]
pub struct Overwrite {
    pub input: usize,
    pub output: usize,
    /// The input's value, and the output's place among the loop's results.
    pub operand: Id,
    pub result: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Read {
    Input(usize),
    Row(usize),
    Index,
    WholeIndex,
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
    pub fn forward(op: &Op, formula: &Formula, derived: &Derived) -> Self {
        let outputs = derived.outputs.iter().zip(&formula.output_axes).enumerate();
        let outputs = outputs.map(|(output, (&id, &axes))| (id, level_of(axes), Sink::Output(output)));
        let faults = derived.faults.iter().map(|&(fault, id)| {
            let level = if formula.reduce.is_some() { level_of(derived.graph.axes(id)) } else { Level::Element };
            (id, level, if let Fault::Position(_) = fault { Sink::IndexFault } else { Sink::DivisionFault })
        });
        let mut plan = Self::new(op, derived, outputs.chain(faults).collect());
        if let ([stage], None) = (&plan.stages[..], &formula.reduce) {
            plan.stages[0].overwrites = plan.overwrites(op, stage);
        }
        plan
    }

    /// `includes` is given the place of each gradient.
    pub fn backward(op: &Op, derived: &Derived, gradients: &[Id], includes: impl Fn(usize) -> bool) -> Self {
        let root = |(place, (arg, &id))| (id, level_of(derived.gradient_axes(op, arg, id)), Sink::Output(place));
        let included =
            op.signature.differentiable_args().zip(gradients).enumerate().filter(|(place, _)| includes(*place));
        Self::new(op, derived, included.map(root).collect())
    }

    fn new(op: &Op, derived: &Derived, mut roots: Vec<Root>) -> Self {
        let mut graph = derived.graph.clone();
        let values = for_kernels(&mut graph, op, &roots.iter().map(|root| root.0).collect::<Vec<_>>());
        roots.iter_mut().zip(values).for_each(|(root, value)| root.0 = value);
        let roots = &roots[..];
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
        let to_store = Vec::from_iter(row_values_to_store(&graph, &nodes, roots));
        for (value, &id) in to_store.iter().enumerate() {
            row_values.insert(id, value);
            let (key, write) = match graph[id] {
                Node::Reduce(reduction, _, operand) => {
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

        let scalars = Scalars::default();
        let mut plan = Self { graph, stages: Vec::new(), inputs: Vec::new(), scalars, row_values: to_store };
        let mut stored = HashSet::new();
        for ((_, level, _), writes) in writes {
            let is_stored = |id| row_values.get(&id).copied().filter(|value| stored.contains(value));
            let reads = plan.reads(&writes, is_stored);
            stored.extend(writes.iter().filter_map(|write| match write.1 {
                Sink::Row(value) | Sink::Reduce(_, value) => Some(value),
                _ => None,
            }));
            let mut stage = Stage { level, reads, writes, code: None, by_row: None, overwrites: Vec::new() };
            if !stage.results().is_empty() {
                let operands = stage.reads.iter().map(|&(id, _)| Operand { id, is_per_row: false }).collect();
                stage.code = Some(Loop::new(&plan.graph, Form::Flat, operands, stage.results()));
                stage.by_row = plan.by_row(&stage);
            }
            plan.stages.push(stage);
        }
        let loops =
            plan.stages.iter_mut().flat_map(|it| it.code.iter_mut().chain(it.by_row.as_mut().map(|it| &mut it.0)));
        plan.scalars = Scalars::taken_from(&plan.graph, loops.collect(), &[]);
        plan
    }

    fn reads(&mut self, writes: &[(Id, Sink)], stored: impl Fn(Id) -> Option<usize>) -> Vec<(Id, Read)> {
        let graph = &self.graph;
        let nodes = graph.reachable_until(writes.iter().map(|write| write.0), |id| {
            stored(id).is_some() || loaded(graph, id).is_some()
        });
        let mut read = |id: Id| match (loaded(graph, id), graph.ty(id) == Ty::Whole) {
            _ if let Some(value) = stored(id) => Some(Read::Row(value)),
            (Some(&Node::Read { slot, .. }), is_whole) => {
                if !self.inputs.contains(&(slot, is_whole)) {
                    self.inputs.push((slot, is_whole));
                }
                self.inputs.iter().position(|&input| input == (slot, is_whole)).map(Read::Input)
            }
            (Some(&Node::Uniform(draw, _)), _) => Some(Read::Uniform(draw)),
            (position, is_whole) => position.map(|_| if is_whole { Read::WholeIndex } else { Read::Index }),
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
    /// The second loop of the next stage. Its operands start with the stage's own reads.
    fn by_row(&self, stage: &Stage) -> Option<(Loop, Vec<RowRead>)> {
        let graph = &self.graph;
        let access = |&(id, read): &(Id, Read)| match graph.level(id) {
            _ if stage.writes.iter().any(|write| write.0 == id) => (id, RowRead::Elements(read)),
            Level::Row => (id, RowRead::Value(read)),
            _ => (id, RowRead::Rows(read)),
        };
        let mut reads: Vec<_> = stage.reads.iter().map(access).collect();
        let needed = graph.reachable_until(stage.results(), |id| stage.read_of(id).is_some());
        for earlier in &self.stages {
            for &(id, sink) in earlier.writes.iter().filter(|write| needed.contains(&write.0)) {
                if let Sink::Reduce(_, value) = sink
                    && reads.iter().all(|read| read.0 != id)
                    && graph.ty(id) != Ty::Whole
                    && self.computes_much(earlier, id)
                {
                    reads.push((id, RowRead::Terms(value)));
                }
            }
        }
        let saves = reads.iter().any(|read| matches!(read.1, RowRead::Value(_) | RowRead::Terms(_)));
        let form = if self.only_sums(stage) { Form::RowSums } else { Form::Rows };
        if stage.level != Level::Element || form == Form::Rows && !saves {
            return None;
        }
        let operands = reads.iter().map(|&(id, read)| Operand { id, is_per_row: matches!(read, RowRead::Value(_)) });
        Some((Loop::new(graph, form, operands.collect(), stage.results()), reads.iter().map(|read| read.1).collect()))
    }

    fn overwrites(&self, op: &Op, stage: &Stage) -> Vec<Overwrite> {
        let is_float = |id: Id| self.graph.ty(id) == Ty::Number;
        let overwrite = |(result, &(id, sink)): (usize, &(Id, Sink))| {
            let Sink::Output(output) = sink else { return None };
            let replaced = (Slot::Arg(op.signature.outputs[output].replaces?), false);
            let input = self.inputs.iter().position(|&input| input == replaced)?;
            let &(operand, _) = stage.reads.iter().find(|read| read.1 == Read::Input(input))?;
            (is_float(id) && is_float(operand)).then_some(Overwrite { input, output, operand, result })
        };
        let computed = stage.writes.iter().filter(|write| stage.read_of(write.0).is_none());
        let runs_once = stage.code.as_ref().is_some_and(|code| !code.nest.may_run_again());
        computed.enumerate().filter_map(overwrite).filter(|_| runs_once).collect()
    }

    /// Whether all that a stage computes is cheap terms of sums, which a loop over rows then need not store.
    fn only_sums(&self, stage: &Stage) -> bool {
        let mut computed = stage.writes.iter().filter(|write| stage.read_of(write.0).is_none());
        let is_cheap = |id: Id| self.graph.ty(id) != Ty::Whole && !self.computes_much(stage, id);
        computed.all(|&(id, sink)| matches!(sink, Sink::Reduce(Reduction::Sum, _)) && is_cheap(id))
    }

    /// Whether something costly lies between a stage's reads and a value.
    fn computes_much(&self, stage: &Stage, value: Id) -> bool {
        let is_read = |id: Id| stage.read_of(id).is_some();
        self.graph.reachable_until([value], is_read).into_iter().any(|id| !is_read(id) && self.graph.is_costly(id))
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
    let computed = needed.filter(|&id| graph.level(id) == Level::Row && loaded(graph, id).is_none());
    computed.chain(nodes.iter().copied().filter(is_reduction)).collect()
}

fn level_of(axes: AxisSet) -> Level {
    if axes.is_empty() { Level::Row } else { Level::Element }
}

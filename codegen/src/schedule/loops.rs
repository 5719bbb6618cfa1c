//! The form of one generated loop: what it computes once, for each row and for each element, and where it branches.

use std::collections::{BTreeMap, BTreeSet};

use crate::ir::{Graph, Id, Node, Primitive, Ty};

/// Each condition that gets loops of its own doubles the code.
const MAX_SPLITS: usize = 2;
const MAX_SPLIT_CANDIDATES: usize = 8;

/// How a loop goes through its elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Flat,
    Rows,
    /// Row by row, writing only the sum of each.
    RowSums,
    /// The chunks of a region's lines.
    Chunks,
}

pub struct Loop {
    pub form: Form,
    /// What the driver gives it, in order.
    pub operands: Vec<Operand>,
    pub results: Vec<Id>,
    /// What it works out before it starts, operands first.
    pub scalars: Vec<Id>,
    pub nest: Nest,
    /// For chunks, the places among the operands and then the results of those whose memory is fetched ahead.
    pub fetched: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub id: Id,
    /// Whether it has one value for each row, and not for each element.
    pub is_per_row: bool,
}

pub enum Nest {
    /// Vector code runs both sides of an `if`, which is a waste where an attribute decides and a side is costly.
    Split {
        condition: Id,
        then: Box<Nest>,
        otherwise: Box<Nest>,
    },
    Body(Body),
}

pub struct Body {
    /// The operands that it uses.
    pub operands: Vec<Operand>,
    /// The work for each element, operands first.
    pub steps: Vec<Id>,
    /// The choices that a split has made, and what each takes.
    pub taken: BTreeMap<Id, Id>,
    /// The sines and cosines among the steps. They are first tried the quick way, which serves the usual angles.
    pub angles: Vec<Id>,
    /// Whether it has a second form, for tensors that are too large for the cache.
    pub streams: bool,
}

/// Conditions on attributes whose outcome is fixed within one loop.
type Assumed = BTreeMap<Id, bool>;

impl Loop {
    pub fn new(graph: &Graph, form: Form, operands: Vec<Operand>, results: Vec<Id>) -> Self {
        let planner = Planner { graph, form, operands: &operands, results: &results };
        let scalars =
            planner.needed(&Assumed::new()).into_iter().filter(|&id| graph.is_scalar(id) && !graph[id].is_literal());
        let (scalars, nest) = (scalars.collect(), planner.nest(&Assumed::new()));
        Self { form, operands, results, scalars, nest, fetched: Vec::new() }
    }

    pub fn position_of(&self, id: Id) -> Option<usize> {
        self.operands.iter().position(|operand| operand.id == id)
    }

    /// The values that lead to its results, in order, from its operands and from those for which `is_known` holds.
    pub fn values_until(&self, graph: &Graph, is_known: impl Fn(Id) -> bool) -> Vec<Id> {
        graph.reachable_until(self.results.iter().copied(), |id| self.position_of(id).is_some() || is_known(id))
    }
}

impl Nest {
    /// Whether a far angle makes it go over its operands a second time.
    pub fn may_run_again(&self) -> bool {
        match self {
            Self::Split { then, otherwise, .. } => then.may_run_again() || otherwise.may_run_again(),
            Self::Body(body) => !body.angles.is_empty(),
        }
    }
}

struct Planner<'a> {
    graph: &'a Graph,
    form: Form,
    operands: &'a [Operand],
    results: &'a [Id],
}

impl Planner<'_> {
    fn operand(&self, id: Id) -> Option<Operand> {
        self.operands.iter().find(|operand| operand.id == id).copied()
    }

    fn nest(&self, assumed: &Assumed) -> Nest {
        let (graph, nodes) = (self.graph, self.needed(assumed));
        if let Some(condition) = self.condition_worth_splitting(&nodes, assumed) {
            let [then, otherwise] = [true, false].map(|holds| Box::new(self.nest(&with(assumed, condition, holds))));
            return Nest::Split { condition, then, otherwise };
        }
        let varies = |&id: &Id| !graph.is_scalar(id) && !self.operand(id).is_some_and(|operand| operand.is_per_row);
        let steps: Vec<Id> = nodes.iter().copied().filter(varies).collect();
        let computed = || steps.iter().copied().filter(|&id| self.operand(id).is_none());
        let is_angle = |&id: &Id| matches!(graph[id], Node::Apply(Primitive::Sin | Primitive::Cos, _));
        let angles: Vec<Id> = computed().filter(is_angle).collect();
        // A far angle makes the row run again, so streaming would have to reduce every angle the slow way.
        let streams =
            self.form == Form::Rows && angles.is_empty() && self.results.iter().all(|&id| graph.ty(id) != Ty::Whole);
        let taken = computed().filter_map(|id| Some((id, self.taken_branch(id, assumed)?))).collect();
        Nest::Body(Body {
            operands: nodes.iter().filter_map(|&id| self.operand(id)).collect(),
            taken,
            angles,
            streams,
            steps,
        })
    }

    fn condition_worth_splitting(&self, nodes: &BTreeSet<Id>, assumed: &Assumed) -> Option<Id> {
        let graph = self.graph;
        let is_in_loop = |id: Id| !graph.is_scalar(id) && self.operand(id).is_none();
        let cost = |nodes: &BTreeSet<Id>| nodes.iter().filter(|&&id| graph.is_costly(id) && is_in_loop(id)).count();
        let conditions = nodes.iter().filter_map(|&id| match &graph[id] {
            Node::Apply(Primitive::Select, operands) if graph.is_scalar(operands[0]) && is_in_loop(id) => {
                Some(operands[0])
            }
            _ => None,
        });
        let open: BTreeSet<Id> =
            conditions.filter(|condition| assumed.len() < MAX_SPLITS && !assumed.contains_key(condition)).collect();
        let saves = |&condition: &Id| {
            [true, false].iter().any(|&holds| cost(&self.needed(&with(assumed, condition, holds))) < cost(nodes))
        };
        open.into_iter().take(MAX_SPLIT_CANDIDATES).find(saves)
    }

    fn needed(&self, assumed: &Assumed) -> BTreeSet<Id> {
        let (mut nodes, mut pending) = (BTreeSet::new(), self.results.to_vec());
        while let Some(id) = pending.pop() {
            if nodes.insert(id) && self.operand(id).is_none() {
                match self.taken_branch(id, assumed) {
                    Some(branch) => pending.push(branch),
                    None => pending.extend(self.graph[id].operands()),
                }
            }
        }
        nodes
    }

    fn taken_branch(&self, id: Id, assumed: &Assumed) -> Option<Id> {
        let Node::Apply(Primitive::Select, operands) = &self.graph[id] else { return None };
        assumed.get(&operands[0]).map(|&holds| operands[if holds { 1 } else { 2 }])
    }
}

fn with(assumed: &Assumed, condition: Id, holds: bool) -> Assumed {
    assumed.iter().map(|(&id, &holds)| (id, holds)).chain([(condition, holds)]).collect()
}

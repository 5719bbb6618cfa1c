//! Decides how a formula runs: its passes, stages, regions and loops. All of it is data, which the emitters only print.

pub mod bounds;
pub mod loops;
pub mod regions;
mod roots;
mod scalars;
pub mod stages;
mod temporaries;

use crate::derive::wholes::{self, Overflow};
use crate::derive::{Analysis, Derived};
use crate::ir::{Graph, Id, Node, Primitive};
use crate::model::{Body, Op};
use regions::Schedule;
pub use scalars::Scalars;
use stages::Plan;

/// An op with every decision about it made.
pub struct Scheduled<'a> {
    pub analysis: Analysis<'a>,
    /// For a formula.
    pub passes: Option<Passes>,
    pub tests: Tests,
}

/// How a formula op runs.
#[allow(clippy::large_enum_variant, reason = "there is one for each op")]
pub enum Passes {
    /// Over elements or rows.
    Rows { forward: Plan, backward: Vec<Subset> },
    /// Over named axes.
    Regions { forward: Schedule, backward: Option<Schedule> },
}

/// A pass that computes some of the gradients, and passes on those that need no computing.
pub struct Subset {
    /// A bit for each that it computes, by its place among the gradients.
    pub computes: u64,
    pub plan: Plan,
}

/// A bool of a formula's attributes and sizes, which is worked out before the call starts.
pub struct Test {
    pub graph: Graph,
    pub holds: Id,
    pub scalars: Scalars,
}

/// All such that an op has.
#[derive(Default)]
pub struct Tests {
    /// The conditions of the ops that it calls, each with its message.
    pub inherited: Vec<(Test, String)>,
    /// For each output that is optional, whether it is there.
    pub presence: Vec<Option<Test>>,
}

impl Tests {
    pub fn new(op: &Op) -> Self {
        let Body::Formula(formula) = &op.body else { return Self::default() };
        let test = |condition: Id| {
            let mut graph = formula.graph.clone();
            let holds = for_kernels(&mut graph, op, &[condition])[0];
            Test { scalars: Scalars::given_for(&graph, [holds]), graph, holds }
        };
        Self {
            inherited: formula.conditions.iter().map(|it| (test(it.holds), it.message.clone())).collect(),
            presence: formula.presence.iter().map(|condition| condition.map(test)).collect(),
        }
    }
}

impl Passes {
    pub fn new(analysis: &Analysis) -> Option<Self> {
        let (op, Body::Formula(formula), Some(derived)) = (analysis.op, &analysis.op.body, &analysis.formula) else {
            return None;
        };
        let gradients = derived.gradients.as_deref();
        Some(if op.signature.axes.is_some() {
            let backward = gradients.map(|gradients| Schedule::backward(op, derived, gradients));
            Self::Regions { forward: Schedule::forward(op, formula, derived), backward }
        } else {
            let backward = gradients.map(|gradients| subsets(op, derived, gradients)).unwrap_or_default();
            Self::Rows { forward: Plan::forward(op, formula, derived), backward }
        })
    }
}

/// Enough passes that any wanted gradients can be had with no others, largest first: all, all but the first (as when
/// a pipeline has only the weights' left to do), each alone, and none.
fn subsets(op: &Op, derived: &Derived, gradients: &[Id]) -> Vec<Subset> {
    let is_passed = |&place: &usize| matches!(derived.graph[gradients[place]], Node::Read { .. });
    let (passed, computed): (Vec<usize>, Vec<usize>) = (0..gradients.len()).partition(is_passed);
    let mut subsets = vec![&computed[..]];
    subsets.extend((computed.len() > 2).then(|| &computed[1..]));
    subsets.extend(computed.chunks(1).filter(|_| computed.len() > 1));
    subsets.extend((!computed.is_empty() && !passed.is_empty()).then_some(&[][..]));
    let subset = |places: &[usize]| {
        let plan = Plan::backward(op, derived, gradients, |place| places.contains(&place) || passed.contains(&place));
        Subset { computes: places.iter().fold(0, |bits, place| bits | 1 << place), plan }
    };
    subsets.into_iter().map(subset).collect()
}

/// The values as kernels compute them: without `detach`, which only differentiation heeds, and with whole numbers settled.
pub fn for_kernels(graph: &mut Graph, op: &Op, roots: &[Id]) -> Vec<Id> {
    let roots = graph.rebuild(roots, |graph, _, node| match node {
        Node::Apply(Primitive::Detach, operands) => operands[0],
        other => graph.simplified(other),
    });
    wholes::settle(graph, &roots, Overflow::of(op))
}

/// The tensor, position or draw that a value is, also if it converts one, which the drivers do as they load it.
pub fn loaded(graph: &Graph, id: Id) -> Option<&Node> {
    Some(&graph[graph.before_conversion(id)])
        .filter(|node| matches!(node, Node::Read { .. } | Node::Position(_) | Node::Uniform(..)))
}

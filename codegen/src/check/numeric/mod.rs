//! Compares the written gradients of a formula with its derivatives, first and second.
//!
//! Random points come first. Then the search steers into each branch that none of them took, and names those that it
//! never reached. The number of points is bounded, so the cost is linear in the size of the formulas.

mod compare;
mod coverage;
mod inline;
pub mod point;
mod report;
mod search;
mod steer;

use inline::Inliner;
use point::{Extent, Space};
use search::Search;

use super::declare::Declared;
use crate::ir::{AxisSet, Graph, Id, Node, Primitive, Reduction};
use crate::link::Linker;
use crate::model::{Backward, Body, Composite, Condition, Formula, Fused, Op, Slot};
use crate::source::Span;

/// Where the parts of an op's gradient were written.
#[derive(Default)]
pub struct Places {
    /// The gradient of each differentiable argument, under `formula` and under `composite`.
    pub formula: Vec<Span>,
    pub composite: Vec<Span>,
    pub branches: Vec<Branch>,
}

/// An `if` of either formula.
#[derive(Clone, Copy)]
pub struct Branch {
    pub select: Id,
    /// Its value where the condition fails, and where it holds.
    pub ways: [Span; 2],
}

/// A gradient as written.
struct Claim {
    arg: usize,
    /// It has only axes that the argument has.
    value: Id,
    span: Span,
    /// Whether backward differentiates it for a second derivative.
    is_differentiated: bool,
    /// A bool, if it is judged only where that holds.
    only_where: Option<Id>,
}

/// All that the search looks at, in one graph.
struct Problem<'a> {
    op: &'a Op,
    graph: Graph,
    outputs: &'a [Id],
    claims: Vec<Claim>,
    /// False only where a call is sure to break the op's `require`.
    admissible: Id,
    space: Space<'a>,
}

/// Reports each gradient that is wrong at some point that meets the requirements, and what no point could test.
pub fn check(declared: &Declared, op: &Op, places: &Places, linker: Linker) {
    let Some(problem) = Problem::new(op, places, linker) else { return };
    if let Extent::Named { rules, .. } = &problem.space.extent
        && let Body::Formula(formula) = &op.body
        && let Some(axis) = (0..rules.len()).find(|&axis| rules[axis].is_none() && formula.sizes[axis].rule.is_some())
    {
        return report::unknown_size(declared, &problem, axis);
    }
    let findings = Search::new(&problem).run();
    report::all(declared, &problem, &findings, &places.branches);
}

/// What an op and those that it calls require of its attributes and the length of its row, with the graph that holds it.
pub fn conditions(op: &Op, formula: &Formula) -> (Graph, Vec<Condition>) {
    let mut inliner = Inliner::new(op, formula, None);
    let mut conditions = [inliner.conditions(), formula.conditions.clone()].concat();
    let mut graph = inliner.graph;
    if formula.reduce.as_ref().is_some_and(|reduce| reduce.nonempty) {
        let sides = [graph.count(AxisSet::ROW), graph.whole(0)];
        let message = "an empty axis cannot be reduced".to_owned();
        conditions.push(Condition { holds: graph.apply(Primitive::Gt, &sides), message });
    }
    (graph, conditions)
}

/// The same gradient, given that none arrives for an output that is absent.
fn without_absent_outputs(graph: &mut Graph, formula: &Formula, gradient: Id) -> Id {
    if formula.presence.iter().all(Option::is_none) {
        return gradient;
    }
    graph.rewrite(&[gradient], |graph, id| match graph[id] {
        Node::GradPresent(output) => formula.presence[output],
        Node::Read { slot: Slot::OutputGrad(output), .. } => {
            let operands = [formula.presence[output]?, id, graph.number(0.0)];
            Some(graph.apply(Primitive::Select, &operands))
        }
        _ => None,
    })[0]
}

impl<'a> Problem<'a> {
    fn new(op: &'a Op, places: &Places, linker: Linker) -> Option<Self> {
        let (Body::Formula(formula), Backward::Written(gradient)) = (&op.body, &op.backward) else { return None };
        let forward = formula.graph.reachable(formula.outputs.iter().copied());
        let is_inexact = |&id: &Id| matches!(&formula.graph[id], Node::Inlined(call, _) if !call.gradient.is_exact);
        if gradient.inexact.is_some() || forward.iter().any(is_inexact) {
            return None;
        }
        let mut inliner = Inliner::new(op, formula, Some(linker));
        let mut claims = Vec::new();
        for (place, arg) in op.signature.differentiable_args().enumerate() {
            if let Some(Fused::Formula { gradients, .. }) = &gradient.fused {
                let is_differentiated = matches!(gradient.composite, Composite::Default);
                let (value, span) = (gradients[place], places.formula[place]);
                claims.push(Claim { arg, value, span, is_differentiated, only_where: None });
            }
            if let (Composite::Rules { gradients, .. }, None) = (&gradient.composite, &op.signature.axes)
                && let Some(value) = inliner.gradient(&gradients[place], arg)
            {
                let only_where = (!op.requirements.is_empty()).then(|| inliner.surely_admissible());
                claims.push(Claim { arg, value, span: places.composite[place], is_differentiated: true, only_where });
            }
        }
        let rules = formula.sizes.iter().map(|size| inliner.size(size.rule.as_ref()?)).collect();
        let (admissible, mut graph) = (inliner.admissible(), inliner.graph);
        for claim in &mut claims {
            claim.value = without_absent_outputs(&mut graph, formula, claim.value);
            let lacking = graph.axes(claim.value) - op.signature.args[claim.arg].axes();
            claim.value = graph.simplified(Node::Reduce(Reduction::Sum, lacking, claim.value));
        }
        let extent = match formula.reduce {
            _ if op.signature.axes.is_some() => {
                let nodes =
                    graph.reachable(formula.outputs.iter().copied().chain(claims.iter().map(|claim| claim.value)));
                let tensors = op.signature.args.iter().map(|arg| arg.axes()).chain(formula.output_axes.iter().copied());
                let domains = nodes.iter().map(|&id| graph.domain(id)).chain(tensors).collect();
                let subscripted = nodes.iter().flat_map(|&id| graph.subscripts(id)).map(|it| it.0).collect();
                Extent::Named { rules, domains, subscripted }
            }
            Some(_) => Extent::Row,
            None => Extent::OneElement,
        };
        let space = Space { args: &op.signature.args, dtypes: op.dtypes, output_axes: &formula.output_axes, extent };
        (!claims.is_empty()).then_some(Self { op, graph, outputs: &formula.outputs, claims, admissible, space })
    }
}

//! Compares the written gradients of a formula with its derivatives, first and second.
//!
//! Random points come first. Then the search steers into each branch that none of them took, and names those that it
//! never reached. The number of points is bounded, so the cost is linear in the size of the formulas.

mod compare;
mod coverage;
pub mod dual;
mod inline;
pub mod point;
mod report;
mod search;
mod steer;

pub use inline::Callees;
use inline::Inliner;
use point::Space;
use search::Search;

use super::declare::Declared;
use crate::formula::{Graph, Id, Level};
use crate::model::{Backward, Body, Composite, Fused, Op};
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
pub fn check(declared: &Declared, op: &Op, places: &Places, callees: &Callees) {
    let Some(problem) = Problem::new(op, places, callees) else { return };
    let findings = Search::new(&problem).run();
    report::all(declared, &problem, &findings, &places.branches);
}

impl<'a> Problem<'a> {
    fn new(op: &'a Op, places: &Places, callees: &Callees) -> Option<Self> {
        let (Body::Formula(formula), Backward::Written(gradient)) = (&op.body, &op.backward) else { return None };
        if gradient.inexact.is_some() {
            return None;
        }
        let least = if formula.reduce.is_some() { Level::Row } else { Level::Element };
        let output_levels: Vec<_> = formula.outputs.iter().map(|&id| formula.graph.level(id).max(least)).collect();
        let mut inliner = Inliner::new(op, formula, &output_levels, callees);
        let mut claims = Vec::new();
        for (place, arg) in op.signature.differentiable_args().enumerate() {
            if let Some(Fused::Formula { gradients, .. }) = &gradient.fused {
                let is_differentiated = matches!(gradient.composite, Composite::Default);
                let (value, span) = (gradients[place], places.formula[place]);
                claims.push(Claim { arg, value, span, is_differentiated, only_where: None });
            }
            if let Composite::Rules { gradients, .. } = &gradient.composite
                && let Some(value) = inliner.gradient(&gradients[place], arg)
            {
                let only_where = (!op.requirements.is_empty()).then(|| inliner.surely_admissible());
                claims.push(Claim { arg, value, span: places.composite[place], is_differentiated: true, only_where });
            }
        }
        let (admissible, graph, has_rows) = (inliner.admissible(), inliner.graph, formula.reduce.is_some());
        let space = Space { args: &op.signature.args, dtypes: op.dtypes, output_levels, has_rows };
        (!claims.is_empty()).then_some(Self { op, graph, outputs: &formula.outputs, claims, admissible, space })
    }
}

//! Which ways the tested points have gone, and which others an ordinary input might go.

use super::point::{Kind, Space};
use super::steer::margin;
use crate::evaluate::{Interpreter, Point, Values};
use crate::ir::{Graph, Id, Node, Primitive as P, Ty};
use crate::model::Slot;

/// Something for each outcome of a test: false, and then true.
type Ways = [bool; 2];

pub struct Coverage {
    /// For each branch and each bool, where a tested point has gone.
    taken: Vec<Ways>,
    /// For each bool, where a point that breaks a requirement has gone.
    inadmissible: Vec<Ways>,
}

impl Coverage {
    pub fn new(graph: &Graph) -> Self {
        Self { taken: vec![[false; 2]; graph.len()], inadmissible: vec![[false; 2]; graph.len()] }
    }

    pub fn has_both_ways(&self, branch: Id) -> bool {
        self.taken[branch.index()] == [true; 2]
    }

    /// Returns the lanes at which a way was taken for the first time. They must be compared.
    pub fn note_tested(&mut self, graph: &Graph, values: &Values, live: &[(Id, usize)]) -> Vec<usize> {
        let mut is_new = |&(id, lane): &(Id, usize)| {
            let way = match &graph[id] {
                Node::Apply(P::Select, operands) => Some(values.at(operands[0], lane).value != 0.0),
                node if is_kink(node) => margin(node, values, lane).map(|margin| margin.value > 0.0),
                _ => (graph.ty(id) == Ty::Bool).then(|| values.at(id, lane).value != 0.0),
            };
            way.is_some_and(|way| !std::mem::replace(&mut self.taken[id.index()][usize::from(way)], true))
        };
        live.iter().filter(|place| is_new(place)).map(|&(_, lane)| lane).collect()
    }

    pub fn note_inadmissible(&mut self, interpreter: &Interpreter, values: &Values) {
        for &id in &interpreter.nodes {
            self.inadmissible[id.index()][usize::from(values.at(id, 0).value != 0.0)] = true;
        }
    }

    /// The ways that were not taken by an `if` that was reached, although an ordinary input might take them.
    pub fn unreached(&self, interpreter: &Interpreter, space: &Space, valid: &Point) -> Vec<(Id, bool)> {
        let (graph, possible) = (interpreter.graph, self.ordinary_outcomes(interpreter, space, valid));
        let missing = |&id: &Id| {
            let (Node::Apply(P::Select, operands), [failed, held]) = (&graph[id], self.taken[id.index()]) else {
                return None;
            };
            (failed != held && possible[operands[0].index()][usize::from(failed)]).then_some((id, failed))
        };
        interpreter.nodes.iter().filter_map(missing).collect()
    }

    /// What each bool can be at an admissible point that is finite, not empty, and on no edge.
    fn ordinary_outcomes(&self, interpreter: &Interpreter, space: &Space, valid: &Point) -> Vec<Ways> {
        let (graph, at_zero) = (interpreter.graph, interpreter.run(&space.with_zero_tensors(valid), None, None));
        let (mut possible, mut is_continuous) = (vec![[true; 2]; graph.len()], vec![false; graph.len()]);
        for &id in &interpreter.nodes {
            let (node, taken) = (&graph[id], self.taken[id.index()]);
            let has_continuous = node.operands().iter().any(|operand| is_continuous[operand.index()]);
            is_continuous[id.index()] = graph.ty(id) == Ty::Number
                && match *node {
                    Node::Read { slot: Slot::Arg(arg), .. } | Node::Attribute { arg, .. } => {
                        space.kind(arg) == Kind::Real
                    }
                    Node::Read { slot: Slot::Output(output), .. } => is_continuous[interpreter.outputs[output].index()],
                    Node::Read { .. } | Node::Uniform(..) => true,
                    Node::Apply(primitive, _) if primitive.is_stepped() => false,
                    _ => has_continuous,
                };
            let of = |operand: usize| possible[node.operands()[operand].index()];
            let is_ruled_out = || graph.is_scalar(id) && self.inadmissible[id.index()][usize::from(taken[0])];
            // As `norm > 0` is, whose other way holds nothing but its edge.
            let is_on_edge_at_zero =
                || has_continuous && margin(node, &at_zero, 0).is_some_and(|margin| margin.value == 0.0);
            possible[id.index()] = match node {
                Node::Apply(P::Not, _) => [of(0)[1], of(0)[0]],
                Node::Apply(P::And, _) => [of(0)[0] || of(1)[0], of(0)[1] && of(1)[1]],
                Node::Apply(P::Or, _) => [of(0)[0] && of(1)[0], of(0)[1] || of(1)[1]],
                Node::Apply(P::IsNan | P::IsInf, _) => [true, false],
                Node::Apply(P::IsFinite, _) => [false, true],
                Node::Apply(_, operands) if tests_for_non_finite(graph, operands) => taken,
                Node::Apply(P::Eq, _) if has_continuous => [true, false],
                Node::Apply(P::Ne, _) if has_continuous => [false, true],
                Node::Apply(_, operands)
                    if !tests_for_empty(graph, operands) && !is_ruled_out() && !is_on_edge_at_zero() =>
                {
                    [true; 2]
                }
                _ => taken,
            };
        }
        possible
    }
}

/// As `x != x` and `x > -INFINITY` do.
fn tests_for_non_finite(graph: &Graph, operands: &[Id]) -> bool {
    let is_infinite = |&id: &Id| {
        let unsigned = if let Node::Apply(P::Neg, negated) = &graph[id] { negated[0] } else { id };
        graph.as_number(unsigned).is_some_and(f64::is_infinite)
    };
    matches!(operands, [a, b] if a == b) || operands.iter().any(is_infinite)
}

fn tests_for_empty(graph: &Graph, operands: &[Id]) -> bool {
    compares_a_count(graph, operands)
        && operands.iter().any(|&id| graph.as_number(id).is_some_and(|number| number <= 1.0))
}

pub fn compares_a_count(graph: &Graph, operands: &[Id]) -> bool {
    operands.iter().any(|&id| matches!(graph[graph.before_conversion(id)], Node::Count(_)))
}

pub fn is_kink(node: &Node) -> bool {
    matches!(node, Node::Apply(P::Maximum | P::Minimum | P::Abs, _))
}

pub fn is_branch(node: &Node) -> bool {
    is_kink(node) || matches!(node, Node::Apply(P::Select, _))
}

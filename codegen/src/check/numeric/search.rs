//! Chooses the points at which gradients are compared.

use super::compare::{Comparison, Verdict};
use super::coverage::{Coverage, compares_a_count, is_branch, is_kink};
use super::point::Extent;
use super::steer::{Steering, margin};
use super::{Claim, Problem};
use crate::evaluate::{Interpreter, Point, Random, Values};
use crate::ir::{AxisSet, Id, Node, Primitive};

const RANDOM_POINTS: usize = 32;
const STEERED_POINTS: usize = 256;
const TRIES_PER_BRANCH: usize = 24;
/// Steps towards the domain from one point outside it.
const REPAIRS: usize = 12;

pub struct Findings {
    /// One for each claim.
    pub verdicts: Vec<Verdict>,
    /// The ways of each `if` that some input may take, but no point did.
    pub unreached: Vec<(Id, bool)>,
}

pub struct Search<'a> {
    problem: &'a Problem<'a>,
    interpreter: Interpreter<'a>,
    /// Evaluates the rules for sizes alone.
    sizes: Interpreter<'a>,
    verdicts: Vec<Verdict>,
    coverage: Coverage,
    random: Random,
}

impl<'a> Search<'a> {
    pub(super) fn new(problem: &'a Problem) -> Self {
        let claimed = problem.claims.iter().flat_map(|claim| [claim.value].into_iter().chain(claim.only_where));
        let roots: Vec<Id> = claimed.chain([problem.admissible]).collect();
        let rules = if let Extent::Named { rules, .. } = &problem.space.extent { &rules[..] } else { &[] };
        Self {
            problem,
            sizes: Interpreter::new(&problem.graph, &[], &rules.iter().flatten().copied().collect::<Vec<_>>()),
            interpreter: Interpreter::new(&problem.graph, problem.outputs, &roots),
            verdicts: problem.claims.iter().map(|_| Verdict::Untested).collect(),
            coverage: Coverage::new(&problem.graph),
            random: Random(0),
        }
    }

    pub fn run(mut self) -> Findings {
        let (mut valid, mut unreached) = (self.scatter(), Vec::new());
        if !valid.is_empty() {
            self.take_branches(&mut valid);
            self.probe_edges(&valid);
            unreached = self.coverage.unreached(&self.interpreter, &self.problem.space, &valid[0]);
        }
        Findings { verdicts: self.verdicts, unreached }
    }

    /// Tests random points, and returns those that were valid.
    fn scatter(&mut self) -> Vec<Point> {
        let mut valid = Vec::new();
        // A narrow domain, or narrow requirements, get more tries.
        for number in 0..8 * RANDOM_POINTS {
            let mut point = self.problem.space.draw(number, &mut self.random);
            let has_shape = self.problem.space.resize(&mut point, None, &self.sizes, &mut self.random).is_some();
            if has_shape && self.test(&mut point, if number % 2 == 0 { 0 } else { REPAIRS }) {
                valid.push(point);
            }
            if valid.len() == RANDOM_POINTS {
                break;
            }
        }
        valid
    }

    /// Steers into each branch that no point has taken.
    fn take_branches(&mut self, valid: &mut Vec<Point>) {
        let (graph, mut budget) = (&self.problem.graph, STEERED_POINTS);
        let branches: Vec<Id> = self.interpreter.nodes.iter().copied().filter(|&id| is_branch(&graph[id])).collect();
        let everywhere = graph.tests_among(&self.interpreter.nodes);
        for &branch in branches.iter().rev() {
            if self.coverage.has_both_ways(branch) || budget == 0 {
                continue;
            }
            let own = match &graph[branch] {
                Node::Apply(Primitive::Select, operands) => graph.tests_among(&graph.reachable([operands[0]])),
                _ => vec![branch],
            };
            let mut point = valid[0].clone();
            for attempt in 0..TRIES_PER_BRANCH.min(budget) {
                if attempt % 6 == 0 {
                    point = valid[self.random.below(valid.len())].clone();
                }
                // The branch may lie inside another, which its own tests do not open.
                let tests = if attempt % 3 == 2 || own.is_empty() { &everywhere } else { &own };
                let Some(test) = self.random.choose(tests) else { break };
                self.steering(1.0).cross(&mut point, test, 0);
                budget -= 1;
                if self.test(&mut point, 2) && self.coverage.has_both_ways(branch) {
                    valid.push(point);
                    break;
                }
            }
        }
    }

    /// Tests close to both sides of each threshold, in case two formulas put it in different places.
    fn probe_edges(&mut self, valid: &[Point]) {
        let (graph, nodes) = (&self.problem.graph, &self.interpreter.nodes);
        let mut edges = graph.tests_among(nodes);
        edges.extend(nodes.iter().filter(|&&id| is_kink(&graph[id])));
        let counts = |id: Id| compares_a_count(graph, graph[id].operands());
        for edge in edges.into_iter().filter(|&id| !graph.is_scalar(id) || counts(id)).take(STEERED_POINTS / 4) {
            let mut point = valid[self.random.below(valid.len())].clone();
            // A count lands on its edge or beside it by chance.
            for _ in 0..if counts(edge) { 8 } else { 2 } {
                self.steering(1e-3).cross(&mut point, edge, 0);
                self.test(&mut point, 0);
            }
        }
    }

    fn steering(&mut self, reach: f64) -> Steering<'_> {
        Steering {
            interpreter: &self.interpreter,
            sizes: &self.sizes,
            space: &self.problem.space,
            random: &mut self.random,
            reach,
        }
    }

    /// Moves the point into the op's domain, compares the gradients there, and says whether it could.
    fn test(&mut self, point: &mut Point, repairs: usize) -> bool {
        let Some(values) = self.repair(point, repairs) else { return false };
        let problem = self.problem;
        let applies = |claim: &Claim| {
            !point.args[claim.arg].is_empty() && claim.only_where.is_none_or(|holds| values.at(holds, 0).value != 0.0)
        };
        let gradients = problem.claims.iter().filter(|claim| applies(claim)).map(|claim| claim.value);
        let live = self.interpreter.live(&values, problem.outputs.iter().copied().chain(gradients));
        // Past f64's range, two right formulas need not agree.
        if live.iter().any(|&(id, lane)| is_out_of_range(&problem.graph[id], &values, id, lane)) {
            return false;
        }
        let new_ways = self.coverage.note_tested(&problem.graph, &values, &live);
        for (claim, verdict) in problem.claims.iter().zip(&mut self.verdicts).filter(|pair| applies(pair.0)) {
            if let (Verdict::Untested | Verdict::Agrees, Some(axes)) =
                (&verdict, stray(&self.interpreter, problem, claim, &values))
            {
                *verdict = Verdict::Strays(point.clone(), axes);
            }
            // Steering moves the first place of the row, and a mistake may show only there or only elsewhere.
            let (mut places, len) = (vec![0], point.args[claim.arg].len());
            if len > 1 {
                places.push(1 + self.random.below(len - 1));
                places
                    .extend(new_ways.iter().map(|&lane| point.shape.place(problem.space.args[claim.arg].axes(), lane)));
                // With subscripts, the ends are where a gradient goes wrong.
                places.extend(problem.op.signature.axes.as_ref().map(|_| len - 1));
                places.sort_unstable();
                places.dedup();
            }
            for place in places {
                let random = &mut self.random;
                Comparison { problem, interpreter: &self.interpreter, claim, point, place, random }.judge(verdict);
            }
        }
        true
    }

    /// The values at the point, once it meets the requirements and the forward formula is defined there.
    fn repair(&mut self, point: &mut Point, mut repairs: usize) -> Option<Values<'a>> {
        let (graph, admissible) = (&self.problem.graph, self.problem.admissible);
        loop {
            let values = self.interpreter.run(point, None, None);
            let (culprit, lane) = match self.fault(&values) {
                Some((id, lane)) => margin(&graph[id], &values, lane).map(|_| (id, lane))?,
                None if values.at(admissible, 0).value != 0.0 => return Some(values),
                None => {
                    self.coverage.note_inadmissible(&self.interpreter, &values);
                    (self.random.choose(&graph.tests_among(&graph.reachable([admissible])))?, 0)
                }
            };
            repairs = repairs.checked_sub(1)?;
            self.steering(1.0).cross(point, culprit, lane);
        }
    }

    /// The first node that takes the forward formula outside its domain.
    fn fault(&self, values: &Values) -> Option<(Id, usize)> {
        let outputs = self.interpreter.outputs;
        let is_defined = outputs.iter().all(|&id| values.all(id).iter().all(|dual| !dual.value.is_nan()));
        self.interpreter.live(values, outputs.iter().copied()).into_iter().rev().find(|&(id, lane)| {
            let value = values.at(id, lane).value;
            match self.interpreter.graph[id] {
                Node::InRange(..) => self.interpreter.is_out_of_range(values, id, lane),
                Node::Apply(Primitive::Div | Primitive::FloorDiv, ref operands)
                    if values.at(operands[1], lane).value == 0.0 =>
                {
                    true
                }
                _ => value.is_nan() && !is_defined,
            }
        })
    }
}

/// The axis outside which a gradient reads with no `unwrap_or`.
fn stray(interpreter: &Interpreter, problem: &Problem, claim: &Claim, values: &Values) -> Option<AxisSet> {
    problem.op.signature.axes.as_ref()?;
    interpreter.live(values, std::iter::once(claim.value)).into_iter().find_map(|(id, lane)| match problem.graph[id] {
        Node::InRange(axes, _) if interpreter.is_out_of_range(values, id, lane) => Some(axes),
        _ => None,
    })
}

/// Whether the node overflowed or underflowed, or is near to doing so in a product.
fn is_out_of_range(node: &Node, values: &Values, id: Id, lane: usize) -> bool {
    use Primitive::{Cosh, Erfc, Exp, Exp2, Expm1, Mul, Pow, Sigmoid, Sinh};
    let Node::Apply(Cosh | Erfc | Exp | Exp2 | Expm1 | Mul | Pow | Sigmoid | Sinh, operands) = node else {
        return false;
    };
    let is_ordinary = |id: &Id| values.at(*id, lane).value.is_normal();
    let size = values.at(id, lane).value.abs();
    !(1e-100..=1e100).contains(&size) && !size.is_nan() && operands.iter().all(is_ordinary)
}

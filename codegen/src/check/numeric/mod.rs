//! Compares a written gradient with the derivative of the forward formula.
//!
//! Random points come first. Then the search steers into each branch, of either formula, that none of them took. The
//! number of points is bounded, so the cost is linear in the size of the formulas.

pub mod dual;
pub mod point;
mod steer;

use dual::{Coordinate, Interpreter, Values};
use point::{Kind, Point, Random, Space, bracket, digits};
use steer::{Steering, margin};

use super::declare::Declared;
use crate::diagnostic::Code;
use crate::formula::{Id, Level, Node, Primitive, Ty};
use crate::model::{Arg, Formula, Placement, Requirement, Signature, Slot};
use crate::source::Span;

const RANDOM_POINTS: usize = 32;
const STEERED_POINTS: usize = 256;
const TRIES_PER_BRANCH: usize = 24;
/// Steps towards the domain from one point outside it.
const REPAIRS: usize = 12;
const TOLERANCE: f64 = 1e-6;
/// A difference counts only if it is this many times what noise in the eighth digit causes.
const NOISE_FACTOR: f64 = 100.0;

/// A gradient as written.
pub struct Claim {
    pub arg: usize,
    pub value: Id,
    pub span: Span,
}

enum Verdict {
    Untested,
    Agrees,
    Wrong { point: Point, lane: usize, given: f64, right: f64 },
}

/// Reports each gradient that is wrong at some point that meets the requirements, or that no point could test.
pub fn check(op: &Declared, signature: &Signature, formula: &Formula, claims: &[Claim], requirements: &[Requirement]) {
    let least = if formula.reduce.is_some() { Level::Row } else { Level::Element };
    let output_levels = formula.outputs.iter().map(|&id| formula.graph.level(id).max(least)).collect();
    let space = Space { args: &signature.args, dtypes: op.dtypes, output_levels, has_rows: formula.reduce.is_some() };
    let gradients: Vec<Id> = claims.iter().map(|claim| claim.value).collect();
    let interpreter = Interpreter::new(&formula.graph, &formula.outputs, &gradients);
    let mut search = Search {
        interpreter: &interpreter,
        space: &space,
        signature,
        requirements,
        claims,
        verdicts: claims.iter().map(|_| Verdict::Untested).collect(),
        taken: vec![[false; 2]; formula.graph.len()],
        random: Random(0),
    };
    search.run();
    for (claim, verdict) in claims.iter().zip(&search.verdicts) {
        search.report(op, claim, verdict);
    }
}

struct Search<'a> {
    interpreter: &'a Interpreter<'a>,
    space: &'a Space<'a>,
    signature: &'a Signature,
    requirements: &'a [Requirement],
    claims: &'a [Claim],
    verdicts: Vec<Verdict>,
    /// For each branching node, which of its two ways a tested point has gone.
    taken: Vec<[bool; 2]>,
    random: Random,
}

impl Search<'_> {
    fn run(&mut self) {
        let mut valid = self.scatter();
        if !valid.is_empty() {
            self.take_branches(&mut valid);
            self.probe_edges(&valid);
        }
    }

    /// Tests random points, and returns those that were valid.
    fn scatter(&mut self) -> Vec<Point> {
        let mut valid = Vec::new();
        // A narrow domain, or narrow requirements, get more tries.
        for number in 0..8 * RANDOM_POINTS {
            let mut point = self.space.draw(number, &mut self.random);
            if self.test(&mut point, if number % 2 == 0 { 0 } else { REPAIRS }) {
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
        let (graph, mut budget) = (self.interpreter.graph, STEERED_POINTS);
        for &branch in self.interpreter.nodes.iter().rev().filter(|&&id| is_branch(&graph[id])) {
            if self.taken[branch.index()] == [true; 2] || budget == 0 {
                continue;
            }
            let everywhere = self.tests_among(&self.interpreter.nodes);
            let own = match &graph[branch] {
                Node::Apply(Primitive::Select, operands) => self.tests_among(&graph.reachable([operands[0]])),
                _ => vec![branch],
            };
            let mut point = valid[0].clone();
            for attempt in 0..TRIES_PER_BRANCH.min(budget) {
                if attempt % 6 == 0 {
                    point = valid[self.random.below(valid.len())].clone();
                }
                // The branch may lie inside another, which its own tests do not open.
                let Some(test) =
                    self.random.choose(if attempt % 3 == 2 || own.is_empty() { &everywhere } else { &own })
                else {
                    break;
                };
                self.steering(1.0).cross(&mut point, test, 0);
                budget -= 1;
                if self.test(&mut point, 2) && self.taken[branch.index()] == [true; 2] {
                    valid.push(point);
                    break;
                }
            }
        }
    }

    /// Tests close to both sides of each threshold, in case the two formulas put it in different places.
    fn probe_edges(&mut self, valid: &[Point]) {
        let (graph, nodes) = (self.interpreter.graph, &self.interpreter.nodes);
        let mut edges = self.tests_among(nodes);
        edges.extend(nodes.iter().filter(|&&id| is_kink(&graph[id])));
        for &edge in edges.iter().filter(|&&id| graph.level(id) != Level::Scalar).take(STEERED_POINTS / 4) {
            let mut point = valid[self.random.below(valid.len())].clone();
            for _ in 0..2 {
                self.steering(1e-3).cross(&mut point, edge, 0);
                self.test(&mut point, 0);
            }
        }
    }

    fn steering(&mut self, reach: f64) -> Steering<'_> {
        Steering { interpreter: self.interpreter, space: self.space, random: &mut self.random, reach }
    }

    /// The nodes that make a bool from something else.
    fn tests_among(&self, nodes: &[Id]) -> Vec<Id> {
        let graph = self.interpreter.graph;
        let is_test = |&id: &Id| {
            graph.ty(id) == Ty::Bool && graph[id].operands().iter().all(|&each| graph.ty(each) == Ty::Number)
        };
        nodes.iter().copied().filter(is_test).collect()
    }

    /// Moves the point into the forward formula's domain, compares the gradients there, and says whether it could.
    fn test(&mut self, point: &mut Point, repairs: usize) -> bool {
        let mut values = self.interpreter.run(point, None, None);
        for repair in 0..=repairs {
            match self.fault(point, &values) {
                None => break,
                Some((id, lane))
                    if repair < repairs && margin(&self.interpreter.graph[id], &values, lane).is_some() =>
                {
                    self.steering(1.0).cross(point, id, lane);
                    values = self.interpreter.run(point, None, None);
                }
                Some(_) => return false,
            }
        }
        let holds = |requirement: &Requirement| {
            self.space.evaluate(&requirement.condition, point, &mut Vec::new()) != Some(0.0)
        };
        if !self.requirements.iter().all(holds) {
            return false;
        }
        let present = || self.claims.iter().filter(|claim| !point.args[claim.arg].is_empty());
        let live = self
            .interpreter
            .live(&values, self.interpreter.outputs.iter().copied().chain(present().map(|claim| claim.value)));
        // Past f64's range, two right formulas need not agree.
        if live.iter().any(|&(id, lane)| is_out_of_range(&self.interpreter.graph[id], &values, id, lane)) {
            return false;
        }
        for (index, claim) in self.claims.iter().enumerate().filter(|(_, claim)| !point.args[claim.arg].is_empty()) {
            // Steering moves the first place of the row, and a mistake may show only there or only elsewhere.
            let other = (point.args[claim.arg].len() > 1).then(|| 1 + self.random.below(point.row - 1));
            for lane in [0].into_iter().chain(other) {
                self.compare(index, point, lane);
            }
        }
        for (id, lane) in live {
            if let Some(way) = way_taken(&self.interpreter.graph[id], &values, lane) {
                self.taken[id.index()][usize::from(way)] = true;
            }
        }
        true
    }

    /// The first node that takes the forward formula outside its domain.
    fn fault(&self, point: &Point, values: &Values) -> Option<(Id, usize)> {
        let outputs = self.interpreter.outputs;
        let is_defined = outputs.iter().all(|&id| values.lanes(id).iter().all(|dual| !dual.value.is_nan()));
        self.interpreter.live(values, outputs.iter().copied()).into_iter().rev().find(|&(id, lane)| {
            let value = values.at(id, lane).value;
            match self.interpreter.graph[id] {
                Node::InRow(_) => value.fract() != 0.0 || !(0.0..point.row as f64).contains(&value),
                Node::Apply(Primitive::Div, ref operands) if values.at(operands[1], lane).value == 0.0 => true,
                _ => value.is_nan() && !is_defined,
            }
        })
    }

    fn compare(&mut self, index: usize, point: &Point, lane: usize) {
        if let Verdict::Wrong { .. } = self.verdicts[index] {
            return;
        }
        let (given, right) = self.gradients(&self.claims[index], point, lane, None);
        if !right.is_finite() {
            return;
        }
        let mut agrees = (given - right).abs() <= TOLERANCE * right.abs();
        if !agrees {
            // Cancellation can leave either side with few right digits. Noise shows how few.
            let mut noise = Random(self.random.next());
            agrees = (0..8).any(|_| {
                let (noisy_given, noisy_right) = self.gradients(&self.claims[index], point, lane, Some(&mut noise));
                let spread = (noisy_given - given).abs() + (noisy_right - right).abs();
                if given.is_finite() {
                    spread.is_nan() || (given - right).abs() <= NOISE_FACTOR * spread
                } else {
                    noisy_given.is_finite()
                }
            });
        }
        self.verdicts[index] =
            if agrees { Verdict::Agrees } else { Verdict::Wrong { point: point.clone(), lane, given, right } };
    }

    /// The written gradient of one number of an argument, and the right one.
    fn gradients(&self, claim: &Claim, point: &Point, lane: usize, noise: Option<&mut Random>) -> (f64, f64) {
        let values = self.interpreter.run(point, Some(Coordinate { arg: claim.arg, lane }), noise);
        let mut right = 0.0;
        for (index, &id) in self.interpreter.outputs.iter().enumerate() {
            if self.signature.outputs[index].is_differentiable() {
                right += point.output_grads[index]
                    .iter()
                    .zip(values.lanes(id))
                    .map(|(grad, dual)| grad * dual.tangent)
                    .sum::<f64>();
            }
        }
        let is_summed = self.signature.args[claim.arg].placement == Placement::Row
            && self.interpreter.graph.level(claim.value) == Level::Element;
        let given = if is_summed {
            values.lanes(claim.value).iter().map(|dual| dual.value).sum()
        } else {
            values.at(claim.value, lane).value
        };
        (given, right)
    }

    fn report(&self, op: &Declared, claim: &Claim, verdict: &Verdict) {
        let (report, name) = (op.entry.report, format!("{}_grad", self.signature.args[claim.arg].name));
        let forward = op.entry.fields.get("formula").map_or(op.entry.name.span, |field| field.key.span);
        match verdict {
            Verdict::Agrees => {}
            Verdict::Untested => {
                report
                    .add(Code::UncheckedGradient, claim.span, format_args!("`{name}` could not be checked"))
                    .also(forward, "no point was found at which this formula has a finite derivative")
                    .help("see whether the formula and its `require` leave any valid input");
            }
            Verdict::Wrong { point, lane, given, right } => {
                let place = if point.args[claim.arg].len() > 1 { format!(" at index {lane}") } else { String::new() };
                let is_unusual = |(arg, numbers): (&Arg, &Vec<f64>)| {
                    !arg.ty.is_tensor() && numbers.first().copied() != point::default(arg)
                };
                let has_attributes = self.signature.args.iter().zip(&point.args).any(is_unusual);
                let exclude = if has_attributes { "rule these attributes out with `require`, " } else { "" };
                report
                    .add(
                        Code::WrongGradient,
                        claim.span,
                        format_args!("`{name}` is not the derivative of `{}`", op.entry.name),
                    )
                    .label(format_args!(
                        "this gives {}{place}, but the derivative is {}",
                        digits(*given),
                        digits(*right)
                    ))
                    .also(forward, "the forward formula")
                    .note(format_args!("with {}", self.show(point)))
                    .help(format_args!(
                        "correct it, {exclude}use `backward: auto`, or give the reason under `inexact`"
                    ));
            }
        }
    }

    fn is_read(&self, wanted: Slot) -> bool {
        self.interpreter.nodes.iter().any(|&id| match self.interpreter.graph[id] {
            Node::Read { slot, .. } => slot == wanted,
            Node::Present(arg) | Node::Chosen { arg, .. } => Slot::Arg(arg) == wanted,
            _ => false,
        })
    }

    fn show(&self, point: &Point) -> String {
        let Signature { args, outputs } = self.signature;
        let matters = |&index: &usize| self.space.kind(index) != Kind::Opaque && self.is_read(Slot::Arg(index));
        let args = (0..args.len())
            .filter(matters)
            .map(|index| format!("{} = {}", args[index].name, self.space.show(index, &point.args[index])));
        let row = |numbers: &mut dyn Iterator<Item = f64>| bracket(numbers.map(digits));
        let grads = outputs.iter().zip(&point.output_grads).filter(|(output, _)| output.is_differentiable());
        let grads =
            grads.map(|(output, numbers)| format!("{}_grad = {}", output.name, row(&mut numbers.iter().copied())));
        let draws = self.interpreter.nodes.iter().filter_map(|&id| match self.interpreter.graph[id] {
            Node::Uniform(draw) => {
                Some(format!("uniform() = {}", row(&mut (0..point.row).map(|lane| point.uniform(draw, lane)))))
            }
            _ => None,
        });
        args.chain(draws).chain(grads).collect::<Vec<_>>().join(", ")
    }
}

fn is_kink(node: &Node) -> bool {
    matches!(node, Node::Apply(Primitive::Maximum | Primitive::Minimum | Primitive::Abs, _))
}

fn is_branch(node: &Node) -> bool {
    is_kink(node) || matches!(node, Node::Apply(Primitive::Select, _))
}

fn way_taken(node: &Node, values: &Values, lane: usize) -> Option<bool> {
    match node {
        Node::Apply(Primitive::Select, operands) => Some(values.at(operands[0], lane).value != 0.0),
        _ if is_kink(node) => margin(node, values, lane).map(|margin| margin.value > 0.0),
        _ => None,
    }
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

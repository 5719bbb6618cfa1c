//! Moves a point to where random ones rarely fall: into a function's domain, or across a threshold.

use super::dual::{Coordinate, Dual, Interpreter, Values};
use super::point::{Kind, Point, Random, Space};
use crate::formula::{Id, Node, Primitive};
use crate::model::Slot;

const NEWTON_STEPS: usize = 24;

/// How far a node's operands are from the edge at which it changes its behaviour, if it has such an edge.
pub fn margin(node: &Node, values: &Values, lane: usize) -> Option<Dual> {
    use Primitive as P;
    let Node::Apply(primitive, operands) = node else { return None };
    let a = values.at(operands[0], lane);
    let edge: Dual = match primitive {
        P::Lt | P::Le | P::Gt | P::Ge | P::Eq | P::Ne | P::Maximum | P::Minimum => values.at(operands[1], lane),
        P::Abs | P::Sign | P::Sqrt | P::Rsqrt | P::Pow | P::Log | P::Log2 | P::Log10 => 0.0.into(),
        P::Log1p => (-1.0).into(),
        P::Acosh => 1.0.into(),
        P::Asin | P::Acos | P::Atanh => a.value.signum().into(),
        _ => return None,
    };
    Some(Dual { value: a.value - edge.value, tangent: a.tangent - edge.tangent })
}

pub struct Steering<'a> {
    pub interpreter: &'a Interpreter<'a>,
    pub space: &'a Space<'a>,
    pub random: &'a mut Random,
    /// How far past an edge to step: from 1e-4 up to this, relative to the point.
    pub reach: f64,
}

impl Steering<'_> {
    /// Changes one argument so that `id`, a test or a function with an edge, is likely to fall the other way.
    pub fn cross(&mut self, point: &mut Point, id: Id, lane: usize) {
        let graph = self.interpreter.graph;
        match graph[id] {
            Node::Present(arg) if point.args[arg].is_empty() => {
                point.args[arg] = self.space.numbers(arg, point.row, 0, self.random)
            }
            Node::Present(arg) => point.args[arg].clear(),
            Node::Chosen { arg, choice } if point.args[arg] != [choice as f64] => point.args[arg] = vec![choice as f64],
            Node::Chosen { arg, .. } | Node::Read { slot: Slot::Arg(arg), .. } => {
                point.args[arg] = self.space.numbers(arg, point.row, 0, self.random);
            }
            _ => {
                let movable = graph.reachable([id]).into_iter().filter_map(|id| match graph[id] {
                    Node::Read { slot: Slot::Arg(arg), .. } => Some(vec![arg]),
                    Node::Read { slot: Slot::Output(_), .. } => Some((0..point.args.len()).collect()),
                    _ => None,
                });
                let is_number = |&arg: &usize| {
                    matches!(self.space.kind(arg), Kind::Real | Kind::Whole) && !point.args[arg].is_empty()
                };
                if let Some(arg) = self.random.choose(&movable.flatten().filter(is_number).collect::<Vec<_>>()) {
                    self.solve(point, &graph[id], Coordinate { arg, lane });
                }
            }
        }
    }

    /// Finds the edge by Newton's method, and steps a little past it.
    fn solve(&mut self, point: &mut Point, node: &Node, along: Coordinate) {
        let (arg, place) = (along.arg, along.lane % point.args[along.arg].len());
        let (mut side, mut onward) = (None, 1.0);
        for _ in 0..NEWTON_STEPS {
            let Some(margin) = margin(node, &self.interpreter.run(point, Some(along), None), along.lane) else {
                return;
            };
            let (at, step) = (point.args[arg][place], -margin.value / margin.tangent);
            if !(at + step).is_finite() {
                return;
            }
            onward = -*side.get_or_insert(margin.value.signum()) * margin.tangent.signum();
            point.args[arg][place] += step;
            if step.abs() <= 1e-9 * at.abs() {
                break;
            }
        }
        let at = &mut point.args[arg][place];
        // On the edge itself a gradient is a convention, so a tensor is never put there.
        let wants_equality =
            matches!(node, Node::Apply(Primitive::Eq | Primitive::Ne, _)) && !self.space.args[arg].ty.is_tensor();
        if self.space.kind(arg) == Kind::Whole {
            *at = at.round() + onward * self.random.below(2) as f64;
        } else if !wants_equality {
            let scale = if *at == 0.0 || self.random.below(3) == 0 { 1.0 } else { at.abs() };
            *at += onward * scale * 10f64.powf(self.random.between(-4.0, self.reach.log10()));
        }
    }
}

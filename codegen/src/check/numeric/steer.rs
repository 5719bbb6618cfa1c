//! Moves a point to where random ones rarely fall: into a function's domain, or across a threshold.

use super::point::{Kind, Space};
use crate::evaluate::{Along, Dual, Interpreter, Point, Probe, Random, Slopes, Values};
use crate::ir::{Id, Node, Primitive};
use crate::limits;
use crate::model::Slot;

const NEWTON_STEPS: usize = 24;
/// How often a step past an edge is doubled, while rounding hides it.
const DOUBLINGS: usize = 40;
/// A step of Newton's leaves at least this much of an argument that it scales, since nothing scales back from zero.
const LEAST_FACTOR: f64 = 1e-3;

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
    pub sizes: &'a Interpreter<'a>,
    pub space: &'a Space<'a>,
    pub random: &'a mut Random,
    /// How far past an edge to step: from 1e-4 up to this, relative to the point.
    pub reach: f64,
}

impl Steering<'_> {
    /// Changes one thing about the point so that `id`, a test or a function with an edge, is likely to fall the other way.
    pub fn cross(&mut self, point: &mut Point, id: Id, lane: usize) {
        let (graph, before) = (self.interpreter.graph, point.clone());
        match graph[id] {
            Node::Present(arg) if point.args[arg].is_empty() => {
                point.args[arg] = self.space.numbers(arg, &point.shape, 0, self.random)
            }
            Node::Present(arg) => point.args[arg].clear(),
            Node::Chosen { arg, choice } if point.args[arg] != [choice as f64] => point.args[arg] = vec![choice as f64],
            Node::Chosen { arg, .. } | Node::Attribute { arg, .. } | Node::Read { slot: Slot::Arg(arg), .. } => {
                point.args[arg] = self.space.numbers(arg, &point.shape, 0, self.random);
            }
            _ => {
                if let Some(along) = self.choose_along(point, id, lane) {
                    self.solve(point, id, along, lane);
                }
            }
        }
        // A size may follow from what has changed.
        if self.space.resize(point, None, self.sizes, self.random).is_none() {
            *point = before;
        }
    }

    /// One of the ways to move that `id` depends on.
    fn choose_along(&mut self, point: &Point, id: Id, lane: usize) -> Option<Along<'static>> {
        let (graph, mut ways) = (self.interpreter.graph, Vec::new());
        let mut nodes = graph.reachable([id]);
        if nodes.iter().any(|&id| matches!(graph[id], Node::Read { slot: Slot::Output(_), .. })) {
            nodes = graph.reachable(self.interpreter.outputs.iter().copied().chain([id]));
        }
        let reduces = nodes.iter().any(|&id| graph[id].gathers());
        for id in nodes {
            let place = point.shape.place(graph.axes(id), lane);
            match graph[id] {
                Node::Read { slot: Slot::Arg(arg), .. } | Node::Attribute { arg, .. }
                    if !point.args[arg].is_empty() =>
                {
                    let kind = self.space.kind(arg);
                    ways.extend(
                        matches!(kind, Kind::Real | Kind::Whole).then_some(Along::Number(Slot::Arg(arg), place)),
                    );
                    ways.extend(
                        (reduces && kind == Kind::Real && point.args[arg].len() > 1).then_some(Along::Scale(arg)),
                    );
                }
                Node::Uniform(draw, _) => ways.push(Along::Draw(draw, place)),
                // A mean has a count too, but its length is no way to move it.
                Node::Count(axes) if !reduces || self.random.below(4) == 0 => {
                    ways.extend(axes.iter().map(|axis| Along::Length { axis, at_end: false }));
                }
                Node::Position(axes) => ways.extend(axes.iter().map(|axis| Along::Length { axis, at_end: true })),
                _ => {}
            }
        }
        self.random.choose(&ways)
    }

    /// Finds the edge by Newton's method, and steps a little past it.
    fn solve(&mut self, point: &mut Point, id: Id, along: Along, lane: usize) -> Option<()> {
        let (mut side, mut onward) = (None, 1.0);
        for _ in 0..NEWTON_STEPS {
            let margin = self.margin_at(point, id, along, lane)?;
            let (at, step) = (position(point, along), -margin.value / margin.tangent);
            onward = -*side.get_or_insert(margin.value.signum()) * margin.tangent.signum();
            self.move_to(point, along, at + step)?;
            if step.abs() <= if let Along::Length { .. } = along { 0.5 } else { 1e-9 * at.abs() } {
                break;
            }
        }
        let (graph, at) = (self.interpreter.graph, position(point, along));
        let arg = if let Along::Number(Slot::Arg(arg), _) = along { Some(arg) } else { None };
        if matches!(along, Along::Length { .. }) || arg.is_some_and(|arg| self.space.kind(arg) == Kind::Whole) {
            let beside = at.round() + onward * self.random.below(2) as f64;
            return self.move_to(point, along, beside);
        }
        // On the edge itself a gradient is a convention, so a tensor is put there only if rounding makes the edge wide.
        let is_stepped =
            graph.reachable([id]).iter().any(|&id| matches!(graph[id], Node::Apply(p, _) if p.is_stepped()));
        let is_attribute = arg.is_some_and(|arg| !self.space.args[arg].ty.is_tensor());
        if is_attribute && matches!(graph[id], Node::Apply(Primitive::Eq | Primitive::Ne, _)) {
            return Some(());
        }
        let distance = if let Along::Draw(..) = along {
            at.min(1.0 - at) * self.reach * self.random.between(0.1, 1.0)
        } else {
            let scale = if at == 0.0 || self.random.below(3) == 0 { 1.0 } else { at.abs() };
            scale * 10f64.powf(self.random.between(-4.0, self.reach.log10()))
        };
        let mut step = onward * distance;
        let (edge, accepts_equality) = (point.clone(), is_stepped && self.random.below(2) == 0);
        for _ in 0..DOUBLINGS {
            point.clone_from(&edge);
            self.move_to(point, along, at + step)?;
            let beyond =
                |margin: Dual| margin.value * side.unwrap_or(0.0) < 0.0 || accepts_equality && margin.value == 0.0;
            if !is_stepped || self.margin_at(point, id, along, lane).is_none_or(beyond) {
                break;
            }
            step *= 2.0;
        }
        Some(())
    }

    fn margin_at(&self, point: &Point, id: Id, along: Along, lane: usize) -> Option<Dual> {
        let lane = match along {
            Along::Length { axis, at_end: true } => point.shape.moved(0, axis, point.shape.sizes()[axis] - 1),
            Along::Length { .. } => 0,
            _ => lane,
        };
        let values = self.interpreter.run(point, Some(Probe { along, slopes: Slopes::Ramped }), None);
        margin(&self.interpreter.graph[id], &values, lane)
    }

    /// Leaves the point as it is if it cannot go there.
    fn move_to(&mut self, point: &mut Point, along: Along, to: f64) -> Option<()> {
        match along {
            _ if !to.is_finite() => return None,
            Along::Number(Slot::Arg(arg), place) => *point.args[arg].get_mut(place)? = to,
            Along::Scale(arg) => {
                let factor = to.abs().max(LEAST_FACTOR).copysign(to);
                point.args[arg].iter_mut().for_each(|number| *number *= factor);
            }
            Along::Draw(draw, place) if (0.0..1.0).contains(&to) => drop(point.steered_draws.insert((draw, place), to)),
            Along::Length { axis, .. } if (1.0..=limits::CHECKED_ROW as f64).contains(&to.round()) => {
                self.space.resize(point, Some((axis, to.round() as usize)), self.sizes, self.random)?;
            }
            _ => return None,
        }
        Some(())
    }
}

fn position(point: &Point, along: Along) -> f64 {
    match along {
        Along::Number(Slot::Arg(arg), place) => point.args[arg][place],
        Along::Draw(draw, place) => point.uniform(draw, place),
        Along::Length { axis, .. } => point.shape.sizes()[axis] as f64,
        Along::Number(..) | Along::Scale(_) | Along::Direction(_) => 1.0,
    }
}

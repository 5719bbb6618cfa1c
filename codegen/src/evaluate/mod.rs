//! What a graph means: an f64 interpreter, in which every value carries its derivative along one way to move.
//!
//! It checks written gradients, and it is the oracle for generated code.

pub mod oracle;
mod point;

use std::rc::Rc;

pub use point::{Point, Random, Shape};

use crate::check::gradient_template;
use crate::ir::{Axis, AxisSet, Graph, Id, Node, Primitive, Reduction, Slot, Ty, Way};

#[derive(Clone, Copy, Debug, Default)]
pub struct Dual {
    pub value: f64,
    pub tangent: f64,
}

impl From<f64> for Dual {
    fn from(value: f64) -> Self {
        Self { value, tangent: 0.0 }
    }
}

impl std::iter::Sum for Dual {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), |a, b| Self { value: a.value + b.value, tangent: a.tangent + b.tangent })
    }
}

/// Which derivative the values carry.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub along: Along<'a>,
    pub slopes: Slopes,
}

/// A way in which a point can move.
#[derive(Clone, Copy, PartialEq)]
pub enum Along<'a> {
    /// One number of an argument or of an output's gradient.
    Number(Slot, usize),
    /// A factor on all of an argument.
    Scale(usize),
    /// One number of one of the `uniform()`s.
    Draw(u32, usize),
    /// The size of an axis, as seen from its first position or its last.
    Length { axis: Axis, at_end: bool },
    /// Every argument, by these amounts.
    Direction(&'a [Vec<f64>]),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Slopes {
    /// As backward sees them: `detach` has none.
    Backward,
    /// As the values really move.
    True,
    /// Also with rounding as a ramp, by which to find a far threshold.
    Ramped,
}

/// The value of every node at every place along its axes.
pub struct Values<'a> {
    graph: &'a Graph,
    pub shape: Shape,
    duals: Vec<Dual>,
    /// Where each node's numbers start.
    starts: Vec<usize>,
}

impl Values<'_> {
    fn index(&self, id: Id, lane: usize) -> usize {
        self.starts[id.index()] + self.shape.place(self.graph.axes(id), lane)
    }

    pub fn at(&self, id: Id, lane: usize) -> Dual {
        self.duals[self.index(id, lane)]
    }

    pub fn all(&self, id: Id) -> &[Dual] {
        &self.duals[self.starts[id.index()]..][..self.shape.count(self.graph.axes(id))]
    }

    /// Whether a dot with these operands has a term in a lane.
    fn counts(&self, operands: &[Id], lane: usize) -> bool {
        operands.get(2).is_none_or(|&visible| self.at(visible, lane).value != 0.0)
    }

    /// Where the subscripts of an `At` or a `Scatter` lead from a lane, if they are in range.
    fn follow(&self, axes: AxisSet, positions: &[Id], lane: usize) -> Option<usize> {
        axes.iter().zip(positions).try_fold(lane, |moved, (axis, &position)| {
            let position = self.at(position, lane).value;
            (0.0..self.shape.sizes()[axis] as f64)
                .contains(&position)
                .then(|| self.shape.moved(moved, axis, position as usize))
        })
    }
}

pub struct Interpreter<'a> {
    pub graph: &'a Graph,
    /// What `Slot::Output` reads.
    pub outputs: &'a [Id],
    /// The nodes to evaluate, operands first.
    pub nodes: Vec<Id>,
    /// For each primitive in use, the derivative by each operand.
    derivatives: Vec<Vec<Derivative>>,
}

impl<'a> Interpreter<'a> {
    pub fn new(graph: &'a Graph, outputs: &'a [Id], others: &[Id]) -> Self {
        let nodes = graph.reachable(outputs.iter().chain(others).copied());
        let mut derivatives: Vec<Vec<Derivative>> = Primitive::ALL.iter().map(|_| Vec::new()).collect();
        for &id in &nodes {
            let primitive = match graph[id] {
                Node::Apply(primitive, _) => primitive,
                Node::Dot(..) | Node::Scan(..) => Primitive::Mul,
                _ => continue,
            };
            if derivatives[primitive as usize].is_empty() {
                derivatives[primitive as usize] =
                    primitive.info().gradients.iter().copied().map(Derivative::new).collect();
            }
        }
        Self { graph, outputs, nodes, derivatives }
    }

    /// Evaluates at a point. With `noise`, every rounded result is also disturbed in its eighth digit.
    pub fn run(&self, point: &Point, probe: Option<Probe>, mut noise: Option<&mut Random>) -> Values<'a> {
        let (graph, shape, along) = (self.graph, &point.shape, probe.map(|probe| probe.along));
        let slopes = probe.map_or(Slopes::Backward, |probe| probe.slopes);
        let moving = |value: f64, moves: bool| Dual { value, tangent: f64::from(moves) };
        let lengthens = |axes: AxisSet| matches!(along, Some(Along::Length { axis, .. }) if axes.has(axis));
        let mut values = Values { graph, shape: shape.clone(), duals: Vec::new(), starts: vec![0; graph.len()] };
        let mut round = |value: f64| noise.as_mut().map_or(value, |random| value * (1.0 + random.between(-1e-8, 1e-8)));
        for &id in &self.nodes {
            values.starts[id.index()] = values.duals.len();
            if let Node::Scatter { .. } = graph[id] {
                self.scatter(id, &mut values);
                continue;
            }
            for (place, lane) in shape.lanes(0, graph.axes(id)).enumerate() {
                let dual = match graph[id] {
                    Node::Number(bits) => f64::from_bits(bits).into(),
                    Node::Whole(value) => (value as f64).into(),
                    Node::Bool(value) => f64::from(value).into(),
                    Node::Attribute { arg, .. } => read(&point.args[arg], Slot::Arg(arg), 0, along),
                    Node::Read { slot: slot @ Slot::Arg(arg), .. } => read(&point.args[arg], slot, place, along),
                    Node::Read { slot: Slot::Output(index), .. } => values.at(self.outputs[index], lane),
                    Node::Read { slot: slot @ Slot::OutputGrad(index), .. } => {
                        read(&point.output_grads[index], slot, place, along)
                    }
                    Node::GradPresent(_) => 1.0.into(),
                    Node::Present(arg) => f64::from(!point.args[arg].is_empty()).into(),
                    Node::Chosen { arg, choice } => f64::from(point.args[arg] == [choice as f64]).into(),
                    Node::Count(axes) => moving(shape.count(axes) as f64, lengthens(axes)),
                    Node::Position(axes) => moving(
                        place as f64,
                        lengthens(axes) && matches!(along, Some(Along::Length { at_end: true, .. })),
                    ),
                    Node::Uniform(draw, _) => {
                        moving(point.uniform(draw, place), along == Some(Along::Draw(draw, place)))
                    }
                    Node::InRange(_, value) => values.at(value, lane),
                    Node::Inlined(_, ref operands) | Node::Scatter { ref operands, .. } => values.at(operands[0], lane),
                    Node::At(axes, ref operands) => values
                        .follow(axes, &operands[1..], lane)
                        .map(|lane| values.at(operands[0], lane))
                        .unwrap_or_default(),
                    Node::Reduce(reduction, over, terms) => {
                        let terms: Vec<Dual> = shape.lanes(lane, over).map(|lane| values.at(terms, lane)).collect();
                        reduce(reduction, &terms, &mut round)
                    }
                    Node::Dot(over, ref operands) => {
                        let mut product = |lane: usize| {
                            let [a, b] = [0, 1].map(|side| values.at(operands[side], lane));
                            self.apply(Primitive::Mul, [a, b, b], slopes, &mut round)
                        };
                        let terms: Vec<Dual> = shape
                            .lanes(lane, over)
                            .filter(|&lane| values.counts(operands, lane))
                            .map(&mut product)
                            .collect();
                        reduce(Reduction::Sum, &terms, &mut round)
                    }
                    Node::Scan(way, [factor, term, initial]) => {
                        steps_before(shape, way, lane).fold(values.at(initial, lane), |state, step| {
                            let kept =
                                self.apply(Primitive::Mul, [values.at(factor, step), state, state], slopes, &mut round);
                            reduce(Reduction::Sum, &[kept, values.at(term, step)], &mut round)
                        })
                    }
                    Node::Apply(primitive, ref operands) => {
                        let mut duals = [Dual::default(); 3];
                        for place in 0..operands.len() {
                            duals[place] = values.at(operands[place], lane);
                        }
                        self.apply(primitive, duals, slopes, &mut round)
                    }
                };
                values.duals.push(dual);
            }
        }
        values
    }

    fn scatter(&self, id: Id, values: &mut Values) {
        let (Node::Scatter { into, operands, .. }, shape) = (&self.graph[id], values.shape.clone()) else { return };
        values.duals.resize(values.duals.len() + shape.count(self.graph.axes(id)), Dual::default());
        for lane in shape.lanes(0, self.graph.domain(id)) {
            if let Some(target) = values.follow(*into, &operands[1..], lane).map(|target| values.index(id, target)) {
                values.duals[target] = [values.duals[target], values.at(operands[0], lane)].into_iter().sum();
            }
        }
    }

    /// The values that the roots depend on, each with a lane, leaving out untaken branches and places that are not
    /// read. Users come before their operands.
    pub fn live(&self, values: &Values, roots: impl Iterator<Item = Id>) -> Vec<(Id, usize)> {
        let (graph, shape) = (self.graph, &values.shape);
        let mut is_live = vec![false; values.duals.len()];
        roots.for_each(|id| is_live[values.starts[id.index()]..][..values.all(id).len()].fill(true));
        let mut live = Vec::new();
        for &id in self.nodes.iter().rev() {
            for lane in shape.lanes(0, graph.axes(id)) {
                if !is_live[values.index(id, lane)] {
                    continue;
                }
                live.push((id, lane));
                let mut mark = |operand: Id, lane: usize| is_live[values.index(operand, lane)] = true;
                match &graph[id] {
                    &Node::Scan(way, [factor, term, initial]) => {
                        mark(initial, lane);
                        steps_before(shape, way, lane)
                            .for_each(|step| [factor, term].into_iter().for_each(|it| mark(it, step)));
                    }
                    Node::Dot(over, operands) => shape.lanes(lane, *over).for_each(|lane| {
                        let used = if values.counts(operands, lane) { &operands[..] } else { &operands[2..] };
                        used.iter().for_each(|&operand| mark(operand, lane));
                    }),
                    Node::Reduce(_, over, _) | Node::Scatter { over, .. } => {
                        shape
                            .lanes(lane, *over)
                            .for_each(|lane| graph[id].operands().iter().for_each(|&it| mark(it, lane)));
                    }
                    Node::At(axes, operands) => {
                        operands[1..].iter().for_each(|&position| mark(position, lane));
                        values.follow(*axes, &operands[1..], lane).into_iter().for_each(|lane| mark(operands[0], lane));
                    }
                    Node::Apply(Primitive::Select, operands) => {
                        let taken = if values.at(operands[0], lane).value != 0.0 { 1 } else { 2 };
                        [operands[0], operands[taken]].into_iter().for_each(|operand| mark(operand, lane));
                    }
                    Node::Inlined(_, operands) => mark(operands[0], lane),
                    other => other.operands().iter().for_each(|&operand| mark(operand, lane)),
                }
            }
        }
        live
    }

    /// Whether a node is a position that must be in range, and is not.
    pub fn is_out_of_range(&self, values: &Values, id: Id, lane: usize) -> bool {
        let (Node::InRange(axes, _), position) = (&self.graph[id], values.at(id, lane).value) else { return false };
        position.fract() != 0.0 || !(0.0..values.shape.count(*axes) as f64).contains(&position)
    }

    fn apply(
        &self,
        primitive: Primitive,
        [a, b, c]: [Dual; 3],
        slopes: Slopes,
        round: &mut impl FnMut(f64) -> f64,
    ) -> Dual {
        match primitive {
            Primitive::Select => return if a.value != 0.0 { b } else { c },
            Primitive::Float => return a,
            _ => {}
        }
        let mut value = (primitive.info().value)(a.value, b.value, c.value);
        if rounds(primitive) && (value.fract() != 0.0 || a.value.fract() != 0.0 || b.value.fract() != 0.0) {
            value = round(value);
        }
        let passes_slope = match slopes {
            Slopes::Backward => false,
            Slopes::True => primitive == Primitive::Detach,
            Slopes::Ramped => primitive == Primitive::Detach || primitive.is_stepped(),
        };
        let ramp = if primitive == Primitive::FloorDiv { 1.0 / b.value } else { 1.0 };
        let mut tangent = if passes_slope { a.tangent * ramp } else { 0.0 };
        for (derivative, operand) in self.derivatives[primitive as usize].iter().zip([a, b]) {
            // An operand that does not move adds nothing, even where the derivative by it is infinite.
            if operand.tangent != 0.0 {
                tangent += round(derivative.at(a.value, b.value, value, operand.tangent));
            }
        }
        Dual { value, tangent }
    }
}

/// The lanes of the steps that a scan takes before it comes to this one, in order.
fn steps_before(shape: &Shape, Way { axis, reverse }: Way, lane: usize) -> impl Iterator<Item = usize> {
    let last = shape.sizes()[axis] - 1;
    let position = move |step: usize| if reverse { last - step } else { step };
    (0..position(shape.position(lane, axis))).map(move |step| shape.moved(lane, axis, position(step)))
}

/// An absent argument reads as zero.
fn read(numbers: &[f64], slot: Slot, place: usize, along: Option<Along>) -> Dual {
    let Some(&value) = numbers.get(place) else { return Dual::default() };
    let tangent = match (along, slot) {
        (Some(Along::Number(moved, own)), _) => f64::from(moved == slot && own == place),
        (Some(Along::Scale(scaled)), Slot::Arg(arg)) if scaled == arg => value,
        (Some(Along::Direction(amounts)), Slot::Arg(arg)) => amounts[arg].get(place).copied().unwrap_or_default(),
        _ => 0.0,
    };
    Dual { value, tangent }
}

fn rounds(primitive: Primitive) -> bool {
    use Primitive::{Abs, Detach, Maximum, Minimum, Neg};
    !matches!(primitive.info().result, Some(Ty::Bool))
        && !primitive.is_stepped()
        && !matches!(primitive, Abs | Detach | Maximum | Minimum | Neg)
}

fn reduce(reduction: Reduction, row: &[Dual], round: &mut impl FnMut(f64) -> f64) -> Dual {
    let pick = match reduction {
        Reduction::Max => Primitive::Maximum.info().value,
        Reduction::Min => Primitive::Minimum.info().value,
        Reduction::Sum => {
            let value =
                row.iter().map(|each| if each.value.fract() == 0.0 { each.value } else { round(each.value) }).sum();
            return Dual { value, tangent: row.iter().map(|each| round(each.tangent)).sum() };
        }
    };
    let value = row.iter().fold(reduction.identity(), |best, each| pick(best, each.value, 0.0));
    let ties = || row.iter().filter(|each| each.value == value);
    Dual { value, tangent: ties().map(|each| each.tangent).sum::<f64>() / ties().count().max(1) as f64 }
}

/// A derivative from the table of primitives.
struct Derivative {
    graph: Rc<Graph>,
    root: Id,
}

impl Derivative {
    fn new(template: &'static str) -> Self {
        let (graph, root) = gradient_template(template);
        Self { graph, root }
    }

    fn at(&self, a: f64, b: f64, out: f64, g: f64) -> f64 {
        self.evaluate(self.root, &[a, b, out, g])
    }

    fn evaluate(&self, id: Id, inputs: &[f64; 4]) -> f64 {
        match self.graph[id] {
            Node::Read { slot: Slot::Arg(index), .. } => inputs[index],
            Node::Read { slot: Slot::Output(_), .. } => inputs[2],
            Node::Read { slot: Slot::OutputGrad(_), .. } => inputs[3],
            Node::Apply(primitive, ref operands) => {
                let operand =
                    |place: usize| if place < operands.len() { self.evaluate(operands[place], inputs) } else { 0.0 };
                (primitive.info().value)(operand(0), operand(1), operand(2))
            }
            _ => self.graph.as_number(id).unwrap_or(f64::NAN),
        }
    }
}

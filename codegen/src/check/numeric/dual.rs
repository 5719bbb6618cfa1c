//! An f64 interpreter for one row of a formula, in which every value carries its derivative along one input.

use std::rc::Rc;

use super::point::{Point, Random};
use crate::check::gradient_template;
use crate::formula::{Graph, Id, Node, Primitive, Reduction, Ty};
use crate::model::Slot;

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
pub struct Probe {
    pub along: Along,
    pub slopes: Slopes,
}

/// A way in which a point can move.
#[derive(Clone, Copy, PartialEq)]
pub enum Along {
    /// An argument or an output's gradient, at one place of the row.
    Number(Slot, usize),
    /// A factor on all of an argument.
    Scale(usize),
    /// One of the `uniform()`s, at one place of the row.
    Draw(u32, usize),
    /// The length of the row, as seen from its first place or its last.
    Length { at_end: bool },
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

/// The value of every node at every place of the row.
pub struct Values {
    duals: Vec<Dual>,
    row: usize,
}

impl Values {
    pub fn at(&self, id: Id, lane: usize) -> Dual {
        self.duals[id.index() * self.row + lane]
    }

    pub fn lanes(&self, id: Id) -> &[Dual] {
        &self.duals[id.index() * self.row..][..self.row]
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
            if let Node::Apply(primitive, _) = graph[id]
                && derivatives[primitive as usize].is_empty()
            {
                derivatives[primitive as usize] =
                    primitive.info().gradients.iter().copied().map(Derivative::new).collect();
            }
        }
        Self { graph, outputs, nodes, derivatives }
    }

    /// Evaluates at a point. With `noise`, every rounded result is also disturbed in its eighth digit.
    pub fn run(&self, point: &Point, probe: Option<Probe>, mut noise: Option<&mut Random>) -> Values {
        let (row, along) = (point.row, probe.map(|probe| probe.along));
        let slopes = probe.map_or(Slopes::Backward, |probe| probe.slopes);
        let moving = |value: f64, moves: bool| Dual { value, tangent: f64::from(moves) };
        let mut values = Values { duals: vec![Dual::default(); self.graph.len() * row], row };
        let mut round = |value: f64| noise.as_mut().map_or(value, |random| value * (1.0 + random.between(-1e-8, 1e-8)));
        for &id in &self.nodes {
            for lane in 0..row {
                values.duals[id.index() * row + lane] = match self.graph[id] {
                    Node::Number(bits) => f64::from_bits(bits).into(),
                    Node::Bool(value) => f64::from(value).into(),
                    Node::Read { slot: slot @ Slot::Arg(arg), .. } => read(&point.args[arg], slot, lane, along),
                    Node::Read { slot: Slot::Output(index), .. } => values.at(self.outputs[index], lane),
                    Node::Read { slot: slot @ Slot::OutputGrad(index), .. } => {
                        read(&point.output_grads[index], slot, lane, along)
                    }
                    Node::GradPresent(_) => unreachable!("only differentiation makes this node"),
                    Node::Present(arg) => f64::from(!point.args[arg].is_empty()).into(),
                    Node::Chosen { arg, choice } => f64::from(point.args[arg] == [choice as f64]).into(),
                    Node::Count => moving(row as f64, matches!(along, Some(Along::Length { .. }))),
                    Node::Index => moving(lane as f64, along == Some(Along::Length { at_end: true })),
                    Node::Uniform(draw) => moving(point.uniform(draw, lane), along == Some(Along::Draw(draw, lane))),
                    Node::InRow(position) => values.at(position, lane),
                    Node::Reduce(..) if lane > 0 => values.at(id, 0),
                    Node::Reduce(reduction, operand) => reduce(reduction, values.lanes(operand), &mut round),
                    Node::Apply(primitive, ref operands) => {
                        let mut duals = [Dual::default(); 3];
                        for place in 0..operands.len() {
                            duals[place] = values.at(operands[place], lane);
                        }
                        self.apply(primitive, duals, slopes, &mut round)
                    }
                };
            }
        }
        values
    }

    /// The values that the roots depend on, leaving out untaken branches; users come before their operands.
    pub fn live(&self, values: &Values, roots: impl Iterator<Item = Id>) -> Vec<(Id, usize)> {
        let (graph, row) = (self.graph, values.row);
        let mut is_live = vec![false; graph.len() * row];
        roots.for_each(|id| is_live[id.index() * row..][..row].fill(true));
        let mut live = Vec::new();
        for &id in self.nodes.iter().rev() {
            for lane in 0..row {
                if !is_live[id.index() * row + lane] {
                    continue;
                }
                let is_first = live.last().is_none_or(|&(last, _)| last != id);
                live.push((id, lane));
                match &graph[id] {
                    Node::Reduce(_, operand) if is_first => is_live[operand.index() * row..][..row].fill(true),
                    Node::Apply(Primitive::Select, operands) => {
                        let taken = if values.at(operands[0], lane).value != 0.0 { 1 } else { 2 };
                        is_live[operands[0].index() * row + lane] = true;
                        is_live[operands[taken].index() * row + lane] = true;
                    }
                    other => other.operands().iter().for_each(|operand| is_live[operand.index() * row + lane] = true),
                }
            }
        }
        live
    }

    fn apply(
        &self,
        primitive: Primitive,
        [a, b, c]: [Dual; 3],
        slopes: Slopes,
        round: &mut impl FnMut(f64) -> f64,
    ) -> Dual {
        if let Primitive::Select = primitive {
            return if a.value != 0.0 { b } else { c };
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
        let mut tangent = if passes_slope { a.tangent } else { 0.0 };
        for (derivative, operand) in self.derivatives[primitive as usize].iter().zip([a, b]) {
            // An operand that does not move adds nothing, even where the derivative by it is infinite.
            if operand.tangent != 0.0 {
                tangent += round(derivative.at(a.value, b.value, value, operand.tangent));
            }
        }
        Dual { value, tangent }
    }
}

/// An absent argument reads as zero, and one with a single number has it at every place of the row.
fn read(numbers: &[f64], slot: Slot, lane: usize, along: Option<Along>) -> Dual {
    let Some(lane) = lane.checked_rem(numbers.len()) else { return Dual::default() };
    let tangent = match along {
        Some(Along::Number(moved, place)) => f64::from(moved == slot && place % numbers.len() == lane),
        Some(Along::Scale(arg)) if slot == Slot::Arg(arg) => numbers[lane],
        _ => 0.0,
    };
    Dual { value: numbers[lane], tangent }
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
    let value = row.iter().fold(row[0].value, |best, each| pick(best, each.value, 0.0));
    let ties = || row.iter().filter(|each| each.value == value);
    Dual { value, tangent: ties().map(|each| each.tangent).sum::<f64>() / ties().count() as f64 }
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

//! Compares one number of one gradient with the derivative, at one point.

use super::{Claim, Problem};
use crate::evaluate::{Along, Dual, Interpreter, Point, Probe, Random, Slopes, Values};
use crate::ir::{AxisSet, Node, Primitive};
use crate::model::Slot;

const TOLERANCE: f64 = 1e-6;
/// A difference counts only if it is this many times what noise in the eighth digit causes.
const NOISE_FACTOR: f64 = 100.0;

pub enum Verdict {
    Untested,
    Agrees,
    Wrong(Mistake),
    /// It reads outside these axes at a point where the forward formula does not.
    Strays(Point, AxisSet),
}

pub struct Mistake {
    pub point: Point,
    /// Which number of the argument.
    pub place: usize,
    pub pair: Pair,
    /// Set if the gradient is right, and its derivative by this is wrong.
    pub second: Option<Slot>,
}

#[derive(Clone, Copy)]
pub struct Pair {
    pub given: f64,
    pub right: f64,
}

pub(super) struct Comparison<'a> {
    pub problem: &'a Problem<'a>,
    pub interpreter: &'a Interpreter<'a>,
    pub claim: &'a Claim,
    pub point: &'a Point,
    pub place: usize,
    pub random: &'a mut Random,
}

impl Comparison<'_> {
    /// The first mistake stands.
    pub fn judge(mut self, verdict: &mut Verdict) {
        if let Verdict::Wrong(_) | Verdict::Strays(..) = verdict {
            return;
        }
        let own = Slot::Arg(self.claim.arg);
        let first = |this: &Self, noise: Option<&mut Random>| {
            let values = this.run(own, Slopes::Backward, noise);
            Pair { given: this.gradient(&values).value, right: this.slope_of_loss(&values) }
        };
        let pair = first(&self, None);
        if !pair.right.is_finite() {
            return;
        }
        let wrong = if self.agree(pair, first) { self.wrong_second() } else { Some((pair, None)) };
        let mistake = |(pair, second)| Mistake { point: self.point.clone(), place: self.place, pair, second };
        *verdict = wrong.map(mistake).map_or(Verdict::Agrees, Verdict::Wrong);
    }

    /// A gradient that is right all around a point has the right slope there. Backward finds that slope by
    /// differentiating the gradient's text, which can miss it only where the text stops a gradient.
    fn wrong_second(&mut self) -> Option<(Pair, Option<Slot>)> {
        let (graph, signature) = (&self.problem.graph, &self.problem.op.signature);
        let detaches = self.interpreter.nodes.iter().any(|&id| matches!(graph[id], Node::Apply(Primitive::Detach, _)));
        if !self.claim.is_differentiated || !detaches {
            return None;
        }
        let args = signature.differentiable_args().filter(|&arg| !self.point.args[arg].is_empty()).map(Slot::Arg);
        let outputs = (0..signature.outputs.len()).filter(|&output| signature.outputs[output].is_differentiable());
        args.chain(outputs.map(Slot::OutputGrad)).find_map(|by| {
            let both = |read: fn(&Self, &Values) -> f64| {
                move |this: &Self, mut noise: Option<&mut Random>| Pair {
                    given: read(this, &this.run(by, Slopes::Backward, noise.as_deref_mut())),
                    right: read(this, &this.run(by, Slopes::True, noise)),
                }
            };
            let (forward, second) = (both(Self::slope_of_loss), both(|this, values| this.gradient(values).tangent));
            let pair = second(self, None);
            // Where the forward formula itself stops a gradient, no second derivative is the right one.
            let is_wrong =
                pair.right.is_finite() && !self.agree(pair, second) && self.agree(forward(self, None), forward);
            is_wrong.then_some((pair, Some(by)))
        })
    }

    /// Cancellation can leave either side with few right digits. Computing the pair `again` with noise shows how few.
    fn agree(&mut self, Pair { given, right }: Pair, again: impl Fn(&Self, Option<&mut Random>) -> Pair) -> bool {
        if (given - right).abs() <= TOLERANCE * right.abs() {
            return true;
        }
        let mut noise = Random(self.random.next());
        (0..8).any(|_| {
            let noisy = again(self, Some(&mut noise));
            let spread = (noisy.given - given).abs() + (noisy.right - right).abs();
            if given.is_finite() {
                spread.is_nan() || (given - right).abs() <= NOISE_FACTOR * spread
            } else {
                noisy.given.is_finite()
            }
        })
    }

    fn run(&self, slot: Slot, slopes: Slopes, noise: Option<&mut Random>) -> Values<'_> {
        let numbers = match slot {
            Slot::Arg(arg) => &self.point.args[arg],
            Slot::Output(output) | Slot::OutputGrad(output) => &self.point.output_grads[output],
        };
        self.interpreter.run(
            self.point,
            Some(Probe { along: Along::Number(slot, self.place % numbers.len()), slopes }),
            noise,
        )
    }

    /// The written gradient of this number of the argument.
    fn gradient(&self, values: &Values) -> Dual {
        let Claim { arg, value, .. } = *self.claim;
        values.at(value, self.point.shape.lane(0, self.problem.op.signature.args[arg].axes(), self.place))
    }

    /// That of the sum of each output times its gradient.
    fn slope_of_loss(&self, values: &Values) -> f64 {
        let Problem { op, outputs, space, .. } = self.problem;
        let terms = |output: usize| {
            let lanes = self.point.shape.lanes(0, space.output_axes[output]);
            lanes
                .zip(&self.point.output_grads[output])
                .map(move |(lane, grad)| grad * values.at(outputs[output], lane).tangent)
        };
        (0..outputs.len()).filter(|&output| op.signature.outputs[output].is_differentiable()).flat_map(terms).sum()
    }
}

//! What the gradient check says.

use super::compare::{Mistake, Verdict};
use super::point::{self, Kind, bracket, digits};
use super::search::Findings;
use super::{Branch, Claim, Problem};
use crate::check::declare::Declared;
use crate::diagnostic::Code;
use crate::evaluate::Point;
use crate::ir::{AxisSet, Node};
use crate::model::{Arg, Signature, Slot};
use crate::print::slot_name;
use crate::source::Span;

pub(super) fn all(op: &Declared, problem: &Problem, findings: &Findings, branches: &[Branch]) {
    let forward = op.entry.fields.get("formula").map_or(op.entry.name.span, |field| field.key.span);
    let messages = Messages { op, problem, forward };
    for (claim, verdict) in problem.claims.iter().zip(&findings.verdicts) {
        match verdict {
            Verdict::Agrees => {}
            // Its requirements are beyond the search, which leaves it to the generated tests as other rules are.
            Verdict::Untested if claim.only_where.is_some() => {}
            Verdict::Strays(point, axes) => messages.strays(claim, point, *axes),
            Verdict::Untested => messages.untested(claim),
            Verdict::Wrong(mistake @ Mistake { second: None, .. }) => messages.wrong(claim, mistake),
            Verdict::Wrong(mistake @ Mistake { second: Some(by), .. }) => messages.wrong_second(claim, mistake, *by),
        }
    }
    // An op with examples has said where its gradient is to be tested.
    for &(select, way) in findings.unreached.iter().filter(|_| problem.op.examples.is_empty()) {
        if let Some(branch) = branches.iter().find(|branch| branch.select == select) {
            messages.unreached(branch.ways[usize::from(way)]);
        }
    }
}

/// Says that nothing was checked, since the size of an axis is beyond the search.
pub(super) fn unknown_size(op: &Declared, problem: &Problem, axis: usize) {
    if problem.op.examples.is_empty() {
        (op.entry.report)
            .add(
                Code::UncheckedGradient,
                problem.claims[0].span,
                format_args!("the gradient of `{}` could not be checked", op.entry.name),
            )
            .also(op.axis_spans[axis], "the rule for this size is more than arithmetic on attributes and counts")
            .help("use `count` in place of a shape, or give the op `examples` for the generated tests");
    }
}

struct Messages<'a> {
    op: &'a Declared<'a>,
    problem: &'a Problem<'a>,
    forward: Span,
}

impl Messages<'_> {
    fn signature(&self) -> &Signature {
        &self.problem.op.signature
    }

    fn name(&self, claim: &Claim) -> String {
        format!("{}_grad", self.signature().args[claim.arg].name)
    }

    fn untested(&self, claim: &Claim) {
        (self.op.entry.report)
            .add(Code::UncheckedGradient, claim.span, format_args!("`{}` could not be checked", self.name(claim)))
            .also(self.forward, "no point was found at which this formula has a finite derivative")
            .help("see whether the formula and its `require` leave any valid input");
    }

    fn unreached(&self, span: Span) {
        let message = format!("the gradient of `{}` was not checked in this branch", self.op.entry.name);
        (self.op.entry.report)
            .add(Code::UnreachedBranch, span, message)
            .label("no point that was tried comes here")
            .help("give the op `examples` for the generated tests, with a call that comes here if any can");
    }

    fn wrong(&self, claim: &Claim, mistake: &Mistake) {
        let is_unusual =
            |(arg, numbers): (&Arg, &Vec<f64>)| !arg.ty.is_tensor() && numbers.first().copied() != point::default(arg);
        let has_attributes = self.signature().args.iter().zip(&mistake.point.args).any(is_unusual);
        let exclude = if has_attributes { "rule these attributes out with `require`, " } else { "" };
        let message = format!("`{}` is not the derivative of `{}`", self.name(claim), self.op.entry.name);
        (self.op.entry.report)
            .add(Code::WrongGradient, claim.span, message)
            .label(format_args!(
                "this gives {}, but the derivative is {}",
                given(claim, self.signature(), mistake),
                digits(mistake.pair.right)
            ))
            .also(self.forward, "the forward formula")
            .note(format_args!("with {}", self.show(&mistake.point)))
            .help(format_args!("correct it, {exclude}use `backward: auto`, or give the reason under `inexact`"));
    }

    fn strays(&self, claim: &Claim, point: &Point, axes: AxisSet) {
        let axis = self.signature().axis_names(axes).join(" ");
        let message = format!("`{}` reads out of range along `{axis}`", self.name(claim));
        (self.op.entry.report)
            .add(Code::WrongGradient, claim.span, message)
            .also(self.forward, "the forward formula, which stays in range")
            .note(format_args!("with {}", self.show(point)))
            .help("put `.unwrap_or(0)` after the `at`");
    }

    fn wrong_second(&self, claim: &Claim, mistake: &Mistake, by: Slot) {
        let message = format!("`{}` gives `{}` a wrong second derivative", self.name(claim), self.op.entry.name);
        let (by, right) = (slot_name(self.signature(), by), digits(mistake.pair.right));
        (self.op.entry.report)
            .add(Code::WrongGradient, claim.span, message)
            .label(format_args!(
                "its derivative by `{by}` comes out as {}, but is {right}",
                given(claim, self.signature(), mistake)
            ))
            .also(self.forward, "the forward formula")
            .note(format_args!("with {}", self.show(&mistake.point)))
            .help(
                "remove the `detach` or the op that stops the gradient, do without second derivatives with \
                 `composite: false`, or give the reason under `inexact`",
            );
    }

    fn show(&self, point: &Point) -> String {
        let Problem { graph, outputs, claims, space, .. } = self.problem;
        let nodes = graph.reachable(outputs.iter().copied().chain(claims.iter().map(|claim| claim.value)));
        let is_read = |index: usize| {
            nodes.iter().any(|&id| match graph[id] {
                Node::Present(arg) | Node::Chosen { arg, .. } => arg == index,
                ref other => other.slot() == Some(Slot::Arg(index)),
            })
        };
        let Signature { args, outputs, axes } = self.signature();
        let sizes =
            axes.iter().flatten().zip(point.shape.sizes()).map(|(name, size)| format!("count({name}) = {size}"));
        let args = (0..args.len())
            .filter(|&index| space.kind(index) != Kind::Opaque && is_read(index))
            .map(|index| format!("{} = {}", args[index].name, space.show(index, &point.args[index])));
        let row = |numbers: &mut dyn Iterator<Item = f64>| bracket(numbers.map(digits));
        let grads = outputs.iter().zip(&point.output_grads).filter(|(output, _)| output.is_differentiable());
        let grads =
            grads.map(|(output, numbers)| format!("{}_grad = {}", output.name, row(&mut numbers.iter().copied())));
        let draws = nodes.iter().filter_map(|&id| match graph[id] {
            Node::Uniform(draw, axes) => Some(format!(
                "uniform() = {}",
                row(&mut (0..point.shape.count(axes)).map(|lane| point.uniform(draw, lane)))
            )),
            _ => None,
        });
        sizes.chain(args).chain(draws).chain(grads).collect::<Vec<_>>().join(", ")
    }
}

fn given(claim: &Claim, signature: &Signature, Mistake { point, place, pair, .. }: &Mistake) -> String {
    let axes = signature.args[claim.arg].axes();
    let lane = point.shape.lane(0, axes, *place);
    let named = signature.axis_names(axes).into_iter().zip(axes.iter());
    let named: Vec<String> =
        named.map(|(name, axis)| format!("{name} = {}", point.shape.position(lane, axis))).collect();
    match point.args[claim.arg].len() {
        1 => digits(pair.given),
        _ if named.is_empty() => format!("{} at index {place}", digits(pair.given)),
        _ => format!("{} at {}", digits(pair.given), named.join(", ")),
    }
}

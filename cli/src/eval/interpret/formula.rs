//! A formula as steps, each of which calls a standard op on whole tensors.

use opforge::__private::{self as def, Context, Frame, Function, Step, StepResult, Value, glue, steps};
use opforge_codegen::derive::{Analysis, Derived, Fault, composite_rule};
use opforge_codegen::ir::{AxisSet, Graph, Id, Node, Primitive, Ty};
use opforge_codegen::model::{Body, Condition, DimSource, Formula, Keepdim, Op, Pattern, Reduce, ReduceDims};

use super::{Interpreted, leak, leak_all, signature};

impl Interpreted {
    pub(super) fn formula(&'static self, analysis: &Analysis<'static>, formula: &'static Formula) -> def::Body {
        let (op, derived) = (analysis.op, analysis.formula.as_ref().expect("every formula is derived"));
        let roots = derived.outputs.iter().copied().chain(derived.faults.iter().map(|fault| fault.1));
        let (graph, roots) = composite_rule(op, derived, &roots.collect::<Vec<_>>());
        let (steps, numbers) = steps_to(op, &graph, &roots);
        let results =
            numbers.iter().zip(&formula.output_axes).map(|(&step, axes)| StepResult { step, axes: axes.bits() });
        let faults =
            numbers[derived.outputs.len()..].iter().zip(&derived.faults).map(|(&step, (fault, _))| def::FaultStep {
                step,
                position_along: if let Fault::Position(axes) = fault { Some(axes.bits()) } else { None },
                only_on_integers: *fault == Fault::Division,
            });
        let (results, faults) = (leak_all(results), leak_all(faults));
        let run = move |context: &Context, frame: &Frame| {
            let mut outputs = steps::forward(context, steps, results, faults, frame)?;
            Ok(if outputs.len() == 1 { outputs.remove(0) } else { Value::List(outputs) })
        };
        def::Body::Interpreted {
            reduce: formula.reduce.as_ref().map(reduce),
            axes: self.axes(op, formula),
            run: leak(run),
        }
    }

    fn axes(&'static self, op: &'static Op, formula: &'static Formula) -> Option<def::NamedAxes> {
        let axes = op.signature.axes.as_ref()?.iter().zip(&formula.sizes).map(|(name, size)| def::NamedAxis {
            name,
            source: size.source,
            rule: size.rule.as_ref().map(|rule| self.rule(rule)),
        });
        let pattern = |pattern: &'static Option<Pattern>| leak_all(pattern.iter().flatten().map(Vec::as_slice));
        Some(def::NamedAxes {
            axes: leak_all(axes),
            args: leak_all(op.signature.args.iter().map(|arg| pattern(&arg.pattern))),
            outputs: leak_all(op.signature.outputs.iter().map(|output| pattern(&output.pattern))),
        })
    }
}

fn reduce(reduce: &'static Reduce) -> def::Reduce {
    let (dims, source) = match &reduce.dims {
        ReduceDims::Over(source) => (def::ReduceDims::Over, source),
        ReduceDims::Except(source) => (def::ReduceDims::Except, source),
        ReduceDims::Last(source) => (def::ReduceDims::Last, source),
    };
    let source = match source {
        DimSource::Arg(arg) => def::DimSource::Arg(*arg),
        DimSource::Literal(dims) => def::DimSource::Literal(dims),
    };
    let keepdim = match reduce.keepdim {
        Keepdim::Fixed(keepdim) => def::Keepdim::Fixed(keepdim),
        Keepdim::Arg(arg) => def::Keepdim::Arg(arg),
    };
    def::Reduce { dims, source, keepdim, nonempty: reduce.nonempty }
}

/// What the ops that a formula calls require.
pub fn inherited_requirements(op: &'static Op) -> Vec<def::Requirement> {
    let Body::Formula(formula) = &op.body else { return Vec::new() };
    let requirements = formula.conditions.iter().map(|Condition { holds, message }| def::Requirement {
        holds: test(op, formula, *holds),
        message,
        of_attributes: false,
    });
    requirements.collect()
}

/// A bool of attributes and sizes.
pub fn test(op: &'static Op, formula: &Formula, holds: Id) -> def::Rule {
    let (steps, _) = steps_to(op, &formula.graph, &[holds]);
    leak(move |context: &Context, frame: &Frame| steps::holds(context, steps, frame).map(Value::Bool))
}

/// The gradient that would be fused, if it is a formula.
pub fn gradient(analysis: &Analysis<'static>) -> Option<Function<Vec<Value>>> {
    let derived = analysis.formula.as_ref()?;
    let (graph, gradients) = composite_rule(analysis.op, derived, derived.gradients.as_ref()?);
    let (steps, results) = gradient_steps(analysis.op, derived, &graph, &gradients);
    Some(leak(move |context: &Context, frame: &Frame| steps::backward(context, steps, results, frame)))
}

/// The composite rule that a formula supplies.
pub fn composite(analysis: &Analysis<'static>) -> Option<def::Composite> {
    let (derived, (graph, gradients)) = analysis.formula.as_ref().zip(analysis.composite.as_ref())?;
    let (steps, results) = gradient_steps(analysis.op, derived, graph, gradients);
    Some(def::Composite::Steps { steps, results })
}

fn gradient_steps(
    op: &'static Op,
    derived: &Derived,
    graph: &Graph,
    gradients: &[Id],
) -> (&'static [Step], &'static [StepResult]) {
    let (steps, numbers) = steps_to(op, graph, gradients);
    let fused = op.signature.differentiable_args().zip(derived.gradients.iter().flatten());
    let axes = fused.map(|(arg, &gradient)| derived.gradient_axes(op, arg, gradient).bits());
    (steps, leak_all(numbers.into_iter().zip(axes).map(|(step, axes)| StepResult { step, axes })))
}

/// The steps that lead to the roots, and the number of each root among them.
fn steps_to(op: &'static Op, graph: &Graph, roots: &[Id]) -> (&'static [Step], Vec<usize>) {
    let nodes = graph.reachable(roots.iter().copied());
    let numbers = |ids: &[Id]| Vec::from_iter(ids.iter().map(|id| nodes.partition_point(|earlier| earlier < id)));
    (leak_all(nodes.iter().map(|&id| step(op, graph, id, numbers(graph[id].operands()).leak()))), numbers(roots))
}

fn step(op: &'static Op, graph: &Graph, id: Id, operands: &'static [usize]) -> Step {
    let standard = |name: &str| glue::standard_op(name).expect("each primitive is a standard op");
    let ty = match graph.ty(id) {
        Ty::Number => def::Ty::Number,
        Ty::Whole => def::Ty::Whole,
        Ty::Bool => def::Ty::Bool,
    };
    let scalar = |source| Step::Scalar(source, ty);
    match graph[id] {
        Node::Number(bits) => Step::Number(f64::from_bits(bits)),
        Node::Whole(value) => Step::Whole(value),
        Node::Bool(value) => Step::Bool(value),
        Node::Read { slot, .. } => Step::Tensor(signature::slot(slot), ty),
        Node::Attribute { arg, .. } => scalar(def::ScalarSource::Arg(arg)),
        Node::Present(arg) => scalar(def::ScalarSource::Present(def::Slot::Arg(arg))),
        Node::GradPresent(output) => scalar(def::ScalarSource::Present(def::Slot::OutputGrad(output))),
        Node::Chosen { arg, choice } => scalar(def::ScalarSource::Chosen(arg, &op.signature.args[arg].choices[choice])),
        Node::Count(axes) => scalar(def::ScalarSource::Count(axes.bits())),
        Node::Position(axes) => Step::Position(axes.bits()),
        Node::Uniform(draw, axes) => Step::Uniform(draw, axes.bits()),
        Node::Apply(Primitive::Detach, _) | Node::InRange(..) | Node::Inlined(..) => Step::Detach(operands[0]),
        Node::Apply(Primitive::Float | Primitive::ToWhole, _) => Step::Convert(operands[0], ty),
        Node::Apply(Primitive::FloorDiv, _) => Step::FloorDiv([operands[0], operands[1]]),
        Node::Apply(primitive, _) => Step::Apply(standard(primitive.info().name), operands),
        Node::Reduce(reduction, over, _) => {
            let (op, empty) = (standard(reduction.standard_op()), reduction.identity());
            Step::Reduce { op, over: over.bits(), terms: operands[0], empty }
        }
        Node::Dot(over, _) => Step::Dot(over.bits(), [operands[0], operands[1]]),
        Node::Scan(way, _) => {
            let operands = [operands[0], operands[1], operands[2]];
            Step::Scan { along: AxisSet::of(way.axis).bits(), reverse: way.reverse, operands }
        }
        Node::At(axes, _) => Step::At(axes.bits(), operands),
        Node::Scatter { into, over, .. } => Step::Scatter { into: into.bits(), over: over.bits(), operands },
    }
}

//! What follows from a checked formula: its faults, its gradients, its composite rule, and what those retain.

mod composite;
mod differentiate;
mod faults;
mod guard;
mod reads;
mod retention;
mod transposes;
pub mod wholes;

pub use composite::composite_rule;
pub use faults::Fault;
pub use retention::Analysis;

use crate::ir::{AxisSet, Graph, Id, Level, Node, Primitive as P, Reduction};
use crate::model::{Backward, Formula, Fused, Op, OutputDType, Placement, Slot, Type};

/// A formula with its gradients, simplified and in one graph. No range check or inlined call is left in them.
pub struct Derived {
    pub graph: Graph,
    pub outputs: Vec<Id>,
    /// The mask, as the values that it governs have it.
    pub visible: Option<Id>,
    /// Each is a whole number that is zero unless the call is to fail.
    pub faults: Vec<(Fault, Id)>,
    /// One for each differentiable argument, if the gradient is a formula.
    pub gradients: Option<Vec<Id>>,
    /// The same values in a form whose derivatives are right, if there is one.
    pub differentiable_gradients: Option<Vec<Id>>,
    /// Whether nothing in the forward formula stops a gradient, or has one that is not its derivative.
    pub is_exact: bool,
}

impl Derived {
    pub fn new(op: &Op, formula: &Formula) -> Self {
        let mut graph = formula.graph.clone();
        let checked = graph.rewrite(&formula.outputs, |_, _| None);
        let nodes = graph.reachable(checked.iter().copied());
        let calls =
            || nodes.iter().filter_map(|&id| if let Node::Inlined(call, _) = &graph[id] { Some(call) } else { None });
        let detaches = nodes.iter().any(|&id| matches!(graph[id], Node::Apply(P::Detach, _)));
        let is_exact = !detaches && calls().all(|call| call.gradient.is_exact);
        let is_differentiable =
            calls().all(|call| call.gradient.is_differentiable && (call.gradient.is_exact || call.row.is_empty()));

        let plain = without_calls(&mut graph, &checked, false);
        let mut faults = faults::of(&mut graph, op, &plain, &formula.output_axes);
        faults.iter_mut().for_each(|(_, value)| *value = reads::arrange(&mut graph, &op.signature, &[*value])[0]);
        let marked = reads::arrange(&mut graph, &op.signature, &checked);
        let outputs = without_calls(&mut graph, &marked, false);
        let visible = formula.visible.as_ref().map(|visible| {
            let simplified = graph.rewrite(&[visible.holds], |_, _| None);
            reads::arrange(&mut graph, &op.signature, &simplified)[0]
        });
        let (gradients, is_differentiable) = match &op.backward {
            Backward::Auto => (
                Some(differentiate::gradients(&mut graph, &op.signature, &marked, &formula.output_axes, visible)),
                is_differentiable,
            ),
            Backward::Written(gradient) if let Some(Fused::Formula { gradients, .. }) = &gradient.fused => {
                (Some(written(&mut graph, op, gradients)), true)
            }
            _ => (None, false),
        };
        let mut finish = |gradients: &Vec<Id>, keeps_slopes: bool| {
            let gradients = without_calls(&mut graph, gradients, keeps_slopes);
            let is_derived = matches!(op.backward, Backward::Auto);
            if is_derived { read_results(&mut graph, op, formula, &outputs, &gradients) } else { gradients }
        };
        let fused = gradients.as_ref().map(|gradients| finish(gradients, false));
        let differentiable_gradients =
            gradients.as_ref().filter(|_| is_differentiable).map(|gradients| finish(gradients, true));
        let visible = visible.map(|visible| without_calls(&mut graph, &[visible], false)[0]);
        Self { graph, outputs, visible, faults, gradients: fused, differentiable_gradients, is_exact }
    }

    /// The axes at each place of which the gradient of an argument stands for a term.
    pub fn gradient_axes(&self, op: &Op, arg: usize, gradient: Id) -> AxisSet {
        let arg = &op.signature.args[arg];
        let is_summed = arg.placement == Placement::Row && self.graph.level(gradient) == Level::Element;
        if is_summed { AxisSet::ROW } else { arg.axes() }
    }
}

/// With named axes, each is summed over those that its input lacks. Without, the runtime does that.
fn written(graph: &mut Graph, op: &Op, gradients: &[Id]) -> Vec<Id> {
    let summed = op.signature.differentiable_args().zip(gradients).map(|(arg, &gradient)| {
        let lacking = op.signature.axes.as_ref().map(|_| graph.axes(gradient) - op.signature.args[arg].axes());
        graph.simplified(Node::Reduce(Reduction::Sum, lacking.unwrap_or_default(), gradient))
    });
    let summed: Vec<Id> = summed.collect();
    reads::arrange(graph, &op.signature, &summed)
}

/// Puts its value for each inlined call. With `keeps_slopes`, one whose gradient is not its derivative still has that
/// gradient when the result is differentiated op by op.
fn without_calls(graph: &mut Graph, roots: &[Id], keeps_slopes: bool) -> Vec<Id> {
    graph.rebuild(roots, |graph, _, node| match node {
        Node::Inlined(call, operands) if keeps_slopes && !call.gradient.is_exact && call.row.is_empty() => {
            let (one, value) = (graph.number(1.0), graph.build(P::Detach, &[operands[0]]));
            call.gradient.gradients.iter().fold(value, |sum, gradient| {
                let slope = differentiate::through_call(graph, &call, &operands, gradient.value, one);
                let (input, slope) = (operands[gradient.operand], without_calls(graph, &[slope], false)[0]);
                let [fixed, slope] = [input, slope].map(|id| graph.build(P::Detach, &[id]));
                let nudge = graph.build(P::Sub, &[input, fixed]);
                let change = graph.build(P::Mul, &[nudge, slope]);
                let is_finite = graph.build(P::IsFinite, &[change]);
                let change = graph.or_zero(is_finite, change);
                graph.build(P::Add, &[sum, change])
            })
        }
        Node::Inlined(_, operands) => operands[0],
        other => graph.simplified(other),
    })
}

/// Has derived gradients read what forward stored, instead of computing it again.
fn read_results(graph: &mut Graph, op: &Op, formula: &Formula, outputs: &[Id], gradients: &[Id]) -> Vec<Id> {
    let substitute = |graph: &mut Graph, stored: &dyn Fn(usize) -> bool| {
        graph.rewrite(gradients, |graph, id| {
            let output = (0..outputs.len()).find(|&output| outputs[output] == id && stored(output))?;
            // An output that repeats its value would give the gradient axes that it has no business with.
            let is_same = op.signature.axes.is_none() || formula.output_axes[output] == graph.axes(id);
            let read = formula.node(Slot::Output(output)).filter(|_| is_same && !graph[id].operands().is_empty())?;
            Some(graph.intern(read))
        })
    };
    // With one input nothing broadcasts, so the output is no larger. And where it replaces the input altogether, no
    // difference between the two can magnify its rounding.
    let mut tensors = op.signature.args.iter().filter(|arg| arg.ty == Type::Tensor);
    if let (Some(input), None, [only]) = (tensors.next(), tensors.next(), &op.signature.outputs[..])
        && (formula.output_axes[0], only.dtype) == (input.axes(), OutputDType::Shared)
    {
        let from_output = substitute(graph, &|_| true);
        if !tensors_read(graph, from_output.iter().copied()).iter().any(|slot| matches!(slot, Slot::Arg(_))) {
            return from_output;
        }
    }
    substitute(graph, &|output| op.signature.outputs[output].intermediate)
}

/// The tensors whose data the roots read.
pub fn tensors_read(graph: &Graph, roots: impl IntoIterator<Item = Id>) -> Vec<Slot> {
    let read = |id: Id| if let Node::Read { slot, .. } = graph[id] { Some(slot) } else { None };
    graph.reachable(roots).into_iter().filter_map(read).collect()
}

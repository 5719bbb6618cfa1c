//! What follows from a checked formula: its gradients, its composite rule, and the passes that compute them.

mod composite;
mod differentiate;
mod guard;
pub mod plan;
mod simplify;

pub use composite::composite_rule;

use crate::formula::{Graph, Id, Level, Node, Primitive};
use crate::model::{Backward, Formula, Fused, Op, OutputDType, Placement, Slot, Type};
use simplify::Rewrite;

/// A formula with its gradients, simplified and in one graph.
pub struct Derived {
    pub graph: Graph,
    pub outputs: Vec<Id>,
    /// Whether each output has a value per row or per element.
    pub levels: Vec<Level>,
    /// One for each differentiable argument, if the gradient is a formula.
    pub gradients: Option<Vec<Id>>,
}

impl Derived {
    pub fn new(op: &Op, formula: &Formula) -> Self {
        let written = match &op.backward {
            Backward::Written(gradient) if let Some(Fused::Formula { gradients, .. }) = &gradient.fused => {
                Some(gradients)
            }
            _ => None,
        };
        let level_of = |&output: &Id| match formula.graph.level(output) {
            Level::Scalar | Level::Row if formula.reduce.is_some() => Level::Row,
            _ => Level::Element,
        };
        let levels: Vec<Level> = formula.outputs.iter().map(level_of).collect();
        let mut graph = formula.graph.clone();
        let outputs = graph.rewrite(&formula.outputs, |_, _| None);
        let gradients = match op.backward {
            Backward::Auto => {
                let gradients = differentiate::gradients(&mut graph, &op.signature, &outputs, &levels);
                Some(read_results(&mut graph, op, &outputs, &levels, &gradients))
            }
            _ => written.map(|gradients| graph.rewrite(gradients, |_, _| None)),
        };
        Self { graph, outputs, levels, gradients }
    }

    /// Whether the forward formula stops a gradient, so that the rest need not be its derivative.
    pub fn detaches(&self) -> bool {
        let nodes = self.graph.reachable(self.outputs.iter().copied());
        nodes.into_iter().any(|id| matches!(self.graph[id], Node::Apply(Primitive::Detach, _)))
    }

    /// Whether the gradient of an argument stands for a value at each element, or at each row.
    pub fn gradient_level(&self, op: &Op, arg: usize, gradient: Id) -> Level {
        let per_row = op.signature.args[arg].placement == Placement::Row && self.graph.level(gradient) < Level::Element;
        if per_row { Level::Row } else { Level::Element }
    }
}

/// Has derived gradients read what forward stored, instead of computing it again.
fn read_results(graph: &mut Graph, op: &Op, outputs: &[Id], levels: &[Level], gradients: &[Id]) -> Vec<Id> {
    let substitute = |graph: &mut Graph, stored: &dyn Fn(usize) -> bool| {
        graph.rewrite(gradients, |graph, id| {
            let output = (0..outputs.len()).find(|&output| outputs[output] == id && stored(output))?;
            let read = Node::Read { slot: Slot::Output(output), level: levels[output], ty: graph.ty(id) };
            (!graph[id].operands().is_empty()).then(|| graph.intern(read))
        })
    };
    // With one input nothing broadcasts, so the output is no larger. And where it replaces the input altogether, no
    // difference between the two can magnify its rounding.
    let one_input = op.signature.args.iter().filter(|arg| arg.ty == Type::Tensor).count() == 1;
    if one_input && levels == [Level::Element] && op.signature.outputs[0].dtype == OutputDType::Shared {
        let from_output = substitute(graph, &|_| true);
        if !tensors_read(graph, from_output.iter().copied()).iter().any(|slot| matches!(slot, Slot::Arg(_))) {
            return from_output;
        }
    }
    substitute(graph, &|output| op.signature.outputs[output].intermediate)
}

/// The tensors whose data the roots read.
pub fn tensors_read(graph: &Graph, roots: impl IntoIterator<Item = Id>) -> Vec<Slot> {
    let read = |id: Id| match graph[id] {
        Node::Read { slot, level: Level::Row | Level::Element, .. } => Some(slot),
        _ => None,
    };
    graph.reachable(roots).into_iter().filter_map(read).collect()
}

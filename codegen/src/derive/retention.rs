//! Which tensors each gradient reads as data. Those are all that a node keeps.

use std::collections::BTreeSet;

use super::composite::composite_rule;
use super::{Derived, tensors_read};
use crate::ir::{Graph, Id};
use crate::model::rule::Expr;
use crate::model::{Backward, Body, Composite, Fused, Op, Slot};

/// An op, with all that is derived from its entry.
pub struct Analysis<'a> {
    pub op: &'a Op,
    pub formula: Option<Derived>,
    /// The composite rule that a formula gradient supplies, unless the entry has its own or opts out.
    pub composite: Option<(Graph, Vec<Id>)>,
}

impl<'a> Analysis<'a> {
    pub fn new(op: &'a Op) -> Self {
        let formula = if let Body::Formula(formula) = &op.body { Some(Derived::new(op, formula)) } else { None };
        let supplies =
            !matches!(&op.backward, Backward::Written(gradient) if !matches!(gradient.composite, Composite::Default));
        let composite = formula
            .as_ref()
            .filter(|_| supplies)
            .and_then(|derived| Some(composite_rule(op, derived, derived.differentiable_gradients.as_ref()?)));
        Self { op, formula, composite }
    }

    /// What the gradient of the n-th differentiable argument reads, in either body.
    pub fn retained(&self, index: usize) -> Vec<Slot> {
        let mut slots = BTreeSet::new();
        if let Some(Derived { graph, gradients: Some(gradients), .. }) = &self.formula {
            slots.extend(tensors_read(graph, [gradients[index]]));
        }
        if let Some((graph, gradients)) = &self.composite {
            slots.extend(tensors_read(graph, [gradients[index]]));
        }
        if let Backward::Written(gradient) = &self.op.backward {
            if let Some(Fused::Kernel(function)) = &gradient.fused {
                slots.extend(&function.reads[index]);
            }
            match &gradient.composite {
                Composite::Rules { gradients, .. } => {
                    let slot = |read: &Expr| if let Expr::Slot(slot) = read { Some(*slot) } else { None };
                    slots.extend(gradients[index].data_reads().into_iter().filter_map(slot));
                }
                Composite::Function(function) => slots.extend(&function.reads[index]),
                Composite::Default | Composite::OptedOut => {}
            }
        }
        let is_retained = |slot: &Slot| match *slot {
            Slot::Arg(arg) => self.op.signature.args[arg].ty.is_tensor(),
            Slot::Output(_) => true,
            Slot::OutputGrad(_) => false,
        };
        slots.into_iter().filter(is_retained).collect()
    }
}

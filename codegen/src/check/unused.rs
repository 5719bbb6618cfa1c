//! The warning about arguments that nothing uses.

use super::declare::Declared;
use crate::diagnostic::Code;
use crate::ir::Node;
use crate::model::rule::Expr;
use crate::model::{
    Backward, Body, Composite, DimSource, Fused, Gradient, Keepdim, Op, OutputDType, Reduce, ReduceDims, Slot,
};

pub fn arguments(declared: &Declared, op: &Op) {
    let Some(used) = used_slots(op) else { return };
    for (index, arg) in op.signature.args.iter().enumerate() {
        if !used.contains(&Slot::Arg(index)) && !arg.name.starts_with('_') {
            declared
                .entry
                .report
                .add(
                    Code::UnusedArgument,
                    declared.arg_spans[index],
                    format_args!("`{}` never uses `{}`", op.name, arg.name),
                )
                .help(format_args!("remove it, or call it `_{}` if that is intended", arg.name));
        }
    }
}

/// `None` if the body is Rust, which may use anything.
fn used_slots(op: &Op) -> Option<Vec<Slot>> {
    let (mut slots, mut roots) = (Vec::new(), Vec::new());
    let mut rules: Vec<&Expr> = op.requirements.iter().map(|requirement| &requirement.condition).collect();
    rules.extend(op.initial.iter().flatten());
    slots.extend(op.signature.outputs.iter().filter_map(|output| output.replaces).map(Slot::Arg));
    if let Backward::Written(Gradient { fused, composite, .. }) = &op.backward {
        match fused {
            Some(Fused::Formula { gradients, .. }) => roots.extend(gradients),
            Some(Fused::Kernel(function)) => slots.extend(function.params.iter().map(|param| param.slot)),
            None => {}
        }
        match composite {
            Composite::Rules { gradients, .. } => rules.extend(gradients),
            Composite::Function(function) => slots.extend(function.params.iter().map(|param| param.slot)),
            Composite::Default | Composite::OptedOut => {}
        }
    }
    match &op.body {
        Body::Kernel { .. } | Body::InvokeFunction(_) => return None,
        Body::Invoke(rule) => rules.push(rule),
        Body::Formula(formula) => {
            roots.extend(formula.outputs.iter().chain(formula.conditions.iter().map(|condition| &condition.holds)));
            rules.extend(formula.sizes.iter().filter_map(|size| size.rule.as_ref()));
            roots.extend(formula.presence.iter().flatten());
            slots.extend(formula.sizes.iter().filter_map(|size| Some(Slot::Arg(size.source?.0))));
            slots.extend(formula.graph.reachable(roots).into_iter().filter_map(|id| match formula.graph[id] {
                Node::Present(arg) | Node::Chosen { arg, .. } => Some(Slot::Arg(arg)),
                ref other => other.slot(),
            }));
            if let Some(Reduce {
                dims: ReduceDims::Over(dims) | ReduceDims::Except(dims) | ReduceDims::Last(dims),
                keepdim,
                ..
            }) = &formula.reduce
            {
                if let DimSource::Arg(arg) = dims {
                    slots.push(Slot::Arg(*arg));
                }
                if let Keepdim::Arg(arg) = keepdim {
                    slots.push(Slot::Arg(*arg));
                }
            }
        }
    }
    for output in &op.signature.outputs {
        if let OutputDType::Arg(arg) = output.dtype {
            slots.push(Slot::Arg(arg));
        }
    }
    slots.extend(
        rules
            .iter()
            .flat_map(|rule| rule.walk())
            .filter_map(|it| if let Expr::Slot(slot) = it { Some(*slot) } else { None }),
    );
    Some(slots)
}

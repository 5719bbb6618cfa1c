//! The composite rule that a formula supplies, as steps that call standard ops.

use std::collections::HashMap;

use proc_macro2::TokenStream;
use quote::quote;

use super::values::{numbered, scalar_source};
use crate::derive::Derived;
use crate::ir::{AxisSet, Graph, Id, Node, Primitive, Way};
use crate::model::Op;
use crate::tokens::{axes, float, ident, index, int, slot, variant};

/// A `Composite::Steps` expression.
pub(super) fn steps(op: &Op, derived: &Derived, graph: &Graph, gradients: &[Id]) -> TokenStream {
    let nodes = graph.reachable(gradients.iter().copied());
    let numbers: HashMap<Id, usize> = nodes.iter().enumerate().map(|(number, &id)| (id, number)).collect();
    let steps = nodes
        .iter()
        .map(|&id| step(op, graph, id, graph[id].operands().iter().map(|operand| numbers[operand]).collect()));
    let fused = derived.gradients.iter().flatten();
    let results = op.signature.differentiable_args().zip(fused).zip(gradients).map(|((arg, &fused), gradient)| {
        let (step, axes) = (index(numbers[gradient]), axes(derived.gradient_axes(op, arg, fused)));
        quote!(StepResult { step: #step, axes: #axes })
    });
    quote!(Composite::Steps { steps: &[#(Step::#steps),*], results: &[#(#results),*] })
}

fn step(op: &Op, graph: &Graph, id: Id, operands: Vec<usize>) -> TokenStream {
    let standard = |name: &str| {
        let name = ident(name);
        quote!(&standard::#name::OP)
    };
    let (operands, ty): (Vec<_>, _) = (operands.into_iter().map(index).collect(), variant(graph.ty(id)));
    let set = |set: &AxisSet| axes(*set);
    match &graph[id] {
        Node::Number(bits) => {
            let value = float(f64::from_bits(*bits));
            quote!(Number(#value))
        }
        Node::Whole(value) => {
            let value = int(*value);
            quote!(Whole(#value))
        }
        Node::Bool(value) => quote!(Bool(#value)),
        Node::Read { slot: read, .. } => {
            let read = slot(*read);
            quote!(Tensor(#read, Ty::#ty))
        }
        Node::Position(own) => numbered(quote!(Position), own.bits().into()),
        Node::Uniform(draw, own) => {
            let own = set(own);
            quote!(Uniform(#draw, #own))
        }
        Node::Apply(Primitive::Detach, _) => quote!(Detach(#(#operands)*)),
        Node::Apply(Primitive::Float | Primitive::ToWhole, _) => quote!(Convert(#(#operands)*, Ty::#ty)),
        Node::Apply(Primitive::FloorDiv, _) => quote!(FloorDiv([#(#operands),*])),
        Node::Apply(primitive, _) => {
            let callee = standard(primitive.info().name);
            quote!(Apply(#callee, &[#(#operands),*]))
        }
        Node::Reduce(reduction, over, _) => {
            let (callee, over, empty) = (standard(reduction.standard_op()), set(over), float(reduction.identity()));
            quote!(Reduce { op: #callee, over: #over, terms: #(#operands)*, empty: #empty })
        }
        Node::Dot(over, _) => {
            let over = set(over);
            quote!(Dot(#over, [#(#operands),*]))
        }
        &Node::Scan(Way { axis, reverse }, _) => {
            let along = axes(AxisSet::of(axis));
            quote!(Scan { along: #along, reverse: #reverse, operands: [#(#operands),*] })
        }
        Node::At(subscripted, _) => {
            let subscripted = set(subscripted);
            quote!(At(#subscripted, &[#(#operands),*]))
        }
        Node::Scatter { into, over, .. } => {
            let (into, over) = (set(into), set(over));
            quote!(Scatter { into: #into, over: #over, operands: &[#(#operands),*] })
        }
        scalar => {
            let source = scalar_source(&op.signature, scalar);
            quote!(Scalar(#source, Ty::#ty))
        }
    }
}

//! A formula as the runtime's tables: the stages of a fused pass, and the steps of a composite rule.

use std::collections::HashMap;

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use super::loops::{LoopWriter, Shape};
use crate::derive::Derived;
use crate::derive::plan::{Plan, Read, RowRead, Sink, Stage};
use crate::formula::{Graph, Id, Level, Node, Primitive, Reduction, Ty};
use crate::model::{Op, Signature, Slot};
use crate::tokens::{float, ident, index, slot, variant};

/// A `Pass` expression. The loops that it names are added to `items`.
pub(super) fn pass(
    signature: &Signature,
    plan: &Plan,
    name: &str,
    integer: bool,
    items: &mut TokenStream,
) -> TokenStream {
    let stages = plan.stages.iter().enumerate().map(|(number, stage)| {
        let mut define = |name: &Ident, reads: &[(Id, RowRead)], shape: Shape, integer: bool| {
            let body = LoopWriter { signature, plan, reads, shape, results: stage.results() }.body();
            let (kind, number) =
                if integer { (quote!(IntegerLoop), quote!(Number)) } else { (quote!(Loop), quote!(Real)) };
            items.extend(quote! {
                struct #name;
                impl #kind for #name {
                    #[inline(always)]
                    fn run<T: #number>(mut tile: Tile<T::Raw>) { #body }
                }
            });
        };
        if stage.results().is_empty() {
            return describe_stage(stage, &quote!(None));
        }
        let (name, constructor) = (format_ident!("{name}{number}"), ident(if integer { "integer" } else { "float" }));
        let slices: Vec<_> = stage.reads.iter().map(|&(id, read)| (id, RowRead::Elements(read))).collect();
        define(&name, &slices, Shape::Flat, integer);
        let mut code = quote!(Code::#constructor::<#name>());
        if let Some(reads) = plan.reads_by_row(number) {
            let (name, described) = (format_ident!("{name}ByRow"), reads.iter().map(|read| describe_row_read(read.1)));
            let sums = plan.only_sums(stage);
            define(&name, &reads, if sums { Shape::RowSums } else { Shape::Rows }, false);
            code.extend(quote!(.by_row::<#name>(&[#(#described),*], #sums)));
        }
        describe_stage(stage, &quote!(Some(#code)))
    });
    let stages: Vec<_> = stages.collect();
    let inputs = plan.inputs.iter().copied().map(slot);
    let scalars = plan.scalars.iter().map(|&id| scalar_source(signature, &plan.graph[id]));
    let (row_values, cuda) = (index(plan.row_values), super::cuda::stages(signature, plan));
    quote! {
        Pass { program: Program { stages: &[#(#stages),*], row_values: #row_values, cuda: #cuda }, inputs: &[#(#inputs),*], scalars: &[#(#scalars),*] }
    }
}

fn numbered(name: TokenStream, number: usize) -> TokenStream {
    let number = index(number);
    quote!(#name(#number))
}

fn describe_read(read: Read) -> TokenStream {
    match read {
        Read::Input(input) => numbered(quote!(Read::Input), input),
        Read::Row(value) => numbered(quote!(Read::Row), value),
        Read::Index => quote!(Read::Index),
        Read::Uniform(draw) => numbered(quote!(Read::Uniform), draw as usize),
    }
}

fn describe_row_read(read: RowRead) -> TokenStream {
    let (kind, read) = match read {
        RowRead::Elements(read) => (quote!(Elements), describe_read(read)),
        RowRead::Rows(read) => (quote!(Rows), describe_read(read)),
        RowRead::Value(read) => (quote!(Value), describe_read(read)),
        RowRead::Terms(value) => return numbered(quote!(RowRead::Terms), value),
    };
    quote!(RowRead::#kind(#read))
}

fn describe_stage(stage: &Stage, code: &TokenStream) -> TokenStream {
    let reads = stage.reads.iter().map(|read| describe_read(read.1));
    let writes = stage.writes.iter().map(|&(id, sink)| {
        let sink = match sink {
            Sink::Output(output) => numbered(quote!(Sink::Output), output),
            Sink::Row(value) => numbered(quote!(Sink::Row), value),
            Sink::Reduce(reduction, value) => {
                let (reduction, value) = (variant(reduction), index(value));
                quote!(Sink::Reduce(Reduction::#reduction, #value))
            }
            Sink::IndexFault => quote!(Sink::Fault(Fault::Index)),
            Sink::DivisionFault => quote!(Sink::Fault(Fault::Division)),
        };
        stage
            .read_of(id)
            .map(index)
            .map_or_else(|| quote!(Write::Computed(#sink)), |read| quote!(Write::Passed(#read, #sink)))
    });
    let level = variant(stage.level);
    quote!(Stage { level: Level::#level, reads: &[#(#reads),*], writes: &[#(#writes),*], code: #code })
}

fn scalar_source(signature: &Signature, node: &Node) -> TokenStream {
    let present = |value| {
        let value = slot(value);
        quote!(ScalarSource::Present(#value))
    };
    match *node {
        Node::Read { slot: Slot::Arg(arg), .. } => {
            let arg = index(arg);
            quote!(ScalarSource::Arg(#arg))
        }
        Node::Present(arg) => present(Slot::Arg(arg)),
        Node::GradPresent(output) => present(Slot::OutputGrad(output)),
        Node::Chosen { arg, choice } => {
            let (choice, arg) = (&signature.args[arg].choices[choice], index(arg));
            quote!(ScalarSource::Chosen(#arg, #choice))
        }
        _ => quote!(ScalarSource::Count),
    }
}

/// A `Composite::Steps` expression.
pub(super) fn steps(op: &Op, derived: &Derived, graph: &Graph, gradients: &[Id]) -> TokenStream {
    let standard = |name: &str| {
        let name = ident(name);
        quote!(&standard::#name::OP)
    };
    let (mut steps, mut numbers) = (Vec::new(), HashMap::<Id, usize>::new());
    for id in graph.reachable(gradients.iter().copied()) {
        let as_bool = graph.ty(id) == Ty::Bool;
        let operands: Vec<_> = graph[id].operands().iter().map(|operand| index(numbers[operand])).collect();
        let step = match &graph[id] {
            Node::InRow(checked_in_forward) => {
                numbers.insert(id, numbers[checked_in_forward]);
                continue;
            }
            Node::Number(bits) => {
                let value = float(f64::from_bits(*bits));
                quote!(Number(#value))
            }
            Node::Bool(value) => quote!(Bool(#value)),
            Node::Read { slot: read, level: Level::Row | Level::Element, .. } => {
                let read = slot(*read);
                quote!(Tensor(#read, #as_bool))
            }
            Node::Index => quote!(Index),
            Node::Uniform(draw) => quote!(Uniform(#draw)),
            Node::Apply(Primitive::Detach, _) => quote!(Detach(#(#operands)*)),
            Node::Apply(primitive, _) => {
                let callee = standard(primitive.info().name);
                quote!(Apply(#callee, &[#(#operands),*]))
            }
            Node::Reduce(reduction, _) => {
                let (name, empty) = match reduction {
                    Reduction::Sum => ("sum", 0.0),
                    Reduction::Max => ("amax", f64::NEG_INFINITY),
                    Reduction::Min => ("amin", f64::INFINITY),
                };
                let (callee, empty) = (standard(name), float(empty));
                quote!(Reduce(#callee, #(#operands)*, #empty))
            }
            scalar => {
                let source = scalar_source(&op.signature, scalar);
                quote!(Scalar(#source, #as_bool))
            }
        };
        numbers.insert(id, steps.len());
        steps.push(step);
    }
    let fused = derived.gradients.iter().flatten();
    let results = op.signature.differentiable_args().zip(fused).zip(gradients).map(|((arg, &fused), gradient)| {
        let (step, per_element) = (index(numbers[gradient]), derived.gradient_level(op, arg, fused) == Level::Element);
        quote!(StepResult { step: #step, per_element: #per_element })
    });
    quote!(Composite::Steps { steps: &[#(Step::#steps),*], results: &[#(#results),*] })
}

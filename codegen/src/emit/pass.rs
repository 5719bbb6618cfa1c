//! A pass over elements or rows, as the runtime's tables.

use proc_macro2::TokenStream;
use quote::quote;

use super::loops::Loops;
use super::values::{Values, numbered};
use crate::ir::Ty;
use crate::model::Signature;
use crate::schedule::loops::Form;
use crate::schedule::stages::{Plan, Read, RowRead, Sink, Stage};
use crate::tokens::{ident, index, slot, variant};

/// A `Pass` expression. The loops that it names are added to `loops`.
pub(super) fn pass(signature: &Signature, plan: &Plan, name: &str, integer: bool, loops: &mut Loops) -> TokenStream {
    let values = Values { signature, graph: &plan.graph, scalars: &plan.scalars };
    let stages = plan.stages.iter().enumerate().map(|(number, stage)| {
        let Some(flat) = &stage.code else { return describe_stage(stage, &quote!(None)) };
        let in_place = (!stage.overwrites.is_empty()).then(|| {
            let name = loops.add_in_place(&format!("{name}{number}InPlace"), values, flat, &stage.overwrites);
            let (inputs, outputs): (Vec<_>, Vec<_>) =
                stage.overwrites.iter().map(|overwrite| (index(overwrite.input), index(overwrite.output))).unzip();
            quote!(.in_place::<#name>(&[#((#inputs, #outputs)),*]))
        });
        let flat = loops.add(&format!("{name}{number}"), values, flat, integer, &[]);
        let constructor = ident(if integer { "integer" } else { "float" });
        let by_row = stage.by_row.as_ref().map(|(code, reads)| {
            let (name, sums) =
                (loops.add(&format!("{name}{number}ByRow"), values, code, false, &[]), code.form == Form::RowSums);
            let reads = reads.iter().copied().map(describe_row_read);
            quote!(.by_row::<#name>(&[#(#reads),*], #sums))
        });
        describe_stage(stage, &quote!(Some(Code::#constructor::<#flat>() #by_row #in_place)))
    });
    let stages: Vec<_> = stages.collect();
    let (inputs, scalars, wholes) =
        (plan.inputs.iter().map(|input| slot(input.0)), values.scalar_fields(integer), wholes(plan));
    let (row_values, cuda) = (index(plan.row_values.len()), super::cuda::stages(signature, plan));
    quote! {
        Pass {
            program: Program { stages: &[#(#stages),*], row_values: #row_values, wholes: #wholes, cuda: #cuda },
            inputs: &[#(#inputs),*],
            #scalars,
        }
    }
}

fn wholes(plan: &Plan) -> TokenStream {
    let is_whole = |id| plan.graph.ty(id) == Ty::Whole;
    let inputs: Vec<_> = (0..plan.inputs.len()).filter(|&input| plan.inputs[input].1).map(index).collect();
    let row_values: Vec<_> =
        (0..plan.row_values.len()).filter(|&value| is_whole(plan.row_values[value])).map(index).collect();
    let outputs = plan.stages.iter().flat_map(|stage| &stage.writes).filter_map(|&(id, sink)| match sink {
        Sink::Output(output) if is_whole(id) => Some(index(output)),
        _ => None,
    });
    let outputs: Vec<_> = outputs.collect();
    if [&inputs, &row_values, &outputs].iter().all(|list| list.is_empty()) {
        return quote!(Wholes::NONE);
    }
    quote!(Wholes { inputs: &[#(#inputs),*], row_values: &[#(#row_values),*], outputs: &[#(#outputs),*] })
}

fn describe_read(read: Read) -> TokenStream {
    match read {
        Read::Input(input) => numbered(quote!(Read::Input), input),
        Read::Row(value) => numbered(quote!(Read::Row), value),
        Read::Index => quote!(Read::Index),
        Read::WholeIndex => quote!(Read::WholeIndex),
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

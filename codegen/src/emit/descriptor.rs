//! One op's hidden module: its `OpDef`, and the code that this points to.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

use super::loops::Loops;
use super::values::Values;
use super::{composite, pass, regions, rule};
use crate::binding::Binding;
use crate::derive::Analysis;
use crate::model::rule::Expr;
use crate::model::{
    Arg, Backward, Body, Composite, Cost, DimSource, Fused, Keepdim, Op, OutputDType, Reduce, ReduceDims, Type,
};
use crate::schedule::{Passes, Scheduled, Test};
use crate::tokens::{dtype, ident, index, int, literal, option, slot, variant};

pub(super) fn module(scheduled: &Scheduled) -> TokenStream {
    let (analysis, op, mut loops) = (&scheduled.analysis, scheduled.analysis.op, Loops::default());
    let (body, gradient) = (body(scheduled, &mut loops), option(gradient(scheduled, &mut loops)));
    let items = loops.items;
    let (args, outputs) = (op.signature.args.iter().zip(&op.initial).map(arg), outputs(scheduled));
    let requirements = op.requirements.iter().map(|requirement| {
        let (holds, message) = (rule::closure(&requirement.condition), &requirement.message);
        let of_attributes = requirement.is_of_attributes(&op.signature);
        quote!(Requirement { holds: #holds, message: #message, of_attributes: #of_attributes })
    });
    let requirements = requirements.chain(scheduled.tests.inherited.iter().map(|(condition, message)| {
        let holds = test(analysis, condition);
        quote!(Requirement { holds: #holds, message: #message, of_attributes: false })
    }));
    let examples = op.examples.iter().map(|args| rule::arguments_closure(args));
    let cost = match &op.cost {
        Cost::Memory => quote!(Cost::Memory),
        Cost::View => quote!(Cost::View),
        Cost::Flops(flops) => {
            let flops = rule::closure(flops);
            quote!(Cost::Flops(#flops))
        }
    };
    let (module, Op { random, may_draw, detaches, private, .. }) = (ident(&op.name), op);
    let name = op.part_of.as_ref().unwrap_or(&op.name);
    let (float, int, bool, bool_as_int, origin) =
        (op.dtypes.float, op.dtypes.int, op.dtypes.bool, op.dtypes.bool_as_int, format!(" From {}.", op.position));
    quote! {
        #[doc = #origin]
        pub mod #module {
            use ::opforge::__private::*;

            pub static OP: OpDef = OpDef {
                name: #name,
                args: &[#(#args),*],
                outputs: &[#(#outputs),*],
                dtypes: DTypes { float: #float, int: #int, bool: #bool, bool_as_int: #bool_as_int },
                requirements: &[#(#requirements),*],
                body: #body,
                gradient: #gradient,
                random: #random,
                may_draw: #may_draw,
                detaches: #detaches,
                cost: #cost,
                private: #private,
                examples: &[#(#examples),*],
            };

            #items
        }
    }
}

fn test(analysis: &Analysis, Test { graph, holds, scalars }: &Test) -> TokenStream {
    let values = Values { signature: &analysis.op.signature, graph, scalars };
    let (sources, holds) = (values.sources(), values.on_host("F64", &[*holds], &values.value(*holds)));
    quote!(&|context, frame| glue::scalars(context, frame, #sources).map(|scalars| Value::Bool(#holds)))
}

fn arg((arg, initial): (&Arg, &Option<Expr>)) -> TokenStream {
    let (kind, role, placement, choices) = (variant(arg.ty), variant(arg.role), variant(arg.placement), &arg.choices);
    let details = match arg.ty {
        Type::Tensor => quote!((Role::#role, Placement::#placement)),
        Type::Tensors => quote!((Role::#role)),
        Type::Str => quote!((&[#(#choices),*])),
        _ => TokenStream::new(),
    };
    let (name, optional, default) = (&arg.name, arg.optional, option(arg.default.as_ref().map(literal)));
    let (differentiable, initial) = (arg.differentiable, option(initial.as_ref().map(rule::closure)));
    quote! {
        Arg {
            name: #name,
            ty: Type::#kind #details,
            optional: #optional,
            differentiable: #differentiable,
            default: #default,
            initial: #initial,
        }
    }
}

fn outputs(Scheduled { analysis, tests, .. }: &Scheduled) -> Vec<TokenStream> {
    let describe = |(position, output): (usize, &crate::model::Output)| {
        let is_per_row = matches!(&analysis.op.body, Body::Formula(it) if it.is_per_row(position));
        let placement = ident(if is_per_row { "Row" } else { "Element" });
        let rule = match output.dtype {
            OutputDType::Fixed(fixed) => {
                let fixed = dtype(fixed);
                quote!(Fixed(#fixed))
            }
            OutputDType::Arg(arg) => {
                let arg = index(arg);
                quote!(Arg(#arg))
            }
            OutputDType::Shared => quote!(Shared),
            OutputDType::Compute => quote!(Compute),
        };
        let crate::model::Output { name, list, optional, intermediate, detached, .. } = output;
        let replaces = option(output.replaces.map(|arg| index(arg).into_token_stream()));
        let presence = option(tests.presence.get(position).and_then(|it| Some(test(analysis, it.as_ref()?))));
        quote! {
            Output {
                name: #name,
                list: #list,
                optional: #optional,
                presence: #presence,
                intermediate: #intermediate,
                detached: #detached,
                replaces: #replaces,
                dtype: OutputDType::#rule,
                placement: Placement::#placement,
            }
        }
    };
    analysis.op.signature.outputs.iter().enumerate().map(describe).collect()
}

fn body(Scheduled { analysis, passes, .. }: &Scheduled, loops: &mut Loops) -> TokenStream {
    let op = analysis.op;
    let invoke = |rule| quote!(Body::Invoke(#rule));
    match (&op.body, passes) {
        (Body::Formula(formula), Some(Passes::Rows { forward, .. })) => {
            let pass = pass::pass(&op.signature, forward, "Forward", op.dtypes.int, loops);
            let reduce = option(formula.reduce.as_ref().map(reduce));
            quote!(Body::Formula { reduce: #reduce, pass: #pass })
        }
        (Body::Formula(formula), Some(Passes::Regions { forward, .. })) => {
            let pass = regions::pass(&op.signature, forward, "Forward", op.dtypes.int, loops);
            let axes = regions::named_axes(&op.signature, formula);
            quote!(Body::Regions { axes: #axes, pass: #pass })
        }
        (Body::Formula(_), None) => unreachable!("every formula is scheduled"),
        (Body::Kernel { function, cuda, infer_meta }, _) => {
            let run = Binding::kernel(op, function).closure();
            let infer_meta = option(infer_meta.as_ref().map(|function| Binding::infer_meta(op, function).closure()));
            // A view reads no data, so its one kernel serves every device.
            let cuda = cuda.as_ref().or(matches!(op.cost, Cost::View).then_some(function));
            let cuda = option(cuda.map(|function| Binding::kernel(op, function).closure()));
            quote!(Body::Kernel { run: #run, cuda: #cuda, infer_meta: #infer_meta })
        }
        (Body::Invoke(expr), _) => invoke(rule::computing_closure(&op.signature, expr)),
        (Body::InvokeFunction(function), _) => invoke(Binding::invoke(op, function).closure()),
    }
}

fn reduce(reduce: &Reduce) -> TokenStream {
    let (dims, source) = match &reduce.dims {
        ReduceDims::Over(source) => (quote!(Over), source),
        ReduceDims::Except(source) => (quote!(Except), source),
        ReduceDims::Last(source) => (quote!(Last), source),
    };
    let from_arg = |arg| {
        let arg = index(arg);
        quote!(Arg(#arg))
    };
    let source = match source {
        DimSource::Arg(arg) => from_arg(*arg),
        DimSource::Literal(dims) => {
            let dims = dims.iter().map(|&dim| int(dim));
            quote!(Literal(&[#(#dims),*]))
        }
    };
    let keepdim = match reduce.keepdim {
        Keepdim::Fixed(keepdim) => quote!(Fixed(#keepdim)),
        Keepdim::Arg(arg) => from_arg(arg),
    };
    let nonempty = reduce.nonempty;
    quote!(Reduce { dims: ReduceDims::#dims, source: DimSource::#source, keepdim: Keepdim::#keepdim, nonempty: #nonempty })
}

fn gradient(Scheduled { analysis, passes, .. }: &Scheduled, loops: &mut Loops) -> Option<TokenStream> {
    let op = analysis.op;
    let written = match &op.backward {
        Backward::None | Backward::Through => return None,
        Backward::Auto => None,
        Backward::Written(gradient) => Some(gradient),
    };
    let name = written.map_or_else(|| format!("{}_grad", op.name), |gradient| gradient.name.clone());
    let inputs = op.signature.differentiable_args().enumerate().map(|(position, arg)| {
        let (arg, reads) = (index(arg), analysis.retained(position).into_iter().map(slot));
        quote!(Retention { arg: #arg, reads: &[#(#reads),*] })
    });

    let mut fused = match passes {
        Some(Passes::Rows { backward, .. }) if !backward.is_empty() => {
            let subsets = backward.iter().enumerate().map(|(number, subset)| {
                let name = if number == 0 { "Backward".to_owned() } else { format!("Subset{number}Stage") };
                let (computes, pass) = (subset.computes, pass::pass(&op.signature, &subset.plan, &name, false, loops));
                quote!(Subset { computes: #computes, pass: #pass })
            });
            Some(quote!(Fused::Formula(&[#(#subsets),*])))
        }
        Some(Passes::Regions { backward: Some(schedule), .. }) => {
            let pass = regions::pass(&op.signature, schedule, "Backward", false, loops);
            Some(quote!(Fused::Regions(#pass)))
        }
        _ => None,
    };
    let supplied = analysis.formula.as_ref().zip(analysis.composite.as_ref());
    let mut composite = supplied.map(|(derived, (graph, gradients))| composite::steps(op, derived, graph, gradients));
    if let Some(gradient) = written {
        if let Some(Fused::Kernel(function)) = &gradient.fused {
            let kernel = Binding::gradient(op, gradient, function).closure();
            let cuda = option(Binding::cuda_gradient(op, gradient, function).map(|binding| binding.closure()));
            fused = Some(quote!(Fused::Kernel { run: #kernel, cuda: #cuda }));
        }
        match &gradient.composite {
            Composite::Rules { gradients, .. } => {
                let rules = gradients.iter().map(|expr| rule::computing_closure(&op.signature, expr));
                composite = Some(quote!(Composite::Rules(&[#(#rules),*])));
            }
            Composite::Function(function) => {
                let function = Binding::gradient(op, gradient, function).closure();
                composite = Some(quote!(Composite::Function(#function)));
            }
            Composite::Default | Composite::OptedOut => {}
        }
    }
    let (fused, composite) = (option(fused), option(composite));
    let exact = written.is_none_or(|gradient| gradient.inexact.is_none())
        && analysis.formula.as_ref().is_none_or(|derived| derived.is_exact);
    Some(quote!(Gradient { name: #name, inputs: &[#(#inputs),*], exact: #exact, fused: #fused, composite: #composite }))
}

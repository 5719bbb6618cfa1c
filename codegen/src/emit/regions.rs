//! A pass over named axes, as the runtime's tables.

use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote};

use super::loops::Loops;
use super::rule;
use super::values::{Values, numbered};
use crate::derive::Fault;
use crate::diagnostic::list;
use crate::ir::{AxisSet, Id, Reduction, Ty, Way};
use crate::model::{Formula, Pattern, Signature};
use crate::schedule::bounds::Bound;
use crate::schedule::regions::{Method, Origin, Region, Schedule, Store, Subscript, Target};
use crate::tokens::{axes, ident, index, option, slot, variant};

/// A `NamedAxes` expression.
pub(super) fn named_axes(signature: &Signature, formula: &Formula) -> TokenStream {
    let axes = signature.axes.iter().flatten().zip(&formula.sizes).map(|(name, size)| {
        let source = size.source.map(|(arg, item)| [arg, item].map(index)).map(|[arg, item]| quote!((#arg, #item)));
        let (source, rule) = (option(source), option(size.rule.as_ref().map(rule::closure)));
        quote!(NamedAxis { name: #name, source: #source, rule: #rule })
    });
    let pattern = |pattern: &Option<Pattern>| {
        let items = pattern.iter().flatten().map(|factors| factors.iter().copied().map(index));
        let items = items.map(|factors| quote!(&[#(#factors),*]));
        quote!(&[#(#items),*])
    };
    let (args, outputs) =
        (signature.args.iter().map(|it| pattern(&it.pattern)), signature.outputs.iter().map(|it| pattern(&it.pattern)));
    quote!(NamedAxes { axes: &[#(#axes),*], args: &[#(#args),*], outputs: &[#(#outputs),*] })
}

/// A `Pass` expression. The loops that it names are added to `loops`.
pub(super) fn pass(
    signature: &Signature,
    schedule: &Schedule,
    name: &str,
    integer: bool,
    loops: &mut Loops,
) -> TokenStream {
    let values = Values { signature, graph: &schedule.graph, scalars: &schedule.scalars };
    let mut writer = Writer { schedule, values, name, integer, loops };
    let regions: Vec<_> = schedule.regions.iter().map(|region| writer.region(region)).collect();
    let temporaries = schedule.temporaries.iter().map(|&id| {
        let (axes, whole) = (axes(schedule.graph.axes(id)), writer.is_whole(id));
        quote!(Temporary { axes: #axes, whole: #whole })
    });
    let coefficients = schedule.coefficients.iter().map(|&id| values.value(id));
    let coefficients = values.on_host("F64", &schedule.coefficients, &quote!(Vec::from([#(#coefficients.raw()),*])));
    let (inputs, scalars) = (schedule.inputs.iter().copied().map(slot), values.scalar_fields(integer));
    let (bounds, mask) = (schedule.bounds.steps.iter().map(|step| writer.bound(step)), writer.mask());
    let cuda = super::cuda::regions(signature, schedule);
    quote! {
        Pass {
            program: Schedule {
                regions: &[#(#regions),*],
                temporaries: &[#(#temporaries),*],
                coefficients: |scalars| #coefficients,
                bounds: &[#(Bound::#bounds),*],
                mask: #mask,
                cuda: #cuda,
            },
            inputs: &[#(#inputs),*],
            #scalars,
        }
    }
}

struct Writer<'a> {
    schedule: &'a Schedule,
    values: Values<'a>,
    name: &'a str,
    integer: bool,
    loops: &'a mut Loops,
}

impl Writer<'_> {
    fn is_whole(&self, id: Id) -> bool {
        self.schedule.graph.ty(id) == Ty::Whole
    }

    fn temporary(&self, id: Id) -> usize {
        self.schedule.temporaries.partition_point(|&earlier| earlier < id)
    }

    fn coefficient(&self, id: Id) -> Literal {
        index(self.schedule.coefficients.iter().take_while(|&&other| other != id).count())
    }

    fn bound(&self, bound: &Bound) -> TokenStream {
        match *bound {
            Bound::Unknown(Ty::Bool) => quote!(AnyBool),
            Bound::Fixed(id) => {
                let coefficient = self.coefficient(id);
                quote!(Coefficient(#coefficient))
            }
            Bound::Position(own) => numbered(quote!(Position), own.bits().into()),
            Bound::Tensor(slot) if let Some(input) = self.schedule.inputs.iter().position(|&input| input == slot) => {
                numbered(quote!(Input), input)
            }
            Bound::Apply(primitive, ref operands) => {
                let (operation, operands) = (variant(primitive), operands.iter().copied().map(index));
                quote!(Apply(Operation::#operation, &[#(#operands),*]))
            }
            _ => quote!(AnyWhole),
        }
    }

    fn mask(&self) -> TokenStream {
        option(self.schedule.mask.as_ref().map(|mask| {
            let (own, bound) = (axes(self.schedule.graph.axes(mask.value)), index(mask.bound));
            let (origin, reads_tensors) = (option(mask.origin.map(|origin| self.origin(origin))), mask.reads_tensors);
            quote!(Mask { axes: #own, bound: #bound, origin: #origin, reads_tensors: #reads_tensors })
        }))
    }

    fn region(&mut self, region: &Region) -> TokenStream {
        let (method, parts): (_, Vec<_>) =
            (self.method(region), region.parts.iter().map(|part| self.region(part)).collect());
        let loads = region.loads.iter().zip(&region.operands).map(|((origin, at), &id)| self.load(*origin, id, at));
        let stores = region.stores.iter().map(|(store, subscripts)| self.store(store, subscripts));
        let (number, axes) = (index(region.number), axes(region.axes));
        let bound = option(region.bound.map(|bound| index(bound).into_token_stream()));
        quote! {
            Region {
                number: #number,
                axes: #axes,
                loads: &[#(#loads),*],
                stores: &[#(#stores),*],
                method: Method::#method,
                idle_if_zero: #bound,
                parts: &[#(#parts),*],
            }
        }
    }

    fn method(&mut self, region: &Region) -> TokenStream {
        let combines: Vec<_> = region.stores.iter().map(|(store, _)| store.combine.unwrap_or(Reduction::Sum)).collect();
        let code = region.code.as_ref().map(|code| {
            let name = format!("{}{}", self.name, region.number);
            let code = self.loops.add(&name, self.values, code, self.integer, &combines);
            let constructor = ident(if self.integer { "integer" } else { "float" });
            quote!(RegionCode::#constructor::<#code>())
        });
        match region.method {
            Method::Loop => quote!(Loop(#code)),
            Method::Product { .. } => quote!(Product(#code)),
            Method::Scan(Way { axis, reverse }) => {
                let axis = index(axis);
                quote!(Scan { axis: #axis, reverse: #reverse })
            }
        }
    }

    fn origin(&self, origin: Origin) -> TokenStream {
        let variant = match origin {
            Origin::Input(input) => numbered(quote!(Input), input),
            Origin::Temporary(id) => numbered(quote!(Temporary), self.temporary(id)),
            Origin::Position(own) => numbered(quote!(Position), own.bits().into()),
            Origin::Uniform(draw, own) => {
                let own = axes(own);
                quote!(Uniform(#draw, #own))
            }
        };
        quote!(Origin::#variant)
    }

    fn load(&self, origin: Origin, value: Id, subscripts: &[Subscript]) -> TokenStream {
        let from = self.origin(origin);
        let (whole, subscripts) = (self.is_whole(value), self.subscripts(subscripts));
        quote!(Load { from: #from, whole: #whole, subscripts: #subscripts })
    }

    fn store(&self, store: &Store, subscripts: &[Subscript]) -> TokenStream {
        let to = match store.target {
            Target::Output(output) => numbered(quote!(Output), output),
            Target::Temporary(id) => numbered(quote!(Temporary), self.temporary(id)),
            Target::Fault(Fault::Position(own)) => {
                let (described, own) = (describe_axes(self.values.signature, own), axes(own));
                quote!(Fault(Check::Position(#own, #described)))
            }
            Target::Fault(Fault::WholeDivision) => quote!(Fault(Check::WholeDivision)),
            Target::Fault(Fault::Division) => quote!(Fault(Check::Division)),
        };
        let combine = option(store.combine.map(variant).map(|reduction| quote!(Reduction::#reduction)));
        let (whole, subscripts) = (self.is_whole(store.value), self.subscripts(subscripts));
        let skips = self.schedule.skips_hidden(store);
        quote! {
            Store { to: Destination::#to, whole: #whole, combine: #combine, subscripts: #subscripts, skips_hidden: #skips }
        }
    }

    fn subscripts(&self, subscripts: &[Subscript]) -> TokenStream {
        let coefficient = |id: Id| self.coefficient(id);
        let subscripts = subscripts.iter().map(|Subscript { axis, position, linear }| {
            let position = linear.as_ref().map_or_else(
                || numbered(quote!(Table), self.temporary(*position)),
                |form| {
                    let steps = form
                        .steps
                        .iter()
                        .map(|&(own, step)| [axes(own), coefficient(step)])
                        .map(|[own, step]| quote!((#own, #step)));
                    let (start, wraps) = (coefficient(form.start), form.wraps);
                    quote!(Linear { start: #start, steps: &[#(#steps),*], wraps: #wraps })
                },
            );
            let axis = index(*axis);
            quote!(Subscript { axis: #axis, position: Position::#position })
        });
        quote!(&[#(#subscripts),*])
    }
}

/// For an error: "the axis `n` of `table`".
fn describe_axes(signature: &Signature, axes: AxisSet) -> String {
    let tensors: Vec<_> = signature.args.iter().filter(|arg| arg.axes().covers(axes)).map(|arg| &arg.name).collect();
    let named = format!("the axis {}", list(signature.axis_names(axes), "by"));
    if tensors.is_empty() { named } else { format!("{named} of {}", list(tensors, "and")) }
}

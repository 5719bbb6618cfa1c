//! A loop as Rust: plain scalar code, which the compiler vectorises for each instruction set.

use std::collections::HashMap;

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use super::values::Values;
use crate::ir::{Id, Node, Reduction, Ty};
use crate::schedule::loops::{Body, Form, Loop, Nest};
use crate::schedule::stages::Overwrite;
use crate::tokens::{ident, index, variant};

/// The loops of one op. Passes that have the same loop share it.
#[derive(Default)]
pub(super) struct Loops {
    pub(super) items: TokenStream,
    names: HashMap<String, Ident>,
}

impl Loops {
    /// Returns the name of the type that runs it. `combines` has, for a region, how each result joins others.
    pub(super) fn add(
        &mut self,
        name: &str,
        values: Values,
        code: &Loop,
        integer: bool,
        combines: &[Reduction],
    ) -> Ident {
        self.define(name, &Writer { values, code, combines, overwrites: &[] }, integer)
    }

    /// The same for a flat loop that finds some operands in its results.
    pub(super) fn add_in_place(&mut self, name: &str, values: Values, code: &Loop, overwrites: &[Overwrite]) -> Ident {
        self.define(name, &Writer { values, code, combines: &[], overwrites }, false)
    }

    fn define(&mut self, name: &str, writer: &Writer, integer: bool) -> Ident {
        let body = writer.function();
        let (kind, given) = match writer.code.form {
            Form::Chunks => ("RegionLoop", quote!(lines: &Lines)),
            _ => ("Loop", quote!(mut tile: Tile<T::Raw>)),
        };
        let (kind, number) =
            if integer { (format_ident!("Integer{kind}"), quote!(Number)) } else { (ident(kind), quote!(Real)) };
        let define = || {
            let name = ident(name);
            self.items.extend(quote! {
                struct #name;
                impl #kind for #name {
                    #[inline(always)]
                    fn run<T: #number>(#given) { #body }
                }
            });
            name
        };
        self.names.entry(format!("{kind} {body}")).or_insert_with(define).clone()
    }
}

struct Writer<'a> {
    values: Values<'a>,
    code: &'a Loop,
    combines: &'a [Reduction],
    overwrites: &'a [Overwrite],
}

impl Writer<'_> {
    fn function(&self) -> TokenStream {
        let source = ident(if self.code.form == Form::Chunks { "lines" } else { "tile" });
        let given = (!self.code.scalars.is_empty()).then(|| quote!(let scalars = #source.scalars();));
        let scalars = self.code.scalars.iter().map(|&id| self.fixed(id, self.values.computed(id)));
        let nest = self.nest(&self.code.nest);
        quote!(#given #(#scalars)* #nest)
    }

    fn nest(&self, nest: &Nest) -> TokenStream {
        match nest {
            Nest::Split { condition, then, otherwise } => {
                let (condition, then, otherwise) =
                    (self.values.value(*condition), self.nest(then), self.nest(otherwise));
                quote!(if #condition { #then } else { #otherwise })
            }
            Nest::Body(body) if self.code.form == Form::Chunks => self.over_chunks(body),
            Nest::Body(body) => self.over_tile(body),
        }
    }

    fn over_chunks(&self, body: &Body) -> TokenStream {
        let (operands, results) = (&self.code.operands, self.per_result("result"));
        let types = operands.iter().map(|operand| operand.id).chain(self.code.results.iter().copied());
        let types: Vec<_> = types.map(|id| self.values.stored_type(id)).collect();
        let reads = self.reads(body, |_| ident("read"), &quote!(chunk));
        let (result_types, loops) = (&types[operands.len()..], self.storing_loops(body, &quote!(16)));
        let (positions, combines) = ((operands.len()..types.len()).map(index), self.combines.iter().map(variant));
        let fetched = self.code.fetched.iter().copied().map(index);
        quote! {
            lines.each_chunk([#(size_of::<#types>()),*], #[inline(always)] |chunk| {
                #(chunk.fetch_ahead(#fetched);)*
                #reads
                #(let mut #results = [#result_types::of(0.0); 16];)*
                #loops
                #(chunk.write(#positions, Reduction::#combines, #results);)*
            });
        }
    }

    fn over_tile(&self, body: &Body) -> TokenStream {
        let (results, types) =
            (self.per_result("result"), self.code.results.iter().map(|&id| self.values.stored_type(id)));
        let writes = quote!(#(let #results = tile.write::<#types>();)*);
        if self.code.form == Form::Flat {
            let (reads, loops) =
                (self.reads(body, |_| ident("read"), &quote!(tile)), self.storing_loops(body, &quote!(len)));
            let slices = self.own_operands(body).map(|id| self.slice(id));
            return quote! {
                #reads
                #writes
                for (start, len) in tile.runs() {
                    #(let #slices = &#slices[start..][..len];)*
                    #(let #results = &mut #results[start..][..len];)*
                    #loops
                }
            };
        }
        let reads = self.reads(body, |is_per_row| ident(if is_per_row { "row_values" } else { "rows" }), &quote!(tile));
        let (per_row, slices): (Vec<&_>, Vec<&_>) = body.operands.iter().partition(|operand| operand.is_per_row);
        let per_row: TokenStream = per_row.iter().map(|it| self.fixed(it.id, self.element(it.id, "row"))).collect();
        let slices: Vec<_> = slices.iter().map(|operand| self.slice(operand.id)).collect();
        let each_row = |along_row: TokenStream| {
            quote! {
                for row in 0..rows {
                    #per_row
                    #(let #slices = &#slices.0[row * #slices.1..][..cols];)*
                    #along_row
                }
            }
        };
        let plain = each_row(if self.code.form == Form::RowSums {
            self.summing_loops(body, &slices)
        } else {
            let loops = self.storing_loops(body, &quote!(cols));
            quote!(#(let #results = &mut #results[row * cols..][..cols];)* #loops)
        });
        let streamed = body.streams.then(|| {
            let loops = each_row(self.streaming_loop(body, &slices));
            quote!(if let Some(streaming) = tile.streaming() { #(let mut #results = tile.stream();)* #loops return; })
        });
        quote! {
            #reads
            let [rows, cols] = tile.shape();
            #streamed
            #writes
            #plain
        }
    }

    fn reads(&self, body: &Body, method: impl Fn(bool) -> Ident, source: &TokenStream) -> TokenStream {
        let read = |(position, operand): (usize, &crate::schedule::loops::Operand)| {
            let (slice, ty) = (self.slice(operand.id), self.values.stored_type(operand.id));
            let (method, position) = (method(operand.is_per_row), index(position));
            quote!(let #slice = #source.#method::<#ty>(#position);)
        };
        let operands = self.code.operands.iter().enumerate();
        operands.filter(|(_, operand)| self.own_operands(body).any(|used| used == operand.id)).map(read).collect()
    }

    /// Those that have a slice of their own.
    fn own_operands(&self, body: &Body) -> impl Iterator<Item = Id> {
        body.operands.iter().map(|operand| operand.id).filter(|&id| self.overwrites.iter().all(|it| it.operand != id))
    }

    fn storing_loops(&self, body: &Body, size: &TokenStream) -> TokenStream {
        let (results, values) = (self.per_result("result"), self.results());
        let stores = match self.code.form {
            Form::Chunks => quote!(#(#results[i] = #values;)*),
            _ => quote!(#(#results[i] = #values.raw();)*),
        };
        let statements = self.statements(body, &[]);
        let exact = quote!(for i in 0..#size { #statements #stores });
        if body.angles.is_empty() {
            return exact;
        }
        let statements = self.statements(body, &body.angles);
        quote! {
            let mut far_angles = 0;
            for i in 0..#size { #statements #stores }
            if far_angles != 0 { #exact }
        }
    }

    /// The same work in chunks of a cache line.
    fn streaming_loop(&self, body: &Body, slices: &[Ident]) -> TokenStream {
        let (results, lanes, values) = (self.per_result("result"), self.per_result("lanes"), self.results());
        let statements = self.statements(body, &[]);
        quote! {
            for chunk in 0..cols / 16 {
                streaming.fetch(row * cols + chunk * 16);
                #(let #slices = &#slices.as_chunks::<16>().0[chunk];)*
                #(let mut #lanes = [T::of(0.0).raw(); 16];)*
                for i in 0..16 { #statements #(#lanes[i] = #values.raw();)* }
                #(#results.push(#lanes);)*
            }
        }
    }

    /// The optimiser may not reorder a sum, so the lanes are spelt out.
    fn summing_loops(&self, body: &Body, slices: &[Ident]) -> TokenStream {
        let [results, sums, lanes] = ["result", "sum", "lanes"].map(|name| self.per_result(name));
        let (values, statements) = (self.results(), self.statements(body, &[]));
        quote! {
            #(let mut #sums = T::of(0.0);)*
            for run in runs_of_chunks(cols) {
                #(let mut #lanes: Lanes<T> = [T::of(0.0); 16];)*
                for chunk in run {
                    #(let #slices = &#slices.as_chunks::<16>().0[chunk];)*
                    for i in 0..16 { #statements #(#lanes[i] = #lanes[i] + #values;)* }
                }
                #(#sums = #sums + sum_of_lanes(#lanes);)*
            }
            for i in cols - cols % 16..cols { #statements #(#sums = #sums + #values;)* }
            #(#results[row] = #sums.raw();)*
        }
    }

    fn per_result(&self, name: &str) -> Vec<Ident> {
        (0..self.code.results.len()).map(|position| format_ident!("{name}{position}")).collect()
    }

    fn results(&self) -> Vec<TokenStream> {
        self.code.results.iter().map(|&id| self.values.stored(id)).collect()
    }

    /// The work for element `i`, with these sines and cosines taken the quick way.
    fn statements(&self, body: &Body, near_angles: &[Id]) -> TokenStream {
        let statement = |&id: &Id| {
            let value = match &self.values.graph[id] {
                _ if self.code.position_of(id).is_some() => self.element(id, "i"),
                _ if let Some(&branch) = body.taken.get(&id) => self.values.value(branch),
                Node::Apply(function, operands) if near_angles.contains(&id) => {
                    let (angle, method) =
                        (self.values.value(operands[0]), format_ident!("near_{}", function.info().name));
                    quote!({ far_angles |= u32::from(#angle.is_far_angle()); #angle.#method() })
                }
                _ => self.values.computed(id),
            };
            let name = self.values.variable(id);
            quote!(let #name = #value;)
        };
        body.steps.iter().map(statement).collect()
    }

    fn element(&self, id: Id, position: &str) -> TokenStream {
        let (slice, position, ty) = (self.slice(id), ident(position), self.values.stored_type(id));
        let stored = if self.code.form == Form::Chunks {
            quote!(#slice[#position])
        } else {
            quote!(#ty::new(#slice[#position]))
        };
        self.values.unstored(id, stored)
    }

    /// Binds a value that stays the same within the innermost loop.
    fn fixed(&self, id: Id, value: TokenStream) -> TokenStream {
        let name = self.values.variable(id);
        // Or the optimiser moves the comparison into the loop, where floats are slow to branch on.
        if self.values.graph.ty(id) == Ty::Bool {
            quote!(let #name = ::core::hint::black_box(#value);)
        } else {
            quote!(let #name = #value;)
        }
    }

    fn slice(&self, id: Id) -> Ident {
        match self.overwrites.iter().find(|overwrite| overwrite.operand == id) {
            Some(overwrite) => self.per_result("result").swap_remove(overwrite.result),
            None => format_ident!("{}s", self.values.name(id)),
        }
    }
}

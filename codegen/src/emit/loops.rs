//! The loop of one stage: plain scalar code, which the compiler vectorises for each instruction set.

use std::collections::{BTreeSet, HashMap};

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use crate::derive::plan::{Plan, RowRead};
use crate::formula::{Graph, Id, Level, Node, Primitive, Ty};
use crate::model::{Signature, Slot};
use crate::tokens::{float, ident, index};

/// Each condition that gets loops of its own doubles the code.
const MAX_SPLITS: usize = 2;
const MAX_SPLIT_CANDIDATES: usize = 8;

/// How a loop goes through its tile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Flat,
    Rows,
    /// Row by row, writing only the sum of each.
    RowSums,
}

pub(super) struct LoopWriter<'a> {
    pub(super) signature: &'a Signature,
    pub(super) plan: &'a Plan,
    pub(super) reads: &'a [(Id, RowRead)],
    pub(super) shape: Shape,
    /// The values to write.
    pub(super) results: Vec<Id>,
}

/// Conditions on attributes whose outcome is fixed within one loop.
type Assumed = HashMap<Id, bool>;

impl LoopWriter<'_> {
    pub(super) fn body(&self) -> TokenStream {
        let (graph, nodes) = (&self.plan.graph, self.needed(&Assumed::new()));
        let scalars =
            nodes.iter().filter(|&&id| graph.level(id) == Level::Scalar).map(|&id| self.statement(id, &Assumed::new()));
        let reads =
            self.reads.iter().enumerate().filter(|(_, read)| nodes.contains(&read.0)).map(|(position, read)| {
                let (name, position) = (self.slice(read.0), index(position));
                let method = ident(match read.1 {
                    RowRead::Value(_) => "row_values",
                    _ if self.shape == Shape::Flat => "read",
                    _ => "rows",
                });
                quote!(let #name = tile.#method(#position);)
            });
        let loops = self.loops(&Assumed::new());
        quote! {
            #(#scalars)*
            #(#reads)*
            #loops
        }
    }

    fn read_of(&self, id: Id) -> Option<usize> {
        self.reads.iter().position(|read| read.0 == id)
    }

    /// Whether a value changes within the innermost loop.
    fn varies(&self, id: Id) -> bool {
        let is_row_value = self.read_of(id).is_some_and(|read| matches!(self.reads[read].1, RowRead::Value(_)));
        self.plan.graph.level(id) > Level::Scalar && !is_row_value
    }

    fn loops(&self, assumed: &Assumed) -> TokenStream {
        let nodes = self.needed(assumed);
        if let Some(condition) = self.condition_worth_splitting(&nodes, assumed) {
            let [then, otherwise] = [true, false].map(|holds| self.loops(&with(assumed, condition, holds)));
            let condition = self.value(condition);
            return quote!(if #condition { #then } else { #otherwise });
        }
        let results = self.per_result("result");
        let writes = quote!(#(let #results = tile.write();)*);
        if self.shape == Shape::Flat {
            let loops = self.storing_loops(&nodes, assumed, &quote!(tile.size()));
            return quote!(#writes #loops);
        }
        let read = nodes.iter().copied().filter(|&id| self.read_of(id).is_some());
        let (slices, row_values): (Vec<Id>, Vec<Id>) = read.partition(|&id| self.varies(id));
        let row_values: TokenStream = row_values.into_iter().map(|id| self.statement(id, assumed)).collect();
        let slices: Vec<_> = slices.into_iter().map(|id| self.slice(id)).collect();
        let each_row = |along_row: TokenStream| {
            quote! {
                for row in 0..rows {
                    #row_values
                    #(let #slices = &#slices.0[row * #slices.1..][..cols];)*
                    #along_row
                }
            }
        };
        let plain = each_row(if self.shape == Shape::RowSums {
            self.summing_loops(&nodes, assumed, &slices)
        } else {
            let loops = self.storing_loops(&nodes, assumed, &quote!(cols));
            quote!(#(let #results = &mut #results[row * cols..][..cols];)* #loops)
        });
        // A far angle makes the row run again, so streaming would have to reduce every angle the slow way.
        let streamed = (self.shape == Shape::Rows && !self.has_angles(&nodes)).then(|| {
            let loops = each_row(self.streaming_loop(&nodes, assumed, &slices));
            quote!(if let Some(streaming) = tile.streaming() { #(let mut #results = tile.stream();)* #loops return; })
        });
        quote! {
            let [rows, cols] = tile.shape();
            #streamed
            #writes
            #plain
        }
    }

    fn storing_loops(&self, nodes: &BTreeSet<Id>, assumed: &Assumed, size: &TokenStream) -> TokenStream {
        let (results, values) = (self.per_result("result"), self.numbers());
        let stores = quote!(#(#results[i] = #values.raw();)*);
        let statements = self.statements(nodes, assumed, false);
        let exact = quote!(for i in 0..#size { #statements #stores });
        if !self.has_angles(nodes) {
            return exact;
        }
        // Reducing any angle takes three times as long as reducing the usual ones.
        let statements = self.statements(nodes, assumed, true);
        quote! {
            let mut far_angles = 0;
            for i in 0..#size { #statements #stores }
            if far_angles != 0 { #exact }
        }
    }

    /// The same work in chunks of a cache line, for when the tensors are too large for the cache.
    fn streaming_loop(&self, nodes: &BTreeSet<Id>, assumed: &Assumed, slices: &[Ident]) -> TokenStream {
        let (results, lanes, values) = (self.per_result("result"), self.per_result("lanes"), self.numbers());
        let statements = self.statements(nodes, assumed, false);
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
    fn summing_loops(&self, nodes: &BTreeSet<Id>, assumed: &Assumed, slices: &[Ident]) -> TokenStream {
        let [results, sums, lanes] = ["result", "sum", "lanes"].map(|name| self.per_result(name));
        let (values, statements) = (self.numbers(), self.statements(nodes, assumed, false));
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
        (0..self.results.len()).map(|position| format_ident!("{name}{position}")).collect()
    }

    /// The work for element `i`.
    fn statements(&self, nodes: &BTreeSet<Id>, assumed: &Assumed, near_angles: bool) -> TokenStream {
        let statement = |&id: &Id| match self.angle_of(id) {
            Some((function, angle)) if near_angles => {
                let (name, angle, method) = (self.value(id), self.value(angle), format_ident!("near_{function}"));
                quote!(far_angles |= u32::from(#angle.is_far_angle()); let #name = #angle.#method();)
            }
            _ => self.statement(id, assumed),
        };
        nodes.iter().filter(|&&id| self.varies(id)).map(statement).collect()
    }

    /// The results, with a bool as 1 or 0.
    fn numbers(&self) -> Vec<TokenStream> {
        let number = |&id: &Id| match (self.plan.graph.ty(id), self.value(id)) {
            (Ty::Number, value) => value,
            (Ty::Bool, value) => quote!(if #value { T::of(1.0) } else { T::of(0.0) }),
        };
        self.results.iter().map(number).collect()
    }

    fn has_angles(&self, nodes: &BTreeSet<Id>) -> bool {
        nodes.iter().any(|&id| self.angle_of(id).is_some())
    }

    /// The function and its operand, if the loop computes this value as a sine or a cosine.
    fn angle_of(&self, id: Id) -> Option<(&'static str, Id)> {
        let Node::Apply(function @ (Primitive::Sin | Primitive::Cos), operands) = &self.plan.graph[id] else {
            return None;
        };
        (self.varies(id) && self.read_of(id).is_none()).then(|| (function.info().name, operands[0]))
    }

    /// Vector code runs both sides of an `if`, which is a waste where an attribute decides and a side is costly.
    fn condition_worth_splitting(&self, nodes: &BTreeSet<Id>, assumed: &Assumed) -> Option<Id> {
        let graph = &self.plan.graph;
        let is_costly = |&&id: &&Id| self.plan.is_costly(id) && self.read_of(id).is_none();
        let cost = |nodes: &BTreeSet<Id>| nodes.iter().filter(is_costly).count();
        let conditions = nodes.iter().filter_map(|&id| match &graph[id] {
            Node::Apply(Primitive::Select, operands) if graph.level(operands[0]) == Level::Scalar => Some(operands[0]),
            _ => None,
        });
        let open: BTreeSet<Id> =
            conditions.filter(|condition| assumed.len() < MAX_SPLITS && !assumed.contains_key(condition)).collect();
        let saves = |&condition: &Id| {
            [true, false].iter().any(|&holds| cost(&self.needed(&with(assumed, condition, holds))) < cost(nodes))
        };
        open.into_iter().take(MAX_SPLIT_CANDIDATES).find(saves)
    }

    fn needed(&self, assumed: &Assumed) -> BTreeSet<Id> {
        let (mut nodes, mut pending) = (BTreeSet::new(), self.results.clone());
        while let Some(id) = pending.pop() {
            if nodes.insert(id) && self.read_of(id).is_none() {
                match self.taken_branch(id, assumed) {
                    Some(branch) => pending.push(branch),
                    None => pending.extend(self.plan.graph[id].operands()),
                }
            }
        }
        nodes
    }

    fn taken_branch(&self, id: Id, assumed: &Assumed) -> Option<Id> {
        let Node::Apply(Primitive::Select, operands) = &self.plan.graph[id] else { return None };
        assumed.get(&operands[0]).map(|&holds| operands[if holds { 1 } else { 2 }])
    }

    fn statement(&self, id: Id, assumed: &Assumed) -> TokenStream {
        let graph = &self.plan.graph;
        let typed = |number: TokenStream| if graph.ty(id) == Ty::Bool { quote!(#number != T::of(0.0)) } else { number };
        let value = match &graph[id] {
            Node::Number(_) | Node::Bool(_) => return TokenStream::new(),
            _ if self.read_of(id).is_some() => {
                let (slice, position) = (self.slice(id), ident(if self.varies(id) { "i" } else { "row" }));
                typed(quote!(T::new(#slice[#position])))
            }
            _ if let Ok(position) = self.plan.scalars.binary_search(&id).map(index) => {
                typed(quote!(tile.scalar::<T>(#position)))
            }
            _ if let Some(branch) = self.taken_branch(id, assumed) => self.value(branch),
            Node::Apply(primitive, operands) => {
                apply(*primitive, &operands.iter().map(|&id| self.value(id)).collect::<Vec<_>>())
            }
            checked => self.value(checked.operands()[0]),
        };
        let name = self.value(id);
        // Or the optimiser moves the comparison into the loop, where floats are slow to branch on.
        let is_fixed_condition = graph.ty(id) == Ty::Bool && !self.varies(id);
        if is_fixed_condition {
            quote!(let #name = ::core::hint::black_box(#value);)
        } else {
            quote!(let #name = #value;)
        }
    }

    fn slice(&self, id: Id) -> Ident {
        format_ident!("{}s", name(self.signature, &self.plan.graph, id))
    }

    fn value(&self, id: Id) -> TokenStream {
        match self.plan.graph[id] {
            Node::Number(bits) => {
                let number = float(f64::from_bits(bits));
                quote!(T::of(#number))
            }
            Node::Bool(value) => quote!(#value),
            _ => {
                let name = format_ident!("{}", name(self.signature, &self.plan.graph, id));
                quote!(#name)
            }
        }
    }
}

/// Every name ends in its node's number, so none can collide.
pub(super) fn name(signature: &Signature, graph: &Graph, id: Id) -> String {
    let (args, outputs) = (&signature.args, &signature.outputs);
    match graph[id] {
        Node::Read { slot: Slot::Arg(arg), .. } => format!("{}_{}", args[arg].name, id.index()),
        Node::Read { slot: Slot::Output(output), .. } => format!("{}_{}", outputs[output].name, id.index()),
        Node::Read { slot: Slot::OutputGrad(output), .. } => {
            format!("{}_grad_{}", outputs[output].name, id.index())
        }
        _ => format!("v{}", id.index()),
    }
}

fn with(assumed: &Assumed, condition: Id, holds: bool) -> Assumed {
    assumed.iter().map(|(&id, &holds)| (id, holds)).chain([(condition, holds)]).collect()
}

fn apply(primitive: Primitive, operands: &[TokenStream]) -> TokenStream {
    let operator = |text: &str| text.parse::<TokenStream>().unwrap_or_default();
    match (primitive, primitive.info().operator.map(operator), operands) {
        (Primitive::Select, _, [condition, then, otherwise]) => quote!(if #condition { #then } else { #otherwise }),
        // Without the short circuit, which is a branch.
        (Primitive::And, _, [a, b]) => quote!(#a & #b),
        (Primitive::Or, _, [a, b]) => quote!(#a | #b),
        (_, Some(operator), [a]) => quote!(#operator #a),
        (_, Some(operator), [a, b]) => quote!(#a #operator #b),
        _ => {
            let (method, first, rest) = (ident(primitive.info().name), &operands[0], &operands[1..]);
            quote!(#first.#method(#(#rest),*))
        }
    }
}

//! The loop of one stage: plain scalar code, which the compiler vectorises for each instruction set.

use std::collections::{BTreeSet, HashMap};

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use crate::derive::plan::{Plan, Stage};
use crate::formula::{Graph, Id, Level, Node, Primitive, Ty};
use crate::model::{Signature, Slot};
use crate::tokens::{float, ident, index};

/// Each condition that gets loops of its own doubles the code.
const MAX_SPLITS: usize = 2;
const MAX_SPLIT_CANDIDATES: usize = 8;

pub(super) struct LoopWriter<'a> {
    pub(super) signature: &'a Signature,
    pub(super) plan: &'a Plan,
    pub(super) stage: &'a Stage,
    /// The values to write.
    pub(super) results: Vec<Id>,
}

/// Conditions on attributes whose outcome is fixed within one loop.
type Assumed = HashMap<Id, bool>;

impl LoopWriter<'_> {
    pub(super) fn body(&self) -> TokenStream {
        let graph = &self.plan.graph;
        let nodes = self.needed(&Assumed::new());
        let scalars =
            nodes.iter().filter(|&&id| graph.level(id) == Level::Scalar).map(|&id| self.statement(id, &Assumed::new()));
        let reads =
            self.stage.reads.iter().enumerate().filter(|(_, read)| nodes.contains(&read.0)).map(|(position, read)| {
                let (name, position) = (self.slice(read.0), index(position));
                quote!(let #name = tile.read(#position);)
            });
        let writes = (0..self.results.len()).map(result);
        let loops = self.loops(&Assumed::new());
        quote! {
            #(#scalars)*
            #(#reads)*
            #(let #writes = tile.write();)*
            #loops
        }
    }

    fn loops(&self, assumed: &Assumed) -> TokenStream {
        let (graph, nodes) = (&self.plan.graph, self.needed(assumed));
        if let Some(condition) = self.condition_worth_splitting(&nodes, assumed) {
            let [then, otherwise] = [true, false].map(|holds| self.loops(&with(assumed, condition, holds)));
            let condition = self.value(condition);
            return quote!(if #condition { #then } else { #otherwise });
        }
        let statements =
            nodes.iter().filter(|&&id| graph.level(id) > Level::Scalar).map(|&id| self.statement(id, assumed));
        let stores = self.results.iter().enumerate().map(|(position, &id)| {
            let (target, value) = (result(position), self.value(id));
            match graph.ty(id) {
                Ty::Number => quote!(#target[i] = #value.raw();),
                Ty::Bool => quote!(#target[i] = if #value { T::of(1.0) } else { T::of(0.0) }.raw();),
            }
        });
        quote!(for i in 0..tile.size() { #(#statements)* #(#stores)* })
    }

    /// Vector code runs both sides of an `if`, which is a waste where an attribute decides and a side is costly.
    fn condition_worth_splitting(&self, nodes: &BTreeSet<Id>, assumed: &Assumed) -> Option<Id> {
        let graph = &self.plan.graph;
        let is_costly = |&&id: &&Id| {
            let computed = graph.level(id) == Level::Element && self.stage.read_of(id).is_none();
            computed
                && matches!(&graph[id], Node::Apply(primitive, _) if !primitive.info().integer || *primitive == Primitive::Pow)
        };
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
            if nodes.insert(id) && self.stage.read_of(id).is_none() {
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
            _ if self.stage.read_of(id).is_some() => {
                let slice = self.slice(id);
                typed(quote!(T::new(#slice[i])))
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
        quote!(let #name = #value;)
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

fn result(position: usize) -> Ident {
    format_ident!("result{position}")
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

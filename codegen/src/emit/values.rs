//! The values of a formula as Rust statements.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use crate::ir::{Graph, Id, Node, Primitive, Ty};
use crate::model::{Signature, Slot};
use crate::schedule::Scalars;
use crate::tokens::{float, ident, index, int, option, slot};

#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub(super) signature: &'a Signature,
    pub(super) graph: &'a Graph,
    pub(super) scalars: &'a Scalars,
}

impl Values<'_> {
    /// Every name ends in its node's number, so none can collide.
    pub(super) fn name(&self, id: Id) -> String {
        let read = match &self.graph[id] {
            Node::At(_, operands) => operands[0],
            _ => self.graph.before_conversion(id),
        };
        let stem = self.graph[read].slot().map(|slot| crate::print::slot_name(self.signature, slot) + "_");
        format!("{}{}", stem.as_deref().unwrap_or("v"), id.index())
    }

    pub(super) fn variable(&self, id: Id) -> Ident {
        format_ident!("{}", self.name(id))
    }

    /// The type in which a value lies in memory.
    pub(super) fn stored_type(&self, id: Id) -> Ident {
        ident(if self.graph.ty(id) == Ty::Whole { "Whole" } else { "T" })
    }

    pub(super) fn value(&self, id: Id) -> TokenStream {
        match self.graph[id] {
            Node::Number(bits) => {
                let number = float(f64::from_bits(bits));
                quote!(T::of(#number))
            }
            Node::Whole(value) => {
                let value = int(value);
                quote!(Whole::new(#value))
            }
            Node::Bool(value) => quote!(#value),
            _ => {
                let name = self.variable(id);
                quote!(#name)
            }
        }
    }

    /// The value as it lies in memory, where a bool is 1 or 0.
    pub(super) fn stored(&self, id: Id) -> TokenStream {
        let value = self.value(id);
        if self.graph.ty(id) == Ty::Bool { quote!(T::select(#value, T::of(1.0), T::of(0.0))) } else { value }
    }

    /// The inverse of [`Values::stored`].
    pub(super) fn unstored(&self, id: Id, stored: TokenStream) -> TokenStream {
        if self.graph.ty(id) == Ty::Bool { quote!(#stored != T::of(0.0)) } else { stored }
    }

    /// The expression for a value that is neither a literal nor an operand of its loop.
    pub(super) fn computed(&self, id: Id) -> TokenStream {
        if let Some(position) = self.scalars.position(id).map(index) {
            let ty = self.stored_type(id);
            return self.unstored(id, quote!(#ty::from_scalar(scalars[#position])));
        }
        let operands: Vec<_> = self.graph[id].operands().iter().map(|&operand| self.value(operand)).collect();
        let Node::Apply(primitive, _) = self.graph[id] else { unreachable!("anything else is an operand") };
        let operator = |text: &str| text.parse::<TokenStream>().unwrap_or_default();
        match (primitive, primitive.info().operator.map(operator), &operands[..]) {
            // An `if` may become a branch, which keeps a loop from using vectors.
            (Primitive::Select, _, [condition, then, otherwise]) => quote!(T::select(#condition, #then, #otherwise)),
            (Primitive::Float, _, [whole]) => quote!(T::from_whole(#whole)),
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

    /// Works out values of attributes and sizes from `scalars`, with floats as `number`s, and ends with `last`.
    pub(super) fn on_host(&self, number: &str, roots: &[Id], last: &TokenStream) -> TokenStream {
        let steps = self.graph.reachable_until(roots.iter().copied(), |id| self.scalars.position(id).is_some());
        let steps = steps.into_iter().filter(|&id| !self.graph[id].is_literal());
        let (names, values): (Vec<_>, Vec<_>) = steps.map(|id| (self.variable(id), self.computed(id))).unzip();
        let number = ident(number);
        quote!({ type T = #number; #(let #names = #values;)* #last })
    }

    /// A `&[ScalarSource]` for the scalars that are given.
    pub(super) fn sources(&self) -> TokenStream {
        let sources = self.scalars.given.iter().map(|&id| scalar_source(self.signature, &self.graph[id]));
        quote!(&[#(#sources),*])
    }

    /// The fields of a `Pass` that say how a call comes by its scalars. With `integer`, it may be one on integers.
    pub(super) fn scalar_fields(&self, integer: bool) -> TokenStream {
        let (sources, worked) = (self.sources(), &self.scalars.worked);
        let given = Values { scalars: &Scalars { given: self.scalars.given.clone(), worked: Vec::new() }, ..*self };
        let results = worked.iter().map(|&id| given.stored(id));
        let add = quote!(scalars.extend([#(Scalar::from(#results.raw())),*]));
        let mut work = given.on_host("F64", worked, &add);
        if integer {
            let on_integers = given.on_host("Whole", worked, &add);
            work = quote!(if compute == DType::I64 #on_integers else #work);
        }
        let work = option((!worked.is_empty()).then(|| quote!(|scalars, compute| #work)));
        quote!(scalars: #sources, work: #work)
    }
}

pub(super) fn scalar_source(signature: &Signature, node: &Node) -> TokenStream {
    let present = |value| {
        let value = slot(value);
        quote!(Present(#value))
    };
    let source = match *node {
        Node::Attribute { arg, .. } => numbered(quote!(Arg), arg),
        Node::Present(arg) => present(Slot::Arg(arg)),
        Node::GradPresent(output) => present(Slot::OutputGrad(output)),
        Node::Chosen { arg, choice } => {
            let (choice, arg) = (&signature.args[arg].choices[choice], index(arg));
            quote!(Chosen(#arg, #choice))
        }
        Node::Count(axes) => numbered(quote!(Count), axes.bits().into()),
        _ => unreachable!("no other value is given"),
    };
    quote!(ScalarSource::#source)
}

pub(super) fn numbered(name: TokenStream, number: usize) -> TokenStream {
    let number = index(number);
    quote!(#name(#number))
}

//! A rule as a closure over the runtime's `Value`s.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::model::Signature;
use crate::model::rule::{Callee, Expr, Kind};
use crate::tokens::{ident, index, library_path, literal, slot};

/// For a rule that calls no ops, and so sees each tensor as it was given.
pub(super) fn closure(expr: &Expr) -> TokenStream {
    Printer::default().closure(expr)
}

/// For a rule that computes with an op's tensors, and so sees those under `index` as i64.
pub(super) fn computing_closure(signature: &Signature, expr: &Expr) -> TokenStream {
    Printer { widens: Some(signature) }.closure(expr)
}

/// A closure that gives the arguments of a call, as a list.
pub(super) fn arguments_closure(args: &[Option<Expr>]) -> TokenStream {
    let args = args.iter().map(|arg| Printer::default().owned(arg.as_ref().unwrap_or(&Expr::None)));
    quote!(&|context, frame| Ok(Value::List(Vec::from([#(#args),*]))))
}

#[derive(Clone, Copy, Default)]
struct Printer<'a> {
    /// The signature whose `index` tensors the rule sees as i64.
    widens: Option<&'a Signature>,
}

impl Printer<'_> {
    fn closure(self, expr: &Expr) -> TokenStream {
        let value = self.owned(expr);
        quote!(&|context, frame| Ok(#value))
    }

    fn owned(self, expr: &Expr) -> TokenStream {
        match expr {
            _ if let Some(stored) = self.stored_index(expr) => quote!(glue::as_i64(context, &#stored)?.into_owned()),
            Expr::Literal(value) => {
                let value = literal(value);
                quote!(#value.to_value())
            }
            Expr::None => quote!(Value::None),
            Expr::Slot(_) | Expr::Local(_) => {
                let place = self.place(expr);
                quote!(#place.clone())
            }
            Expr::Count(axis) => {
                let axis = index(*axis);
                quote!(glue::count(context, frame, #axis)?)
            }
            Expr::List(items) => {
                let items = items.iter().map(|item| self.owned(item));
                quote!(glue::list(&[#(#items),*]))
            }
            Expr::Tuple(items) => {
                let items = items.iter().map(|item| self.owned(item));
                quote!(Value::List(Vec::from([#(#items),*])))
            }
            Expr::Map { list, item, position, body } => {
                let (list, item, position, body) = (self.place(list), local(item), local(position), self.owned(body));
                quote!(glue::map(&#list, |#item, #position| Ok(#body))?)
            }
            Expr::Shared(number, value) => {
                let (number, value) = (index(*number), self.owned(value));
                quote!(glue::shared(frame, #number, || Ok(#value))?)
            }
            Expr::Compute => quote!(glue::compute(context)),
            Expr::Block { lets, value } => {
                let names = lets.iter().map(|(name, _)| local(name));
                let (bound, value) = (lets.iter().map(|(_, bound)| self.owned(bound)), self.owned(value));
                quote!({ #(let #names = #bound;)* #value })
            }
            Expr::If { condition, then, otherwise } => {
                let (condition, then, otherwise) = (self.place(condition), self.owned(then), self.owned(otherwise));
                quote!(if glue::get::<bool>(&#condition)? { #then } else { #otherwise })
            }
            Expr::Call { callee, args } => self.call(callee, args),
            Expr::Builtin { builtin, args } => {
                let args = args.iter().zip(builtin.params).map(|(arg, kind)| match (self.stored_index(arg), kind) {
                    (Some(stored), Kind::Meta | Kind::Optional) => quote!(glue::as_i64_meta(&#stored)),
                    _ => self.place(arg),
                });
                let name = ident(builtin.name);
                quote!(builtin::#name(#(&#args),*)?)
            }
        }
    }

    fn call(self, callee: &Callee, args: &[Option<Expr>]) -> TokenStream {
        let in_module = |module: TokenStream, name: &str| {
            let name = ident(name);
            quote!(&#module::#name::OP)
        };
        let op = match callee {
            Callee::Local(name) => in_module(quote!(super), name),
            Callee::Standard(name) => in_module(quote!(standard), name),
            Callee::Foreign { path, number } => {
                let (library, number) = (library_path(path), index(*number));
                quote!(glue::member(#library::OPS, #number))
            }
        };
        let args = args.iter().enumerate().map(|(position, arg)| {
            let (arg, position) = (arg.as_ref().unwrap_or(&Expr::None), index(position));
            match self.stored_index(arg) {
                Some(stored) => quote!(glue::index_for(context, &#stored, #op, #position)?),
                None => self.owned(arg),
            }
        });
        quote!(glue::call(context, #op, [#(#args),*])?)
    }

    /// An expression that can be borrowed without a copy.
    fn place(self, expr: &Expr) -> TokenStream {
        match expr {
            Expr::Slot(read) if self.stored_index(expr).is_none() => {
                let read = slot(*read);
                quote!(frame[#read])
            }
            Expr::Local(name) => local(name),
            other => self.owned(other),
        }
    }

    /// Where an `index` argument lies as it was given, if the expression names one that is to be widened.
    fn stored_index(self, expr: &Expr) -> Option<TokenStream> {
        let is_index = matches!(*expr, Expr::Slot(read) if self.widens?.is_index(read));
        is_index.then(|| Self::default().place(expr))
    }
}

fn local(name: &str) -> TokenStream {
    let name = format_ident!("{name}_value");
    quote!(#name)
}

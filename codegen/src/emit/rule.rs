//! A rule as a closure over the runtime's `Value`s.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::model::rule::{Callee, Expr};
use crate::tokens::{ident, index, literal, slot};

pub(super) fn closure(expr: &Expr) -> TokenStream {
    let value = owned(expr);
    quote!(|context, frame| Ok(#value))
}

/// A closure that gives the arguments of a call, as a list.
pub(super) fn arguments_closure(args: &[Option<Expr>]) -> TokenStream {
    let args = arguments(args);
    quote!(|context, frame| Ok(Value::List(Vec::from(#args))))
}

fn arguments(args: &[Option<Expr>]) -> TokenStream {
    let args = args.iter().map(|arg| owned(arg.as_ref().unwrap_or(&Expr::None)));
    quote!([#(#args),*])
}

fn owned(expr: &Expr) -> TokenStream {
    match expr {
        Expr::Literal(value) => {
            let value = literal(value);
            quote!(#value.to_value())
        }
        Expr::None => quote!(Value::None),
        Expr::Slot(_) | Expr::Local(_) => {
            let place = place(expr);
            quote!(#place.clone())
        }
        Expr::Count(axis) => {
            let axis = index(*axis);
            quote!(glue::count(context, frame, #axis)?)
        }
        Expr::List(items) => {
            let items = items.iter().map(owned);
            quote!(glue::list(&[#(#items),*]))
        }
        Expr::Block { lets, value } => {
            let (names, bound) = (lets.iter().map(|(name, _)| local(name)), lets.iter().map(|(_, bound)| owned(bound)));
            let value = owned(value);
            quote!({ #(let #names = #bound;)* #value })
        }
        Expr::If { condition, then, otherwise } => {
            let (condition, then, otherwise) = (place(condition), owned(then), owned(otherwise));
            quote!(if glue::get::<bool>(&#condition)? { #then } else { #otherwise })
        }
        Expr::Call { callee, args } => {
            let (module, name) = match callee {
                Callee::Local(name) => (quote!(super), ident(name)),
                Callee::Standard(name) => (quote!(standard), ident(name)),
            };
            let args = arguments(args);
            quote!(glue::call(context, &#module::#name::OP, #args)?)
        }
        Expr::Builtin { builtin, args } => {
            let (name, args) = (ident(builtin.name), args.iter().map(place));
            quote!(builtin::#name(#(&#args),*)?)
        }
    }
}

/// An expression that can be borrowed without a copy.
fn place(expr: &Expr) -> TokenStream {
    match expr {
        Expr::Slot(read) => {
            let read = slot(*read);
            quote!(frame[#read])
        }
        Expr::Local(name) => local(name),
        other => owned(other),
    }
}

fn local(name: &str) -> TokenStream {
    let name = format_ident!("{name}_value");
    quote!(#name)
}

//! The generated half of the link to a hand-written function. `#[kernel]` supplies the other.
//!
//! Each function gets a trait with the signature that the YAML implies, and `#[kernel]` implements it. So the function
//! may live anywhere in the crate, and one that is missing is a plain error.

use std::collections::BTreeMap;

use proc_macro2::TokenStream;
use quote::quote;

use crate::binding::{Binding, bindings_of};
use crate::diagnostic::Code;
use crate::model::Library;
use crate::tokens::ident;

/// The traits, and the macro through which `#[kernel]` learns what the YAML expects of a function.
pub(super) fn module(library: &Library) -> TokenStream {
    let bindings: BTreeMap<String, Binding> =
        library.ops.iter().rev().flat_map(bindings_of).map(|binding| (binding.function.clone(), binding)).collect();
    let traits = bindings.values().map(|binding| {
        let (name, signature) = (ident(&binding.function), binding.signature());
        let message = format!(
            "[{}]: {} needs a function `{}` marked `#[opforge::kernel]`",
            Code::MissingKernel.id(),
            binding.entry,
            binding.function
        );
        let message = message.replace('{', "{{").replace('}', "}}");
        quote! {
            #[diagnostic::on_unimplemented(message = #message, label = "no such kernel in this crate")]
            pub trait #name { fn run #signature; }
        }
    });
    let arms = bindings.values().map(|binding| {
        let (name, entry, signature) = (&binding.function, &binding.entry, binding.signature());
        quote!((#name $($item:tt)*) => { ::opforge::__private::bind_kernel! { #entry fn run #signature; $($item)* } };)
    });
    let names = bindings.keys();
    quote! {
        pub mod __kernels {
            use ::opforge::__private::types::*;
            pub struct Function;
            #(#traits)*
            macro_rules! __bind {
                #(#arms)*
                ($name:literal $($item:tt)*) => { ::opforge::__private::bind_kernel! { [#(#names),*] $($item)* } };
            }
            pub(crate) use __bind;
        }
    }
}

//! Writes Rust from the checked model. Nothing here can fail.

mod api;
pub(crate) mod candle;
mod composite;
pub(crate) mod cuda;
mod descriptor;
mod docs;
mod kernels;
mod loops;
mod markdown;
mod pass;
pub(crate) mod python;
mod regions;
mod rule;
mod values;

use proc_macro2::TokenStream;
use quote::quote;

use crate::model::Library;
use crate::schedule::Scheduled;
use crate::tokens::ident;

/// Whose ops are being emitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// opforge's own, which become methods of `Tensor`.
    Standard,
    User,
}

/// The public functions, and a hidden module with a module for each op so that rustc can work on them in parallel.
pub fn rust(library: &Library, ops: &[Scheduled], target: Target) -> TokenStream {
    let functions = ops.iter().map(|op| &op.analysis).filter(|analysis| !analysis.op.private).map(api::functions);
    let methods = api::methods(library, target);
    let modules = ops.iter().map(descriptor::module);
    let kernels = kernels::module(library);
    let names = library.ops.iter().map(|op| ident(&op.name));
    quote! {
        #(#functions)*
        #methods

        /// These ops, for calling by name.
        #[allow(dead_code)]
        pub static OPS: ::opforge::dynamic::OpTable = ::opforge::__private::glue::table(&[#(&__opforge::#names::OP),*]);

        #[doc(hidden)]
        #[allow(warnings, unused, nonstandard_style, missing_docs, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery)]
        pub(crate) mod __opforge {
            #(#modules)*
            #kernels
        }
    }
}

/// One op's share of [`rust`], for reading.
pub fn one_op(op: &Scheduled) -> TokenStream {
    let (functions, module) = ((!op.analysis.op.private).then(|| api::functions(&op.analysis)), descriptor::module(op));
    quote!(#functions #module)
}

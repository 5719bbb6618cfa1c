//! opforge's procedural macros: thin entry points over `opforge-codegen`. Use them through `opforge`.

use opforge_codegen::macros;
use proc_macro::TokenStream;

/// Binds a hand-written function to the YAML entry that names it, and checks its signature against that entry.
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, function: TokenStream) -> TokenStream {
    macros::kernel(arguments.into(), function.into()).into()
}

/// Lists the parameters of a struct or an enum, named after its fields.
#[proc_macro_derive(Module, attributes(module))]
pub fn derive_module(input: TokenStream) -> TokenStream {
    macros::derive_module(input.into()).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn bind_kernel(input: TokenStream) -> TokenStream {
    macros::bind_kernel(input.into()).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn define_ops_with(input: TokenStream) -> TokenStream {
    macros::define_ops(input.into()).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn export_library(input: TokenStream) -> TokenStream {
    macros::export_library(input.into()).into()
}

//! How a library's definitions reach the crates that call its ops.
//!
//! Cargo tells a build script nothing of its dependencies, so they travel inside a macro that each library exports. A
//! crate that calls `lib::op` expands to a call of that macro, which hands its input back to `define_ops!` with the
//! definitions added. So rustc finds the library, by the same path that Rust code would write.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};
use syn::parse::ParseStream;
use syn::{Ident, LitByteStr, LitInt, LitStr};

use crate::source::Holds;
use crate::tokens::{index, library_path, variant};
use crate::{Definitions, Source};

/// `[{..} {..}]`: each library that the definitions lead to, and then they themselves.
pub fn write(definitions: &Definitions) -> TokenStream {
    let dependencies = definitions.dependencies();
    let units = dependencies.iter().copied().chain([definitions]).map(|unit| {
        let files = unit.sources.iter().map(|(source, holds)| {
            let (holds, name, line) = (variant(holds), &source.name, index(source.first_line));
            let bytes = Literal::byte_string(&source.bytes);
            quote!(#holds #name #line #bytes)
        });
        let (paths, places): (Vec<_>, Vec<_>) = unit.uses(&dependencies).map(|(path, at)| (path, index(at))).unzip();
        quote!({ #(#files)* #(Uses #paths #places)* })
    });
    quote!([#(#units)*])
}

/// The reverse of [`write()`].
pub fn read(input: ParseStream) -> syn::Result<Definitions> {
    let list;
    syn::bracketed!(list in input);
    let mut units = Vec::new();
    while !list.is_empty() {
        let items;
        syn::braced!(items in list);
        let mut unit = Definitions::new();
        while !items.is_empty() {
            let (kind, name) = (items.parse::<Ident>()?, items.parse::<LitStr>()?.value());
            let number: usize = items.parse::<LitInt>()?.base10_parse()?;
            unit = match [Holds::Ops, Holds::Gradients, Holds::Both].into_iter().find(|holds| kind == variant(holds)) {
                Some(holds) => {
                    unit.with(Source::new(name, items.parse::<LitByteStr>()?.value()).starting_at_line(number), holds)
                }
                None => unit.library(&name, Arc::clone(units.get(number).ok_or_else(|| items.error("no such unit"))?)),
            };
        }
        units.push(Arc::new(unit));
    }
    units.pop().map(Arc::unwrap_or_clone).ok_or_else(|| input.error("expected definitions"))
}

/// The item that lets other crates call these ops.
pub fn export(definitions: &Definitions) -> TokenStream {
    let definitions = write(definitions);
    quote!(::opforge::__private::export_library! { #definitions })
}

/// What `export` expands to.
pub fn export_library(definitions: TokenStream) -> TokenStream {
    // An exported macro lands at the root of its crate, which may hold several libraries.
    static EXPORTED: AtomicUsize = AtomicUsize::new(0);
    let name = format_ident!("__opforge_library_{}", EXPORTED.fetch_add(1, Relaxed));
    quote! {
        #[doc(hidden)]
        #[macro_export]
        #[allow(non_local_definitions)]
        macro_rules! #name {
            ($($input:tt)*) => { ::opforge::__private::define_ops_with! { $($input)* #definitions } };
        }
        #[doc(hidden)]
        #[allow(unused_imports, unreachable_pub)]
        pub use #name as __opforge_library;
    }
}

/// Runs `define_ops!` again on its input, to which the library at `path` adds `; "path" [..]`.
pub fn import(path: &str, input: &TokenStream) -> TokenStream {
    let library = library_path(path);
    quote!(#library::__opforge_library! { #input ; #path })
}

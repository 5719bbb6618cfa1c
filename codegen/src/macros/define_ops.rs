//! `define_ops!`: the whole compiler, inside a macro.

use std::path::{Path, PathBuf};

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{LitStr, Token};

use crate::compile::compile;
use crate::emit::Target;
use crate::{Definitions, Source, Standard};

/// The input is the standard signatures, then either inline YAML or the paths of one or two files.
pub fn define_ops(input: TokenStream) -> TokenStream {
    expand(input).unwrap_or_else(syn::Error::into_compile_error)
}

fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let literals: Vec<LitStr> = Punctuated::<_, Token![,]>::parse_terminated.parse2(input)?.into_iter().collect();
    let is_path = |literal: &LitStr| {
        Path::new(&literal.value()).extension().is_some_and(|end| end == "yaml" || end == "yml")
            && !literal.value().contains('\n')
    };
    let mut watched = Vec::new();
    let definitions = match &literals[1.min(literals.len())..] {
        [text] if !is_path(text) => {
            let source = Source::new(text.span().file(), text.value()).starting_at_line(text.span().start().line);
            Definitions::new().inline(source)
        }
        [both] => Definitions::new().inline(read(both, &mut watched)?),
        [ops, backward] if !locate(backward).exists() => Definitions::new().ops(read(ops, &mut watched)?),
        [ops, backward] => Definitions::new().ops(read(ops, &mut watched)?).backward(read(backward, &mut watched)?),
        _ => {
            return Err(syn::Error::new(
                Span::call_site(),
                "expected a string of YAML, or the paths of ops.yaml and backward.yaml",
            ));
        }
    };

    let span = literals[1].span();
    let (compiled, diagnostics) = compile(&definitions, &Standard::parse(&literals[0].value()), Target::User);
    let errors =
        diagnostics.errors().map(|error| error.strip_prefix("error").unwrap_or(error).trim_start_matches(": "));
    // Deprecation is the only warning that a macro can raise.
    let warnings = diagnostics.warnings().map(|warning| {
        let warning = warning.strip_prefix("warning").unwrap_or(warning).trim_start_matches(": ");
        quote_spanned!(span=> const _: () = { #[deprecated = #warning] struct Definition; let _ = Definition; };)
    });
    let errors = errors.map(|error| quote_spanned!(span=> ::core::compile_error!(#error);));
    let code = compiled.map(|(_, code)| code);
    Ok(quote!(#(const _: &[u8] = ::core::include_bytes!(#watched);)* #(#warnings)* #(#errors)* #code))
}

/// A path is relative to the file that holds it.
fn locate(path: &LitStr) -> PathBuf {
    let caller = path.span().local_file().unwrap_or_default();
    caller.parent().unwrap_or(Path::new("")).join(path.value())
}

/// Notes the file in `watched`, so that an edit to it compiles the caller again.
fn read(path: &LitStr, watched: &mut Vec<String>) -> syn::Result<Source> {
    let located = locate(path);
    let unreadable = |error| syn::Error::new(path.span(), format!("cannot read {}: {error}", located.display()));
    watched.push(std::path::absolute(&located).map_err(unreadable)?.display().to_string());
    Ok(Source { name: path.value(), ..Source::read(&located).map_err(unreadable)? })
}

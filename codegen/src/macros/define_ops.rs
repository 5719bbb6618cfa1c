//! `define_ops!`: the whole compiler, inside a macro.

use std::path::{Path, PathBuf};

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{LitStr, Token};

use crate::compile::compile;
use crate::emit::Target;
use crate::{Definitions, Source, Standard, carrier};

/// The input is the standard signatures, then the definitions, and then each library that has added its own.
pub fn define_ops(input: TokenStream) -> TokenStream {
    expand(&input).unwrap_or_else(syn::Error::into_compile_error)
}

struct Input {
    standard: Standard,
    definitions: Definitions,
    span: Span,
    /// The files, an edit to which must compile the caller again.
    watched: Vec<String>,
}

/// The definitions are inline YAML, the paths of one or two files, or what a build script has read.
fn parse(input: ParseStream) -> syn::Result<Input> {
    let standard = Standard::parse(&input.parse::<LitStr>()?.value());
    input.parse::<Token![,]>()?;
    let span = input.fork().parse::<LitStr>().map_or(input.span(), |first| first.span());
    let mut watched = Vec::new();
    let mut definitions = if input.peek(syn::token::Bracket) {
        carrier::read(input)?
    } else {
        from_literals(&Vec::from_iter(Punctuated::<_, Token![,]>::parse_separated_nonempty(input)?), &mut watched)?
    };
    while input.parse::<Option<Token![;]>>()?.is_some() {
        definitions = definitions.library(&input.parse::<LitStr>()?.value(), carrier::read(input)?);
    }
    Ok(Input { standard, definitions, span, watched })
}

fn from_literals(literals: &[LitStr], watched: &mut Vec<String>) -> syn::Result<Definitions> {
    let is_path = |literal: &LitStr| {
        Path::new(&literal.value()).extension().is_some_and(|end| end == "yaml" || end == "yml")
            && !literal.value().contains('\n')
    };
    Ok(match literals {
        [text] if !is_path(text) => {
            let source = Source::new(text.span().file(), text.value()).starting_at_line(text.span().start().line);
            Definitions::new().inline(source)
        }
        [both] => Definitions::new().inline(read(both, watched)?),
        [ops, backward] if !locate(backward).exists() => Definitions::new().ops(read(ops, watched)?),
        [ops, backward] => Definitions::new().ops(read(ops, watched)?).backward(read(backward, watched)?),
        _ => {
            let expected = "expected a string of YAML, or the paths of ops.yaml and backward.yaml";
            return Err(syn::Error::new(Span::call_site(), expected));
        }
    })
}

fn expand(input: &TokenStream) -> syn::Result<TokenStream> {
    let Input { standard, definitions, span, watched } = parse.parse2(input.clone())?;
    let (compiled, diagnostics) = compile(&definitions, &standard, Target::User);
    if let Some((path, _)) = diagnostics.wanted_libraries().find(|(path, _)| !definitions.has_library(path)) {
        return Ok(carrier::import(path, input));
    }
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

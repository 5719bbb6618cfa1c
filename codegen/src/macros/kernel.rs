//! `#[kernel]`, in two steps, since a macro cannot see the YAML that another one has read.
//!
//! The attribute hands its function to a macro that was generated with the ops. That one adds the signature that the
//! YAML expects and calls [`bind_kernel`], which compares the two and implements the generated trait.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;

use syn::{Error, FnArg, ItemFn, LitStr, Path, Signature, Token};

use crate::diagnostic::{Code, nearest};

/// `arguments` is empty, or `in` and the path of the module that includes the ops.
pub fn kernel(arguments: TokenStream, function: TokenStream) -> TokenStream {
    let module = |input: ParseStream| {
        if input.is_empty() {
            return Ok(TokenStream::new());
        }
        input
            .parse::<Token![in]>()
            .map_err(|error| Error::new(error.span(), "expected `in` and the module that includes the ops"))?;
        let path = Path::parse_mod_style(input)?;
        Ok(quote!(#path::))
    };
    let binding = module.parse2(arguments).and_then(|module| {
        let signature = syn::parse2::<ItemFn>(function.clone())?.sig;
        let name = signature.ident.unraw().to_string();
        Ok(quote!(#module __opforge::__kernels::__bind! { #name (#module __opforge::__kernels) #signature }))
    });
    let binding = binding.unwrap_or_else(Error::into_compile_error);
    // Its parameters are the YAML's, and where the binding fails, being unused would be a second complaint.
    quote!(#[allow(dead_code, clippy::too_many_arguments, clippy::unnecessary_wraps)] #function #binding)
}

/// The input is the entry and its expected signature, or else a list of the known names; then the path and function.
pub fn bind_kernel(input: TokenStream) -> TokenStream {
    let parse = |input: ParseStream| {
        let expected = if input.peek(LitStr) {
            let entry = (input.parse::<LitStr>()?.value(), input.parse::<Signature>()?);
            input.parse::<Token![;]>()?;
            Ok(entry)
        } else {
            let names;
            syn::bracketed!(names in input);
            Err(Punctuated::<LitStr, Token![,]>::parse_terminated(&names)?
                .iter()
                .map(LitStr::value)
                .collect::<Vec<_>>())
        };
        let module;
        syn::parenthesized!(module in input);
        let (module, actual) = (module.parse::<TokenStream>()?, input.parse::<Signature>()?);
        match expected {
            Ok((entry, expected)) => Ok(bind(&entry, &expected, &module, &actual)),
            Err(known) => Err(unknown(&actual, &known)),
        }
    };
    parse.parse2(input).unwrap_or_else(Error::into_compile_error)
}

fn unknown(actual: &Signature, known: &[String]) -> Error {
    let name = actual.ident.unraw().to_string();
    let help = nearest(&name, known.iter().map(String::as_str)).map(|near| format!("; did you mean `{near}`?"));
    Error::new(
        actual.ident.span(),
        format!(
            "[{}]: no YAML entry names the kernel `{name}`{}",
            Code::KernelWithoutOp.id(),
            help.unwrap_or_default()
        ),
    )
}

fn bind(entry: &str, expected: &Signature, module: &TokenStream, actual: &Signature) -> TokenStream {
    let name = &actual.ident;
    let types = params(expected).map(|(_, ty)| ty);
    let names: Vec<_> = (0..expected.inputs.len()).map(|index| format_ident!("__{index}")).collect();
    let body = match compare(expected, actual) {
        Ok(()) => quote_spanned!(name.span()=> #name(#(#names),*)),
        Err((culprit, error)) => {
            let message =
                format!("[{}]: {error}\n{entry} expects: fn {name}{}", Code::KernelSignature.id(), describe(expected));
            Error::new_spanned(culprit, message).into_compile_error()
        }
    };
    let result = &expected.output;
    quote! {
        const _: () = {
            use ::opforge::__private::types::*;
            impl #module::#name for #module::Function {
                fn run(#(#names: #types),*) #result { #body }
            }
        };
    }
}

fn params(signature: &Signature) -> impl Iterator<Item = (TokenStream, TokenStream)> {
    signature.inputs.iter().map(|input| match input {
        FnArg::Typed(typed) => (typed.pat.to_token_stream(), typed.ty.to_token_stream()),
        receiver => (receiver.to_token_stream(), receiver.to_token_stream()),
    })
}

/// The first difference: the tokens to blame, and what is wrong with them.
fn compare(expected: &Signature, actual: &Signature) -> Result<(), (TokenStream, String)> {
    let (mut wanted, mut given) = (params(expected), params(actual));
    loop {
        let ((name, ty), (own_name, own_ty)) = match (wanted.next(), given.next()) {
            (Some(wanted), Some(given)) => (wanted, given),
            (Some((name, _)), None) => {
                return Err((actual.ident.to_token_stream(), format!("the parameter `{}` is missing", bare(&name))));
            }
            (None, Some((name, _))) => {
                return Err((name.clone(), format!("the parameter `{name}` is not in the YAML")));
            }
            (None, None) => break,
        };
        // Names are compared as well, since two tensors in the wrong order would compile.
        let any_name = name.to_string().starts_with("__") || bare(&own_name).is_empty();
        if !any_name && bare(&name) != bare(&own_name) {
            return Err((own_name, format!("expected the parameter `{}` here", bare(&name))));
        }
        let (ty, own) = (spelling(ty), spelling(own_ty.clone()));
        if ty != own {
            let why =
                if ty.contains("Meta") && own.contains("Tensor") { ", because its data is not available" } else { "" };
            return Err((own_ty, format!("`{}` must be `{ty}`{why}", bare(&name))));
        }
    }
    let [result, own] =
        [expected, actual].map(|signature| spelling(signature.output.to_token_stream()).replace(", Error>", ">"));
    let culprit = if own.is_empty() { actual.ident.to_token_stream() } else { actual.output.to_token_stream() };
    if result == own {
        Ok(())
    } else {
        Err((culprit, format!("the result must be `{}`", result.trim_start_matches("->"))))
    }
}

fn bare(pattern: &TokenStream) -> String {
    pattern.to_string().trim_start_matches("mut ").trim_start_matches("r#").trim_start_matches('_').to_owned()
}

fn describe(signature: &Signature) -> String {
    let params: Vec<_> = params(signature).map(|(name, ty)| format!("{}: {}", bare(&name), spelling(ty))).collect();
    format!("({}) {}", params.join(", "), spelling(signature.output.to_token_stream()).replace("->", "-> "))
}

/// A type as text, without module paths and lifetimes.
fn spelling(ty: TokenStream) -> String {
    let mut parts: Vec<String> = Vec::new();
    let mut tokens = ty.into_iter();
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Punct(punct) if punct.as_char() == '\'' => drop(tokens.next()),
            TokenTree::Punct(punct) if punct.as_char() == ':' => {
                tokens.next();
                parts.pop_if(|last| last.starts_with(char::is_alphabetic));
            }
            TokenTree::Punct(punct) if punct.as_char() == ',' => parts.push(", ".to_owned()),
            TokenTree::Group(group) => {
                let inner = spelling(group.stream());
                parts.push(match group.delimiter() {
                    Delimiter::Parenthesis => format!("({})", inner.trim_end_matches(", ")),
                    Delimiter::Bracket => format!("[{inner}]"),
                    _ => inner,
                });
            }
            other => parts.push(other.to_string()),
        }
    }
    parts.concat()
}

//! `#[derive(Module)]`: names a model's parameters after its fields.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Field, Fields, LitStr, Type, parse_quote};

/// Implements `opforge::nn::Module` for a struct or an enum.
pub fn derive_module(input: TokenStream) -> TokenStream {
    syn::parse2(input).and_then(expand).unwrap_or_else(syn::Error::into_compile_error)
}

/// What a field adds to the names of the parameters in it.
enum Naming {
    Skip,
    Flatten,
    Prefix(String),
}

fn expand(input: DeriveInput) -> syn::Result<TokenStream> {
    if let Some(attribute) = input.attrs.iter().find(|attribute| attribute.path().is_ident("module")) {
        return Err(syn::Error::new_spanned(attribute, "`#[module(..)]` belongs on a field"));
    }
    let mut visited = Vec::new();
    let arms = match &input.data {
        Data::Struct(data) => vec![arm(quote!(Self), &data.fields, &mut visited)?],
        Data::Enum(data) => (data.variants.iter().map(|variant| (&variant.ident, &variant.fields)))
            .map(|(name, fields)| arm(quote!(Self::#name), fields, &mut visited))
            .collect::<syn::Result<_>>()?,
        Data::Union(data) => return Err(syn::Error::new(data.union_token.span, "a union cannot be a Module")),
    };

    let mut generics = input.generics.clone();
    for parameter in generics.type_params_mut() {
        if visited.iter().any(|ty| mentions(quote!(#ty), &parameter.ident)) {
            parameter.bounds.push(parse_quote!(::opforge::nn::Module));
        }
    }
    let (name, (parameters, arguments, conditions)) = (&input.ident, generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::opforge::nn::Module for #name #arguments #conditions {
            fn visit(&self, __visitor: &mut ::opforge::nn::Visitor) {
                match *self { #(#arms)* }
            }
        }
    })
}

/// The match arm that visits these fields, whose types it adds to `visited`.
fn arm<'a>(path: TokenStream, fields: &'a Fields, visited: &mut Vec<&'a Type>) -> syn::Result<TokenStream> {
    let (mut patterns, mut visits, mut prefixes) = (Vec::new(), Vec::new(), Vec::new());
    for (position, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
        let default = match &field.ident {
            Some(name) => Naming::Prefix(name.unraw().to_string()),
            None if fields.len() == 1 => Naming::Flatten,
            None => Naming::Prefix(position.to_string()),
        };
        let span = field.ty.span();
        let binding = format_ident!("__field{position}", span = span);
        let visitor = quote!(__visitor);
        visits.push(match naming(field)?.unwrap_or(default) {
            Naming::Skip => continue,
            Naming::Flatten => quote_spanned!(span=> ::opforge::nn::Module::visit(#binding, #visitor);),
            Naming::Prefix(prefix) if prefixes.contains(&prefix) => {
                return Err(syn::Error::new_spanned(field, format!("two fields are named `{prefix}`")));
            }
            Naming::Prefix(prefix) => {
                prefixes.push(prefix.clone());
                quote_spanned!(span=> #visitor.field(#prefix, #binding);)
            }
        });
        patterns.push(quote!(#member: ref #binding));
        visited.push(&field.ty);
    }
    Ok(quote!(#path { #(#patterns,)* .. } => { #(#visits)* }))
}

fn naming(field: &Field) -> syn::Result<Option<Naming>> {
    let mut naming = None;
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("module")) {
        attribute.parse_nested_meta(|option| {
            let chosen = match option.path.get_ident().map(ToString::to_string).as_deref() {
                Some("skip") => Naming::Skip,
                Some("flatten") => Naming::Flatten,
                Some("rename") => Naming::Prefix(option.value()?.parse::<LitStr>()?.value()),
                _ => return Err(option.error("expected `skip`, `flatten` or `rename = \"name\"`")),
            };
            naming.replace(chosen).map_or(Ok(()), |_| Err(option.error("a field takes only one option")))
        })?;
    }
    Ok(naming)
}

fn mentions(tokens: TokenStream, name: &syn::Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        proc_macro2::TokenTree::Ident(word) => word == *name,
        proc_macro2::TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mistake_has_its_message() {
        let cases = [
            (quote!(union U { a: u8 }), "a union cannot be a Module"),
            (
                quote!(
                    #[module(skip)]
                    struct S;
                ),
                "`#[module(..)]` belongs on a field",
            ),
            (
                quote!(
                    struct S(#[module(hide)] A);
                ),
                "expected `skip`, `flatten` or `rename = \"name\"`",
            ),
            (
                quote!(
                    struct S(#[module(skip, flatten)] A);
                ),
                "a field takes only one option",
            ),
            (
                quote!(
                    struct S {
                        a: A,
                        #[module(rename = "a")]
                        b: B,
                    }
                ),
                "two fields are named `a`",
            ),
        ];
        for (input, message) in cases {
            assert_eq!(syn::parse2(input).and_then(expand).unwrap_err().to_string(), message);
        }
    }
}

//! The Rust form of an op: its function, its options, and its method.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use super::{Target, docs};
use crate::derive::Analysis;
use crate::inherent;
use crate::model::{Arg, Library, Op, Output, Signature, Type};
use crate::tokens::{camel_case, ident, index, tuple};

fn required(op: &Op) -> impl Iterator<Item = &Arg> {
    op.signature.args.iter().filter(|arg| arg.is_required())
}

fn optional(op: &Op) -> impl Iterator<Item = &Arg> {
    op.signature.args.iter().filter(|arg| !arg.is_required())
}

/// `NAME`, and `NAME_with` where the op has options.
struct Form<'a> {
    op: &'a Op,
    name: Ident,
    /// The name and type of the last parameter.
    options: Option<(Ident, Ident)>,
}

fn forms(op: &Op) -> impl Iterator<Item = Form<'_>> {
    let parameter = options_parameter(&op.signature);
    let with = Form { op, name: format_ident!("{}_with", op.name), options: Some((parameter, options_name(&op.name))) };
    [Form { op, name: ident(&op.name), options: None }].into_iter().chain(optional(op).next().map(|_| with))
}

pub(super) fn options_parameter(signature: &Signature) -> Ident {
    let is_taken = signature.args.iter().any(|arg| arg.is_required() && arg.name == "options");
    ident(if is_taken { "__options" } else { "options" })
}

impl Form<'_> {
    /// From `fn` on. A method takes its first argument as `&self`.
    fn signature(&self, as_method: bool) -> TokenStream {
        let params = required(self.op).skip(as_method.into()).map(|arg| {
            let (name, ty) = (ident(&arg.name), accepted(&self.op.name, arg).0);
            quote!(#name: #ty)
        });
        let options = self.options.iter().map(|(name, ty)| quote!(#name: #ty));
        let params = as_method.then(|| quote!(&self)).into_iter().chain(params).chain(options);
        let result = tuple(
            &self
                .op
                .signature
                .visible_outputs()
                .map(|it| result_type(it, &quote!(::opforge::Tensor)))
                .collect::<Vec<_>>(),
        );
        let name = &self.name;
        quote!(fn #name(#(#params),*) -> ::opforge::Result<#result>)
    }

    fn body(&self) -> TokenStream {
        let (signature, glue) = (&self.op.signature, quote!(::opforge::__private::glue));
        let (module, values) = (ident(&self.op.name), self.values(|_| true));
        let call = quote!((&__opforge::#module::OP, &mut [#(#values),*]));
        match signature.visible_outputs().collect::<Vec<_>>()[..] {
            [only] if only.is_single() => quote!(#glue::call_for_one #call),
            [only] if !only.optional => quote!(#glue::call_for_list #call),
            ref all if all.iter().all(|output| output.is_single()) => {
                let count = index(all.len());
                quote!(#glue::call_for_tuple::<#count, _> #call)
            }
            ref all => {
                let results = (0..all.len()).map(index).map(|at| quote!(#glue::get(&results[#at])?));
                let results = tuple(&results.collect::<Vec<_>>());
                quote!(#glue::call_for_values #call.and_then(|results| ::core::result::Result::Ok(#results)))
            }
        }
    }

    /// A `Value` for each argument, which is empty unless the caller gives it.
    fn values(&self, is_given: impl Fn(usize) -> bool) -> Vec<TokenStream> {
        let value = |(at, arg): (usize, &Arg)| match &self.options {
            _ if arg.is_required() && is_given(at) => accepted(&self.op.name, arg).1,
            Some((options, _)) if !arg.is_required() => {
                let field = ident(&arg.name);
                quote!(#options.#field)
            }
            _ => quote!(::opforge::dynamic::Value::None),
        };
        self.op.signature.args.iter().enumerate().map(value).collect()
    }

    /// `NAME_rule` or `NAME_rule_with`, which takes only the settings.
    fn rule(&self) -> TokenStream {
        let (op, signature, lints) = (self.op, &self.op.signature, lints());
        let settings =
            signature.args.iter().enumerate().filter(|(at, arg)| arg.is_required() && !signature.is_supplied(*at));
        let (names, types): (Vec<_>, Vec<_>) =
            settings.map(|(_, arg)| (ident(&arg.name), accepted(&op.name, arg).0)).unzip();
        let options = self.options.iter().map(|(name, ty)| quote!(#name: #ty));
        let (suffix, how) = if self.options.is_some() { ("_with", ", with options") } else { ("", "") };
        let (name, module) = (format_ident!("{}_rule{suffix}", op.name), ident(&op.name));
        let doc = docs::lines(&format!("The rule of an optimizer that steps by [`{module}()`]{how}."));
        let values = self.values(|at| !signature.is_supplied(at));
        quote! {
            #doc #lints
            pub fn #name(#(#names: #types,)* #(#options)*) -> ::opforge::optim::Rule {
                ::opforge::__private::update_rule(&__opforge::#module::OP, ::std::vec![#(#values),*])
            }
        }
    }

    fn is_method(&self) -> bool {
        self.op.signature.args.first().is_some_and(|arg| arg.ty == Type::Tensor && arg.is_required())
    }

    /// A method that calls the free function on `receiver`, or else an associated function.
    fn member(&self, visibility: TokenStream, receiver: TokenStream) -> TokenStream {
        let names = required(self.op)
            .skip(self.is_method().into())
            .map(|arg| ident(&arg.name))
            .chain(self.options.iter().map(|options| options.0.clone()));
        let (name, receiver) = (&self.name, self.is_method().then(|| quote!(#receiver,)));
        let signature = self.signature(self.is_method());
        quote!(#visibility #signature { self::#name(#receiver #(#names),*) })
    }
}

pub(super) fn result_type(output: &Output, tensor: &TokenStream) -> TokenStream {
    let ty = if output.list { quote!(::std::vec::Vec<#tensor>) } else { tensor.clone() };
    if output.optional { quote!(::core::option::Option<#ty>) } else { ty }
}

/// The Rust type that an argument accepts, and how it becomes a `Value`.
pub(super) fn accepted(op: &str, arg: &Arg) -> (TokenStream, TokenStream) {
    let (name, value) = (ident(&arg.name), quote!(::opforge::dynamic::Value));
    let tensor = quote!(::core::convert::Into<::opforge::Tensor>);
    match arg.ty {
        Type::Tensor if arg.optional => {
            (quote!(impl ::opforge::OptionalTensor), quote!(#value::from(#name.into_optional())))
        }
        Type::Tensor => (quote!(impl #tensor), quote!(#value::Tensor(#name.into()))),
        Type::Tensors => {
            (quote!(impl ::core::iter::IntoIterator<Item: #tensor>), quote!(::opforge::__private::glue::tensors(#name)))
        }
        Type::Int => (quote!(impl ::opforge::Int), quote!(#value::Int(#name.into_int()))),
        Type::Ints => (quote!(impl ::opforge::Ints), quote!(#value::Ints(#name.into_ints()))),
        Type::Float => (quote!(f64), quote!(#value::Float(#name))),
        Type::Floats => {
            (quote!(impl ::core::convert::Into<::std::vec::Vec<f64>>), quote!(#value::Floats(#name.into())))
        }
        Type::Str if arg.choices.is_empty() => {
            (quote!(&str), quote!(#value::Str(::std::string::String::from(#name).into())))
        }
        Type::Bool => (quote!(bool), quote!(#value::Bool(#name))),
        Type::DType => (quote!(::opforge::DType), quote!(#value::DType(#name))),
        Type::Str => {
            let choices = enum_name(op, arg);
            (quote!(#choices), quote!(#value::from(#name.as_str())))
        }
    }
}

pub(super) fn options_name(op: &str) -> Ident {
    format_ident!("{}Options", camel_case(op))
}

pub(super) fn enum_name(op: &str, arg: &Arg) -> Ident {
    format_ident!("{}{}", camel_case(op), camel_case(&arg.name))
}

pub(super) fn lints() -> TokenStream {
    quote!(#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)])
}

pub(super) fn functions(analysis: &Analysis) -> TokenStream {
    let (op, lints) = (analysis.op, lints());
    let functions = forms(op).map(|form| {
        let doc = if form.options.is_some() {
            docs::lines(&format!("As [`{}()`], with options.", ident(&op.name)))
        } else {
            docs::function(analysis)
        };
        let (signature, body) = (form.signature(false), form.body());
        quote!(#doc #lints #[track_caller] pub #signature { #body })
    });
    let enums = op.signature.args.iter().filter(|arg| !arg.choices.is_empty()).map(|arg| choices(op, arg));
    let rules = forms(op).filter(|_| op.signature.is_optimizer()).map(|form| form.rule());
    let options = options((&op.name, &op.signature), &quote!(::opforge::dynamic::Value), |arg| accepted(&op.name, arg));
    quote!(#(#functions)* #(#rules)* #options #(#enums)*)
}

/// The struct of an op's optional arguments. Each is kept as a `field`, in the way that `accepted` says.
pub(super) fn options(
    (op, signature): (&str, &Signature),
    field: &TokenStream,
    accepted: impl Fn(&Arg) -> (TokenStream, TokenStream),
) -> Option<TokenStream> {
    let optional = || signature.args.iter().filter(|arg| !arg.is_required());
    let setters = optional().map(|arg| {
        let (name, (ty, value), doc) = (ident(&arg.name), accepted(arg), docs::setter(arg));
        quote! {
            #doc
            #[must_use]
            pub fn #name(mut self, #name: #ty) -> Self {
                self.#name = #value;
                self
            }
        }
    });
    let (name, lints, fields) = (options_name(op), lints(), optional().map(|arg| ident(&arg.name)));
    let doc = docs::lines(&format!("The options of [`{op}_with`]."));
    optional().next().map(|_| {
        quote! {
            #doc
            #lints
            #[derive(Clone, Debug, Default)]
            pub struct #name { #(#fields: #field),* }

            #lints
            impl #name {
                /// Every option at its default.
                #[must_use]
                pub fn new() -> Self {
                    <Self as ::core::default::Default>::default()
                }
                #(#setters)*
            }
        }
    })
}

fn choices(op: &Op, arg: &Arg) -> TokenStream {
    let (name, argument, texts, lints) = (enum_name(&op.name, arg), &arg.name, &arg.choices, lints());
    let variants: Vec<_> = texts.iter().map(|text| ident(&camel_case(text))).collect();
    let variant_docs = texts.iter().map(|text| docs::lines(&format!("`{text}`")));
    let doc = docs::lines(&format!("The choices for `{}` in [`{}()`].", arg.name, ident(&op.name)));
    quote! {
        #doc
        #lints
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum #name { #(#variant_docs #variants),* }

        #lints
        impl #name {
            /// Its spelling in YAML.
            #[must_use]
            pub const fn as_str(self) -> &'static str {
                match self { #(Self::#variants => #texts),* }
            }
        }

        impl ::core::fmt::Display for #name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl ::core::str::FromStr for #name {
            type Err = ::opforge::Error;

            fn from_str(text: &str) -> ::opforge::Result<Self> {
                match text {
                    #(#texts => ::core::result::Result::Ok(Self::#variants),)*
                    _ => ::opforge::bail!(Argument, "{} must be one of {:?}, not {:?}", #argument, [#(#texts),*], text),
                }
            }
        }
    }
}

pub(super) fn methods(library: &Library, target: Target) -> TokenStream {
    let public = library.ops.iter().filter(|op| !op.private);
    match target {
        Target::Standard => standard_methods(public.flat_map(forms)),
        Target::User => user_methods(&public.filter(|op| op.method).flat_map(forms).collect::<Vec<_>>()),
    }
}

fn standard_methods<'a>(forms: impl Iterator<Item = Form<'a>>) -> TokenStream {
    let (mut first, mut later, lints) = (Vec::new(), Vec::new(), lints());
    for form in forms {
        let doc = docs::method(form.op, &form.name);
        let head = quote!(#doc #[track_caller] pub);
        if inherent::contains(form.name.to_string().trim_start_matches("r#")) {
            first.push(form.member(head, quote!(self)));
        } else if form.is_method() {
            later.push(form.member(head, quote!(&self.0)));
        }
    }
    quote! {
        /// The standard ops.
        #lints
        impl ::opforge::Tensor { #(#first)* }

        /// The standard ops.
        #lints
        impl ::opforge::MoreMethods { #(#later)* }
    }
}

fn user_methods(forms: &[Form]) -> TokenStream {
    if forms.is_empty() {
        return TokenStream::new();
    }
    let docs = forms.iter().map(|form| docs::method(form.op, &form.name));
    let signatures = forms.iter().map(|form| form.signature(true));
    let (methods, lints) = (forms.iter().map(|form| form.member(TokenStream::new(), quote!(self))), lints());
    quote! {
        /// These ops as methods of a tensor. It is sealed, so that adding one breaks nobody.
        #lints
        pub trait TensorMethods: __opforge_sealed::Sealed { #(#docs #[track_caller] #signatures;)* }

        #lints
        impl TensorMethods for ::opforge::Tensor { #(#methods)* }

        #[allow(dead_code, unreachable_pub, unnameable_types)]
        mod __opforge_sealed {
            pub trait Sealed {}
            impl Sealed for ::opforge::Tensor {}
        }
    }
}

//! A function on candle's tensors for each op. They only convert their arguments: opforge-candle does the rest.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::{api, docs};
use crate::model::{Arg, Interface, Type};
use crate::tokens::{ident, tuple};

/// `home` is the module that has the ops themselves.
pub fn functions(ops: &[Interface], home: &TokenStream) -> TokenStream {
    ops.iter().map(|op| one_op(op, home)).collect()
}

fn one_op(op: &Interface, home: &TokenStream) -> TokenStream {
    let (name, args, lints) = (&op.name, &op.signature.args, api::lints());
    let (candle, glue) = (quote!(::opforge_candle::candle_core), quote!(::opforge_candle::__private));
    let results: Vec<_> =
        op.signature.visible_outputs().map(|it| api::result_type(it, &quote!(#candle::Tensor))).collect();
    let (result, taken) = (tuple(&results), tuple(&vec![quote!(outputs.take()); results.len()]));
    let required = args.iter().filter(|arg| arg.is_required()).map(|arg| {
        let (name, ty) = (ident(&arg.name), accepted(name, arg).0);
        quote!(#name: #ty,)
    });
    let (required, parameter) = (required.collect::<TokenStream>(), api::options_parameter(&op.signature));
    let function = |function, doc: &str, last: Option<TokenStream>| {
        let values = args.iter().map(|arg| match ident(&arg.name) {
            _ if arg.is_required() => accepted(name, arg).1,
            field if last.is_some() => quote!(#parameter.#field),
            _ => quote!(::core::default::Default::default()),
        });
        let doc = docs::lines(doc);
        quote! {
            #doc #lints #[track_caller]
            pub fn #function(#required #last) -> #candle::Result<#result> {
                #glue::call(#home::OPS, #name, ::std::vec![#(#values),*]).map(|mut outputs| #taken)
            }
        }
    };
    let plain = function(ident(name), &docs::summary(name, &op.doc), None);
    let options = api::options((name, &op.signature), &quote!(#glue::Argument), |arg| accepted(name, arg));
    let with = options.is_some().then(|| {
        let (ty, doc) = (api::options_name(name), format!("As [`{}()`], with options.", ident(name)));
        function(format_ident!("{name}_with"), &doc, Some(quote!(#parameter: #ty)))
    });
    let choices = args.iter().filter(|arg| !arg.choices.is_empty()).map(|arg| api::enum_name(name, arg));
    quote!(#plain #with #options #(#[allow(unused_imports)] pub use #home::#choices;)*)
}

/// The Rust type that an argument accepts, and how it becomes an `Argument`.
fn accepted(op: &str, arg: &Arg) -> (TokenStream, TokenStream) {
    let (name, candle) = (ident(&arg.name), quote!(::opforge_candle::candle_core));
    let argument = quote!(::opforge_candle::__private::Argument);
    match arg.ty {
        Type::Tensor if arg.optional => {
            (quote!(impl ::opforge_candle::OptionalTensor), quote!(#argument::optional(#name)))
        }
        Type::Tensor => (quote!(&#candle::Tensor), quote!(#argument::Tensor(#name.clone()))),
        Type::Tensors => (quote!(&[impl ::core::convert::AsRef<#candle::Tensor>]), quote!(#argument::list(#name))),
        Type::DType => (quote!(#candle::DType), quote!(#argument::DType(#name))),
        _ => {
            let (ty, value) = api::accepted(op, arg);
            (ty, quote!(#argument::Attribute(#value)))
        }
    }
}

//! How names, numbers and small enums are spelled in Rust.

use proc_macro2::{Ident, Literal as Token, Span, TokenStream};
use quote::quote;

use crate::ir::AxisSet;
use crate::model::{DType, Literal, Slot};

/// A name from YAML, which may be a Rust keyword.
pub fn ident(name: &str) -> Ident {
    const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false final \
        fn for gen if impl in let loop macro match mod move mut override priv pub ref return static struct trait true try \
        type typeof unsafe unsized use virtual where while yield";
    if KEYWORDS.split(' ').any(|keyword| keyword == name) {
        Ident::new_raw(name, Span::call_site())
    } else {
        Ident::new(name, Span::call_site())
    }
}

/// The module that a library's path names: one of this crate, or else another crate or a module of that.
pub fn library_path(path: &str) -> TokenStream {
    let (root, rest) = path.strip_prefix("crate::").map_or((None, path), |rest| (Some(quote!(crate)), rest));
    let segments = rest.split("::").map(ident);
    quote!(#root #(::#segments)*)
}

/// `hard_tanh` to `HardTanh`. Anything but a letter or a digit separates words.
pub fn camel_case(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect()
}

/// The variant of a runtime enum that has the same name as this one of the model's.
pub fn variant(value: impl std::fmt::Debug) -> Ident {
    ident(&format!("{value:?}"))
}

pub fn index(value: usize) -> Token {
    Token::usize_unsuffixed(value)
}

pub fn axes(axes: AxisSet) -> Token {
    index(axes.bits().into())
}

pub fn int(value: i64) -> TokenStream {
    if value == i64::MIN {
        return quote!(i64::MIN);
    }
    let (sign, magnitude) = ((value < 0).then(|| quote!(-)), Token::u64_unsuffixed(value.unsigned_abs()));
    quote!(#sign #magnitude)
}

pub fn float(value: f64) -> TokenStream {
    let sign = value.is_sign_negative().then(|| quote!(-));
    match value.abs() {
        magnitude if magnitude.is_nan() => quote!(f64::NAN),
        f64::INFINITY => quote!(#sign f64::INFINITY),
        // `Debug` has an exponent where `Display` would write three hundred zeros.
        magnitude => {
            let digits: Token = format!("{magnitude:?}").parse().unwrap_or_else(|_| Token::f64_unsuffixed(magnitude));
            quote!(#sign #digits)
        }
    }
}

pub fn dtype(dtype: DType) -> TokenStream {
    let name = variant(dtype);
    quote!(DType::#name)
}

pub fn slot(slot: Slot) -> TokenStream {
    let (name, position) = match slot {
        Slot::Arg(position) => (quote!(Arg), index(position)),
        Slot::Output(position) => (quote!(Output), index(position)),
        Slot::OutputGrad(position) => (quote!(OutputGrad), index(position)),
    };
    quote!(Slot::#name(#position))
}

pub fn literal(literal: &Literal) -> TokenStream {
    let (name, value) = match literal {
        Literal::Int(value) => (quote!(Int), int(*value)),
        Literal::Ints(values) => {
            let values = values.iter().map(|&value| int(value));
            (quote!(Ints), quote!(&[#(#values),*]))
        }
        Literal::Float(value) => (quote!(Float), float(*value)),
        Literal::Floats(values) => {
            let values = values.iter().map(|&value| float(value));
            (quote!(Floats), quote!(&[#(#values),*]))
        }
        Literal::Bool(value) => (quote!(Bool), quote!(#value)),
        Literal::Str(text) => (quote!(Str), quote!(#text)),
        Literal::DType(value) => (quote!(DType), dtype(*value)),
    };
    quote!(Literal::#name(#value))
}

pub fn option(value: Option<TokenStream>) -> TokenStream {
    value.map_or_else(|| quote!(None), |value| quote!(Some(#value)))
}

/// One item as it is, or several as a tuple.
pub fn tuple(items: &[TokenStream]) -> TokenStream {
    if let [only] = items { only.clone() } else { quote!((#(#items),*)) }
}

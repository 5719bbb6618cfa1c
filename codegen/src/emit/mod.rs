//! The checked model to Rust.

use proc_macro2::TokenStream;

use crate::model::Library;

/// The crate that the code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Standard,
    User,
}

pub fn rust(_: &Library, _: Target) -> TokenStream {
    TokenStream::new()
}

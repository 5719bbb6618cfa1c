//! The gallery's ops, with functions on candle's tensors in [`candle_ops`].

opforge::include_ops!();

/// The Rust in the manual's page runs as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/candle.md")]
struct Manual;

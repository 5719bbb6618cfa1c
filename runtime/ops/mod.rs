//! The standard ops, as free functions. Each is also a method of [`Tensor`](crate::Tensor).
//!
//! A free function can take its input by value, and then reuses the buffer if nothing else shares it.

mod creation;
mod views;

crate::include_ops!();

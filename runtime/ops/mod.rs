//! The standard ops, as free functions. Each is also a method of [`Tensor`](crate::Tensor).
//!
//! A free function can take its input by value, and then reuses the buffer if nothing else shares it.

mod attention;
mod compute;
mod conv;
mod creation;
mod cuda;
mod indexing;
mod joining;
mod linalg;
mod operators;
mod pooling;
mod rearranging;
mod scans;
pub(crate) mod slicing;
mod transfer;
mod views;
mod windows;

crate::include_ops!();

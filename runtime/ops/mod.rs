//! The standard ops, as free functions. Each that starts with a tensor is also a method of it.
//!
//! A free function can take its input by value, and then reuses the buffer if nothing else shares it. Where an op
//! has defaults, `NAME_with` takes them as options.
//!
//! ```
//! use opforge::Tensor;
//! use opforge::ops::{self, SumOptions};
//!
//! let x = Tensor::from_slice(&[-1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
//! assert_eq!(x.sum()?.item::<f32>()?, 8.0);
//! let rows = ops::sum_with(ops::relu(x)?, SumOptions::new().dim(-1))?;
//! assert_eq!(rows.to_vec::<f32>()?, [2.0, 7.0]);
//! # Ok::<(), opforge::Error>(())
//! ```

mod attention;
mod compute;
mod conv;
mod counting;
mod creation;
mod cuda;
mod indexing;
mod joining;
mod linalg;
mod operators;
mod pooling;
mod rearranging;
mod sampling;
mod scans;
pub(crate) mod slicing;
mod transfer;
pub(crate) mod views;
mod windows;

crate::include_ops!();

//! The CUDA backend, on a stand-in for a GPU that needs only g++. With `OPFORGE_TEST_GPU=1`, on the real one.
#![cfg(target_os = "linux")]

mod axes;
mod failures;
mod formulas;
mod harness;
#[cfg(feature = "dlpack")]
mod hosts;
mod kernels;
mod large;
mod libraries;
mod memory;
mod nvrtc;
mod pipeline;
mod precision;
mod products;
mod small_integers;
mod stand_in;
mod training;
mod user_ops;
mod work;

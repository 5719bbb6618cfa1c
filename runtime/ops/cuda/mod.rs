//! The CUDA bodies of the standard ops that are not formulas. Each file has its kernels beside it.

mod attention;
mod creation;
mod indexing;
mod linalg;
mod scans;
mod sorting;
mod windows;

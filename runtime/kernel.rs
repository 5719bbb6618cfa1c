//! What hand-written kernels work with, standard ones included. See the [`macro@crate::kernel`] attribute.

pub use opforge_kernels::isa::{Float, vectorised};
pub use opforge_kernels::{Byte, Stored};

pub use crate::op::{Context, CudaLaunch, CudaSource, Retained};
pub use crate::tensor::{Array, Values};

/// Spreads tasks over opforge's [threads](crate::threads).
///
/// Cut the work by its shape alone, so that a sum has the same bits on any number of threads.
///
/// ```
/// use opforge::kernel::{Array, parallel};
///
/// let mut table = Array::<f32>::new(&[512, 256])?;
/// parallel::for_each(table.len(), table.chunks_mut(256).enumerate(), |(row, values)| values.fill(row as f32));
/// assert_eq!(table[3 * 256], 3.0);
/// # Ok::<(), opforge::Error>(())
/// ```
pub mod parallel {
    pub use opforge_kernels::parallel::{for_each, for_each_with};
}

/// Matrix products inside slices, of any floats and strides. Sums are in f32 or f64.
///
/// A product runs on the calling thread, as one task of a [parallel] loop. For one that fills all threads, call the op
/// [`matmul`](crate::ops::matmul).
///
/// ```
/// use opforge::Precision;
/// use opforge::kernel::gemm::{Matrix, MatrixMut, Write, multiply_here};
///
/// let (a, mut gram) = (Matrix::new(&[1.0_f32, 2.0, 3.0, 4.0][..], 2, 2).factor(Precision::F32), [0.0_f32; 4]);
/// multiply_here(MatrixMut::new(&mut gram, 2, 2), Write::Replace, 1.0, a, a.transposed());
/// assert_eq!(gram, [5.0, 11.0, 11.0, 25.0]);
/// ```
pub mod gemm {
    pub use opforge_kernels::gemm::{Factor, Matrix, MatrixMut, Write, multiply_here, work};
}

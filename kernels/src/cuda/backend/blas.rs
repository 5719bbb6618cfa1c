//! Matrix products, by cuBLAS.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};

use cudarc::cublas::sys::{self, cublasComputeType_t::*, cublasOperation_t::*, cudaDataType_t::*};

use super::driver::Stream;
use crate::cuda::{Matrices, Product};
use crate::{DType, Error, Result};

/// Some of cuBLAS's kernels spend a grid's z dimension on the batch.
const MAX_BATCH: usize = 65535;

pub(super) struct Handle(sys::cublasHandle_t);

// SAFETY: a handle may pass between threads if one uses it at a time, which `&mut self` ensures.
unsafe impl Send for Handle {}

fn check(status: sys::cublasStatus_t) -> Result<()> {
    status.result().map_err(|error| Error::Device(format!("cuBLAS failed: {:?}", error.0)))
}

impl Handle {
    pub(super) fn new(stream: &Stream) -> Result<Self> {
        // SAFETY: loading cuBLAS runs only its initialisers. cudarc would panic if it were missing.
        if !unsafe { sys::is_culib_present() } {
            let help = "put libcublas, from the CUDA toolkit or PyPI's nvidia-cublas, on the library path";
            return Err(Error::Device(format!("there is no cuBLAS: {help}")));
        }
        let (stream, mut handle) = (stream.bind()?, null_mut());
        // SAFETY: the stream's context is current, and neither is ever destroyed.
        unsafe {
            check(sys::cublasCreate_v2(&mut handle))?;
            check(sys::cublasSetStream_v2(handle, stream.cast()))?;
            // Halves are summed in f32 throughout, as on the CPU.
            check(sys::cublasSetMathMode(handle, sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))?;
        }
        Ok(Self(handle))
    }

    /// cuBLAS sees a row-major matrix as its transpose, so it is asked for `out^T = right^T left^T`.
    pub(super) fn multiply(&mut self, stream: &Stream, product: &Product) -> Result<()> {
        let &Product { dtype, count, rows, cols, depth, left, right, out, add } = product;
        let [Ok(m), Ok(n), Ok(k)] = [cols, rows, depth].map(i32::try_from) else {
            return Err(Error::Device(format!(
                "cuBLAS cannot multiply [{rows}, {depth}] by [{depth}, {cols}]: too large"
            )));
        };
        let (single, double) = ([1.0, f32::from(add)], [1.0, f64::from(add)]);
        let in_f32 = |kind| (kind, CUBLAS_COMPUTE_32F, single.each_ref().map(|value| std::ptr::from_ref(value).cast()));
        let (kind, compute, [alpha, beta]): (_, _, [*const c_void; 2]) = match dtype {
            DType::F64 => {
                (CUDA_R_64F, CUBLAS_COMPUTE_64F, double.each_ref().map(|value| std::ptr::from_ref(value).cast()))
            }
            DType::F32 => in_f32(CUDA_R_32F),
            DType::BF16 => in_f32(CUDA_R_16BF),
            DType::F16 => in_f32(CUDA_R_16F),
            other => return Err(Error::Device(format!("cuBLAS cannot multiply {other}"))),
        };
        stream.bind()?;
        for first in (0..count).step_by(MAX_BATCH) {
            let describe = |it: Matrices| {
                let start = without_provenance_mut::<c_void>(it.address as usize + first * it.step * dtype.size());
                (if it.column_major { CUBLAS_OP_T } else { CUBLAS_OP_N }, start, it.leading as i32, it.step as i64)
            };
            let out = Matrices { address: out, column_major: false, leading: cols, step: rows * cols };
            let [(op_a, a, lda, step_a), (op_b, b, ldb, step_b), (_, c, ldc, step_c)] =
                [right, left, out].map(describe);
            let (batch, algorithm) = (MAX_BATCH.min(count - first) as i32, sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT);
            // SAFETY: of the host's memory it reads only `alpha` and `beta`, which have the compute type, before returning.
            #[rustfmt::skip]
            let status = unsafe {
                sys::cublasGemmStridedBatchedEx(
                    self.0, op_a, op_b, m, n, k, alpha, a, kind, lda, step_a, b, kind, ldb, step_b,
                    beta, c, kind, ldc, step_c, batch, compute, algorithm,
                )
            };
            check(status)?;
        }
        Ok(())
    }
}

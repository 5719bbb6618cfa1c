//! Matrix products, by cuBLAS.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::{null_mut, without_provenance_mut};

use cudarc::cublas::sys::{self, cublasComputeType_t::*, cublasOperation_t::*, cudaDataType_t::*};
use cudarc::cublas::sys::{cublasHandle_t, cublasOperation_t, cudaDataType_t};

use super::driver::Stream;
use super::toolkit::functions;
use crate::cuda::{Matrices, Product};
use crate::{DType, Error, Result};

/// Some of cuBLAS's kernels spend a grid's z dimension on the batch.
const MAX_BATCH: usize = 65535;

functions!(Cublas -> sys::cublasStatus_t {
    cublasGetProperty(sys::libraryPropertyType, *mut c_int);
    cublasCreate_v2(*mut cublasHandle_t);
    cublasSetStream_v2(cublasHandle_t, sys::cudaStream_t);
    cublasSetMathMode(cublasHandle_t, sys::cublasMath_t);
    cublasGemmStridedBatchedEx(
        cublasHandle_t, cublasOperation_t, cublasOperation_t, c_int, c_int, c_int, *const c_void,
        *const c_void, cudaDataType_t, c_int, i64, *const c_void, cudaDataType_t, c_int, i64, *const c_void,
        *mut c_void, cudaDataType_t, c_int, i64, c_int, sys::cublasComputeType_t, sys::cublasGemmAlgo_t
    );
});

pub(super) struct Handle {
    cublas: Cublas,
    handle: cublasHandle_t,
}

// SAFETY: a handle may pass between threads if one uses it at a time, which `&mut self` ensures.
unsafe impl Send for Handle {}

fn check(status: sys::cublasStatus_t) -> Result<()> {
    status.result().map_err(|error| Error::Device(format!("cuBLAS failed: {:?}", error.0)))
}

fn data_type(dtype: DType) -> Result<cudaDataType_t> {
    match dtype {
        DType::F64 => Ok(CUDA_R_64F),
        DType::F32 => Ok(CUDA_R_32F),
        DType::BF16 => Ok(CUDA_R_16BF),
        DType::F16 => Ok(CUDA_R_16F),
        other => Err(Error::Device(format!("cuBLAS cannot multiply {other}"))),
    }
}

impl Cublas {
    fn major_version(&self) -> c_int {
        let mut major = 0;
        // SAFETY: it writes an int.
        unsafe { (self.cublasGetProperty)(sys::libraryPropertyType::MAJOR_VERSION, &mut major) };
        major
    }
}

impl Handle {
    pub(super) fn new(stream: &Stream) -> Result<Self> {
        let driver = stream.card().driver;
        let Some(cublas) = Cublas::installed("cublas", driver.major).find(|it| it.major_version() <= driver.major)
        else {
            let help = "put libcublas, from the CUDA toolkit or PyPI's nvidia-cublas, on the library path";
            return Err(Error::Device(format!("there is no cuBLAS for a driver of CUDA {driver}: {help}")));
        };
        let (stream, mut handle) = (stream.bind()?, null_mut());
        // Halves are summed in f32 throughout, as on the CPU.
        let mode = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the stream's context is current, and neither is ever destroyed.
        unsafe {
            check((cublas.cublasCreate_v2)(&mut handle))?;
            check((cublas.cublasSetStream_v2)(handle, stream.cast()))?;
            check((cublas.cublasSetMathMode)(handle, mode))?;
        }
        Ok(Self { cublas, handle })
    }

    /// cuBLAS sees a row-major matrix as its transpose, so it is asked for `out^T = right^T left^T`.
    pub(super) fn multiply(&mut self, stream: &Stream, product: &Product) -> Result<()> {
        let &Product { dtype, count, rows, cols, depth, left, right, out, out_dtype, allows_tf32, scale, add } =
            product;
        let [Ok(m), Ok(n), Ok(k)] = [cols, rows, depth].map(i32::try_from) else {
            return Err(Error::Device(format!(
                "cuBLAS cannot multiply [{rows}, {depth}] by [{depth}, {cols}]: too large"
            )));
        };
        let (kind, out_kind) = (data_type(dtype)?, data_type(out_dtype)?);
        let double = [scale, f64::from(add)];
        let single = double.map(|factor| factor as f32);
        let [alpha, beta]: [*const c_void; 2] = match dtype {
            DType::F64 => double.each_ref().map(|value| std::ptr::from_ref(value).cast()),
            _ => single.each_ref().map(|value| std::ptr::from_ref(value).cast()),
        };
        let compute = match dtype {
            DType::F64 => CUBLAS_COMPUTE_64F,
            DType::F32 if allows_tf32 => CUBLAS_COMPUTE_32F_FAST_TF32,
            _ => CUBLAS_COMPUTE_32F,
        };
        stream.bind()?;
        for first in (0..count).step_by(MAX_BATCH) {
            let describe = |(it, dtype): (Matrices, DType)| {
                let start = without_provenance_mut::<c_void>(it.address as usize + first * it.step * dtype.size());
                (if it.column_major { CUBLAS_OP_T } else { CUBLAS_OP_N }, start, it.leading as i32, it.step as i64)
            };
            let [(op_a, a, lda, step_a), (op_b, b, ldb, step_b), (_, c, ldc, step_c)] =
                [(right, dtype), (left, dtype), (out, out_dtype)].map(describe);
            let (batch, algorithm) = (MAX_BATCH.min(count - first) as i32, sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT);
            // SAFETY: of the host's memory it reads only `alpha` and `beta`, which have the compute type, before returning.
            #[rustfmt::skip]
            let status = unsafe {
                (self.cublas.cublasGemmStridedBatchedEx)(
                    self.handle, op_a, op_b, m, n, k, alpha, a, kind, lda, step_a, b, kind, ldb, step_b,
                    beta, c, out_kind, ldc, step_c, batch, compute, algorithm,
                )
            };
            check(status)?;
        }
        Ok(())
    }
}

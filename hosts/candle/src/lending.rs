//! Tensors on their way between candle and opforge. Inputs are read where they lie, and large results are made in the
//! vectors that candle keeps.

use candle_core::{CpuStorage, DType, Error, Result, Shape, Tensor, bail};
use dlpark::allocation::dynamic::Initialized;
use dlpark::ffi::DLManagedTensorVersioned;
use opforge::host;

#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) tensor: Tensor,
    /// Whether it stands for bools, if it is u8.
    pub(crate) is_bool: bool,
}

pub(crate) fn our_dtype(dtype: DType) -> Result<opforge::DType> {
    Ok(match dtype {
        DType::F64 => opforge::DType::F64,
        DType::F32 => opforge::DType::F32,
        DType::BF16 => opforge::DType::BF16,
        DType::F16 => opforge::DType::F16,
        DType::I64 => opforge::DType::I64,
        DType::I32 => opforge::DType::I32,
        DType::U8 => opforge::DType::U8,
        other => bail!("opforge has no dtype like {other:?}; convert with to_dtype"),
    })
}

/// Runs `body` on the inputs as tensors of opforge, while no other thread can write them.
pub(crate) fn with_borrowed<R>(
    op: &str,
    inputs: &[Input],
    body: impl FnOnce(Vec<opforge::Tensor>) -> Result<R>,
) -> Result<R> {
    let readable = |Input { tensor, .. }: &Input| match tensor.dtype() {
        _ if !tensor.device().is_cpu() => {
            bail!("{op}: opforge serves candle on the CPU only, not on {:?}", tensor.device().location())
        }
        // It is what candle's indices have.
        DType::U32 => tensor.to_dtype(DType::I64),
        dtype => our_dtype(dtype).map(|_| tensor.clone()).map_err(|error| error.context(op.to_owned())),
    };
    let tensors = inputs.iter().map(readable).collect::<Result<Vec<_>>>()?;
    let lent = tensors.iter().map(|tensor| Initialized::try_from(Box::new(tensor.clone())).map_err(Error::wrap));
    let lent = lent.collect::<Result<Vec<_>>>()?;
    let _locks: Vec<_> = tensors.iter().map(Tensor::storage_and_layout).collect();
    let borrowed = lent.into_iter().zip(inputs).map(|(lent, input)| borrow(lent, input.is_bool).map_err(Error::wrap));
    let borrowed = borrowed.collect::<Result<_>>()?;
    host::in_vectors(|| body(borrowed))
}

fn borrow(lent: Initialized<DLManagedTensorVersioned>, is_bool: bool) -> opforge::Result<opforge::Tensor> {
    // SAFETY: it keeps candle's tensor alive, whose storage is locked whenever an op or its gradient reads it.
    #[allow(unsafe_code)]
    let tensor = unsafe { host::from_dlpack(lent.finish()) }?;
    if is_bool && tensor.dtype() == opforge::DType::U8 { tensor.cast(opforge::DType::Bool) } else { Ok(tensor) }
}

pub(crate) fn into_storage(tensor: opforge::Tensor) -> Result<(CpuStorage, Shape)> {
    let shape = Shape::from(tensor.shape());
    let storage = match tensor.dtype() {
        opforge::DType::F64 => host::into_vec(tensor).map(CpuStorage::F64),
        opforge::DType::F32 => host::into_vec(tensor).map(CpuStorage::F32),
        opforge::DType::BF16 => host::into_vec(tensor).map(CpuStorage::BF16),
        opforge::DType::F16 => host::into_vec(tensor).map(CpuStorage::F16),
        opforge::DType::I64 => host::into_vec(tensor).map(CpuStorage::I64),
        opforge::DType::I32 => host::into_vec(tensor).map(CpuStorage::I32),
        opforge::DType::U8 | opforge::DType::Bool => host::into_vec(tensor).map(CpuStorage::U8),
        other => bail!("candle has no dtype like {other}, which a result has"),
    };
    Ok((storage.map_err(Error::wrap)?, shape))
}

//! Tensors that are lent to and by other libraries, through DLPack.
#![allow(unsafe_code)]

use dlpark::ffi::{DLDataType, DLDevice, DLDeviceType};
use dlpark::metadata::Dynamic;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use opforge_kernels::cuda::{self, ForeignStream};
use opforge_kernels::layout::{Dims, Layout};
use opforge_kernels::memory::{Account, Buffer, Loan};

use crate::{DType, Device, Error, ErrorKind, Result, Tensor, bail, ensure, synchronize};

const DTYPES: [(DType, DLDataType); 9] = [
    (DType::F32, DLDataType::F32),
    (DType::F64, DLDataType::F64),
    (DType::BF16, DLDataType::BF16),
    (DType::F16, DLDataType::F16),
    (DType::I64, DLDataType::I64),
    (DType::I32, DLDataType::I32),
    (DType::I8, DLDataType::I8),
    (DType::U8, DLDataType::U8),
    (DType::Bool, DLDataType::BOOL),
];

fn invalid(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Format, error).context("a DLPack tensor is not valid")
}

/// Another library's tensor as one of ours, with no copy. It is never written, and goes back with its last view.
///
/// Any strides will do that are not negative. A tensor on a GPU must be ready, or else be used [`on_stream`] of the
/// work that makes it.
///
/// # Safety
/// `lent` must describe live memory, which nothing may write for as long as the result or a view of it is read.
///
/// [`on_stream`]: super::on_stream
pub unsafe fn from_dlpack<M: ManagedTensorBase + 'static>(lent: Managed<M>) -> Result<Tensor> {
    let view = lent.validate().map_err(invalid)?;
    let Some(&(dtype, _)) = DTYPES.iter().find(|(_, code)| code.matches(view.dtype())) else {
        let DLDataType { code, bits, lanes } = view.dtype();
        bail!(DType, "no dtype has DLPack's code {}, with {bits} bits in {lanes} lanes", code.0)
    };
    let device = match view.device() {
        DLDevice { device_type: DLDeviceType::CPU | DLDeviceType::CUDAHOST, .. } => Device::Cpu,
        DLDevice { device_type: DLDeviceType::CUDA, device_id } if let Ok(id) = device_id.try_into() => {
            Device::Cuda(id)
        }
        DLDevice { device_type, .. } => bail!(Device, "DLPack's device type {} is neither CPU nor CUDA", device_type.0),
    };
    let shape: Dims = view.shape().iter().map(|&size| size as usize).collect();
    if view.num_elements() == 0 {
        return Tensor::allocate_on(device, &shape, dtype, Account::Activations);
    }
    let given = view.strides_or_compact().map_err(invalid)?;
    let strides =
        given.iter().zip(&shape).map(|(&stride, &size)| usize::try_from(stride).ok().or((size == 1).then_some(1)));
    let Some(strides) = strides.collect::<Option<Dims>>() else {
        bail!(Argument, "the strides {given:?} run backwards; lend a contiguous copy")
    };
    let layout = Layout::strided(&shape, &strides, 0)?;
    let len = layout.end().and_then(|end| end.checked_mul(dtype.size())).filter(|&len| isize::try_from(len).is_ok());
    let len = len.ok_or_else(|| invalid("its strides overflow"))?;
    let start = view.data_ptr().cast::<u8>().wrapping_add(view.byte_offset() as usize);
    ensure!(!start.is_null(), Argument, "a tensor of shape {shape:?} has no memory");
    ensure!(start.addr().is_multiple_of(dtype.size()), Argument, "the elements are not aligned; lend a copy");
    // SAFETY: these bytes run from its first element to its last, and the caller has promised the rest.
    Ok(Tensor::from_buffer(Buffer::lent(unsafe { Loan::new(device, start, len, lent) }), layout, dtype))
}

/// A tensor for another library, with no copy. Unless it alone has its buffer, it is marked as read-only, and must not
/// be written even in the legacy form, which has no such mark.
///
/// For a GPU's tensor this waits until it is ready, unless it is called [`on_stream`](super::on_stream) of the borrower.
///
/// ```
/// use opforge::Tensor;
/// use opforge::host::{dlpark::versioned::Dlpack, from_dlpack, to_dlpack};
///
/// let lent: Dlpack = to_dlpack(Tensor::arange(0, 6)?.reshape([2, 3])?.transpose(0, 1)?)?;
/// // SAFETY: it has come straight from a tensor, and those never change.
/// let borrowed = unsafe { from_dlpack(lent) }?;
/// assert_eq!((borrowed.strides(), borrowed.to_vec::<i64>()?), (&[1, 3][..], vec![0, 3, 1, 4, 2, 5]));
/// # Ok::<(), opforge::Error>(())
/// ```
pub fn to_dlpack<M: ManagedTensorBase>(mut tensor: Tensor) -> Result<Managed<M>> {
    let (device, dtype, stream) = (tensor.device(), tensor.dtype(), super::stream::current());
    let (start, place) = match device {
        Device::Cpu => {
            let first = tensor.layout().offset() * dtype.size();
            let start = match tensor.unshared_buffer() {
                Some(buffer) => buffer.as_mut_slice::<u8>().as_mut_ptr(),
                None => tensor.buffer().as_slice::<u8>()[first..].as_ptr().cast_mut(),
            };
            (start, DLDevice::CPU)
        }
        Device::Cuda(ordinal) => {
            if stream.is_none() {
                synchronize(device)?;
            }
            (std::ptr::without_provenance_mut(tensor.address() as usize), DLDevice::cuda(ordinal.into()))
        }
        _ => bail!(Device, "a tensor on {device} has no memory to lend"),
    };
    let flags = if tensor.unshared_buffer().is_some() { DlpackFlags::empty() } else { DlpackFlags::READ_ONLY };
    let (_, code) = DTYPES.into_iter().find(|(own, _)| *own == dtype).expect("every dtype has a code");
    let prepared = Dynamic::new(tensor.shape(), tensor.strides()).prepare_as::<M>().map_err(invalid)?;
    let mut lent = prepared.initialize(Box::new(OnLoan { tensor: Some(tensor), stream }));
    lent.set_data(start.cast()).set_dtype(code).set_device(place).set_flags(flags).map_err(invalid)?;
    // SAFETY: it describes the tensor that it owns, whose buffer is behind an `Arc` and so does not move.
    Ok(unsafe { lent.finish() })
}

struct OnLoan {
    tensor: Option<Tensor>,
    /// The borrower's, which may have reads queued when it gives the tensor back.
    stream: Option<ForeignStream>,
}

impl Drop for OnLoan {
    fn drop(&mut self) {
        if let Some((tensor, stream)) = self.tensor.as_ref().zip(self.stream)
            && let Ok(gpu) = cuda::gpu(tensor.device())
        {
            let _ = gpu.beside(stream, &mut || self.tensor = None);
        }
    }
}

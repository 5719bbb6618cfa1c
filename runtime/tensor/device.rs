//! Moving tensors between devices.

use opforge_kernels::cuda;
use opforge_kernels::layout::Layout;
use opforge_kernels::memory::{Account, Buffer};

use super::Tensor;
use crate::{Device, Meta, Result, ensure};

/// Waits until a device has done all the work that it was given, as a benchmark must.
///
/// # Errors
/// If the device cannot be used, or if a kernel has met a bad index that no read has reported yet.
pub fn synchronize(device: Device) -> Result<()> {
    if device == Device::Cpu { Ok(()) } else { Ok(cuda::gpu(device)?.synchronize()?) }
}

/// How many GPUs this process can see.
///
/// # Errors
/// If the build has no CUDA, or the machine has no driver that starts.
pub fn gpu_count() -> Result<usize> {
    Ok(cuda::count()?)
}

impl Tensor {
    /// Where its elements lie.
    pub fn device(&self) -> Device {
        self.buffer().device()
    }

    /// As [`Tensor::to_device`], but no graph records it.
    pub(crate) fn moved(&self, device: Device) -> Result<Self> {
        self.moved_as(device, Account::Activations)
    }

    /// The same, with the account of any copy.
    pub(crate) fn moved_as(&self, device: Device, account: Account) -> Result<Self> {
        if self.device() == device {
            return Ok(self.clone());
        }
        if !self.is_contiguous() {
            return self.copied(self.dtype(), account)?.moved_as(device, account);
        }
        let (start, len) = (self.layout().offset() * self.dtype().size(), self.numel() * self.dtype().size());
        if self.device() == Device::Cpu {
            return Self::uploaded(&self.buffer().as_slice()[start..][..len], &self.meta(), device, account);
        }
        let mut host = Buffer::new(len, account)?;
        cuda::gpu(self.device())?.download(self.address(), host.as_mut_slice())?;
        Self::from_buffer(host, Layout::contiguous(self.shape())?, self.dtype()).moved_as(device, account)
    }

    /// A tensor on a GPU with these row-major elements.
    pub(crate) fn uploaded(bytes: &[u8], meta: &Meta, device: Device, account: Account) -> Result<Self> {
        let tensor = Self::allocate_on(device, meta.shape(), meta.dtype(), account)?;
        if !bytes.is_empty() {
            cuda::gpu(device)?.upload(tensor.address(), bytes)?;
        }
        Ok(tensor)
    }

    /// Where its first element lies on its GPU.
    pub(crate) fn address(&self) -> u64 {
        self.buffer().address() + (self.layout().offset() * self.dtype().size()) as u64
    }

    /// Guards a way to the elements as a slice.
    pub(crate) fn ensure_on_host(&self) -> Result<()> {
        let device = self.device();
        ensure!(device == Device::Cpu, Device, "the host cannot read a tensor on {device} in place; use to_device");
        Ok(())
    }
}

//! A tensor's elements as raw bytes, for files and messages.

use opforge_kernels::memory::Account;

use super::{Meta, Tensor};
use crate::{DType, Device, Result, ensure};

impl Tensor {
    /// Lends out the elements in row-major order, copying them only if they are strided.
    pub(crate) fn with_bytes<R>(&self, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        if self.device() != Device::Cpu {
            return self.moved_as(Device::Cpu, Account::State)?.with_bytes(read);
        }
        let whole = if self.is_contiguous() { self.clone() } else { self.copied(self.dtype(), Account::Activations)? };
        let size = whole.dtype().size();
        let bytes = whole.buffer().as_slice::<u8>().get(whole.layout().offset() * size..).unwrap_or_default();
        Ok(read(&bytes[..whole.numel() * size]))
    }

    /// A tensor on the current device, whose bytes `fill` writes.
    pub(crate) fn from_bytes(
        meta: &Meta,
        account: Account,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let mut tensor = Self::allocate_on(Device::Cpu, meta.shape(), meta.dtype(), account)?;
        let bytes = tensor.unshared_buffer().expect("it is new").as_mut_slice();
        fill(bytes)?;
        ensure!(meta.dtype() != DType::Bool || bytes.iter().all(|&byte| byte < 2), Format, "a bool is neither 0 nor 1");
        match Device::current() {
            Device::Cpu => Ok(tensor),
            device => Self::uploaded(bytes, meta, device, account),
        }
    }
}

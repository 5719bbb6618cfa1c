//! Memory that another framework has lent, or that it can take over.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;

use bytemuck::Pod;
use bytemuck::allocation::{try_cast_vec, try_zeroed_vec};

use crate::Device;

/// Memory that is only ever read, and goes back to its owner when this is dropped.
pub struct Loan {
    pub(super) device: Device,
    pub(super) address: usize,
    pub(super) len: usize,
    _owner: AssertUnwindSafe<Box<dyn Send + Sync>>,
}

#[allow(unsafe_code)]
impl Loan {
    /// # Safety
    /// Until `owner` is dropped, `len` bytes from `start` must be readable on the device, and nothing may write them.
    pub unsafe fn new(device: Device, start: *const u8, len: usize, owner: impl Send + Sync + 'static) -> Self {
        Self { device, address: start.expose_provenance(), len, _owner: AssertUnwindSafe(Box::new(owner)) }
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        assert!(self.device == Device::Cpu, "the host is given only its own buffers");
        // SAFETY: `new` was promised this, and the owner lives as long as the borrow.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.len) }
    }
}

thread_local! {
    static IN_VECTORS: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body` with its large tensors in plain vectors, which a framework that has no other storage can take over.
pub fn in_vectors<R>(body: impl FnOnce() -> R) -> R {
    crate::scoped::with(&IN_VECTORS, true, body)
}

pub(super) fn wants_vectors() -> bool {
    IN_VECTORS.get()
}

/// A vector can change its type of element only for another of the same size.
pub(super) enum Vector {
    Bytes(Vec<u8>),
    Halves(Vec<u16>),
    Singles(Vec<u32>),
    Doubles(Vec<u64>),
}

macro_rules! with_vector {
    ($vector:expr, $elements:ident => $body:expr) => {
        match $vector {
            Vector::Bytes($elements) => $body,
            Vector::Halves($elements) => $body,
            Vector::Singles($elements) => $body,
            Vector::Doubles($elements) => $body,
        }
    };
}

impl Vector {
    pub(super) fn zeroed(count: usize, element_size: usize) -> Option<Self> {
        let vector = match element_size {
            1 => try_zeroed_vec(count).map(Self::Bytes),
            2 => try_zeroed_vec(count).map(Self::Halves),
            4 => try_zeroed_vec(count).map(Self::Singles),
            _ => try_zeroed_vec(count).map(Self::Doubles),
        };
        vector.ok().inspect(|vector| advise_huge_pages(vector.bytes()))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        with_vector!(self, elements => bytemuck::cast_slice(elements))
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        with_vector!(self, elements => bytemuck::cast_slice_mut(elements))
    }

    /// Leaves it empty, if its elements have the size of a `T`.
    pub(super) fn take<T: Pod>(&mut self) -> Option<Vec<T>> {
        with_vector!(self, elements => {
            try_cast_vec(std::mem::take(elements)).map_err(|(_, unchanged)| *elements = unchanged).ok()
        })
    }
}

/// A large vector often has fresh pages, and small ones take longer to touch than most kernels take to run.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn advise_huge_pages(bytes: &[u8]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let aligned = bytes.get(bytes.as_ptr().align_offset(HUGE_PAGE)..).unwrap_or_default();
        let len = aligned.len() / HUGE_PAGE * HUGE_PAGE;
        if len > 0 {
            // SAFETY: the pages are ours, and this advice changes no byte of them.
            #[allow(unsafe_code)]
            let _ = unsafe { libc::madvise(aligned.as_ptr().cast_mut().cast(), len, libc::MADV_HUGEPAGE) };
        }
    }
}

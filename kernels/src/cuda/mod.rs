//! NVIDIA GPUs. The rest of opforge sees only the trait [`Gpu`], and so needs no `cfg`.
//!
//! Each GPU has one stream, which all threads share. Work, frees and copies therefore happen in the order in which they
//! were asked for, and a buffer may be dropped as soon as the last kernel that uses it is queued.

#[cfg(feature = "cuda")]
mod backend;
mod hollow;

#[cfg(feature = "cuda")]
pub use backend::compile;
#[cfg(feature = "cuda")]
pub(crate) use backend::{Memo, PRELUDE, Text, c_type, compile_whole};

#[cfg(not(feature = "cuda"))]
mod backend {
    pub(super) fn open(_: u8) -> crate::Result<Box<dyn super::Gpu>> {
        Err(missing())
    }

    /// How many GPUs the driver finds.
    pub fn count() -> crate::Result<usize> {
        Err(missing())
    }

    fn missing() -> crate::Error {
        crate::Error::Device("this build has no CUDA: turn on opforge's feature `cuda`".into())
    }
}

use std::cell::Cell;
use std::sync::{Mutex, OnceLock, PoisonError};

pub use backend::count;

use crate::{DType, Device, Error, Result};

/// The threads in a block, unless a launch says otherwise.
pub const BLOCK: u32 = 256;

/// One GPU. [`Gpu::download`] and [`Gpu::synchronize`] wait for it, and [`Gpu::upload`] may.
pub trait Gpu: Send + Sync {
    /// The address of `len` new bytes, of which there must be some.
    fn allocate(&self, len: usize) -> Result<u64>;
    /// Frees an allocation once the work that is queued now has run.
    fn free(&self, address: u64);
    /// Sets bytes to zero.
    fn clear(&self, address: u64, len: usize) -> Result<()>;
    /// Copies from the host.
    fn upload(&self, address: u64, bytes: &[u8]) -> Result<()>;
    /// Copies to the host, and reports any fault so far.
    fn download(&self, address: u64, bytes: &mut [u8]) -> Result<()>;
    /// Waits for all queued work, and reports any fault so far.
    fn synchronize(&self) -> Result<()>;
    /// Returns freed memory to the driver.
    fn release_cached_memory(&self);
    /// The `Faults` parameter of a kernel, which blames the op in [`blaming`], and may name the axis that it checks.
    fn faults(&self, axis: Option<&'static str>) -> [u64; 2];
    /// Queues a hand-written kernel, whose parameters take one word each.
    fn launch(&self, kernel: Kernel, grid: [u32; 3], block: [u32; 3], parameters: &[u64]) -> Result<()>;
    /// Compiles a whole source, and keeps one of its functions.
    fn load(&self, source: &str, name: &str) -> Result<Loaded>;
    /// Queues such a function.
    fn queue(&self, function: Loaded, grid: [u32; 3], block: [u32; 3], parameters: &[u64]) -> Result<()>;
    /// Queues a batch of matrix products.
    fn multiply(&self, product: &Product) -> Result<()>;
    /// Runs `body` with its work queued after what another stream holds now, and before what that is given later. The
    /// thread's CUDA context is as it was afterwards.
    fn beside(&self, other: ForeignStream, body: &mut dyn FnMut()) -> Result<()>;
    /// As [`Gpu::synchronize`], if a kernel that can report a fault has been queued since the last wait.
    fn report_faults(&self) -> Result<()>;
}

/// A stream that another library has made, in the primary context of a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ForeignStream(#[cfg_attr(not(feature = "cuda"), allow(dead_code))] usize);

impl ForeignStream {
    /// From a `CUstream` or `cudaStream_t`, as a number. The default stream is 0.
    ///
    /// # Safety
    /// The stream must outlast this value, and every tensor that is lent out on it.
    #[allow(unsafe_code)]
    pub unsafe fn new(handle: usize) -> Self {
        Self(handle)
    }
}

/// A function that one GPU has loaded.
#[derive(Clone, Copy, Debug)]
pub struct Loaded(#[cfg_attr(not(feature = "cuda"), allow(dead_code))] usize);

/// A hand-written kernel, for one dtype.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    /// CUDA C, to follow `prelude.cuh`.
    pub source: &'static str,
    /// An `extern "C"` function in it.
    pub name: &'static str,
    /// What the source knows as `S`.
    pub dtype: DType,
}

/// `out = scale left right`, or `out += scale left right`, for each of `count` triples of matrices. No size is zero.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Product {
    pub dtype: DType,
    pub count: usize,
    pub rows: usize,
    pub cols: usize,
    pub depth: usize,
    pub left: Matrices,
    pub right: Matrices,
    /// See [`Matrices::can_be_results`].
    pub out: Matrices,
    /// `dtype`, or the one that it computes in.
    pub out_dtype: DType,
    /// Whether f32 operands may be rounded to TF32.
    pub allows_tf32: bool,
    pub scale: f64,
    pub add: bool,
}

/// Evenly spaced matrices, in one of the two layouts that cuBLAS reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrices {
    address: u64,
    column_major: bool,
    /// The elements from one row to the next, or from one column to the next.
    leading: usize,
    step: usize,
}

impl Matrices {
    /// `None` unless the rows or the columns are contiguous and do not overlap.
    pub fn new(address: u64, [rows, cols]: [usize; 2], [down, across]: [usize; 2], step: usize) -> Option<Self> {
        // The stride of a dimension of size one means nothing, but cuBLAS checks it all the same.
        let lines = |count, apart: usize, len: usize, within| {
            let leading = if count == 1 { len } else { apart };
            ((len == 1 || within == 1) && leading >= len && i32::try_from(leading).is_ok()).then_some(leading)
        };
        let layout = |column_major| move |leading| Self { address, column_major, leading, step };
        lines(rows, down, cols, across).map(layout(false)).or(lines(cols, across, rows, down).map(layout(true)))
    }

    /// Matrices that follow each other with no gap.
    pub fn contiguous(address: u64, [rows, cols]: [usize; 2]) -> Self {
        Self { address, column_major: false, leading: cols, step: rows * cols }
    }

    /// Whether so many, of so many rows, can be a product's results: they are row-major, and do not interleave.
    pub fn can_be_results(&self, count: usize, rows: usize) -> bool {
        !self.column_major && (count == 1 || self.step >= self.leading * rows)
    }
}

static GPUS: [OnceLock<Box<dyn Gpu>>; 256] = [const { OnceLock::new() }; 256];

/// The GPU that a device names, opened on first use.
pub fn gpu(device: Device) -> Result<&'static dyn Gpu> {
    static OPENING: Mutex<()> = Mutex::new(());
    let ordinal = match device {
        Device::Cuda(ordinal) => ordinal,
        Device::Meta => return Ok(&hollow::Hollow),
        Device::Cpu => return Err(Error::Device(format!("{device} is not a CUDA device"))),
    };
    let slot = &GPUS[usize::from(ordinal)];
    if slot.get().is_none() {
        let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
        if slot.get().is_none() {
            let _ = slot.set(backend::open(ordinal)?);
        }
    }
    Ok(&**slot.wait())
}

/// The GPUs that are in use.
pub(crate) fn opened() -> impl Iterator<Item = &'static dyn Gpu> {
    GPUS.iter().filter_map(|slot| slot.get().map(Box::as_ref))
}

thread_local! {
    static BLAMED: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Runs `body`, whose kernels report their faults under this name. The outermost name holds: it is the user's call.
pub fn blaming<R>(op: &'static str, body: impl FnOnce() -> R) -> R {
    crate::scoped::with(&BLAMED, BLAMED.get().or(Some(op)), body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leading_dimension_covers_its_line() {
        let layout = |shape, strides| Matrices::new(0, shape, strides, 0).map(|it| (it.column_major, it.leading));
        assert_eq!(layout([3, 4], [9, 1]), Some((false, 9)));
        assert_eq!(layout([3, 4], [1, 3]), Some((true, 3)));
        assert_eq!(layout([1, 4], [0, 1]), Some((false, 4)));
        assert_eq!(layout([1, 4], [0, 5]), Some((true, 5)));
        assert_eq!([layout([3, 4], [0, 1]), layout([3, 1], [0, 1]), layout([3, 4], [8, 2])], [None; 3]);
    }
}

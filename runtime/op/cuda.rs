//! Launching hand-written CUDA.

use opforge_kernels::cuda::{self, BLOCK, Kernel};
use opforge_kernels::memory::Account;

use super::Context;
use crate::{DType, Device, Error, ErrorKind, Result, Tensor, ensure};

/// More blocks than this gain nothing, so `FOR_EACH` loops instead.
const MAX_BLOCKS: usize = 1 << 20;

/// CUDA C for the function that an entry names under `cuda`. It is compiled on first use, once for each dtype.
///
/// The source knows that dtype as `S` and the type to compute in as `T`. It has `i64`, `convert<To>(value)`,
/// `FOR_EACH(i, count)`, `Faults` and `uniform(key, i)` too, and can include no header.
///
/// The source is trusted, as `unsafe` code is. Nothing checks what a kernel reads or writes, so a mistake in it can
/// change any tensor on its GPU, or break that GPU for the rest of the process. Never build it from untrusted text.
///
/// ```
/// use opforge::kernel::{Context, CudaSource};
/// use opforge::{Result, Tensor};
///
/// static SOURCE: CudaSource = CudaSource::new(r#"
/// extern "C" __global__ void reverse(S* out, const S* x, i64 count) {
///     FOR_EACH(i, count) out[i] = x[count - 1 - i];
/// }"#);
///
/// fn reverse_cuda(context: &Context, x: &Tensor) -> Result<Tensor> {
///     let mut out = context.empty(x.shape(), x.dtype())?;
///     SOURCE.kernel("reverse", x.dtype()).output(&mut out).input(x).int(x.numel()).for_each(x.numel())?;
///     Ok(out)
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct CudaSource(pub(crate) &'static str);

impl CudaSource {
    /// Source that holds one or more `extern "C" __global__` functions.
    pub const fn new(source: &'static str) -> Self {
        Self(source)
    }

    /// Starts a launch of one of them, on the device of the call.
    pub fn kernel(&self, name: &'static str, dtype: DType) -> CudaLaunch {
        CudaLaunch { kernel: Kernel { source: self.0, name, dtype }, words: Ok(Vec::new()), held: Vec::new() }
    }
}

/// The arguments of a kernel, given in the order of its parameters.
///
/// A driver of CUDA 12.4 or later has their number and sizes checked. Nothing can check their types.
#[must_use]
pub struct CudaLaunch {
    kernel: Kernel,
    words: Result<Vec<u64>>,
    /// No buffer may be freed before the kernel is queued.
    held: Vec<Tensor>,
}

impl CudaLaunch {
    /// A pointer to the tensor's elements in row-major order, which are copied first only if they are strided.
    pub fn input(self, tensor: &Tensor) -> Self {
        self.pointer(match tensor.as_number() {
            Some(number) => Tensor::filled(&[], tensor.dtype(), number, Account::Activations),
            None if tensor.is_contiguous() => Ok(tensor.clone()),
            None => tensor.copied(tensor.dtype(), Account::Activations),
        })
    }

    /// A pointer to the elements of a contiguous tensor that nothing else shares, such as one from [`Context::empty`].
    pub fn output(self, tensor: &mut Tensor) -> Self {
        let shared =
            || Error::new(ErrorKind::Argument, "a CUDA kernel may write only a tensor that nothing else shares");
        self.pointer(tensor.unshared_buffer().is_some().then(|| tensor.clone()).ok_or_else(shared))
    }

    /// As [`input`](Self::input), or a null pointer.
    pub(crate) fn optional_input(self, tensor: Option<&Tensor>) -> Self {
        match tensor {
            Some(tensor) => self.input(tensor),
            None => self.int(0),
        }
    }

    /// As [`output`](Self::output), or a null pointer.
    pub(crate) fn optional_output(self, tensor: Option<&mut Tensor>) -> Self {
        match tensor {
            Some(tensor) => self.output(tensor),
            None => self.int(0),
        }
    }

    /// An `i64`.
    pub fn int(self, value: impl crate::Int) -> Self {
        self.push(Ok([value.into_int().cast_unsigned()]))
    }

    /// Several `i64`s, or a struct of them.
    pub fn ints(self, values: impl crate::Ints) -> Self {
        self.push(Ok(values.into_ints().into_iter().map(i64::cast_unsigned)))
    }

    /// A `double`.
    pub fn float(self, value: f64) -> Self {
        self.push(Ok([value.to_bits()]))
    }

    /// A `Faults`, whose `in_range(index, size)` says whether an index may be used and otherwise has it reported.
    pub fn faults(self) -> Self {
        self.push(cuda::gpu(Device::current()).map(|gpu| gpu.faults(None)).map_err(Error::from))
    }

    /// A `u64`, with which `uniform(key, i)` is what [`Context::fill_uniform`] gives element `i`.
    pub fn key(self, context: &Context) -> Self {
        self.push(context.random_key().map(|key| [key.bits()]))
    }

    /// Queues a kernel that loops with `FOR_EACH(i, count)`, or nothing if `count` is 0.
    pub fn for_each(self, count: usize) -> Result<()> {
        match count.div_ceil(BLOCK as usize).min(MAX_BLOCKS) {
            0 => self.words.map(drop),
            blocks => self.grid([blocks as u32, 1, 1], [BLOCK, 1, 1]),
        }
    }

    /// Queues the kernel with this many blocks, of this many threads.
    pub fn grid(self, blocks: [u32; 3], threads: [u32; 3]) -> Result<()> {
        Ok(cuda::gpu(Device::current())?.launch(self.kernel, blocks, threads, &self.words?)?)
    }

    fn pointer(mut self, tensor: Result<Tensor>) -> Self {
        let address = tensor.and_then(|tensor| {
            let (own, launch) = (tensor.device(), Device::current());
            ensure!(own == launch, Device, "a kernel on {launch} was given a tensor on {own}");
            let address = tensor.address();
            self.held.push(tensor);
            Ok([address])
        });
        self.push(address)
    }

    fn push(mut self, more: Result<impl IntoIterator<Item = u64>>) -> Self {
        self.words = self.words.and_then(|mut words| {
            words.extend(more?);
            Ok(words)
        });
        self
    }
}

impl std::fmt::Debug for CudaLaunch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CudaLaunch").field("kernel", &self.kernel.name).finish_non_exhaustive()
    }
}

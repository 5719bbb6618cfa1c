//! The driver's calls, made safe. Contexts, streams and modules live as long as the process.
//!
//! Device addresses are plain numbers here. The driver checks those of copies, and no kernel is given the host's memory.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::sync::Mutex;

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};
use cudarc::driver::{DriverError, result as cu};

use super::lock;
use super::parameters::Parameters;
use super::toolkit::Version;
use crate::cuda::ForeignStream;
use crate::{Device, Error, Result};

/// The most bytes of parameters that every GPU accepts.
const MAX_PARAMETERS: usize = 4096;
/// The most bytes that are kept for uploads that may not have run. Past that, an upload waits.
const MAX_STAGED: usize = 16 << 20;
/// The first driver that has `cuFuncGetParamInfo`.
const DESCRIBES_PARAMETERS: Version = Version { major: 12, minor: 4 };

/// What decides which libraries suit a GPU.
pub(super) struct Card {
    pub(super) name: String,
    /// As in `sm_86`.
    pub(super) capability: i32,
    pub(super) driver: Version,
}

/// The sources of uploads. The driver promises to be done with one only once the stream has been waited for.
#[derive(Default)]
struct Staged {
    sources: Vec<Vec<u8>>,
    bytes: usize,
}

/// A GPU's primary context, and one stream in it.
pub(super) struct Stream {
    device: Device,
    card: Card,
    context: Handle<sys::CUctx_st>,
    stream: Handle<sys::CUstream_st>,
    pool: Handle<sys::CUmemPoolHandle_st>,
    staged: Mutex<Staged>,
}

pub(super) struct Handle<T>(*mut T);
pub(super) type Module = Handle<sys::CUmod_st>;
pub(super) type Function = Handle<sys::CUfunc_st>;

impl<T> Copy for Handle<T> {}
impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

// SAFETY: any thread may use a handle of the driver's, once its context is current, which `Stream::bind` sees to.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: the driver does its own locking.
unsafe impl<T> Sync for Handle<T> {}

fn failed(doing: &str) -> impl Fn(DriverError) -> Error {
    move |error| {
        let text = error.error_string().unwrap_or_default().to_string_lossy();
        Error::Device(format!("CUDA could not {doing}: {text} ({:?})", error.0))
    }
}

/// How many GPUs the driver finds.
pub fn count() -> Result<usize> {
    // SAFETY: loading the driver runs only its initialisers. cudarc would panic if it were missing.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Device("there is no NVIDIA driver: libcuda could not be loaded".into()));
    }
    let count = cu::init().and_then(|()| cu::device::get_count()).map_err(failed("start"))?;
    Ok(count.unsigned_abs() as usize)
}

fn find_device(ordinal: u8) -> Result<sys::CUdevice> {
    let count = count()?;
    if usize::from(ordinal) >= count {
        return Err(Error::Device(format!("there is no cuda:{ordinal}: the driver finds {count} GPUs")));
    }
    cu::device::get(ordinal.into()).map_err(failed("find the GPU"))
}

/// The thread's context, which is made current again when this is dropped. To another library, it is the current GPU.
pub(super) struct EarlierContext(Option<sys::CUcontext>);

impl EarlierContext {
    pub(super) fn note() -> Result<Self> {
        cu::ctx::get_current().map(Self).map_err(failed("find the current GPU"))
    }
}

impl Drop for EarlierContext {
    fn drop(&mut self) {
        // SAFETY: it was current on this thread, which has since run only our code.
        let _ = self.0.map(|context| unsafe { cu::ctx::set_current(context) });
    }
}

/// Has what `later` is given from now on wait for what `earlier` holds. The host does not wait.
///
/// # Safety
/// Both must be live streams of the current context.
unsafe fn order(earlier: sys::CUstream, later: sys::CUstream) -> Result<()> {
    let through = |event| {
        // SAFETY: the caller vouches for the streams, and an event may be destroyed while it is waited for.
        unsafe {
            let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
            let waits = cu::event::record(event, earlier).and_then(|()| cu::stream::wait_event(later, event, flags));
            waits.and(cu::event::destroy(event))
        }
    };
    cu::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)
        .and_then(through)
        .map_err(failed("order two streams"))
}

impl Stream {
    pub(super) fn open(ordinal: u8) -> Result<Self> {
        let device = find_device(ordinal)?;
        // SAFETY: the driver gave this device.
        let attribute = |name| unsafe { cu::device::get_attribute(device, name) };
        if attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != Ok(1) {
            return Err(Error::Device(format!("cuda:{ordinal} or its driver lacks stream-ordered allocation")));
        }
        let open = || {
            let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let capability = 10 * major + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            let mut version = 0;
            // SAFETY: it writes an int.
            unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
            let driver = Version { major: version / 1000, minor: version % 1000 / 10 };
            let card = Card { name: cu::device::get_name(device)?, capability, driver };
            // By default the pool gives its memory back at every wait, and the next step has to map it again.
            let (threshold, mut never) = (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
            // SAFETY: the handles come from the driver and are never released, and the attribute is a u64.
            let (context, pool) = unsafe {
                let (context, pool) = (cu::primary_ctx::retain(device)?, cu::device::get_default_mem_pool(device)?);
                cu::ctx::set_current(context)?;
                cu::mem_pool::set_attribute(pool, threshold, (&raw mut never).cast())?;
                (Handle(context), Handle(pool))
            };
            let stream = Handle(cu::stream::create(cu::stream::StreamKind::NonBlocking)?);
            Ok(Self { device: Device::Cuda(ordinal), card, context, stream, pool, staged: Mutex::default() })
        };
        open().map_err(failed("open the GPU"))
    }

    pub(super) fn device(&self) -> Device {
        self.device
    }

    pub(super) fn card(&self) -> &Card {
        &self.card
    }

    /// Makes the context current on this thread, which may never have used it or may have used another since.
    pub(super) fn bind(&self) -> Result<sys::CUstream> {
        // SAFETY: the context is never released.
        unsafe { cu::ctx::set_current(self.context.0) }.map_err(failed("select the GPU"))?;
        Ok(self.stream.0)
    }

    pub(super) fn follow(&self, other: ForeignStream) -> Result<()> {
        // SAFETY: whoever named the other stream has promised that it is live.
        unsafe { order(std::ptr::with_exposed_provenance_mut(other.0), self.bind()?) }
    }

    pub(super) fn precede(&self, other: ForeignStream) -> Result<()> {
        // SAFETY: as in `follow`.
        unsafe { order(self.bind()?, std::ptr::with_exposed_provenance_mut(other.0)) }
    }

    pub(super) fn allocate(&self, len: usize) -> Result<u64> {
        let exhausted = Error::OutOfDeviceMemory { bytes: len, device: self.device };
        // SAFETY: the stream is live, and the host never reads the new memory directly.
        match unsafe { cu::malloc_async(self.bind()?, len) } {
            // The size is the only value that can be invalid.
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY | CUresult::CUDA_ERROR_INVALID_VALUE)) => Err(exhausted),
            result => result.map_err(failed("allocate")),
        }
    }

    /// It fails only where the context is broken or the process is ending, and then there is nothing to do.
    pub(super) fn free(&self, address: u64) {
        // SAFETY: the free is queued behind every use, since a foreign stream that has one is followed first.
        let _ = self.bind().map(|stream| unsafe { cu::free_async(address, stream) });
    }

    pub(super) fn trim_pool(&self) {
        // SAFETY: the pool is live, and trimming spares what is in use. Only the frees that have run count.
        let _ = self.download([]).map(|()| unsafe { cu::mem_pool::trim_to(self.pool.0, 0) });
    }

    pub(super) fn clear(&self, address: u64, len: usize) -> Result<()> {
        // SAFETY: it writes only device memory.
        unsafe { cu::memset_d8_async(address, 0, len, self.bind()?) }.map_err(failed("clear a buffer"))
    }

    pub(super) fn upload(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let (stream, mut staged) = (self.bind()?, lock(&self.staged));
        // Each source is charged a page more, so that tiny ones do not pile up.
        staged.bytes += bytes.len() + 4096;
        if staged.bytes > MAX_STAGED {
            drop(staged);
            // SAFETY: `bytes` stays borrowed until the wait is over, and it happens even if the copy is refused.
            let queued = unsafe { cu::memcpy_htod_async(address, bytes, stream) };
            return self.wait().and(queued.map_err(failed("copy to the GPU")));
        }
        let source = staged.sources.push_mut(bytes.to_vec());
        // SAFETY: the source is freed only after a wait that starts later, since that must take the lock first.
        unsafe { cu::memcpy_htod_async(address, source, stream) }.map_err(failed("copy to the GPU"))
    }

    /// The context must be current.
    fn wait(&self) -> Result<()> {
        let _freed_afterwards = std::mem::take(&mut *lock(&self.staged));
        // SAFETY: the stream is live.
        unsafe { cu::stream::synchronize(self.stream.0) }.map_err(failed("finish its queued work"))
    }

    /// Fills each slice from its address, and waits for the stream.
    pub(super) fn download<const N: usize>(&self, copies: [(u64, &mut [u8]); N]) -> Result<()> {
        let stream = self.bind()?;
        let mut copies = copies.into_iter().filter(|(_, bytes)| !bytes.is_empty());
        // SAFETY: the slices stay borrowed until the wait is over, and it happens even if a copy is refused.
        let queued = copies.try_for_each(|(address, bytes)| unsafe { cu::memcpy_dtoh_async(bytes, address, stream) });
        self.wait().and(queued.map_err(failed("copy from the GPU")))
    }

    /// `image` must be a cubin or PTX that NVRTC made, whole.
    pub(super) fn load(&self, image: &[u8]) -> Result<Module> {
        // An ELF image is read in place, so it needs an ELF header's alignment.
        let mut aligned = vec![0_u64; image.len().div_ceil(8)];
        bytemuck::cast_slice_mut(&mut aligned)[..image.len()].copy_from_slice(image);
        self.bind()?;
        // SAFETY: a cubin holds its own length, PTX ends in NUL, and the driver copies what it keeps.
        let module = unsafe { cu::module::load_data(aligned.as_ptr().cast()) };
        module.map(Handle).map_err(failed("load a kernel"))
    }

    pub(super) fn function(&self, module: Module, name: &str) -> Result<Function> {
        self.bind()?;
        // SAFETY: modules are never unloaded.
        let function = unsafe { cu::module::get_function(module.0, CString::new(name).unwrap_or_default()) };
        function.map(Handle).map_err(failed(&format!("find an `extern \"C\" __global__` function `{name}`")))
    }

    /// `None` if the driver cannot say.
    pub(super) fn parameters(&self, function: Function) -> Result<Option<Parameters>> {
        if self.card.driver < DESCRIBES_PARAMETERS {
            return Ok(None);
        }
        self.bind()?;
        let (mut found, mut offset, mut size) = (Vec::new(), 0, 0);
        loop {
            // SAFETY: this driver has the function, which writes two sizes.
            match unsafe { sys::cuFuncGetParamInfo(function.0, found.len(), &mut offset, &mut size) }.result() {
                Ok(()) => found.push(offset..offset + size),
                // Nothing else tells how many there are.
                Err(DriverError(CUresult::CUDA_ERROR_INVALID_VALUE)) => return Ok(Some(Parameters(found))),
                Err(error) => return Err(failed("describe a kernel")(error)),
            }
        }
    }

    pub(super) fn launch(&self, function: Function, grid: [u32; 3], block: [u32; 3], bytes: &[u8]) -> Result<()> {
        let mut size = bytes.len();
        if size > MAX_PARAMETERS {
            return Err(Error::Device(format!("a kernel needs {size} bytes of parameters, over {MAX_PARAMETERS}")));
        }
        // CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE and CU_LAUNCH_PARAM_END, which are macros.
        let [buffer, buffer_size, end] = [1, 2, 0].map(std::ptr::without_provenance_mut::<c_void>);
        let mut extra = [buffer, bytes.as_ptr().cast_mut().cast(), buffer_size, (&raw mut size).cast(), end];
        let ([x, y, z], [width, height, depth], none) = (grid, block, std::ptr::null_mut());
        // SAFETY: the driver is told the length of the parameters, and copies them before it returns.
        let status = unsafe {
            sys::cuLaunchKernel(function.0, x, y, z, width, height, depth, 0, self.bind()?, none, extra.as_mut_ptr())
        };
        status.result().map_err(|error| failed(&format!("launch {grid:?} blocks of {block:?} threads"))(error))
    }
}

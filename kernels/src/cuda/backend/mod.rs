//! A GPU. The driver, NVRTC and cuBLAS are each loaded when first needed.

mod blas;
mod cache;
mod driver;
mod faults;
mod nvrtc;
mod parameters;
mod toolkit;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use driver::count;

use super::{ForeignStream, Gpu, Kernel, Loaded, Product};
use crate::{DType, Result};
use driver::{EarlierContext, Function, Module, Stream};
use nvrtc::Compiler;
use parameters::Parameters;

pub(crate) const PRELUDE: &str = include_str!("../prelude.cuh");

pub(super) fn open(ordinal: u8) -> Result<Box<dyn Gpu>> {
    let _restored = count().and_then(|_| EarlierContext::note())?;
    let stream = Stream::open(ordinal)?;
    Ok(Box::new(Cuda {
        faults: faults::Flag::new(&stream)?,
        stream,
        compiler: Memo::new(),
        blas: Mutex::default(),
        modules: Memo::new(),
        kernels: Memo::new(),
        loaded: Mutex::default(),
    }))
}

/// Compiles hand-written CUDA for an architecture such as `sm_80`. It needs NVRTC, but no GPU.
pub fn compile(source: &str, dtype: DType, architecture: &str) -> Result<Vec<u8>> {
    nvrtc::compile(&with_prelude(source, dtype), architecture)
}

/// As [`compile`], for a source that needs nothing before it.
pub(crate) fn compile_whole(source: &str, architecture: &str) -> Result<Vec<u8>> {
    nvrtc::compile(source, architecture)
}

struct Cuda {
    stream: Stream,
    faults: faults::Flag,
    compiler: Memo<(), Arc<Compiler>>,
    blas: Mutex<Option<blas::Handle>>,
    modules: Memo<(Text, DType), Module>,
    kernels: Memo<(Text, DType, &'static str), HandWritten>,
    loaded: Mutex<Vec<Function>>,
}

#[derive(Clone)]
struct HandWritten {
    function: Function,
    /// Absent if the driver cannot describe them.
    parameters: Option<Arc<Parameters>>,
}

impl Cuda {
    fn module(&self, source: &str) -> Result<Module> {
        let compiler = self.compiler.get((), |()| Compiler::new(self.stream.card()).map(Arc::new))?;
        let entry = cache::Entry::new(&[&compiler.identity(), source]);
        if let Some(module) = entry.read().and_then(|image| self.stream.load(&image).ok()) {
            return Ok(module);
        }
        let image = compiler.compile(source)?;
        entry.write(&image);
        self.stream.load(&image)
    }
}

impl Gpu for Cuda {
    fn allocate(&self, len: usize) -> Result<u64> {
        self.stream.allocate(len)
    }

    fn free(&self, address: u64) {
        self.stream.free(address);
    }

    fn clear(&self, address: u64, len: usize) -> Result<()> {
        self.stream.clear(address, len)
    }

    fn upload(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.stream.upload(address, bytes)
    }

    fn download(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.faults.check(&self.stream, (address, bytes))
    }

    fn synchronize(&self) -> Result<()> {
        self.download(0, &mut [])
    }

    fn release_cached_memory(&self) {
        self.stream.trim_pool();
    }

    fn faults(&self, axis: Option<&'static str>) -> [u64; 2] {
        self.faults.parameter(faults::Culprit { op: super::BLAMED.get().unwrap_or("a kernel"), axis })
    }

    fn launch(&self, kernel: Kernel, grid: [u32; 3], block: [u32; 3], words: &[u64]) -> Result<()> {
        let Kernel { source, name, dtype } = kernel;
        let HandWritten { function, parameters } = self.kernels.get((Text::new(source), dtype, name), |_| {
            let module = self.modules.get((Text::new(source), dtype), |_| self.module(&with_prelude(source, dtype)))?;
            let function = self.stream.function(module, name)?;
            Ok(HandWritten { function, parameters: self.stream.parameters(function)?.map(Arc::new) })
        })?;
        let size = parameters.map_or(Ok(size_of_val(words)), |parameters| parameters.check(name, words))?;
        self.stream.launch(function, grid, block, &bytemuck::cast_slice(words)[..size])
    }

    fn load(&self, source: &str, name: &str) -> Result<Loaded> {
        let function = self.stream.function(self.module(source)?, name)?;
        let mut loaded = lock(&self.loaded);
        loaded.push(function);
        Ok(Loaded(loaded.len() - 1))
    }

    fn queue(&self, Loaded(number): Loaded, grid: [u32; 3], block: [u32; 3], words: &[u64]) -> Result<()> {
        let function = lock(&self.loaded)[number];
        self.stream.launch(function, grid, block, bytemuck::cast_slice(words))
    }

    fn multiply(&self, product: &Product) -> Result<()> {
        match &mut *lock(&self.blas) {
            Some(handle) => handle,
            none => none.insert(blas::Handle::new(&self.stream)?),
        }
        .multiply(&self.stream, product)
    }

    fn beside(&self, other: ForeignStream, body: &mut dyn FnMut()) -> Result<()> {
        let _restored = EarlierContext::note()?;
        self.stream.follow(other)?;
        body();
        self.stream.precede(other)
    }

    fn report_faults(&self) -> Result<()> {
        if self.faults.may_be_raised() { self.synchronize() } else { Ok(()) }
    }
}

fn with_prelude(source: &str, dtype: DType) -> String {
    let (stored, compute) = (c_type(dtype), c_type(dtype.compute()));
    format!("{PRELUDE}\ntypedef {stored} S;\ntypedef {compute} T;\n#line 1\n{source}")
}

pub(crate) fn c_type(dtype: DType) -> &'static str {
    match dtype {
        DType::F64 => "double",
        DType::F32 => "float",
        DType::U8 => "unsigned char",
        DType::I8 => "signed char",
        DType::I32 => "int",
        other => other.name(),
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Names static text by its place, so that a launch need not hash it.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Text(usize, usize);

impl Text {
    pub(crate) fn new(text: &'static str) -> Self {
        Self(text.as_ptr().addr(), text.len())
    }
}

pub(crate) struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    /// `make` runs unlocked, so that one thread's compilation does not hold up another's launches.
    pub(crate) fn get(&self, key: K, make: impl FnOnce(&K) -> Result<V>) -> Result<V> {
        if let Some(value) = lock(&self.0).get(&key) {
            return Ok(value.clone());
        }
        let value = make(&key)?;
        Ok(lock(&self.0).entry(key).or_insert(value).clone())
    }
}

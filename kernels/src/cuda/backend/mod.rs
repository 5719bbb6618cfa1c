//! A GPU, through cudarc. The driver, NVRTC and cuBLAS are each loaded when first needed.

mod blas;
mod cache;
mod driver;
mod faults;
mod formula;
mod nvrtc;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use formula::compile_program;

use super::{Gpu, Kernel, Product};
use crate::formula::{Launch, Output, Program};
use crate::{DType, Result};
use driver::{Function, Module, Stream};

pub(super) fn open(ordinal: u8) -> Result<Box<dyn Gpu>> {
    let stream = Stream::open(ordinal)?;
    let (faults, blas) = (faults::Flag::new(&stream)?, Mutex::default());
    Ok(Box::new(Cuda { stream, faults, blas, modules: Memo::new(), kernels: Memo::new(), formulas: Memo::new() }))
}

/// Compiles hand-written CUDA for an architecture such as `sm_80`. It needs NVRTC, but no GPU.
pub fn compile(source: &str, dtype: DType, architecture: &str) -> Result<Vec<u8>> {
    nvrtc::compile(&with_prelude(source, dtype), architecture)
}

struct Cuda {
    stream: Stream,
    faults: faults::Flag,
    blas: Mutex<Option<blas::Handle>>,
    modules: Memo<(Text, DType), Module>,
    kernels: Memo<(Text, DType, &'static str), Function>,
    formulas: Memo<(Text, formula::Variant), Function>,
}

impl Cuda {
    fn load(&self, source: &str) -> Result<Module> {
        let architecture = self.stream.architecture();
        let entry = cache::Entry::new(&[&nvrtc::identity()?, architecture, source]);
        if let Some(module) = entry.read().and_then(|cubin| self.stream.load(&cubin).ok()) {
            return Ok(module);
        }
        let cubin = nvrtc::compile(source, architecture)?;
        entry.write(&cubin);
        self.stream.load(&cubin)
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

    fn faults(&self) -> [u64; 2] {
        self.faults.parameter(super::BLAMED.get().unwrap_or("a kernel"))
    }

    fn launch(&self, kernel: Kernel, grid: [u32; 3], block: [u32; 3], parameters: &[u64]) -> Result<()> {
        let Kernel { source, name, dtype } = kernel;
        let function = self.kernels.get((Text::new(source), dtype, name), |_| {
            let module = self.modules.get((Text::new(source), dtype), |_| self.load(&with_prelude(source, dtype)))?;
            self.stream.function(module, name)
        })?;
        self.stream.launch(function, grid, block, parameters)
    }

    fn run(&self, program: &Program, launch: &Launch, outputs: &[Option<Output>]) -> Result<()> {
        formula::run(self, program, launch, outputs)
    }

    fn multiply(&self, product: &Product) -> Result<()> {
        match &mut *lock(&self.blas) {
            Some(handle) => handle,
            none => none.insert(blas::Handle::new(&self.stream)?),
        }
        .multiply(&self.stream, product)
    }
}

fn with_prelude(source: &str, dtype: DType) -> String {
    let (stored, compute) = (c_type(dtype), c_type(dtype.compute()));
    format!("{}\ntypedef {stored} S;\ntypedef {compute} T;\n#line 1\n{source}", include_str!("../prelude.cuh"))
}

fn c_type(dtype: DType) -> &'static str {
    match dtype {
        DType::F64 => "double",
        DType::F32 => "float",
        other => other.name(),
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Names static text by its place, so that a launch need not hash it.
#[derive(PartialEq, Eq, Hash)]
struct Text(usize, usize);

impl Text {
    fn new(text: &'static str) -> Self {
        Self(text.as_ptr().addr(), text.len())
    }
}

struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K: Eq + Hash, V: Copy> Memo<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    /// `make` runs unlocked, so that one thread's compilation does not hold up another's launches.
    fn get(&self, key: K, make: impl FnOnce(&K) -> Result<V>) -> Result<V> {
        if let Some(&value) = lock(&self.0).get(&key) {
            return Ok(value);
        }
        let value = make(&key)?;
        Ok(*lock(&self.0).entry(key).or_insert(value))
    }
}

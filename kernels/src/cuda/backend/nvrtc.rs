//! Compiles CUDA C to a cubin, or to PTX for a card that NVRTC does not know.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use cudarc::nvrtc::result::NvrtcError;
use cudarc::nvrtc::sys::{nvrtcProgram, nvrtcResult};

use super::driver::Card;
use super::toolkit::{NEWEST, Version, functions};
use crate::{Error, Result};

/// Fusing a product into a sum would let two passes disagree about one value, as in `x * s == max(x * s)`.
const OPTIONS: [&str; 2] = ["--std=c++17", "--fmad=false"];
const WHERE_FROM: &str = "from the CUDA toolkit or PyPI's nvidia-cuda-nvrtc, on the library path";

functions!(Nvrtc -> nvrtcResult {
    nvrtcVersion(*mut c_int, *mut c_int);
    nvrtcGetNumSupportedArchs(*mut c_int);
    nvrtcGetSupportedArchs(*mut c_int);
    nvrtcCreateProgram(*mut nvrtcProgram, *const c_char, *const c_char, c_int, Strings, Strings);
    nvrtcCompileProgram(nvrtcProgram, c_int, Strings);
    nvrtcDestroyProgram(*mut nvrtcProgram);
    nvrtcGetProgramLogSize(nvrtcProgram, *mut usize);
    nvrtcGetProgramLog(nvrtcProgram, *mut c_char);
    nvrtcGetCUBINSize(nvrtcProgram, *mut usize);
    nvrtcGetCUBIN(nvrtcProgram, *mut c_char);
    nvrtcGetPTXSize(nvrtcProgram, *mut usize);
    nvrtcGetPTX(nvrtcProgram, *mut c_char);
});

type Strings = *const *const c_char;
type Getter<T> = unsafe extern "C" fn(nvrtcProgram, *mut T) -> nvrtcResult;

/// An NVRTC that suits one card and its driver, and what to ask it for.
pub(super) struct Compiler {
    nvrtc: Nvrtc,
    target: String,
}

impl Compiler {
    pub(super) fn new(card: &Card) -> Result<Self> {
        let mut unsuited = Vec::new();
        for nvrtc in Nvrtc::installed("nvrtc", card.driver.major) {
            match nvrtc.target(card) {
                Ok(target) => return Ok(Self { nvrtc, target }),
                Err(why) => unsuited.push(format!("NVRTC {} {why}", nvrtc.version())),
            }
        }
        unsuited.dedup();
        let Card { name, capability, driver } = card;
        Err(Error::Device(match unsuited.is_empty() {
            true => format!("there is no NVRTC for a driver of CUDA {driver}: put libnvrtc, {WHERE_FROM}"),
            false => format!(
                "no NVRTC compiles for {name} (sm_{capability}): {}; put another libnvrtc, {WHERE_FROM}",
                unsuited.join(", and ")
            ),
        }))
    }

    /// All that decides the result, besides the source.
    pub(super) fn identity(&self) -> String {
        format!("{} {} {OPTIONS:?}", self.nvrtc.version(), self.target)
    }

    pub(super) fn compile(&self, source: &str) -> Result<Vec<u8>> {
        self.nvrtc.compile(source, &self.target)
    }
}

/// Compiles with the newest NVRTC, and asks no driver.
pub(super) fn compile(source: &str, target: &str) -> Result<Vec<u8>> {
    static NVRTC: LazyLock<Option<Nvrtc>> = LazyLock::new(|| Nvrtc::installed("nvrtc", NEWEST).next());
    let missing = || Error::Device(format!("there is no NVRTC: put libnvrtc, {WHERE_FROM}"));
    NVRTC.as_ref().ok_or_else(missing)?.compile(source, target)
}

impl Nvrtc {
    fn version(&self) -> Version {
        let mut version = Version::default();
        // SAFETY: it writes two ints.
        unsafe { (self.nvrtcVersion)(&mut version.major, &mut version.minor) };
        version
    }

    /// The card's own architecture, or else PTX for the last one before it, which the driver then compiles.
    fn target(&self, card: &Card) -> std::result::Result<String, String> {
        if self.version().major > card.driver.major {
            return Err(format!("is newer than the driver, which is of CUDA {}", card.driver));
        }
        let mut count = 0;
        // SAFETY: it writes an int.
        unsafe { (self.nvrtcGetNumSupportedArchs)(&mut count) };
        let mut known = vec![0; count.unsigned_abs() as usize];
        // SAFETY: there is room for as many as it said.
        unsafe { (self.nvrtcGetSupportedArchs)(known.as_mut_ptr()) };
        match known.iter().filter(|&&capability| capability <= card.capability).max() {
            Some(&own) if own == card.capability => Ok(format!("sm_{own}")),
            Some(earlier) => Ok(format!("compute_{earlier}")),
            None => Err(format!("has no target below sm_{}", known.iter().min().unwrap_or(&0))),
        }
    }

    fn compile(&self, source: &str, target: &str) -> Result<Vec<u8>> {
        let texts = [source, &format!("--gpu-architecture={target}"), OPTIONS[0], OPTIONS[1]].map(CString::new);
        let [Ok(source), Ok(architecture), Ok(dialect), Ok(rounding)] = texts else {
            return Err(Error::Device("CUDA source and its options may not hold a NUL".into()));
        };
        let options = [architecture.as_ptr(), dialect.as_ptr(), rounding.as_ptr()];
        let refused = |status: nvrtcResult, log: &str| {
            Error::Device(format!("NVRTC {} could not compile for {target}: {status:?}\n{log}", self.version()))
        };
        let mut program = Program { nvrtc: self, handle: null_mut() };
        // SAFETY: the strings end in NUL and outlive the calls, and only a program that was made is compiled.
        let compiled = unsafe {
            (self.nvrtcCreateProgram)(&mut program.handle, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null())
                .result()
                .map_err(|error| refused(error.0, ""))?;
            (self.nvrtcCompileProgram)(program.handle, options.len() as c_int, options.as_ptr())
        };
        let image = compiled.result().and_then(|()| match target.starts_with("compute_") {
            true => program.get(self.nvrtcGetPTXSize, self.nvrtcGetPTX),
            false => program.get(self.nvrtcGetCUBINSize, self.nvrtcGetCUBIN),
        });
        image.map_err(|error| {
            let log = program.get(self.nvrtcGetProgramLogSize, self.nvrtcGetProgramLog).unwrap_or_default();
            refused(error.0, String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']))
        })
    }
}

struct Program<'a> {
    nvrtc: &'a Nvrtc,
    handle: nvrtcProgram,
}

impl Program<'_> {
    /// `measure` must be the function that gives the size of what `copy` writes. Text comes with its NUL.
    fn get(&self, measure: Getter<usize>, copy: Getter<c_char>) -> std::result::Result<Vec<u8>, NvrtcError> {
        let mut size = 0;
        // SAFETY: the program is live, and the buffer has the size that NVRTC asks for.
        unsafe {
            measure(self.handle, &mut size).result()?;
            let mut bytes = vec![0_u8; size];
            copy(self.handle, bytes.as_mut_ptr().cast()).result().map(|()| bytes)
        }
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: it is destroyed once, here.
            unsafe { (self.nvrtc.nvrtcDestroyProgram)(&mut self.handle) };
        }
    }
}

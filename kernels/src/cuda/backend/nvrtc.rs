//! Compiles CUDA C to a cubin.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::sync::OnceLock;

use cudarc::nvrtc::{result as nvrtc, sys};

use crate::{Error, Result};

/// Fusing a product into a sum would let two passes disagree about one value, as in `x * s == max(x * s)`.
const OPTIONS: [&str; 2] = ["--std=c++17", "--fmad=false"];

/// All that decides the result, besides the source and the architecture.
pub(super) fn identity() -> Result<String> {
    static VERSION: OnceLock<Option<[i32; 2]>> = OnceLock::new();
    let version = VERSION.get_or_init(|| {
        let [mut major, mut minor] = [0; 2];
        // SAFETY: loading NVRTC runs only its initialisers, and it is asked only if it is there.
        let found = unsafe { sys::is_culib_present() && sys::nvrtcVersion(&mut major, &mut minor).result().is_ok() };
        found.then_some([major, minor])
    });
    let missing =
        "there is no NVRTC: put libnvrtc, from the CUDA toolkit or PyPI's nvidia-cuda-nvrtc, on the library path";
    version.map(|version| format!("{version:?} {OPTIONS:?}")).ok_or_else(|| Error::Device(missing.into()))
}

pub(super) fn compile(source: &str, architecture: &str) -> Result<Vec<u8>> {
    identity()?;
    let options = [&format!("--gpu-architecture={architecture}"), OPTIONS[0], OPTIONS[1]];
    let (Ok(source), false) = (CString::new(source), architecture.contains('\0')) else {
        return Err(Error::Device("CUDA source and its options may not hold a NUL".into()));
    };
    let refused = |why: String| Error::Device(format!("NVRTC could not compile for {architecture}: {why}"));
    let program =
        Program(nvrtc::create_program(&source, Some(c"kernel.cu")).map_err(|error| refused(error.to_string()))?);
    program.cubin(&options).map_err(|error| refused(format!("{:?}\n{}", error.0, program.log())))
}

struct Program(sys::nvrtcProgram);

impl Program {
    fn cubin(&self, options: &[&str]) -> std::result::Result<Vec<u8>, nvrtc::NvrtcError> {
        let mut size = 0;
        // SAFETY: the program is live, and the buffer has the size that NVRTC asks for.
        unsafe {
            nvrtc::compile_program(self.0, options)?;
            sys::nvrtcGetCUBINSize(self.0, &mut size).result()?;
            let mut cubin = vec![0_u8; size];
            sys::nvrtcGetCUBIN(self.0, cubin.as_mut_ptr().cast()).result().map(|()| cubin)
        }
    }

    fn log(&self) -> String {
        // SAFETY: the program is live.
        let log = unsafe { nvrtc::get_program_log(self.0) }.unwrap_or_default();
        String::from_utf8_lossy(bytemuck::cast_slice(&log)).trim_end_matches(['\0', '\n']).to_owned()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: it is destroyed once, here.
        let _ = unsafe { nvrtc::destroy_program(self.0) };
    }
}

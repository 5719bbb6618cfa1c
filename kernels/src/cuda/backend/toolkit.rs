//! Finds NVRTC and cuBLAS. A machine may have several of each, and a driver runs only those that are no newer than itself.

use std::fmt;

/// The oldest major version that has all that opforge calls.
const OLDEST: i32 = 12;
/// What is searched for first where there is no driver to ask.
pub(super) const NEWEST: i32 = 13;

/// A release of CUDA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    pub(super) major: i32,
    pub(super) minor: i32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// The files to try for `nvrtc` or `cublas`, from a major version down. A name with no version may be any, so it is last.
pub(super) fn files(library: &str, newest: i32, os: &str) -> Vec<String> {
    let versioned = (OLDEST..=newest).rev().map(|major| match (os, library) {
        ("windows", "nvrtc") => format!("nvrtc64_{major}0_0.dll"),
        ("windows", _) => format!("{library}64_{major}.dll"),
        _ => format!("lib{library}.so.{major}"),
    });
    versioned.chain([if os == "windows" { format!("{library}.dll") } else { format!("lib{library}.so") }]).collect()
}

/// Declares a struct of a library's functions, each of which returns a `$status`.
macro_rules! functions {
    ($name:ident -> $status:ty { $($function:ident($($parameter:ty),*);)* }) => {
        #[allow(non_snake_case)]
        struct $name {
            $($function: unsafe extern "C" fn($($parameter),*) -> $status,)*
        }

        impl $name {
            /// Each version of the library that is installed, from `newest` down. None is ever unloaded.
            fn installed(library: &str, newest: i32) -> impl Iterator<Item = Self> + use<> {
                super::toolkit::files(library, newest, std::env::consts::OS).into_iter().filter_map(|file| {
                    // SAFETY: loading runs only the library's initialisers, and each type is that of NVIDIA's header.
                    unsafe {
                        let library = std::mem::ManuallyDrop::new(libloading::Library::new(file).ok()?);
                        Some(Self { $($function: *library.get(stringify!($function)).ok()?,)* })
                    }
                })
            }
        }
    };
}
pub(super) use functions;

#[cfg(test)]
mod tests {
    use super::files;

    #[test]
    fn no_file_of_a_later_version_is_tried() {
        assert_eq!(files("nvrtc", 12, "linux"), ["libnvrtc.so.12", "libnvrtc.so"]);
        assert_eq!(files("nvrtc", 13, "windows"), ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc.dll"]);
        assert_eq!(files("cublas", 12, "windows"), ["cublas64_12.dll", "cublas.dll"]);
    }
}

//! Keeps compiled kernels on disk between runs. A cache that is missing, damaged or read-only costs only time.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::{env, fs};

/// A file that holds a checksum and then a cubin or PTX, since the driver takes their length on trust.
pub(super) struct Entry(Option<PathBuf>);

impl Entry {
    pub(super) fn new(key: &[&str]) -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let shared = || {
            variable("XDG_CACHE_HOME").or(variable("LOCALAPPDATA")).or(env::home_dir().map(|home| home.join(".cache")))
        };
        let folder = variable("OPFORGE_CACHE_DIR").or_else(|| Some(shared()?.join("opforge")));
        Self(folder.map(|folder| folder.join(format!("{:016x}{:016x}.cubin", hash((0, key)), hash((1, key))))))
    }

    pub(super) fn read(&self) -> Option<Vec<u8>> {
        let bytes = fs::read(self.0.as_ref()?).ok()?;
        let (checksum, cubin) = bytes.split_first_chunk()?;
        (u64::from_le_bytes(*checksum) == hash(cubin)).then(|| cubin.to_vec())
    }

    /// A reader that meets a half-written file finds the checksum wrong, so writers need no lock.
    pub(super) fn write(&self, cubin: &[u8]) {
        if let Some(path) = &self.0 {
            let _ = path.parent().map(fs::create_dir_all);
            let _ = fs::write(path, [&hash(cubin).to_le_bytes(), cubin].concat());
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

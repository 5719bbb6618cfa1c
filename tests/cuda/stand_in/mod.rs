//! Finds the stand-in, for the tests of any package that run on it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The folder of its libraries. A bundle, which has no checkout, builds it first and names it.
pub static FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| env::var_os("OPFORGE_TEST_STAND_IN").map_or_else(build, Into::into));

fn build() -> PathBuf {
    let mut scripts =
        Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|root| root.join("tests/cuda/stand_in/build"));
    let script = scripts.find(|script| script.exists()).expect("the test runs in a checkout");
    let built = Command::new("bash").arg(script).arg(env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    assert!(built.status.success(), "the stand-in needs g++:\n{}", String::from_utf8_lossy(&built.stderr));
    String::from_utf8(built.stdout).unwrap().trim().into()
}

pub fn has_real_gpu() -> bool {
    env::var_os("OPFORGE_TEST_GPU").is_some()
}

/// Gives a program a GPU, real or not, and a folder for its kernels and the stand-in's log.
pub fn provide_gpu<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    if !has_real_gpu() {
        command.env("LD_LIBRARY_PATH", &*FOLDER).env("STAND_IN_LOG", folder.join("log"));
    }
    command.env("OPFORGE_CACHE_DIR", folder.join("cache"))
}

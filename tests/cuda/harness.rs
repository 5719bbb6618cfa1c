//! Runs each test in a process of its own, since libraries and the fault flag belong to the process.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use opforge::autograd::Backward;
use opforge::random::Stream;
use opforge::{DType, Device, Result, Tensor};

pub const GPU: Device = Device::Cuda(0);

pub static STAND_IN: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cuda/stand_in/build");
    let built = Command::new("bash").args([script, env!("CARGO_TARGET_TMPDIR")]).output().unwrap();
    assert!(built.status.success(), "the stand-in needs g++:\n{}", String::from_utf8_lossy(&built.stderr));
    String::from_utf8(built.stdout).unwrap().trim().into()
});

pub fn is_child() -> bool {
    env::var_os("OPFORGE_TEST_FOLDER").is_some()
}

/// A folder that lasts as long as the test.
pub fn folder() -> PathBuf {
    env::var_os("OPFORGE_TEST_FOLDER").unwrap().into()
}

/// Runs `body` with a GPU, real or not.
pub fn on_gpu(body: impl FnOnce() -> Result<()>) {
    if env::var_os("OPFORGE_TEST_GPU").is_some() { isolated(|_, _| {}, body) } else { on_stand_in(|_, _| {}, body) }
}

/// Runs `body` on the stand-in, in a process that `prepare` may change. It is given the test's folder.
pub fn on_stand_in(prepare: impl FnOnce(&mut Command, &Path), body: impl FnOnce() -> Result<()>) {
    let with_stand_in = |command: &mut Command, folder: &Path| {
        prepare(command.env("LD_LIBRARY_PATH", &*STAND_IN).env("STAND_IN_LOG", folder.join("waits")), folder);
    };
    isolated(with_stand_in, body);
}

fn isolated(prepare: impl FnOnce(&mut Command, &Path), body: impl FnOnce() -> Result<()>) {
    if is_child() {
        return body().unwrap();
    }
    let (folder, mut command) = (tempfile::tempdir().unwrap(), this_test());
    command.env("OPFORGE_TEST_FOLDER", folder.path()).env("OPFORGE_CACHE_DIR", folder.path().join("cache"));
    prepare(&mut command, folder.path());
    assert_passes(&mut command);
}

pub fn this_test() -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    command
}

pub fn assert_passes(test: &mut Command) {
    let output = test.output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && out.contains("1 passed"), "{}\n{out}\n{errors}", output.status);
}

/// How often the host has waited for the stand-in.
pub fn waits() -> u64 {
    fs::metadata(folder().join("waits")).map_or(0, |log| log.len())
}

pub fn random(shape: &[usize], dtype: DType) -> Tensor {
    Tensor::randn(shape, DType::F64).unwrap().cast(dtype).unwrap()
}

pub fn indices(limit: usize, shape: &[usize]) -> Tensor {
    Tensor::randint(0, limit, shape).unwrap()
}

pub fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.to_device(Device::Cpu).unwrap().cast(DType::F64).unwrap().to_vec().unwrap()
}

#[track_caller]
pub fn assert_close(found: &Tensor, expected: &Tensor) {
    assert_eq!(found.meta(), expected.meta());
    let tolerance = match expected.dtype() {
        DType::F64 => 1e-12,
        DType::F32 => 2e-5,
        DType::F16 => 2e-3,
        DType::BF16 => 2e-2,
        _ => 0.0,
    };
    let (found, expected) = (numbers(found), numbers(expected));
    let typical = expected.iter().filter(|it| it.is_finite()).map(|it| it.abs()).sum::<f64>() / expected.len() as f64;
    for (at, (&found, &expected)) in found.iter().zip(&expected).enumerate() {
        let close = expected.is_finite() && (found - expected).abs() <= tolerance * (expected.abs() + typical);
        assert!(close || found == expected || found.is_nan() && expected.is_nan(), "[{at}] is {found}, not {expected}");
    }
}

/// Asserts that a function's result, and the gradient of each float input, are the same on both devices.
#[track_caller]
pub fn compare<const N: usize>(inputs: [&Tensor; N], function: impl Fn([Tensor; N]) -> Result<Tensor>) {
    let results = |device: Device| -> Result<Vec<Tensor>> {
        let placed = inputs.map(|input| input.to_device(device).unwrap());
        let placed = placed.map(|it| if it.dtype().is_float() { it.requiring_grad().unwrap() } else { it });
        let out = function(placed.clone())?;
        assert_eq!(out.device(), device);
        let mut results = vec![out.clone()];
        if out.requires_grad() {
            // The seed is given up, so that gradients are written over it as they are in a real pass.
            let backward = Backward::new().seeded(&out, random(out.shape(), out.dtype()).to_device(device)?);
            results.extend(backward.gradients(placed.iter().filter(|it| it.requires_grad()))?.into_iter().flatten());
        }
        Ok(results)
    };
    let [found, expected] = [GPU, Device::Cpu].map(|device| Stream::new(1).scope(|| results(device)).unwrap());
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(&expected) {
        assert_close(found, expected);
    }
}

//! Runs each test in a process of its own, since libraries and the fault flag belong to the process.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use opforge::autograd::Backward;
use opforge::random::Stream;
use opforge::{DType, Device, ErrorKind, Result, Tensor};

use crate::stand_in::{has_real_gpu, provide_gpu};

pub const GPU: Device = Device::Cuda(0);

pub fn is_child() -> bool {
    env::var_os("OPFORGE_TEST_FOLDER").is_some()
}

/// A folder that lasts as long as the test.
pub fn folder() -> PathBuf {
    env::var_os("OPFORGE_TEST_FOLDER").unwrap().into()
}

/// Runs `body` with a GPU, real or not.
pub fn on_gpu(body: impl FnOnce() -> Result<()>) {
    isolated(|_, _| {}, body);
}

/// Runs `body` on the stand-in, in a process that `prepare` may change. It is given the test's folder.
pub fn on_stand_in(prepare: impl FnOnce(&mut Command, &Path), body: impl FnOnce() -> Result<()>) {
    if has_real_gpu() { eprintln!("skipped: it needs the stand-in") } else { isolated(prepare, body) }
}

fn isolated(prepare: impl FnOnce(&mut Command, &Path), body: impl FnOnce() -> Result<()>) {
    if is_child() {
        return body().unwrap();
    }
    let (folder, mut command) = (tempfile::tempdir().unwrap(), this_test());
    provide_gpu(&mut command, folder.path()).env("OPFORGE_TEST_FOLDER", folder.path());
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

/// The words after `kind`, in each line of the stand-in's log that starts with it.
pub fn logged(kind: &str) -> Vec<Vec<String>> {
    let log = fs::read_to_string(folder().join("log")).unwrap_or_default();
    let lines = log.lines().filter_map(|line| line.strip_prefix(kind));
    lines.map(|line| line.split_whitespace().map(String::from).collect()).collect()
}

/// How often the host has waited for the stand-in.
pub fn waits() -> usize {
    logged("wait").len()
}

/// How often kernels touch device memory.
pub struct Accesses {
    pub in_all: usize,
    pub by_one_thread: usize,
}

pub fn accesses<R>(body: impl FnOnce() -> Result<R>) -> Result<Accesses> {
    let before = logged("launch").len();
    body()?;
    let launches = logged("launch").split_off(before);
    let column = |at: usize| launches.iter().map(move |words| words[at].parse::<usize>().unwrap());
    Ok(Accesses { in_all: column(1).sum(), by_one_thread: column(2).max().unwrap() })
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, message: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(message), "{:?}: {error}", error.kind());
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

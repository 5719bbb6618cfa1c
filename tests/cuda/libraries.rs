//! Which NVRTC and cuBLAS are loaded for a card and its driver, and the error where none suits.

use std::path::Path;
use std::process::Command;
use std::{fs, os};

use opforge::DType::F32;
use opforge::{ErrorKind, Result, Tensor};

use crate::harness::{GPU, assert_fails, logged, on_stand_in};
use crate::stand_in;

struct Machine {
    card: u32,
    driver: u32,
    /// How the names of the stand-in's files that it lacks start.
    lacks: &'static str,
}

const USUAL: Machine = Machine { card: 80, driver: 13000, lacks: "nothing" };

impl Machine {
    fn run(&self, body: impl FnOnce() -> Result<()>) {
        let installed = Command::new("/sbin/ldconfig").arg("-p").output().unwrap().stdout;
        if String::from_utf8_lossy(&installed).contains(self.lacks) {
            return eprintln!("skipped: this machine has {}", self.lacks);
        }
        let prepare = |command: &mut Command, folder: &Path| {
            for file in fs::read_dir(&*stand_in::FOLDER).unwrap().flatten() {
                if !file.file_name().to_string_lossy().starts_with(self.lacks) {
                    os::unix::fs::symlink(file.path(), folder.join(file.file_name())).unwrap();
                }
            }
            command.env("LD_LIBRARY_PATH", folder);
            command.env("STAND_IN_CARD", self.card.to_string()).env("STAND_IN_DRIVER", self.driver.to_string());
        };
        on_stand_in(prepare, body);
    }

    fn assert_loads(&self, target: &str, nvrtc: &str) {
        self.run(|| {
            assert_eq!(product()?, [2.0, 2.0]);
            assert_eq!(logged("load")[0], [target, nvrtc]);
            Ok(())
        });
    }

    fn assert_refuses(&self, message: &str) {
        self.run(|| {
            assert_fails(product(), ErrorKind::Device, message);
            Ok(())
        });
    }
}

fn product() -> Result<Vec<f32>> {
    GPU.scope(|| Tensor::ones([2, 2], F32)?.matmul(Tensor::ones([2], F32)?)?.to_vec())
}

#[test]
fn the_latest_that_suits_is_taken() {
    USUAL.assert_loads("sm_80", "13");
}

#[test]
fn an_earlier_driver_gets_earlier_libraries() {
    Machine { driver: 12020, ..USUAL }.assert_loads("sm_80", "12");
}

#[test]
fn an_old_card_gets_an_nvrtc_that_knows_it() {
    Machine { card: 70, ..USUAL }.assert_loads("sm_70", "12");
}

#[test]
fn a_card_newer_than_nvrtc_gets_ptx() {
    Machine { card: 140, driver: 14000, ..USUAL }.assert_loads("compute_120", "13");
}

#[test]
fn a_card_that_no_nvrtc_knows_is_named() {
    let machine = Machine { card: 70, lacks: "libnvrtc.so.12", ..USUAL };
    machine.assert_refuses("the stand-in (sm_70): NVRTC 13.99 has no target below sm_75; put another");
}

#[test]
fn an_nvrtc_newer_than_the_driver_is_named() {
    let machine = Machine { driver: 12080, lacks: "libnvrtc.so.12", ..USUAL };
    machine.assert_refuses("NVRTC 13.99 is newer than the driver, which is of CUDA 12.8");
}

#[test]
fn a_cublas_newer_than_the_driver_is_passed_over() {
    let machine = Machine { driver: 12080, lacks: "libcublas.so.12", ..USUAL };
    machine.assert_refuses("there is no cuBLAS for a driver of CUDA 12.8");
}

#[test]
fn no_driver() {
    Machine { lacks: "libcuda.so", ..USUAL }.assert_refuses("there is no NVIDIA driver");
}

#[test]
fn no_nvrtc() {
    Machine { lacks: "libnvrtc.so", ..USUAL }.assert_refuses("there is no NVRTC");
}

#[test]
fn no_cublas() {
    Machine { lacks: "libcublas.so", ..USUAL }.assert_refuses("there is no cuBLAS");
}

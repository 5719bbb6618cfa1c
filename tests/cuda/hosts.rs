//! Tensors on a GPU that another framework lends and borrows, with streams of its own.

use std::fs;

use opforge::host::dlpark::versioned::Dlpack;
use opforge::host::{Call, ForeignStream, from_dlpack, on_stream, to_dlpack};
use opforge::{DType, Device, ErrorKind, Result, Tensor, ops};

use crate::harness::{GPU, assert_close, assert_fails, folder, on_gpu, on_stand_in, random, waits};

#[allow(unsafe_code)]
fn stream(handle: usize) -> ForeignStream {
    // SAFETY: the default stream always exists, and the stand-in takes any other number as a name.
    unsafe { ForeignStream::new(handle) }
}

#[allow(unsafe_code)]
fn lent(tensor: &Tensor) -> Result<Tensor> {
    let tensor: Dlpack = to_dlpack(tensor.clone())?;
    // SAFETY: it has come straight from a tensor, and those never change.
    unsafe { from_dlpack(tensor) }
}

/// What the stand-in does during `body`, without the details of loading and launching.
fn story(body: impl FnOnce() -> Result<()>) -> Result<Vec<String>> {
    let log = || fs::read_to_string(folder().join("log")).unwrap();
    let before = log().len();
    body()?;
    let brief = |line: &str| if line.starts_with("launch") { "launch".to_owned() } else { line.to_owned() };
    Ok(log()[before..].lines().filter(|line| !line.starts_with("load")).map(brief).collect())
}

#[test]
fn a_lent_view_gives_results_and_gradients_as_on_the_cpu() {
    on_gpu(|| {
        let (x, seed) = (random(&[6, 70], DType::F32), random(&[67, 6], DType::F32));
        let run = |device: Device| {
            let view = lent(&x.to_device(device)?.narrow(1, 3, 67)?.transpose(0, 1)?)?;
            let (call, _) = Call::forward(ops::OPS.get("silu")?, vec![(&view).into()], &[])?;
            Ok(call.gradient(&[0], &[0]).run(vec![view, lent(&seed.to_device(device)?)?])?.remove(0))
        };
        assert_close(&on_stream(GPU, stream(0), || run(GPU))?, &run(Device::Cpu)?);
        Ok(())
    });
}

#[test]
fn work_and_frees_are_ordered_with_the_hosts_stream_and_the_host_never_waits() {
    on_stand_in(
        |_, _| {},
        || {
            let (x, mut out) = (lent(&random(&[64], DType::F32).to_device(GPU)?)?, None::<Dlpack>);
            let call = || on_stream(GPU, stream(7), || to_dlpack(x.exp()?)).map(|result| out = Some(result));
            assert_eq!(story(call)?, ["order 7 ours", "launch", "order ours 7"]);
            let give_back = || {
                drop(out);
                Ok(())
            };
            assert_eq!(story(give_back)?, ["order 7 ours", "free", "order ours 7"]);
            Ok(())
        },
    );
}

#[test]
fn a_tensor_that_is_lent_on_no_stream_is_ready() {
    on_stand_in(
        |_, _| {},
        || {
            let (x, before) = (random(&[64], DType::F32).to_device(GPU)?, waits());
            lent(&x.exp()?)?;
            assert_eq!(waits(), before + 1);
            Ok(())
        },
    );
}

#[test]
fn a_bad_index_fails_the_call_that_has_it() {
    on_gpu(|| {
        let (x, index) = (random(&[4], DType::F32).to_device(GPU)?, Tensor::vector(&[9_i64])?.to_device(GPU)?);
        assert_fails(on_stream(GPU, stream(0), || x.gather(0, &index)), ErrorKind::Index, "9");
        assert_fails(on_stream(GPU, stream(0), || x.unsqueeze(0)?.cross_entropy(&index)), ErrorKind::Index, "9");
        on_stream(GPU, stream(0), || x.exp()).map(drop)
    });
}

#[test]
#[allow(unsafe_code)]
fn the_hosts_current_gpu_stays_current() {
    on_stand_in(
        |_, _| {},
        || {
            unsafe extern "C" {
                fn dlopen(name: *const std::ffi::c_char, flags: i32) -> usize;
                fn dlsym(library: usize, name: *const std::ffi::c_char) -> extern "C" fn(&mut usize) -> i32;
            }
            random(&[4], DType::F32).to_device(GPU)?;
            // SAFETY: the stand-in has this function, with this signature.
            let get = unsafe { dlsym(dlopen(c"libcuda.so".as_ptr(), 2), c"cuCtxGetCurrent".as_ptr()) };
            let (other, mut before, mut after) = (Device::Cuda(1), 0, 0);
            get(&mut before);
            let out: Dlpack = on_stream(other, stream(0), || to_dlpack(other.scope(|| ops::ones([4], DType::F32))?))?;
            drop(out);
            get(&mut after);
            assert!(before != 0 && after == before);
            Ok(())
        },
    );
}

//! Tensors that are lent in and out.
#![allow(unsafe_code)]

use std::sync::Arc;

use opforge::host::dlpark::ffi::{DLDataType, DLDevice, DLTensor};
use opforge::host::dlpark::{DlpackFlags, legacy, metadata::Dynamic, versioned::Dlpack};
use opforge::host::{from_dlpack, to_dlpack};
use opforge::optim::{Optimizer, Sgd};
use opforge::{DType, Device, ErrorKind, Param, Result, Tensor, ops};

fn described(
    data: &Arc<Vec<f32>>,
    shape: &[i64],
    strides: &[i64],
    change: impl FnOnce(&mut DLTensor),
) -> Result<Tensor> {
    let mut lent = Dynamic::new(shape, strides).initialize(data.clone()).unwrap();
    lent.set_data(data.as_ptr().cast_mut().cast()).set_dtype(DLDataType::F32).set_device(DLDevice::CPU);
    change(lent.tensor_mut());
    // SAFETY: it owns the vector, which never changes, and each test that describes more than that is refused.
    unsafe { from_dlpack(lent.finish()) }
}

fn counting(len: usize) -> Arc<Vec<f32>> {
    Arc::new((0..len).map(|at| at as f32).collect())
}

#[test]
fn a_strided_tensor_is_read_in_place_and_given_back_with_its_last_view() -> Result<()> {
    let data = counting(12);
    let tensor = described(&data, &[2, 3], &[1, 4], |it| it.byte_offset = 4)?;
    assert_eq!(tensor.strided_values::<f32>()?.as_ptr(), data[1..].as_ptr());
    assert_eq!(tensor.to_vec::<f32>()?, [1.0, 5.0, 9.0, 2.0, 6.0, 10.0]);
    let view = tensor.select(0, 1)?;
    drop(tensor);
    assert_eq!(Arc::strong_count(&data), 2);
    drop(view);
    assert_eq!(Arc::strong_count(&data), 1);
    Ok(())
}

#[test]
fn lent_memory_is_never_written() -> Result<()> {
    let data = counting(1000);
    let lent = || described(&data, &[1000], &[1], |_| {});
    ops::exp(lent()?)?;
    let param = Param::new(lent()?)?;
    for _ in 0..2 {
        opforge::autograd::Backward::new().seeded(&param.tensor(), lent()?).accumulate()?;
    }
    Optimizer::new(&param, Sgd::new(1.0))?.step()?;
    assert_eq!(param.tensor().to_vec::<f32>()?[3], -3.0);
    assert_eq!(data, counting(1000));
    Ok(())
}

#[test]
fn what_cannot_be_read_is_refused_and_given_back() {
    let data = counting(4);
    let refusals = [
        (described(&data, &[2], &[-1], |it| it.byte_offset = 4), ErrorKind::Argument, "backwards"),
        (described(&data, &[2], &[1], |it| it.byte_offset = 1), ErrorKind::Argument, "aligned"),
        (described(&data, &[2], &[1], |it| it.data = std::ptr::null_mut()), ErrorKind::Argument, "no memory"),
        (described(&data, &[9], &[i64::MAX], |_| {}), ErrorKind::Format, "overflow"),
        (described(&data, &[2], &[1], |it| it.dtype = DLDataType::C64), ErrorKind::DType, "64 bits"),
        (described(&data, &[2], &[1], |it| it.device = DLDevice::metal(0)), ErrorKind::Device, "neither"),
    ];
    for (result, kind, words) in refusals {
        let error = result.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
    assert_eq!(Arc::strong_count(&data), 1);
}

#[test]
fn every_dtype_and_shape_goes_out_and_comes_back() -> Result<()> {
    use DType::*;
    for dtype in [F64, F32, BF16, F16, I64, I32, I8, U8, Bool] {
        for shape in [&[][..], &[0, 3], &[5], &[2, 300]] {
            let tensor = ops::randint(0, 2, shape)?.cast(dtype)?;
            let lent: legacy::Dlpack = to_dlpack(tensor.clone())?;
            // SAFETY: it has come straight from a tensor, and those never change.
            let back = unsafe { from_dlpack(lent) }?;
            assert_eq!((back.meta(), back.cast(I64)?.to_vec::<i64>()?), (tensor.meta(), tensor.cast(I64)?.to_vec()?));
        }
    }
    Ok(())
}

#[test]
fn a_tensor_goes_out_with_no_copy_and_is_writable_only_if_unshared() -> Result<()> {
    let tensor = ops::ones([3, 4], DType::F32)?;
    let start = tensor.values::<f32>()?.as_ptr();
    let view: Dlpack = to_dlpack(tensor.narrow(1, 1, 2)?)?;
    assert_eq!(
        (view.validate().unwrap().data_ptr(), view.flags()),
        (start.wrapping_add(1).cast(), DlpackFlags::READ_ONLY)
    );
    drop(view);
    let whole: Dlpack = to_dlpack(tensor)?;
    assert_eq!((whole.validate().unwrap().data_ptr(), whole.flags()), (start.cast(), DlpackFlags::empty()));
    let hollow: Result<Dlpack> = to_dlpack(Device::Meta.scope(|| ops::ones([2], DType::F32))?);
    assert_eq!(hollow.err().unwrap().kind(), ErrorKind::Device);
    Ok(())
}

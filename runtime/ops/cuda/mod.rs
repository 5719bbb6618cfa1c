//! The CUDA bodies of the standard ops that are not formulas. Each file has its kernels beside it.

mod creation;
mod indexing;
mod linalg;
mod scans;
mod windows;

use crate::kernel::Context;
use crate::op::{Value, glue};
use crate::{Device, Result, Tensor, kernel};

/// A device as an `int` attribute.
fn number(device: Device) -> Value {
    Value::Int(if let Device::Cuda(ordinal) = device { ordinal.into() } else { -1 })
}

#[track_caller]
pub(crate) fn transfer_to(x: &Tensor, device: Device) -> Result<Tensor> {
    glue::call_for_one(&super::__opforge::transfer::OP, &mut [x.clone().into(), number(x.device()), number(device)])
}

#[kernel(in crate::ops)]
fn transfer(_: &Context, x: &Tensor, _source: i64, target: i64) -> Result<Tensor> {
    x.moved(u8::try_from(target).map_or(Device::Cpu, Device::Cuda))
}

//! Moving a tensor to another device, as an op that the graph records.

use crate::call::glue;
use crate::kernel::Context;
use crate::op::Value;
use crate::{Device, Result, Tensor, kernel};

impl Tensor {
    /// The same values on a device, copied only if they are elsewhere. The gradient flows back the other way.
    #[track_caller]
    pub fn to_device(&self, device: Device) -> Result<Self> {
        if self.device() == device {
            return Ok(self.clone());
        }
        glue::call_for_one(&super::__opforge::transfer::OP, &mut [self.into(), number(self.device()), number(device)])
    }
}

const META: i64 = -2;

/// A device as an `int` attribute.
fn number(device: Device) -> Value {
    Value::Int(match device {
        Device::Cuda(ordinal) => ordinal.into(),
        Device::Meta => META,
        _ => -1,
    })
}

#[kernel(in super)]
fn transfer(_: &Context, x: &Tensor, _source: i64, target: i64) -> Result<Tensor> {
    x.moved(if target == META { Device::Meta } else { u8::try_from(target).map_or(Device::Cpu, Device::Cuda) })
}

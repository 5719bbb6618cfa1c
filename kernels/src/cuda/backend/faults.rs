//! The flag in which kernels record the first bad index or divisor, for the host to find at its next wait.

use std::sync::Mutex;

use super::driver::Stream;
use super::lock;
use crate::{Error, Result};

/// `Flag` in the prelude: the op's number or 0, whether it was a division, the index and the size.
type Words = [u64; 4];

pub(super) struct Flag {
    address: u64,
    /// An op's number is its place here, from 1.
    ops: Mutex<Vec<&'static str>>,
    /// Held from reading the flag to clearing it, so that a fault is reported once.
    checking: Mutex<()>,
}

impl Flag {
    pub(super) fn new(stream: &Stream) -> Result<Self> {
        let address = stream.allocate(size_of::<Words>())?;
        stream.clear(address, size_of::<Words>())?;
        Ok(Self { address, ops: Mutex::default(), checking: Mutex::default() })
    }

    pub(super) fn parameter(&self, op: &'static str) -> [u64; 2] {
        let mut ops = lock(&self.ops);
        let place = ops.iter().position(|&known| known == op).unwrap_or_else(|| {
            ops.push(op);
            ops.len() - 1
        });
        [self.address, place as u64 + 1]
    }

    /// Reads the flag, in the same wait as another copy.
    pub(super) fn check(&self, stream: &Stream, copy: (u64, &mut [u8])) -> Result<()> {
        let (_alone, mut words) = (lock(&self.checking), Words::default());
        stream.download([copy, (self.address, bytemuck::cast_slice_mut(&mut words))])?;
        let [number @ (1..), division, index, size] = words else { return Ok(()) };
        stream.clear(self.address, size_of::<Words>())?;
        let cause = match division {
            0 => Error::IndexOutOfRange { index: index.cast_signed(), size: size as usize },
            _ => Error::DivisionByZero,
        };
        let op = lock(&self.ops).get(number as usize - 1).copied().unwrap_or("a kernel");
        Err(Error::Deferred { op, device: stream.device(), cause: Box::new(cause) })
    }
}

//! The flag in which kernels record the first bad index or divisor, for the host to find at its next wait.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::driver::Stream;
use super::lock;
use crate::{Error, Result};

/// `Flag` in the prelude: the culprit's number or 0, whether it was a division, the index and the size.
type Words = [u64; 4];

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Culprit {
    pub(super) op: &'static str,
    pub(super) axis: Option<&'static str>,
}

pub(super) struct Flag {
    address: u64,
    /// The number of each is its place here, from 1.
    culprits: Mutex<Vec<Culprit>>,
    /// Held from reading the flag to clearing it, so that a fault is reported once.
    checking: Mutex<()>,
    /// Whether a kernel has been given it since it was last read.
    is_armed: AtomicBool,
}

impl Flag {
    pub(super) fn new(stream: &Stream) -> Result<Self> {
        let address = stream.allocate(size_of::<Words>())?;
        stream.clear(address, size_of::<Words>())?;
        Ok(Self { address, culprits: Mutex::default(), checking: Mutex::default(), is_armed: false.into() })
    }

    pub(super) fn parameter(&self, culprit: Culprit) -> [u64; 2] {
        let mut culprits = lock(&self.culprits);
        let place = culprits.iter().position(|&known| known == culprit).unwrap_or_else(|| {
            culprits.push(culprit);
            culprits.len() - 1
        });
        self.is_armed.store(true, Relaxed);
        [self.address, place as u64 + 1]
    }

    pub(super) fn may_be_raised(&self) -> bool {
        self.is_armed.load(Relaxed)
    }

    /// Reads the flag, in the same wait as another copy.
    pub(super) fn check(&self, stream: &Stream, copy: (u64, &mut [u8])) -> Result<()> {
        let (_alone, mut words) = (lock(&self.checking), Words::default());
        self.is_armed.store(false, Relaxed);
        stream.download([copy, (self.address, bytemuck::cast_slice_mut(&mut words))])?;
        let [number @ (1..), division, index, size] = words else { return Ok(()) };
        stream.clear(self.address, size_of::<Words>())?;
        let unknown = Culprit { op: "a kernel", axis: None };
        let Culprit { op, axis } = lock(&self.culprits).get(number as usize - 1).copied().unwrap_or(unknown);
        let (index, size) = (index.cast_signed(), size as usize);
        let cause = match (division, axis) {
            (0, Some(axis)) => Error::PositionOutOfRange { axis, position: index, size },
            (0, None) => Error::IndexOutOfRange { index, size },
            _ => Error::DivisionByZero,
        };
        Err(Error::Deferred { op, device: stream.device(), cause: Box::new(cause) })
    }
}

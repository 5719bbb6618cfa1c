//! Where a buffer lies, and where new ones go.

use std::cell::Cell;
use std::fmt;

use crate::ParseNameError;

/// The processor whose memory holds a tensor, and which runs the ops on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The host.
    #[default]
    Cpu,
    /// The NVIDIA GPU with this ordinal. Using it takes the feature `cuda`.
    Cuda(u8),
    /// No memory at all. An op here checks its arguments and gives the shapes of its results, but computes nothing.
    Meta,
}

thread_local! {
    static CURRENT: Cell<Device> = const { Cell::new(Device::Cpu) };
}

impl Device {
    /// Where this thread puts the tensors that it makes from nothing: the CPU, outside any [`Device::scope`].
    #[inline]
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// Runs `body` with this as the thread's current device, so that new tensors and parameters are made on it.
    pub fn scope<R>(self, body: impl FnOnce() -> R) -> R {
        crate::scoped::with(&CURRENT, self, body)
    }
}

/// As `cpu`, `cuda:0` or `meta`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
            Self::Meta => f.write_str("meta"),
        }
    }
}

/// Reads `cpu`, `cuda`, `cuda:N` or `meta`.
impl std::str::FromStr for Device {
    type Err = ParseNameError;

    fn from_str(name: &str) -> Result<Self, ParseNameError> {
        match name {
            "cpu" => Ok(Self::Cpu),
            "meta" => Ok(Self::Meta),
            "cuda" => Ok(Self::Cuda(0)),
            _ if let Some(Ok(ordinal)) = name.strip_prefix("cuda:").map(str::parse) => Ok(Self::Cuda(ordinal)),
            _ => Err(ParseNameError(format!("`{name}` is not a device: expected cpu, cuda or cuda:N"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip() {
        for device in [Device::Cpu, Device::Cuda(0), Device::Cuda(7), Device::Meta] {
            assert_eq!(device.to_string().parse(), Ok(device));
        }
        assert!(["gpu", "cuda:", "cuda:-1", "cuda:256"].iter().all(|name| name.parse::<Device>().is_err()));
    }
}

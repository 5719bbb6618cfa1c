//! A limit on activation memory, in bytes.

use std::sync::Arc;

use opforge_kernels::memory::with_limit;

use super::evictor::Evictor;
use super::log::{self, Policy};
use crate::{Error, ErrorKind, Result};

/// The most activation bytes that a forward and backward pass may have alive at once.
///
/// No blocks need marking. When an allocation would pass the limit, the runtime drops the saved tensors that are
/// cheapest to make again, so the limit holds on the first step too, and when shapes change. It covers all that the
/// scope allocates: activations, replays, scratch and gradients in flight. It leaves out parameters, their summed
/// gradients and optimizer state.
///
/// Where nothing is left to drop, the op fails with [`ErrorKind::Budget`] and [`Error::needed_bytes`].
///
/// ```
/// use opforge::{DType, Tensor, memory::Ledger, recompute::Budget};
///
/// let x = Tensor::ones([256], DType::F32)?.requiring_grad()?;
/// let (budget, ledger) = ("8KiB".parse::<Budget>()?, Ledger::new());
/// ledger.scope(|| budget.scope(|| (0..20).try_fold(x.clone(), |h, _| h.sin())?.sum()?.backward()))?;
/// assert!(ledger.peak_activation_bytes() <= 8192);
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Budget {
    bytes: usize,
}

impl Budget {
    /// A budget of this many bytes.
    pub const fn new(bytes: usize) -> Self {
        Self { bytes }
    }

    /// The limit.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Runs `body` once, within the budget. It should hold both the forward and the backward pass.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        self.enforce(&Arc::new(Evictor::new(self.bytes)), body)
    }

    /// Runs `body` once, keeping nothing that it could replay, and returns the budget that this took with the result.
    ///
    /// That budget works for the same ops on the same shapes, and so does every larger one. The run is as slow as one
    /// can be: each tensor that backward reads is replayed from the inputs.
    ///
    /// ```
    /// use opforge::{DType, Tensor, recompute::Budget};
    ///
    /// let x = Tensor::ones([256], DType::F32)?.requiring_grad()?;
    /// let step = || (0..20).try_fold(x.clone(), |h, _| h.sin())?.sum()?.backward();
    /// let (budget, ()) = Budget::sufficient_for(step)?;
    /// assert!(budget.bytes() <= 5 * 1024);
    /// budget.scope(step)?;
    /// # Ok::<(), opforge::Error>(())
    /// ```
    pub fn sufficient_for<R>(body: impl FnOnce() -> Result<R>) -> Result<(Self, R)> {
        let evictor = Arc::new(Evictor::measuring());
        let result = Self::new(0).enforce(&evictor, body)?;
        Ok((Self::new(evictor.measured_bytes()), result))
    }

    fn enforce<R>(self, evictor: &Arc<Evictor>, body: impl FnOnce() -> R) -> R {
        with_limit(self.bytes, evictor.clone(), || log::region(Policy::Budget(evictor.clone()), body))
    }
}

/// Reads a size such as `64MiB`, `1.5 GB` or `4096`.
impl std::str::FromStr for Budget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const UNITS: [(&str, u64); 10] = [
            ("", 1),
            ("b", 1),
            ("kib", 1 << 10),
            ("mib", 1 << 20),
            ("gib", 1 << 30),
            ("tib", 1 << 40),
            ("kb", 1_000),
            ("mb", 1_000_000),
            ("gb", 1_000_000_000),
            ("tb", 1_000_000_000_000),
        ];
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()));
        match (number.trim().parse::<f64>(), unit) {
            (Ok(number), Some(&(_, unit))) if number >= 0.0 => Ok(Self::new((number * unit as f64) as usize)),
            _ => Err(Error::new(
                ErrorKind::Argument,
                format_args!("`{text}` is not a size; write one like 64MiB or 2GB"),
            )),
        }
    }
}

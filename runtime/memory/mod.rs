//! Exact counts of the memory that tensors hold.

mod report;

use opforge_kernels::memory::Account;
pub use opforge_kernels::memory::release_cached_memory;

pub use report::{Holding, Report};

use crate::Tensor;

/// Counts the bytes of the buffers that were allocated in its scope and are still alive.
///
/// Counts are elements times element size. They leave out the fixed scratch of each thread, and freed buffers that wait
/// to be reused.
///
/// ```
/// use opforge::{DType, Tensor, memory::Ledger};
///
/// let ledger = Ledger::new();
/// let x = ledger.scope(|| Tensor::zeros([10], DType::F32))?;
/// assert_eq!(ledger.activation_bytes(), 40);
/// drop(x);
/// assert_eq!((ledger.activation_bytes(), ledger.peak_activation_bytes()), (0, 40));
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Ledger(pub(crate) opforge_kernels::memory::Ledger);

impl Ledger {
    /// An empty ledger. Its bytes also count in the one that is current now.
    pub fn new() -> Self {
        Self(Self::current().0.child())
    }

    /// The innermost ledger in scope, or else the thread's own.
    pub fn current() -> Self {
        Self(opforge_kernels::memory::Ledger::current())
    }

    /// Runs `body`, charging the buffers that this thread allocates meanwhile to this ledger.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        self.0.scope(body)
    }

    /// The bytes of inputs, activations, scratch and gradients in flight.
    pub fn activation_bytes(&self) -> usize {
        self.0.live(Account::Activations)
    }

    /// The bytes of parameters, their gradients and optimizer state.
    pub fn state_bytes(&self) -> usize {
        self.0.live(Account::State)
    }

    /// The bytes of both kinds that lie on one device. The other counts cover all devices together.
    pub fn bytes_on(&self, device: crate::Device) -> usize {
        self.0.live_on(device)
    }

    /// The most activation bytes that were alive at once.
    pub fn peak_activation_bytes(&self) -> usize {
        self.0.peak()
    }

    /// Starts the peak again from what is alive now.
    pub fn reset_peak(&self) {
        self.0.reset_peak();
    }
}

impl Default for Ledger {
    fn default() -> Self {
        Self::new()
    }
}

/// The activation bytes that the graph behind these tensors keeps for backward. A [`Report`] has the details.
pub fn retained_bytes<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> usize {
    Report::of(tensors).total_bytes()
}

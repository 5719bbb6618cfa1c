//! Exact counts of live bytes, by scope.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::Device;

/// What a buffer's bytes count as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Account {
    /// Inputs, activations, scratch and gradients in flight.
    Activations,
    /// Parameters, their gradients and optimizer state.
    State,
}

/// Counts the bytes of the buffers that were allocated in its scope and are still alive.
#[derive(Clone, Debug, Default)]
pub struct Ledger(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    parent: Option<Ledger>,
    live: [AtomicUsize; 2],
    peak: AtomicUsize,
    /// How much of `live` is on each GPU.
    on_gpus: Mutex<HashMap<Device, usize>>,
}

impl Counts {
    fn on_gpus(&self) -> MutexGuard<'_, HashMap<Device, usize>> {
        self.on_gpus.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

thread_local! {
    static CURRENT: RefCell<Ledger> = RefCell::default();
}

impl Ledger {
    /// The ledger to which this thread's new buffers are charged.
    pub fn current() -> Self {
        CURRENT.try_with(|current| current.borrow().clone()).unwrap_or_default()
    }

    /// An empty ledger whose bytes count in this one too.
    pub fn child(&self) -> Self {
        Self(Arc::new(Counts { parent: Some(self.clone()), ..Counts::default() }))
    }

    /// Runs `body` with this ledger as the thread's current one.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        crate::scoped::with(&CURRENT, self.clone(), body)
    }

    /// The bytes alive now.
    pub fn live(&self, account: Account) -> usize {
        self.0.live[account as usize].load(Relaxed)
    }

    /// The bytes alive now on one device, in both accounts.
    pub fn live_on(&self, device: Device) -> usize {
        let (gpus, all) = (self.0.on_gpus(), self.live(Account::Activations) + self.live(Account::State));
        if device == Device::Cpu {
            all.saturating_sub(gpus.values().sum())
        } else {
            gpus.get(&device).copied().unwrap_or(0)
        }
    }

    /// The most activation bytes that were alive at once.
    pub fn peak(&self) -> usize {
        self.0.peak.load(Relaxed)
    }

    /// Forgets the peak so far.
    pub fn reset_peak(&self) {
        self.0.peak.store(self.live(Account::Activations), Relaxed);
    }

    pub(super) fn is_current(&self) -> bool {
        CURRENT.try_with(|current| Arc::ptr_eq(&current.borrow().0, &self.0)).unwrap_or(false)
    }

    fn with_ancestors(&self) -> impl Iterator<Item = &Counts> {
        std::iter::successors(Some(&*self.0), |counts| counts.parent.as_ref().map(|parent| &*parent.0))
    }
}

/// Bytes that count in a ledger until this is dropped.
#[derive(Debug)]
pub(super) struct Charge {
    pub(super) ledger: Ledger,
    pub(super) account: Account,
    device: Device,
    bytes: usize,
}

impl Charge {
    pub(super) fn new(ledger: Ledger, account: Account, device: Device, bytes: usize) -> Self {
        for counts in ledger.with_ancestors() {
            let live = counts.live[account as usize].fetch_add(bytes, Relaxed) + bytes;
            if account == Account::Activations && live > counts.peak.load(Relaxed) {
                counts.peak.fetch_max(live, Relaxed);
            }
            if device != Device::Cpu {
                *counts.on_gpus().entry(device).or_default() += bytes;
            }
        }
        Self { ledger, account, device, bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        for counts in self.ledger.with_ancestors() {
            counts.live[self.account as usize].fetch_sub(self.bytes, Relaxed);
            if self.device != Device::Cpu {
                *counts.on_gpus().entry(self.device).or_default() -= self.bytes;
            }
        }
    }
}

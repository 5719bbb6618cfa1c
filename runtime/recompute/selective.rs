//! Keeping what is costly to make again.

use std::sync::Arc;

use opforge_kernels::memory::{Account, Buffer};
use smallvec::{SmallVec, smallvec};

use super::holder::{Call, Logged};
use super::log::{self, Policy, with_log};

/// A longer history than this is not searched, which keeps the cost of logging linear.
const MAX_CALLS_SEARCHED: usize = 32;

/// A policy that recomputes only what is cheap.
///
/// A tensor that a gradient reads is kept if making it again would take a costly call, or would keep at least as many
/// bytes alive. So it never holds more than running without recompute would.
///
/// ```
/// use opforge::{DType, Tensor, recompute::Selective};
///
/// let x = Tensor::ones([100], DType::F32)?.requiring_grad()?;
/// let policy = Selective::costly_if(|call| call.op() == "exp");
/// policy.scope(|| x.exp()?.sin()?.tanh()?.sum())?.backward()?;
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone)]
pub struct Selective {
    is_costly: Arc<dyn Fn(&CallCost) -> bool + Send + Sync>,
}

/// What a [`Selective`] policy is told about a call.
#[derive(Clone, Copy, Debug)]
pub struct CallCost {
    op: &'static str,
    flops: f64,
    output_bytes: usize,
}

impl CallCost {
    /// The op. For one that is an `invoke`, the policy sees the ops that it calls.
    pub fn op(&self) -> &'static str {
        self.op
    }

    /// What the op's `cost` in YAML comes to, or zero if it has none.
    pub fn flops(&self) -> f64 {
        self.flops
    }

    /// The bytes of its results.
    pub fn output_bytes(&self) -> usize {
        self.output_bytes
    }
}

impl Selective {
    /// Takes as costly the ops that declare a `cost`, such as matrix products, convolutions and attention.
    pub fn new() -> Self {
        Self::costly_if(|call| call.flops() > 0.0)
    }

    /// Takes as costly the calls for which the predicate holds.
    pub fn costly_if(predicate: impl Fn(&CallCost) -> bool + Send + Sync + 'static) -> Self {
        Self { is_costly: Arc::new(predicate) }
    }

    /// Runs `body` once, as a region with this policy.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        log::region(Policy::Selective(self.clone()), body)
    }

    fn judges_costly(&self, call: &Call) -> bool {
        let output_bytes = call.holders.iter().map(|holder| holder.bytes).sum();
        (self.is_costly)(&CallCost { op: call.record.op.name, flops: call.flops, output_bytes })
    }
}

impl Default for Selective {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Selective {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Selective").finish_non_exhaustive()
    }
}

/// Whether keeping a buffer for good beats keeping the means to make it again. Without a policy, as under a budget,
/// only a saving of bytes counts, since a pinned buffer can never be evicted.
pub(super) fn is_worth_pinning(logged: &Logged, policy: Option<&Selective>) -> bool {
    if logged.holder().state().claims > 0 {
        return false;
    }
    let mut calls: SmallVec<[&Call; 8]> = smallvec![&*logged.call];
    let mut new_pins = SmallVec::<[&Arc<Buffer>; 4]>::new();
    let mut searched = 0;
    while let Some(&call) = calls.get(searched) {
        if searched == MAX_CALLS_SEARCHED || policy.is_some_and(|policy| policy.judges_costly(call)) {
            return policy.is_some();
        }
        searched += 1;
        for input in &call.inputs {
            match input.source.origin() {
                Ok(from)
                    if from.holder().state().claims > 0 || calls.iter().any(|seen| seen.order == from.call.order) => {}
                Ok(from) => calls.push(&from.call),
                Err(buffer) if new_pins.iter().any(|seen| Arc::ptr_eq(seen, buffer)) => {}
                Err(buffer) if with_log(|log| log.is_pinned(buffer)) == Some(true) => {}
                Err(buffer) => new_pins.extend((buffer.account() == Some(Account::Activations)).then_some(buffer)),
            }
        }
    }
    let (pinned_bytes, own_bytes) = (new_pins.iter().map(|buffer| buffer.len()).sum::<usize>(), logged.holder().bytes);
    if pinned_bytes > own_bytes || policy.is_some() && pinned_bytes == own_bytes {
        return true;
    }
    with_log(|log| new_pins.iter().for_each(|buffer| log.note_pinned(buffer)));
    false
}

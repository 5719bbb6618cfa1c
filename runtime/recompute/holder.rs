//! A logged call, and the holder through which each of its results is kept, dropped and found again.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use opforge_kernels::memory::Buffer;
use smallvec::SmallVec;

use super::evictor::{Evictor, Segment};
use crate::op::{Arrangement, Record};

/// All that it takes to run an op again.
pub(crate) struct Call {
    /// Greater than that of every call whose result it reads.
    pub(crate) order: u64,
    /// The innermost region in which it ran.
    pub(super) region: u64,
    pub(crate) record: Arc<Record>,
    pub(crate) inputs: SmallVec<[Operand; 1]>,
    pub(super) holders: SmallVec<[Holder; 1]>,
    /// Zero for an op that declares no cost.
    pub(super) flops: f64,
    pub(super) evictor: Weak<Evictor>,
}

pub(crate) struct Operand {
    pub(crate) arg: u8,
    pub(super) item: u32,
    pub(super) arrangement: Arrangement,
    pub(crate) source: Source,
}

pub(crate) enum Source {
    /// A buffer that is kept for good, or that a nested region keeps as it would be kept for a gradient.
    Held(Hold),
    /// A buffer that need not exist until this call is replayed.
    Logged(Logged),
}

/// How a node, or a nested region, makes sure of a buffer.
pub(crate) enum Hold {
    Pinned(Arc<Buffer>),
    Claimed(Claim),
}

/// One buffer, which all its views share.
pub(super) struct Holder {
    pub(super) bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// Finds the buffer for as long as anyone has it.
    pub(super) live: Weak<Buffer>,
    pub(super) held: Option<Arc<Buffer>>,
    pub(super) claims: u32,
    /// Held until memory runs short, and not only between a replay and its use.
    pub(super) budgeted: bool,
    /// An input of a nested region.
    pub(super) boundary: bool,
    pub(super) replays: u16,
    /// The backward pass that last replayed it.
    pub(super) replayed_in: u32,
    /// Whether the evictor has it among its candidates.
    pub(super) queued: bool,
    /// The replay that is due to make it, once it or a value made from it has been evicted.
    pub(super) segment: Option<Segment>,
    /// The replays that are due to start from it.
    pub(super) dependents: SmallVec<[Segment; 1]>,
}

/// One result of a logged call.
#[derive(Clone)]
pub(crate) struct Logged {
    pub(crate) call: Arc<Call>,
    pub(super) output: usize,
}

/// The order of a call, and the place of one of its results.
pub(super) type ResultId = (u64, usize);

/// A promise that a logged buffer will be wanted. Its holder lets go of it when the last of these is dropped.
pub(crate) struct Claim {
    pub(crate) logged: Logged,
    /// The oldest claim is the one that backward reaches last.
    pub(super) is_oldest: bool,
}

impl Holder {
    pub(super) fn new(buffer: &Arc<Buffer>) -> Self {
        Self { bytes: buffer.len(), state: Mutex::new(State { live: Arc::downgrade(buffer), ..State::default() }) }
    }

    /// Even a weak reference keeps the bookkeeping of a buffer that is gone.
    pub(super) fn forget_if_gone(&self) {
        let live = &mut self.state().live;
        if live.strong_count() == 0 {
            *live = Weak::new();
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Call {
    /// The results of earlier calls that it reads, once for each time.
    pub(super) fn logged_inputs(&self) -> impl Iterator<Item = &Logged> {
        self.inputs.iter().filter_map(|input| input.source.origin().ok())
    }

    /// The buffers that its holders hold now.
    pub(crate) fn held(&self) -> impl Iterator<Item = Arc<Buffer>> {
        self.holders.iter().filter_map(|holder| holder.state().held.clone())
    }
}

impl Logged {
    pub(super) fn holder(&self) -> &Holder {
        &self.call.holders[self.output]
    }

    pub(super) fn id(&self) -> ResultId {
        (self.call.order, self.output)
    }

    /// The buffer, if it exists now.
    pub(super) fn find(&self) -> Option<Arc<Buffer>> {
        self.holder().state().live.upgrade()
    }

    /// Keeps the buffer in its holder, from where a budget may evict it.
    pub(super) fn keep(&self, buffer: &Arc<Buffer>) {
        self.holder().state().held = Some(buffer.clone());
        if let Some(evictor) = self.call.evictor.upgrade() {
            evictor.offer(self);
        }
    }

    pub(super) fn claim(self) -> Claim {
        let mut state = self.holder().state();
        state.claims += 1;
        let is_oldest = state.claims == 1;
        drop(state);
        Claim { logged: self, is_oldest }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut state = self.logged.holder().state();
        state.claims -= 1;
        if state.claims == 0 {
            state.held = None;
        }
    }
}

impl Hold {
    /// The buffer, if this keeps it alive now.
    pub(crate) fn held(&self) -> Option<Arc<Buffer>> {
        match self {
            Self::Pinned(buffer) => Some(buffer.clone()),
            Self::Claimed(claim) => claim.logged.holder().state().held.clone(),
        }
    }
}

impl Source {
    /// The call that made the buffer, or else the buffer.
    pub(crate) fn origin(&self) -> Result<&Logged, &Arc<Buffer>> {
        match self {
            Self::Logged(logged) | Self::Held(Hold::Claimed(Claim { logged, .. })) => Ok(logged),
            Self::Held(Hold::Pinned(buffer)) => Err(buffer),
        }
    }
}

/// Unlinks the log in a loop, since recursion would overflow the stack on a long chain.
impl Drop for Call {
    fn drop(&mut self) {
        let mut inputs = std::mem::take(&mut self.inputs);
        while let Some(input) = inputs.pop() {
            let call = input.source.origin().ok().map(|logged| logged.call.clone());
            drop(input);
            if let Some(mut call) = call.and_then(Arc::into_inner) {
                inputs.append(&mut call.inputs);
            }
        }
    }
}

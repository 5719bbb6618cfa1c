//! The log that a thread keeps while it is inside a region: which call made each buffer.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use opforge_kernels::memory::Buffer;
use smallvec::SmallVec;

use super::Selective;
use super::evictor::Evictor;
use super::holder::{Call, Hold, Holder, Logged, Operand, Source};
use crate::autograd::is_grad_enabled;
use crate::op::{Arrangement, Record, Results, Value, flops};
use crate::{Result, Tensor};

#[derive(Clone)]
pub(super) enum Policy {
    Full,
    Selective(Selective),
    Budget(Arc<Evictor>),
}

struct Region {
    /// Less than the order of every call made in it.
    start: u64,
    policy: Policy,
}

/// Nested regions share one log. It ends with the outermost, and what nodes have claimed lives on without it.
#[derive(Default)]
pub(super) struct Log {
    /// Outermost first.
    regions: Vec<Region>,
    /// By address, which the weak reference keeps from being reused.
    buffers: HashMap<usize, (Weak<Buffer>, Known)>,
    size_after_pruning: usize,
    /// Set while a kernel or a backward pass runs, whose calls are not logged.
    suspended: bool,
}

enum Known {
    Made(Logged),
    /// Kept for good already, so that another pin on it costs nothing.
    Pinned,
}

thread_local! {
    static LOG: RefCell<Option<Box<Log>>> = const { RefCell::new(None) };
}

fn next_order() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

pub(super) fn with_log<R>(use_log: impl FnOnce(&mut Log) -> R) -> Option<R> {
    LOG.with_borrow_mut(|log| log.as_deref_mut().filter(|log| !log.suspended).map(use_log))
}

/// Lets go of the inputs that are kept only for results that are gone, and says whether there were such results.
pub(super) fn prune() -> bool {
    LOG.with_borrow_mut(|log| log.as_deref_mut().is_some_and(Log::prune))
}

/// For when memory has run out: lets go of all inputs that only the log keeps alive, and says whether it had any.
pub(super) fn forget() -> bool {
    LOG.with_borrow_mut(|log| log.as_deref_mut().is_some_and(Log::forget))
}

/// Runs `body` as a region, which ends even if it panics.
pub(super) fn region<R>(policy: Policy, body: impl FnOnce() -> R) -> R {
    struct End;
    impl Drop for End {
        fn drop(&mut self) {
            LOG.with_borrow_mut(|log| {
                log.take_if(|log| {
                    log.regions.pop();
                    log.regions.is_empty()
                })
            });
        }
    }
    if !is_grad_enabled() {
        return body();
    }
    LOG.with_borrow_mut(|log| log.get_or_insert_default().regions.push(Region { start: next_order(), policy }));
    let _end = End;
    body()
}

/// Runs `body` as if outside any region.
pub(crate) fn suspended<R>(body: impl FnOnce() -> R) -> R {
    struct Resume;
    impl Drop for Resume {
        fn drop(&mut self) {
            LOG.with_borrow_mut(|log| log.iter_mut().for_each(|log| log.suspended = false));
        }
    }
    let _resume = with_log(|log| log.suspended = true).map(|()| Resume);
    body()
}

/// Makes sure of a buffer for backward, in the way that the policy in force asks.
pub(crate) fn hold(buffer: &Arc<Buffer>) -> Hold {
    let decided = with_log(|log| log.made(buffer).ok_or_else(|| log.note_pinned(buffer)));
    match decided {
        Some(Ok((logged, depth))) => claim_or_pin(buffer, logged, depth),
        _ => Hold::Pinned(buffer.clone()),
    }
}

/// `depth` is that of the region whose policy decides. The log is not borrowed while a user's predicate runs.
fn claim_or_pin(buffer: &Arc<Buffer>, logged: Logged, depth: usize) -> Hold {
    let policy = with_log(|log| log.regions[depth].policy.clone()).unwrap_or(Policy::Full);
    let pins = match &policy {
        Policy::Full => false,
        Policy::Selective(selective) => super::selective::is_worth_pinning(&logged, Some(selective)),
        Policy::Budget(_) => super::selective::is_worth_pinning(&logged, None),
    };
    if pins {
        with_log(|log| log.note_pinned(buffer));
        return Hold::Pinned(buffer.clone());
    }
    if let Policy::Budget(_) = policy {
        logged.holder().state().budgeted = true;
        logged.keep(buffer);
    }
    Hold::Claimed(logged.claim())
}

impl Log {
    /// The call that made a buffer, and the depth of the innermost region that is still open around that call.
    fn made(&self, buffer: &Arc<Buffer>) -> Option<(Logged, usize)> {
        let (_, Known::Made(logged)) = self.buffers.get(&Arc::as_ptr(buffer).addr())? else { return None };
        let depth = self.regions.partition_point(|region| region.start < logged.call.order).checked_sub(1)?;
        Some((logged.clone(), depth))
    }

    fn note(&mut self, buffer: &Arc<Buffer>, known: Known) {
        if self.buffers.len() > 2 * self.size_after_pruning + 64 {
            self.prune();
        }
        self.buffers.insert(Arc::as_ptr(buffer).addr(), (Arc::downgrade(buffer), known));
    }

    pub(super) fn note_made(&mut self, buffer: &Arc<Buffer>, logged: Logged) {
        self.note(buffer, Known::Made(logged));
    }

    pub(super) fn note_pinned(&mut self, buffer: &Arc<Buffer>) {
        self.note(buffer, Known::Pinned);
    }

    pub(super) fn is_pinned(&self, buffer: &Arc<Buffer>) -> bool {
        matches!(self.buffers.get(&Arc::as_ptr(buffer).addr()), Some((_, Known::Pinned)))
    }

    /// Forgets the buffers that are gone, and with them the calls and pins that only they needed.
    fn prune(&mut self) -> bool {
        let before = self.buffers.len();
        for (_, (_, known)) in self.buffers.extract_if(|_, (buffer, _)| buffer.strong_count() == 0) {
            if let Known::Made(logged) = known {
                logged.holder().forget_if_gone();
            }
        }
        self.size_after_pruning = self.buffers.len();
        self.buffers.len() < before
    }

    /// Treats everything made so far as coming from outside, so that backward can free it call by call.
    pub(super) fn forget(&mut self) -> bool {
        self.size_after_pruning = 0;
        self.buffers.drain().count() > 0
    }
}

/// A call that is about to run inside a region. It is made beforehand, since the op may consume its inputs.
pub(crate) struct Entry(Call);

impl Entry {
    pub(crate) fn new(args: &[Value], record: impl FnOnce() -> Arc<Record>) -> Option<Self> {
        let (innermost, region, evictor) = with_log(|log| {
            let evictor = log.regions.iter().rev().find_map(|region| match &region.policy {
                Policy::Budget(evictor) => Some(Arc::downgrade(evictor)),
                _ => None,
            });
            (log.regions.len() - 1, log.regions[log.regions.len() - 1].start, evictor.unwrap_or_default())
        })?;
        let mut inputs = SmallVec::new();
        for (arg, value) in args.iter().enumerate() {
            let tensors = value.items().iter().enumerate().filter_map(|(item, value)| Some((item, value.tensor()?)));
            for (item, tensor) in tensors.filter(|(_, tensor)| !tensor.view().is_number) {
                let buffer = tensor.buffer();
                let source = match with_log(|log| log.made(buffer)).flatten() {
                    None => Source::Held(Hold::Pinned(buffer.clone())),
                    Some((logged, depth)) if depth == innermost => Source::Logged(logged),
                    Some((logged, depth)) => {
                        logged.holder().state().boundary = true;
                        Source::Held(claim_or_pin(buffer, logged, depth))
                    }
                };
                inputs.push(Operand {
                    arg: arg as u8,
                    item: item as u32,
                    arrangement: Arrangement::of(tensor),
                    source,
                });
            }
        }
        inputs.shrink_to_fit();
        let (order, record) = (next_order(), record());
        Some(Self(Call { order, region, record, inputs, holders: SmallVec::new(), flops: 0.0, evictor }))
    }

    /// Logs the results that are new buffers. A view is only another way to read a buffer that is known already.
    pub(crate) fn finish(self, args: &[Value], results: &Results) -> Result<()> {
        let (Self(mut call), outputs) = (self, &results.tensors);
        let inputs = || args.iter().flat_map(Value::items).filter_map(Value::tensor);
        let is_new = |output: &Tensor| !inputs().any(|input| input.shares_buffer_with(output));
        if !outputs.iter().any(is_new) {
            return Ok(());
        }
        call.flops = flops(&call.record, results)?;
        call.holders = outputs.iter().map(|output| Holder::new(output.buffer())).collect();
        let call = Arc::new(call);
        with_log(|log| {
            for (output, tensor) in outputs.iter().enumerate().filter(|(_, tensor)| is_new(tensor)) {
                log.note_made(tensor.buffer(), Logged { call: call.clone(), output });
            }
        });
        Ok(())
    }
}

//! Chooses which saved tensor to drop when a budget is reached.
//!
//! The choice is greedy, as in Dynamic Tensor Rematerialization, but by marginal cost. Evicted neighbours form a segment
//! that backward replays once, so a tensor is charged only for the calls that its eviction adds to the replay. That is
//! weighed by the bytes it frees, and by the size of the segment that results, which must fit when its turn comes.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use opforge_kernels::memory::Reclaim;
use smallvec::{SmallVec, smallvec};

use super::holder::{Call, Logged};
use super::log;
use crate::op::Value;
use crate::trace;

/// Costs are in bytes moved. These convert arithmetic, and the fixed cost of a call, to that.
const FLOPS_PER_BYTE: f64 = 8.0;
const CALL_OVERHEAD: f64 = 8192.0;
/// A longer history than this is not searched, which keeps the cost of planning linear.
const MAX_CALLS_SEARCHED: usize = 64;

pub(super) struct Evictor {
    limit: usize,
    /// Set if it keeps nothing and refuses nothing: the most bytes that have been needed even so.
    measured: Option<AtomicUsize>,
    candidates: Mutex<Candidates>,
}

#[derive(Default)]
struct Candidates {
    /// Scores mostly rise as neighbours are evicted, so each is brought up to date only when it comes to the top.
    heap: BinaryHeap<Reverse<Candidate>>,
    size_after_pruning: usize,
}

struct Candidate {
    score: f64,
    order: u64,
    call: Weak<Call>,
    output: usize,
}

impl Evictor {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, measured: None, candidates: Mutex::default() }
    }

    /// For a limit of zero, which every allocation passes.
    pub(super) fn measuring() -> Self {
        Self { measured: Some(0.into()), ..Self::new(0) }
    }

    pub(super) fn is_measuring(&self) -> bool {
        self.measured.is_some()
    }

    pub(super) fn measured_bytes(&self) -> usize {
        self.measured.as_ref().map_or(0, |bytes| bytes.load(Relaxed))
    }

    pub(super) fn evict_all(&self) {
        while self.evict_one() {}
    }

    fn candidates(&self) -> MutexGuard<'_, Candidates> {
        self.candidates.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that a holder now holds its buffer.
    pub(super) fn offer(&self, logged: &Logged) {
        if logged.holder().bytes == 0 || std::mem::replace(&mut logged.holder().state().queued, true) {
            return;
        }
        let candidates = &mut *self.candidates();
        if candidates.heap.len() > 2 * candidates.size_after_pruning + 64 {
            candidates.heap.retain(|candidate| candidate.0.call.strong_count() > 0);
            candidates.size_after_pruning = candidates.heap.len();
        }
        let (call, order, output) = (Arc::downgrade(&logged.call), logged.call.order, logged.output);
        candidates.heap.push(Reverse(Candidate { score: 0.0, order, call, output }));
    }

    /// Evicts the best candidate, and returns whether there was one.
    fn evict_one(&self) -> bool {
        let heap = &mut self.candidates().heap;
        let mut in_use = Vec::new();
        let evicted = loop {
            let Some(Reverse(mut candidate)) = heap.pop() else { break false };
            let Some(call) = candidate.call.upgrade() else { continue };
            let logged = Logged { call, output: candidate.output };
            let owners = logged.holder().state().held.as_ref().map(Arc::strong_count);
            match owners {
                None => logged.holder().state().queued = false,
                Some(1) => {
                    let eviction = Eviction::new(&logged);
                    candidate.score = eviction.score(self.limit);
                    if heap.peek().is_none_or(|next| candidate <= next.0) {
                        eviction.carry_out();
                        break true;
                    }
                    heap.push(Reverse(candidate));
                }
                // Someone else has it too, so evicting it would free nothing.
                Some(_) => in_use.push(Reverse(candidate)),
            }
        };
        heap.extend(in_use);
        evicted
    }
}

impl Reclaim for Evictor {
    fn reclaim(&self) -> bool {
        // Forgetting pins what could have been replayed, which a budget that is large enough never comes to.
        self.evict_one() || log::prune() || !self.is_measuring() && log::forget()
    }

    fn tolerates(&self, needed: usize) -> bool {
        self.measured.as_ref().map(|most| most.fetch_max(needed, Relaxed)).is_some()
    }
}

/// What evicting one buffer would mean.
struct Eviction<'a> {
    victim: &'a Logged,
    /// The results whose calls would join a replay: the victim, and those beneath it that nobody keeps.
    remade: SmallVec<[&'a Logged; 4]>,
    /// The kept results from which that replay would start.
    starts: SmallVec<[&'a Logged; 4]>,
    neighbours: SmallVec<[Segment; 4]>,
}

impl<'a> Eviction<'a> {
    fn new(victim: &'a Logged) -> Self {
        let mut eviction =
            Self { victim, remade: SmallVec::new(), starts: SmallVec::new(), neighbours: SmallVec::new() };
        victim.holder().state().dependents.iter().for_each(|segment| eviction.meet(segment));
        let mut pending: SmallVec<[&Logged; 4]> = smallvec![victim];
        while let Some(logged) = pending.pop().filter(|_| eviction.remade.len() < MAX_CALLS_SEARCHED) {
            if let Some(segment) = logged.call.holders.iter().find_map(|holder| holder.state().segment.clone()) {
                eviction.meet(&segment);
            } else if !eviction.remade.iter().any(|seen| seen.call.order == logged.call.order) {
                eviction.remade.push(logged);
                for from in logged.call.logged_inputs() {
                    if from.holder().state().held.is_some() { eviction.starts.push(from) } else { pending.push(from) }
                }
            }
        }
        eviction
    }

    fn meet(&mut self, segment: &Segment) {
        let root = segment.root();
        if !self.neighbours.iter().any(|seen| Arc::ptr_eq(&seen.0, &root.0)) {
            self.neighbours.push(root);
        }
    }

    /// Lower is better.
    fn score(&self, limit: usize) -> f64 {
        let holder = self.victim.holder();
        let cost = CALL_OVERHEAD + self.remade.iter().map(|logged| cost(&logged.call)).sum::<f64>();
        let segment_bytes = holder.bytes + self.neighbours.iter().map(|segment| segment.lock().bytes).sum::<usize>();
        let crowding = (2.0 * segment_bytes as f64 / limit.max(1) as f64).powi(4);
        // What has been replayed is about to be used, and evicting it again is how thrashing starts.
        let reluctance = (1.0 + f64::from(holder.state().replays)).powi(2);
        cost / holder.bytes as f64 * (1.0 + crowding) * reluctance
    }

    fn carry_out(self) {
        let holder = self.victim.holder();
        let segment = self.neighbours.into_iter().reduce(Segment::merge).unwrap_or_default();
        segment.lock().bytes += holder.bytes;
        for logged in self.remade.iter().chain([&self.victim]) {
            logged.holder().state().segment = Some(segment.clone());
        }
        for start in self.starts {
            let dependents = &mut start.holder().state().dependents;
            if dependents.len() < MAX_CALLS_SEARCHED {
                dependents.push(segment.clone());
            }
        }
        let mut state = holder.state();
        (state.held, state.queued) = (None, false);
        drop(state);
        holder.forget_if_gone();
        trace::instant(trace::Kind::Evict, self.victim.call.record.op.name);
    }
}

fn cost(call: &Call) -> f64 {
    let tensors = call.record.args.iter().flat_map(Value::items);
    let bytes = |value: &Value| if let Value::Meta(meta) = value { meta.numel() * meta.dtype().size() } else { 0 };
    let read = tensors.map(bytes).fold(0, usize::saturating_add);
    let written: usize = call.holders.iter().map(|holder| holder.bytes).sum();
    read as f64 + written as f64 + call.flops / FLOPS_PER_BYTE + CALL_OVERHEAD
}

/// Evicted results that will be replayed together: a set in a union-find forest.
#[derive(Clone, Default)]
pub(super) struct Segment(Arc<Mutex<Members>>);

#[derive(Default)]
struct Members {
    merged_into: Option<Segment>,
    bytes: usize,
    height: u32,
}

impl Segment {
    fn lock(&self) -> MutexGuard<'_, Members> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn root(&self) -> Self {
        let parent = self.lock().merged_into.clone();
        parent.map_or_else(|| self.clone(), |parent| parent.root())
    }

    /// Both must be roots, and differ.
    fn merge(self, other: Self) -> Self {
        let (tall, short) = if self.lock().height > other.lock().height { (self, other) } else { (other, self) };
        {
            let (mut into, mut from) = (tall.lock(), short.lock());
            into.bytes += from.bytes;
            into.height = into.height.max(from.height + 1);
            from.merged_into = Some(tall.clone());
        }
        tall
    }

    /// Notes that a member is back in memory.
    pub(super) fn shrink(&self, bytes: usize) {
        let root = self.root();
        let mut members = root.lock();
        members.bytes = members.bytes.saturating_sub(bytes);
    }
}

/// Among equals the oldest goes first, since backward needs it last.
impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.score.total_cmp(&other.score).then(self.order.cmp(&other.order))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

//! Which calls a replay runs, and in which order.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use opforge_kernels::memory::Buffer;
use smallvec::SmallVec;

use super::holder::{Call, Logged, ResultId};

pub(super) struct Plan {
    /// Each comes after those whose results it reads.
    pub(super) calls: Vec<Arc<Call>>,
    pub(super) needs: Needs,
}

/// The results that a replay has yet to read. It holds those that exist, so that none is evicted under it.
#[derive(Default)]
pub(super) struct Needs(HashMap<ResultId, Need>);

struct Need {
    readers: usize,
    buffer: Option<Arc<Buffer>>,
}

impl Plan {
    /// The calls that lead from what exists to `target`, in their first order.
    pub(super) fn new(target: &Logged) -> Self {
        let (mut calls, mut needs, mut due) = (Vec::new(), Needs::default(), HashSet::new());
        let mut pending = vec![target];
        while let Some(logged) = pending.pop() {
            let need = needs.0.entry(logged.id()).or_insert_with(|| Need { readers: 0, buffer: logged.find() });
            need.readers += 1;
            if need.buffer.is_none() && due.insert(logged.call.order) {
                calls.push(logged.call.clone());
                pending.extend(logged.call.logged_inputs());
            }
        }
        calls.sort_unstable_by_key(|call| call.order);
        Self { calls, needs }
    }

    /// Runs each call as late as it can, if that holds less at once than the first order does.
    pub(super) fn frugal(mut self, target: &Logged) -> Self {
        if self.calls.iter().any(|call| call.logged_inputs().count() > 1) {
            let late = self.depth_first(target);
            if self.peak_bytes(&late) < self.peak_bytes(&self.calls) {
                self.calls = late;
            }
        }
        self
    }

    /// Of a call's inputs the newest is made first, since it tends to have the longest history.
    fn depth_first(&self, target: &Logged) -> Vec<Arc<Call>> {
        let (mut calls, mut seen) = (Vec::new(), HashSet::new());
        let mut pending = vec![(&target.call, false)];
        while let Some((call, has_inputs)) = pending.pop() {
            if has_inputs {
                calls.push(call.clone());
            } else if seen.insert(call.order) {
                pending.push((call, true));
                let missing = call.logged_inputs().filter(|from| self.needs.0[&from.id()].buffer.is_none());
                let mut missing: SmallVec<[_; 4]> = missing.map(|from| (&from.call, false)).collect();
                missing.sort_unstable_by_key(|(call, _)| call.order);
                pending.extend(missing);
            }
        }
        calls
    }

    /// The most that the calls hold at once in this order, beyond what they start with.
    fn peak_bytes(&self, calls: &[Arc<Call>]) -> isize {
        let mut readers: HashMap<_, _> = self.needs.0.iter().map(|(&id, need)| (id, need.readers)).collect();
        let (mut held, mut peak) = (0, 0);
        for call in calls {
            held += call.holders.iter().map(|holder| holder.bytes.cast_signed()).sum::<isize>();
            peak = held.max(peak);
            let unread =
                call.holders.iter().enumerate().filter(|&(output, _)| !readers.contains_key(&(call.order, output)));
            held -= unread.map(|(_, holder)| holder.bytes.cast_signed()).sum::<isize>();
            for from in call.logged_inputs() {
                if *readers.entry(from.id()).and_modify(|left| *left -= 1).or_default() == 0 {
                    held -= from.holder().bytes.cast_signed();
                }
            }
        }
        peak
    }
}

impl Needs {
    pub(super) fn get(&self, logged: &Logged) -> Arc<Buffer> {
        self.0[&logged.id()].buffer.clone().expect("a call runs after those whose results it reads")
    }

    pub(super) fn supply(&mut self, logged: &Logged, buffer: Arc<Buffer>) {
        self.0.entry(logged.id()).and_modify(|need| need.buffer = Some(buffer));
    }

    /// Notes that one reader is done with a result.
    pub(super) fn release(&mut self, logged: &Logged) {
        if let Entry::Occupied(need) = self.0.entry(logged.id()).and_modify(|need| need.readers -= 1)
            && need.get().readers == 0
        {
            need.remove();
        }
    }

    /// What is held on the way, which a larger budget might never have had to make.
    pub(super) fn bytes(&self) -> usize {
        self.0.values().filter_map(|need| Some(need.buffer.as_ref()?.len())).sum()
    }
}

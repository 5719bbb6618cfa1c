//! Makes a dropped buffer again, by running the logged calls that lead to it in their first order.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use opforge_kernels::memory::Buffer;

use super::log::{suspended, with_log};
use super::slot::{Call, Hold, Logged};
use crate::op::{Outputs, describe, execute};
use crate::{Result, Tensor, ensure, scoped, trace};

/// The backward pass that is running on this thread.
struct Pass {
    id: u64,
    /// If the graph is kept, the calls that were replayed, whose results must not stay in it.
    replayed: Option<Vec<Weak<Call>>>,
}

thread_local! {
    static PASS: RefCell<Pass> = const { RefCell::new(Pass { id: 0, replayed: None }) };
}

impl Drop for Pass {
    fn drop(&mut self) {
        for call in self.replayed.iter().flatten().filter_map(Weak::upgrade) {
            call.slots
                .iter()
                .map(|slot| slot.state())
                .filter(|state| !state.budgeted)
                .for_each(|mut state| state.held = None);
        }
    }
}

/// Runs a backward pass. Its own calls are logged only if it makes a graph.
pub(crate) fn backward_pass<R>(keep_graph: bool, create_graph: bool, body: impl FnOnce() -> R) -> R {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    let pass = Pass { id: NEXT_ID.fetch_add(1, Relaxed), replayed: keep_graph.then(Vec::new) };
    scoped::with(&PASS, pass, || {
        if create_graph {
            return body();
        }
        with_log(|log| log.forget());
        suspended(body)
    })
}

impl Hold {
    /// The buffer, made again if need be.
    pub(crate) fn fetch(&self) -> Result<Arc<Buffer>> {
        let claim = match self {
            Self::Pinned(buffer) => return Ok(buffer.clone()),
            Self::Claimed(claim) => claim,
        };
        let buffer = match claim.logged.find() {
            Some(buffer) => buffer,
            None => suspended(|| Replay::default().run(&claim.logged))?,
        };
        if claim.is_oldest && PASS.with_borrow(|pass| pass.replayed.is_some()) {
            let mut state = claim.logged.slot().state();
            let budgeted = state.budgeted;
            state.held.take_if(|_| !budgeted);
        }
        // A graph that is being made inside a region can then drop it again.
        with_log(|log| log.note_made(&buffer, claim.logged.clone()));
        Ok(buffer)
    }
}

/// How many of the calls that are due read a result, and its buffer once this replay has made it.
type Need = (usize, Option<Arc<Buffer>>);

#[derive(Default)]
struct Replay {
    due: BTreeMap<u64, Arc<Call>>,
    needed: HashMap<(u64, usize), Need>,
}

impl Replay {
    fn run(mut self, target: &Logged) -> Result<Arc<Buffer>> {
        self.needed.insert(target.id(), (1, None));
        self.schedule(target);
        while let Some(call) = self.due.first_key_value().map(|(_, call)| call.clone()) {
            // What existed when this was scheduled was left free to be evicted, so it may be gone by now.
            let find = |logged: &Logged| logged.find().ok_or_else(|| logged.clone());
            let buffers =
                call.inputs.iter().map(|input| input.source.origin().map_or_else(|pinned| Ok(pinned.clone()), find));
            match buffers.collect::<Result<Vec<_>, Logged>>() {
                Err(missing) => self.schedule(&missing),
                Ok(buffers) => {
                    let outputs =
                        run_call(&call, buffers).map_err(|error| error.without_bytes(self.bytes_in_passing()))?;
                    self.finish(&call, &outputs, target);
                }
            }
        }
        Ok(target.find().expect("`needed` holds it"))
    }

    fn schedule(&mut self, missing: &Logged) {
        let mut pending = vec![&missing.call];
        while let Some(call) = pending.pop() {
            if self.due.insert(call.order, call.clone()).is_none() {
                for from in call.inputs.iter().filter_map(|input| input.source.origin().ok()) {
                    self.needed.entry(from.id()).or_default().0 += 1;
                    pending.extend(from.find().is_none().then_some(&from.call));
                }
            }
        }
    }

    fn finish(&mut self, call: &Arc<Call>, outputs: &[Tensor], target: &Logged) {
        self.due.remove(&call.order);
        for id in call.inputs.iter().filter_map(|input| input.source.origin().ok()).map(Logged::id) {
            let readers = self.needed.get_mut(&id).map(|(readers, _)| {
                *readers -= 1;
                *readers
            });
            if readers == Some(0) {
                self.needed.remove(&id);
            }
        }
        let pass = PASS.with_borrow_mut(|pass| {
            pass.replayed.iter_mut().for_each(|replayed| replayed.push(Arc::downgrade(call)));
            pass.id
        });
        for (output, tensor) in outputs.iter().enumerate() {
            let logged = Logged { call: call.clone(), output };
            let buffer = logged.find().unwrap_or_else(|| tensor.buffer().clone());
            let mut state = logged.slot().state();
            let keeps = match state.claims {
                // Needed twice, so it is kept for a third time: otherwise replays could grow with the square of the log.
                0 => state.replayed_in == pass,
                // The inside of another region waits for its own turn.
                _ => state.budgeted || state.boundary || call.region == target.call.region,
            };
            (state.live, state.replayed_in, state.replays) =
                (Arc::downgrade(&buffer), pass, state.replays.saturating_add(1));
            let segment = state.segment.take().filter(|_| state.claims > 0);
            drop(state);
            segment.inspect(|segment| segment.shrink(buffer.len()));
            if keeps {
                logged.keep(&buffer);
            }
            self.needed.entry(logged.id()).and_modify(|(_, made)| *made = Some(buffer));
        }
    }

    /// What this replay holds on its way, which a larger budget might never have had to make.
    fn bytes_in_passing(&self) -> usize {
        self.needed.values().filter_map(|(_, buffer)| Some(buffer.as_ref()?.len())).sum()
    }
}

fn run_call(call: &Call, buffers: Vec<Arc<Buffer>>) -> Result<Outputs> {
    let (mut context, mut args) = (call.context.clone(), call.args.clone());
    for (input, buffer) in call.inputs.iter().zip(buffers) {
        args[input.arg].items_mut()[input.item] = Tensor::from_parts(buffer, input.view.clone(), None).into();
    }
    let (op, site) = (context.op, context.site);
    let replay = || {
        let outputs = execute(&mut context, &mut args)?;
        let same = outputs.iter().map(|output| output.buffer().len()).eq(call.slots.iter().map(|slot| slot.bytes));
        ensure!(same, Other, "the kernel gave results of other sizes when it was replayed");
        Ok(outputs)
    };
    trace::span(trace::Kind::Replay, op.name, replay)
        .map_err(|error: crate::Error| error.in_call(op.name, describe(op, &call.args), site))
}

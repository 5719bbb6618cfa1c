//! Makes a dropped buffer again, by running the logged calls that lead to it.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use opforge_kernels::memory::Buffer;

use super::holder::{Call, Hold, Logged};
use super::log::{suspended, with_log};
use super::plan::{Needs, Plan};
use crate::op::{Outputs, execute};
use crate::{ErrorKind, Result, Tensor, ensure, scoped, trace};

/// The backward pass that is running on this thread.
struct Replay {
    id: u32,
    /// If the graph is kept, the calls that were replayed, whose results must not stay in it.
    replayed: Option<Vec<Weak<Call>>>,
}

thread_local! {
    static PASS: RefCell<Replay> = const { RefCell::new(Replay { id: 0, replayed: None }) };
}

impl Drop for Replay {
    fn drop(&mut self) {
        for call in self.replayed.iter().flatten().filter_map(Weak::upgrade) {
            call.holders
                .iter()
                .map(|holder| holder.state())
                .filter(|state| !state.budgeted)
                .for_each(|mut state| state.held = None);
        }
    }
}

/// Runs a backward pass. Its own calls are logged only if it makes a graph.
pub(crate) fn backward_pass<R>(keep_graph: bool, create_graph: bool, body: impl FnOnce() -> R) -> R {
    static NEXT_ID: AtomicU32 = AtomicU32::new(1);
    let pass = Replay { id: NEXT_ID.fetch_add(1, Relaxed), replayed: keep_graph.then(Vec::new) };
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
        let buffer = suspended(|| find_or_replay(&claim.logged))?;
        if claim.is_oldest && PASS.with_borrow(|pass| pass.replayed.is_some()) {
            let mut state = claim.logged.holder().state();
            let budgeted = state.budgeted;
            state.held.take_if(|_| !budgeted);
        }
        // A graph that is being made inside a region can then drop it again.
        with_log(|log| log.note_made(&buffer, claim.logged.clone()));
        Ok(buffer)
    }
}

fn find_or_replay(target: &Logged) -> Result<Arc<Buffer>> {
    let Some(evictor) = target.call.evictor.upgrade() else {
        return target.find().map_or_else(|| replay(Plan::new(target), target), Ok);
    };
    let attempt = || target.find().map_or_else(|| replay(Plan::new(target).frugal(target), target), Ok);
    if !evictor.is_measuring() {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::Budget => {}
            outcome => return outcome,
        }
    }
    // The kept tensors from which it started may have been too many. With none, it needs the same under every budget.
    evictor.evict_all();
    attempt()
}

fn replay(Plan { calls, mut needs }: Plan, target: &Logged) -> Result<Arc<Buffer>> {
    for call in calls {
        let buffers =
            call.inputs.iter().map(|input| input.source.origin().map_or_else(Arc::clone, |from| needs.get(from)));
        let outputs = run_call(&call, buffers.collect()).map_err(|error| error.without_bytes(needs.bytes()))?;
        call.logged_inputs().for_each(|from| needs.release(from));
        note_results(&call, &outputs, target, &mut needs);
    }
    Ok(needs.get(target))
}

fn note_results(call: &Arc<Call>, outputs: &[Tensor], target: &Logged, needs: &mut Needs) {
    let pass = PASS.with_borrow_mut(|pass| {
        pass.replayed.iter_mut().for_each(|replayed| replayed.push(Arc::downgrade(call)));
        pass.id
    });
    for (output, tensor) in outputs.iter().enumerate() {
        let logged = Logged { call: call.clone(), output };
        let buffer = logged.find().unwrap_or_else(|| tensor.buffer().clone());
        let mut state = logged.holder().state();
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
        needs.supply(&logged, buffer);
    }
}

fn run_call(call: &Call, buffers: Vec<Arc<Buffer>>) -> Result<Outputs> {
    let (record, mut context, mut args) = (&call.record, call.record.context(), call.record.args.clone());
    for (input, buffer) in call.inputs.iter().zip(buffers) {
        input.arrangement.restore(&mut args[usize::from(input.arg)].items_mut()[input.item as usize], buffer, None)?;
    }
    let replay = || {
        let outputs = execute(&mut context, &mut args)?.tensors;
        let same =
            outputs.iter().map(|output| output.buffer().len()).eq(call.holders.iter().map(|holder| holder.bytes));
        ensure!(same, Other, "the kernel gave results of other sizes when it was replayed");
        Ok(outputs)
    };
    trace::span(trace::Kind::Replay, record.op.name, replay).map_err(|error| record.blame(record.op.name, error))
}

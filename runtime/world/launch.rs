//! Starts the ranks of this process, and sees them to their end.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use super::{Event, Mailbox, Switchboard, Transport, World};
use crate::error::catching_panics;
use crate::memory::Ledger;
use crate::random::Stream;
use crate::{Device, Error, ErrorKind, Precision, Result, threads, with_threads};

/// As much as a main thread has, since a rank runs a whole training loop.
const STACK_BYTES: usize = 8 << 20;

/// The ranks of a run.
pub(crate) struct Crew {
    pub(crate) ranks: usize,
    /// Why there must be so many, as in "the schedule has 3 ranks".
    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    pub(crate) reason: String,
    pub(crate) timeout: Duration,
    /// For each rank's kernels. By default the ranks in a process share its cores evenly.
    pub(crate) threads: Option<usize>,
}

impl World {
    /// Runs `body` on each rank of this process, with the caller's seed, device and precision.
    pub(crate) fn launch<R: Send + 'static>(
        &mut self,
        crew: &Crew,
        body: impl Fn(Mailbox) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Vec<R>> {
        let local = self.0.begin(crew)?;
        let channels = local.clone().map(|index| (index, channel()));
        let (senders, inboxes): (_, Vec<_>) = channels.map(|(index, (sender, inbox))| ((index, sender), inbox)).unzip();
        let (sender, events) = channel();
        let board = Arc::new(Switchboard::new(crew.ranks, senders, sender, crew.timeout));
        let (cores, stream) = (crew.threads.unwrap_or(threads() / local.len()), Stream::current().between_runs());
        let (device, precision) = (Device::current(), Precision::current());
        let (body, mut handles) = (Arc::new(body), Vec::new());
        for (index, inbox) in local.zip(inboxes) {
            let (body, ledger, mailbox) = (body.clone(), Ledger::new(), Mailbox::new(index, board.clone(), inbox));
            let thread = std::thread::Builder::new().name(format!("rank {index}")).stack_size(STACK_BYTES);
            let started = thread.spawn(move || {
                stream.install();
                let live = || device.scope(|| precision.scope(|| live(mailbox, &*body)));
                ledger.scope(|| with_threads(cores, live))
            });
            match started {
                Ok(handle) => handles.push(handle),
                Err(error) => {
                    board.fail(index, Error::from(error).context("cannot start a thread"));
                    board.sign_off();
                }
            }
        }
        supervise(&mut *self.0, &board, &events)?;
        Ok(handles.into_iter().filter_map(|handle| handle.join().ok().flatten()).collect())
    }
}

/// The life of a rank's thread. If it gives nothing, the switchboard has the cause.
fn live<R>(mailbox: Mailbox, body: impl Fn(Mailbox) -> Result<R>) -> Option<R> {
    let (index, board) = (mailbox.rank, mailbox.board.clone());
    let result = catching_panics(ErrorKind::Pipeline, || body(mailbox)).map_err(|error| board.fail(index, error));
    board.sign_off();
    result.ok()
}

/// Carries the traffic with other processes until the ranks have ended, or are given up on.
fn supervise(transport: &mut dyn Transport, board: &Switchboard, events: &Receiver<Event>) -> Result<()> {
    while board.check().is_ok() {
        // What a rank asks for before it ends must still be done.
        let have_ended = board.have_all_ended();
        match events.recv_timeout(if have_ended { Duration::ZERO } else { transport.poll(board) }) {
            Ok(event) => transport.handle(event, events, board),
            Err(_) if have_ended => break,
            Err(_) => {}
        }
    }
    transport.end(board);
    // After a failure, ranks stop at their next action.
    while !board.have_all_ended() && board.overdue().is_none() {
        drop(events.recv_timeout(Duration::from_millis(50)));
    }
    board.check()
}

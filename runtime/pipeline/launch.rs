//! Starts the ranks, and sees them to their end.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use super::mailbox::Mailbox;
use super::transport::{Event, Switchboard, Transport};
use super::{Rank, Schedule, World};
use crate::error::catching_panics;
use crate::memory::Ledger;
use crate::random::Stream;
use crate::trace::Trace;
use crate::{Device, Error, ErrorKind, Precision, Result, threads, with_threads};

/// As much as a main thread has, since a rank runs a whole training loop.
const STACK_BYTES: usize = 8 << 20;

/// A schedule, and the settings with which to run it. The [module](super) has an example.
#[derive(Clone, Debug)]
#[must_use]
pub struct Pipeline {
    schedule: Schedule,
    tied: BTreeSet<String>,
    timeout: Duration,
    threads: Option<usize>,
    trace: Option<Trace>,
}

impl Pipeline {
    /// With the default settings.
    pub fn new(schedule: Schedule) -> Self {
        Self { schedule, tied: BTreeSet::new(), timeout: Duration::from_secs(600), threads: None, trace: None }
    }

    /// Declares that the parameters of this name on different ranks are one weight. They must start out equal. Each
    /// gets the sum of their gradients, and they count once in norms and checkpoints.
    pub fn tie(mut self, name: impl Into<String>) -> Self {
        self.tied.insert(name.into());
        self
    }

    /// How long a rank waits for another before it fails the run. The default is ten minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The most threads that one rank's kernels use. By default the ranks in a process share its cores evenly.
    pub fn threads_per_rank(self, count: usize) -> Self {
        Self { threads: Some(count), ..self }
    }

    /// Records the run, with a lane for each rank. Under MPI, every process has all the lanes once the run has ended.
    pub fn trace(self, trace: &Trace) -> Self {
        Self { trace: Some(trace.clone()), ..self }
    }

    /// As [`Pipeline::run_in`], in the world that [`World::detect`] finds.
    pub fn run<R: Send + 'static>(
        &self,
        body: impl Fn(&mut Rank) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Vec<R>> {
        self.run_in(&mut World::detect()?, body)
    }

    /// Runs `body` on every rank, and returns the results of the ranks in this process, in order.
    ///
    /// Each rank starts with the caller's random seed, device and precision, and has a ledger of its own inside the caller's.
    ///
    /// # Errors
    /// The first error, panic or time-out on any rank ends them all, and is returned. A rank that is stuck in your code
    /// is left behind, which is why `body` cannot borrow. Under MPI the process should then exit.
    pub fn run_in<R: Send + 'static>(
        &self,
        world: &mut World,
        body: impl Fn(&mut Rank) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Vec<R>> {
        let local = world.0.begin(self.schedule.ranks())?;
        let channels = local.clone().map(|index| (index, channel()));
        let (senders, inboxes): (_, Vec<_>) = channels.map(|(index, (sender, inbox))| ((index, sender), inbox)).unzip();
        let (sender, events) = channel();
        let board = Arc::new(Switchboard::new(self.schedule.ranks(), senders, sender, self.timeout));
        let (cores, stream) = (self.threads.unwrap_or(threads() / local.len()), Stream::current().between_runs());
        let (device, precision) = (Device::current(), Precision::current());
        let (shared, mut handles) = (Arc::new((self.clone(), body)), Vec::new());
        for (index, inbox) in local.zip(inboxes) {
            let (shared, ledger, mailbox) = (shared.clone(), Ledger::new(), Mailbox::new(index, board.clone(), inbox));
            let thread = std::thread::Builder::new().name(format!("rank {index}")).stack_size(STACK_BYTES);
            let started = thread.spawn(move || {
                stream.install();
                let host = || device.scope(|| precision.scope(|| shared.0.host(mailbox, &shared.1)));
                ledger.scope(|| with_threads(cores, host))
            });
            match started {
                Ok(handle) => handles.push(handle),
                Err(error) => drop(board.fail(index, Error::from(error).context("cannot start a thread"))),
            }
        }
        supervise(&mut *world.0, &board, &events, handles.len())?;
        Ok(handles.into_iter().filter_map(|handle| handle.join().ok().flatten()).collect())
    }

    /// The life of a rank's thread. If it gives nothing, the switchboard has the cause.
    fn host<R>(&self, mailbox: Mailbox, body: impl Fn(&mut Rank) -> Result<R>) -> Option<R> {
        let (index, board) = (mailbox.rank, mailbox.board.clone());
        let mut rank = Rank::new(mailbox, self.schedule.clone(), self.tied.clone());
        let outcome = catching_panics(ErrorKind::Pipeline, || self.live(&mut rank, body));
        let result = outcome.map_err(|error| board.fail(index, error)).ok();
        drop(rank);
        board.notify(Event::RankEnded);
        result
    }

    fn live<R>(&self, rank: &mut Rank, body: impl Fn(&mut Rank) -> Result<R>) -> Result<R> {
        rank.mailbox.meet(&format!("start {}, tying {:?}", self.schedule.summary(), self.tied), ())?;
        // All ranks pass this point together, which lines up the clocks of their processes.
        let (epoch, lane) = (Instant::now(), |index: usize| format!("rank {index}"));
        let own = lane(rank.index());
        let result = match &self.trace {
            Some(trace) => trace.record(&own, || body(rank)),
            None => body(rank),
        }?;
        let board = rank.mailbox.board.clone();
        board.check()?;
        let apart = self.trace.as_ref().filter(|_| (0..board.ranks()).any(|other| !board.is_local(other)));
        let lanes = rank.mailbox.meet("finish", apart.map(|trace| trace.export(&own, epoch)).unwrap_or_default())?;
        for (other, events) in lanes.into_iter().enumerate().filter(|&(other, _)| !board.is_local(other)) {
            apart.inspect(|trace| trace.import(&lane(other), events, epoch));
        }
        Ok(result)
    }
}

/// Carries frames to and from other processes until the ranks have ended, or are given up on.
fn supervise(
    transport: &mut dyn Transport,
    board: &Switchboard,
    events: &Receiver<Event>,
    mut running: usize,
) -> Result<()> {
    while running > 0 && board.check().is_ok() {
        match events.recv_timeout(transport.poll(board)) {
            Ok(Event::Frame(to, frame)) => transport.send(to, &frame, board),
            Ok(Event::RankEnded) => running -= 1,
            Err(_) => {}
        }
    }
    transport.end(board);
    // After a failure, ranks stop at their next action.
    while running > 0 && board.overdue().is_none() {
        running -= usize::from(matches!(events.recv_timeout(Duration::from_millis(50)), Ok(Event::RankEnded)));
    }
    board.check()
}

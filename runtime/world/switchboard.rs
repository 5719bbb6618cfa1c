//! What the ranks in one process share: the way to every rank, and the first failure.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::message::{Message, Tensors, Topic};
use crate::memory::Ledger;
use crate::{Error, Result, Tensor};

/// How long after a failure a rank or a transfer may go on before it is abandoned.
pub(super) const GRACE: Duration = Duration::from_secs(2);

/// What a rank receives.
pub(crate) enum Delivery {
    /// From this rank.
    Message(usize, Message),
    /// Wakes it to see that the run has failed.
    Alarm,
}

/// What the thread that started the ranks receives.
#[cfg_attr(not(feature = "mpi"), allow(dead_code))]
pub(crate) enum Event {
    /// To be sent to this rank.
    Frame(usize, Vec<u8>),
    /// From now on, collectives are among the ranks that give this number. Every rank must give one.
    Split(usize),
    /// To be done on a vector that is alone in its buffer, on the CPU. The result comes as a [`Topic::Collective`].
    Collective(Collective, Tensor),
    RankEnded,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "mpi"), allow(dead_code))]
pub(crate) enum Collective {
    /// Of floats, in the order of the ranks. The length is a multiple of their number.
    Sum,
    /// From the member with this place.
    Broadcast(usize),
}

pub(crate) struct Switchboard {
    ranks: usize,
    /// Those of the ranks in this process.
    inboxes: BTreeMap<usize, Sender<Delivery>>,
    events: Sender<Event>,
    running: AtomicUsize,
    /// Counts the tensors that have been sent and not yet received.
    transit: Ledger,
    failure: OnceLock<(Error, Instant)>,
    pub(crate) timeout: Duration,
}

// A channel fails only when its receiver has ended. That takes a failure, which is reported on its own.
impl Switchboard {
    pub(crate) fn new(
        ranks: usize,
        inboxes: BTreeMap<usize, Sender<Delivery>>,
        events: Sender<Event>,
        timeout: Duration,
    ) -> Self {
        let running = inboxes.len().into();
        Self { ranks, inboxes, events, running, transit: Ledger::current(), failure: OnceLock::new(), timeout }
    }

    pub(crate) fn ranks(&self) -> usize {
        self.ranks
    }

    pub(crate) fn is_local(&self, rank: usize) -> bool {
        self.inboxes.contains_key(&rank)
    }

    pub(crate) fn send(&self, from: usize, to: usize, topic: Topic, note: Value, tensors: Tensors) -> Result<()> {
        match self.is_local(to) {
            true => self.deliver(from, to, Message::shared(topic, note, tensors, &self.transit)?),
            false => self.notify(Event::Frame(to, Message::encode(topic, note, &tensors)?)),
        }
        Ok(())
    }

    pub(crate) fn deliver(&self, from: usize, to: usize, message: Message) {
        self.inboxes[&to].send(Delivery::Message(from, message)).ok();
    }

    pub(crate) fn notify(&self, event: Event) {
        self.events.send(event).ok();
    }

    /// Says that a rank of this process has ended.
    pub(super) fn sign_off(&self) {
        self.running.fetch_sub(1, SeqCst);
        self.notify(Event::RankEnded);
    }

    pub(super) fn have_all_ended(&self) -> bool {
        self.running.load(SeqCst) == 0
    }

    /// As [`Switchboard::raise`], for an error that arose on this rank.
    pub(crate) fn fail(&self, rank: usize, error: Error) -> Error {
        self.raise(error.context(format_args!("rank {rank}")))
    }

    /// Fails the run, unless it has failed already. Returns the first cause.
    pub(crate) fn raise(&self, error: Error) -> Error {
        let (cause, _) = self.failure.get_or_init(|| (error, Instant::now()));
        self.inboxes.values().for_each(|inbox| drop(inbox.send(Delivery::Alarm)));
        cause.clone()
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |(cause, _)| Err(cause.clone()))
    }

    /// The cause of a failure whose grace has run out.
    pub(crate) fn overdue(&self) -> Option<&Error> {
        self.failure.get().filter(|(_, when)| when.elapsed() > GRACE).map(|(cause, _)| cause)
    }
}

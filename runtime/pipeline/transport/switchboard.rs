//! What the ranks in one process share: the way to every rank, and the first failure.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::memory::Ledger;
use crate::pipeline::message::{Message, Tensors, Topic};
use crate::{Error, Result};

/// How long after a failure a rank or a transfer may go on before it is abandoned.
const GRACE: Duration = Duration::from_secs(2);

/// What a rank receives.
pub(crate) enum Delivery {
    /// From this rank.
    Message(usize, Message),
    /// Wakes it to see that the run has failed.
    Alarm,
}

/// What the thread that started the ranks receives.
pub(crate) enum Event {
    /// To be sent to this rank.
    Frame(usize, Vec<u8>),
    RankEnded,
}

pub(crate) struct Switchboard {
    ranks: usize,
    /// Those of the ranks in this process.
    inboxes: BTreeMap<usize, Sender<Delivery>>,
    events: Sender<Event>,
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
        Self { ranks, inboxes, events, transit: Ledger::current(), failure: OnceLock::new(), timeout }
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

//! One rank's end of the transport: sends that never block, and receives that never hang.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fmt::Display;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::message::{Message, Tensors, Topic, malformed};
use super::switchboard::{Delivery, Switchboard};
use crate::{Error, ErrorKind, Result, Tensor};

/// A rank that is only waiting answers a roll call at once.
const ROLL_CALL_TIMEOUT: Duration = Duration::from_secs(1);

/// A sender, and what it sends.
type Source = (usize, Topic);

pub(crate) struct Mailbox {
    pub(crate) rank: usize,
    pub(crate) board: Arc<Switchboard>,
    inbox: Receiver<Delivery>,
    /// What arrived before it was asked for.
    early: HashMap<Source, VecDeque<Message>>,
}

impl Mailbox {
    pub(super) fn new(rank: usize, board: Arc<Switchboard>, inbox: Receiver<Delivery>) -> Self {
        Self { rank, board, inbox, early: HashMap::new() }
    }

    pub(crate) fn send(&self, to: usize, topic: Topic, note: impl Serialize, tensors: Tensors) -> Result<()> {
        self.board.send(self.rank, to, topic, serde_json::to_value(note).map_err(malformed)?, tensors)
    }

    /// `what` names the message, should it be late.
    pub(crate) fn receive<T: DeserializeOwned>(
        &mut self,
        from: usize,
        topic: Topic,
        what: impl Display,
    ) -> Result<(T, Tensors)> {
        self.await_message((from, topic), &[from], &what)?.open()
    }

    /// The one tensor of a message.
    pub(crate) fn receive_tensor(&mut self, from: usize, topic: Topic, what: impl Display) -> Result<Tensor> {
        self.await_message((from, topic), &[from], &what)?.into_tensor()
    }

    /// Whether a message is there, so that receiving it would not wait.
    pub(crate) fn has(&mut self, from: usize, topic: Topic) -> Result<bool> {
        self.wait((from, topic), Duration::ZERO, &[])
    }

    /// The next message from a source, which cannot come until the `awaited` ranks have done their parts.
    pub(super) fn await_message(&mut self, source: Source, awaited: &[usize], what: &dyn Display) -> Result<Message> {
        let timeout = self.board.timeout;
        if self.wait(source, timeout, awaited)? {
            return Ok(self.take(source));
        }
        let whom = if let [only] = awaited { format!("rank {only}") } else { format!("ranks {awaited:?}") };
        let because = self.find_culprit(awaited)?;
        Err(Error::new(
            ErrorKind::Pipeline,
            format_args!("timed out after waiting {timeout:?} on {whom} for {what}{because}"),
        ))
    }

    /// Those ranks may only be waiting too, so this follows the waits to one that does not answer.
    fn find_culprit(&mut self, awaited: &[usize]) -> Result<String> {
        let (mut waiting, mut suspects) = (BTreeSet::from([self.rank]), VecDeque::from_iter(awaited.iter().copied()));
        while let Some(suspect) = suspects.pop_front() {
            if suspect >= self.board.ranks() || !waiting.insert(suspect) {
                continue;
            }
            self.send(suspect, Topic::RollCall, (), Vec::new())?;
            if !self.wait((suspect, Topic::Waiting), ROLL_CALL_TIMEOUT, awaited)? {
                return Ok(if awaited == [suspect] {
                    String::new()
                } else {
                    format!(", because rank {suspect} has stalled")
                });
            }
            suspects.extend(self.take((suspect, Topic::Waiting)).open::<Vec<usize>>()?.0);
        }
        Ok(format!(", because ranks {:?} wait for each other", Vec::from_iter(waiting)))
    }

    /// Whether a message from a source has come in time. Meanwhile, roll calls are told of the `awaited` ranks.
    fn wait(&mut self, source: Source, timeout: Duration, awaited: &[usize]) -> Result<bool> {
        let started = Instant::now();
        while !self.early.contains_key(&source) {
            match self.inbox.recv_timeout(timeout.saturating_sub(started.elapsed())) {
                // A rank that is only looking is at work, and it is that work which the others wait for.
                Ok(Delivery::Message(_, Message { topic: Topic::RollCall, .. })) if awaited.is_empty() => {}
                Ok(Delivery::Message(sender, Message { topic: Topic::RollCall, .. })) => {
                    self.send(sender, Topic::Waiting, awaited, Vec::new())?;
                }
                Ok(Delivery::Message(sender, message)) => {
                    self.early.entry((sender, message.topic)).or_default().push_back(message);
                }
                Ok(Delivery::Alarm) => self.board.check()?,
                Err(_) => return Ok(false),
            }
        }
        Ok(true)
    }

    fn take(&mut self, source: Source) -> Message {
        let mut queue = self.early.remove(&source).unwrap_or_default();
        let message = queue.pop_front().expect("it has been waited for");
        if !queue.is_empty() {
            self.early.insert(source, queue);
        }
        message
    }
}

//! One rank's end of the transport: sends that never block, and receives that never hang.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::message::{Message, Tensors, Topic, malformed};
use super::transport::{Delivery, Switchboard};
use crate::{Result, Tensor, bail, ensure};

/// A rank that is only waiting answers a roll call at once.
const ROLL_CALL_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Mailbox {
    pub(super) rank: usize,
    pub(super) board: Arc<Switchboard>,
    inbox: Receiver<Delivery>,
    /// What arrived before it was asked for.
    early: HashMap<(usize, Topic), VecDeque<Message>>,
}

impl Mailbox {
    pub(super) fn new(rank: usize, board: Arc<Switchboard>, inbox: Receiver<Delivery>) -> Self {
        Self { rank, board, inbox, early: HashMap::new() }
    }

    pub(super) fn send(&self, to: usize, topic: Topic, note: impl Serialize, tensors: Tensors) -> Result<()> {
        self.board.send(self.rank, to, topic, serde_json::to_value(note).map_err(malformed)?, tensors)
    }

    pub(super) fn receive<T: DeserializeOwned>(&mut self, from: usize, topic: Topic) -> Result<(T, Tensors)> {
        self.await_message(from, topic, &topic)?.open()
    }

    pub(super) fn send_state(&self, to: usize, tensor: Option<Tensor>) -> Result<()> {
        self.send(to, Topic::State, (), vec![tensor])
    }

    pub(super) fn receive_state(&mut self, from: usize) -> Result<Option<Tensor>> {
        let ((), mut tensors) = self.receive(from, Topic::State)?;
        tensors.pop().ok_or_else(|| malformed("it lacks its tensor"))
    }

    /// Waits until every rank has come to do the same thing, and returns what each has brought.
    pub(super) fn meet<T: Serialize + DeserializeOwned>(&mut self, purpose: &str, own: T) -> Result<Vec<T>> {
        let (rank, ranks) = (self.rank, 0..self.board.ranks());
        ranks.clone().try_for_each(|to| self.send(to, Topic::Meeting, (purpose, &own), Vec::new()))?;
        let hear = |from| {
            let message = self.await_message(from, Topic::Meeting, &format_args!("its call to {purpose}"))?;
            let ((theirs, brought), _) = message.open::<(String, Value)>()?;
            ensure!(
                theirs == purpose,
                Pipeline,
                "ranks disagree: rank {rank} wants to {purpose}, but rank {from} to {theirs}"
            );
            serde_json::from_value(brought).map_err(malformed)
        };
        ranks.map(hear).collect()
    }

    fn await_message(&mut self, from: usize, topic: Topic, what: &dyn std::fmt::Display) -> Result<Message> {
        let timeout = self.board.timeout;
        if let Some(message) = self.wait((from, topic), timeout, from)? {
            return Ok(message);
        }
        let timed_out = format!("timed out after waiting {timeout:?} on rank {from} for {what}");
        // That rank may only be waiting too, so follow the waits to one that does not answer.
        let (mut waiting, mut suspect) = (vec![self.rank], from);
        while !waiting.contains(&suspect) {
            self.send(suspect, Topic::RollCall, (), Vec::new())?;
            match self.wait((suspect, Topic::Waiting), ROLL_CALL_TIMEOUT, from)? {
                Some(answer) => waiting.push(std::mem::replace(&mut suspect, answer.open()?.0)),
                None if suspect == from => bail!(Pipeline, "{timed_out}"),
                None => bail!(Pipeline, "{timed_out}, because rank {suspect} has stalled"),
            }
            ensure!(suspect < self.board.ranks(), Pipeline, "{timed_out}");
        }
        bail!(Pipeline, "{timed_out}, because ranks {waiting:?} wait for each other")
    }

    /// The next message from a rank on a topic, unless it is late. Meanwhile, roll calls are told of `held_up_by`.
    fn wait(&mut self, source: (usize, Topic), timeout: Duration, held_up_by: usize) -> Result<Option<Message>> {
        let started = Instant::now();
        loop {
            if let Some(queue) = self.early.get_mut(&source)
                && let Some(message) = queue.pop_front()
            {
                if queue.is_empty() {
                    self.early.remove(&source);
                }
                return Ok(Some(message));
            }
            match self.inbox.recv_timeout(timeout.saturating_sub(started.elapsed())) {
                Ok(Delivery::Message(sender, Message { topic: Topic::RollCall, .. })) => {
                    self.send(sender, Topic::Waiting, held_up_by, Vec::new())?;
                }
                Ok(Delivery::Message(sender, message)) => {
                    self.early.entry((sender, message.topic)).or_default().push_back(message);
                }
                Ok(Delivery::Alarm) => self.board.check()?,
                Err(_) => return Ok(None),
            }
        }
    }
}

//! One rank's end of the transport: sends that never block, and receives that never hang.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::message::{Message, Tensors, Topic, malformed};
use super::transport::{Delivery, Switchboard};
use crate::{Result, Tensor, bail, ensure};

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
        let (started, timeout) = (Instant::now(), self.board.timeout);
        loop {
            if let Some(queue) = self.early.get_mut(&(from, topic))
                && let Some(message) = queue.pop_front()
            {
                if queue.is_empty() {
                    self.early.remove(&(from, topic));
                }
                return Ok(message);
            }
            match self.inbox.recv_timeout(timeout.saturating_sub(started.elapsed())) {
                Ok(Delivery::Message(sender, message)) => {
                    self.early.entry((sender, message.topic)).or_default().push_back(message);
                }
                Ok(Delivery::Alarm) => self.board.check()?,
                Err(_) => bail!(Pipeline, "timed out after waiting {timeout:?} on rank {from} for {what}"),
            }
        }
    }
}

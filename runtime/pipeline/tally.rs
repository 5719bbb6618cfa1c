//! Brings every rank what the last stage of each replica has found.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::output::Totals;
use super::place::Place;
use crate::Result;
use crate::world::Mailbox;
use crate::world::message::{Exact, Topic};

/// What passes between the ranks of a run. A stage and a microbatch say which, where there are several.
#[derive(Clone, Copy)]
pub(super) enum Traffic {
    Outputs(usize, usize),
    /// The reply to those, in which an absent tensor says that there is no gradient.
    Gradients(usize, usize),
    Findings,
}

impl Traffic {
    pub(super) fn topic(self) -> Topic {
        Topic::Numbered(match self {
            Self::Outputs(stage, microbatch) => [0, stage, microbatch],
            Self::Gradients(stage, microbatch) => [1, stage, microbatch],
            Self::Findings => [2, 0, 0],
        })
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Outputs(stage, microbatch) => write!(f, "the outputs of stage {stage} for microbatch {microbatch}"),
            Self::Gradients(stage, microbatch) => write!(f, "the gradients for stage {stage}, microbatch {microbatch}"),
            Self::Findings => f.write_str("its losses"),
        }
    }
}

/// What a last stage knows once its forward passes are done.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Findings {
    pub(super) totals: Totals,
    /// The weight of a loss whose backward pass starts from 1. The total is not known until the last forward pass.
    pub(super) unit: Option<Exact>,
    pub(super) reached_a_weight: bool,
}

/// The findings of all replicas, as far as they have come.
pub(super) struct Tally<'a> {
    place: &'a Place,
    /// The position of the last stage's rank.
    teller: usize,
    heard: usize,
    /// With the unit of this rank's replica.
    sum: Findings,
}

impl<'a> Tally<'a> {
    pub(super) fn new(place: &'a Place, teller: usize) -> Self {
        Self { place, teller, heard: 0, sum: Findings::default() }
    }

    pub(super) fn tell(&self, mailbox: &Mailbox, own: &Findings) -> Result<()> {
        self.place
            .everyone
            .members()
            .iter()
            .try_for_each(|&to| mailbox.send(to, Traffic::Findings.topic(), own, Vec::new()))
    }

    /// As [`Tally::wait`], if that would not have to.
    pub(super) fn poll(&mut self, mailbox: &mut Mailbox) -> Result<Option<&Findings>> {
        while let Some(from) = self.next_teller() {
            if !mailbox.has(from, Traffic::Findings.topic())? {
                return Ok(None);
            }
            self.hear(mailbox, from)?;
        }
        Ok(Some(&self.sum))
    }

    pub(super) fn wait(&mut self, mailbox: &mut Mailbox) -> Result<&Findings> {
        while let Some(from) = self.next_teller() {
            self.hear(mailbox, from)?;
        }
        Ok(&self.sum)
    }

    fn next_teller(&self) -> Option<usize> {
        (self.heard < self.place.replicas.len()).then(|| self.place.rank_at(self.heard, self.teller))
    }

    fn hear(&mut self, mailbox: &mut Mailbox, from: usize) -> Result<()> {
        let (theirs, _): (Findings, _) = mailbox.receive(from, Traffic::Findings.topic(), Traffic::Findings)?;
        self.sum.totals.merge(theirs.totals);
        self.sum.reached_a_weight |= theirs.reached_a_weight;
        if self.heard == self.place.replicas.own() {
            self.sum.unit = theirs.unit;
        }
        self.heard += 1;
        Ok(())
    }
}

impl Findings {
    /// What turns a replica's gradients into its part of those of the mean loss.
    pub(super) fn factor(&self) -> f64 {
        self.unit.map_or(1.0, |unit| unit.0 / self.totals.weight())
    }
}

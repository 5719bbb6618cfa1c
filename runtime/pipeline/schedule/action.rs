//! The unit of a schedule.

use std::fmt;

use crate::{Error, ErrorKind, Result};

/// What an [`Action`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Work {
    /// `F`: the stage's outputs.
    Forward,
    /// `B`: all of its gradients.
    Backward,
    /// `I`: the gradients of its inputs, for which the stage before is waiting.
    InputGrad,
    /// `W`: the gradients that `I` left, for which nobody waits.
    WeightGrad,
}

const LETTERS: [(Work, char); 4] =
    [(Work::Forward, 'F'), (Work::Backward, 'B'), (Work::InputGrad, 'I'), (Work::WeightGrad, 'W')];

/// One stage's work on one microbatch. As text, `2F0` is stage 2's forward pass on microbatch 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Action {
    pub(crate) stage: usize,
    pub(crate) work: Work,
    pub(crate) microbatch: usize,
}

impl Action {
    /// Stages and microbatches count from 0.
    pub fn new(stage: usize, work: Work, microbatch: usize) -> Self {
        Self { stage, work, microbatch }
    }

    /// The stage that runs.
    pub fn stage(&self) -> usize {
        self.stage
    }

    /// What it computes.
    pub fn work(&self) -> Work {
        self.work
    }

    /// The microbatch that it runs on.
    pub fn microbatch(&self) -> usize {
        self.microbatch
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, letter) = LETTERS.iter().find(|(work, _)| *work == self.work).expect("every kind has a letter");
        write!(f, "{}{letter}{}", self.stage, self.microbatch)
    }
}

impl std::str::FromStr for Action {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = LETTERS.iter().find_map(|&(work, letter)| {
            let (stage, microbatch) = text.split_once(letter)?;
            Some(Self::new(stage.parse().ok()?, work, microbatch.parse().ok()?))
        });
        let hint = "write a stage, one of F, B, I and W, and a microbatch, as in 2F0";
        parsed.ok_or_else(|| Error::new(ErrorKind::Argument, format_args!("`{text}` is not an action; {hint}")))
    }
}

//! Turns what a run's backward passes add up to into the gradients of the unsplit model.

use std::collections::BTreeMap;

use super::census::Holders;
use super::mailbox::Mailbox;
use super::message::malformed;
use crate::optim::arithmetic;
use crate::{Param, Result, Tensor};

/// A rank's gradients during a run. If it is dropped unfinished, no optimizer will use them.
pub(super) struct Gradients(Vec<Entry>);

struct Entry {
    param: Param,
    holders: Vec<usize>,
    /// What it had before the run, kept apart so that the run's own factor does not scale it.
    earlier: Option<Tensor>,
}

impl Gradients {
    /// With `continued`, the gradients so far are part of the same mean as those to come.
    pub(super) fn begin(
        rank: usize,
        params: BTreeMap<String, Param>,
        mut holders: Holders,
        continued: bool,
    ) -> Result<Self> {
        let trainable = params.into_iter().filter(|(_, param)| param.is_trainable());
        let entry =
            |(name, param)| Entry { param, holders: holders.remove(&name).unwrap_or(vec![rank]), earlier: None };
        let mut gradients = Self(trainable.map(entry).collect());
        for entry in &mut gradients.0 {
            // Each copy of a tied weight has the whole earlier sum, which must count once.
            if entry.holders[0] != rank {
                entry.take()?;
            } else if !continued {
                entry.earlier = entry.take()?;
            }
        }
        Ok(gradients)
    }

    pub(super) fn finish(mut self, mailbox: &mut Mailbox, factor: f64) -> Result<()> {
        for entry in &mut self.0 {
            let mut sum = entry.take()?;
            if let Some(sum) = sum.as_mut().filter(|_| factor != 1.0) {
                arithmetic::scale(sum, factor)?;
            }
            let sum = entry.add_copies(mailbox, add(sum, entry.earlier.clone())?)?;
            entry.earlier = None;
            entry.param.leaf().update(|total| Ok(std::mem::replace(total, sum)))?;
        }
        self.0.clear();
        Ok(())
    }
}

impl Entry {
    fn take(&self) -> Result<Option<Tensor>> {
        self.param.leaf().update(|sum| Ok(sum.take()))
    }

    /// The first holder adds up and the others get its result, so all copies stay equal to the bit.
    fn add_copies(&self, mailbox: &mut Mailbox, mut sum: Option<Tensor>) -> Result<Option<Tensor>> {
        let (first, others) = (self.holders[0], &self.holders[1..]);
        if first != mailbox.rank {
            mailbox.send_state(first, sum)?;
            return self.receive(mailbox, first);
        }
        for &other in others {
            sum = add(sum, self.receive(mailbox, other)?)?;
        }
        others.iter().try_for_each(|&other| mailbox.send_state(other, sum.clone()))?;
        Ok(sum)
    }

    fn receive(&self, mailbox: &mut Mailbox, from: usize) -> Result<Option<Tensor>> {
        let own = self.param.meta();
        match self.param.device().scope(|| mailbox.receive_state(from))? {
            Some(sum) if sum.shape() != own.shape() || sum.dtype() != own.dtype().compute() => {
                Err(malformed(format_args!("a tied weight that is {own:?} has a gradient that is {:?}", sum.meta())))
            }
            sum => Ok(sum.inspect(|sum| sum.buffer().recharge_as_state())),
        }
    }
}

fn add(sum: Option<Tensor>, more: Option<Tensor>) -> Result<Option<Tensor>> {
    match (sum, more) {
        (Some(mut sum), Some(more)) => sum.add_in_place(&more).map(|()| Some(sum)),
        (sum, more) => Ok(sum.or(more)),
    }
}

impl Drop for Gradients {
    fn drop(&mut self) {
        self.0.iter().for_each(|entry| entry.param.leaf().mark_incomplete());
    }
}

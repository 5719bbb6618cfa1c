//! Turns what a run's backward passes add up to into the gradients of the unsplit model.
//!
//! Each rank scales its own, the replicas add up theirs, and then the holders of each tied weight do.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::census::Holders;
use super::place::Place;
use crate::autograd::Leaf;
use crate::nn::Params;
use crate::optim::arithmetic;
use crate::world::{Group, Mailbox, Summation};
use crate::{Device, Meta, Param, Result, Tensor};

/// A rank's gradients during a run.
pub(super) struct Gradients {
    entries: Entries,
    over_replicas: Summation,
    bucket_bytes: usize,
}

/// In the reverse of the model's order, which is about that in which backward reaches them. If any are left when this
/// is dropped, no optimizer will use their gradients.
pub(super) struct Entries(Vec<Entry>);

struct Entry {
    name: String,
    param: Param,
    holders: Vec<usize>,
    /// What it had before the run, kept apart so that the run's own factor does not scale it.
    earlier: Option<Tensor>,
}

impl Gradients {
    /// With `continued`, the gradients so far are part of the same mean as those to come.
    pub(super) fn begin(
        place: &Place,
        params: &Params,
        holders: &Holders,
        continued: bool,
        bucket_bytes: usize,
    ) -> Result<Self> {
        let entry = |(name, param): (&str, &Param)| Entry {
            name: name.to_owned(),
            param: param.clone(),
            holders: holders[name].clone(),
            earlier: None,
        };
        let mut entries = Entries(params.iter().filter(|(_, param)| param.is_trainable()).map(entry).collect());
        entries.0.reverse();
        for entry in &mut entries.0 {
            // Each replica, and each copy of a tied weight, has the whole earlier sum, which must count once.
            if place.replicas.own() > 0 || entry.holders[0] != place.everyone.own() {
                entry.take()?;
            } else if !continued {
                entry.earlier = entry.take()?;
            }
        }
        let over_replicas = Summation::new(place.replicas.clone(), entries.0.iter().map(Entry::form), bucket_bytes);
        Ok(Self { entries, over_replicas, bucket_bytes })
    }

    /// Starts to add up the next gradients, as far as they are whole.
    pub(super) fn advance(
        &mut self,
        mailbox: &mut Mailbox,
        factor: f64,
        is_whole: &dyn Fn(&Arc<Leaf>) -> bool,
    ) -> Result<()> {
        for entry in self.entries.0[self.over_replicas.given()..].iter_mut().take_while(|it| is_whole(it.param.leaf()))
        {
            let mut sum = entry.take()?;
            if let Some(sum) = sum.as_mut().filter(|_| factor != 1.0) {
                arithmetic::scale(sum, factor)?;
            }
            if let (Some(sum), Some(earlier)) = (&mut sum, &entry.earlier) {
                sum.add_in_place(earlier)?;
            }
            self.over_replicas.give(sum.or(entry.earlier.take()));
        }
        self.over_replicas.advance(mailbox)
    }

    pub(super) fn finish(mut self, mailbox: &mut Mailbox, factor: f64) -> Result<Entries> {
        self.advance(mailbox, factor, &|_| true)?;
        let (entries, mut sums) = (&self.entries.0, self.over_replicas.finish(mailbox)?);
        // Every holder takes its groups, and the weights in each, in the same order.
        let mut ties = BTreeMap::<&[usize], BTreeMap<&str, usize>>::new();
        for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.holders.len() > 1) {
            ties.entry(&entry.holders).or_default().insert(&entry.name, at);
        }
        for (holders, tied) in ties {
            let (group, forms) =
                (Group::new(mailbox, holders.iter().copied()), tied.values().map(|&at| entries[at].form()));
            let mut summation = Summation::new(group, forms, self.bucket_bytes);
            tied.values().for_each(|&at| summation.give(sums[at].take()));
            tied.values().zip(summation.finish(mailbox)?).for_each(|(&at, sum)| sums[at] = sum);
        }
        for (entry, sum) in entries.iter().zip(sums) {
            entry.param.leaf().update(|total| Ok(std::mem::replace(total, sum)))?;
        }
        Ok(self.entries)
    }
}

impl Entries {
    /// The run has succeeded on every rank.
    pub(super) fn confirm(mut self) {
        self.0.clear();
    }
}

impl Entry {
    fn take(&self) -> Result<Option<Tensor>> {
        self.param.leaf().update(|sum| Ok(sum.take()))
    }

    /// That of its gradient.
    fn form(&self) -> (Meta, Device) {
        (Meta::new(self.param.meta().shape(), self.param.dtype().compute()), self.param.device())
    }
}

impl Drop for Entries {
    fn drop(&mut self) {
        self.0.iter().for_each(|entry| entry.param.leaf().mark_incomplete());
    }
}

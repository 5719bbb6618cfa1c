//! Keeps the replicas' values equal: after a run their buffers, and after a step their parameters.

use super::Rank;
use crate::nn::Params;
use crate::optim::{Optimizer, Share};
use crate::world::message::fingerprint;
use crate::{Param, Result, ensure};

impl Rank {
    /// As [`Optimizer::step`], but no rank changes a parameter until every rank is sure that it can.
    pub fn step(&mut self, optimizer: &mut Optimizer) -> Result<()> {
        self.together(|rank| {
            rank.shard(optimizer)?;
            let due = optimizer.due();
            let names: Vec<_> = due.iter().map(|(name, ..)| name).collect();
            let intent = fingerprint(&(names, optimizer.settings()));
            optimizer.step_if(|| {
                let (all, width) = (rank.meet("step", intent)?, rank.place.pipeline.len());
                let odd = (width..all.len()).find(|&other| all[other] != all[other % width]);
                let why = "differ in their optimizers' settings, or in which parameters have gradients";
                ensure!(odd.is_none(), Pipeline, "replicas 0 and {} {why}", odd.unwrap_or(0) / width);
                Ok(())
            })?;
            let sharded = if rank.shards_optimizer { &due[..] } else { &[] };
            sharded.iter().try_for_each(|(name, param, keeper)| rank.take_from(*keeper, name, param))
        })
    }

    pub(super) fn shard(&self, optimizer: &mut Optimizer) -> Result<()> {
        optimizer.shard(self.share_of_state())
    }

    pub(super) fn share_of_state(&self) -> Share {
        if self.shards_optimizer { Share { own: self.replica(), replicas: self.replicas() } } else { Share::WHOLE }
    }

    /// Runs `body`, and then gives each buffer that it has set the value of the first replica that did so.
    pub(super) fn with_buffers_in_line<R>(
        &mut self,
        model: &Params,
        body: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        if self.replicas() == 1 {
            return body(self);
        }
        let before: Vec<_> = model.iter().map(|(_, param)| param.replacements()).collect();
        let result = body(self)?;
        let is_set = |(at, (_, param)): (usize, (&str, &Param))| (param.replacements() != before[at]).then_some(at);
        let own: Vec<_> = model.iter().enumerate().filter_map(is_set).collect();
        let lists = self.place.replicas.meet(&mut self.mailbox, "compare their buffers", own)?;
        for (at, (name, param)) in model.iter().enumerate() {
            if let Some(replica) = lists.iter().position(|list| list.binary_search(&at).is_ok()) {
                self.take_from(replica, name, param)?;
            }
        }
        Ok(result)
    }

    /// The value is replaced only once all of the new one has come.
    fn take_from(&mut self, replica: usize, name: &str, param: &Param) -> Result<()> {
        let what = format!("the value of `{name}`");
        let theirs = self.place.replicas.broadcast(&mut self.mailbox, replica, &param.tensor().detach(), &what)?;
        theirs.map_or(Ok(()), |value| param.replace(value))
    }
}

//! Where a rank stands among stages and replicas. The ranks of one replica have consecutive numbers.

use std::ops::Range;

use crate::Result;
use crate::world::{Group, Mailbox};

pub(super) struct Place {
    pub(super) everyone: Group,
    /// The ranks of its replica, in the order of the schedule's.
    pub(super) pipeline: Group,
    /// The ranks that have its stages, one in each replica.
    pub(super) replicas: Group,
}

impl Place {
    /// `width` is the number of the schedule's ranks.
    pub(super) fn new(mailbox: &mut Mailbox, width: usize) -> Result<Self> {
        let (position, ranks) = (mailbox.rank % width, mailbox.board.ranks());
        let first = mailbox.rank - position;
        Ok(Self {
            everyone: Group::new(mailbox, 0..ranks),
            pipeline: Group::new(mailbox, first..first + width),
            replicas: Group::new(mailbox, (position..ranks).step_by(width)).with_collectives(mailbox)?,
        })
    }

    pub(super) fn rank_at(&self, replica: usize, position: usize) -> usize {
        replica * self.pipeline.len() + position
    }

    /// The microbatches of a replica, among so many. The first replicas take any that are left over.
    pub(super) fn share(&self, replica: usize, microbatches: usize) -> Range<usize> {
        let (each, extra) = (microbatches / self.replicas.len(), microbatches % self.replicas.len());
        let start = |replica: usize| replica * each + replica.min(extra);
        start(replica)..start(replica + 1)
    }
}

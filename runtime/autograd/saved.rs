//! A tensor that a node keeps for backward.

use super::Edge;
use crate::op::def::Slot;
use crate::op::{Arrangement, Frame};
use crate::recompute::{self, Hold};
use crate::{Result, Tensor};

/// It has no edge, so a node that keeps its own output makes no cycle.
pub(crate) struct Saved {
    pub(crate) slot: Slot,
    /// Its place in a `Tensor[]`.
    pub(super) item: usize,
    /// A bit for each argument whose gradient reads it.
    pub(crate) readers: u64,
    arrangement: Arrangement,
    pub(crate) hold: Hold,
}

impl Saved {
    pub(super) fn new(slot: Slot, item: usize, readers: u64, tensor: &Tensor) -> Self {
        Self { slot, item, readers, arrangement: Arrangement::of(tensor), hold: recompute::hold(tensor.buffer()) }
    }

    /// Puts it into its place in the frame.
    pub(super) fn restore(&self, frame: &mut Frame, edge: Option<Edge>) -> Result<()> {
        self.arrangement.restore(&mut frame[self.slot].items_mut()[self.item], self.hold.fetch()?, edge)
    }
}

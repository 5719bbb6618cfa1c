//! A tensor that a node keeps for backward.

use super::Edge;
use crate::op::def::Slot;
use crate::recompute::{self, Hold};
use crate::tensor::View;
use crate::{Result, Tensor};

/// It has no edge, so a node that keeps its own output makes no cycle.
pub(crate) struct Saved {
    pub(crate) slot: Slot,
    /// Its place in a `Tensor[]`.
    pub(super) item: usize,
    /// A bit for each argument whose gradient reads it.
    pub(crate) readers: u64,
    view: View,
    pub(crate) hold: Hold,
}

impl Saved {
    pub(super) fn new(slot: Slot, item: usize, readers: u64, tensor: &Tensor) -> Self {
        Self { slot, item, readers, view: tensor.view().clone(), hold: recompute::hold(tensor.buffer()) }
    }

    pub(super) fn restore(&self, edge: Option<Edge>) -> Result<Tensor> {
        Ok(Tensor::from_parts(self.hold.fetch()?, self.view.clone(), edge))
    }
}

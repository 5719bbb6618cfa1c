//! Keeps track of the leaves' sums while a pass adds to them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Leaf, Node};
use crate::{DType, Tensor};

/// The leaves that hold part of a pass. If it ends early, by an error or a panic, no optimizer may use them.
#[derive(Default)]
pub(crate) struct Touched(Mutex<Vec<Arc<Leaf>>>);

impl Touched {
    pub(super) fn add(&self, leaf: &Arc<Leaf>) {
        self.leaves().push(leaf.clone());
    }

    pub(super) fn complete(&self) {
        self.leaves().clear();
    }

    fn leaves(&self) -> MutexGuard<'_, Vec<Arc<Leaf>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Touched {
    fn drop(&mut self) {
        self.leaves().iter().for_each(|leaf| leaf.mark_incomplete());
    }
}

/// Lets a gradient kernel take a leaf's sum. The leaf gets it back as that kernel's gradient.
#[derive(Clone)]
pub(crate) struct Loan(Arc<Node>, Arc<Touched>);

impl Loan {
    pub(super) fn new(node: Arc<Node>, touched: Arc<Touched>) -> Self {
        Self(node, touched)
    }

    /// Whether an argument's gradient goes to a sum that is state, and has compute precision.
    pub(crate) fn keeps_sum_of(&self, arg: usize) -> bool {
        self.0.leaf_of(arg).is_some_and(|(leaf, _)| !leaf.is_in_flight())
    }

    pub(crate) fn dtype_of(&self, arg: usize) -> Option<DType> {
        Some(self.0.leaf_of(arg)?.1.dtype())
    }

    /// The sum for an argument, if there is one with that argument's shape and this dtype, and `suits` agrees.
    pub(crate) fn take(&self, arg: usize, dtype: DType, suits: impl FnOnce(&mut Tensor) -> bool) -> Option<Tensor> {
        let (leaf, meta) = self.0.leaf_of(arg)?;
        let sum = leaf.take_if(|sum| (sum.shape(), sum.dtype()) == (meta.shape(), dtype) && suits(sum))?;
        self.1.add(leaf);
        Some(sum)
    }
}

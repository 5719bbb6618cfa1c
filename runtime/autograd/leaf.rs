//! Where gradients end up.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use opforge_kernels::memory::Account;

use super::Edge;
use super::part::Share;
use crate::{Result, Tensor, ensure};

/// The running sum of the gradients of a parameter, or of a tensor that asked for them.
#[derive(Default)]
pub(crate) struct Leaf(Mutex<Sum>);

#[derive(Default)]
struct Sum {
    /// Contiguous, and in at least f32.
    total: Option<Tensor>,
    incomplete: bool,
    /// It is on its way to another stage, so it stays an activation in the dtype that it has.
    in_flight: bool,
}

impl Leaf {
    /// For an input of a pipeline stage.
    pub(crate) fn in_flight() -> Self {
        Self(Mutex::new(Sum { in_flight: true, ..Sum::default() }))
    }

    pub(super) fn is_in_flight(&self) -> bool {
        self.lock().in_flight
    }

    pub(crate) fn gradient(&self) -> Result<Option<Tensor>> {
        self.update(|total| Ok(total.clone()))
    }

    /// Lends out the sum, to be scaled or replaced.
    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut Option<Tensor>) -> Result<R>) -> Result<R> {
        let mut sum = self.lock();
        ensure!(!sum.incomplete, Autograd, "the gradient is incomplete because a backward pass failed; call zero_grad");
        change(&mut sum.total)
    }

    pub(super) fn add(&self, share: Share) -> Result<()> {
        let Sum { total, in_flight, .. } = &mut *self.lock();
        let mut gradient = match share {
            _ if *in_flight => return share.add_to(total),
            Share::Part(part) => return part.add_to(total, part.dtype().compute(), Account::State),
            Share::Whole(gradient) => gradient,
        };
        if let Some(total) = total {
            return total.add_in_place(&gradient);
        }
        let dtype = gradient.dtype().compute();
        match gradient.dtype() == dtype && gradient.unshared_buffer().is_some() {
            true => gradient.buffer().recharge_as_state(),
            false => gradient = gradient.copied(dtype, Account::State)?,
        }
        *total = Some(gradient.with_edge(None));
        Ok(())
    }

    pub(super) fn take_if(&self, suits: impl FnOnce(&mut Tensor) -> bool) -> Option<Tensor> {
        self.lock().total.take_if(suits)
    }

    pub(crate) fn mark_incomplete(&self) {
        self.lock().incomplete = true;
    }

    pub(crate) fn set(&self, total: Tensor) {
        *self.lock() = Sum { total: Some(total), ..Sum::default() };
    }

    pub(crate) fn clear(&self) {
        *self.lock() = Sum::default();
    }

    fn lock(&self) -> MutexGuard<'_, Sum> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Tensor {
    /// The same values as a new starting point of the graph, whose gradient [`Tensor::grad`] gives after backward.
    pub fn requiring_grad(self) -> Result<Self> {
        ensure!(self.dtype().is_float(), DType, "only a float can have a gradient, not {:?}", self.meta());
        let dtype = self.dtype();
        Ok(self.converted(dtype)?.with_edge(Some(Edge::Leaf(Arc::default()))))
    }

    /// Whether a gradient would flow through it.
    pub fn requires_grad(&self) -> bool {
        self.edge().is_some()
    }

    /// The sum of the gradients that have reached a tensor made by [`Tensor::requiring_grad`], if any has.
    ///
    /// # Errors
    /// For the result of an op, whose gradient is not kept: ask [`Backward::gradients`](super::Backward::gradients).
    pub fn grad(&self) -> Result<Option<Self>> {
        match self.edge() {
            None => Ok(None),
            Some(Edge::Leaf(leaf)) => leaf.gradient()?.map(|total| total.converted(self.dtype())).transpose(),
            Some(Edge::Node(..)) => {
                crate::bail!(Autograd, "the gradient of an op's result is not kept; ask Backward::gradients for it")
            }
        }
    }
}

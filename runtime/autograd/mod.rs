//! Gradients.
//!
//! An op whose input wants a gradient leaves a node that holds only the tensors which the wanted gradients read.
//! [`Tensor::backward`](crate::Tensor::backward) covers most needs; [`Backward`] has the options.

mod backward;
mod engine;
mod leaf;
mod mode;
mod node;
mod part;
pub(crate) mod rule;
mod saved;
mod sums;

pub(crate) use backward::Root;
pub use backward::{Backward, WeightHalf};
pub(crate) use engine::{Watcher, reachable};
pub(crate) use leaf::Leaf;
pub use mode::{CompositeMode, RuleKind, RuleRun, is_grad_enabled, no_grad, observe_rules};
pub(crate) use mode::{opaque, with_grad};
pub(crate) use node::{Draft, Edge, Node};
pub(crate) use sums::Loan;

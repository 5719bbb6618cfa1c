//! Trading time for memory: dropping activations in forward, and making them again in backward.
//!
//! Your code runs once. The op calls that it makes are logged, and backward replays those that it needs, to the same
//! bits. So captured tensors, dropout, side effects and data-dependent control flow need no care.
//!
//! | | What is kept |
//! | --- | --- |
//! | [`recompute`] | the region's inputs |
//! | [`Selective`] | also what would be costly to make again |
//! | [`Budget`] | whatever fits into a number of bytes |

mod budget;
mod evictor;
mod holder;
mod log;
mod plan;
mod replay;
mod selective;

pub use budget::Budget;
pub(crate) use holder::{Call, Hold, Source};
pub(crate) use log::{Entry, hold, suspended};
pub(crate) use replay::backward_pass;
pub use selective::{CallCost, Selective};

/// Runs `body` once, keeping for backward only the tensors that enter it, however they get in.
///
/// ```
/// use opforge::{DType, Tensor, memory::retained_bytes, recompute};
///
/// let x = Tensor::ones([100], DType::F32)?.requiring_grad()?;
/// let y = recompute(|| x.exp()?.sin()?.tanh()?.sum())?;
/// assert_eq!(retained_bytes([&y]), 400);
/// y.backward()?;
/// # Ok::<(), opforge::Error>(())
/// ```
pub fn recompute<R>(body: impl FnOnce() -> R) -> R {
    log::region(log::Policy::Full, body)
}

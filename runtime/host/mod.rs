//! Ops for another framework, which owns the tensors and the graph. PyTorch and candle are served through this.
//!
//! A host needs four things of an op, whatever its body:
//!
//! | For | It calls |
//! | --- | --- |
//! | The shapes of the results | [`Call::forward`], with tensors on [`Device::Meta`](crate::Device::Meta) |
//! | The results | [`Call::forward`] |
//! | Which tensors to keep | [`Call::retention`] |
//! | The gradients, from those alone | [`Call::gradient`] and [`Gradient::run`] |
//!
//! A tensor is known by its *place*: the inputs are numbered in order, with each `Tensor[]` spread out and nothing for
//! an absent one, and the results follow. Each result is row-major in a buffer of its own, so the host may write it.
//! No input is ever written, and a panic comes back as an error.
//!
//! ```
//! use opforge::host::Call;
//! use opforge::{Tensor, ops};
//!
//! let (x, y) = (Tensor::vector(&[1.0, 2.0])?, Tensor::vector(&[3.0, 4.0])?);
//! let (call, _product) = Call::forward(ops::OPS.get("mul")?, vec![x.into(), (&y).into()], &[0])?;
//! let retention = call.retention(&[0]);
//! assert_eq!(retention.kept, [1]);
//! let x_grad = call.gradient(&retention.wanted, &[0]).run(vec![y, Tensor::vector(&[1.0, 0.5])?])?;
//! assert_eq!(x_grad[0].to_vec::<f64>()?, [3.0, 2.0]);
//! # Ok::<(), opforge::Error>(())
//! ```
//!
//! With the feature `dlpack`, `from_dlpack` and `to_dlpack` lend tensors in and out. Their types are those of the
//! crate `dlpark`, which is exported here.

mod call;
#[cfg(feature = "dlpack")]
mod dlpack;
mod gradient;
mod sizes;
mod stream;

pub use call::{Call, Retention};
pub use gradient::Gradient;
pub use opforge_kernels::cuda::ForeignStream;
#[doc(hidden)]
pub use opforge_kernels::memory::in_vectors;
#[doc(hidden)]
pub use sizes::SizeOrigin;
pub use stream::on_stream;
#[cfg(feature = "dlpack")]
pub use {
    dlpack::{from_dlpack, to_dlpack},
    dlpark,
};

use crate::{Result, Tensor};

/// The elements in row-major order, as any type of their size. A result that was made [`in_vectors`] needs no copy.
#[doc(hidden)]
pub fn into_vec<T: bytemuck::Pod>(tensor: Tensor) -> Result<Vec<T>> {
    tensor.ensure_on_host()?;
    Ok(tensor.into_unshared()?.into_buffer().into_vec())
}

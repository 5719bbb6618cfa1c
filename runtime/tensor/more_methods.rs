//! Where methods go that are added to `Tensor`.

use bytemuck::TransparentWrapper;

use super::Tensor;

/// More methods of every [`Tensor`], which dereferences to this. Call them as any other: `x.normalize()`.
///
/// Rust looks here last, so a method of your own with one of these names is still the one that is called. That is how
/// a release can add ops and break no program. For a path, use the function in [`ops`](crate::ops).
#[derive(Debug, TransparentWrapper)]
#[repr(transparent)]
pub struct MoreMethods(pub(crate) Tensor);

impl std::ops::Deref for Tensor {
    type Target = MoreMethods;

    fn deref(&self) -> &MoreMethods {
        MoreMethods::wrap_ref(self)
    }
}

//! A tensor's shape and dtype, without its data.

use opforge_kernels::DType;
use opforge_kernels::layout::{Dims, dims};

use crate::{Error, ErrorKind, Result};

/// A shape and a dtype. Shape rules work on these, and a kernel gets one for a `no_need_buffer` argument.
#[derive(PartialEq, Eq, Hash)]
pub struct Meta {
    shape: Dims,
    dtype: DType,
}

impl Meta {
    /// Describes a tensor.
    #[inline]
    pub fn new(shape: &[usize], dtype: DType) -> Self {
        Self { shape: dims(shape), dtype }
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of dimensions.
    pub fn ndim(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements, or `usize::MAX` if that overflows.
    pub fn numel(&self) -> usize {
        self.shape.iter().fold(1, |product, &size| product.saturating_mul(size))
    }

    /// The index of a dimension that counts from the end if negative. A 0-d tensor accepts 0 and -1.
    pub fn axis(&self, dim: i64) -> Result<usize> {
        axis(dim, &self.shape)
    }

    /// The size of the dimension that [`Meta::axis`] finds, which is 1 for a 0-d tensor.
    pub fn size(&self, dim: i64) -> Result<usize> {
        Ok(self.shape.get(self.axis(dim)?).copied().unwrap_or(1))
    }

    /// The shape as an array, for destructuring.
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        let wrong =
            |_| Error::new(ErrorKind::Shape, format_args!("expected {N} dimensions, not shape {:?}", self.shape()));
        self.shape().try_into().map_err(wrong)
    }
}

impl Clone for Meta {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(&self.shape, self.dtype)
    }
}

/// As `f32[2, 3]`.
impl std::fmt::Display for Meta {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.dtype, format_args!("{:?}", self.shape()))
    }
}

impl std::fmt::Debug for Meta {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// The place among `len` items of an index that counts from the end if negative.
pub(crate) fn position(index: i64, len: usize) -> Option<usize> {
    let distance = usize::try_from(index.unsigned_abs()).ok()?;
    if index < 0 { len.checked_sub(distance) } else { Some(distance).filter(|&index| index < len) }
}

pub(crate) fn axis(dim: i64, shape: &[usize]) -> Result<usize> {
    position(dim, shape.len().max(1))
        .ok_or_else(|| Error::new(ErrorKind::Shape, format_args!("dim {dim} is out of range for shape {shape:?}")))
}

//! Where a tensor's elements lie in its buffer.

use smallvec::{SmallVec, smallvec};

use crate::{Error, Result};

/// Sizes or strides, one for each dimension.
pub type Dims = SmallVec<[usize; 4]>;

/// The most dimensions that a tensor may have, so that a set of them fits a `u64`.
pub const MAX_DIMS: usize = 64;

/// A shape, with strides and an offset that count elements.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Layout {
    shape: Dims,
    strides: Dims,
    offset: usize,
}

impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Self {
        Self { shape: dims(&self.shape), strides: dims(&self.strides), offset: self.offset }
    }
}

/// A copy, without the loop or the call that `Dims` would make for a few values.
#[inline]
pub fn dims(values: &[usize]) -> Dims {
    match *values {
        [] => Dims::new(),
        [a] => Dims::from_buf_and_len([a, 0, 0, 0], 1),
        [a, b] => Dims::from_buf_and_len([a, b, 0, 0], 2),
        [a, b, c] => Dims::from_buf_and_len([a, b, c, 0], 3),
        _ => Dims::from_slice(values),
    }
}

/// The number of elements of a shape, if every stride and byte count that follows from it is safe from overflow.
#[inline]
pub fn checked_numel(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_DIMS {
        return Err(Error::TooManyDims(shape.len()));
    }
    let nonzero = shape.iter().try_fold(1_usize, |product, &size| product.checked_mul(size.max(1)));
    match nonzero {
        Some(count) if count <= isize::MAX as usize / 8 => Ok(if shape.contains(&0) { 0 } else { count }),
        _ => Err(Error::TooLarge(shape.to_vec())),
    }
}

/// The shape to which two shapes broadcast, if there is one.
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return None;
        }
    }
    Some(shape)
}

/// The strides of a row-major array.
#[inline]
pub fn contiguous_strides(shape: &[usize]) -> Dims {
    let mut strides = dims(shape);
    let mut step = 1;
    for stride in strides.iter_mut().rev() {
        let size = std::mem::replace(stride, step);
        step *= size.max(1);
    }
    strides
}

impl Layout {
    /// Row-major, from the start of the buffer.
    #[inline]
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        checked_numel(shape)?;
        Ok(Self { shape: dims(shape), strides: contiguous_strides(shape), offset: 0 })
    }

    /// Any layout. There must be a stride for each size.
    pub fn strided(shape: &[usize], strides: &[usize], offset: usize) -> Result<Self> {
        assert_eq!(shape.len(), strides.len(), "one stride for each dimension");
        let offset = if checked_numel(shape)? == 0 { 0 } else { offset };
        Ok(Self { shape: dims(shape), strides: dims(strides), offset })
    }

    /// The size of each dimension.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance between neighbours along each dimension.
    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The position of the first element.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.shape.iter().product()
    }

    /// One past the last position, or `None` if that overflows.
    pub fn end(&self) -> Option<usize> {
        if self.numel() == 0 {
            return Some(0);
        }
        self.dims().try_fold(self.offset.checked_add(1)?, |end, (size, stride)| {
            end.checked_add((size - 1).checked_mul(stride)?)
        })
    }

    /// Whether the elements lie in row-major order without gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        is_contiguous(&self.shape, &self.strides)
    }

    /// The same elements repeated to fill `shape`, if they broadcast to it.
    pub fn broadcast_to(&self, shape: &[usize]) -> Option<Self> {
        let added = shape.len().checked_sub(self.shape.len())?;
        let mut strides: Dims = smallvec![0; shape.len()];
        for (dim, (size, stride)) in self.dims().enumerate() {
            if size == shape[added + dim] {
                strides[added + dim] = stride;
            } else if size != 1 {
                return None;
            }
        }
        Self::strided(shape, &strides, self.offset).ok()
    }

    /// The same elements in the same order under another shape of equal count, if strides can express that.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        if self.is_contiguous() {
            return Self::strided(shape, &contiguous_strides(shape), self.offset).ok();
        }
        // Each new dimension must cut one evenly spaced run of the old ones.
        let mut runs = coalesce(self.dims());
        let mut strides: Dims = smallvec![1; shape.len()];
        let (mut left, mut step) = (1, 1);
        for (stride, &size) in strides.iter_mut().zip(shape).rev().filter(|(_, size)| **size != 1) {
            if left == 1 {
                (left, step) = runs.pop()?;
            }
            if left % size != 0 {
                return None;
            }
            *stride = step;
            (left, step) = (left / size, step * size);
        }
        Self::strided(shape, &strides, self.offset).ok()
    }

    /// `length` items of one dimension, from `start` on.
    pub fn narrowed(&self, dim: usize, start: usize, length: usize) -> Result<Self> {
        let mut shape = dims(&self.shape);
        shape[dim] = length;
        Self::strided(&shape, &self.strides, self.offset.saturating_add(start.saturating_mul(self.strides[dim])))
    }

    /// The same elements with their dimensions in this order.
    #[must_use]
    pub fn permuted(&self, order: &[usize]) -> Self {
        let [shape, strides] = [&self.shape, &self.strides].map(|own| order.iter().map(|&dim| own[dim]).collect());
        Self { shape, strides, offset: self.offset }
    }

    /// Takes this layout's positions to number the elements of `outer` in row-major order, and says where those lie,
    /// if strides can express that.
    pub fn through(&self, outer: &Self) -> Option<Self> {
        if self.numel() == 0 {
            return Self::contiguous(&self.shape).ok();
        }
        let row_major = contiguous_strides(&outer.shape);
        let coordinate = |position: usize, dim: usize| position / row_major[dim] % outer.shape[dim];
        let stays_within = |dim: usize| {
            let reach: usize = self.dims().map(|(size, stride)| (size - 1) * coordinate(stride, dim)).sum();
            coordinate(self.offset, dim) + reach < outer.shape[dim]
        };
        let place = |position| (0..outer.shape.len()).map(|dim| coordinate(position, dim) * outer.strides[dim]).sum();
        (0..outer.shape.len()).all(stays_within).then(|| Self {
            shape: dims(&self.shape),
            strides: self.strides.iter().copied().map(place).collect(),
            offset: outer.offset + place(self.offset),
        })
    }

    fn dims(&self) -> impl Iterator<Item = (usize, usize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }
}

#[inline]
pub(crate) fn is_contiguous(shape: &[usize], strides: &[usize]) -> bool {
    let mut expected = 1;
    let dense = shape.iter().zip(strides).rev().all(|(&size, &stride)| {
        let fits = size == 1 || stride == expected;
        expected *= size;
        fits
    });
    dense || shape.contains(&0)
}

/// Whether each stride steps past all that the smaller ones reach.
pub(crate) fn is_one_to_one(extents: &mut [(usize, usize)]) -> bool {
    extents.sort_unstable_by_key(|&(_, stride)| stride);
    let nested = |reach: usize, &(size, stride): &(usize, usize)| {
        (size - 1).checked_mul(stride)?.checked_add(reach).filter(|_| stride > reach)
    };
    extents.iter().any(|&(size, _)| size == 0) || extents.iter().try_fold(0, nested).is_some()
}

/// Drops the dimensions of size one from (size, stride) pairs, and merges neighbours that step evenly.
pub(crate) fn coalesce(dims: impl Iterator<Item = (usize, usize)>) -> SmallVec<[(usize, usize); 3]> {
    let mut merged = SmallVec::<[(usize, usize); 3]>::new();
    for (size, stride) in dims.filter(|&(size, _)| size != 1) {
        match merged.last_mut() {
            Some(outer) if Some(outer.1) == size.checked_mul(stride) => *outer = (outer.0 * size, stride),
            _ => merged.push((size, stride)),
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zero_does_not_hide_an_overflow() {
        assert_eq!(checked_numel(&[3, 0, 2]), Ok(0));
        assert!(checked_numel(&[usize::MAX, 0, 2]).is_err());
    }

    #[test]
    fn shapes_broadcast_from_the_right() {
        assert_eq!(broadcast_shapes(&[4, 1, 0], &[3, 1]).unwrap()[..], [4, 3, 0]);
        assert_eq!(broadcast_shapes(&[2], &[3]), None);
    }

    #[test]
    fn a_slice_is_reshaped_only_within_its_runs() {
        let third = Layout::strided(&[2, 5, 6], &[90, 18, 1], 6).unwrap();
        assert_eq!(third.reshaped(&[10, 2, 3]).unwrap().strides(), [18, 3, 1]);
        assert_eq!(third.reshaped(&[2, 30]), None);
    }
}

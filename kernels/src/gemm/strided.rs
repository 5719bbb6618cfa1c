//! An input that a kernel reads in place, whatever its strides.

use super::{Elements, Matrix};

/// The position of the element with this row-major `index` in `shape`. Strides align with the end of the shape.
pub(crate) fn offset(mut index: usize, shape: &[usize], strides: &[usize]) -> usize {
    let mut offset = 0;
    for (&size, &stride) in shape.iter().rev().zip(strides.iter().rev()) {
        offset += index % size * stride;
        index /= size;
    }
    offset
}

/// An array whose first element is the first of a slice.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a, D> {
    pub(crate) data: D,
    pub(crate) shape: &'a [usize],
    pub(crate) strides: &'a [usize],
}

impl<'a, D: Elements> Strided<'a, D> {
    /// There must be a stride for each size.
    pub fn new(data: D, shape: &'a [usize], strides: &'a [usize]) -> Self {
        assert_eq!(shape.len(), strides.len(), "one stride for each dimension");
        Self { data, shape, strides }
    }

    /// The size and stride of each dimension, from the last, and then those of dimensions that broadcasting adds.
    fn dims_from_last(&self) -> impl Iterator<Item = (usize, usize)> {
        let dims = self.shape.iter().zip(self.strides).rev();
        dims.map(|(&size, &stride)| (size, if size == 1 { 0 } else { stride })).chain(std::iter::repeat((1, 0)))
    }

    /// The sizes and the strides of the last two dimensions.
    fn matrix_dims(&self) -> ([usize; 2], [usize; 2]) {
        let [rows, cols] = [1, 0].map(|back| self.dims_from_last().nth(back).unwrap_or_default());
        ([rows.0, cols.0], [rows.1, cols.1])
    }

    /// The last two sizes.
    pub fn matrix_shape(&self) -> [usize; 2] {
        self.matrix_dims().0
    }

    /// The product of the other sizes.
    pub fn batch_len(&self) -> usize {
        self.shape.iter().rev().skip(2).product()
    }

    /// The matrix with this row-major index in `batch`, to which the leading dimensions broadcast.
    pub fn matrix(&self, batch: &[usize], index: usize) -> Matrix<D> {
        self.broadcast_matrix(batch, index, self.matrix_shape())
    }

    /// As [`Strided::matrix`], where the last two dimensions broadcast to `shape` too.
    pub fn broadcast_matrix(&self, batch: &[usize], mut index: usize, shape: [usize; 2]) -> Matrix<D> {
        let mut start = 0;
        for (&size, (_, stride)) in batch.iter().rev().zip(self.dims_from_last().skip(2)) {
            start += index % size * stride;
            index /= size;
        }
        Matrix::strided(self.data.skip(start), shape, self.matrix_dims().1)
    }

    /// The rows of all matrices as one matrix, if they are evenly spaced.
    pub fn stacked_rows(&self) -> Option<Matrix<D>> {
        let ([_, cols], [_, col_stride]) = self.matrix_dims();
        let mut dims = self.dims_from_last().take(self.shape.len()).skip(1).filter(|&(size, _)| size != 1);
        let (mut rows, row_stride) = dims.next().unwrap_or((1, 0));
        for (size, stride) in dims {
            if stride != rows * row_stride {
                return None;
            }
            rows *= size;
        }
        Some(Matrix::strided(self.data, [rows, cols], [row_stride, col_stride]))
    }
}

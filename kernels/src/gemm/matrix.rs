//! Matrices inside slices, whose bounds are checked once, when they are made.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;

use crate::Stored;
use crate::transpose::transpose;

/// Whether a slice of `len` elements holds every element of the `(size, stride)` dimensions.
fn fits(len: usize, dims: &[(usize, usize)]) -> bool {
    let last = |last: usize, &(size, stride): &(usize, usize)| last.checked_add((size - 1).checked_mul(stride)?);
    dims.iter().any(|&(size, _)| size == 0) || dims.iter().try_fold(0, last).is_some_and(|last| last < len)
}

/// Memory that a matrix can lie in: a slice, or [`Floats`](super::Floats).
pub trait Elements: Copy {
    /// How many there are.
    fn count(self) -> usize;
    /// Those after the first `count`, if any.
    #[must_use]
    fn skip(self, count: usize) -> Self;
}

impl<T> Elements for &[T] {
    fn count(self) -> usize {
        self.len()
    }

    fn skip(self, count: usize) -> Self {
        self.get(count..).unwrap_or_default()
    }
}

/// A matrix with any strides.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<D> {
    pub(super) data: D,
    pub(super) rows: usize,
    pub(super) cols: usize,
    pub(super) row_stride: usize,
    pub(super) col_stride: usize,
}

impl<D: Elements> Matrix<D> {
    /// A row-major matrix at the start of `data`. Panics unless `data` holds all of it.
    pub fn new(data: D, rows: usize, cols: usize) -> Self {
        Self::strided(data, [rows, cols], [cols, 1])
    }

    /// A matrix whose first element is that of `data`. Panics unless `data` holds all of it.
    pub fn strided(data: D, [rows, cols]: [usize; 2], [row_stride, col_stride]: [usize; 2]) -> Self {
        assert!(fits(data.count(), &[(rows, row_stride), (cols, col_stride)]), "a matrix must lie inside its slice");
        Self { data, rows, cols, row_stride, col_stride }
    }

    /// The same matrix, with another view of its memory.
    #[inline(always)]
    pub(super) fn over<E: Elements>(self, data: E) -> Matrix<E> {
        assert_eq!(data.count(), self.data.count());
        let Self { rows, cols, row_stride, col_stride, .. } = self;
        Matrix { data, rows, cols, row_stride, col_stride }
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.cols]
    }

    /// Whether its columns are contiguous, and its rows are not.
    pub(super) fn is_column_major(&self) -> bool {
        self.row_stride == 1 && self.col_stride != 1
    }

    /// The same elements with rows and columns swapped.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }

    /// Some of the rows. Panics unless it has them.
    #[must_use]
    pub fn rows(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.rows, "rows must lie inside their matrix");
        Self { data: self.data.skip(range.start * self.row_stride), rows: range.len(), ..self }
    }

    /// Some of the columns. Panics unless it has them.
    #[must_use]
    pub fn cols(self, range: Range<usize>) -> Self {
        self.transposed().rows(range).transposed()
    }
}

impl<'a, T: Pod> Matrix<&'a [T]> {
    /// One element. Panics if that place is outside its slice.
    #[inline(always)]
    pub fn get(&self, row: usize, col: usize) -> T {
        self.data[row * self.row_stride + col * self.col_stride]
    }

    /// One row, which must be contiguous.
    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> &'a [T] {
        &self.data[row * self.row_stride..][..self.cols]
    }

    /// Copies the elements to `target`, which has the same shape.
    pub(crate) fn copy_to(self, mut target: MatrixMut<T>) {
        assert_eq!(self.shape(), target.shape());
        if self.is_column_major() {
            return transpose(
                (self.data, self.col_stride),
                self.shape(),
                #[inline(always)]
                |[row, col], values| {
                    target.row(row)[col..][..values.len()].copy_from_slice(values);
                },
            );
        }
        for row in (0..self.rows).take_while(|_| self.cols > 0) {
            if self.col_stride == 1 {
                target.row(row).copy_from_slice(self.row(row));
            } else {
                target.row(row).iter_mut().enumerate().for_each(|(col, to)| *to = self.get(row, col));
            }
        }
    }
}

/// A writable matrix with contiguous rows. It borrows only its own elements, so the rows of several may interleave.
#[derive(Debug)]
pub struct MatrixMut<'a, T> {
    pub(super) first: *mut T,
    pub(super) rows: usize,
    pub(super) cols: usize,
    pub(super) row_stride: usize,
    borrow: PhantomData<&'a mut [T]>,
}

#[allow(unsafe_code)]
// SAFETY: it is an exclusive borrow of its elements, as a `&mut [T]` is.
unsafe impl<T: Send> Send for MatrixMut<'_, T> {}

impl<'a, T> MatrixMut<'a, T> {
    /// A row-major matrix at the start of `data`. Panics unless `data` holds all of it.
    pub fn new(data: &'a mut [T], rows: usize, cols: usize) -> Self {
        assert!(fits(data.len(), &[(rows, cols), (cols, 1)]), "a matrix must lie inside its slice");
        Self { first: data.as_mut_ptr(), rows, cols, row_stride: cols, borrow: PhantomData }
    }

    /// A matrix whose rows start `row_stride` elements apart.
    ///
    /// # Safety
    /// The rows must be alive and apart, and nothing else may touch them while it lives.
    #[allow(unsafe_code)]
    pub(crate) unsafe fn from_raw_parts(first: *mut T, [rows, cols]: [usize; 2], row_stride: usize) -> Self {
        Self { first, rows, cols, row_stride, borrow: PhantomData }
    }

    /// Each matrix of an array of shape `[.., rows, cols]`, in row-major order, or none if the array is empty.
    ///
    /// Panics unless the rows are contiguous, and the elements distinct and inside `data`.
    #[doc(hidden)]
    pub fn batch(data: &'a mut [T], shape: &[usize], strides: &[usize]) -> Vec<Self> {
        let mut dims: Vec<_> = shape.iter().copied().zip(strides.iter().copied()).collect();
        let [.., (rows, row_stride), (cols, col_stride)] = dims[..] else { panic!("a matrix has two dimensions") };
        assert!(shape.len() == strides.len() && fits(data.len(), &dims), "an array must lie inside its slice");
        if shape.contains(&0) {
            return Vec::new();
        }
        dims.retain(|&(size, _)| size > 1);
        dims.sort_by_key(|&(_, stride)| stride);
        let distinct = (0..dims.len()).all(|dim| fits(dims[dim].1, &dims[..dim]));
        assert!(distinct && (cols == 1 || col_stride == 1), "rows must be separate runs");

        let (batch, start) = (&shape[..shape.len() - 2], data.as_mut_ptr());
        let first = |index| start.wrapping_add(super::offset(index, batch, &strides[..batch.len()]));
        let matrix = |index| Self { first: first(index), rows, cols, row_stride, borrow: PhantomData };
        (0..batch.iter().product()).map(matrix).collect()
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.cols]
    }

    /// One row. Panics unless it has that row.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        assert!(row < self.rows);
        if self.cols == 0 {
            return &mut [];
        }
        // SAFETY: the row is one of this matrix's, whose elements it borrows exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(row * self.row_stride), self.cols) }
    }

    /// Some of the rows. Panics unless it has them.
    pub fn rows(&mut self, range: Range<usize>) -> MatrixMut<'_, T> {
        self.block(range, 0..self.cols)
    }

    /// Some of the columns. Panics unless it has them.
    pub fn cols(&mut self, range: Range<usize>) -> MatrixMut<'_, T> {
        self.block(0..self.rows, range)
    }

    /// Cuts the matrix into tiles of at most the given shape, each with the rows and columns that it covers. Panics if
    /// that shape has a zero.
    pub fn tiles(self, [height, width]: [usize; 2]) -> impl ExactSizeIterator<Item = ([Range<usize>; 2], Self)> {
        let across = self.cols.div_ceil(width);
        (0..self.rows.div_ceil(height) * across).map(move |tile| {
            let (top, left) = (tile / across * height, tile % across * width);
            let (rows, cols) = (top..self.rows.min(top + height), left..self.cols.min(left + width));
            ([rows.clone(), cols.clone()], self.block(rows, cols))
        })
    }

    /// Callers keep blocks exclusive: they tie one to a `&mut self`, or consume `self` and make disjoint ones.
    fn block(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && cols.end <= self.cols, "a block must lie inside its matrix");
        let first = self.first.wrapping_add(rows.start * self.row_stride + cols.start);
        Self { first, rows: rows.len(), cols: cols.len(), ..*self }
    }
}

impl<'a, T: Stored> MatrixMut<'a, T> {
    /// The same matrix, for code that has found out what `T` is. Panics unless that is `U`.
    pub(super) fn cast<U: Stored>(self) -> MatrixMut<'a, U> {
        assert_eq!(T::DTYPE, U::DTYPE);
        let Self { first, rows, cols, row_stride, .. } = self;
        MatrixMut { first: first.cast(), rows, cols, row_stride, borrow: PhantomData }
    }

    /// Sets every element.
    pub fn fill(&mut self, value: T) {
        (0..self.rows).for_each(|row| self.row(row).fill(value));
    }
}

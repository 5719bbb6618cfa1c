//! An operand of a product, and the conversion of its tiles.

use super::floats::{Element, with_elements};
use super::{Floats, Matrix, MatrixMut, ranges};
use crate::isa::{prefetch, vectorised};
use crate::scratch::Scratch;
use crate::{Precision, Stored};

/// The columns and rows of a block that is converted and then transposed, in the first-level cache.
const BLOCK: [usize; 2] = [16, 256];
/// The processor does not foresee short lines that lie far apart, so this many are asked for in advance.
const LINES_AHEAD: usize = 4;

/// A matrix of any floats.
pub type Factor<'a> = Matrix<Floats<'a>>;

impl<'a, S: Stored> Matrix<&'a [S]> {
    /// As a product of this precision reads it. Panics unless it holds floats.
    pub fn factor(self, precision: Precision) -> Factor<'a> {
        self.over(Floats::new(self.data, precision))
    }
}

impl<'a> Factor<'a> {
    /// The same matrix, if it can be used as it lies.
    pub(crate) fn exact<F: Stored>(self) -> Option<Matrix<&'a [F]>> {
        Some(self.over(self.data.exact()?))
    }

    /// Converts the elements into `target`, which has the same shape.
    pub(crate) fn convert_to<T: Stored>(self, mut target: MatrixMut<T>) {
        assert_eq!(self.shape(), target.shape());
        if let Some(exact) = self.exact() {
            return exact.copy_to(target);
        }
        if !self.is_column_major() {
            return with_elements!(self.data, values => self.over(values).convert_rows(&mut target));
        }
        let mut block = Scratch::new(BLOCK[0] * BLOCK[1]);
        for cols in ranges(self.cols, BLOCK[0]) {
            if cols.end < self.cols {
                with_elements!(self.data, values => self.over(values).transposed().fetch_row(cols.end));
            }
            for rows in ranges(self.rows, BLOCK[1]) {
                let columns = self.rows(rows.clone()).cols(cols.clone()).transposed();
                columns.staged(&mut block).transposed().copy_to(target.rows(rows).cols(cols.clone()));
            }
        }
    }

    /// As [`Factor::staged`], for many products to read.
    pub(crate) fn restaged<T: Stored>(self, room: &mut [T]) -> Factor<'_> {
        self.staged(room).factor(self.data.precision_of_copy())
    }

    /// A row-major copy at the start of `room`.
    pub(crate) fn staged<T: Stored>(self, room: &mut [T]) -> Matrix<&[T]> {
        self.convert_to(MatrixMut::new(room, self.rows, self.cols));
        Matrix::new(room, self.rows, self.cols)
    }
}

#[allow(private_bounds, reason = "the methods are private too")]
impl<E: Element> Matrix<&[E]> {
    /// Converts each row into the start of that of `target`.
    pub(super) fn convert_rows<T: Stored>(self, target: &mut MatrixMut<T>) {
        vectorised(
            #[inline(always)]
            || {
                for row in (0..self.rows).take_while(|_| self.cols > 0) {
                    let line = &mut target.row(row)[..self.cols];
                    if self.col_stride == 1 {
                        self.fetch_row(row + LINES_AHEAD);
                        E::convert(self.row(row), line);
                    } else {
                        line.iter_mut().enumerate().for_each(|(col, to)| *to = self.get(row, col).to());
                    }
                }
            },
        );
    }

    /// Asks for the start of a row, which may be past the last.
    #[inline(always)]
    pub(super) fn fetch_row(self, row: usize) {
        let start = self.data.as_ptr().wrapping_add(row.wrapping_mul(self.row_stride)).cast::<u8>();
        (0..(self.cols * size_of::<E>()).min(2048)).step_by(64).for_each(|byte| prefetch(start.wrapping_add(byte)));
    }
}

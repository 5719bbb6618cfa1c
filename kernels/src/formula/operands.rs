//! What one run of a program is given.

use crate::memory::Buffer;
use crate::random::Key;
use crate::{DType, Scalar};

/// The space that a program covers, and everything that it reads.
pub struct Launch<'a> {
    /// The shape to which all inputs are broadcast.
    pub shape: &'a [usize],
    /// A bit for each dimension that makes up a row, or `None` for a formula without rows.
    pub reduced: Option<u64>,
    /// f32, f64 or i64.
    pub compute: DType,
    /// Attributes and the like.
    pub scalars: &'a [Scalar],
    /// The tensors.
    pub inputs: &'a [Input<'a>],
    /// The call's place in the random stream.
    pub key: Key,
}

/// A tensor that a program reads.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// Elements in a buffer.
    Strided {
        /// The whole buffer.
        buffer: &'a Buffer,
        /// The type of its elements.
        dtype: DType,
        /// The position of the first element.
        offset: usize,
        /// One for each dimension of the launch.
        strides: &'a [usize],
    },
    /// One value for every element.
    Constant(Scalar),
    /// What this output holds before it is written. That output must have a value per element, and not be summed.
    InPlace(usize),
}

/// A tensor that a program writes.
pub struct Output<'a> {
    /// The whole buffer.
    pub buffer: &'a mut Buffer,
    /// The type of its elements.
    pub dtype: DType,
    /// The position of the first element.
    pub offset: usize,
    /// One for each dimension of the launch. Results are summed along those with stride zero, and an output for which
    /// that happens must fill its buffer.
    pub strides: &'a [usize],
}

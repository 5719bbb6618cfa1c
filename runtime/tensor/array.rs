//! A tensor's elements as slices, for hand-written kernels.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use opforge_kernels::layout::Layout;
use opforge_kernels::memory::{Account, Buffer};
use opforge_kernels::{DType, Stored};

use super::Tensor;
use crate::{Result, ensure};

/// Counted, row-major memory that a kernel may write: a result in the making, or scratch.
///
/// ```
/// use opforge::kernel::Array;
///
/// let mut identity = Array::<f32>::zeros(&[2, 2])?;
/// identity.iter_mut().step_by(3).for_each(|value| *value = 1.0);
/// assert_eq!(*identity.into_tensor().values::<f32>()?, [1.0, 0.0, 0.0, 1.0]);
/// # Ok::<(), opforge::Error>(())
/// ```
pub struct Array<T> {
    buffer: Buffer,
    layout: Layout,
    element: PhantomData<T>,
}

impl<T: Stored> Array<T> {
    /// An array whose values are unspecified until they are written.
    pub fn new(shape: &[usize]) -> Result<Self> {
        Self::allocate(shape, Buffer::new)
    }

    /// An array of zeros.
    pub fn zeros(shape: &[usize]) -> Result<Self> {
        Self::allocate(shape, Buffer::zeroed)
    }

    fn allocate(shape: &[usize], new: fn(usize, Account) -> opforge_kernels::Result<Buffer>) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        let vector = Buffer::vector(layout.numel(), size_of::<T>(), Account::Activations);
        let buffer = vector.unwrap_or_else(|| new(layout.numel() * size_of::<T>(), Account::Activations))?;
        Ok(Self { buffer, layout, element: PhantomData })
    }

    /// An array that starts as the elements of a tensor, converted if need be.
    pub fn copy_of(tensor: &Tensor) -> Result<Self> {
        tensor.ensure_on_host()?;
        let mut array = Self::new(tensor.shape())?;
        tensor.copy_into(&mut array.buffer, T::DTYPE, &array.layout)?;
        Ok(array)
    }

    /// From a tensor of `T`s that has an [unshared buffer](Tensor::unshared_buffer).
    pub(crate) fn from_unshared(tensor: Tensor) -> Self {
        Self { layout: tensor.layout().clone(), buffer: tensor.into_buffer(), element: PhantomData }
    }

    /// The finished tensor.
    pub fn into_tensor(self) -> Tensor {
        Tensor::from_buffer(self.buffer, self.layout, T::DTYPE)
    }

    /// The finished tensor, converted to `dtype`: for a kernel that computes halves in f32.
    pub fn into_tensor_as(self, dtype: DType) -> Result<Tensor> {
        self.into_tensor().converted(dtype)
    }
}

impl<T: Stored> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.buffer.as_slice()
    }
}

impl<T: Stored> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.buffer.as_mut_slice()
    }
}

/// A tensor's elements as one row-major slice. See [`Tensor::values`].
pub struct Values<T> {
    tensor: Tensor,
    element: PhantomData<T>,
}

impl<T: Stored> Deref for Values<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.tensor.buffer().as_slice()[self.tensor.layout().offset()..][..self.tensor.numel()]
    }
}

impl Tensor {
    /// The elements as a row-major slice of `T`, copied only if they are strided or of another type.
    pub fn values<T: Stored>(&self) -> Result<Values<T>> {
        self.ensure_on_host()?;
        let as_is = self.dtype() == T::DTYPE && self.is_contiguous();
        let tensor = if as_is { self.clone() } else { self.copied(T::DTYPE, Account::Activations)? };
        Ok(Values { tensor, element: PhantomData })
    }

    /// The buffer from the first element on, to be indexed by [`Tensor::strides`].
    ///
    /// ```
    /// let columns = opforge::Tensor::arange(0, 6)?.reshape([2, 3])?.narrow(1, 1, 2)?;
    /// assert_eq!(columns.strided_values::<i64>()?[columns.strides()[0]], 4);
    /// # Ok::<(), opforge::Error>(())
    /// ```
    pub fn strided_values<T: Stored>(&self) -> Result<&[T]> {
        self.ensure_on_host()?;
        ensure!(self.dtype() == T::DTYPE, DType, "expected {} elements, not {}", T::DTYPE, self.dtype());
        Ok(&self.buffer().as_slice()[self.layout().offset()..])
    }
}

impl<T: Stored> std::fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Array({:?})", super::Meta::new(self.layout.shape(), T::DTYPE))
    }
}

impl<T> std::fmt::Debug for Values<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Values({:?})", self.tensor.meta())
    }
}

//! The tensor: an immutable, strided view of a shared buffer.

mod array;
mod bytes;
mod copy;
mod device;
mod display;
mod element;
mod meta;
mod more_methods;

use std::sync::Arc;

use opforge_kernels::layout::Layout;
use opforge_kernels::memory::{Account, Buffer};
use opforge_kernels::{DType, Device, Scalar, Stored};

pub use array::{Array, Values};
pub use device::{gpu_count, synchronize};
pub use element::{Element, IntegerElement};
pub use meta::Meta;
pub(crate) use meta::{axis, position};
pub use more_methods::MoreMethods;

use crate::autograd::Edge;
use crate::{Result, ensure};

/// An n-dimensional array of numbers, and its place in the autograd graph.
///
/// A tensor never changes, and a clone shares its buffer. The buffer is freed when the last tensor or gradient that
/// reads it is dropped. Ops take a `Tensor`, a `&Tensor`, a [`&Param`](crate::Param) or a Rust number. One that is
/// passed by value and shared with nothing else may have its buffer reused for the result.
///
/// ```
/// use opforge::Tensor;
///
/// let x = Tensor::from_slice(&[1.0_f32, 2.0], [2])?.requiring_grad()?;
/// (&x * &x)?.sum()?.backward()?;
/// assert_eq!(x.grad()?.unwrap().to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    buffer: Arc<Buffer>,
    view: View,
    edge: Option<Edge>,
}

/// All of a tensor but its buffer and its history.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub(crate) layout: Layout,
    pub(crate) dtype: DType,
    /// Made from a Rust number, and so takes on the dtype of the tensors that it meets.
    pub(crate) is_number: bool,
}

impl Tensor {
    /// The size of each dimension.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.0.view.layout.shape()
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.view.dtype
    }

    /// The number of dimensions.
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn numel(&self) -> usize {
        self.0.view.layout.numel()
    }

    /// The size of one dimension, which counts from the end if negative.
    pub fn size(&self, dim: i64) -> Result<usize> {
        self.meta().size(dim)
    }

    /// The shape as an array, for destructuring: `let [batch, seq] = tokens.dims()?`.
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        self.meta().dims()
    }

    /// The shape and dtype, without the data.
    #[inline]
    pub fn meta(&self) -> Meta {
        Meta::new(self.shape(), self.dtype())
    }

    /// How many elements apart in the buffer the neighbours along each dimension are.
    pub fn strides(&self) -> &[usize] {
        self.0.view.layout.strides()
    }

    /// Whether the elements lie in row-major order without gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.0.view.layout.is_contiguous()
    }

    /// Whether the two are views of one buffer.
    pub fn shares_buffer_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.buffer, &other.0.buffer)
    }

    /// The same values, cut off from the graph.
    #[must_use]
    pub fn detach(&self) -> Self {
        self.clone().with_edge(None)
    }

    /// Another view of the buffer, starting `skip` elements after this one, with no history. It is what the kernel of a
    /// `view` op returns.
    pub fn restrided(&self, shape: &[usize], strides: &[usize], skip: usize) -> Result<Self> {
        ensure!(shape.len() == strides.len(), Shape, "shape {shape:?} does not go with strides {strides:?}");
        let layout = Layout::strided(shape, strides, self.layout().offset().saturating_add(skip))?;
        let fits = layout.end().is_some_and(|end| end <= self.0.buffer.len() / self.dtype().size());
        ensure!(fits, Shape, "shape {shape:?} with strides {strides:?} reaches past the end of the buffer");
        Ok(self.with_layout(layout))
    }

    #[inline]
    pub(crate) fn from_parts(buffer: Arc<Buffer>, view: View, edge: Option<Edge>) -> Self {
        Self(Arc::new(Inner { buffer, view, edge }))
    }

    /// A contiguous tensor that fills `buffer`.
    #[inline]
    pub(crate) fn from_buffer(buffer: Buffer, layout: Layout, dtype: DType) -> Self {
        Self::from_parts(Arc::new(buffer), View { layout, dtype, is_number: false }, None)
    }

    /// A contiguous tensor with unspecified values, on the current device.
    pub(crate) fn allocate(shape: &[usize], dtype: DType, account: Account) -> Result<Self> {
        Self::allocate_on(Device::current(), shape, dtype, account)
    }

    pub(crate) fn allocate_on(device: Device, shape: &[usize], dtype: DType, account: Account) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        let vector = (device == Device::Cpu).then(|| Buffer::vector(layout.numel(), dtype.size(), account)).flatten();
        let buffer = vector.unwrap_or_else(|| Buffer::on(device, layout.numel() * dtype.size(), account))?;
        Ok(Self::from_buffer(buffer, layout, dtype))
    }

    /// On the meta device, and in no ledger.
    pub(crate) fn placeholder(meta: &Meta) -> Result<Self> {
        let layout = Layout::contiguous(meta.shape())?;
        Ok(Self::from_buffer(Buffer::hollow(layout.numel() * meta.dtype().size()), layout, meta.dtype()))
    }

    pub(crate) fn number(value: Scalar) -> Self {
        let (word, dtype) = match value {
            Scalar::Int(value) => (value.cast_unsigned(), DType::I64),
            Scalar::Float(value) => (value.to_bits(), DType::F64),
        };
        let view = View { layout: Layout::default(), dtype, is_number: true };
        Self::from_parts(Arc::new(Buffer::uncharged(word)), view, None)
    }

    pub(crate) fn as_number(&self) -> Option<Scalar> {
        self.0.view.is_number.then(|| match self.dtype() {
            DType::I64 => Scalar::Int(self.0.buffer.as_slice()[0]),
            _ => Scalar::Float(self.0.buffer.as_slice()[0]),
        })
    }

    pub(crate) fn buffer(&self) -> &Arc<Buffer> {
        &self.0.buffer
    }

    pub(crate) fn view(&self) -> &View {
        &self.0.view
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.0.view.layout
    }

    pub(crate) fn edge(&self) -> Option<&Edge> {
        self.0.edge.as_ref()
    }

    pub(crate) fn with_edge(mut self, edge: Option<Edge>) -> Self {
        self.set_edge(edge);
        self
    }

    pub(crate) fn set_edge(&mut self, edge: Option<Edge>) {
        if edge.is_some() || self.0.edge.is_some() {
            Arc::make_mut(&mut self.0).edge = edge;
        }
    }

    /// `layout` must lie within the buffer.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self::from_parts(self.0.buffer.clone(), View { layout, dtype: self.dtype(), is_number: false }, None)
    }

    /// Whether the elements are the whole buffer, in order.
    pub(crate) fn fills_buffer(&self) -> bool {
        self.is_contiguous() && self.numel() * self.dtype().size() == self.0.buffer.len() && !self.0.view.is_number
    }

    /// The buffer, if this tensor fills it and nothing else can see it.
    pub(crate) fn unshared_buffer(&mut self) -> Option<&mut Buffer> {
        self.unshared_parts().map(|(buffer, _)| buffer)
    }

    /// The same, with the layout.
    pub(crate) fn unshared_parts(&mut self) -> Option<(&mut Buffer, &Layout)> {
        let is_alone = Arc::strong_count(&self.0) == 1 && Arc::strong_count(&self.0.buffer) == 1;
        let fills = is_alone && !self.0.buffer.is_lent() && self.fills_buffer();
        let Inner { buffer, view, .. } = fills.then(|| Arc::get_mut(&mut self.0)).flatten()?;
        Some((Arc::get_mut(buffer)?, &view.layout))
    }

    /// The same values with no history, row-major in a buffer that nothing else can see: its own, or else a copy.
    pub(crate) fn into_unshared(mut self) -> Result<Self> {
        if self.unshared_buffer().is_none() {
            return self.copied(self.dtype(), Account::Activations);
        }
        let Inner { view, edge, .. } = Arc::make_mut(&mut self.0);
        (view.layout, *edge) = (Layout::contiguous(view.layout.shape())?, None);
        Ok(self)
    }

    /// The buffer of a tensor that [shares it with nothing](Tensor::unshared_buffer).
    pub(crate) fn into_buffer(self) -> Buffer {
        Arc::into_inner(Arc::unwrap_or_clone(self.0).buffer).expect("it is unshared")
    }

    /// The elements for writing, in place if they are unshared and otherwise in a copy that counts as state.
    pub(crate) fn make_mut<T: Stored>(&mut self) -> Result<&mut [T]> {
        self.ensure_on_host()?;
        ensure!(T::DTYPE == self.dtype(), DType, "expected {} elements, not {}", T::DTYPE, self.dtype());
        Ok(self.unshare()?.as_mut_slice())
    }

    /// Its buffer if that is unshared, and otherwise that of a copy that counts as state.
    pub(crate) fn unshare(&mut self) -> Result<&mut Buffer> {
        if self.unshared_buffer().is_none() {
            *self = self.copied(self.dtype(), Account::State)?.with_edge(self.0.edge.clone());
        }
        Ok(self.unshared_buffer().expect("a fresh copy is unshared"))
    }
}

impl From<&Self> for Tensor {
    fn from(tensor: &Self) -> Self {
        tensor.clone()
    }
}

macro_rules! from_numbers {
    ($($ty:ty => $variant:ident),*) => {$(
        /// A 0-d operand that takes on the dtype of the tensors beside it, and counts as no memory.
        impl From<$ty> for Tensor {
            fn from(value: $ty) -> Self {
                Self::number(Scalar::$variant(value.into()))
            }
        }
    )*};
}

from_numbers!(f64 => Float, f32 => Float, i64 => Int, i32 => Int);

//! The one mutable thing: a parameter.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use opforge_kernels::memory::Account;

use crate::autograd::{Edge, Leaf};
use crate::{DType, Meta, Result, Tensor, ensure};

/// A shared cell that holds a weight and its gradient.
///
/// A clone is the same parameter, which is how weights are tied. An op reads the value that it has at the time of the
/// call, and its gradient still sees that value after the parameter has been updated.
///
/// ```
/// use opforge::{Param, Tensor};
///
/// let weight = Param::new(Tensor::scalar(3.0_f32)?)?;
/// let square = (&weight * &weight)?;
/// weight.set(Tensor::scalar(100.0_f32)?)?;
/// square.backward()?;
/// assert_eq!(weight.grad()?.unwrap().item::<f32>()?, 6.0);
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone)]
pub struct Param(Arc<Cell>);

struct Cell {
    /// Leads to `leaf` unless the parameter is frozen.
    value: RwLock<Tensor>,
    leaf: Arc<Leaf>,
    is_buffer: bool,
    replacements: AtomicU64,
    /// For a half that was loaded from wider floats and has not been trained yet, the way to those.
    unrounded: Mutex<Option<Source>>,
}

pub(crate) type Source = Arc<dyn Fn() -> Result<Tensor> + Send + Sync>;

impl Param {
    /// A trainable parameter, which must be a float.
    pub fn new(value: Tensor) -> Result<Self> {
        let param = Self::frozen(value)?;
        param.set_trainable(true)?;
        Ok(param)
    }

    /// A parameter that is not trained, until [`Param::set_trainable`] thaws it.
    pub fn frozen(value: Tensor) -> Result<Self> {
        Self::untrained(value, false)
    }

    /// State that is saved with a model but can never be trained, such as a running statistic.
    /// [`Module::buffers`](crate::nn::Module::buffers) lists it, and [`Module::params`](crate::nn::Module::params) does not.
    pub fn buffer(value: Tensor) -> Result<Self> {
        Self::untrained(value, true)
    }

    fn untrained(value: Tensor, is_buffer: bool) -> Result<Self> {
        let (value, unrounded) = (RwLock::new(as_state(value)?), Mutex::default());
        Ok(Self(Arc::new(Cell { value, leaf: Arc::default(), is_buffer, replacements: 0.into(), unrounded })))
    }

    /// Whether [`Param::buffer`] made it.
    pub fn is_buffer(&self) -> bool {
        self.0.is_buffer
    }

    /// The current value, through which a gradient reaches the parameter unless it is frozen.
    pub fn tensor(&self) -> Tensor {
        self.read().clone()
    }

    /// The shape and dtype.
    pub fn meta(&self) -> Meta {
        self.read().meta()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.read().dtype()
    }

    /// Where it lies. [`Param::set`] keeps it there.
    pub fn device(&self) -> crate::Device {
        self.read().device()
    }

    /// Replaces the value, which loses any history that it has.
    ///
    /// # Errors
    /// If it has another shape or dtype.
    pub fn set(&self, value: Tensor) -> Result<()> {
        let (own, new) = (self.meta(), value.meta());
        ensure!(
            own.shape() == new.shape(),
            Shape,
            "cannot set a parameter that is {own:?} to a tensor that is {new:?}"
        );
        ensure!(
            own.dtype() == new.dtype(),
            DType,
            "cannot set a parameter that is {own:?} to a tensor that is {new:?}"
        );
        self.replace(value.moved(self.device())?)
    }

    /// Whether gradients reach it.
    pub fn is_trainable(&self) -> bool {
        self.read().requires_grad()
    }

    /// Freezes or thaws it. Freezing drops its gradient.
    pub fn set_trainable(&self, trainable: bool) -> Result<()> {
        let mut value = self.write();
        ensure!(!trainable || !self.is_buffer(), Autograd, "a buffer cannot be trained");
        ensure!(!trainable || value.dtype().is_float(), DType, "only a float can be trained, not {:?}", value.meta());
        *value = value.clone().with_edge(trainable.then(|| Edge::Leaf(self.0.leaf.clone())));
        if !trainable {
            self.zero_grad();
        }
        Ok(())
    }

    /// The sum of the gradients since [`Param::zero_grad`], in f32 for a half. It is absent if none has arrived.
    ///
    /// # Errors
    /// If a backward pass failed after adding to it, so that it is incomplete.
    pub fn grad(&self) -> Result<Option<Tensor>> {
        self.0.leaf.gradient()
    }

    /// Replaces the gradient. Later backward passes add to it.
    ///
    /// # Errors
    /// If the parameter is frozen, or the gradient is not a float of its shape.
    pub fn set_grad(&self, gradient: Tensor) -> Result<()> {
        let (own, new) = (self.meta(), gradient.meta());
        ensure!(self.is_trainable(), Autograd, "cannot set the gradient of a frozen parameter");
        ensure!(own.shape() == new.shape(), Shape, "cannot set the gradient of a parameter that is {own:?} to {new:?}");
        ensure!(new.dtype().is_float(), DType, "a gradient must be a float, not {new:?}");
        self.0.leaf.set(as_state(gradient.detach().moved(self.device())?.converted(own.dtype().compute())?)?);
        Ok(())
    }

    /// Drops the gradient.
    pub fn zero_grad(&self) {
        self.0.leaf.clear();
    }

    /// As [`Param::set`], but of any shape and float dtype.
    pub(crate) fn replace(&self, value: Tensor) -> Result<()> {
        let new = as_state(value)?;
        self.update(|value| *value = new.with_edge(value.edge().cloned()));
        self.0.replacements.fetch_add(1, Relaxed);
        self.set_unrounded(None);
        Ok(())
    }

    pub(crate) fn unrounded(&self) -> Option<Source> {
        self.0.unrounded.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn set_unrounded(&self, source: Option<Source>) {
        *self.0.unrounded.lock().unwrap_or_else(PoisonError::into_inner) = source;
    }

    /// How often the value has been set, by which an optimizer tells that its master copy is out of date.
    pub(crate) fn replacements(&self) -> u64 {
        self.0.replacements.load(Relaxed)
    }

    /// Lends out the value, so that [`Tensor::make_mut`] can write it in place where no graph still reads it.
    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut Tensor) -> R) -> R {
        change(&mut self.write())
    }

    pub(crate) fn leaf(&self) -> &Arc<Leaf> {
        &self.0.leaf
    }

    fn read(&self) -> RwLockReadGuard<'_, Tensor> {
        self.0.value.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Tensor> {
        self.0.value.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A tensor with no history, alone in its buffer, whose bytes count as state.
pub(crate) fn as_state(value: Tensor) -> Result<Tensor> {
    if !value.fills_buffer() {
        return value.copied(value.dtype(), Account::State);
    }
    value.buffer().recharge_as_state();
    Ok(value.with_edge(None))
}

/// Two are equal when they are the same parameter.
impl PartialEq for Param {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Param {}

impl std::hash::Hash for Param {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl std::fmt::Debug for Param {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let untrained = if self.is_buffer() { ", buffer" } else { ", frozen" };
        write!(f, "Param({:?}{})", self.meta(), if self.is_trainable() { "" } else { untrained })
    }
}

impl From<&Param> for Tensor {
    fn from(param: &Param) -> Self {
        param.tensor()
    }
}

//! What a body is told about the call that it serves.

use std::cell::RefCell;
use std::collections::BTreeMap;

use opforge_kernels::isa::Float;
use opforge_kernels::memory::Account;
use opforge_kernels::random::{self, Key};
use opforge_kernels::{Stored, cuda};

use super::Value;
use super::def::{OpDef, Slot};
use crate::autograd::Loan;
use crate::error::Site;
use crate::tensor::Array;
use crate::{DType, Device, Error, ErrorKind, Meta, Precision, Result, Tensor};

/// The first argument of a hand-written kernel.
#[derive(Clone)]
pub struct Context {
    pub(crate) op: &'static OpDef,
    pub(crate) site: Site,
    pub(crate) key: Key,
    /// That of the shared arguments.
    pub(crate) dtype: DType,
    pub(crate) device: Device,
    pub(crate) precision: Precision,
    /// A bit for each argument whose gradient is wanted.
    pub(crate) wanted: u64,
    pub(crate) inferred: Vec<Meta>,
    pub(crate) loan: Option<Loan>,
}

impl Context {
    pub(crate) fn new(op: &'static OpDef, site: Site, dtype: DType, device: Device) -> Self {
        let (key, precision) = (Key::from_bits(0), Precision::current());
        Self { op, site, key, dtype, device, precision, wanted: 0, inferred: Vec::new(), loan: None }
    }

    /// Whether the gradient of the named argument is wanted: now in a gradient kernel, or later in a forward one.
    pub fn wants(&self, argument: &str) -> bool {
        self.wanted_arg(argument).is_some()
    }

    /// In a gradient kernel, takes the gradient that a parameter has gathered so far, if it can be added to in place.
    ///
    /// The kernel must then add its own gradient to the array, and return that. This saves a temporary of the
    /// parameter's size. On `None`, it returns its own gradient alone, as any kernel may.
    pub fn take_gradient<F: Stored>(&self, argument: &str) -> Option<Array<F>> {
        let own_dtype = self.loan.as_ref()?.dtype_of(self.wanted_arg(argument)?)?;
        if own_dtype == F::DTYPE { self.take_unrounded_gradient(argument) } else { None }
    }

    /// As [`Context::take_gradient`], but also for a half, whose gradient is gathered in f32. The kernel must return
    /// it in f32, and may do that with its own gradient too: it is then rounded only if it has to be.
    pub fn take_unrounded_gradient<F: Stored>(&self, argument: &str) -> Option<Array<F>> {
        let suits = |sum: &mut Tensor| sum.device() == Device::Cpu && sum.unshared_buffer().is_some();
        let (loan, arg) = (self.loan.as_ref()?, self.wanted_arg(argument)?);
        loan.take(arg, F::DTYPE, suits).map(Array::from_unshared)
    }

    fn wanted_arg(&self, name: &str) -> Option<usize> {
        self.op.args.iter().position(|arg| arg.name == name).filter(|&arg| self.wants_arg(arg))
    }

    /// The shape and dtype that the op's `infer_meta` gave a result. Each tensor of a list counts, and no absent one.
    pub fn output(&self, index: usize) -> Result<&Meta> {
        let missing = || Error::new(ErrorKind::Other, format_args!("no `infer_meta` has described output {index}"));
        self.inferred.get(index).ok_or_else(missing)
    }

    /// Fills `values` from `[0, 1)`, starting at element `first` of the call's random draw. The op must be declared
    /// `random`. Its gradient kernel, and a replay, get the same numbers.
    pub fn fill_uniform<F: Float>(&self, first: usize, values: &mut [F]) -> Result<()> {
        random::fill_uniform(self.random_key()?, first as u64, 1, values);
        Ok(())
    }

    /// The device of the call's tensors. It is the current one while the call lasts.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The precision that the call was made under. It is the current one while the call lasts.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// A counted, contiguous tensor on that device, whose values are unspecified until a CUDA kernel writes them.
    pub fn empty(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        Tensor::allocate_on(self.device, shape, dtype, Account::Activations)
    }

    /// What the YAML calls `compute`.
    pub(crate) fn compute_dtype(&self) -> DType {
        if self.dtype == DType::F64 { DType::F64 } else { DType::F32 }
    }

    pub(crate) fn random_key(&self) -> Result<Key> {
        crate::ensure!(self.op.random, Other, "the kernel draws random numbers, but the op lacks `random: true`");
        Ok(self.key)
    }

    #[inline]
    pub(crate) fn scopes(&self) -> Scopes {
        Scopes { op: self.op, device: self.device, precision: self.precision }
    }

    /// The one of a kernel's two functions that runs on the call's device.
    pub(crate) fn kernel<F>(&self, cpu: F, cuda: Option<F>) -> Option<F> {
        if self.device == Device::Cpu { Some(cpu) } else { cuda }
    }

    pub(crate) fn wants_arg(&self, arg: usize) -> bool {
        self.wanted >> arg & 1 == 1
    }
}

/// The settings of a call that hold for the calls that it makes in turn.
#[derive(Clone, Copy)]
pub(crate) struct Scopes {
    op: &'static OpDef,
    device: Device,
    precision: Precision,
}

impl Scopes {
    /// Runs part of the call. What it makes from nothing lands on the call's device.
    #[inline]
    pub(crate) fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        if self.device == Device::Cpu && (Device::current(), Precision::current()) == (self.device, self.precision) {
            return body();
        }
        self.precision.scope(|| self.device.scope(|| cuda::blaming(self.op.name, body)))
    }
}

/// A tensor in a gradient kernel that was kept only if a gradient that `reads` it is wanted.
#[derive(Clone, Debug)]
pub struct Retained {
    pub(crate) meta: Meta,
    pub(crate) data: Option<Tensor>,
}

impl Retained {
    /// The tensor.
    ///
    /// # Errors
    /// If no wanted gradient declared that it reads it.
    pub fn data(&self) -> Result<&Tensor> {
        let message = "the kernel read a tensor that no wanted gradient lists under `reads`";
        self.data.as_ref().ok_or_else(|| Error::new(ErrorKind::Other, message))
    }
}

impl std::ops::Deref for Retained {
    type Target = Meta;

    fn deref(&self) -> &Meta {
        &self.meta
    }
}

/// The values that a body may name. Forward, there are only arguments.
#[derive(Debug)]
pub struct Frame<'a> {
    pub(crate) args: &'a mut [Value],
    pub(crate) outputs: &'a mut [Value],
    pub(crate) output_grads: &'a mut [Value],
    /// The sizes of named axes, as far as they have been worked out.
    pub(crate) counts: RefCell<Vec<Option<usize>>>,
    /// The `let`s that several gradients use, by number, as far as they have been worked out.
    pub(crate) shared: RefCell<BTreeMap<usize, Value>>,
}

impl<'a> Frame<'a> {
    pub(crate) fn new(args: &'a mut [Value], outputs: &'a mut [Value], output_grads: &'a mut [Value]) -> Self {
        Self { args, outputs, output_grads, counts: RefCell::default(), shared: RefCell::default() }
    }

    pub(crate) fn forward(args: &'a mut [Value]) -> Self {
        Self::new(args, &mut [], &mut [])
    }
}

impl std::ops::Index<Slot> for Frame<'_> {
    type Output = Value;

    fn index(&self, slot: Slot) -> &Value {
        match slot {
            Slot::Arg(index) => &self.args[index],
            Slot::Output(index) => &self.outputs[index],
            Slot::OutputGrad(index) => &self.output_grads[index],
        }
    }
}

impl std::ops::IndexMut<Slot> for Frame<'_> {
    fn index_mut(&mut self, slot: Slot) -> &mut Value {
        match slot {
            Slot::Arg(index) => &mut self.args[index],
            Slot::Output(index) => &mut self.outputs[index],
            Slot::OutputGrad(index) => &mut self.output_grads[index],
        }
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("op", &self.op.name).field("device", &self.device).finish_non_exhaustive()
    }
}

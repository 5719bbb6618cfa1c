//! Copies, casts and sums that no graph records: what kernels and the runtime itself are made of.

use opforge_kernels::formula::{self, Input, Launch, Output, Program};
use opforge_kernels::layout::Layout;
use opforge_kernels::memory::{Account, Buffer};
use opforge_kernels::random::Key;
use opforge_kernels::{DType, Scalar};

use super::Tensor;
use crate::{Error, ErrorKind, Result, ensure};

impl Tensor {
    /// A contiguous copy in a buffer of its own.
    pub(crate) fn copied(&self, dtype: DType, account: Account) -> Result<Self> {
        self.copied_to(self.shape(), dtype, account)
    }

    /// Itself if it has this dtype, and otherwise a copy that has.
    pub(crate) fn converted(self, dtype: DType) -> Result<Self> {
        if self.dtype() == dtype && !self.view().is_number {
            Ok(self)
        } else {
            self.copied(dtype, Account::Activations)
        }
    }

    /// The sum over the dimensions along which `shape` broadcasts to this tensor's.
    pub(crate) fn summed_to(&self, shape: &[usize], dtype: DType) -> Result<Self> {
        self.copied_to(shape, dtype, Account::Activations)
    }

    fn copied_to(&self, shape: &[usize], dtype: DType, account: Account) -> Result<Self> {
        let mut sum = Self::allocate_on(self.device(), shape, dtype, account)?;
        sum.write(self.shape(), self.compute_with(dtype), &formula::COPY, &[self.as_input(self.strides())], no_key())?;
        Ok(sum)
    }

    /// A tensor with one value throughout.
    pub(crate) fn filled(shape: &[usize], dtype: DType, value: Scalar, account: Account) -> Result<Self> {
        let mut tensor = Self::allocate(shape, dtype, account)?;
        // A float saturates, as in a cast, where by way of i64 it would wrap.
        let compute =
            if dtype.is_small_integer() && matches!(value, Scalar::Float(_)) { DType::F64 } else { dtype.compute() };
        tensor.write(shape, compute, &formula::COPY, &[Input::Constant(value)], no_key())?;
        Ok(tensor)
    }

    /// What a program without inputs writes.
    pub(crate) fn generated(shape: &[usize], dtype: DType, program: &Program, key: Key) -> Result<Self> {
        let mut tensor = Self::allocate(shape, dtype, Account::Activations)?;
        tensor.write(shape, dtype.compute(), program, &[], key)?;
        Ok(tensor)
    }

    /// Adds a tensor of the same shape and any float dtype, in place if this one is unshared.
    pub(crate) fn add_in_place(&mut self, other: &Self) -> Result<()> {
        self.unshare()?;
        self.add_at(&self.layout().clone(), other)
    }

    /// Adds a tensor of any float dtype to the places that `place`, which has its shape, names in this unshared one.
    pub(crate) fn add_at(&mut self, place: &Layout, other: &Self) -> Result<()> {
        let (own, others, dtype) = (self.device(), other.device(), self.dtype());
        ensure!(own == others, Device, "cannot add a gradient on {others} to one on {own}");
        ensure!(place.shape() == other.shape(), Shape, "cannot add {:?} to {:?}", other.meta(), self.meta());
        let inputs = [Input::InPlace(0), other.as_input(other.strides())];
        let buffer = self.unshared_buffer().expect("the caller made it so");
        run(&formula::ADD, dtype.compute(), &inputs, no_key(), buffer, dtype, place)
    }

    /// Writes the elements to the places in `buffer` that `layout`, which has this tensor's shape, gives them.
    pub(crate) fn copy_into(&self, buffer: &mut Buffer, dtype: DType, layout: &Layout) -> Result<()> {
        let inputs = [self.as_input(self.strides())];
        run(&formula::COPY, self.compute_with(dtype), &inputs, no_key(), buffer, dtype, layout)
    }

    /// This tensor as a formula's operand, with one stride for each dimension of the launch.
    #[inline]
    pub(crate) fn as_input<'a>(&'a self, strides: &'a [usize]) -> Input<'a> {
        self.as_number().map_or_else(
            || Input::Strided { buffer: self.buffer(), dtype: self.dtype(), offset: self.layout().offset(), strides },
            Input::Constant,
        )
    }

    /// A type that holds this tensor's values exactly, and in which sums for `target` are precise enough.
    fn compute_with(&self, target: DType) -> DType {
        match (self.dtype(), target) {
            (DType::Bool, _) | (DType::F32 | DType::BF16 | DType::F16, DType::F64) => target.compute(),
            (own, _) => own.compute(),
        }
    }

    /// Runs a program over `space` with this unshared tensor, broadcast to it, as the output.
    fn write(&mut self, space: &[usize], compute: DType, program: &Program, inputs: &[Input], key: Key) -> Result<()> {
        let mismatch =
            || Error::new(ErrorKind::Shape, format_args!("shape {space:?} cannot be summed to {:?}", self.shape()));
        let (layout, dtype) = (self.layout().broadcast_to(space).ok_or_else(mismatch)?, self.dtype());
        run(program, compute, inputs, key, self.unshared_buffer().expect("the caller made it so"), dtype, &layout)
    }
}

fn no_key() -> Key {
    Key::from_bits(0)
}

fn run(
    program: &Program,
    compute: DType,
    inputs: &[Input],
    key: Key,
    buffer: &mut Buffer,
    dtype: DType,
    layout: &Layout,
) -> Result<()> {
    let launch = Launch { shape: layout.shape(), reduced: None, compute, scalars: &[], inputs, key };
    let output = Output { buffer, dtype, offset: layout.offset(), strides: layout.strides() };
    Ok(formula::run(program, &launch, &mut [Some(output)])?)
}

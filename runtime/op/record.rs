//! A call as data. A graph may hold millions, so they are small, and a node shares its own with the recompute log.

use std::sync::Arc;

use opforge_kernels::layout::{Layout, contiguous_strides};
use opforge_kernels::memory::Buffer;
use opforge_kernels::random::Key;

use super::def::OpDef;
use super::{Context, Value, Values, describe};
use crate::autograd::Edge;
use crate::error::Site;
use crate::tensor::View;
use crate::{DType, Device, Error, Precision, Result, Tensor};

/// All of a call but the data of its tensors.
pub(crate) struct Record {
    pub(crate) op: &'static OpDef,
    pub(crate) site: Site,
    key: Key,
    dtype: DType,
    device: Device,
    precision: Precision,
    pub(crate) wanted: u64,
    /// With shapes in place of tensors.
    pub(crate) args: Values,
}

impl Record {
    pub(crate) fn new(context: &Context, args: &[Value]) -> Arc<Self> {
        let &Context { op, site, key, dtype, device, precision, wanted, .. } = context;
        let mut record = Arc::new(Self { op, site, key, dtype, device, precision, wanted, args: Values::new() });
        // Filled where it will stay, since moving the arguments costs as much as making them.
        let own = &mut Arc::get_mut(&mut record).expect("it was just made").args;
        own.reserve_exact(args.len());
        args.iter().for_each(|arg| own.push(arg.without_data()));
        record
    }

    pub(crate) fn context(&self) -> Context {
        let &Self { op, site, key, dtype, device, precision, wanted, .. } = self;
        Context { key, precision, wanted, ..Context::new(op, site, dtype, device) }
    }

    /// Says that an error arose in this call, or in its gradient: whichever has this name.
    pub(crate) fn blame(&self, name: &'static str, error: Error) -> Error {
        error.in_call(name, describe(self.op, &self.args), self.site)
    }
}

/// How a tensor of a known shape lies in its buffer. Row-major from the start, as most are, takes no memory.
pub(crate) struct Arrangement(Option<Box<Layout>>);

impl Arrangement {
    pub(crate) fn of(tensor: &Tensor) -> Self {
        let is_plain = tensor.layout().offset() == 0 && tensor.strides().iter().eq(&contiguous_strides(tensor.shape()));
        Self((!is_plain).then(|| Box::new(tensor.layout().clone())))
    }

    /// Turns the shape that stands for the tensor back into the tensor.
    pub(crate) fn restore(&self, value: &mut Value, buffer: Arc<Buffer>, edge: Option<Edge>) -> Result<()> {
        let (shape, dtype) = value.shape_and_dtype().expect("a record has the shape of each tensor");
        let layout = self.0.as_deref().cloned().map_or_else(|| Layout::contiguous(shape), Ok)?;
        *value = Tensor::from_parts(buffer, View { layout, dtype, is_number: false }, edge).into();
        Ok(())
    }
}

//! One op as `register.py` sees it: the four things that a host needs.

use std::sync::Arc;

use dlpark::legacy::Dlpack;
use opforge::__private::{Placement, Role, Type};
use opforge::dynamic::{Op, Value};
use opforge::host::{self, Call, SizeOrigin};
use opforge::random::Stream;
use opforge::{Device, Meta, Precision, Tensor};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::lending::{Torch, raised};
use crate::{schema, values};

type Object<'py> = Bound<'py, PyAny>;

/// `Outline` in register.py: a call's values, with a place for each tensor, and the dtype and rank at each place.
#[derive(FromPyObject)]
struct Outline<'py>(Vec<Object<'py>>, Vec<[Object<'py>; 2]>);

#[pyclass(frozen)]
pub(crate) struct NativeOp {
    op: Op,
    torch: Arc<Torch>,
}

#[pymethods]
impl NativeOp {
    fn arguments(&self, names: Vec<String>, with_defaults: bool) -> Vec<String> {
        schema::arguments(self.op.definition(), &names, with_defaults)
    }

    /// The type of each output. Intermediates come last.
    fn results(&self) -> Vec<String> {
        self.op.definition().outputs.iter().map(schema::result).collect()
    }

    fn intermediates(&self) -> usize {
        self.op.definition().outputs.iter().filter(|output| output.intermediate).count()
    }

    fn may_draw(&self) -> bool {
        self.op.definition().may_draw
    }

    /// For each argument, whether it is among those that must have one dtype.
    fn shares_dtype(&self) -> Vec<bool> {
        let is_shared = |ty| matches!(ty, Type::Tensor(Role::Shared, _) | Type::Tensors(Role::Shared));
        self.op.definition().args.iter().map(|arg| is_shared(arg.ty)).collect()
    }

    /// The outputs, as the op's schema returns them.
    fn forward<'py>(&self, args: &Bound<'py, PyTuple>, seed: u64, precision: &str) -> PyResult<Object<'py>> {
        let (py, mut device) = (args.py(), Device::Cpu);
        let args = self.read(args.iter(), &mut |tensor| {
            let tensor = self.torch.borrow(tensor)?;
            device = if device == Device::Cpu { tensor.device() } else { device };
            Ok(tensor.into())
        })?;
        let (outputs, lent) = self.torch.run(py, device, || {
            let (_, mut outputs) = as_drawn(seed, precision, || Call::forward(self.op, args, &[]))?;
            let lent = lend(take_tensors(&mut outputs))?;
            Ok((outputs, lent))
        })?;
        pack(py, &outputs, lent.into_iter().map(|tensor| self.torch.adopt(py, tensor)))
    }

    /// The outputs as `make(shape, dtype)` gives them. `sizes` may be symbolic, and `hints` are their values this time.
    fn shapes<'py>(
        &self,
        outline: Outline<'py>,
        sizes: Vec<Object<'py>>,
        hints: Vec<usize>,
        make: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let (py, inputs) = (make.py(), values::metas(&outline.1, &hints)?);
        let args = self.read_outline(outline.0, &inputs)?;
        let (call, mut outputs) = Device::Meta.scope(|| Call::forward(self.op, args, &[])).map_err(raised)?;
        let origins = call.size_origins().map_err(raised)?;
        if origins.is_none() {
            // Reading a symbolic size has the compiler check it before each run.
            sizes.iter().try_for_each(|size| size.extract::<usize>().map(drop))?;
        }
        let results = take_tensors(&mut outputs).into_iter().enumerate().map(|(result, tensor)| {
            let size = |(dim, &size): (usize, &usize)| match origins.as_ref().map(|origins| origins[result][dim]) {
                Some(SizeOrigin::Input { place, dim }) => {
                    Ok(sizes[inputs[..place].iter().map(Meta::ndim).sum::<usize>() + dim].clone())
                }
                _ => Ok(size.into_pyobject(py)?.into_any()),
            };
            let shape = tensor.shape().iter().enumerate().map(size).collect::<PyResult<Vec<_>>>()?;
            make.call1((shape, values::torch_dtype(py, tensor.dtype())?))
        });
        pack(py, &outputs, results)
    }

    /// The places that are wanted and kept, and the results that are differentiable. No size has a say in that.
    fn retention(&self, outline: Outline<'_>, trainable: Vec<usize>) -> PyResult<[Vec<usize>; 3]> {
        let ones = vec![1; outline.1.iter().map(|[_, rank]| rank.extract::<usize>()).sum::<PyResult<_>>()?];
        let (args, outputs) = self.read_call(outline, &ones)?;
        let retention = Call::remembered(self.op, &args, &outputs).map_err(raised)?.retention(&trainable);
        Ok([retention.wanted, retention.kept, retention.differentiable])
    }

    /// Each of `orders` has the wanted inputs and the given results of the function before it.
    fn backward<'py>(
        &self,
        tensors: &Object<'py>,
        outline: Outline<'py>,
        sizes: Vec<usize>,
        orders: Vec<[Vec<usize>; 2]>,
        seed: u64,
        precision: &str,
    ) -> PyResult<Vec<Object<'py>>> {
        let (py, (args, outputs)) = (tensors.py(), self.read_call(outline, &sizes)?);
        let tensors = tensors.try_iter()?.map(|tensor| self.torch.borrow(&tensor?)).collect::<PyResult<Vec<_>>>()?;
        let (Some(([wanted, given], higher)), Some(last)) = (orders.split_first(), tensors.last()) else {
            return Err(PyRuntimeError::new_err("backward needs the gradient of a result"));
        };
        let lent = self.torch.run(py, last.device(), || {
            let first =
                as_drawn(seed, precision, || Call::remembered(self.op, &args, &outputs))?.gradient(wanted, given);
            lend(higher.iter().fold(first, |lower, [wanted, given]| lower.gradient(wanted, given)).run(tensors)?)
        })?;
        lent.into_iter().map(|tensor| self.torch.adopt(py, tensor)).collect()
    }
}

impl NativeOp {
    pub(crate) fn new(op: Op, torch: Arc<Torch>) -> Self {
        Self { op, torch }
    }

    /// The arguments, and then any outputs.
    fn read<'py>(
        &self,
        given: impl Iterator<Item = Object<'py>>,
        tensor: &mut impl FnMut(&Object<'py>) -> PyResult<Value>,
    ) -> PyResult<Vec<Value>> {
        let op = self.op.definition();
        let of_output =
            |list| if list { Type::Tensors(Role::Any) } else { Type::Tensor(Role::Any, Placement::Element) };
        let types = op.args.iter().map(|arg| arg.ty).chain(op.outputs.iter().map(|output| of_output(output.list)));
        types.zip(given).map(|(ty, value)| values::read(ty, &value, tensor)).collect()
    }

    fn read_outline(&self, given: Vec<Object<'_>>, metas: &[Meta]) -> PyResult<Vec<Value>> {
        self.read(given.into_iter(), &mut |place| match metas.get(place.extract::<usize>()?) {
            Some(meta) => Ok(Value::Meta(meta.clone())),
            None => Err(PyRuntimeError::new_err(format!("the call has no tensor at place {place}"))),
        })
    }

    fn read_call(&self, Outline(given, kinds): Outline<'_>, sizes: &[usize]) -> PyResult<(Vec<Value>, Vec<Value>)> {
        let mut args = self.read_outline(given, &values::metas(&kinds, sizes)?)?;
        let outputs = args.split_off(self.op.definition().args.len().min(args.len()));
        Ok((args, outputs))
    }
}

fn as_drawn<R>(seed: u64, precision: &str, body: impl FnOnce() -> opforge::Result<R>) -> opforge::Result<R> {
    precision.parse::<Precision>()?.scope(|| Stream::new(seed).scope(body))
}

/// Leaves the shape of each, so that the outputs still show how they were grouped.
fn take_tensors(outputs: &mut [Value]) -> Vec<Tensor> {
    let items = outputs.iter_mut().flat_map(|output| match output {
        Value::List(items) => items,
        single => std::slice::from_mut(single),
    });
    let take = |item: &mut Value| {
        let Value::Tensor(tensor) = std::mem::take(item) else { return None };
        *item = Value::Meta(tensor.meta());
        Some(tensor)
    };
    items.filter_map(take).collect()
}

fn lend(tensors: Vec<Tensor>) -> opforge::Result<Vec<Dlpack>> {
    tensors.into_iter().map(host::to_dlpack).collect()
}

/// One output stands alone, and several make a tuple.
fn pack<'py>(
    py: Python<'py>,
    outputs: &[Value],
    mut tensors: impl Iterator<Item = PyResult<Object<'py>>>,
) -> PyResult<Object<'py>> {
    let mut write = |output| values::write(py, output, &mut || tensors.next().expect("they came from these outputs"));
    match outputs {
        [only] => write(only),
        several => Ok(PyTuple::new(py, several.iter().map(write).collect::<PyResult<Vec<_>>>()?)?.into_any()),
    }
}

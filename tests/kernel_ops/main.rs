//! The standard ops that rest on hand-written kernels.

mod bad_input;
mod empty;
mod every_op;
mod retention;
mod values;

use opforge::autograd::Backward;
use opforge::dynamic::Value;
use opforge::{DType, Result, Tensor, ops};

fn randn(shape: &[usize]) -> Tensor {
    ops::randn(shape, DType::F64).unwrap()
}

fn floats(values: &[f64], shape: &[usize]) -> Tensor {
    Tensor::from_slice(values, shape).unwrap()
}

fn ints(values: &[i64], shape: &[usize]) -> Tensor {
    Tensor::from_slice(values, shape).unwrap()
}

fn values(tensor: &Tensor) -> Vec<f64> {
    ops::cast(tensor, DType::F64).unwrap().to_vec().unwrap()
}

/// Holds the difference to a share of the largest expected value.
#[track_caller]
fn assert_close(found: &Tensor, expected: &Tensor, tolerance: f64, what: &str) {
    assert_eq!(found.shape(), expected.shape(), "{what}");
    let (found, expected) = (values(found), values(expected));
    let limit = tolerance * expected.iter().fold(1.0, |largest, value| value.abs().max(largest));
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= limit, "{what}: element {at} is {found}, not {expected}");
    }
}

/// The gradients of the sum of `out`, which can be differentiated again. One that nothing reaches is zeros.
fn gradients(out: &Tensor, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let found = match out.requires_grad() {
        true => Backward::new().root(&out.sum()?).create_graph().gradients(inputs)?,
        false => vec![None; inputs.len()],
    };
    found.into_iter().zip(inputs).map(|(gradient, input)| gradient.map_or_else(|| input.zeros_like(), Ok)).collect()
}

/// A call of a standard op by name.
#[derive(Clone)]
struct Call {
    op: &'static str,
    args: Vec<(&'static str, Value)>,
}

impl Call {
    fn run(&self) -> Result<Vec<Tensor>> {
        ops::OPS.get(self.op)?.call(self.args.clone())
    }

    /// The same call with each tensor replaced, in order.
    fn map(&self, mut change: impl FnMut(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let mut call = self.clone();
        for (_, value) in &mut call.args {
            for item in if let Value::List(items) = value { &mut items[..] } else { std::slice::from_mut(value) } {
                if let Value::Tensor(tensor) = item {
                    *tensor = change(tensor)?;
                }
            }
        }
        Ok(call)
    }

    fn map_floats(&self, mut change: impl FnMut(&Tensor) -> Result<Tensor>) -> Result<Self> {
        self.map(|tensor| if tensor.dtype().is_float() { change(tensor) } else { Ok(tensor.clone()) })
    }

    /// The same call with a fresh leaf for each float tensor, and those leaves.
    fn with_leaves(&self) -> Result<(Self, Vec<Tensor>)> {
        let mut leaves = Vec::new();
        let call = self.map_floats(|tensor| Ok(leaves.push_mut(tensor.clone().requiring_grad()?).clone()))?;
        Ok((call, leaves))
    }
}

macro_rules! call {
    ($op:ident($($name:ident = $value:expr),* $(,)?)) => {
        $crate::Call { op: stringify!($op), args: vec![$((stringify!($name), $value.into())),*] }
    };
}
use call;

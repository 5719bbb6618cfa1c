//! What an entry declares holds, whatever its body and whatever else is in scope.

// The standard ops have a hidden module too, which must not clash with that of these.
use opforge::kernel::Context;
use opforge::ops::*;
use opforge::{DType, Meta, Result, Tensor};

use crate::support::grad;

opforge::define_ops!(
    "
- op: doubled_wide
  args: (Tensor x)
  output_dtype: {out: f64}
  invoke: x + x

- op: parts_like
  args: (Tensor x, Tensor like, DataType dtype)
  output: Tensor(first), Tensor(second), Tensor(third), Tensor(free)
  any_dtype: like
  output_dtype: {first: like, second: dtype, third: compute}
  invoke: (x, x, x, x > 0)

- op: kept_wide
  args: (Tensor x)
  output_dtype: {out: f64}
  infer_meta: kept_wide_meta
  kernel: kept_wide_kernel
  backward: none
"
);

#[opforge::kernel]
fn kept_wide_meta(x: &Meta) -> Result<Meta> {
    Ok(x.clone())
}

#[opforge::kernel]
fn kept_wide_kernel(_: &Context, x: &Tensor) -> Result<Tensor> {
    abs(x)
}

#[test]
fn output_dtype_holds_for_every_body() -> Result<()> {
    let x = ones([2], DType::F32)?.requiring_grad()?;
    let doubled = doubled_wide(&x)?;
    doubled.sum()?.backward()?;
    assert_eq!((doubled.dtype(), kept_wide(&x)?.dtype(), grad(&x)), (DType::F64, DType::F64, vec![2.0; 2]));

    let parts: [Tensor; 4] = parts_like(ones([1], DType::BF16)?, arange(0, 1)?, DType::F16)?.into();
    assert_eq!(parts.map(|part| part.dtype()), [DType::I64, DType::F16, DType::F32, DType::Bool]);
    Ok(())
}

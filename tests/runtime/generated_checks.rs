//! The generated checks: on every standard op, and on ops with planted faults.

use opforge::kernel::{Context, Retained};
use opforge::testing::check_op;
use opforge::{DType, Result, Tensor, kernel};

use crate::support::assert_says;

opforge::test_ops!(opforge::ops::OPS);

opforge::define_ops!(
    "
- op: wrong_slope
  args: (Tensor x)
  kernel: wrong_slope_kernel
  backward: wrong_slope_grad
- backward_op: wrong_slope_grad
  forward: wrong_slope
  composite: {x_grad: out_grad * x}

- op: two_minds
  args: (Tensor x)
  formula: x * x
  backward: two_minds_grad
- backward_op: two_minds_grad
  forward: two_minds
  formula: {x_grad: 2 * x * out_grad}
  composite: {x_grad: x * out_grad}

- op: ignores_strides
  args: (Tensor x)
  kernel: ignores_strides_kernel
  backward: none

- op: bad_in_bf16
  args: (Tensor x)
  kernel: bad_in_bf16_kernel
  backward: none

- op: undeclared_read
  args: (Tensor x, Tensor y)
  formula: x * y
  backward: undeclared_read_grad
- backward_op: undeclared_read_grad
  forward: undeclared_read
  kernel: undeclared_read_kernel
  reads: {x_grad: x, y_grad: y}

- op: picky
  args: (Tensor x)
  require: [{that: x.ndim == 5, else: x must have five dimensions}]
  formula: -x
  backward: auto

- op: picky_with_example
  args: (Tensor x)
  require: [{that: x.ndim == 5, else: x must have five dimensions}]
  formula: -x
  backward: auto
  examples:
    - picky_with_example(randn([1, 2, 1, 2, 1], f64))

- op: straight_through
  args: (Tensor x)
  formula: round(x)
  backward: straight_through_grad
- backward_op: straight_through_grad
  forward: straight_through
  formula: {x_grad: out_grad}
  inexact: the straight-through estimator

- op: half_stopped
  args: (Tensor x)
  formula: x * detach(x)
  backward: auto
"
);

#[kernel]
fn wrong_slope_kernel(_: &Context, x: &Tensor) -> Result<Tensor> {
    x * x
}

#[kernel]
fn ignores_strides_kernel(_: &Context, x: &Tensor) -> Result<Tensor> {
    x.restrided(&[x.numel()], &[1], 0)?.reshape(x.shape())
}

#[kernel]
fn bad_in_bf16_kernel(_: &Context, x: &Tensor) -> Result<Tensor> {
    x * if x.dtype() == DType::BF16 { 2.0 } else { 1.0 }
}

#[kernel]
fn undeclared_read_kernel(
    context: &Context,
    x: &Retained,
    y: &Retained,
    out_grad: &Tensor,
) -> Result<(Option<Tensor>, Option<Tensor>)> {
    let gradient = |name, other: &Retained| context.wants(name).then(|| out_grad * other.data()?).transpose();
    Ok((gradient("x", y)?, gradient("y", x)?))
}

#[test]
fn planted_faults_are_found() -> Result<()> {
    assert_says(
        check_op(OPS.get("wrong_slope")?),
        &["wrong_slope(x: f64[2, 3])", "`wrong_slope_grad`", "finite differences give"],
    );
    assert_says(check_op(OPS.get("two_minds")?), &["in composite mode", "the gradient of x"]);
    assert_says(check_op(OPS.get("ignores_strides")?), &["with strided inputs"]);
    assert_says(check_op(OPS.get("bad_in_bf16")?), &["in bf16, output 0"]);
    assert_says(check_op(OPS.get("undeclared_read")?), &["no wanted gradient lists under `reads`"]);
    assert_says(check_op(OPS.get("picky")?), &["give the op `examples`", "five dimensions"]);
    Ok(())
}

#[test]
fn examples_inexact_and_detach_are_honoured() -> Result<()> {
    ["picky_with_example", "straight_through", "half_stopped"].iter().try_for_each(|name| check_op(OPS.get(name)?))
}

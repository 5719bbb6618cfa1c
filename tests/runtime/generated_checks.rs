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
  composite: {x_grad: 'flip(x * out_grad, [])'}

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

- op: wrong_beside_infinity
  args: (Tensor x)
  kernel: log_kernel
  backward: wrong_beside_infinity_grad
  examples:
    - wrong_beside_infinity(linspace(0.0, 3.0, 4, f64))
- backward_op: wrong_beside_infinity_grad
  forward: wrong_beside_infinity
  composite: {x_grad: 2 * out_grad / x}

- op: right_beside_infinity
  args: (Tensor x)
  formula: log(x)
  backward: auto
  examples:
    - right_beside_infinity(linspace(-1.0, 3.0, 5, f64))

- op: never_finite
  args: (Tensor x)
  formula: log(x)
  backward: auto
  examples:
    - never_finite(-1.0 - rand([3], f64))

- op: beyond_f16
  args: (Tensor x)
  formula: sqrt(x)
  backward: auto
  examples:
    - beyond_f16(rand([3], f64) * 1e6 + 1e5)
    - beyond_f16(rand([3], f64) * 1e60 + 1e59)
    - beyond_f16(rand([3], f64) * 1e-10 + 1e-11)

- op: wrong_beyond_f16
  args: (Tensor x)
  kernel: large_square_kernel
  backward: wrong_beyond_f16_grad
  examples:
    - wrong_beyond_f16(rand([3], f64) * 1e6 + 1e5)
- backward_op: wrong_beyond_f16_grad
  forward: wrong_beyond_f16
  composite: {x_grad: out_grad * x}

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
fn log_kernel(_: &Context, x: &Tensor) -> Result<Tensor> {
    x.log()
}

#[kernel]
fn large_square_kernel(_: &Context, x: &Tensor) -> Result<Tensor> {
    x.square()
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

#[test]
fn results_that_are_not_finite_hide_no_others() -> Result<()> {
    assert_says(check_op(OPS.get("wrong_beside_infinity")?), &["at element 1", "finite differences give"]);
    assert_says(check_op(OPS.get("never_finite")?), &["no result is finite"]);
    check_op(OPS.get("right_beside_infinity")?)
}

#[test]
fn inputs_beyond_a_dtype_are_tested_in_the_others() -> Result<()> {
    assert_says(check_op(OPS.get("wrong_beyond_f16")?), &["finite differences give"]);
    check_op(OPS.get("beyond_f16")?)
}

//! Definitions that call those of another module. cli/tests/outside has them call other crates.

use opforge::{Result, Tensor};

use crate::support::{assert_says, grad, leaf, values};

mod base {
    opforge::define_ops!(
        "
- op: snap
  args: (Tensor x)
  formula: round(x)
  backward: snap_grad
- backward_op: snap_grad
  forward: snap
  inexact: straight-through estimator
  formula: {x_grad: out_grad}

- op: gain
  args: (Tensor x, float factor)
  private: true
  require: {that: factor > 0, else: factor must be positive}
  formula: x * factor
  backward: auto

- op: amplify
  args: (Tensor x, float factor = 2)
  formula: gain(x, factor)
  backward: auto

- op: last
  args: (Tensor x)
  invoke: gain(x[..., -1], 1)
"
    );
}

/// Its ops have the names of `base`'s, and its `snap` the same formula too.
mod rival {
    opforge::define_ops!(
        "
- op: snap
  args: (Tensor x)
  formula: round(x)
  backward: snap_grad
- backward_op: snap_grad
  forward: snap
  inexact: a steeper estimator
  formula: {x_grad: 10 * out_grad}

- op: amplify
  args: (Tensor x)
  formula: crate::libraries::base::amplify(x, 3) + 1
  backward: auto
"
    );
}

opforge::define_ops!(
    "
- op: gain
  args: (Tensor x)
  formula: -x
  backward: auto

- op: both_snaps
  args: (Tensor x)
  formula: crate::libraries::base::snap(x) + crate::libraries::rival::snap(x)
  backward: auto

- op: chain
  args: (Tensor x, float factor)
  formula: gain(crate::libraries::base::amplify(crate::libraries::rival::amplify(x), factor))
  backward: auto

- op: sum
  args: (Tensor x)
  invoke: opforge::sum(x) + crate::libraries::base::last(x)
"
);
opforge::test_ops!();

#[test]
fn a_formula_inlines_another_librarys_op_with_the_names_of_its_home() -> Result<()> {
    let (x, mut y) = (leaf(&[1.0]), None::<Tensor>);
    let calls = crate::support::events(opforge::trace::Kind::Op, || chain(&x, 5.0).map(|it| y = Some(it)));
    assert_eq!((calls, values(&y.unwrap())), (vec!["chain".to_owned()], vec![-20.0]));
    assert_says(chain(&x, 0.0), &["base::amplify", "factor must be positive"]);
    Ok(())
}

#[test]
fn two_ops_of_one_name_keep_their_own_gradients() -> Result<()> {
    let x = leaf(&[0.3]);
    both_snaps(&x)?.backward()?;
    assert_eq!(grad(&x), [11.0]);
    Ok(())
}

#[test]
fn a_rule_calls_another_library_and_a_standard_op_that_it_hides() -> Result<()> {
    let x = leaf(&[1.0, 2.0]);
    sum(&x)?.backward()?;
    assert_eq!((values(&sum(&x)?), grad(&x)), (vec![5.0], vec![1.0, 2.0]));
    Ok(())
}

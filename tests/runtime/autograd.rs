//! Backward's options, composite rules, and gradients of higher order.

use opforge::autograd::{Backward, CompositeMode, RuleKind, observe_rules};
use opforge::memory::retained_bytes;
use opforge::trace::Kind;
use opforge::{DType, Param, Result, Tensor, no_grad};

use crate::support::{PAIR, assert_close, assert_says, events, grad, leaf, tensor, values};

opforge::define_ops!(
    "
- op: capped_exp
  args: (Tensor x)
  formula: if x > 20 { x * x } else { exp(x * x) }
  backward: auto

- op: guarded_root
  args: (Tensor x)
  reduce: -1
  formula: if sum(x) > 0 { sqrt(sum(x)) * x } else { x * x * x }
  backward: auto

- op: first_order_cube
  args: (Tensor x)
  formula: x * x * x
  backward: first_order_cube_grad

- backward_op: first_order_cube_grad
  forward: first_order_cube
  formula:
    x_grad: 3 * x * x * out_grad
  composite: false

- op: root_and_double
  args: (Tensor x)
  output: Tensor(root), Tensor(double)
  formula: |
    let root = sqrt(x);
    let double = 2 * x;
  backward: auto
"
);

/// The derivatives of the sum of `f(x)`, from the first to that of the given order.
fn derivatives(x: &[f64], order: usize, f: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Vec<Vec<f64>>> {
    let x = leaf(x);
    let mut y = f(&x)?;
    let mut next = |_| {
        y = Backward::new().root(&y.sum()?).create_graph().gradient(&x)?.expect("it depends on x");
        Ok(values(&y))
    };
    (0..order).map(&mut next).collect()
}

#[test]
fn third_derivatives_of_sin_and_tanh() -> Result<()> {
    let x = [-1.3, 0.0, 0.4];
    assert_close(&derivatives(&x, 3, Tensor::sin)?[2], &x.map(|x| -x.cos()), 1e-12);
    let third = |t: f64| (1.0 - t * t) * (6.0 * t * t - 2.0);
    assert_close(&derivatives(&x, 3, Tensor::tanh)?[2], &x.map(|x| third(x.tanh())), 1e-12);
    Ok(())
}

#[test]
fn an_untaken_branch_leaks_nothing_at_any_order() -> Result<()> {
    assert_eq!(derivatives(&[1000.0], 3, |x| capped_exp(x))?, [[2000.0], [2.0], [0.0]]);
    assert_eq!(derivatives(&[-1.0, -2.0], 3, |x| guarded_root(x))?, [[3.0, 12.0], [-6.0, -12.0], [6.0, 6.0]]);
    let x = leaf(&[1000.0]);
    capped_exp(&x)?.backward()?;
    assert_eq!(grad(&x), [2000.0]);
    Ok(())
}

#[test]
fn an_unused_output_leaks_nothing() -> Result<()> {
    let x = leaf(&[-1.0, 0.0]);
    root_and_double(&x)?.1.sum()?.backward()?;
    assert_eq!(grad(&x), [2.0, 2.0]);
    Ok(())
}

fn rules(mode: &CompositeMode, x: &Tensor) -> Result<Vec<(&'static str, RuleKind)>> {
    let y = capped_exp(first_order_cube(x.sin()?)?)?;
    let (result, runs) = observe_rules(|| mode.scope(|| y.backward()));
    result.map(|()| runs.iter().map(|run| (run.op(), run.kind())).collect())
}

#[test]
fn an_opt_out_changes_that_op_alone() -> Result<()> {
    use RuleKind::{Composite, Fused};
    let [all, but_one, but_own] = [0; 3].map(|_| leaf(&[0.5]));
    assert_eq!(
        rules(&CompositeMode::new(), &all)?,
        [("capped_exp", Composite), ("first_order_cube", Fused), ("sin", Composite)]
    );
    let mode = CompositeMode::new().except(["sin_grad"])?;
    assert_eq!(rules(&mode, &but_one)?, [("capped_exp", Composite), ("first_order_cube", Fused), ("sin", Fused)]);
    let mode = CompositeMode::new().with_ops(OPS).except(["capped_exp"])?;
    assert_eq!(rules(&mode, &but_own)?, [("capped_exp", Fused), ("first_order_cube", Fused), ("sin", Composite)]);
    assert_close(&[grad(&but_one), grad(&but_own)].concat(), &grad(&all).repeat(2), 1e-14);
    Ok(())
}

#[test]
fn an_opt_out_has_no_second_derivative() -> Result<()> {
    assert_says(
        derivatives(&[1.0], 2, |x| first_order_cube(x)),
        &["first_order_cube_grad", "no second derivative", "remove `composite: false`"],
    );
    let mode = CompositeMode::new().except(["sin"])?;
    assert_says(mode.scope(|| derivatives(&[1.0], 2, Tensor::sin)), &["sin_grad", "opted out"]);
    assert_says(CompositeMode::new().except(["sine"]), &["`sine`", "no such op"]);
    assert_says(CompositeMode::new().except(["reshape"]), &["`reshape`", "no fused gradient"]);
    Ok(())
}

#[test]
fn gradients_visits_only_the_way_to_its_inputs() -> Result<()> {
    let (x, w) = (leaf(&[1.0]), leaf(&[2.0]));
    let h = x.sin()?;
    let loss = (&h * w.exp()?)?;
    let visited = events(Kind::Backward, || {
        assert_eq!(values(&Backward::new().root(&loss).gradient(&h)?.unwrap()), [2.0_f64.exp()]);
        Ok(())
    });
    assert_eq!(visited, ["mul_grad"]);
    assert!(x.grad()?.is_none() && w.grad()?.is_none());
    Ok(())
}

#[test]
fn backward_runs_in_two_halves() -> Result<()> {
    let (x, w) = (leaf(&[1.0, 2.0]), Param::new(tensor(&[3.0, 4.0]))?);
    let loss = ((&x * (&w * 2.0)?)?.square()?.sum()? + w.tensor().sum()?)?;
    let (inputs, weights) = Backward::new().root(&loss).input_half([&x])?;
    assert_eq!(values(inputs[0].as_ref().unwrap()), [72.0, 256.0]);
    assert!(w.grad()?.is_none());
    assert_eq!(retained_bytes([&loss]), PAIR, "only x is still to be read");
    let second = events(Kind::Backward, || weights.accumulate());
    assert!(!second.contains(&"square_grad".to_owned()), "{second:?}");
    assert_eq!((values(&w.grad()?.unwrap()), retained_bytes([&loss])), (vec![25.0, 129.0], 0));
    Ok(())
}

#[test]
fn half_gradients_accumulate_in_f32() -> Result<()> {
    let w = Param::new(Tensor::ones([1], DType::BF16)?)?;
    (0..1001).try_for_each(|_| (&w * 1.0)?.backward())?;
    assert_eq!(values(&w.grad()?.unwrap()), [1001.0]);
    Ok(())
}

#[test]
fn a_gradient_never_vanishes_silently() -> Result<()> {
    let w = Param::new(tensor(&[1.0, 2.0]))?;
    assert_says(no_grad(|| w.tensor().sum())?.backward(), &["no trainable parameter", "no_grad"]);
    assert_says((&w * 2.0)?.backward(), &["one element", "f64[2]"]);
    assert_says((&w * 2.0)?.grad(), &["Backward::gradients"]);
    w.set_trainable(false)?;
    assert_says(w.tensor().sum()?.backward(), &["no trainable parameter"]);
    Ok(())
}

#[test]
fn a_number_seeds_any_root_in_its_own_dtype() -> Result<()> {
    let x = leaf(&[1.0, 2.0]);
    Backward::new().seeded(&x.reshape([2, 1])?, 0.1).seeded(&x.cast(DType::F32)?.sum()?, 0.5).accumulate()?;
    assert_eq!(grad(&x), [0.6, 0.6]);
    Ok(())
}

#[test]
fn gradients_at_bounds_and_far_out_are_pytorchs() -> Result<()> {
    use opforge::ops::{ClampOptions, GeluApproximate, GeluOptions};
    let clamp = |x: &Tensor| x.clamp_with(ClampOptions::new().min(0.0).max(1.0));
    assert_eq!(derivatives(&[0.0, 0.5, 1.0], 1, clamp)?, [[0.0, 1.0, 0.0]]);
    assert_eq!(derivatives(&[0.5, 1.0], 2, |x| x.huber_loss(0.0))?[1], [0.5, 0.0]);
    let x = leaf(&[-1e20, 1e20]);
    x.cast(DType::F32)?.gelu_with(GeluOptions::new().approximate(GeluApproximate::Tanh))?.sum()?.backward()?;
    assert_eq!(grad(&x), [0.0, 1.0]);
    Ok(())
}

//! Optimizers and clipping.

use opforge::kernel::Context;
use opforge::memory::Ledger;
use opforge::nn::{Linear, Module};
use opforge::optim::{AdamW, Optimizer, Rule, Sgd, clip_grad_norm, grad_norm};
use opforge::store::{Checkpoint, Weights};
use opforge::{DType, ErrorKind, Param, Result, Tensor, bail};

opforge::define_ops!(
    "
- op: fails_backward
  args: (Tensor x)
  formula: x
  backward: fails_backward_grad
- backward_op: fails_backward_grad
  forward: fails_backward
  args: (Tensor out_grad)
  kernel: refuse
"
);

#[opforge::kernel]
fn refuse(_: &Context, out_grad: &Tensor) -> Result<Tensor> {
    bail!(Other, "no gradient from {:?}", out_grad.meta())
}

fn param(values: &[f64]) -> Param {
    Param::new(Tensor::from_slice(values, [values.len()]).unwrap()).unwrap()
}

fn values(param: &Param) -> Vec<f64> {
    param.tensor().to_vec().unwrap()
}

fn gradient(param: &Param) -> Vec<f64> {
    param.grad().unwrap().unwrap().to_vec().unwrap()
}

/// One step on the sum of all the elements, whose gradient is ones.
fn descend(model: &impl Module, optimizer: &mut Optimizer) -> Result<()> {
    for (_, param) in model.params().filter(|_, param| param.is_trainable()).iter() {
        param.tensor().sum()?.backward()?;
    }
    optimizer.step()?;
    optimizer.zero_grad();
    Ok(())
}

#[test]
fn r11_a_graph_sees_the_value_that_it_was_built_with() -> Result<()> {
    let w = param(&[3.0, 4.0]);
    let loss = (&w * &w)?.sum()?;
    descend(&w, &mut Optimizer::new(&w, Sgd::new(1.0))?)?;
    loss.backward()?;
    assert_eq!([values(&w), gradient(&w)], [[2.0, 3.0], [6.0, 8.0]]);
    Ok(())
}

#[test]
fn r14_a_tied_weight_is_updated_once_from_the_summed_gradient() -> Result<()> {
    let w = Param::new(Tensor::from_slice(&[3.0], [1, 1])?)?;
    let model = [Linear::from_params(w.clone(), None), Linear::from_params(w, None)];
    let mut optimizer = Optimizer::new(&model, Sgd::new(0.125))?;
    for expected in [1.5, 0.75] {
        model[1].forward(model[0].forward(Tensor::from_slice(&[2.0], [1, 1])?)?)?.backward()?;
        optimizer.step()?;
        optimizer.zero_grad();
        assert_eq!([values(model[0].weight()), values(model[1].weight())], [[expected]; 2]);
    }
    assert_eq!(model[0].weight(), model[1].weight());
    Ok(())
}

#[test]
fn three_steps_match_pytorch() -> Result<()> {
    let adam = AdamW::new(0.1).betas(0.8, 0.9).eps(1e-3).weight_decay(0.2);
    let sgd = Sgd::new(0.1).momentum(0.9).nesterov(true).weight_decay(0.2);
    let cases: [(Rule, [f64; 2]); 2] = [
        (adam.into(), [0.6495222164605488, -1.589454881144884]),
        (sgd.into(), [-0.1706674320000001, 0.3413348640000002]),
    ];
    for (rule, expected) in cases {
        let w = param(&[1.0, -2.0]);
        let mut optimizer = Optimizer::new(&w, rule.clone())?;
        for _ in 0..3 {
            (&w * &w)?.sum()?.backward()?;
            optimizer.step()?;
            optimizer.zero_grad();
        }
        assert!(values(&w).iter().zip(expected).all(|(got, expected)| (got - expected).abs() < 1e-12), "{rule:?}");
    }
    Ok(())
}

#[test]
fn groups_have_their_own_rates() -> Result<()> {
    let model = [param(&[0.0]), param(&[0.0])];
    let mut optimizer = Optimizer::new(&model, Sgd::new(1.0))?.group(Sgd::new(2.0), |name, _| name == "1")?;
    descend(&model, &mut optimizer)?;
    optimizer.set_group_lr(1, 10.0)?;
    descend(&model, &mut optimizer)?;
    optimizer.set_lr(100.0)?;
    descend(&model, &mut optimizer)?;
    assert_eq!(model.each_ref().map(values), [[-102.0], [-112.0]]);

    assert!(optimizer.set_lr(f64::NAN).is_err() && optimizer.set_group_lr(2, 1.0).is_err());
    assert_eq!([optimizer.lr(1), optimizer.lr(2)], [Some(100.0), None]);
    assert!(Optimizer::new(&model, AdamW::new(1.0).betas(1.0, 0.5)).is_err());
    Ok(())
}

#[test]
fn state_is_counted_and_a_parameter_that_never_trained_has_none() -> Result<()> {
    for (dtype, state_per_element) in [(DType::F64, 16), (DType::F32, 8), (DType::BF16, 12)] {
        let model = [Param::new(Tensor::ones([100], dtype)?)?, Param::frozen(Tensor::ones([100], dtype)?)?];
        let (ledger, mut optimizer) = (Ledger::new(), Optimizer::new(&model, AdamW::new(0.1))?);
        // A weight that was copied, and not updated in place, would count here too.
        ledger.scope(|| descend(&model, &mut optimizer))?;
        assert_eq!([ledger.state_bytes(), ledger.activation_bytes()], [100 * state_per_element, 0]);
    }
    Ok(())
}

#[test]
fn a_frozen_parameter_keeps_its_state_through_steps_and_files() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, rule) = (folder.path().join("run"), Sgd::new(1.0).momentum(0.5));
    for through_a_file in [false, true] {
        let model = [param(&[0.0]), Param::frozen(Tensor::scalar(0.0)?)?];
        let mut optimizer = Optimizer::new(&model, rule)?;
        descend(&model, &mut optimizer)?;
        model[0].set_trainable(false)?;
        descend(&model, &mut optimizer)?;
        if through_a_file {
            Checkpoint::new(2).save(&path, &model, &optimizer)?;
            assert!(Weights::open(&path)?.names().iter().all(|name| !name.starts_with("optimizer/1")));
            Checkpoint::load(&path, &model, &mut Optimizer::new(&model, AdamW::new(1.0))?)?;
            optimizer = Optimizer::new(&model, rule)?;
            Checkpoint::load(&path, &model, &mut optimizer)?;
        }
        model[0].set_trainable(true)?;
        descend(&model, &mut optimizer)?;
        assert_eq!(values(&model[0]), [-2.5]);
    }
    Ok(())
}

#[test]
fn a_half_keeps_updates_below_its_precision_until_it_is_set() -> Result<()> {
    for dtype in [DType::BF16, DType::F16] {
        let w = Param::new(Tensor::full([1], 1024.0, dtype)?)?;
        let mut optimizer = Optimizer::new(&w, Sgd::new(0.125))?;
        (0..64).try_for_each(|_| descend(&w, &mut optimizer))?;
        assert_eq!((values(&w), w.dtype()), (vec![1016.0], dtype));
        w.set(Tensor::ones([1], dtype)?)?;
        descend(&w, &mut optimizer)?;
        assert_eq!(values(&w), [0.875]);
    }
    Ok(())
}

#[test]
fn an_incomplete_gradient_stops_the_whole_step() -> Result<()> {
    let model = [param(&[1.0]), param(&[1.0])];
    model[0].tensor().backward()?;
    assert!((fails_backward(&model[1])? + &model[1])?.backward().is_err());
    let error = Optimizer::new(&model, Sgd::new(1.0))?.step().unwrap_err();
    assert!(error.to_string().contains("parameter `1`: the gradient is incomplete"), "{error}");
    assert_eq!(model.each_ref().map(values), [[1.0]; 2]);
    Ok(())
}

#[test]
fn clipping_scales_all_gradients_alike() -> Result<()> {
    let model = [param(&[3.0]), param(&[4.0]), param(&[5.0])];
    ((&model[0] * &model[0])? + &model[1] * &model[1])?.backward()?;
    assert_eq!([clip_grad_norm(&model, 20.0)?, clip_grad_norm(&model, 5.0)?, grad_norm(&model)?], [10.0, 10.0, 5.0]);

    (&model[2] * f64::INFINITY)?.backward()?;
    let error = clip_grad_norm(&model, 1.0).unwrap_err();
    assert!(error.kind() == ErrorKind::Autograd && error.to_string().contains("`2` is inf"), "{error}");
    assert_eq!([gradient(&model[0]), gradient(&model[1])], [[3.0], [4.0]]);
    Ok(())
}

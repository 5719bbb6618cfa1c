//! Optimizers that are made of a user's ops.

use opforge::memory::Ledger;
use opforge::optim::{AdamW, Optimizer, Rule, Sgd, Warmup};
use opforge::store::{Checkpoint, Weights};
use opforge::{DType, ErrorKind, Param, Result, Tensor};

use crate::support::{assert_close, assert_says, tensor, values};

opforge::define_ops!(
    "
- op: trade
  args: (Tensor param, Tensor grad, Tensor other, int step)
  output: Tensor(out), Tensor(new_other), Tensor(extra)
  updates: {param: out, other: new_other}
  formula: {out: other + step * grad, new_other: param, extra: param * grad}
  backward: none

- op: by_rows
  args: (Tensor param, Tensor grad, Tensor row_scale, float lr, float start = 1)
  output: Tensor(out), Tensor(new_row_scale)
  updates: {param: out, row_scale: new_row_scale}
  initial:
    row_scale: full([param.size(0)], start, param.dtype)
  require: {that: param.ndim == 2, else: it takes only matrices}
  axes: {param: r c, grad: r c, row_scale: r, out: r c, new_row_scale: r}
  formula: |
    let new_row_scale = row_scale + sum(abs(grad), c);
    param - lr * grad / new_row_scale

- op: shrinking
  args: (Tensor param, Tensor grad)
  updates: {param: out}
  invoke: if param.numel > 1 { grad[1..] } else { param - grad }

- op: noisy
  args: (Tensor param, Tensor grad)
  updates: {param: out}
  formula: param + grad * uniform()

- op: wobbling
  args: (Tensor param, Tensor grad)
  updates: {param: out}
  formula: param + sin(grad)

- op: summing
  args: (Tensor param, Tensor grad, Tensor? total, bool sums)
  output: Tensor(out), Tensor(new_total)
  updates: {param: out, total: new_total}
  initial:
    total: if sums { ones_like(param) } else { None }
  formula: |
    let new_total = if total.is_some() { total + grad } else { None };
    param - if total.is_none() { grad } else { new_total }

- op: striding
  args: (Tensor param, Tensor grad, Tensor? last, float step, bool remembers = true)
  output: Tensor(out), Tensor(new_last)
  updates: {param: out, last: new_last}
  initial:
    last: if remembers { zeros_like(param) } else { None }
  require: {that: last.is_some() || !remembers, else: it has nothing to remember with}
  invoke: (param - step * grad, grad)
"
);

fn param(values: &[f64]) -> Param {
    Param::new(tensor(values)).unwrap()
}

fn step(optimizer: &mut Optimizer, params: &[Param], gradient: f64) -> Result<()> {
    params.iter().try_for_each(|param| param.set_grad(param.tensor().full_like(gradient)?))?;
    optimizer.step()
}

#[test]
fn a_pointwise_update_writes_in_place_and_reads_the_old_values() -> Result<()> {
    let params = vec![Param::new(Tensor::full([70_000], 5.0, DType::F32)?)?];
    let mut optimizer = Optimizer::new(&params, trade_rule())?;
    step(&mut optimizer, &params, 1.0)?;
    assert_eq!(values(&params[0].tensor()), [1.0; 70_000]);

    let ledger = Ledger::new();
    ledger.scope(|| optimizer.step())?;
    assert_eq!((ledger.peak_activation_bytes(), ledger.state_bytes()), (0, 0));
    assert_eq!(values(&params[0].tensor()), [7.0; 70_000]);
    Ok(())
}

#[test]
fn state_starts_as_its_rule_says_and_resumes_in_its_own_shape() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("run");
    for dtype in [DType::F64, DType::BF16] {
        let start = || {
            let params = vec![Param::new(Tensor::ones([2, 3], dtype)?)?];
            Optimizer::new(&params, by_rows_rule_with(0.5, ByRowsOptions::new().start(2.0))).map(|it| (params, it))
        };
        let (params, mut optimizer) = start()?;
        step(&mut optimizer, &params, 2.0)?;
        assert_eq!(values(&params[0].tensor()), [0.875; 6]);
        Checkpoint::new(1).save(&path, &params, &optimizer)?;
        assert_eq!(values(&Weights::open(&path)?.read("optimizer/0/row_scale")?), [8.0; 2]);

        let (resumed, mut optimizer) = start()?;
        Checkpoint::load(&path, &resumed, &mut optimizer)?;
        step(&mut optimizer, &resumed, -8.0)?;
        assert_eq!((values(&resumed[0].tensor()), resumed[0].dtype()), (vec![1.0; 6], dtype));
    }
    Ok(())
}

#[test]
fn a_step_that_fails_for_one_parameter_changes_none() -> Result<()> {
    let params = vec![param(&[1.0]), param(&[2.0]), param(&[3.0, 4.0])];
    for (rule, cause) in [(shrinking_rule(), "cannot replace param"), (by_rows_rule(0.1), "only matrices")] {
        let mut optimizer = Optimizer::new(&params, shrinking_rule())?
            .group(Sgd::new(0.5), |name, _| name == "1")?
            .group(rule, |name, _| name == "2")?;
        assert_says(step(&mut optimizer, &params, 1.0), &["parameter `2`", cause]);
        assert_eq!(params.iter().flat_map(|param| values(&param.tensor())).collect::<Vec<_>>(), [1.0, 2.0, 3.0, 4.0]);
    }
    Ok(())
}

#[test]
fn a_loop_that_runs_again_for_a_far_angle_updates_once() -> Result<()> {
    let params = vec![Param::new(Tensor::ones([40], DType::F32)?)?];
    step(&mut Optimizer::new(&params, wobbling_rule())?, &params, 1e9)?;
    assert_close(&values(&params[0].tensor()), &[1.0 + 1e9_f64.sin(); 40], 1e-6);
    Ok(())
}

#[test]
fn a_formula_runs_with_its_optional_state_and_without() -> Result<()> {
    for (dtype, sums, expected) in [(DType::F32, true, -8.0), (DType::F32, false, -4.0), (DType::F64, false, -4.0)] {
        let params = vec![Param::new(Tensor::zeros([3000], dtype)?)?];
        let mut optimizer = Optimizer::new(&params, summing_rule(sums))?;
        (0..2).try_for_each(|_| step(&mut optimizer, &params, 2.0))?;
        assert_eq!(values(&params[0].tensor()), [expected; 3000]);
    }
    Ok(())
}

#[test]
fn a_float_step_is_a_setting_and_state_is_there_as_it_starts() -> Result<()> {
    let params = vec![param(&[1.0])];
    step(&mut Optimizer::new(&params, striding_rule(0.25))?, &params, 1.0)?;
    let mut forgetful = Optimizer::new(&params, striding_rule_with(0.25, StridingOptions::new().remembers(false)))?;
    assert_says(step(&mut forgetful, &params, 1.0), &["last is absent", "`initial`"]);
    assert_eq!(values(&params[0].tensor()), [0.75]);
    Ok(())
}

#[test]
fn an_invoke_that_updates_still_has_its_gradient() -> Result<()> {
    let weight = param(&[1.0]);
    shrinking(&weight, tensor(&[2.0]))?.sum()?.backward()?;
    assert_eq!(values(&weight.grad()?.unwrap()), [1.0]);
    Ok(())
}

#[test]
fn a_draw_depends_on_the_parameter_and_its_step_alone() -> Result<()> {
    let moved = |trained: &[usize]| {
        let params = vec![param(&[0.0]), param(&[0.0])];
        let mut optimizer = Optimizer::new(&params, noisy_rule())?;
        let chosen: Vec<_> = trained.iter().map(|&at| params[at].clone()).collect();
        step(&mut optimizer, &chosen, 1.0).map(|()| params.iter().map(|it| values(&it.tensor())[0]).collect::<Vec<_>>())
    };
    let (both, alone) = (moved(&[0, 1])?, moved(&[1])?);
    assert!(both[0] != both[1] && both[1] == alone[1] && alone[0] == 0.0, "{both:?} and {alone:?}");
    Ok(())
}

#[test]
fn an_op_that_is_found_by_name_must_suit() -> Result<()> {
    let params = vec![param(&[1.0])];
    let optimizer = |table: opforge::dynamic::OpTable, name, settings: &[(&'static str, i64)]| {
        Optimizer::new(&params, Rule::from_op(table.get(name)?, settings.iter().map(|&(name, it)| (name, it.into())))?)
    };
    assert_eq!(optimizer(OPS, "by_rows", &[("lr", 2)])?.lr(0), Some(2.0));
    assert_says(optimizer(OPS, "by_rows", &[]), &["by_rows", "lr is missing"]);
    assert_says(optimizer(OPS, "by_rows", &[("rate", 2)]), &["no argument `rate`"]);
    assert_says(optimizer(OPS, "trade", &[("step", 2)]), &["step is not a setting"]);
    assert_says(optimizer(opforge::ops::OPS, "exp", &[]), &["exp", "`param` and `grad`"]);
    assert_says(optimizer(OPS, "noisy", &[])?.set_lr(0.1), &["`noisy` has no argument `lr`"]);
    assert_says(optimizer(OPS, "noisy", &[])?.set_lr_factor(0.5), &["noisy", "`lr`"]);
    Ok(())
}

#[test]
fn adamw_unbiases_an_f32_as_exactly_as_an_f32_can() -> Result<()> {
    let params = vec![Param::new(Tensor::zeros([1], DType::F32)?)?];
    step(&mut Optimizer::new(&params, AdamW::new(1.0).betas(0.999, 0.99999).eps(0.0))?, &params, 3.0)?;
    assert_close(&values(&params[0].tensor()), &[-1.0], 2e-7);
    Ok(())
}

#[test]
fn the_factor_scales_every_groups_own_rate() -> Result<()> {
    let params = vec![param(&[0.0]), param(&[0.0])];
    let mut optimizer = Optimizer::new(&params, Sgd::new(1.0))?.group(Sgd::new(4.0), |name, _| name == "1")?;
    optimizer.set_lr_factor(0.25)?;
    step(&mut optimizer, &params, 1.0)?;
    assert_eq!((values(&params[0].tensor()), values(&params[1].tensor())), (vec![-0.25], vec![-1.0]));
    assert_eq!(
        (optimizer.lr(1), optimizer.set_lr_factor(f64::NAN).unwrap_err().kind()),
        (Some(4.0), ErrorKind::Argument)
    );
    Ok(())
}

#[test]
fn a_warm_up_rises_and_then_falls() {
    let factors = |course: Warmup| [0, 2, 4, 6, 8, 12, u64::MAX].map(|step| course.at(step));
    assert_eq!(factors(Warmup::new(4)), [0.0, 0.5, 1.0, 1.0, 1.0, 1.0, 1.0]);
    assert_eq!(factors(Warmup::new(4).linear_until(12).floor(0.2)), [0.0, 0.5, 1.0, 0.8, 0.6000000000000001, 0.2, 0.2]);
    assert_close(
        &factors(Warmup::new(0).cosine_until(12)),
        &[1.0, 0.5 + 0.1875_f64.sqrt(), 0.75, 0.5, 0.25, 0.0, 0.0],
        1e-15,
    );
    assert_eq!(factors(Warmup::new(4).cosine_until(2)), [0.0, 0.5, 0.0, 0.0, 0.0, 0.0, 0.0]);
}

#[test]
fn a_gradient_that_is_set_is_added_to_and_its_source_stays() -> Result<()> {
    let (weight, source) = (Param::new(Tensor::ones([2], DType::BF16)?)?, Tensor::vector(&[1.0_f32, 2.0])?);
    weight.set_grad(source.clone())?;
    weight.tensor().sum()?.backward()?;
    assert_eq!((values(&weight.grad()?.unwrap()), values(&source)), (vec![2.0, 3.0], vec![1.0, 2.0]));
    assert_says(weight.set_grad(tensor(&[1.0])), &["bf16[2]", "f64[1]"]);
    assert_says(weight.set_grad(Tensor::arange(0, 2)?), &["must be a float"]);
    weight.set_trainable(false)?;
    assert_says(weight.set_grad(source), &["frozen"]);
    Ok(())
}

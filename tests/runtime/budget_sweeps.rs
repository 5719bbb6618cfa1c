//! Budgets in fine steps around the least that works, on graphs whose replays hold several tensors at once.

use opforge::memory::Ledger;
use opforge::recompute::Budget;
use opforge::{DType, Param, Result, Tensor, ops};

use crate::support::values;

const WIDTH: usize = 8;
const ROWS: usize = 32;
/// The bytes of one state.
const UNIT: usize = ROWS * WIDTH * 4;

fn weights(shapes: impl IntoIterator<Item = [usize; 2]>) -> Vec<Param> {
    shapes
        .into_iter()
        .map(|shape| Param::new((Tensor::randn(shape, DType::F32).unwrap() * 0.3).unwrap()).unwrap())
        .collect()
}

/// With `every_step`, the loss is summed over the steps.
fn lstm(w: &[Param], x: &Tensor, steps: usize, every_step: bool) -> Result<Tensor> {
    let (mut h, mut c, mut loss) = (x.clone(), x.clone(), Tensor::scalar(0.0_f32)?);
    for step in 1..=steps {
        let gate = |index: usize| ops::matmul(&h, &w[index]);
        let (input, forget, output) = (ops::sigmoid(gate(0)?)?, ops::sigmoid(gate(1)?)?, ops::sigmoid(gate(2)?)?);
        c = ((forget * c)? + input * ops::tanh(gate(3)?)?)?;
        h = (output * c.tanh()?)?;
        if every_step || step == steps {
            loss = (loss + h.square()?.sum()?)?;
        }
    }
    Ok(loss)
}

/// Each level down has `1 / shrink` of the rows.
fn u_net(w: &[Param], x: &Tensor, shrink: usize) -> Result<Tensor> {
    let (mut h, mut skips) = (x.clone(), Vec::new());
    for down in &w[..w.len() / 2] {
        h = ops::gelu(ops::matmul(h, down)?)?;
        skips.push(h.clone());
        h = ops::mean_with(ops::reshape(h, [-1, shrink as i64, WIDTH as i64])?, ops::MeanOptions::new().dim(1))?;
    }
    for up in &w[w.len() / 2..] {
        let both = ops::cat_with([ops::tile(h, [shrink, 1])?, skips.pop().unwrap()], ops::CatOptions::new().dim(1))?;
        h = ops::gelu(ops::matmul(both, up)?)?;
    }
    ops::sum(ops::square(h)?)
}

fn dense_net(w: &[Param], x: &Tensor) -> Result<Tensor> {
    let mut features = vec![x.clone()];
    for layer in w {
        features.push(ops::tanh(ops::matmul(ops::cat_with(&features, ops::CatOptions::new().dim(1))?, layer)?)?);
    }
    ops::sum(ops::square(features.pop().unwrap())?)
}

/// Tries budgets from far below the sufficient one to half as much again.
fn sweep(name: &str, w: &[Param], loss: impl Fn() -> Result<Tensor>) -> Result<()> {
    let step = || {
        w.iter().for_each(Param::zero_grad);
        loss()?.backward()?;
        Ok(w.iter().map(|param| values(&param.grad().unwrap().unwrap())).collect::<Vec<_>>())
    };
    let (expected, (sufficient, measured)) = (step()?, Budget::sufficient_for(step)?);
    assert_eq!(measured, expected, "{name}");
    let (mut least, mut highest_bound) = (None, 0);
    let mut budgets: Vec<_> = (sufficient.bytes() / 2..sufficient.bytes() * 3 / 2).step_by(UNIT / 4).collect();
    budgets.insert(budgets.partition_point(|&bytes| bytes < sufficient.bytes()), sufficient.bytes());
    for bytes in budgets {
        let ledger = Ledger::new();
        match ledger.scope(|| Budget::new(bytes).scope(step)) {
            Ok(gradients) => {
                assert!(gradients == expected && ledger.peak_activation_bytes() <= bytes, "{name} under {bytes}");
                least.get_or_insert(bytes);
            }
            Err(error) => {
                assert!(least.is_none() && bytes < sufficient.bytes(), "{name}: {least:?} works, but {error}");
                highest_bound = highest_bound.max(error.needed_bytes().unwrap());
            }
        }
    }
    assert!(Some(highest_bound) <= least, "{name}: {highest_bound} is no lower bound, since {least:?} works");
    assert!(Some(sufficient.bytes() * 4 / 5) <= least, "{name}: {sufficient:?} is far above {least:?}");
    Ok(())
}

#[test]
fn a_long_lstm_works_under_each_of_a_run_of_tight_budgets() -> Result<()> {
    let (w, x) = (weights([[32; 2]; 4]), Tensor::randn([64, 32], DType::F32)?);
    for halves in 22..=41 {
        Budget::new(halves * 4096).scope(|| lstm(&w, &x, 60, true)?.backward())?;
    }
    Ok(())
}

#[test]
fn an_lstm_works_under_every_budget_above_its_least() -> Result<()> {
    let (w, x) = (weights([[WIDTH; 2]; 4]), Tensor::randn([ROWS, WIDTH], DType::F32)?);
    for (steps, every_step) in [(2, true), (3, true), (3, false), (4, true), (12, true), (12, false)] {
        sweep(&format!("{steps} steps"), &w, || lstm(&w, &x, steps, every_step))?;
    }
    Ok(())
}

#[test]
fn a_u_net_works_under_every_budget_above_its_least() -> Result<()> {
    let x = Tensor::randn([ROWS, WIDTH], DType::F32)?;
    for (depth, shrink) in [(2, 2), (4, 2), (2, 4), (3, 1)] {
        let w = weights([[WIDTH; 2], [2 * WIDTH, WIDTH]].into_iter().flat_map(|shape| vec![shape; depth]));
        sweep(&format!("depth {depth} by {shrink}"), &w, || u_net(&w, &x, shrink))?;
    }
    Ok(())
}

#[test]
fn a_dense_net_works_under_every_budget_above_its_least() -> Result<()> {
    let x = Tensor::randn([ROWS, WIDTH], DType::F32)?;
    for depth in [3, 6, 10] {
        let w = weights((1..=depth).map(|inputs| [inputs * WIDTH, WIDTH]));
        sweep(&format!("depth {depth}"), &w, || dense_net(&w, &x))?;
    }
    Ok(())
}

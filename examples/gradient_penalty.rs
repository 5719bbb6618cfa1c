//! A gradient penalty, as in WGAN-GP: the loss holds a gradient, so training needs a second derivative of `snake`.

use opforge::autograd::Backward;
use opforge::ops::SumOptions;
use opforge::{DType, Param, Result, Tensor};

opforge::define_ops!(
    "
- op: snake
  args: (Tensor x)
  formula: x + square(sin(x))
  backward: auto
"
);

/// How far the critic's slope at `x` is from 1.
fn penalty(x: &Tensor, weight: &Param) -> Result<Tensor> {
    let score = snake(x.matmul(weight)?)?.sum()?;
    let slope = Backward::new().root(&score).create_graph().gradient(x)?.expect("the score depends on x");
    (slope.square()?.sum_with(SumOptions::new().dim(1))?.sqrt()? - 1.0)?.square()?.mean()
}

/// The penalty before each step.
fn train(steps: usize) -> Result<Vec<f32>> {
    let x = (Tensor::randn([64, 8], DType::F32)? * 0.1)?.requiring_grad()?;
    let weight = Param::new(Tensor::randn([8, 4], DType::F32)?)?;
    let step = |_| {
        let loss = penalty(&x, &weight)?;
        let gradient = Backward::new().root(&loss).gradient(&weight)?.expect("the penalty depends on the weight");
        weight.set((&weight - gradient * 0.05)?)?;
        loss.item()
    };
    (0..steps).map(step).collect()
}

fn main() -> Result<()> {
    for (step, penalty) in train(50)?.iter().enumerate().step_by(7) {
        println!("step {step:2}: penalty {penalty:.4}");
    }
    Ok(())
}

#[test]
fn the_penalty_falls() -> Result<()> {
    let penalties = train(50)?;
    assert!(penalties[49] < penalties[0] / 20.0, "{penalties:?}");
    Ok(())
}

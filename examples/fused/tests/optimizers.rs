//! Lion and Muon in a pipeline that saves and resumes, against plain loops.

use std::collections::BTreeMap;
use std::path::Path;

use opforge::nn::{Init, Linear, Module};
use opforge::optim::Optimizer;
use opforge::pipeline::{Output, Pipeline, Schedule};
use opforge::random::Stream;
use opforge::store::{Checkpoint, Weights};
use opforge::{DType, Result, Tensor};

/// A wide matrix, a tall one and a square one.
const WIDTHS: [usize; 4] = [4, 3, 5, 5];
const LION_LR: f64 = 0.01;
const MUON_LR: f64 = 0.05;

type Model = BTreeMap<usize, Linear>;
type Rows = Vec<Vec<f64>>;

fn model(seed: u64, layers: impl Iterator<Item = usize>) -> Result<Model> {
    let init = Init::new(seed).dtype(DType::F64);
    layers.map(|at| Ok((at, Linear::new(&init.at(at), WIDTHS[at], WIDTHS[at + 1])?))).collect()
}

fn forward<'a>(layers: impl Iterator<Item = &'a Linear>, x: &Tensor) -> Result<Tensor> {
    layers.into_iter().try_fold(x.clone(), |x, layer| layer.forward(x)?.tanh())
}

fn batch(step: u64) -> Result<Tensor> {
    Stream::new(step).scope(|| Tensor::randn([6, WIDTHS[0]], DType::F64))
}

/// Three steps in so many stages, from the checkpoint if there is one, and into it.
fn train_in_a_pipeline(path: &Path, stages: usize) -> Result<()> {
    let (resumes, path) = (path.exists(), path.to_owned());
    let stage_of = move |layer: usize| layer * stages / 3;
    let run = Pipeline::new(Schedule::one_f_one_b(stages, 3)?).run(move |rank| {
        let model = model(resumes.into(), (0..3).filter(|&layer| rank.stages().contains(&stage_of(layer))))?;
        let lion = fused::lion_rule_with(LION_LR, fused::LionOptions::new().weight_decay(0.5));
        let mut optimizer =
            Optimizer::new(&model, lion)?.group(fused::muon_rule(MUON_LR), |name, _| name.ends_with("weight"))?;
        let first = if resumes { rank.load(&path, &model, &mut optimizer)?.step() } else { 0 };
        for step in first..first + 3 {
            rank.accumulate(&model, &batch(step)?.chunk(3)?, |stage, inputs, x| {
                let y = forward(model.values(), inputs.first().unwrap_or(x))?;
                Ok(if stage + 1 < stages { y.into() } else { Output::loss(y.square()?.mean()?, 1.0) })
            })?;
            rank.step(&mut optimizer)?;
            optimizer.zero_grad();
        }
        rank.save(&Checkpoint::new(first + 3), &path, &model, &optimizer)
    });
    run.map(drop)
}

fn lion(weights: &mut [f64], gradient: &[f64], mean: &mut [f64]) {
    for ((weight, gradient), mean) in weights.iter_mut().zip(gradient).zip(mean) {
        *weight -= LION_LR * ((0.9 * *mean + 0.1 * gradient).signum() + 0.5 * *weight);
        *mean = 0.99 * *mean + 0.01 * gradient;
    }
}

fn muon(weights: &mut [f64], gradient: &[f64], velocity: &mut [f64], cols: usize) {
    velocity.iter_mut().zip(gradient).for_each(|(velocity, gradient)| *velocity = 0.95 * *velocity + 0.05 * gradient);
    let ahead: Vec<f64> = velocity.iter().zip(gradient).map(|(velocity, it)| 0.95 * velocity + 0.05 * it).collect();
    let norm = ahead.iter().map(|it| it * it).sum::<f64>().sqrt();
    // The iteration commutes with transposing, so a tall matrix can go as it is.
    let mut x: Rows = ahead.chunks(cols).map(|row| row.iter().map(|it| it / norm).collect()).collect();
    for _ in 0..5 {
        let gram: Rows =
            x.iter().map(|a| x.iter().map(|b| a.iter().zip(b).map(|(a, b)| a * b).sum()).collect()).collect();
        let cubic = product(&gram, &x);
        let quintic = product(&gram, &cubic).concat();
        for ((x, cubic), quintic) in x.iter_mut().flatten().zip(cubic.concat()).zip(quintic) {
            *x = 3.4445 * *x - 4.775 * cubic + 2.0315 * quintic;
        }
    }
    let scale = (x.len() as f64 / cols as f64).max(1.0).sqrt();
    weights.iter_mut().zip(x.concat()).for_each(|(weight, step)| *weight -= MUON_LR * (scale * step + 0.1 * *weight));
}

fn product(a: &Rows, b: &Rows) -> Rows {
    a.iter().map(|row| (0..b[0].len()).map(|col| row.iter().zip(b).map(|(a, b)| a * b[col]).sum()).collect()).collect()
}

#[test]
fn lion_and_muon_match_plain_loops_over_a_save_and_a_resume() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("run.safetensors");
    train_in_a_pipeline(&path, 3)?;
    train_in_a_pipeline(&path, 2)?;

    let (whole, mut states) = (model(0, 0..3)?, BTreeMap::new());
    for step in 0..6 {
        forward(whole.values(), &batch(step)?)?.square()?.mean()?.backward()?;
        for (name, param) in whole.params().iter() {
            let (meta, mut weights, gradient) =
                (param.meta(), param.tensor().to_vec()?, param.grad()?.unwrap().to_vec()?);
            let state = states.entry(name.to_owned()).or_insert_with(|| vec![0.0; meta.numel()]);
            match *meta.shape() {
                [_, cols] => muon(&mut weights, &gradient, state, cols),
                _ => lion(&mut weights, &gradient, state),
            }
            param.set(Tensor::from_slice(&weights, meta.shape())?)?;
            param.zero_grad();
        }
    }

    let saved = Weights::open(&path)?;
    for (name, param) in whole.params().iter() {
        let state = format!("optimizer/{name}/{}", if name.ends_with("weight") { "velocity" } else { "mean" });
        for (key, expected) in [(name, &param.tensor().to_vec::<f64>()?), (&state, &states[name])] {
            let found = saved.read(key)?.to_vec::<f64>()?;
            let agrees =
                found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-11);
            assert!(agrees, "{key} is {found:?}, not {expected:?}");
        }
    }
    Ok(())
}

//! Files that release 0.1.0 wrote, which every later one must open. They are never written again.
//!
//! In each dtype it ran [`train`] from `start(dtype, 1)` and saved the weights and a checkpoint. It then ran [`train`]
//! again, and saved the second checkpoint.

use opforge::nn::{Embedding, Init, LayerNorm, Linear, Module};
use opforge::optim::{AdamW, Optimizer, Sgd};
use opforge::random::{self, Stream};
use opforge::store::{Checkpoint, Weights};
use opforge::{DType, Result, Tensor};

use crate::support::{assert_close, values};

#[derive(Module)]
struct Model {
    table: Embedding,
    norm: LayerNorm,
    head: Linear,
}

/// Two rules and a frozen parameter, so that a checkpoint has every kind of entry.
fn start(dtype: DType, seed: u64) -> Result<(Model, Optimizer)> {
    random::seed(seed);
    let init = Init::new(seed).dtype(dtype);
    let model = Model {
        table: Embedding::new(&init.at("table"), 5, 4)?,
        norm: LayerNorm::new(&init.at("norm"), 4)?,
        head: Linear::new(&init.at("head"), 4, 5)?,
    };
    model.params().filter(|name, _| name == "norm.bias").set_trainable(false)?;
    let optimizer = Optimizer::new(&model, AdamW::new(0.05))?;
    Ok((model, optimizer.group(Sgd::new(0.1).momentum(0.9), |name, _| name.starts_with("head"))?))
}

fn train(model: &Model, optimizer: &mut Optimizer) -> Result<()> {
    for _ in 0..3 {
        let tokens = Tensor::randint(0, 5, [16])?;
        let features = model.norm.forward(model.table.forward(&tokens)?)?.dropout(0.25)?;
        model.head.forward(features)?.cross_entropy(&tokens)?.backward()?;
        optimizer.step()?;
        optimizer.zero_grad();
    }
    Ok(())
}

fn released(name: &str, dtype: DType) -> String {
    format!("{}/tests/runtime/released/{name}_{dtype}.safetensors", env!("CARGO_MANIFEST_DIR"))
}

fn snapshot(model: &Model) -> Vec<Vec<f64>> {
    model.params().iter().map(|(_, param)| values(&param.tensor())).collect()
}

#[test]
fn weights_open_and_are_those_of_the_checkpoint() -> Result<()> {
    for dtype in [DType::F32, DType::BF16] {
        let ((plain, _), (resumed, mut optimizer)) = (start(dtype, 2)?, start(dtype, 3)?);
        Weights::open(released("weights", dtype))?.load_into(&plain)?;
        Checkpoint::load(released("step_3", dtype), &resumed, &mut optimizer)?;
        assert_eq!(snapshot(&plain), snapshot(&resumed));
    }
    Ok(())
}

#[test]
fn a_checkpoint_opens_whole() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("again");
    for dtype in [DType::F32, DType::BF16] {
        let (model, mut optimizer) = start(dtype, 2)?;
        let checkpoint = Checkpoint::load(released("step_3", dtype), &model, &mut optimizer)?;
        assert_eq!(checkpoint, Checkpoint::new(3).with("corpus", "naïve \"text\""));
        checkpoint.save(&path, &model, &optimizer)?;
        assert_holds(&Weights::open(&path)?, &Weights::open(released("step_3", dtype))?, 0.0)?;
    }
    Ok(())
}

#[test]
fn a_run_resumes_as_the_release_resumed_it() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("resumed");
    // Kernels may round differently. A lost moment, step count or draw moves a weight by ten times as much.
    for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::BF16, 4e-3)] {
        let (model, mut optimizer) = start(dtype, 2)?;
        Checkpoint::load(released("step_3", dtype), &model, &mut optimizer)?;
        train(&model, &mut optimizer)?;
        Checkpoint::new(6).save(&path, &model, &optimizer)?;
        assert_holds(&Weights::open(&path)?, &Weights::open(released("step_6", dtype))?, tolerance)?;

        let reached = Stream::current();
        Checkpoint::load(released("step_6", dtype), &model, &mut optimizer)?;
        assert_eq!(reached, Stream::current());
    }
    Ok(())
}

fn assert_holds(file: &Weights, expected: &Weights, tolerance: f64) -> Result<()> {
    assert_eq!(file.names(), expected.names());
    for name in expected.names() {
        assert_close(
            &values(&file.read(&name)?.cast(DType::F64)?),
            &values(&expected.read(&name)?.cast(DType::F64)?),
            tolerance,
        );
    }
    Ok(())
}

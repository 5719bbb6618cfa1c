//! A half parameter that is loaded from f32 trains from the file's values.

use std::path::Path;

use opforge::DType::{BF16, F32};
use opforge::memory::Ledger;
use opforge::nn::{Fill, Init, Module, Params};
use opforge::optim::{Optimizer, Sgd};
use opforge::pipeline::{Output, Pipeline, Schedule};
use opforge::store::{self, Checkpoint, Weights};
use opforge::{Param, Result, Tensor};

/// A bf16 has nothing between 1 and 1.0078, and these round to 1.
const STORED: [f32; 4] = [1.003, 1.0, 1.003, 1.003];

fn save(path: &Path, values: [f32; 4]) -> Result<()> {
    store::save(path, &Params::from_iter([("w", Param::new(Tensor::from_slice(&values, [2, 2])?)?)]))
}

fn model(init: Init) -> Result<Params> {
    Ok(Params::from_iter([("w", init.dtype(BF16).param("w", &[2, 2], Fill::Constant(0.0))?)]))
}

fn optimizer(model: &Params) -> Result<Optimizer> {
    Optimizer::new(model, Sgd::new(0.002))
}

/// Which weights a step of 0.002 takes past 1.
fn rise(model: &Params, optimizer: &mut Optimizer) -> Result<Vec<bool>> {
    let weight = model.get("w").unwrap();
    weight.tensor().sum()?.neg()?.backward()?;
    optimizer.step()?;
    model.params().zero_grad();
    weight.tensor().cast(F32)?.gt(1.0)?.to_vec()
}

fn first_rise(model: &Params) -> Result<Vec<bool>> {
    rise(model, &mut optimizer(model)?)
}

#[test]
fn every_way_of_loading_keeps_the_bits_and_a_file_costs_no_memory() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, ledger) = (folder.path().join("weights"), Ledger::new());
    save(&path, STORED)?;
    let [file, other] = [Weights::open(&path)?, Weights::open(&path)?];
    let built = ledger.scope(|| model(Weights::open(&path)?.into()))?;
    let turned = ledger.scope(|| model(Init::from_fn(move |name| file.read(name)?.transpose(0, 1))))?;
    let set = model(Init::new(0))?;
    ledger.scope(|| Weights::open(&path)?.load_into(&set))?;
    let computed = ledger.scope(|| model(Init::from_fn(move |name| other.read(name)?.flip([0]))))?;
    assert_eq!((ledger.state_bytes(), ledger.activation_bytes()), (4 * 4 * BF16.size(), 0));

    // Saving over the file does not reach those who have it open.
    save(&path, [5.0; 4])?;
    assert_eq!(first_rise(&built)?, [true, false, true, true]);
    assert_eq!(first_rise(&set)?, [true, false, true, true]);
    assert_eq!(first_rise(&turned)?, [true, true, false, true]);
    assert_eq!(first_rise(&computed)?, [true, true, true, false]);
    Ok(())
}

#[test]
fn the_bits_are_dropped_once_they_no_longer_apply() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("weights");
    let loaded = || save(&path, STORED).and_then(|()| model(Weights::open(&path)?.into()));

    let set = loaded()?;
    set.get("w").unwrap().set(Tensor::ones([2, 2], BF16)?)?;
    assert_eq!(first_rise(&set)?, [false; 4]);

    let truncated = loaded()?;
    std::fs::write(&path, "")?;
    assert_eq!(first_rise(&truncated)?, [false; 4]);

    let overwritten = loaded()?;
    save(&folder.path().join("other"), [5.0; 4])?;
    std::fs::copy(folder.path().join("other"), &path)?;
    assert_eq!(first_rise(&overwritten)?, [false; 4]);

    let once = std::sync::Mutex::new(Some(Tensor::from_slice(&STORED, [2, 2])?));
    assert_eq!(first_rise(&model(Init::from_fn(move |_| Ok(once.lock().unwrap().take().unwrap())))?)?, [false; 4]);

    let trained = loaded()?;
    rise(&trained, &mut Optimizer::new(&trained, Sgd::new(0.0))?)?;
    assert_eq!(first_rise(&trained)?, [false; 4]);
    Ok(())
}

#[test]
fn a_checkpoint_from_before_the_next_step_has_them() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [weights, run] = ["weights", "run"].map(|name| folder.path().join(name));
    save(&weights, STORED)?;
    let (first, second) = (model(Weights::open(&weights)?.into())?, model(Init::new(0))?);
    let (mut saved, mut resumed) = (optimizer(&first)?, optimizer(&second)?);
    for step in 0..2 {
        Checkpoint::new(step).save(&run, &first, &saved)?;
        Checkpoint::load(&run, &second, &mut resumed)?;
        assert_eq!(rise(&second, &mut resumed)?, [true, false, true, true]);
        rise(&first, &mut saved)?;
        Weights::open(&weights)?.load_into(&first)?;
    }
    Ok(())
}

#[test]
fn the_copies_of_a_tied_weight_stay_equal_if_only_one_has_them() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("weights");
    save(&path, STORED)?;
    let weights = Pipeline::new(Schedule::named("1f1b", 2, 1)?).tie("w").run(move |rank| {
        let model = model(Weights::open(&path)?.into())?;
        let weight = model.get("w").unwrap();
        if rank.index() == 1 {
            weight.set(weight.tensor())?;
        }
        rank.accumulate(&model, &[()], |_, inputs, ()| match inputs.first() {
            None => Ok(weight.tensor().sum()?.into()),
            Some(sum) => Ok(Output::loss(sum.neg()?, 1.0)),
        })?;
        rank.step(&mut optimizer(&model)?)?;
        weight.tensor().cast(F32)?.to_vec::<f32>()
    })?;
    assert_eq!(weights[0], weights[1]);
    Ok(())
}

//! Ways for two replicas of two ranks to go wrong. Each ends every rank, with the cause.

use std::time::Duration;

use opforge::optim::{Optimizer, Sgd};
use opforge::pipeline::{Pipeline, Rank, Schedule, World};
use opforge::{Param, Result, bail};

use crate::support::*;

pub const RANKS: usize = 4;

type Mishap = fn(&mut Rank) -> Result<()>;

/// What the ranks do, and a part of the error that each must end with.
pub const FAULTS: &[(Mishap, &str)] = &[
    (|rank| step_with(rank, || bail!(Other, "out of ink")), "rank 2: action 0B1: out of ink"),
    (|rank| step_with(rank, || panic!("out of paper")), "rank 2: panicked: out of paper"),
    (|rank| step_with(rank, stall), "rank 2"),
    (|rank| train(rank, rank.replica() as f64, 2, 1.0), "replicas 0 and 1 differ at `"),
    (|rank| train(rank, 1.0, 2 + rank.replica(), 1.0), "ranks disagree"),
    (|rank| train(rank, 1.0, 2, 1.0 + rank.replica() as f64), "replicas 0 and 1 differ in their optimizers' settings"),
    (|rank| if rank.index() == 3 { Ok(()) } else { train(rank, 1.0, 2, 1.0) }, "to finish"),
    (
        |rank| if rank.index() == 1 { bail!(Io, "no such file") } else { train(rank, 1.0, 2, 1.0) },
        "rank 1: no such file",
    ),
];

opforge::define_ops!(
    "
- op: tripwire
  args: (Tensor x)
  formula: x
  backward: tripwire_grad

- backward_op: tripwire_grad
  forward: tripwire
  kernel: trip
"
);

thread_local! {
    static TRAP: std::cell::Cell<fn() -> Result<()>> = const { std::cell::Cell::new(|| Ok(())) };
}

#[opforge::kernel]
fn trip(_: &opforge::kernel::Context, x: &opforge::Tensor, out_grad: &opforge::Tensor) -> Result<opforge::Tensor> {
    TRAP.get()().and_then(|()| out_grad.reshape(x.shape()))
}

fn stall() -> Result<()> {
    loop {
        std::thread::park();
    }
}

pub fn provoke(world: &mut World, mishap: Mishap) -> Result<Vec<()>> {
    let pipeline = Pipeline::new(Schedule::one_f_one_b(2, 4)?).replicas(RANKS / 2).bucket_bytes(8);
    pipeline.timeout(Duration::from_secs(5)).run_in(world, mishap)
}

fn train(rank: &mut Rank, value: f64, microbatches: usize, lr: f64) -> Result<()> {
    let w = weights(rank, &[&[value], &[value]]);
    rank.accumulate(&w, &vec![tensor(&[1.0]); microbatches], product(rank, &w))?;
    rank.step(&mut Optimizer::new(&w, Sgd::new(lr))?)
}

/// It strikes in the midst of rank 2's final backward pass, so that its twin is left in a collective.
pub fn step_with(rank: &mut Rank, mishap: fn() -> Result<()>) -> Result<()> {
    TRAP.set(mishap);
    let (stage, [early, late]) = (rank.stages()[0], [(); 2].map(|()| Param::new(tensor(&[1.0; 4])).unwrap()));
    let model = std::collections::BTreeMap::from([(stage, [early.clone(), late.clone()])]);
    let run = rank.accumulate(&model, &[0, 1, 2, 3], |stage, inputs, &index| {
        let x = (inputs.first().unwrap_or(&tensor(&[1.0])) * &early)?;
        pass_on(if (stage, index) == (0, 3) { tripwire(x)? } else { x } * &late, stage == 1)
    });
    let stepped = rank.step(&mut Optimizer::new(&model, Sgd::new(1.0))?);
    if run.is_ok() || stepped.is_ok() || [early, late].iter().any(|it| it.tensor().to_vec::<f64>().unwrap() != [1.0; 4])
    {
        eprintln!("rank {} updated its weight after a failed run", rank.index());
        std::process::exit(2);
    }
    Ok(())
}

#[test]
fn each_fault_ends_the_run_with_its_cause() {
    for (mishap, cause) in FAULTS {
        let error = provoke(&mut World::threads(), *mishap).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert!(!error.contains("timed out") || crate::faults::blames(&error, 2), "{error}");
    }
}

#[test]
fn settings_that_cannot_be_meant_are_refused() {
    let plain = Pipeline::new("0F0 0F1 0B0 0B1".parse().unwrap());
    for (pipeline, cause) in [
        (plain.clone().replicas(0), "1 to 4096 replicas, not 0"),
        (plain.clone().replicas(usize::MAX), "1 to 4096 replicas"),
        (plain.clone().bucket_bytes(0), "a bucket must have 1 to"),
        (plain.replicas(2), "for 2 microbatches in each of 2 replicas, not 3 in all"),
    ] {
        let error = pipeline.run_in(&mut World::threads(), |rank| train(rank, 1.0, 3, 1.0)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn threads_may_share_only_a_frozen_parameter() {
    let run = |shared: Param| {
        Pipeline::new(Schedule::gpipe(1, 2)?).replicas(2).run_in(&mut World::threads(), move |rank| {
            let model = [shared.clone(), Param::new(tensor(&[2.0]))?];
            Ok(rank.accumulate(&model, &[(); 2], |_, _, ()| sum_loss(&model[0] * &model[1]))?.loss())
        })
    };
    assert_eq!(run(Param::frozen(tensor(&[3.0])).unwrap()).unwrap(), [6.0; 2]);
    let error = run(Param::new(tensor(&[3.0])).unwrap()).unwrap_err().to_string();
    assert!(error.contains("train one `Param` as `0`"), "{error}");
}

#[test]
fn each_value_is_compared_on_first_use_and_not_before_a_load() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint");
    let outcome =
        Pipeline::new(Schedule::gpipe(1, 2).unwrap()).replicas(2).run_in(&mut World::threads(), move |rank| {
            let (own, first) = (rank.replica() as f64, [Param::new(tensor(&[1.0]))?]);
            let mut optimizer = Optimizer::new(&first, Sgd::new(1.0))?;
            rank.save(&opforge::store::Checkpoint::new(0), &path, &first, &optimizer)?;
            first[0].set(tensor(&[own]))?;
            rank.load(&path, &first, &mut optimizer)?;
            rank.accumulate(&first, &[(); 2], |_, _, ()| sum_loss(Ok(first[0].tensor())))?;
            let both = [first[0].clone(), Param::buffer(tensor(&[own]))?];
            rank.accumulate(&both, &[(); 2], |_, _, ()| sum_loss(&both[0] * &both[1]))
        });
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains("replicas 0 and 1 differ at `1`"), "{error}");
}

//! P14, and other ways for a run to go wrong. Each ends every rank, with the cause.

use std::collections::BTreeMap;
use std::time::Duration;

use opforge::optim::{Optimizer, Sgd};
use opforge::pipeline::{Output, Pipeline, Rank, Schedule, World};
use opforge::recompute::Budget;
use opforge::store::Checkpoint;
use opforge::{Param, Result, Tensor, bail};

use crate::support::*;

pub const RANKS: usize = 3;

/// What the ranks do, and a part of the error that each must end with.
pub struct Fault(fn(&mut Rank) -> Result<()>, pub &'static str);

pub const FAULTS: &[Fault] = &[
    Fault(|rank| step_with(rank, || bail!(Other, "out of ink")), "rank 1: action 1F2: out of ink"),
    Fault(|rank| step_with(rank, || panic!("out of paper")), "rank 1: panicked: out of paper"),
    Fault(|rank| step_with(rank, || sum_loss(Ok(tensor(&[1.0])))), "only the last stage may return a loss"),
    Fault(|rank| Budget::new(40).scope(|| train(rank, 3)), "budget of 40 bytes cannot be met"),
    Fault(|rank| train(rank, 2 + rank.index() / 2), "ranks disagree"),
    Fault(|rank| if rank.index() == 1 { Ok(()) } else { train(rank, 2) }, "to finish"),
    Fault(|rank| share_a_name(rank, "w", 1.0), "both have a parameter `w`; name them apart"),
    Fault(|rank| share_a_name(rank, "tied", rank.index() as f64), "tied but differs"),
    Fault(|rank| share_a_name(rank, &rank.index().to_string(), 1.0), "`tied` is tied, but no rank has"),
    Fault(
        |rank| rank.evaluate(&[(); 0], |_, inputs, ()| Ok(inputs.into())).map(drop),
        "at least one stage and one microbatch",
    ),
    Fault(save_into_no_folder, "rank 0: cannot write"),
];

impl Fault {
    pub fn provoke(&self, world: &mut World) -> Result<Vec<()>> {
        Pipeline::new(Schedule::one_f_one_b(RANKS, 4)?).tie("tied").run_in(world, self.0)
    }
}

fn model(rank: &Rank) -> (Weights, BTreeMap<String, Param>) {
    let w = weights(rank, &[&[2.0][..]; RANKS]);
    let name = if rank.index() == 0 { "tied".to_owned() } else { rank.index().to_string() };
    let named = [(name, w[&rank.index()].clone())].into();
    (w, named)
}

fn train(rank: &mut Rank, microbatches: usize) -> Result<()> {
    let (w, named) = model(rank);
    rank.accumulate(&named, &vec![tensor(&[1.0, 2.0]); microbatches], product(rank, &w)).map(drop)
}

/// Stage 1 does something else with microbatch 2, when some gradients have been added up already.
pub fn step_with(rank: &mut Rank, mishap: fn() -> Result<Output>) -> Result<()> {
    let (w, named) = model(rank);
    let (forward, mut optimizer) = (product(rank, &w), Optimizer::new(&named, Sgd::new(1.0))?);
    let run = rank.accumulate(&named, &[0, 1, 2, 3], |stage, inputs, &index| match (stage, index) {
        (1, 2) => mishap(),
        _ => forward(stage, inputs, &tensor(&[1.0])),
    });
    // Even a program that ignores the error gets no update from a part of a gradient. A panic here would go unheard.
    if run.is_ok()
        || rank.step(&mut optimizer).is_ok()
        || optimizer.step().is_ok() && gradient(&w[&rank.index()]).is_some()
    {
        eprintln!("rank {} updated its weight after a failed run", rank.index());
        std::process::exit(2);
    }
    Ok(())
}

fn share_a_name(rank: &mut Rank, name: &str, value: f64) -> Result<()> {
    let w = weights(rank, &[&[value][..]; RANKS]);
    rank.accumulate(&BTreeMap::from([(name, &w[&rank.index()])]), &[tensor(&[1.0])], product(rank, &w)).map(drop)
}

fn save_into_no_folder(rank: &mut Rank) -> Result<()> {
    let (folder, (_, named)) = (tempfile::tempdir()?, model(rank));
    rank.save(&Checkpoint::new(0), folder.path().join("absent/run"), &named, &Optimizer::new(&named, Sgd::new(1.0))?)
}

pub const STALLED: &str = "timed out after waiting 2s on rank 0 for the outputs of stage 0 for microbatch 1";

pub fn stall(world: &mut World, ranks: usize, culprit: usize) -> Result<Vec<()>> {
    Pipeline::new(Schedule::gpipe(ranks, 2)?).timeout(Duration::from_secs(2)).run_in(world, move |rank| {
        let forward = |stage, inputs: Vec<Tensor>, &stalls: &bool| loop {
            match stage == culprit && stalls {
                true => std::thread::park(),
                false => break Ok(inputs.into()),
            }
        };
        rank.evaluate(&[false, true], forward).map(drop)
    })
}

#[test]
fn p14_each_fault_ends_the_run_with_its_cause() {
    for fault in FAULTS {
        let error = fault.provoke(&mut World::threads()).unwrap_err().to_string();
        assert!(error.contains(fault.1), "{error}");
    }
}

#[test]
fn a_stalled_rank_is_named_and_left_behind() {
    assert_eq!(stall(&mut World::threads(), 2, 0).unwrap_err().to_string(), format!("rank 1: action 1F1: {STALLED}"));
}

/// Whichever rank's time runs out first, it may only be waiting for one that waits itself.
pub fn blames(error: &str, culprit: usize) -> bool {
    let blamed = error.split_once("because rank ").or_else(|| error.split_once(" on rank "));
    blamed.is_some_and(|(_, rest)| rest.starts_with(&format!("{culprit} ")))
}

#[test]
fn a_stall_is_blamed_on_its_rank_and_not_on_those_that_wait_for_it() {
    // Which rank that is differs from run to run.
    let runs = [(); 8].map(|()| std::thread::spawn(|| stall(&mut World::threads(), 12, 6).unwrap_err().to_string()));
    for error in runs.map(|run| run.join().unwrap()) {
        assert!(blames(&error, 6), "{error}");
    }
}

#[test]
fn a_stage_that_breaks_the_rules_is_told_which() {
    type Stage = fn(&Param) -> Result<Output>;
    let cases: [(Stage, &str); 5] = [
        (|w| Ok(w.tensor().into()), "the last stage must return `Output::loss`"),
        (|w| Ok(Output::loss(w.tensor(), 1.0)), "a loss must be one float, not f64[2]"),
        (|w| Ok(Output::loss(w.tensor().sum()?, -1.0)), "not negative, not -1"),
        (|w| Ok(Output::from(w.tensor()).metric("m", 1.0)), "a metric must come with a loss"),
        (|w| sum_loss(Ok(w.tensor().detach())), "no loss depends on a trainable parameter"),
    ];
    for (stage, cause) in cases {
        let run = Pipeline::new(Schedule::gpipe(1, 1).unwrap()).run_in(&mut World::threads(), move |rank| {
            let w = Param::new(tensor(&[1.0, 2.0]))?;
            rank.accumulate(&w, &[()], |_, _, ()| stage(&w))
        });
        assert!(run.as_ref().unwrap_err().to_string().contains(cause), "{run:?}");
    }
}

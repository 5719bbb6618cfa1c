//! A small model with dropout and tied weights, against the same model unsplit.

use std::collections::BTreeMap;

use opforge::nn::{BatchNorm, Init, Module};
use opforge::optim::{AdamW, Optimizer};
use opforge::pipeline::{Pipeline, Rank, Schedule};
use opforge::random::{self, Stream};
use opforge::store::Checkpoint;
use opforge::trace::{Kind, Trace};
use opforge::{DType, Param, Result, Tensor, recompute};

use crate::model::*;
use crate::support::*;

on_both_transports!(
    p15_every_schedule_gives_the_unsplit_loss_and_gradients_with_dropout_on,
    a_resumed_run_continues_bit_for_bit,
    a_trace_has_a_lane_for_each_rank_and_no_gradient_twice,
    batch_norm_tracks_each_microbatch_once_and_is_saved,
);

fn p15_every_schedule_gives_the_unsplit_loss_and_gradients_with_dropout_on(lab: &mut Lab) {
    random::seed(5);
    for schedule in lab.schedules() {
        lab.run(Pipeline::new(schedule).tie("tied"), |rank| assert_matches_unsplit(rank, &[1, 2, 3, 4, 5, 6, 7, 8, 9]));
    }
}

/// The next schedule has another number of stages at least once, also among those of one MPI job.
fn a_resumed_run_continues_bit_for_bit(lab: &mut Lab) {
    let schedules = lab.schedules();
    for (index, schedule) in schedules.into_iter().enumerate() {
        let folder = lab.folder.clone();
        lab.run(Pipeline::new(schedule).tie("tied"), move |rank| {
            let path = |index: usize| folder.join(format!("run {index}"));
            let start = |rank: &Rank, seed| {
                Model::on(rank, seed).and_then(|it| Ok((Optimizer::new(&it, AdamW::new(0.01))?, it)))
            };
            let (mut optimizer, model) = start(rank, 1)?;
            if let Some(earlier) = index.checked_sub(1) {
                // What another schedule saved comes back whole, and trains on as it would have.
                let checkpoint = rank.load(path(earlier), &model, &mut optimizer)?;
                rank.save(&checkpoint, path(index), &model, &optimizer)?;
                assert!(std::fs::read(path(index))? == std::fs::read(path(earlier))?);
                let expected = checkpoint.metadata("next loss").map(|loss| loss.parse().unwrap());
                assert_close(&model.train(rank, &mut optimizer, 1)?, expected.as_slice());
            }
            model.train(rank, &mut optimizer, 2)?;
            rank.save(&Checkpoint::new(2), path(index), &model, &optimizer)?;
            let expected = model.train(rank, &mut optimizer, 3)?;

            let (mut optimizer, model) = start(rank, 2)?;
            let checkpoint = rank.load(path(index), &model, &mut optimizer)?;
            rank.save(&checkpoint.with("next loss", expected[0]), path(index), &model, &optimizer)?;
            assert_eq!(model.train(rank, &mut optimizer, 3)?, expected);

            let unsplit = Model::new(3, &[0], 1)?;
            Checkpoint::load(path(index), &unsplit, &mut Optimizer::new(&unsplit, AdamW::new(0.01))?).map(drop)
        });
    }
}

fn a_trace_has_a_lane_for_each_rank_and_no_gradient_twice(lab: &mut Lab) {
    if !lab.fits(2) {
        return;
    }
    let (trace, schedule) = (Trace::new(), Schedule::zb_h1(2, 3).unwrap());
    lab.run(Pipeline::new(schedule.clone()).trace(&trace), |rank| {
        let w = weights(rank, &[&[1.0], &[2.0]]);
        let forward = |stage, inputs: Vec<Tensor>, x: &Tensor| {
            pass_on((inputs.first().unwrap_or(x) * &w[&stage])?.sin(), stage == 1)
        };
        rank.accumulate(&w, &vec![tensor(&[1.0]); 3], forward).map(drop)
    });
    for rank in 0..2 {
        let named = |kind| {
            let events = trace
                .events()
                .into_iter()
                .filter(|event| event.lane() == format!("rank {rank}") && event.kind() == kind);
            events.map(|event| event.name().to_owned()).collect::<Vec<_>>()
        };
        assert_eq!(named(Kind::Action), schedule.actions(rank).iter().map(ToString::to_string).collect::<Vec<_>>());
        assert_eq!(named(Kind::Backward).iter().filter(|name| name.starts_with("sin")).count(), 3);
    }
}

fn batch_norm_tracks_each_microbatch_once_and_is_saved(lab: &mut Lab) {
    fn norms(stages: impl Iterator<Item = usize>) -> Result<BTreeMap<usize, BatchNorm>> {
        stages.map(|stage| Ok((stage, BatchNorm::new(&Init::new(0).dtype(DType::F64), 4)?))).collect()
    }
    let path = lab.folder.join("statistics");
    for schedule in lab.schedules() {
        let path = path.clone();
        lab.run(Pipeline::new(schedule), move |rank| {
            let stages = rank.schedule().stages();
            let batches = Stream::new(0).scope(|| [(); 5].map(|()| Tensor::randn([3, 4], DType::F64).unwrap()));
            let (whole, part) = (norms(0..stages)?, norms(rank.stages().iter().copied())?);
            for batch in &batches {
                whole.values().try_fold(batch.clone(), |x, norm| norm.forward(x)?.exp())?;
            }
            rank.accumulate(&part, &batches, |stage, inputs, batch| {
                let forward = || part[&stage].forward(inputs.first().unwrap_or(batch))?.exp();
                pass_on(recompute(forward), stage + 1 == stages)
            })?;
            rank.save(&Checkpoint::new(1), &path, &part, &Optimizer::new(&part, AdamW::new(0.1))?)?;
            let resumed = norms(rank.stages().iter().copied())?;
            rank.load(&path, &resumed, &mut Optimizer::new(&resumed, AdamW::new(0.1))?)?;
            for (name, buffer) in resumed.buffers().iter() {
                let numbers = |it: &Param| it.tensor().cast(DType::F64)?.to_vec::<f64>();
                assert_eq!(numbers(buffer)?, numbers(whole.buffers().get(name).unwrap())?, "{name}");
            }
            Ok(())
        });
    }
}

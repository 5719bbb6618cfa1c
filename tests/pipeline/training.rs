//! A small model with dropout and tied weights, against the same model unsplit.

use std::collections::BTreeMap;

use opforge::nn::{BatchNorm, Fill, Init, Linear, Module};
use opforge::optim::{AdamW, Optimizer};
use opforge::pipeline::{Output, Pipeline, Rank, Report, Schedule};
use opforge::random::{self, Stream};
use opforge::recompute::Selective;
use opforge::store::Checkpoint;
use opforge::trace::{Kind, Trace};
use opforge::{DType, Param, Result, Tensor, recompute};

use crate::support::*;

on_both_transports!(
    p15_every_schedule_gives_the_unsplit_loss_and_gradients_with_dropout_on,
    a_resumed_run_continues_bit_for_bit,
    a_trace_has_a_lane_for_each_rank_and_no_gradient_twice,
    batch_norm_tracks_each_microbatch_once_and_is_saved,
);

const LAYERS: usize = 8;

#[derive(Module)]
struct Model {
    /// Scales the input and the output.
    tied: Option<Param>,
    layers: BTreeMap<usize, Linear>,
    stages: usize,
}

impl Model {
    fn new(seed: u64, own: &[usize], stages: usize) -> Result<Self> {
        let init = Init::new(seed).dtype(DType::F64);
        let has_an_end = own.contains(&0) || own.contains(&(stages - 1));
        let tied = has_an_end.then(|| init.param("tied", &[4], Fill::Normal(1.0))).transpose()?;
        let layers = (0..LAYERS).filter(|layer| own.contains(&(layer * stages / LAYERS)));
        let layers = layers.map(|layer| Ok((layer, Linear::new(&init.at("layers").at(layer), 4, 4)?)));
        Ok(Self { tied, layers: layers.collect::<Result<_>>()?, stages })
    }

    fn on(rank: &Rank, seed: u64) -> Result<Self> {
        Self::new(seed, rank.stages(), rank.schedule().stages())
    }

    fn forward(&self, stage: usize, mut x: Tensor) -> Result<Tensor> {
        let tied = || self.tied.as_ref().unwrap();
        if stage == 0 {
            x = (x * tied())?;
        }
        for (_, layer) in self.layers.iter().filter(|&(layer, _)| layer * self.stages / LAYERS == stage) {
            x = (layer.forward(&x)?.tanh()?.dropout(0.25)? + x)?;
        }
        if stage + 1 == self.stages { (x * tied())?.square()?.mean() } else { Ok(x) }
    }

    fn accumulate(&self, rank: &mut Rank, batches: &[Tensor], policy: &str) -> Result<Report> {
        rank.accumulate(self, batches, |stage, mut inputs, batch| {
            let mut forward = || self.forward(stage, inputs.pop().unwrap_or_else(|| batch.clone()));
            let y = match policy {
                "full" => recompute(forward),
                "selective" => Selective::new().scope(forward),
                _ => forward(),
            }?;
            Ok(if stage + 1 == self.stages { Output::loss(y, batch.numel() as f64) } else { y.into() })
        })
    }

    /// The loss of each step.
    fn train(&self, rank: &mut Rank, optimizer: &mut Optimizer, steps: usize) -> Result<Vec<f64>> {
        let step = |_| {
            let report = self.accumulate(rank, &uneven_batches(3)?, "none")?;
            rank.clip_grad_norm(self, 1.0)?;
            rank.step(optimizer)?;
            optimizer.zero_grad();
            Ok(report.loss())
        };
        (0..steps).map(step).collect()
    }
}

fn uneven_batches(count: usize) -> Result<Vec<Tensor>> {
    (0..count).map(|index| Tensor::randn([1 + index % 3, 4], DType::F64)).collect()
}

fn p15_every_schedule_gives_the_unsplit_loss_and_gradients_with_dropout_on(lab: &mut Lab) {
    random::seed(5);
    for schedule in lab.schedules() {
        lab.run(Pipeline::new(schedule).tie("tied"), |rank| {
            let cases = (1..=9).flat_map(|count| ["none", "full", "selective"].map(|policy| (count, policy)));
            for (run, (count, policy)) in cases.enumerate() {
                let (whole, batches) = (Model::new(0, &[0], 1)?, uneven_batches(count)?);
                let (total, mut loss) = (batches.iter().map(Tensor::numel).sum::<usize>() as f64, 0.0);
                for (index, batch) in batches.iter().enumerate() {
                    let mean = Stream::new(5).at(run as u64, index as u64).scope(|| whole.forward(0, batch.clone()))?;
                    let share = (mean * (batch.numel() as f64 / total))?;
                    share.backward()?;
                    loss += share.item::<f64>()?;
                }

                let (part, whole) = (Model::on(rank, 0)?, whole.params());
                assert_close(&[part.accumulate(rank, &batches, policy)?.loss()], &[loss]);
                for (name, param) in part.params().iter() {
                    assert_close(&gradient(param).unwrap(), &gradient(whole.get(name).unwrap()).unwrap());
                }
            }
            Ok(())
        });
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

//! Several copies of a pipeline, each on its share of a batch.

use std::collections::BTreeMap;
use std::sync::Mutex;

use opforge::kernel::Context;
use opforge::memory::Ledger;
use opforge::nn::{BatchNorm, Init, Module};
use opforge::optim::{AdamW, Optimizer, Sgd};
use opforge::pipeline::{Output, Pipeline, Rank, Schedule};
use opforge::random::{self, Stream};
use opforge::recompute::Budget;
use opforge::store::Checkpoint;
use opforge::{DType, Meta, Param, Result, Tensor, kernel, ops};

use crate::model::*;
use crate::support::*;

on_both_transports!(
    every_layout_gives_the_unsplit_loss_gradients_and_norm,
    each_microbatch_runs_once_and_counts_by_its_weight,
    a_gradient_is_absent_only_if_it_is_in_every_replica,
    runs_add_up_or_extend_one_mean,
    a_schedule_of_ones_own_is_that_of_each_replica,
    sharding_changes_no_bit_and_all_replicas_have_the_same,
    a_checkpoint_resumes_under_other_stages_and_replicas,
    a_replica_keeps_only_its_share_of_the_state,
    buckets_start_during_backward_and_are_few,
    a_buffer_takes_the_value_of_the_first_replica_that_set_it,
);

opforge::define_ops!(
    "
- op: watched
  args: (Tensor x)
  formula: x
  backward: watched_grad

- backward_op: watched_grad
  forward: watched
  kernel: watch
  no_need_buffer: x
"
);

thread_local! {
    /// The bytes of state that there were each time that backward passed through `watched`.
    static SEEN: Mutex<Vec<usize>> = Mutex::default();
    static LEDGER: Ledger = Ledger::current();
}

#[kernel]
fn watch(_: &Context, x: &Meta, out_grad: &Tensor) -> Result<Tensor> {
    SEEN.with(|seen| seen.lock().unwrap().push(LEDGER.with(Ledger::state_bytes)));
    out_grad.reshape(x.shape())
}

impl Lab {
    /// Those of these numbers of ranks and replicas that suit the world, with buckets that cut tensors apart.
    fn layouts(&self, schedule: &str, sizes: &[[usize; 2]]) -> Vec<Pipeline> {
        let layout = |&[ranks, replicas]: &[usize; 2]| {
            Pipeline::new(Schedule::named(schedule, ranks, 1).unwrap()).replicas(replicas)
        };
        sizes
            .iter()
            .filter(|[ranks, replicas]| self.fits(ranks * replicas))
            .map(|size| layout(size).bucket_bytes(200))
            .collect()
    }

    fn replicated(&mut self, size: [usize; 2], body: fn(&mut Rank) -> Result<()>) {
        self.layouts("1f1b", &[size]).into_iter().for_each(|pipeline| self.run(pipeline, body));
    }
}

fn every_layout_gives_the_unsplit_loss_gradients_and_norm(lab: &mut Lab) {
    random::seed(5);
    let sizes: Vec<_> = (1..=3).flat_map(|ranks| (1..=3).map(move |replicas| [ranks, replicas])).collect();
    for schedule in TRAINING {
        for pipeline in lab.layouts(schedule, &sizes) {
            lab.run(pipeline.tie("tied"), |rank| assert_matches_unsplit(rank, &[1, 2, 7]));
        }
    }
}

fn each_microbatch_runs_once_and_counts_by_its_weight(lab: &mut Lab) {
    lab.replicated([1, 3], |rank| {
        let (w, mut own) = (weights(rank, &[&[1.0]]), Vec::new());
        // The second replica's only microbatch has no weight.
        let batch = [(1.0, 1.0), (2.0, 3.0), (f64::NAN, 0.0), (4.0, 4.0)];
        let report = rank.accumulate(&w, &batch, |_, _, &(x, weight)| {
            own.push(weight);
            Ok(Output::loss((x * &w[&0])?.sum()?, weight).metric("x", x))
        })?;
        assert_eq!(own, [&[1.0, 3.0][..], &[0.0], &[4.0]][rank.replica()]);
        assert_eq!([report.loss(), report.metric("x").unwrap(), report.weight()], [2.875, 2.875, 8.0]);
        assert_eq!((report.peak_activation_bytes().len(), rank.replicas()), (3, 3));
        assert_gradients(&w, &[&[2.875]]);
        Ok(())
    });
    lab.replicated([2, 2], |rank| {
        for count in [1, 3] {
            let batch = &[1.0, 2.0, 3.0][..count];
            let report =
                rank.evaluate(batch, |_, inputs, &x| Ok((inputs.first().unwrap_or(&tensor(&[1.0])) * x)?.into()))?;
            let outputs = report.outputs().iter().map(|only| only[0].item()).collect::<Result<Vec<f64>>>()?;
            assert_eq!(outputs, [1.0, 4.0, 9.0][..count]);
        }
        Ok(())
    });
}

fn a_gradient_is_absent_only_if_it_is_in_every_replica(lab: &mut Lab) {
    lab.replicated([1, 2], |rank| {
        let forms = [(DType::F64, 30), (DType::BF16, 70), (DType::F32, 5), (DType::F32, 0)];
        let w = forms.iter().map(|&(dtype, len)| Param::new(ops::ones([len], dtype)?)).collect::<Result<Vec<_>>>()?;
        rank.accumulate(&w, &[0, 1], |_, _, &at| {
            sum_loss(w[at].tensor().cast(DType::F64)?.sum()? + w[3].tensor().sum()?.cast(DType::F64)?)
        })?;
        assert_eq!(
            Vec::from_iter(w.iter().map(gradient)),
            [Some(vec![0.5; 30]), Some(vec![0.5; 70]), None, Some(vec![])]
        );
        Ok(())
    });
}

fn runs_add_up_or_extend_one_mean(lab: &mut Lab) {
    lab.replicated([2, 2], |rank| {
        let w = weights(rank, &[&[1.0], &[1.0]]);
        let batch = |values: &[f64]| Vec::from_iter(values.iter().map(|&value| tensor(&[value])));
        rank.accumulate(&w, &batch(&[1.0, 2.0, 3.0]), product(rank, &w))?;
        rank.accumulate(&w, &batch(&[5.0]), product(rank, &w))?;
        assert_gradients(&w, &[&[7.0], &[7.0]]);

        w.values().for_each(Param::zero_grad);
        let first = rank.accumulate(&w, &batch(&[1.0, 2.0, 3.0]), product(rank, &w))?;
        let both = rank.extend(&first, &w, &batch(&[6.0, 8.0]), product(rank, &w))?;
        assert_eq!([both.loss(), both.weight()], [4.0, 5.0]);
        assert_gradients(&w, &[&[4.0], &[4.0]]);
        Ok(())
    });
}

fn a_schedule_of_ones_own_is_that_of_each_replica(lab: &mut Lab) {
    if lab.fits(4) {
        let schedule = "0F0 0F1 0B1 0B0 \n 1F1 1F0 1B0 1B1".parse().unwrap();
        lab.run(Pipeline::new(schedule).replicas(2), |rank| {
            let w = weights(rank, &[&[2.0], &[3.0]]);
            rank.accumulate(&w, &[1.0, 2.0, 3.0, 6.0].map(|value| tensor(&[value])), product(rank, &w))?;
            assert_gradients(&w, &[&[9.0], &[6.0]]);
            Ok(())
        });
    }
}

/// Each replica writes what its ranks hold to files of its own.
fn sharding_changes_no_bit_and_all_replicas_have_the_same(lab: &mut Lab) {
    for pipeline in lab.layouts("zb-v", &[[1, 3], [2, 2]]) {
        let folder = lab.folder.clone();
        for (name, pipeline) in [("whole", pipeline.clone()), ("sharded", pipeline.shard_optimizer())] {
            let folder = folder.clone();
            lab.run(pipeline.tie("tied"), move |rank| {
                let model = Model::on(rank, 1)?;
                model.params().iter().try_for_each(|(name, param)| param.set_trainable(name != "layers.3.bias"))?;
                let mut optimizer = Optimizer::new(&model, AdamW::new(0.01))?;
                model.train(rank, &mut optimizer, 3)?;
                let (position, stages) = (rank.index() % rank.schedule().ranks(), rank.stages().to_vec());
                let path = |name, replica| folder.join(format!("{name} {replica} {position} {stages:?}"));
                opforge::store::save(path(name, rank.replica()), &model)?;
                rank.save(&Checkpoint::new(3), folder.join(name), &model, &optimizer)?;
                assert!(std::fs::read(path(name, rank.replica()))? == std::fs::read(path("whole", 0))?);
                assert!(std::fs::read(folder.join(name))? == std::fs::read(folder.join("whole"))?);
                Ok(())
            });
        }
    }
}

fn a_checkpoint_resumes_under_other_stages_and_replicas(lab: &mut Lab) {
    let layouts = lab.layouts("1f1b", &[[2, 2], [1, 4], [4, 1], [1, 3], [1, 1], [3, 1]]);
    for (index, pipeline) in layouts.into_iter().flat_map(|it| [it.clone().shard_optimizer(), it]).enumerate() {
        let folder = lab.folder.clone();
        lab.run(pipeline.tie("tied"), move |rank| {
            let (path, model) = (|index: usize| folder.join(format!("layout {index}")), Model::on(rank, index as u64)?);
            let mut optimizer = Optimizer::new(&model, AdamW::new(0.01))?;
            if let Some(earlier) = index.checked_sub(1) {
                let checkpoint = rank.load(path(earlier), &model, &mut optimizer)?;
                rank.save(&checkpoint, path(index), &model, &optimizer)?;
                assert!(std::fs::read(path(index))? == std::fs::read(path(earlier))?);
                let expected: f64 = checkpoint.metadata("second loss").unwrap().parse().unwrap();
                assert_close(&model.train(rank, &mut optimizer, 2)?[1..], &[expected]);
            }
            model.train(rank, &mut optimizer, 1)?;
            rank.save(&Checkpoint::new(0), path(index), &model, &optimizer)?;
            let second = model.train(rank, &mut optimizer, 2)?[1];
            let checkpoint = rank.load(path(index), &model, &mut optimizer)?;
            rank.save(&checkpoint.with("second loss", second), path(index), &model, &optimizer)
        });
    }
}

fn a_replica_keeps_only_its_share_of_the_state(lab: &mut Lab) {
    for pipeline in lab.layouts("1f1b", &[[1, 3]]) {
        for (pipeline, keepers) in [(pipeline.clone(), 1), (pipeline.shard_optimizer(), 3)] {
            let path = lab.folder.join("shares");
            lab.run(pipeline, move |rank| {
                let param = |len| Param::new(ops::ones([len], DType::BF16)?);
                let w = [300, 600, 200, 300, 400].map(param).into_iter().collect::<Result<Vec<_>>>()?;
                let mut optimizer = Optimizer::new(&w, AdamW::new(0.5))?;
                rank.accumulate(&w, &[(); 3], |_, _, ()| sum_loss(ops::cat(&w)))?;
                rank.step(&mut optimizer)?;
                optimizer.zero_grad();
                rank.save(&Checkpoint::new(1), &path, &w, &optimizer)?;
                let mut resumed = Optimizer::new(&w, AdamW::new(0.5))?;
                assert_eq!(optimizer.step().is_err(), keepers > 1);
                assert_eq!(Checkpoint::new(1).save(path.with_extension("alone"), &w, &optimizer).is_err(), keepers > 1);
                // Two bytes for a weight, and twelve for its two moments and its master copy.
                let expected = 1800 * 2 + 1800 * 12 / keepers;
                assert_eq!(Ledger::current().state_bytes(), expected);
                drop(optimizer);
                rank.load(&path, &w, &mut resumed)?;
                assert_eq!(Ledger::current().state_bytes(), expected);
                Ok(())
            });
        }
    }
}

fn buckets_start_during_backward_and_are_few(lab: &mut Lab) {
    const BUCKET: usize = 800;
    const LAYERS: usize = 40;
    let layouts = ["1f1b", "zb-h1"].into_iter().flat_map(|schedule| lab.layouts(schedule, &[[1, 2]]));
    for pipeline in layouts.collect::<Vec<_>>() {
        lab.run(pipeline.bucket_bytes(BUCKET), |rank| {
            LEDGER.with(|_| ());
            let w = (0..LAYERS).map(|_| Param::new(tensor(&[1.0; BUCKET / 8]))).collect::<Result<Vec<_>>>()?;
            // The second replica has no microbatch, and the first starts its backward pass once it has heard so.
            let forward = |_, _, (): &()| {
                std::thread::sleep(std::time::Duration::from_millis(500));
                sum_loss(w.iter().try_fold(tensor(&[1.0]), |x, w| watched((x + w)?)))
            };
            Budget::new(4 * BUCKET).scope(|| rank.accumulate(&w, &[()], forward))?;
            let beyond = |(layers, bytes): (usize, usize)| bytes - (LAYERS + layers) * BUCKET;
            let most = SEEN.with(|seen| seen.lock().unwrap().drain(..).enumerate().map(beyond).max());
            assert!(most.is_none_or(|most| (BUCKET..=4 * BUCKET).contains(&most)), "{most:?}");
            assert_eq!((most.is_some(), gradient(&w[7])), (rank.replica() == 0, Some(vec![1.0; BUCKET / 8])));
            Ok(())
        });
    }
}

fn a_buffer_takes_the_value_of_the_first_replica_that_set_it(lab: &mut Lab) {
    lab.replicated([1, 3], |rank| {
        let norm = || BatchNorm::new(&Init::new(0).dtype(DType::F64), 4);
        let (own, first, marks) = (norm()?, norm()?, [(); 2].map(|()| Param::buffer(tensor(&[0.0])).unwrap()));
        let model = [own.params_and_buffers(), marks.buffers()];
        let batches = Stream::new(0).scope(|| Tensor::randn([15, 4], DType::F64))?.chunk(5)?;
        for run in 0..2 {
            let replica = rank.replica();
            rank.accumulate(&model, &batches, |_, _, batch| {
                if run == 1 && replica > 0 {
                    marks[1].set(tensor(&[10.0 * replica as f64]))?;
                }
                sum_loss(own.forward(batch))
            })?;
            rank.step(&mut Optimizer::new(&model, Sgd::new(0.0))?)?;
            batches[..2].iter().try_for_each(|batch| first.forward(batch).map(drop))?;
        }
        let numbers = |model: &BatchNorm| -> BTreeMap<String, Vec<f64>> {
            let numbers = |it: &Param| it.tensor().cast(DType::F64).unwrap().to_vec().unwrap();
            model.buffers().iter().map(|(name, buffer)| (name.to_owned(), numbers(buffer))).collect()
        };
        assert_eq!(numbers(&own), numbers(&first));
        assert_eq!([marks[0].tensor().item::<f64>()?, marks[1].tensor().item()?], [0.0, 10.0]);
        Ok(())
    });
}

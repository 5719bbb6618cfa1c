//! Pipelines whose ranks use GPUs.

use std::collections::BTreeMap;

use opforge::DType::F32;
use opforge::nn::{Init, Linear};
use opforge::optim::{Optimizer, Sgd};
use opforge::pipeline::{Output, Pipeline, Schedule};
use opforge::random::Stream;
use opforge::{Device, Result, Tensor};

use crate::harness::{GPU, assert_close, on_gpu, on_stand_in};

/// Each rank's weight after two steps. `place` gives a rank its device.
fn train(place: fn(usize) -> Device) -> Result<Vec<Tensor>> {
    let pipeline = Pipeline::new(Schedule::one_f_one_b(2, 4)?);
    let run = || {
        pipeline.run(move |rank| {
            let (index, device) = (rank.index(), place(rank.index()));
            let model = BTreeMap::from([(index, device.scope(|| Linear::new(&Init::new(0).at(index), 8, 8))?)]);
            let mut optimizer = Optimizer::new(&model, Sgd::new(0.1))?;
            let microbatches = Stream::new(1).scope(|| Tensor::randn([16, 8], F32))?.to_device(device)?.chunk(4)?;
            for _ in 0..2 {
                rank.accumulate(&model, &microbatches, |stage, inputs, x| match stage {
                    0 => Ok(model[&0].forward(x)?.dropout(0.25)?.into()),
                    _ => Ok(Output::loss(model[&1].forward(inputs[0].to_device(device)?)?.mse_loss(x)?, 1.0)),
                })?;
                rank.step(&mut optimizer)?;
                optimizer.zero_grad();
            }
            Ok(model[&index].weight().tensor())
        })
    };
    Stream::new(0).scope(run)
}

fn assert_match_the_cpu(weights: Vec<Tensor>, devices: [Device; 2]) -> Result<()> {
    assert_eq!(weights.iter().map(Tensor::device).collect::<Vec<_>>(), devices);
    weights.iter().zip(train(|_| Device::Cpu)?).for_each(|(found, expected)| assert_close(found, &expected));
    Ok(())
}

#[test]
fn ranks_start_on_the_callers_device() {
    on_gpu(|| assert_match_the_cpu(GPU.scope(|| train(|_| Device::current()))?, [GPU; 2]));
}

#[test]
fn each_rank_may_have_a_gpu_of_its_own() {
    let body = || assert_match_the_cpu(train(|rank| Device::Cuda(rank as u8))?, [GPU, Device::Cuda(1)]);
    on_stand_in(|_, _| {}, body);
}

#[test]
fn replicas_add_up_and_share_out_on_their_gpus() {
    let body = || {
        let train = |place: fn(usize) -> Device| {
            let pipeline = Pipeline::new(Schedule::one_f_one_b(1, 3)?).replicas(2).shard_optimizer().bucket_bytes(100);
            pipeline.run(move |rank| {
                let device = place(rank.index());
                let model = device.scope(|| Linear::new(&Init::new(0), 8, 8))?;
                let microbatches = Stream::new(1).scope(|| Tensor::randn([12, 8], F32))?.to_device(device)?.chunk(3)?;
                rank.accumulate(&model, &microbatches, |_, _, x| {
                    Ok(Output::loss(model.forward(x)?.mse_loss(x)?, 1.0))
                })?;
                rank.step(&mut Optimizer::new(&model, Sgd::new(0.1))?)?;
                assert_eq!(model.weight().device(), device);
                Ok(model.weight().tensor())
            })
        };
        let spread = train(|rank| Device::Cuda((rank % opforge::gpu_count().unwrap()) as u8))?;
        spread.iter().zip(train(|_| Device::Cpu)?).for_each(|(found, expected)| assert_close(found, &expected));
        Ok(())
    };
    on_gpu(body);
}

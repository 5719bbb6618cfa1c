//! Two balanced stages or two replicas of one thread each, against the unsplit model on one thread.
//! benches/pipeline.py runs this, and shows PyTorch beside it. Under a launcher it times only the replicas.
//!
//! The arguments are the numbers of blocks, of features, of rows in a microbatch, of microbatches and of timed steps.
//! The output is one JSON object, with the seconds that each step took under each schedule.

use std::collections::BTreeMap;
use std::time::Instant;

use opforge::nn::{Init, Linear, Module};
use opforge::pipeline::{Output, Pipeline, Schedule, World};
use opforge::{DType, Result, Tensor, ops, with_threads};

const RANKS: usize = 2;

#[derive(Clone, Copy)]
struct Sizes {
    blocks: usize,
    width: usize,
    rows: usize,
    microbatches: usize,
    steps: usize,
}

/// Residual MLP blocks, by their numbers in the whole model.
#[derive(Module)]
struct Model(BTreeMap<usize, [Linear; 2]>);

impl Model {
    fn new(blocks: impl Iterator<Item = usize>, width: usize) -> Result<Self> {
        let block = |index| {
            let init = Init::new(0).at(index);
            Ok((index, [Linear::new(&init.at(0), width, 4 * width)?, Linear::new(&init.at(1), 4 * width, width)?]))
        };
        blocks.map(block).collect::<Result<_>>().map(Self)
    }

    fn forward(&self, blocks: std::ops::Range<usize>, x: Tensor) -> Result<Tensor> {
        self.0.range(blocks).try_fold(x, |x, (_, [up, down])| down.forward(ops::gelu(up.forward(&x)?)?)? + x)
    }
}

impl Sizes {
    /// They want gradients, so that the first stage has as much to do as the second.
    fn inputs(&self) -> Result<Vec<Tensor>> {
        (0..self.microbatches).map(|_| Tensor::randn([self.rows, self.width], DType::F32)?.requiring_grad()).collect()
    }

    /// After one step to warm up.
    fn time(&self, model: &Model, mut step: impl FnMut() -> Result<()>) -> Result<Vec<f64>> {
        let timed = |_| {
            model.params().zero_grad();
            let start = Instant::now();
            step().map(|()| start.elapsed().as_secs_f64())
        };
        Ok((0..=self.steps).map(timed).collect::<Result<Vec<_>>>()?.split_off(1))
    }

    fn unsplit(self) -> Result<Vec<f64>> {
        let (model, inputs) = (Model::new(0..self.blocks, self.width)?, self.inputs()?);
        let pass = |x: &Tensor| model.forward(0..self.blocks, x.clone())?.square()?.mean()?.backward();
        with_threads(1, || self.time(&model, || inputs.iter().try_for_each(pass)))
    }

    /// The times are empty but in the process of rank 0.
    fn split(self, name: &str, replicas: usize) -> Result<Vec<f64>> {
        let pipeline = Pipeline::new(Schedule::named(name, RANKS / replicas, self.microbatches)?).replicas(replicas);
        let mut times = pipeline.threads_per_rank(1).run(move |rank| {
            let stages = rank.schedule().stages();
            let blocks = |stage: usize| stage * self.blocks / stages..(stage + 1) * self.blocks / stages;
            let model = Model::new(rank.stages().iter().copied().flat_map(blocks), self.width)?;
            let forward = |stage, mut inputs: Vec<Tensor>, x: &Tensor| {
                let y = model.forward(blocks(stage), inputs.pop().unwrap_or_else(|| x.clone()))?;
                Ok(if stage + 1 < stages { y.into() } else { Output::loss(y.square()?.mean()?, 1.0) })
            };
            let inputs = self.inputs()?;
            let times = self.time(&model, || rank.accumulate(&model, &inputs, forward).map(drop))?;
            Ok(if rank.index() == 0 { times } else { Vec::new() })
        })?;
        Ok(times.swap_remove(0))
    }
}

fn main() -> Result<()> {
    let numbers: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    let [blocks, width, rows, microbatches, steps] = numbers.try_into().unwrap_or([4, 384, 256, 8, 3]);
    let sizes = Sizes { blocks, width, rows, microbatches, steps };
    let mut times = BTreeMap::from([("replicas", sizes.split("1f1b", RANKS)?)]);
    if World::detect()?.processes().is_none() {
        times.insert("unsplit", sizes.unsplit()?);
        for name in ["gpipe", "1f1b", "interleaved", "zb-h1", "zb-v"] {
            times.insert(name, sizes.split(name, 1)?);
        }
    }
    if !times["replicas"].is_empty() {
        println!("{}", serde_json::json!(times));
    }
    Ok(())
}

//! A small model with dropout and tied weights.

use std::collections::BTreeMap;

use opforge::nn::{Fill, Init, Linear, Module};
use opforge::optim::Optimizer;
use opforge::pipeline::{Output, Rank, Report};
use opforge::random::Stream;
use opforge::recompute::Selective;
use opforge::{DType, Param, Result, Tensor, recompute};

use crate::support::{assert_close, gradient};

const LAYERS: usize = 8;

#[derive(Module)]
pub struct Model {
    /// Scales the input and the output.
    tied: Option<Param>,
    layers: BTreeMap<usize, Linear>,
    stages: usize,
}

impl Model {
    pub fn new(seed: u64, own: &[usize], stages: usize) -> Result<Self> {
        let init = Init::new(seed).dtype(DType::F64);
        let has_an_end = own.contains(&0) || own.contains(&(stages - 1));
        let tied = has_an_end.then(|| init.param("tied", &[4], Fill::Normal(1.0))).transpose()?;
        let layers = (0..LAYERS).filter(|layer| own.contains(&(layer * stages / LAYERS)));
        let layers = layers.map(|layer| Ok((layer, Linear::new(&init.at("layers").at(layer), 4, 4)?)));
        Ok(Self { tied, layers: layers.collect::<Result<_>>()?, stages })
    }

    pub fn on(rank: &Rank, seed: u64) -> Result<Self> {
        Self::new(seed, rank.stages(), rank.schedule().stages())
    }

    pub fn forward(&self, stage: usize, mut x: Tensor) -> Result<Tensor> {
        let tied = || self.tied.as_ref().unwrap();
        if stage == 0 {
            x = (x * tied())?;
        }
        for (_, layer) in self.layers.iter().filter(|&(layer, _)| layer * self.stages / LAYERS == stage) {
            x = (layer.forward(&x)?.tanh()?.dropout(0.25)? + x)?;
        }
        if stage + 1 == self.stages { (x * tied())?.square()?.mean() } else { Ok(x) }
    }

    pub fn accumulate(&self, rank: &mut Rank, batches: &[Tensor], policy: &str) -> Result<Report> {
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
    pub fn train(&self, rank: &mut Rank, optimizer: &mut Optimizer, steps: usize) -> Result<Vec<f64>> {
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

pub fn uneven_batches(count: usize) -> Result<Vec<Tensor>> {
    (0..count).map(|index| Tensor::randn([1 + index % 3, 4], DType::F64)).collect()
}

/// Runs uneven batches under each policy of recompute, and compares with the unsplit model. The seed must be 5.
pub fn assert_matches_unsplit(rank: &mut Rank, counts: &[usize]) -> Result<()> {
    let cases = counts.iter().flat_map(|&count| ["none", "full", "selective"].map(|policy| (count, policy)));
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
        assert_close(&[rank.grad_norm(&part)?], &[opforge::optim::grad_norm(&whole)?]);
        for (name, param) in part.params().iter() {
            assert_close(&gradient(param).unwrap(), &gradient(whole.get(name).unwrap()).unwrap());
        }
    }
    Ok(())
}

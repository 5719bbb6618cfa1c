//! What each rank does: build its stages, train, save and sample.

use common::{Progress, Sampling};
use gpt2::{Batch, Config, Gpt2, Text};
use opforge::nn::{Init, Module};
use opforge::optim::{AdamW, Optimizer};
use opforge::pipeline::{Output, Rank};
use opforge::store::Checkpoint;
use opforge::{DType, Result, Tensor};

use crate::options::Options;

const SAMPLING: Sampling = Sampling { temperature: 0.5, top_p: 1.0 };

pub struct Run {
    pub options: Options,
    pub config: Config,
    pub init: Init,
    pub text: Text,
}

impl Run {
    /// Returns the sample's tokens, on rank 0.
    pub fn on(&self, rank: &mut Rank) -> Result<Vec<i64>> {
        let model = Gpt2::part(&self.init, &self.config, rank.stages(), rank.schedule().stages())?;
        self.train(rank, &model)?;
        let sample = if self.options.json { Vec::new() } else { self.sample(rank, &model)? };
        Ok(if rank.index() == 0 { sample } else { Vec::new() })
    }

    fn train(&self, rank: &mut Rank, model: &Gpt2) -> Result<()> {
        let Self { options, config, text, .. } = self;
        let lr = options.lr.unwrap_or(if options.pretrained.is_some() { 1e-4 } else { 1e-3 });
        let mut optimizer = Optimizer::new(model, AdamW::new(lr))?;
        let first = match &options.resume {
            Some(path) => rank.load(path, model, &mut optimizer)?.step(),
            None => 0,
        };

        let last_stage = rank.schedule().stages() - 1;
        let forward = |stage, mut inputs: Vec<Tensor>, batch: &Batch| {
            let x = inputs.pop().unwrap_or_else(|| batch.inputs.clone());
            let loss = match options.machine.budget {
                _ if stage < last_stage => return Ok(model.forward(stage, x)?.into()),
                // Whole logits would set a floor under the budget.
                Some(_) => model.loss(stage, x, &batch.targets)?,
                None => batch.loss(model.forward(stage, x)?)?,
            };
            Ok(Output::loss(loss, batch.targets.numel() as f64))
        };
        let mut progress = (rank.index() == 0).then(|| Progress::new(first..options.steps, options.json));
        for step in first..options.steps {
            let microbatches = text.batch(step)?.split(rank.schedule().microbatches())?;
            let step = options.machine.step(rank, (model, &mut optimizer), options.clip, &microbatches, forward)?;
            progress.iter_mut().try_for_each(|progress| progress.advance(&step, None))?;
        }

        let checkpoint = Checkpoint::new(options.steps.max(first)).with("config", serde_json::json!(config));
        options.save.iter().try_for_each(|path| rank.save(&checkpoint, path, model, &optimizer))
    }

    /// Continues the text's opening. Every rank gets the same logits and has the same seed, so all draw alike.
    fn sample(&self, rank: &mut Rank, model: &Gpt2) -> Result<Vec<i64>> {
        model.set_training(false);
        let (mut tokens, last_stage) = (self.text.opening().to_vec(), rank.schedule().stages() - 1);
        for _ in 0..self.options.sample {
            let context = &tokens[tokens.len().saturating_sub(self.options.seq)..];
            let context = Tensor::from_slice(context, [1, context.len()])?;
            let report = rank.evaluate(&[context], |stage, mut inputs, context| {
                let y = model.forward(stage, inputs.pop().unwrap_or_else(|| context.clone()))?;
                Ok(if stage < last_stage { y } else { y.slice((0, -1))?.cast(DType::F32)? }.into())
            })?;
            tokens.push(SAMPLING.draw(&report.outputs()[0][0])?);
        }
        Ok(tokens)
    }
}

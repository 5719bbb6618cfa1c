//! `llama train`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::num::NonZeroU64;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use common::{Progress, Published, refuse_unsupported};
use opforge::nn::Module;
use opforge::optim::{AdamW, Optimizer, Warmup};
use opforge::pipeline::{Output, Rank};
use opforge::store::Checkpoint;
use opforge::{DType, Tensor, ops};
use serde_json::json;

use crate::adapter::{self, Adapter};
use crate::config::Config;
use crate::data::{Data, Row};
use crate::destinations::{self, Companions};
use crate::model::{Blueprint, EMBEDDING, Llama};
use crate::options::Train;
use crate::text::Text;

/// A run whose inputs have all been read and checked.
struct Run {
    options: Train,
    blueprint: Blueprint,
    data: Data,
    held_out: Option<Data>,
    companions: Companions,
    /// Zero unless the run has checkpoints.
    model_checksum: u32,
}

pub fn run(options: Train) -> Result<()> {
    let run = Run::prepare(options)?;
    let (machine, batch) = (run.options.machine.clone(), run.options.batch.get());
    let tied = (run.options.full && run.blueprint.config.is_tied).then_some(EMBEDDING);
    opforge::random::seed(run.options.source.seed);
    machine.run(batch, tied, move |rank| run.on(rank))?;
    Ok(())
}

impl Run {
    fn prepare(options: Train) -> Result<Self> {
        let (source, mut blueprint) = (&options.source, Blueprint::open(&options.source)?);
        let (model, config) = (Published(source.model.clone()), &blueprint.config);
        refuse_unsupported(&config.settings, &[("attention_dropout", vec![json!(0)])])
            .context("cannot train this model")?;
        if let Some(rank) = options.lora.map(usize::from) {
            let alpha = options.alpha.unwrap_or(2.0 * rank as f64);
            blueprint.adapter = Some(Adapter::new(config, &source.model, rank, alpha, source.seed)?);
        }
        let text = Text::open(&model, config)?;
        let read = |path: &Path| Data::read(path, &text, config.context);
        let (data, held_out) = (read(&options.data)?, options.held_out.as_deref().map(read).transpose()?);
        let (lines, batch) = (data.examples().len(), options.batch.get());
        ensure!(
            lines >= batch,
            "{} has {lines} examples, which do not fill a --batch of {batch}",
            options.data.display()
        );

        let companions = destinations::prepare(&options, &blueprint)?;
        let has_checkpoints = options.checkpoint.is_some() || options.resume.is_some();
        let model_checksum = if has_checkpoints { checksum(&model, config)? } else { 0 };
        let run = Self { options, blueprint, data, held_out, companions, model_checksum };
        run.options.resume.iter().try_for_each(|path| run.check_resumable(path))?;
        Ok(run)
    }

    /// What must be the same for a checkpoint to continue this run.
    fn identity(&self) -> [(&'static str, String); 8] {
        let (Train { source, .. }, adapter) = (&self.options, self.blueprint.adapter.as_ref());
        let scale = adapter.map(|adapter| ["r", "lora_alpha", "use_rslora"].map(|key| &adapter.settings[key]));
        [
            ("--model", self.model_checksum.to_string()),
            ("--lora, --alpha, --adapter or --full", json!(scale).to_string()),
            ("--dtype", source.dtype.to_string()),
            ("--quantize", json!(source.quantize).to_string()),
            ("--data", self.data.checksum().to_string()),
            ("--batch", self.options.batch.to_string()),
            ("--shuffle", self.options.shuffle.to_string()),
            ("--seed", source.seed.to_string()),
        ]
    }

    fn check_resumable(&self, path: &Path) -> Result<()> {
        let checkpoint = Checkpoint::peek(path)?;
        for (option, own) in self.identity() {
            ensure!(
                checkpoint.metadata(option) == Some(&own),
                "{} is from a run with another {option}",
                path.display()
            );
        }
        let (step, end) = (checkpoint.step(), self.end());
        ensure!(step <= end, "{} is at step {step}, but this run ends at step {end}", path.display());
        Ok(())
    }

    fn steps_per_pass(&self) -> u64 {
        (self.data.examples().len() / self.options.batch.get()) as u64
    }

    fn end(&self) -> u64 {
        self.options.steps.unwrap_or(self.steps_per_pass())
    }

    /// What each rank does: build its stages, train and save.
    fn on(&self, rank: &mut Rank) -> opforge::Result<()> {
        let (Self { options, blueprint, data, .. }, stages) = (self, rank.schedule().stages());
        let model = blueprint.build(rank.stages(), stages)?;
        let (trainable, lr) = (model.trainable(), options.lr.unwrap_or(if options.full { 2e-5 } else { 2e-4 }));
        let mut optimizer = Optimizer::new(&trainable, AdamW::new(lr))?;
        let first = match &options.resume {
            Some(path) => rank.load(path, &trainable, &mut optimizer)?.step(),
            None => 0,
        };
        let (batch, shuffle) = (options.batch.get(), options.shuffle.then_some(options.source.seed));
        let (per_pass, end, mut order) = (self.steps_per_pass(), self.end(), Vec::new());
        let mut progress = (rank.index() == 0).then(|| Progress::new(first..end, options.source.json));
        for step in first..end {
            if step == first || step % per_pass == 0 {
                order = data.pass(step / per_pass, shuffle);
            }
            let examples = &order[(step % per_pass) as usize * batch..][..batch];
            let rows = Row::pack(examples, rank.schedule().microbatches(), blueprint)?;
            optimizer.set_lr_factor(Warmup::new(options.warmup).at(step))?;
            let forward = |stage, inputs, row: &Row| forward(&model, [stage, stages], inputs, row);
            let outcome = options.machine.step(rank, (&trainable, &mut optimizer), options.clip, &rows, forward)?;

            let is_due =
                |every: Option<NonZeroU64>| step + 1 == end || every.is_some_and(|every| (step + 1) % every == 0);
            if let Some(path) = options.checkpoint.as_ref().filter(|_| is_due(Some(options.checkpoint_every))) {
                let checkpoint =
                    self.identity().into_iter().fold(Checkpoint::new(step + 1), |all, (key, own)| all.with(key, own));
                rank.save(&checkpoint, path, &trainable, &optimizer)?;
            }
            let held_out = self.held_out.as_ref().filter(|_| is_due(options.held_out_every));
            let held_out_loss = held_out.map(|data| self.evaluate(rank, &model, data)).transpose()?;
            progress.iter_mut().try_for_each(|progress| progress.advance(&outcome, held_out_loss))?;
        }
        options.save.iter().try_for_each(|folder| self.save(rank, &model, folder))
    }

    /// The mean loss over all the counted tokens.
    fn evaluate(&self, rank: &mut Rank, model: &Llama, data: &Data) -> opforge::Result<f64> {
        let (stages, count) = (rank.schedule().stages(), rank.schedule().microbatches());
        let (mut sum, mut weight) = (0.0, 0.0);
        model.set_training(false);
        for batch in data.pass(0, None).chunks(self.options.batch.get()) {
            let rows = Row::pack(batch, count, &self.blueprint)?;
            let report = rank.evaluate(&rows, |stage, inputs, row| forward(model, [stage, stages], inputs, row))?;
            (sum, weight) = (sum + report.loss() * report.weight(), weight + report.weight());
        }
        model.set_training(true);
        Ok(sum / weight)
    }

    fn save(&self, rank: &mut Rank, model: &Llama, folder: &Path) -> opforge::Result<()> {
        if self.options.full {
            rank.save_weights(folder.join("model.safetensors"), model)?;
        } else {
            rank.save_weights(
                folder.join(adapter::WEIGHTS_FILE),
                &BTreeMap::from([(adapter::PREFIX, model.trainable())]),
            )?;
        }
        for (name, contents) in self.companions.iter().filter(|_| rank.index() == 0) {
            let path = folder.join(name);
            fs::write(&path, contents).map_err(|error| {
                opforge::Error::from(error).context(format_args!("cannot write {}", path.display()))
            })?;
        }
        Ok(())
    }
}

fn forward(model: &Llama, [stage, stages]: [usize; 2], mut inputs: Vec<Tensor>, row: &Row) -> opforge::Result<Output> {
    let x = model.forward(stage, inputs.pop().unwrap_or_else(|| row.tokens.clone()), &row.places, None)?;
    if stage + 1 < stages {
        return Ok(x.into());
    }
    let loss = model.head()?.loss(ops::index_select(x, 0, &row.counted)?, &row.targets)?;
    Ok(Output::loss(loss, row.targets.numel() as f64))
}

/// Of the settings and the first values of each weight, which tells a model from another of its shape.
fn checksum(model: &Published, config: &Config) -> Result<u32> {
    let (weights, mut hasher) = (model.weights()?, crc32fast::Hasher::new());
    hasher.update(config.settings.to_string().as_bytes());
    for name in weights.names().into_iter().collect::<BTreeSet<_>>() {
        let values = weights.read(&name)?.reshape([-1])?;
        let first = values.narrow(0, 0, values.numel().min(4096) as i64)?.cast(DType::F32)?.to_vec::<f32>()?;
        first.iter().for_each(|value| hasher.update(&value.to_le_bytes()));
    }
    Ok(hasher.finalize())
}

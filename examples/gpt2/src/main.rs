//! Trains GPT-2, and prints a sample of what it has learnt.

mod options;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use gpt2::{Config, Gpt2, Text, Tokenizer};
use indicatif::{ProgressBar, ProgressStyle};
use opforge::memory::Ledger;
use opforge::nn::{Init, Module};
use opforge::optim::{AdamW, Optimizer, clip_grad_norm, grad_norm};
use opforge::store::Checkpoint;
use opforge::{DType, Tensor, no_grad, random};
use options::Options;

fn main() -> Result<()> {
    let options = Options::parse();
    options.device.scope(|| run(options))
}

fn run(options: Options) -> Result<()> {
    let (config, init, tokenizer) = choose_model(&options)?;
    let tokens = tokenizer.encode(&match &options.text {
        Some(path) => std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?,
        None => include_str!("../story.txt").to_owned(),
    })?;
    let prompt = tokens[..tokens.len().min(8)].to_vec();
    let text = Text::new(tokens, options.batch, options.seq)?;
    random::seed(options.seed);

    let model = Gpt2::new(&init.dtype(options.dtype), &config)?;
    let lr = options.lr.unwrap_or(if options.pretrained.is_some() { 1e-4 } else { 2e-3 });
    let mut optimizer = Optimizer::new(&model, AdamW::new(lr))?;
    let first = match &options.resume {
        Some(path) => Checkpoint::load(path, &model, &mut optimizer)?.step(),
        None => 0,
    };

    let bar = if options.json { ProgressBar::hidden() } else { ProgressBar::new(options.steps).with_position(first) };
    bar.set_style(ProgressStyle::with_template("{bar:40} step {pos}/{len}  {msg}  {eta} left")?);
    for step in first..options.steps {
        let (start, ledger) = (Instant::now(), Ledger::current());
        ledger.reset_peak();
        let batch = text.batch(step)?;
        let loss = batch.loss(model.forward(0, batch.inputs.clone())?)?;
        loss.backward()?;
        let norm = options.clip.map_or_else(|| grad_norm(&model), |most| clip_grad_norm(&model, most))?;
        optimizer.step()?;
        optimizer.zero_grad();

        let loss = loss.item::<f64>()?;
        bar.set_message(format!("loss {loss:.3}"));
        bar.inc(1);
        if options.json {
            let line = serde_json::json!({
                "step": step + 1,
                "loss": loss,
                "grad_norm": norm,
                "seconds": start.elapsed().as_secs_f64(),
                "peak_activation_bytes": ledger.peak_activation_bytes(),
            });
            println!("{line}");
        }
    }
    bar.finish();

    if let Some(path) = &options.save {
        let checkpoint = Checkpoint::new(options.steps.max(first)).with("config", serde_json::to_string(&config)?);
        checkpoint.save(path, &model, &optimizer)?;
    }
    if !options.json {
        model.set_training(false);
        println!("{}", tokenizer.decode(&no_grad(|| generate(&model, prompt, &options))?)?);
    }
    Ok(())
}

fn choose_model(options: &Options) -> Result<(Config, Init, Tokenizer)> {
    let &Options { seq, layers, width, heads, dropout, seed, .. } = options;
    let small = Config { vocab_size: 256, positions: seq, layers, width, heads, dropout };
    let (mut config, init, tokenizer) = match &options.pretrained {
        None => (small, Init::new(seed), Tokenizer::Bytes),
        #[cfg(feature = "hub")]
        Some(source) => gpt2::pretrained::open(source)?,
        #[cfg(not(feature = "hub"))]
        Some(_) => anyhow::bail!("--pretrained needs a build with `--features hub`"),
    };
    if let Some(path) = &options.resume {
        let checkpoint = Checkpoint::peek(path)?;
        let saved: Config =
            serde_json::from_str(checkpoint.metadata("config").context("the checkpoint is of another program")?)?;
        ensure!(
            saved.vocab_size == config.vocab_size,
            "--resume needs the same --pretrained as the run that was saved"
        );
        config = saved;
    }
    ensure!(seq <= config.positions, "--seq is {seq}, but the model has only {} positions", config.positions);
    Ok((Config { dropout, ..config }, init, tokenizer))
}

/// Continues `tokens`, one draw at a time.
fn generate(model: &Gpt2, mut tokens: Vec<i64>, options: &Options) -> opforge::Result<Vec<i64>> {
    for _ in 0..options.sample {
        let context = &tokens[tokens.len().saturating_sub(options.seq)..];
        tokens.push(draw(model.forward(0, Tensor::from_slice(context, [1, context.len()])?)?)?);
    }
    Ok(tokens)
}

/// The largest logit after Gumbel noise is added is a draw from their softmax.
fn draw(logits: Tensor) -> opforge::Result<i64> {
    const TEMPERATURE: f64 = 0.5;
    let logits = logits.slice((0, -1))?.cast(DType::F32)?;
    let noise = Tensor::rand(logits.shape(), DType::F32)?.log()?.neg()?.log()?;
    (logits - noise * TEMPERATURE)?.argmax()?.item()
}

//! Trains GPT-2, and prints a sample of what it has learnt.

mod options;
mod progress;
mod run;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use gpt2::{Config, Text, Tokenizer};
use opforge::nn::Init;
use opforge::pipeline::{Pipeline, Schedule};
use opforge::store::Checkpoint;
use opforge::trace::Trace;
use options::Options;
use run::Run;

fn main() -> Result<()> {
    let options = Options::parse();
    let (config, init, tokenizer) = choose_model(&options)?;
    let tokens = tokenizer.encode(&match &options.text {
        Some(path) => std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?,
        // Its length is prime, so each repeat puts the windows in other places.
        None => include_str!("../story.txt").repeat(100),
    })?;
    let text = Text::new(tokens, options.batch, options.seq)?;

    // By default, the pipeline is one stage with one microbatch: plain training.
    let (batch, microbatches) = (options.batch, options.microbatches.unwrap_or(options.stages));
    ensure!(microbatches <= batch, "{batch} sequences cannot be cut into {microbatches} microbatches");
    let mut pipeline =
        Pipeline::new(Schedule::named(&options.schedule, options.stages, microbatches)?).tie("wte.weight");
    let trace = options.trace.clone().map(|path| (path, Trace::new()));
    if let Some((_, trace)) = &trace {
        pipeline = pipeline.trace(trace);
    }

    opforge::random::seed(options.seed);
    let run = Run { init: init.dtype(options.dtype), config, text, options };
    let mut samples = pipeline.run(move |rank| {
        run.options.device.of_rank(rank.index())?.scope(|| run.options.precision.scope(|| run.on(rank)))
    })?;
    // Only rank 0 has a sample, so under MPI only its process goes on.
    let Some(sample) = samples.swap_remove(0) else { return Ok(()) };
    if !sample.is_empty() {
        println!("{}", tokenizer.decode(&sample)?);
    }
    Ok(trace.map_or(Ok(()), |(path, trace)| trace.save(path))?)
}

fn choose_model(options: &Options) -> Result<(Config, Init, Tokenizer)> {
    let &Options { seq, layers, width, heads, dropout, recompute, seed, .. } = options;
    let small = Config { vocab_size: 256, positions: seq, layers, width, heads, dropout, recompute };
    let (mut config, init, tokenizer) = match &options.pretrained {
        None => (small, Init::new(seed), Tokenizer::Bytes),
        #[cfg(feature = "hub")]
        Some(source) => gpt2::pretrained::open(source)?,
        #[cfg(not(feature = "hub"))]
        Some(_) => anyhow::bail!("--pretrained needs a build with `--features hub`"),
    };
    if let Some(path) = &options.resume {
        let checkpoint = Checkpoint::peek(path)?;
        let saved = checkpoint.metadata("config").context("the checkpoint is another program's")?;
        let saved: Config = serde_json::from_str(saved).context("the checkpoint's config is damaged")?;
        ensure!(saved.vocab_size == config.vocab_size, "--resume needs the --pretrained of the run that was saved");
        config = saved;
    }
    ensure!(seq <= config.positions, "--seq is {seq}, but the model has only {} positions", config.positions);
    Ok((Config { dropout, recompute, ..config }, init, tokenizer))
}

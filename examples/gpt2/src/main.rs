//! Trains GPT-2, and prints a sample of what it has learnt.

mod options;
mod run;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use gpt2::{Config, Text, Tokenizer};
use opforge::nn::Init;
use opforge::store::Checkpoint;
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

    opforge::random::seed(options.seed);
    let (machine, batch) = (options.machine.clone(), options.batch);
    let run = Run { init: init.dtype(options.dtype), config, text, options };
    let samples = machine.run(batch, Some("wte.weight"), move |rank| run.on(rank))?;
    // Only rank 0 has a sample, so under MPI only its process prints one.
    for sample in samples.iter().filter(|sample| !sample.is_empty()) {
        println!("{}", tokenizer.decode(sample)?);
    }
    Ok(())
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

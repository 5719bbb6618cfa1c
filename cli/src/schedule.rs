//! `opforge schedule`: a pipeline schedule as a chart.

use std::path::Path;
use std::process::ExitCode;

use opforge::pipeline::{Costs, Schedule};

use crate::{Outcome, print};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  opforge schedule 1f1b --stages 4 --microbatches 8
  opforge schedule zb-v --latency 0.1 --svg > zb-v.svg")]
pub struct Args {
    /// gpipe, 1f1b, interleaved, zb-h1, zb-v, forward-only, or a file with a line of actions for each rank
    name: String,
    /// Ranks. Under interleaved and zb-v, each runs several smaller stages
    #[arg(long, visible_alias = "ranks", default_value_t = 4)]
    stages: usize,
    /// Microbatches in a step
    #[arg(long, default_value_t = 8)]
    microbatches: usize,
    /// Stages on each rank, for interleaved [default: 2]
    #[arg(long)]
    chunks: Option<usize>,
    /// How long a stage's forward pass takes
    #[arg(long, default_value_t = 1.0)]
    forward: f64,
    /// How long the gradients of its inputs take
    #[arg(long, default_value_t = 1.0)]
    input_grad: f64,
    /// How long the gradients of its weights take
    #[arg(long, default_value_t = 1.0)]
    weight_grad: f64,
    /// How long a message between ranks takes
    #[arg(long, default_value_t = 0.0)]
    latency: f64,
    /// Print SVG instead of text
    #[arg(long)]
    svg: bool,
}

pub fn run(args: &Args) -> Outcome {
    let name = args.name.as_str();
    let schedule = match args.chunks {
        Some(chunks) if name == "interleaved" => Schedule::interleaved(args.stages, args.microbatches, chunks)?,
        Some(_) => return Err("--chunks applies only to interleaved".into()),
        None if Schedule::NAMES.contains(&name) || !Path::new(name).exists() => {
            Schedule::named(name, args.stages, args.microbatches)?
        }
        None => std::fs::read_to_string(name).map_err(|error| format!("cannot read {name}: {error}"))?.parse()?,
    };
    let simulation =
        schedule.simulate(Costs::new(args.forward, args.input_grad, args.weight_grad).latency(args.latency))?;
    let chart = if args.svg { simulation.to_svg() } else { simulation.to_string() };
    print(std::io::stdout(), &chart)?;
    Ok(ExitCode::SUCCESS)
}

//! `opforge expand`.

use crate::Outcome;
use crate::definitions::Files;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  opforge expand layer_norm --cuda
  opforge expand reglu --ops ops.yaml")]
pub struct Args {
    /// A standard op, or one of those in the files given
    op: String,
    /// Show the CUDA C of its formulas, not the Rust
    #[arg(long)]
    cuda: bool,
    #[command(flatten)]
    files: Files,
}

pub fn run(args: &Args) -> Outcome {
    args.files.show(|checked| if args.cuda { checked.expand_cuda(&args.op) } else { checked.expand(&args.op) })
}

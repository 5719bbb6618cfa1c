//! `opforge explain`.

use crate::Outcome;
use crate::definitions::Files;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  opforge explain softmax
  opforge explain reglu --ops ops.yaml --backward backward.yaml")]
pub struct Args {
    /// A standard op, or one of those in the files given
    op: String,
    #[command(flatten)]
    files: Files,
}

pub fn run(args: &Args) -> Outcome {
    args.files.show(|checked| checked.explain(&args.op))
}

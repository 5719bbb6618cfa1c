//! `opforge reference`.

use crate::Outcome;
use crate::definitions::Files;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  opforge reference
  opforge reference --ops ops.yaml --backward backward.yaml > ops.md")]
pub struct Args {
    #[command(flatten)]
    files: Files,
}

pub fn run(args: &Args) -> Outcome {
    args.files.show(|checked| Ok(checked.reference()))
}

//! `opforge explain`.

use crate::Outcome;
use crate::definitions::Files;

#[derive(clap::Args)]
pub struct Args {
    /// A standard op, or one of those in the files given
    op: String,
    #[command(flatten)]
    files: Files,
}

pub fn run(args: &Args) -> Outcome {
    args.files.show(|checked| checked.explain(&args.op))
}

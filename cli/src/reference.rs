//! `opforge reference`.

use crate::Outcome;
use crate::definitions::Files;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
}

pub fn run(args: &Args) -> Outcome {
    args.files.show(|checked| Ok(checked.reference()))
}

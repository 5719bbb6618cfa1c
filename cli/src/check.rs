//! `opforge check`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::definitions::Files;
use crate::{Outcome, print};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  opforge check ops.yaml
  opforge check ops.yaml backward.yaml")]
pub struct Args {
    /// The file of ops
    #[arg(value_name = "OPS")]
    ops_file: PathBuf,
    /// The file of gradients
    #[arg(value_name = "BACKWARD")]
    backward_file: Option<PathBuf>,
    #[command(flatten)]
    more: Files,
}

pub fn run(args: &Args) -> Outcome {
    let ops = [&args.ops_file].into_iter().chain(&args.more.ops).cloned().collect();
    let backward = args.backward_file.iter().chain(&args.more.backward).cloned().collect();
    let Some(checked) = (Files { ops, backward }).check()? else { return Ok(ExitCode::FAILURE) };
    let count = checked.names().len();
    print(std::io::stdout(), &format!("{count} {} valid\n", if count == 1 { "op is" } else { "ops are" }))?;
    Ok(ExitCode::SUCCESS)
}

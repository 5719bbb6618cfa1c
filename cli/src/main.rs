//! The `opforge` command.

mod check;
mod definitions;
mod eval;
mod expand;
mod explain;
mod new;
mod packages;
mod paddle;
mod reference;
mod schedule;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;

/// Tensor ops and their gradients, written once in YAML.
#[derive(Parser)]
#[command(
    name = "opforge",
    version,
    after_help = "Each command has examples under its own --help. To start: opforge new my-ops"
)]
enum Command {
    /// Create a crate with one op, ready to run and test
    New(new::Args),
    /// Print every error and warning in definition files, as the build would
    Check(check::Args),
    /// Show an op's signature, its gradient, what that retains, and which rules exist
    Explain(explain::Args),
    /// Show the code that is generated for an op
    Expand(expand::Args),
    /// Print a Markdown reference of the standard ops, or of your own
    Reference(reference::Args),
    /// Run ops by name, standard or your own: one JSON request a line in, one reply a line out
    Eval(eval::Args),
    /// Convert PaddlePaddle's ops.yaml and backward.yaml
    ImportPaddle(paddle::Args),
    /// Draw a pipeline schedule, with its idle time and peak memory
    Schedule(schedule::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::New(args) => new::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Expand(args) => expand::run(&args),
        Command::Reference(args) => reference::run(&args),
        Command::Eval(args) => eval::run(&args),
        Command::ImportPaddle(args) => paddle::run(&args),
        Command::Schedule(args) => schedule::run(&args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

/// How a command ends. An error is printed.
type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;

/// A reader such as `head` may stop early, which is no failure.
fn print(mut stream: impl Write, text: &str) -> std::io::Result<()> {
    stream
        .write_all(text.as_bytes())
        .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Writes no file unless the way is clear for all.
fn create(dir: &Path, files: &[(impl AsRef<Path>, String)]) -> Result<(), String> {
    let paths: Vec<PathBuf> = files.iter().map(|(name, _)| dir.join(name)).collect();
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(format!("{} already exists, so nothing was written", taken.display()));
    }
    let cannot_create = |path: &Path, error| format!("cannot create {}: {error}", path.display());
    for folder in paths.iter().filter_map(|path| path.parent()) {
        fs::create_dir_all(folder).map_err(|error| cannot_create(folder, error))?;
    }
    paths.iter().zip(files).try_for_each(|(path, (_, text))| {
        let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| cannot_create(path, error))
    })
}

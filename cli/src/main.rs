//! The `opforge` command.

mod eval;

use std::process::ExitCode;

use clap::Parser;

/// Tensor ops and their gradients, written once in YAML.
#[derive(Parser)]
#[command(name = "opforge", version)]
enum Command {
    /// Run standard ops by name: one JSON request a line in, one reply a line out
    Eval(eval::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Eval(args) => eval::run(&args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

/// How a command ends. An error is printed.
type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;

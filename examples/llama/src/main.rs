//! Fine-tunes and runs Llama, Mistral and Qwen2 models, written against opforge's public API alone.

mod adapter;
mod chat;
mod config;
mod data;
mod destinations;
mod generate;
mod model;
mod options;
mod projection;
mod rope;
mod splitting;
mod text;
mod train;

mod custom {
    opforge::include_ops!();
    #[cfg(test)]
    opforge::test_ops!();
}

use clap::Parser;
use options::Command;

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Train(options) => train::run(*options),
        Command::Generate(options) => generate::run(&options),
    }
}

//! The command line.

use std::path::PathBuf;

use common::{Machine, float};
use gpt2::Recompute;
use opforge::DType;

/// Trains GPT-2. With no options: a small byte-level model, on a built-in text.
#[derive(clap::Parser)]
pub struct Options {
    /// A UTF-8 file to train on
    #[arg(long)]
    pub text: Option<PathBuf>,
    /// Start from a Hugging Face model, by name or folder (needs the feature `hub`)
    #[arg(long, conflicts_with_all = ["layers", "width", "heads"])]
    pub pretrained: Option<String>,
    /// Continue from a checkpoint
    #[arg(long, conflicts_with_all = ["layers", "width", "heads"])]
    pub resume: Option<PathBuf>,
    /// Write a checkpoint at the end
    #[arg(long)]
    pub save: Option<PathBuf>,
    /// Print a line of JSON for each step, and nothing else
    #[arg(long)]
    pub json: bool,
    /// Tokens to generate at the end
    #[arg(long, default_value_t = 240)]
    pub sample: usize,

    /// Blocks
    #[arg(long, default_value_t = 4, help_heading = "Model")]
    pub layers: usize,
    /// The size of a token's vector
    #[arg(long, default_value_t = 96, help_heading = "Model")]
    pub width: usize,
    /// Attention heads
    #[arg(long, default_value_t = 4, help_heading = "Model")]
    pub heads: usize,
    /// f32, bf16, f16 or f64
    #[arg(long, default_value = "f32", value_parser = float, help_heading = "Model")]
    pub dtype: DType,

    /// The step at which to stop, counting those of a resumed run
    #[arg(long, default_value_t = 1500, help_heading = "Training")]
    pub steps: u64,
    /// Sequences in a step
    #[arg(long, default_value_t = 12, help_heading = "Training")]
    pub batch: usize,
    /// Tokens in a sequence
    #[arg(long, default_value_t = 32, help_heading = "Training")]
    pub seq: usize,
    /// AdamW's learning rate [default: 1e-3, or 1e-4 with --pretrained]
    #[arg(long, help_heading = "Training")]
    pub lr: Option<f64>,
    /// The probability of dropout
    #[arg(long, default_value_t = 0.0, help_heading = "Training")]
    pub dropout: f64,
    /// Clip the gradients to this global norm
    #[arg(long, help_heading = "Training")]
    pub clip: Option<f64>,
    /// Seeds the weights, dropout and the sample
    #[arg(long, default_value_t = 0, help_heading = "Training")]
    pub seed: u64,
    /// What each block keeps for backward
    #[arg(long, value_enum, default_value_t, help_heading = "Training")]
    pub recompute: Recompute,

    #[command(flatten)]
    pub machine: Machine,
}

//! The command line.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use common::{Hardware, Machine, Sampling, float};
use opforge::DType;

/// Fine-tunes and runs Llama, Mistral and Qwen2 models.
#[derive(clap::Parser)]
pub enum Command {
    /// Fine-tune a model, with LoRA or in full
    Train(Box<Train>),
    /// Continue a prompt
    Generate(Generate),
}

#[derive(clap::Args)]
pub struct Source {
    /// A folder, or a Hugging Face name (which needs the feature `hub`)
    #[arg(long)]
    pub model: String,
    /// A LoRA adapter as peft saves it: a folder or a name
    #[arg(long)]
    pub adapter: Option<String>,
    /// That of the model's weights and activations: f32, bf16, f16 or f64. An adapter is at least f32
    #[arg(long, default_value = "f32", value_parser = float)]
    pub dtype: DType,
    /// Keep the frozen weights of the blocks in this many bits
    #[arg(long, value_name = "BITS", value_parser = ["4"])]
    pub quantize: Option<String>,
    /// Seeds a new adapter, shuffling, dropout and sampling
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Print JSON and nothing else: a line for each step, or one with the new tokens
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("method").required(true).args(["lora", "adapter", "full"])))]
pub struct Train {
    #[command(flatten)]
    pub source: Source,
    /// Train a new adapter of this rank on all linear layers of the blocks
    #[arg(long, value_name = "RANK")]
    pub lora: Option<NonZeroUsize>,
    /// The new adapter's scale times its rank [default: twice the rank]
    #[arg(long, conflicts_with_all = ["adapter", "full"])]
    pub alpha: Option<f64>,
    /// Train every weight
    #[arg(long, conflicts_with = "quantize")]
    pub full: bool,
    /// JSON Lines, each with `prompt` and `completion`, or `text`, or `messages`
    #[arg(long)]
    pub data: PathBuf,
    /// A folder for the result: an adapter for peft, or with --full a model for transformers
    #[arg(long)]
    pub save: Option<PathBuf>,

    /// Lines in a step
    #[arg(long, default_value = "4", help_heading = "Training")]
    pub batch: NonZeroUsize,
    /// The step at which to stop, counting those of a resumed run [default: one pass over the data]
    #[arg(long, help_heading = "Training")]
    pub steps: Option<u64>,
    /// AdamW's learning rate [default: 2e-4, or 2e-5 with --full]
    #[arg(long, help_heading = "Training")]
    pub lr: Option<f64>,
    /// Steps over which the learning rate rises from 0
    #[arg(long, default_value_t = 0, help_heading = "Training")]
    pub warmup: u64,
    /// Clip the gradients to this global norm
    #[arg(long, help_heading = "Training")]
    pub clip: Option<f64>,
    /// Take the lines in a new order in each pass
    #[arg(long, help_heading = "Training")]
    pub shuffle: bool,
    /// Data whose loss is reported at the end, and never trained on
    #[arg(long, value_name = "FILE", help_heading = "Training")]
    pub held_out: Option<PathBuf>,
    /// Report that loss at this interval too
    #[arg(long, value_name = "STEPS", requires = "held_out", help_heading = "Training")]
    pub held_out_every: Option<NonZeroU64>,

    /// A file from which the run can go on. It is written at intervals, and at the end
    #[arg(long, value_name = "FILE", help_heading = "Checkpoints")]
    pub checkpoint: Option<PathBuf>,
    /// That interval
    #[arg(long, value_name = "STEPS", default_value = "100", requires = "checkpoint", help_heading = "Checkpoints")]
    pub checkpoint_every: NonZeroU64,
    /// Go on from a checkpoint of the same model, data and batches
    #[arg(long, value_name = "FILE", help_heading = "Checkpoints")]
    pub resume: Option<PathBuf>,

    #[command(flatten)]
    pub machine: Machine,
}

#[derive(clap::Args)]
pub struct Generate {
    #[command(flatten)]
    pub source: Source,
    /// The text to continue, taken as it is
    #[arg(long, allow_hyphen_values = true)]
    pub prompt: String,
    /// Make the prompt a user's message, through the model's chat template
    #[arg(long)]
    pub chat: bool,
    /// The most tokens to add [default: 256, or as many as fit]
    #[arg(long)]
    pub tokens: Option<usize>,
    #[command(flatten)]
    pub sampling: Sampling,
    #[command(flatten)]
    pub hardware: Hardware,
}

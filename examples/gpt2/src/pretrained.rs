//! Published GPT-2 models.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use opforge::nn::Init;
use opforge::store::Weights;

use crate::{Config, Tokenizer};

/// Opens a model in a folder, or else downloads the one with this Hugging Face name.
pub fn open(source: &str) -> Result<(Config, Init, Tokenizer)> {
    let path = locate(source, "config.json")?;
    let config = std::fs::read(&path).map_err(anyhow::Error::from).and_then(|json| Ok(serde_json::from_slice(&json)?));
    let config = config.with_context(|| format!("cannot read {}", path.display()))?;

    let path = locate(source, "tokenizer.json")?;
    let tokenizer =
        tokenizers::Tokenizer::from_file(&path).map_err(|why| anyhow!("cannot read {}: {why}", path.display()))?;

    let weights = Weights::open(locate(source, "model.safetensors")?)?;
    let prefix = if weights.contains("wte.weight") { "" } else { "transformer." };
    let init = Init::from_fn(move |name| {
        let tensor = weights.read(&format!("{prefix}{name}"))?;
        // The matrices in the blocks are stored as [inputs, outputs].
        if name.starts_with("h.") && tensor.ndim() == 2 { tensor.transpose(0, 1) } else { Ok(tensor) }
    });
    Ok((config, init, Tokenizer::Pretrained(tokenizer.into())))
}

fn locate(source: &str, file: &str) -> Result<PathBuf> {
    if Path::new(source).is_dir() {
        return Ok(Path::new(source).join(file));
    }
    let (owner, name) = hf_hub::split_id(source);
    let download = hf_hub::HFClientSync::new()?.model(owner, name).download_file().filename(file).send();
    download.with_context(|| format!("{source} is not a folder, and its {file} cannot be downloaded"))
}

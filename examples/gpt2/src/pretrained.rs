//! Published GPT-2 models.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use opforge::nn::Init;
use opforge::store::Weights;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Config, Tokenizer};

/// Opens a model in a folder, or else downloads the one with this Hugging Face name.
pub fn open(source: &str) -> Result<(Config, Init, Tokenizer)> {
    let path = locate(source, "config.json")?;
    let config = std::fs::read(&path).map_err(anyhow::Error::from).and_then(|json| parse_config(&json));
    let config = config.with_context(|| format!("cannot read {}", path.display()))?;

    let path = locate(source, "tokenizer.json")?;
    let mut tokenizer =
        tokenizers::Tokenizer::from_file(&path).map_err(|why| anyhow!("cannot read {}: {why}", path.display()))?;
    // A file keeps the settings of its tokenizer's last batch, which would cut or pad the whole text.
    tokenizer.with_padding(None).with_truncation(None).map_err(anyhow::Error::from_boxed)?;

    let weights = Weights::open(locate(source, "model.safetensors")?)?;
    let prefix = if weights.contains("wte.weight") { "" } else { "transformer." };
    let init = Init::from_fn(move |name| {
        let tensor = weights.read(&format!("{prefix}{name}"))?;
        // The matrices in the blocks are stored as [inputs, outputs].
        if name.starts_with("h.") && tensor.ndim() == 2 { tensor.transpose(0, 1) } else { Ok(tensor) }
    });
    Ok((config, init, Tokenizer::Pretrained(tokenizer.into())))
}

/// Refuses each setting under which the weights would mean something else than this model makes of them.
fn parse_config(json: &[u8]) -> Result<Config> {
    let settings: Value = serde_json::from_slice(json)?;
    let config = Config::deserialize(&settings)?;
    let supported = [
        ("model_type", vec![json!("gpt2")]),
        // Three names for the tanh approximation.
        ("activation_function", vec![json!("gelu_new"), json!("gelu_fast"), json!("gelu_pytorch_tanh")]),
        ("layer_norm_epsilon", vec![json!(1e-5)]),
        ("n_inner", vec![Value::Null, json!(config.width.saturating_mul(4))]),
        ("scale_attn_weights", vec![json!(true)]),
        ("scale_attn_by_inverse_layer_idx", vec![json!(false)]),
        ("tie_word_embeddings", vec![json!(true)]),
        ("add_cross_attention", vec![json!(false)]),
        ("pruned_heads", vec![json!({})]),
    ];
    for (key, values) in supported {
        if let Some(value) = settings.get(key).filter(|value| !values.contains(value)) {
            bail!("`{key}` is {value}, but only {} is supported", values[0]);
        }
    }
    Ok(config)
}

fn locate(source: &str, file: &str) -> Result<PathBuf> {
    if Path::new(source).is_dir() {
        return Ok(Path::new(source).join(file));
    }
    let (owner, name) = hf_hub::split_id(source);
    let download = hf_hub::HFClientSync::new()?.model(owner, name).download_file().filename(file).send();
    download.with_context(|| format!("{source} is not a folder, and its {file} cannot be downloaded"))
}

//! Published GPT-2 models.

use anyhow::{Context, Result};
use common::{Published, read_json, refuse_unsupported};
use opforge::nn::Init;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Config, Tokenizer};

/// Opens a model in a folder, or else downloads the one with this Hugging Face name.
pub fn open(source: &str) -> Result<(Config, Init, Tokenizer)> {
    let model = Published(source.to_owned());
    let path = model.file("config.json")?;
    let config = parse_config(&read_json(&path)?).with_context(|| format!("cannot read {}", path.display()))?;
    let (tokenizer, weights) = (model.tokenizer()?, model.weights()?);
    let prefix = if weights.contains("wte.weight") { "" } else { "transformer." };
    let init = Init::from_fn(move |name| {
        let tensor = weights.read(&format!("{prefix}{name}"))?;
        // The matrices in the blocks are stored as [inputs, outputs].
        if name.starts_with("h.") && tensor.ndim() == 2 { tensor.transpose(0, 1) } else { Ok(tensor) }
    });
    Ok((config, init, Tokenizer::Pretrained(tokenizer.into())))
}

/// Refuses each setting under which the weights would mean something else than this model makes of them.
fn parse_config(settings: &Value) -> Result<Config> {
    let config = Config::deserialize(settings)?;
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
    refuse_unsupported(settings, &supported).map(|()| config)
}

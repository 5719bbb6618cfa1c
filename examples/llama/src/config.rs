//! config.json, with the defaults that transformers gives each family.

use anyhow::{Context, Result, bail, ensure};
use common::{Published, read_json, refuse_unsupported};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::rope::Rope;

/// No size of a real model comes near, and products of two stay far from overflow.
const LARGEST_SIZE: usize = 1 << 28;

#[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Family {
    Llama,
    Mistral,
    Qwen2,
}

#[derive(Clone, Debug)]
pub struct Config {
    pub vocabulary: usize,
    /// The most tokens in a sequence.
    pub context: usize,
    pub width: usize,
    pub mlp_width: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_size: usize,
    /// For each block, how many keys a query sees at most.
    pub windows: Vec<usize>,
    pub eps: f64,
    pub rope: Rope,
    pub has_qkv_bias: bool,
    pub has_output_bias: bool,
    pub has_mlp_bias: bool,
    pub is_tied: bool,
    /// The token whose embedding is not trained.
    pub padding: Option<i64>,
    /// The file as it was.
    pub settings: Value,
}

impl Config {
    pub fn read(model: &Published) -> Result<Self> {
        let path = model.file("config.json")?;
        Self::parse(read_json(&path)?).with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(settings: Value) -> Result<Self> {
        let supported = [
            ("model_type", vec![json!("llama"), json!("mistral"), json!("qwen2")]),
            ("hidden_act", vec![json!("silu"), json!("swish")]),
            ("quantization_config", vec![Value::Null]),
            ("rope_interleaved", vec![json!(false)]),
            ("is_causal", vec![json!(true)]),
        ];
        refuse_unsupported(&settings, &supported)?;
        let family: Family = required(&settings, "model_type")?;
        let size = |key: &str, default: Option<usize>| {
            let size = optional(&settings, key)?.or(default).with_context(|| format!("`{key}` is missing"))?;
            ensure!((1..=LARGEST_SIZE).contains(&size), "`{key}` is {size}, but must be from 1 to {LARGEST_SIZE}");
            Ok(size)
        };
        let flag = |key| optional(&settings, key).map(|flag| flag.unwrap_or(false));
        let (width, heads) = (size("hidden_size", None)?, size("num_attention_heads", None)?);
        let (usual_context, usual_key_heads) = match family {
            Family::Llama => (2048, heads),
            Family::Mistral => (131_072, 8),
            Family::Qwen2 => (32_768, 32),
        };
        let is_null = settings.get("num_key_value_heads").is_some_and(Value::is_null);
        let key_heads = size("num_key_value_heads", Some(if is_null { heads } else { usual_key_heads }))?;
        ensure!(
            heads % key_heads == 0,
            "`num_key_value_heads` is {key_heads}, which does not divide the {heads} heads"
        );
        let (head_size, context) =
            (size("head_dim", Some(width / heads))?, size("max_position_embeddings", Some(usual_context))?);
        let has_attention_bias = family == Family::Llama && flag("attention_bias")?;
        Ok(Self {
            vocabulary: size("vocab_size", None)?,
            context,
            width,
            mlp_width: size("intermediate_size", None)?,
            heads,
            key_heads,
            head_size,
            windows: windows(&settings, family, size("num_hidden_layers", None)?, context)?,
            eps: optional(&settings, "rms_norm_eps")?.unwrap_or(1e-6),
            rope: Rope::new(&settings, head_size, context)?,
            has_qkv_bias: has_attention_bias || family == Family::Qwen2,
            has_output_bias: has_attention_bias,
            has_mlp_bias: family == Family::Llama && flag("mlp_bias")?,
            is_tied: flag("tie_word_embeddings")?,
            padding: optional(&settings, "pad_token_id")?,
            settings,
        })
    }

    pub fn layers(&self) -> usize {
        self.windows.len()
    }
}

fn windows(settings: &Value, family: Family, layers: usize, context: usize) -> Result<Vec<usize>> {
    ensure!(layers <= 1 << 12, "`num_hidden_layers` is {layers}, but at most 4096 are supported");
    let slides = match family {
        Family::Llama => false,
        Family::Mistral => true,
        Family::Qwen2 => optional(settings, "use_sliding_window")?.unwrap_or(false),
    };
    // A null means no window, where a missing key means the usual one.
    let window = settings.get("sliding_window").map_or(Ok(Some(4096)), |_| optional(settings, "sliding_window"))?;
    let window: Option<usize> = window.filter(|_| slides);
    ensure!(window != Some(0), "`sliding_window` is 0, but must be positive or null");
    let Some(kinds) = optional::<Vec<String>>(settings, "layer_types")? else {
        let first = if family == Family::Qwen2 { optional(settings, "max_window_layers")?.unwrap_or(28) } else { 0 };
        return Ok((0..layers).map(|layer| window.filter(|_| layer >= first).unwrap_or(context)).collect());
    };
    ensure!(kinds.len() == layers, "`layer_types` has {} entries for {layers} layers", kinds.len());
    let of_kind = |kind: &String| match (kind.as_str(), window) {
        ("full_attention", _) => Ok(context),
        ("sliding_attention", Some(window)) => Ok(window),
        _ => bail!("`layer_types` has \"{kind}\", which is not supported in this model"),
    };
    kinds.iter().map(of_kind).collect()
}

/// A setting, unless it is missing or null.
pub fn optional<T: DeserializeOwned>(settings: &Value, key: &str) -> Result<Option<T>> {
    serde_json::from_value(settings[key].clone()).with_context(|| format!("`{key}` is {}", settings[key]))
}

pub fn required<T: DeserializeOwned>(settings: &Value, key: &str) -> Result<T> {
    optional(settings, key)?.with_context(|| format!("`{key}` is missing"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(changes: Value) -> Result<Config> {
        let mut settings = json!({
            "model_type": "llama", "vocab_size": 9, "hidden_size": 64, "intermediate_size": 8,
            "num_attention_heads": 32, "num_hidden_layers": 3, "max_position_embeddings": 9000,
        });
        settings.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        Config::parse(settings)
    }

    #[test]
    fn each_family_has_its_own_windows_heads_and_biases() -> Result<()> {
        let sliding = json!(["sliding_attention", "full_attention", "sliding_attention"]);
        let cases = [
            (json!({"sliding_window": 5, "attention_bias": true}), [9000; 3], 32, [true, true]),
            (json!({"model_type": "mistral"}), [4096; 3], 8, [false, false]),
            (
                json!({"model_type": "mistral", "sliding_window": null, "num_key_value_heads": null}),
                [9000; 3],
                32,
                [false, false],
            ),
            (json!({"model_type": "qwen2", "sliding_window": 5, "max_window_layers": 1}), [9000; 3], 32, [true, false]),
            (
                json!({"model_type": "qwen2", "use_sliding_window": true, "max_window_layers": 1}),
                [9000, 4096, 4096],
                32,
                [true, false],
            ),
            (
                json!({"model_type": "qwen2", "use_sliding_window": true, "layer_types": sliding}),
                [4096, 9000, 4096],
                32,
                [true, false],
            ),
        ];
        for (changes, windows, key_heads, biases) in cases {
            let config = parse(changes)?;
            assert_eq!((&config.windows[..], config.key_heads), (&windows[..], key_heads));
            assert_eq!([config.has_qkv_bias, config.has_output_bias], biases);
        }
        Ok(())
    }

    #[test]
    fn what_would_change_the_result_is_refused_by_name() {
        let cases = [
            (json!({"model_type": "gemma"}), "`model_type` is \"gemma\""),
            (json!({"hidden_act": "gelu"}), "`hidden_act`"),
            (json!({"quantization_config": {"quant_method": "fp8"}}), "`quantization_config`"),
            (json!({"rope_scaling": {"type": "yarn", "factor": 4}}), "yarn"),
            (
                json!({"rope_parameters": {"rope_type": "default", "partial_rotary_factor": 0.5}}),
                "`partial_rotary_factor`",
            ),
            (json!({"layer_types": ["full_attention", "linear_attention", "full_attention"]}), "linear_attention"),
            (json!({"num_key_value_heads": 5}), "`num_key_value_heads` is 5"),
            (json!({"num_attention_heads": 0}), "`num_attention_heads` is 0"),
            (json!({"head_dim": 3}), "even"),
            (json!({"vocab_size": "many"}), "`vocab_size` is \"many\""),
        ];
        for (changes, cause) in cases {
            let error = format!("{:#}", parse(changes).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}

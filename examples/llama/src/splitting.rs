//! How text is split before it is merged into tokens.
//!
//! For three classes of tokenizer, transformers 5 takes only the vocabulary and the merges from tokenizer.json, and
//! the rest from the class. Doing the same trains an adapter on the tokens that it will be given there.

use anyhow::Result;
use serde_json::{Map, Value, from_value, json};
use tokenizers::{ModelWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

const QWEN2_WORDS: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// `settings` are those of tokenizer_config.json.
pub fn follow_class(tokenizer: &mut Tokenizer, settings: &Map<String, Value>, model_type: &Value) -> Result<()> {
    let ModelWrapper::BPE(merges) = tokenizer.get_model() else { return Ok(()) };
    let flag = |key: &str, default| settings.get(key).and_then(Value::as_bool).unwrap_or(default);
    let class = settings.get("tokenizer_class").and_then(Value::as_str).unwrap_or_default();
    let bytes = |splits: bool| {
        let is_spaced = flag("add_prefix_space", false);
        json!({"type": "ByteLevel", "add_prefix_space": is_spaced, "trim_offsets": true, "use_regex": splits})
    };
    let (normalizer, splitter) = match (model_type.as_str(), class.trim_end_matches("Fast")) {
        (Some("mistral"), _) => return Ok(()),
        (Some("qwen2"), _) | (_, "Qwen2Tokenizer") => {
            let words =
                json!({"type": "Split", "pattern": {"Regex": QWEN2_WORDS}, "behavior": "Isolated", "invert": false});
            (json!({"type": "NFC"}), json!({"type": "Sequence", "pretokenizers": [words, bytes(false)]}))
        }
        (_, "GPT2Tokenizer") => (Value::Null, bytes(true)),
        (_, "LlamaTokenizer") if merges.byte_fallback => {
            let scheme = match (flag("add_prefix_space", true), flag("legacy", false)) {
                (false, _) => "never",
                (true, false) => "first",
                (true, true) => "always",
            };
            (Value::Null, json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false}))
        }
        _ => return Ok(()),
    };
    tokenizer.with_pre_tokenizer(Some(from_value::<PreTokenizerWrapper>(splitter)?));
    tokenizer
        .with_normalizer(from_value::<Option<NormalizerWrapper>>(normalizer)?)
        .map_err(anyhow::Error::from_boxed)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_class_decides_how_text_is_split() -> Result<()> {
        let vocabulary = json!({"1": 0, "2": 1, "12": 2, "▁": 3});
        let file = json!({
            "pre_tokenizer": {"type": "Digits", "individual_digits": true},
            "model": {"type": "BPE", "vocab": vocabulary, "merges": [["1", "2"]], "byte_fallback": true},
        });
        let cases: [(_, _, &[u32]); 5] = [
            ("llama", "PreTrainedTokenizerFast", &[0, 1]),
            ("llama", "GPT2Tokenizer", &[2]),
            ("llama", "LlamaTokenizerFast", &[3, 2]),
            ("mistral", "GPT2Tokenizer", &[0, 1]),
            ("qwen2", "GPT2Tokenizer", &[0, 1]),
        ];
        for (model_type, class, tokens) in cases {
            let mut tokenizer: Tokenizer = serde_json::from_str(&file.to_string())?;
            follow_class(
                &mut tokenizer,
                &[("tokenizer_class".into(), class.into())].into_iter().collect(),
                &json!(model_type),
            )?;
            assert_eq!(tokenizer.encode("12", false).unwrap().get_ids(), tokens, "{model_type} with {class}");
        }
        Ok(())
    }
}

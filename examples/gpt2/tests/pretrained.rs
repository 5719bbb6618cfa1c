//! A published model's folder is read as its makers meant it, or refused.

use gpt2::pretrained;
use opforge::nn::Params;
use serde_json::{Value, json};

/// A folder whose config has one more setting, and whose tokenizer was last used on batches of length 4.
fn folder(key: &str, value: Value) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({"vocab_size": 2, "n_positions": 8, "n_layer": 1, "n_embd": 4, "n_head": 1, key: value});
    let tokenizer = json!({
        "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "padding": {"strategy": {"Fixed": 4}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "a"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": {"a": 0, "b": 1}, "unk_token": "a"},
    });
    for (name, contents) in [("config.json", config), ("tokenizer.json", tokenizer)] {
        std::fs::write(folder.path().join(name), contents.to_string()).unwrap();
    }
    opforge::store::save(folder.path().join("model.safetensors"), &Params::default()).unwrap();
    folder
}

#[test]
fn a_tokenizer_neither_cuts_nor_pads_the_text() {
    let (.., tokenizer) = pretrained::open(folder("n_inner", json!(16)).path().to_str().unwrap()).unwrap();
    assert_eq!(tokenizer.encode("a b b a b b").unwrap(), [0, 1, 1, 0, 1, 1]);
    assert_eq!(tokenizer.encode("b").unwrap(), [1]);
}

#[test]
fn a_setting_that_would_change_the_result_is_refused_by_name() {
    for (key, usual, other) in [
        ("activation_function", json!("gelu_new"), json!("relu")),
        ("layer_norm_epsilon", json!(0.00001), json!(1e-6)),
        ("scale_attn_weights", json!(true), json!(false)),
        ("scale_attn_by_inverse_layer_idx", json!(false), json!(true)),
        ("tie_word_embeddings", json!(true), json!(false)),
        ("n_inner", Value::Null, json!(8)),
        ("model_type", json!("gpt2"), json!("gpt_bigcode")),
    ] {
        let open = |value| pretrained::open(folder(key, value).path().to_str().unwrap()).map(drop);
        open(usual).unwrap();
        let error = format!("{:#}", open(other.clone()).unwrap_err());
        assert!(error.contains("config.json") && error.contains(&format!("`{key}` is {other}")), "{error}");
    }
}

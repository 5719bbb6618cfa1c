//! A tiny model in a folder, and ways to run the program on it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use opforge::nn::Params;
use opforge::{DType, Param, Tensor};
use serde_json::{Value, json};

const WORDS: &str = "<end> <user> <assistant> zero one two three four five six seven eight nine count : ?";
const TEMPLATE: &str = "{% for message in messages %}
    {% if message.role == 'system' %}{{ raise_exception('no systems') }}{% endif %}
    <{{ message.role }}> {% generation %}{{ message['content'].strip() }} {{ eos_token }}{% endgeneration %}
{% endfor %}{% if add_generation_prompt %}    <assistant>{% endif %}";

pub struct Lab(tempfile::TempDir);

impl Lab {
    /// With a model in `model`, and eight lines in `data`.
    pub fn new() -> Self {
        let lab = Self(tempfile::tempdir().unwrap());
        lab.write_model("model", 3, 16);
        let numbers: Vec<_> = WORDS.split(' ').skip(3).take(10).collect();
        let line = |at: usize| {
            let completion = numbers[at + 1..][..1 + at % 2].join(" ");
            json!({"prompt": format!("count {} :", numbers[at]), "completion": completion})
        };
        lab.write("data", (0..8).map(|at| format!("{}\n", line(at))).collect::<String>());
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Its weights are sines, so that transformers can be given the same.
    pub fn write_model(&self, folder: &str, layers: usize, width: usize) {
        let config = json!({
            "model_type": "qwen2", "vocab_size": 16, "hidden_size": width, "intermediate_size": 24, "head_dim": 4,
            "num_hidden_layers": layers, "num_attention_heads": 4, "num_key_value_heads": 2, "rope_theta": 50.0,
            "max_position_embeddings": 20, "tie_word_embeddings": true, "use_sliding_window": true,
            "sliding_window": 3, "max_window_layers": 1,
        });
        let vocabulary: serde_json::Map<_, _> =
            WORDS.split(' ').zip(0..).map(|(word, id)| (word.into(), id.into())).collect();
        let tokenizer = json!({
            "pre_tokenizer": {"type": "WhitespaceSplit"},
            "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
        });
        let settings = json!({"eos_token": {"content": "<end>"}, "chat_template": TEMPLATE});
        fs::create_dir(self.path(folder)).unwrap();
        for (name, contents) in [("config", config), ("tokenizer", tokenizer), ("tokenizer_config", settings)] {
            self.write(&format!("{folder}/{name}.json"), contents.to_string());
        }
        let mut shapes =
            vec![("lm_head.weight".to_owned(), vec![16, width]), ("model.norm.weight".to_owned(), vec![width])];
        for layer in 0..layers {
            let mut add =
                |name: &str, shape: &[usize]| shapes.push((format!("model.layers.{layer}.{name}"), shape.into()));
            for (kind, rows) in [("q", 16), ("k", 8), ("v", 8)] {
                add(&format!("self_attn.{kind}_proj.weight"), &[rows, width]);
                add(&format!("self_attn.{kind}_proj.bias"), &[rows]);
            }
            add("self_attn.o_proj.weight", &[width, 16]);
            add("mlp.gate_proj.weight", &[24, width]);
            add("mlp.up_proj.weight", &[24, width]);
            add("mlp.down_proj.weight", &[width, 24]);
            add("input_layernorm.weight", &[width]);
            add("post_attention_layernorm.weight", &[width]);
        }
        let weights = shapes.into_iter().map(|(name, shape)| {
            let (salt, center) = (name.bytes().map(f64::from).sum::<f64>(), f64::from(name.contains("norm")));
            let value = |at: usize| center + 0.3 * (salt + (at * at) as f64).sin();
            let values =
                Tensor::from_slice(&(0..shape.iter().product()).map(value).collect::<Vec<_>>(), shape).unwrap();
            (name, Param::new(values.cast(DType::F32).unwrap()).unwrap())
        });
        opforge::store::save(self.path(&format!("{folder}/model.safetensors")), &weights.collect::<Params>()).unwrap();
    }

    /// `_` stands for a space within an argument.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_llama"));
        command.current_dir(&self.0).args(arguments.split_whitespace().map(|argument| argument.replace('_', " ")));
        for (option, default) in [("--model", "model"), ("--data", "data")] {
            if !arguments.contains(option) && (option == "--model" || arguments.starts_with("train")) {
                command.args([option, default]);
            }
        }
        command
    }

    pub fn output(&self, arguments: &str) -> String {
        stdout(&mut self.command(arguments))
    }

    pub fn lines(&self, arguments: &str) -> Vec<Value> {
        self.output(&format!("{arguments} --json")).lines().map(|line| line.parse().unwrap()).collect()
    }

    /// Each step's loss and norm, one after the other.
    pub fn train(&self, options: &str) -> Vec<f64> {
        figures(&mut self.command(&format!("train --json {options}")))
    }

    #[track_caller]
    pub fn assert_refuses(&self, arguments: &str, cause: &str) {
        let output = self.command(&format!("{arguments} --json")).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && output.stdout.is_empty() && message.contains(cause),
            "{arguments}: {message}"
        );
    }
}

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn figures(training: &mut Command) -> Vec<f64> {
    let steps: Vec<Value> = stdout(training).lines().map(|line| line.parse().unwrap()).collect();
    steps.iter().flat_map(|step| ["loss", "grad_norm"].map(|key| step[key].as_f64().unwrap())).collect()
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = |(found, expected): (&f64, &f64)| (found / expected - 1.0).abs() <= tolerance;
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_close), "{found:?} is not {expected:?}");
}

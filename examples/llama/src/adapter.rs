//! LoRA adapters, as peft saves them.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use common::{Published, read_json, refuse_unsupported};
use opforge::DType;
use opforge::nn::{Init, Lora};
use opforge::store::Weights;
use serde_json::{Value, json};

use crate::config::{Config, optional, required};
use crate::projection::Shape;

pub const SETTINGS_FILE: &str = "adapter_config.json";
pub const WEIGHTS_FILE: &str = "adapter_model.safetensors";
/// What peft puts before the model's own names.
pub const PREFIX: &str = "base_model.model";

/// The settings that are honoured, or that cannot change what a saved adapter computes.
const KNOWN: [&str; 20] = [
    "r",
    "lora_alpha",
    "lora_dropout",
    "use_rslora",
    "target_modules",
    "exclude_modules",
    "layers_to_transform",
    "layers_pattern",
    "peft_type",
    "peft_version",
    "task_type",
    "auto_mapping",
    "base_model_name_or_path",
    "revision",
    "inference_mode",
    "bias",
    "init_lora_weights",
    "eva_config",
    "megatron_core",
    "qalora_group_size",
];

pub struct Adapter {
    /// What adapter_config.json holds.
    pub settings: Value,
    rank: usize,
    scale: f64,
    dropout: f64,
    /// The names of the layers that it adapts.
    targets: HashSet<String>,
    init: Init,
}

impl Adapter {
    pub fn new(config: &Config, model: &str, rank: usize, alpha: f64, seed: u64) -> Result<Self> {
        ensure!(alpha.is_finite(), "--alpha must be a finite number, not {alpha}");
        let settings = json!({
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": model,
            "r": rank,
            "lora_alpha": alpha,
            "target_modules": Shape::all(config, 0).map(|shape| shape.kind().to_owned()),
        });
        Self::with(settings, layers(config).map(|shape| shape.name).collect(), Init::new(seed))
    }

    pub fn open(config: &Config, source: &str) -> Result<Self> {
        let source = Published(source.to_owned());
        let (settings, weights) =
            (read_json(&source.file(SETTINGS_FILE)?)?, Weights::open(source.file(WEIGHTS_FILE)?)?);
        check_settings(&settings).with_context(|| format!("cannot use the {SETTINGS_FILE} of {}", source.0))?;
        let targets = find_targets(config, &settings, &weights)
            .with_context(|| format!("{} does not fit this model", source.0))?;
        Self::with(settings, targets, weights.into())
    }

    fn with(settings: Value, targets: HashSet<String>, init: Init) -> Result<Self> {
        let rank: usize = required(&settings, "r")?;
        let divisor = if optional(&settings, "use_rslora")? == Some(true) { (rank as f64).sqrt() } else { rank as f64 };
        let scale = optional(&settings, "lora_alpha")?.unwrap_or(8.0) / divisor;
        let dropout = optional(&settings, "lora_dropout")?.unwrap_or(0.0);
        Ok(Self { settings, rank, scale, dropout, targets, init: init.at(PREFIX) })
    }

    /// Its part for one layer of a model in `dtype`.
    pub fn part(&self, shape: &Shape, dtype: DType) -> opforge::Result<Option<Lora>> {
        let init = self.init.at(&shape.name).dtype(dtype.compute());
        let part = || Lora::new(&init, shape.inputs, shape.outputs, self.rank)?.scale(self.scale).dropout(self.dropout);
        self.targets.contains(&shape.name).then(part).transpose()
    }
}

fn layers(config: &Config) -> impl Iterator<Item = Shape> {
    (0..config.layers()).flat_map(|layer| Shape::all(config, layer))
}

/// peft gains variants in each release, and each is off while its setting is empty.
fn check_settings(settings: &Value) -> Result<()> {
    // The other ways to start also change the model's own weights.
    let starts = vec![json!(true), json!(false), json!("gaussian"), json!("eva"), json!("orthogonal")];
    refuse_unsupported(
        settings,
        &[("peft_type", vec![json!("LORA")]), ("bias", vec![json!("none")]), ("init_lora_weights", starts)],
    )?;
    let empty = [Value::Null, json!(false), json!({}), json!([])];
    let mut entries = settings.as_object().context("it is not a map")?.iter();
    match entries.find(|(key, value)| !KNOWN.contains(&key.as_str()) && !empty.contains(value)) {
        Some((key, value)) => bail!("`{key}` is {value}, which is not supported"),
        None => Ok(()),
    }
}

/// The layers that the file adapts, which must agree with a list in its settings.
fn find_targets(config: &Config, settings: &Value, weights: &Weights) -> Result<HashSet<String>> {
    let (rank, mut targets, mut used) = (required::<usize>(settings, "r")?, HashSet::new(), HashSet::new());
    let is_partial = !settings["layers_to_transform"].is_null() || !settings["exclude_modules"].is_null();
    let listed = serde_json::from_value::<Vec<String>>(settings["target_modules"].clone()).ok();
    for shape in layers(config) {
        let names = ["lora_A", "lora_B"].map(|part| format!("{PREFIX}.{}.{part}.weight", shape.name));
        let is_named = |end: &String| format!(".{}", shape.name).ends_with(&format!(".{end}"));
        let is_listed = listed.as_ref().map(|listed| listed.iter().any(is_named));
        if (is_partial || is_listed != Some(true)) && !names.iter().any(|name| weights.contains(name)) {
            continue;
        }
        ensure!(is_listed != Some(false), "it has weights for `{}`, which `target_modules` leaves out", shape.name);
        for (name, wanted) in names.into_iter().zip([[rank, shape.inputs], [shape.outputs, rank]]) {
            ensure!(weights.contains(&name), "it lacks `{name}`");
            let stored = weights.read(&name)?;
            ensure!(stored.shape() == wanted, "`{name}` is {:?}, but the model needs {wanted:?}", stored.shape());
            used.insert(name);
        }
        targets.insert(shape.name);
    }
    if let Some(stray) = weights.names().into_iter().find(|name| !used.contains(name)) {
        bail!("it has `{stray}`, which is in no linear layer of the model's blocks");
    }
    ensure!(!targets.is_empty(), "it adapts no layer");
    Ok(targets)
}

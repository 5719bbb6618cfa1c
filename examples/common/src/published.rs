//! The files of a published model, in a folder or on Hugging Face.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use opforge::store::Weights;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A folder, or else the name of a model on Hugging Face.
#[derive(Clone, Debug)]
pub struct Published(pub String);

impl Published {
    /// Where one of its files is, once any download is done, unless it has no such file.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        let folder = Path::new(&self.0);
        if folder.is_dir() {
            return Ok(Some(folder.join(file)).filter(|path| path.exists()));
        }
        download(&self.0, file)
            .with_context(|| format!("{} is not a folder, and its {file} cannot be downloaded", self.0))
    }

    /// The same for a file that it must have.
    pub fn file(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.with_context(|| format!("{} has no {file}", self.0))
    }

    /// Its weights, in one file or in shards.
    pub fn weights(&self) -> Result<Weights> {
        #[derive(serde::Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }
        if Path::new(&self.0).is_dir() {
            return Ok(Weights::open(&self.0)?);
        }
        if let Some(whole) = self.find("model.safetensors")? {
            return Ok(Weights::open(whole)?);
        }
        let index = self.file("model.safetensors.index.json")?;
        let shards: BTreeSet<String> = read_json::<Index>(&index)?.weight_map.into_values().collect();
        // Opening refuses the names that lead elsewhere.
        for shard in
            shards.iter().filter(|shard| Path::new(shard).file_name().is_some_and(|name| name == shard.as_str()))
        {
            self.file(shard)?;
        }
        Ok(Weights::open(index)?)
    }

    /// Its tokenizer, which neither cuts nor pads.
    #[cfg(feature = "tokenizers")]
    pub fn tokenizer(&self) -> Result<tokenizers::Tokenizer> {
        let mut tokenizer: tokenizers::Tokenizer = read_json(&self.file("tokenizer.json")?)?;
        // A file keeps the settings of its tokenizer's last batch.
        tokenizer.with_padding(None).with_truncation(None).map_err(anyhow::Error::from_boxed)?;
        Ok(tokenizer)
    }
}

#[cfg(feature = "hub")]
fn download(model: &str, file: &str) -> Result<Option<PathBuf>> {
    let (owner, name) = hf_hub::split_id(model);
    match hf_hub::HFClientSync::new()?.model(owner, name).download_file().filename(file).send() {
        Err(hf_hub::HFError::EntryNotFound { .. }) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

#[cfg(not(feature = "hub"))]
fn download(_: &str, _: &str) -> Result<Option<PathBuf>> {
    bail!("that needs a build with `--features hub`")
}

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if is_damaged {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        bail!("{}, line {line}: it is not UTF-8", path.display());
    }
    Ok(text.into_owned())
}

/// What a file of JSON holds.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).with_context(|| format!("cannot read {}", path.display()))
}

/// Refuses each setting that is there with none of its supported values.
pub fn refuse_unsupported(settings: &Value, supported: &[(&str, Vec<Value>)]) -> Result<()> {
    for (key, values) in supported {
        let is_same = |a: &Value, b: &Value| a == b || a.is_number() && a.as_f64() == b.as_f64();
        if let Some(value) = settings.get(key).filter(|value| !values.iter().any(|own| is_same(own, value))) {
            let values: Vec<_> = values.iter().map(Value::to_string).collect();
            bail!("`{key}` is {value}, but only {} is supported", values.join(" or "));
        }
    }
    Ok(())
}

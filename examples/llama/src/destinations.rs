//! Where a run will write. Each place is checked first, so that it costs neither the run nor what is there.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, is_separator};

use anyhow::{Context, Result, ensure};
use common::Published;
use opforge::store::Checkpoint;
use serde_json::json;

use crate::adapter::SETTINGS_FILE;
use crate::model::Blueprint;
use crate::options::Train;
use crate::text;

/// The files that go beside the saved weights.
pub type Companions = BTreeMap<&'static str, Vec<u8>>;

pub fn prepare(options: &Train, blueprint: &Blueprint) -> Result<Companions> {
    let companions = options.save.as_deref().map(|folder| for_result(folder, options, blueprint)).transpose()?;
    options.checkpoint.iter().try_for_each(|path| for_checkpoint(path, options.resume.is_some()))?;
    Ok(companions.unwrap_or_default())
}

fn for_result(folder: &Path, options: &Train, blueprint: &Blueprint) -> Result<Companions> {
    make_writable(folder)?;
    let is_source = fs::canonicalize(&options.source.model).ok() == Some(fs::canonicalize(folder)?);
    ensure!(!is_source, "--save must not be the model's own folder");
    let companions = companions(options, blueprint)?;
    // transformers reads all of these that it finds, whichever run left them.
    let of_model = text::FILES.into_iter().chain(["generation_config.json"]).filter(|_| options.full);
    for name in ["config.json", SETTINGS_FILE, "model.safetensors.index.json"].into_iter().chain(of_model) {
        let is_foreign = !companions.contains_key(name) && folder.join(name).exists();
        ensure!(!is_foreign, "{} holds {name}, which would not go with the result", folder.display());
    }
    Ok(companions)
}

fn for_checkpoint(path: &Path, resumes: bool) -> Result<()> {
    let name = path.display().to_string();
    ensure!(!path.is_dir() && !name.ends_with(is_separator), "--checkpoint must be a file, but {name} is a folder");
    if path.exists() {
        let step = Checkpoint::peek(path).with_context(|| format!("--checkpoint would replace {name}"))?.step();
        ensure!(resumes, "{name} holds step {step} of a run: go on with --resume, or remove it");
    }
    std::path::absolute(path)?.parent().map_or(Ok(()), make_writable)
}

fn make_writable(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    Ok(())
}

fn companions(options: &Train, blueprint: &Blueprint) -> Result<Companions> {
    if let Some(adapter) = &blueprint.adapter {
        return Ok([(SETTINGS_FILE, serde_json::to_vec_pretty(&adapter.settings)?)].into());
    }
    let (model, mut settings) = (Published(options.source.model.clone()), blueprint.config.settings.clone());
    let dtype = json!(options.source.dtype.to_string().replace('f', "float"));
    (settings["dtype"], settings["torch_dtype"]) = (dtype.clone(), dtype);
    settings["tie_word_embeddings"] = blueprint.config.is_tied.into();
    let mut files = Companions::from([("config.json", serde_json::to_vec_pretty(&settings)?)]);
    for name in text::FILES.into_iter().chain(["generation_config.json"]) {
        files.extend(model.find(name)?.map(fs::read).transpose()?.map(|contents| (name, contents)));
    }
    Ok(files)
}

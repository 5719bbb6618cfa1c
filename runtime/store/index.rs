//! Finding the files of a model as Hugging Face's tools write it: in a folder, and perhaps in shards with an index.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::MAX_HEADER_BYTES;
use crate::{Error, ErrorKind, Result, bail, ensure};

/// The file that stands for the model in a folder: an index, or the weights themselves.
pub(super) fn entry_in(folder: &Path) -> Result<PathBuf> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        // Some systems keep a file's attributes in a hidden one with the same ending.
        names.extend(entry?.file_name().into_string().ok().filter(|name| !name.starts_with('.')));
    }
    names.sort_unstable();
    for usual in ["model.safetensors", "model.safetensors.index.json"] {
        if names.iter().any(|name| name == usual) {
            return Ok(folder.join(usual));
        }
    }
    for ending in [".safetensors.index.json", ".safetensors"] {
        match &names.iter().filter(|name| name.ends_with(ending)).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok(folder.join(only)),
            several => bail!(Format, "it has no model.safetensors or index of that, so name one of {several:?}"),
        }
    }
    bail!(Io, "it holds no safetensors file")
}

#[derive(Deserialize)]
pub(super) struct Index {
    /// For each tensor, the shard that has it.
    pub(super) weight_map: BTreeMap<String, PathBuf>,
}

impl Index {
    pub(super) fn read(path: &Path) -> Result<Self> {
        ensure!(path.metadata()?.len() <= MAX_HEADER_BYTES, Format, "an index has at most {MAX_HEADER_BYTES} bytes");
        let bytes = std::fs::read(path)?;
        let index: Self = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
            .map_err(|error| Error::new(ErrorKind::Format, error).context("it is not an index of shards"))?;
        // By name alone, since a hub's cache is made of links that do lead elsewhere.
        for (name, shard) in &index.weight_map {
            let is_inside = shard.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            ensure!(is_inside, Format, "it puts `{name}` in {}, which is outside its folder", shard.display());
        }
        Ok(index)
    }
}

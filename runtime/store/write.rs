//! Writing a file, all or nothing.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Write;
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};

use super::DTYPES;
use crate::nn::Module;
use crate::{Error, ErrorKind, Meta, Result, Tensor, ensure};

/// Writes a model's parameters under their names.
pub fn save(path: impl AsRef<Path>, model: &impl Module) -> Result<()> {
    let tensors = model.params().by_name()?.into_iter().map(|(name, param)| (name, param.tensor())).collect();
    write_all(path.as_ref(), HashMap::new(), &tensors)
}

pub(super) fn write_all(path: &Path, notes: HashMap<String, String>, tensors: &BTreeMap<String, Tensor>) -> Result<()> {
    let contents = tensors.iter().map(|(name, tensor)| (name.clone(), tensor.meta())).collect();
    write(path, notes, contents, |name| Ok(tensors[name].clone()))
}

/// Asks `fetch` for each of the `contents` in turn, and holds only that one.
pub(crate) fn write(
    path: &Path,
    notes: HashMap<String, String>,
    contents: BTreeMap<String, Meta>,
    mut fetch: impl FnMut(&str) -> Result<Tensor>,
) -> Result<()> {
    let mut contents: Vec<_> = contents.into_iter().collect();
    // Widest first, so that every tensor is aligned for readers that map the file.
    contents.sort_by_key(|(_, meta)| std::cmp::Reverse(meta.dtype().size()));
    let written = replace(path, |file| {
        let header = header(notes, &contents)?;
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        for (name, meta) in &contents {
            let tensor = fetch(name)?;
            ensure!(tensor.meta() == *meta, Other, "`{name}` was to be {meta:?}, but is {:?}", tensor.meta());
            tensor.with_bytes(|bytes| file.write_all(bytes))??;
        }
        Ok(())
    });
    written.map_err(|error| error.context(format_args!("cannot write {}", path.display())))
}

fn header(notes: HashMap<String, String>, contents: &[(String, Meta)]) -> Result<Vec<u8>> {
    let (mut entries, mut end) = (Vec::new(), 0);
    for (name, meta) in contents {
        ensure!(name != "__metadata__", Argument, "the format reserves the name `{name}`");
        let (_, dtype) = *DTYPES.iter().find(|(own, _)| *own == meta.dtype()).expect("every dtype can be stored");
        let data_offsets = (end, end + meta.numel() * meta.dtype().size());
        end = data_offsets.1;
        entries.push((name.clone(), TensorInfo { dtype, shape: meta.shape().to_vec(), data_offsets }));
    }
    let invalid = |error: &dyn std::fmt::Display| Error::new(ErrorKind::Format, error);
    let header = Metadata::new((!notes.is_empty()).then_some(notes), entries).map_err(|error| invalid(&error))?;
    let mut header = serde_json::to_value(header).map_err(|error| invalid(&error))?;
    // The same contents then give the same bytes.
    header.sort_all_objects();
    let mut bytes = header.to_string().into_bytes();
    bytes.resize(bytes.len().next_multiple_of(8), b' ');
    Ok(bytes)
}

fn replace(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut draft = tempfile::Builder::new().suffix(".partial").make_in(folder, |path| File::create_new(path))?;
    fill(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map_err(|failure| failure.error)?;
    // This makes the rename durable too. Not every system can open a folder.
    if let Ok(folder) = File::open(folder) {
        folder.sync_all().or_else(|error| match error.kind() {
            std::io::ErrorKind::InvalidInput | std::io::ErrorKind::Unsupported => Ok(()),
            _ => Err(error),
        })?;
    }
    Ok(())
}

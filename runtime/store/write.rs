//! Writing a file, all or nothing.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use safetensors::tensor::{Metadata, TensorInfo};

use super::DTYPES;
use crate::nn::Module;
use crate::{Error, ErrorKind, Meta, Result, Tensor, bail, ensure};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Writes a model's parameters and buffers under their names.
pub fn save(path: impl AsRef<Path>, model: &impl Module) -> Result<()> {
    write_all(path.as_ref(), HashMap::new(), &tensors(model)?)
}

pub(crate) fn tensors(model: &impl Module) -> Result<BTreeMap<String, Tensor>> {
    Ok(model.params_and_buffers().by_name()?.into_iter().map(|(name, param)| (name, param.tensor().detach())).collect())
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

fn header(mut notes: HashMap<String, String>, contents: &[(String, Meta)]) -> Result<Vec<u8>> {
    let (mut entries, mut end) = (Vec::new(), 0);
    for (name, meta) in contents {
        ensure!(name != "__metadata__", Argument, "the format reserves the name `{name}`");
        let (_, dtype) = *DTYPES.iter().find(|(own, _)| *own == meta.dtype()).expect("every dtype can be stored");
        let data_offsets = (end, end + meta.numel() * meta.dtype().size());
        end = data_offsets.1;
        entries.push((name.clone(), TensorInfo { dtype, shape: meta.shape().to_vec(), data_offsets }));
    }
    // Hugging Face's tools refuse a file that does not say whose layouts it has.
    notes.insert("format".into(), "pt".into());
    let invalid = |error: &dyn std::fmt::Display| Error::new(ErrorKind::Format, error);
    let header = Metadata::new(Some(notes), entries).map_err(|error| invalid(&error))?;
    let mut header = serde_json::to_value(header).map_err(|error| invalid(&error))?;
    // The same contents then give the same bytes.
    header.sort_all_objects();
    let mut bytes = header.to_string().into_bytes();
    bytes.resize(bytes.len().next_multiple_of(8), b' ');
    Ok(bytes)
}

/// The file that a path leads to, which need not exist yet.
fn through_links(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        path = path.with_file_name(path.read_link()?);
    }
    bail!(Io, "it leads through more than {MAX_LINKS} symbolic links")
}

/// Gives a draft the owner and mode of the file that it will replace, while it still holds nothing.
fn inherit(draft: &File, earlier: &std::fs::Metadata) -> Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and anyone else only to a group of their own.
        let _ = fchown(draft, Some(earlier.uid()), Some(earlier.gid()))
            .or_else(|_| fchown(draft, None, Some(earlier.gid())));
    }
    // Some file systems have one mode for all files, and refuse any change.
    if draft.metadata()?.permissions() != earlier.permissions() {
        draft.set_permissions(earlier.permissions())?;
    }
    Ok(())
}

fn replace(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let earlier = path.metadata().ok();
    if earlier.as_ref().is_some_and(|earlier| !earlier.is_file()) {
        // A pipe or a device is written to, not replaced.
        return fill(&mut File::create(path)?);
    }
    let path = &through_links(path)?;
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut options = File::options();
    // Whoever opened the draft before it got its mode could go on reading it.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if earlier.is_some() { 0o600 } else { 0o666 });
    options.write(true).create_new(true);
    let mut draft = tempfile::Builder::new().suffix(".partial").make_in(folder, |path| options.open(path))?;
    earlier.iter().try_for_each(|earlier| inherit(draft.as_file(), earlier))?;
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

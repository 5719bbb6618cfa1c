//! Reading a file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use opforge_kernels::memory::Account;
use safetensors::tensor::Metadata;

use super::DTYPES;
use crate::nn::stored::{Fitted, check_fit, mismatch, note_read_from_file};
use crate::nn::{Init, Module};
use crate::param::Source;
use crate::{Error, ErrorKind, Meta, Param, Result, Tensor, bail, ensure};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// An open safetensors file, whose header and length have been checked.
///
/// To load a model with no second copy of it in memory, convert this into an [`Init`] and build the
/// model from that.
#[derive(Debug)]
pub struct Weights {
    path: PathBuf,
    file: Arc<Mutex<File>>,
    header: Metadata,
    data_start: u64,
}

impl Weights {
    /// Reads the header only.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(path).map_err(|error| error.context(format_args!("cannot read {}", path.display())))
    }

    fn parse(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let file_len = file.metadata()?.len();
        ensure!(file_len >= 8, Format, "it is truncated, or not a safetensors file: it has only {file_len} bytes");
        let mut prefix = [0; 8];
        file.read_exact(&mut prefix)?;
        let header_len = u64::from_le_bytes(prefix);
        ensure!(header_len <= MAX_HEADER_BYTES, Format, "it is not a safetensors file");
        let data_start = 8 + header_len;
        ensure!(data_start <= file_len, Format, "it is truncated: the header ends at byte {data_start} of {file_len}");
        let mut header = vec![0; header_len as usize];
        file.read_exact(&mut header)?;
        let header: Metadata = serde_json::from_slice(&header)
            .map_err(|error| Error::new(ErrorKind::Format, error).context("the header is damaged"))?;
        let end = data_start.saturating_add(header.data_len() as u64);
        ensure!(end <= file_len, Format, "it is truncated: it has {file_len} bytes of {end}");
        ensure!(end == file_len, Format, "it has {} bytes after its last tensor", file_len - end);
        Ok(Self { path: path.to_owned(), file: Arc::new(Mutex::new(file)), header, data_start })
    }

    /// The names of its tensors, in the order in which they are stored.
    pub fn names(&self) -> Vec<String> {
        self.header.offset_keys()
    }

    /// Whether it has a tensor of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.header.info(name).is_some()
    }

    /// One entry of the header's free-form metadata.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.notes().find_map(|(other, value)| (other == key).then_some(value))
    }

    /// Reads one tensor, which counts as [state](crate::memory::Ledger::state_bytes).
    pub fn read(&self, name: &str) -> Result<Tensor> {
        self.reader(name)?().map_err(|error| self.about(name, error))
    }

    fn reader(&self, name: &str) -> Result<Source> {
        let ((meta, start), file) = (self.locate(name)?, self.file.clone());
        Ok(Arc::new(move || {
            note_read_from_file();
            Tensor::from_bytes(&meta, Account::State, |bytes| {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(start))?;
                Ok(file.read_exact(bytes)?)
            })
        }))
    }

    /// Sets every parameter of a model to the tensor of its name, converting between float dtypes. The old values are
    /// held until all the new ones have been read.
    ///
    /// # Errors
    /// If a tensor is missing, has another shape, or belongs to no parameter. The model is then as it was.
    pub fn load_into(&self, model: &impl Module) -> Result<()> {
        let params = model.params().by_name()?;
        self.refuse_strays(|name| params.contains_key(name))?;
        self.load_part_into(model)
    }

    /// As [`Weights::load_into`], but the file may hold other tensors too.
    pub fn load_part_into(&self, model: &impl Module) -> Result<()> {
        let params = model.params().by_name()?;
        // Every mismatch shows in the header, before any time is spent on reading.
        for (name, param) in &params {
            check_fit(&self.locate(name)?.0, &param.meta()).map_err(|error| self.about(name, error))?;
        }
        let read = |(name, param): (String, Param)| {
            let fitted = Fitted::read(self.reader(&name)?, &param.meta());
            Ok((fitted.map_err(|error| self.about(&name, error))?, param))
        };
        let staged = params.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        staged.into_iter().try_for_each(|(value, param)| value.set(&param))
    }

    /// Reads a tensor that must have just this shape and dtype.
    pub(super) fn read_exactly(&self, name: &str, wanted: &Meta) -> Result<Tensor> {
        let (stored, _) = self.locate(name)?;
        if stored == *wanted { self.read(name) } else { Err(self.about(name, mismatch(&stored, wanted))) }
    }

    pub(super) fn refuse_strays(&self, belongs: impl Fn(&str) -> bool) -> Result<()> {
        let stray = self.names().into_iter().find(|name| !belongs(name));
        stray.map_or(Ok(()), |name| {
            Err(self.about(&name, Error::new(ErrorKind::Format, "the model has no place for it")))
        })
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.header.metadata().iter().flatten().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(super) fn path(&self) -> std::path::Display<'_> {
        self.path.display()
    }

    fn locate(&self, name: &str) -> Result<(Meta, u64)> {
        let Some(info) = self.header.info(name) else { bail!(Format, "{} has no tensor `{name}`", self.path()) };
        let Some(&(dtype, _)) = DTYPES.iter().find(|(_, stored)| *stored == info.dtype) else {
            bail!(Format, "`{name}` in {}: the dtype {:?} is not supported", self.path(), info.dtype)
        };
        Ok((Meta::new(&info.shape, dtype), self.data_start + info.data_offsets.0 as u64))
    }

    fn about(&self, name: &str, error: Error) -> Error {
        error.context(format_args!("`{name}` in {}", self.path()))
    }
}

/// Builds a model straight from a file, which may hold other tensors too.
impl From<Weights> for Init {
    fn from(weights: Weights) -> Self {
        Self::from_fn(move |name| weights.read(name))
    }
}

//! Reading one safetensors file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use opforge_kernels::memory::Account;
use safetensors::tensor::{Metadata, TensorInfo};

use super::{DTYPES, MAX_HEADER_BYTES, float8};
use crate::{DType, Error, ErrorKind, Meta, Result, Tensor, bail, ensure};

/// An open file, whose header and length have been checked.
#[derive(Debug)]
pub(super) struct Shard {
    pub(super) path: PathBuf,
    pub(super) header: Metadata,
    file: Mutex<File>,
    data_start: u64,
}

impl Shard {
    pub(super) fn open(path: &Path) -> Result<Self> {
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
        Ok(Self { path: path.to_owned(), file: Mutex::new(file), header, data_start })
    }

    pub(super) fn read(&self, info: &TensorInfo) -> Result<Tensor> {
        Tensor::from_bytes(&meta_of(info)?, Account::State, |bytes| {
            let (start, end) = info.data_offsets;
            let room = bytes.len() - (end - start);
            let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
            file.seek(SeekFrom::Start(self.data_start + start as u64))?;
            file.read_exact(&mut bytes[room..])?;
            if let Some(values) = float8::values(info.dtype) {
                float8::widen(bytes, &values);
            }
            Ok(())
        })
    }
}

/// What a stored tensor is read as.
pub(super) fn meta_of(info: &TensorInfo) -> Result<Meta> {
    let own = DTYPES.iter().find_map(|&(own, stored)| (stored == info.dtype).then_some(own));
    let Some(dtype) = own.or_else(|| float8::values(info.dtype).map(|_| DType::BF16)) else {
        bail!(Format, "the dtype {:?} is not supported", info.dtype)
    };
    Ok(Meta::new(&info.shape, dtype))
}

//! Weights and checkpoints, as safetensors files.
//!
//! A file is written beside its destination, flushed to disk and renamed, so a crash leaves the earlier one whole.
//! Tensors stream to and from it one at a time. A load changes all of a model or, on any error, none of it.
//!
//! ```
//! use opforge::nn::{Init, Linear};
//! use opforge::store::{self, Weights};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.safetensors");
//!
//! store::save(&path, &Linear::new(&Init::new(7), 3, 2)?)?;
//! let same = Linear::new(&Weights::open(&path)?.into(), 3, 2)?;
//! # Ok::<(), opforge::Error>(())
//! ```

pub(crate) mod checkpoint;
mod float8;
mod index;
mod shard;
mod weights;
pub(crate) mod write;

pub use checkpoint::Checkpoint;
pub use weights::Weights;
pub use write::save;

use safetensors::Dtype;

use crate::DType;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

const DTYPES: [(DType, Dtype); 9] = [
    (DType::F64, Dtype::F64),
    (DType::F32, Dtype::F32),
    (DType::BF16, Dtype::BF16),
    (DType::F16, Dtype::F16),
    (DType::I64, Dtype::I64),
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::I8, Dtype::I8),
    (DType::I32, Dtype::I32),
];

const _: () = assert!(cfg!(target_endian = "little"), "elements are stored as they lie in memory");

//! What ranks send each other, and its form as bytes.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use opforge_kernels::memory::{Account, is_limited};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::memory::Ledger;
use crate::{DType, Device, Error, ErrorKind, Meta, Result, Tensor, ensure};

/// Its last byte is the version of the format.
const MAGIC: &[u8; 8] = b"opforge\x02";

/// What a receiver asks for. Messages from one rank on one topic arrive in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Topic {
    /// Activations, or anything else that the ranks number among themselves.
    Numbered([usize; 3]),
    /// A part of what some ranks do together.
    Meeting,
    /// A parameter, or a part of a checkpoint.
    State,
    /// The slice of a bucket that the receiver is to add up.
    Terms,
    /// The slice of a bucket that the sender has added up.
    Sums,
    /// What a collective has given this rank.
    Collective,
    /// Why the sender has failed.
    Failure,
    /// Asks for a [`Topic::Waiting`], which only a rank that is waiting can give.
    RollCall,
    /// The ranks for which the sender waits.
    Waiting,
}

impl Topic {
    /// What the copies of its tensors count as.
    fn account(self) -> Account {
        if matches!(self, Self::Numbered(_)) { Account::Activations } else { Account::State }
    }
}

pub(crate) type Tensors = Vec<Option<Tensor>>;

pub(crate) struct Message {
    pub(crate) topic: Topic,
    pub(crate) note: Value,
    cargo: Cargo,
}

enum Cargo {
    /// The sender's own buffers, and for each whether its charge travels with it.
    Shared(Tensors, Vec<bool>),
    /// The elements are in `frame`, from `start` on.
    Encoded { metas: Vec<Option<Meta>>, frame: Vec<u8>, start: usize },
}

/// A shape and a dtype, in a form that can be sent.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub(crate) struct Description(String, Vec<usize>);

impl Description {
    pub(crate) fn of(meta: &Meta) -> Self {
        Self(meta.dtype().name().to_owned(), meta.shape().to_vec())
    }

    pub(crate) fn meta(&self) -> Result<Meta> {
        let dtype = self.0.parse::<DType>().map_err(malformed)?;
        Ok(Meta::new(&self.1, dtype))
    }
}

type Header = (Topic, Value, Vec<Option<Description>>);

impl Message {
    /// For a rank in this process, with no copy. A buffer that the sender has let go of counts in `transit` from now.
    pub(crate) fn shared(topic: Topic, note: Value, tensors: Tensors, transit: &Ledger) -> Result<Self> {
        let own_handle = |tensor: Tensor| Tensor::from_parts(tensor.buffer().clone(), tensor.view().clone(), None);
        let mut tensors: Tensors = tensors.into_iter().map(|tensor| tensor.map(own_handle)).collect();
        let mut moved = vec![false; tensors.len()];
        for (index, moved) in moved.iter_mut().enumerate() {
            let Some(tensor) = tensors[index].clone() else { continue };
            if tensor.buffer().account() != Some(Account::Activations) {
                continue;
            }
            let handles = tensors.iter().flatten().filter(|other| other.shares_buffer_with(&tensor)).count();
            if Arc::strong_count(tensor.buffer()) == handles {
                tensor.buffer().recharge_to(&transit.0);
            } else if is_limited() {
                // A budget could not evict a buffer that another rank reads.
                let copy = tensor.copied(tensor.dtype(), Account::Activations)?;
                tensors[index].insert(copy).buffer().recharge_to(&transit.0);
            } else {
                continue;
            }
            *moved = true;
        }
        Ok(Self { topic, note, cargo: Cargo::Shared(tensors, moved) })
    }

    /// For a rank in another process: the magic, the header's length, the header as JSON, and the elements.
    pub(crate) fn encode(topic: Topic, note: Value, tensors: &[Option<Tensor>]) -> Result<Vec<u8>> {
        let descriptions = tensors.iter().map(|tensor| tensor.as_ref().map(|tensor| Description::of(&tensor.meta())));
        let header = serde_json::to_vec::<Header>(&(topic, note, descriptions.collect())).map_err(malformed)?;
        let mut frame = [MAGIC, &(header.len() as u64).to_le_bytes()[..], &header].concat();
        let len = byte_len(tensors.iter().flatten().map(Tensor::meta));
        frame.try_reserve_exact(len).map_err(|error| Error::new(ErrorKind::Memory, error))?;
        for tensor in tensors.iter().flatten() {
            tensor.moved_as(Device::Cpu, topic.account())?.with_bytes(|bytes| frame.extend_from_slice(bytes))?;
        }
        Ok(frame)
    }

    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    pub(crate) fn decode(frame: Vec<u8>) -> Result<Self> {
        let rest = frame.strip_prefix(MAGIC).ok_or_else(|| malformed("it is from another program or release"))?;
        let parts = rest
            .split_first_chunk()
            .and_then(|(len, rest)| rest.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?));
        let (header, elements) = parts.ok_or_else(|| malformed("its header is cut short"))?;
        let (topic, note, descriptions) = serde_json::from_slice::<Header>(header).map_err(malformed)?;
        let metas = descriptions.iter().map(|it| it.as_ref().map(Description::meta).transpose());
        let metas = metas.collect::<Result<Vec<_>>>()?;
        let (expected, found) = (byte_len(metas.iter().flatten().cloned()), elements.len());
        ensure!(expected == found, Pipeline, "malformed message: its shapes need {expected} bytes, but it has {found}");
        Ok(Self { topic, note, cargo: Cargo::Encoded { metas, start: frame.len() - found, frame } })
    }

    /// Its note and its tensors, which are on this thread's device and count in its ledger and budget.
    pub(crate) fn open<T: serde::de::DeserializeOwned>(self) -> Result<(T, Tensors)> {
        let account = self.topic.account();
        let tensors = match self.cargo {
            Cargo::Shared(tensors, moved) => {
                let arrivals =
                    tensors.iter().zip(moved).filter_map(|(tensor, moved)| tensor.as_ref().filter(|_| moved));
                arrivals.into_iter().try_for_each(|tensor| tensor.buffer().recharge_here())?;
                let here = |tensor: Tensor| tensor.moved_as(Device::current(), account);
                tensors.into_iter().map(|tensor| tensor.map(here).transpose()).collect::<Result<_>>()?
            }
            Cargo::Encoded { metas, frame, start } => {
                let mut elements = &frame[start..];
                let mut read =
                    |meta| Tensor::from_bytes(&meta, account, |to| Ok(std::io::Read::read_exact(&mut elements, to)?));
                metas.into_iter().map(|meta| meta.map(&mut read).transpose()).collect::<Result<_>>()?
            }
        };
        Ok((serde_json::from_value(self.note).map_err(malformed)?, tensors))
    }

    /// As [`Message::open`], for one tensor and no note.
    pub(crate) fn into_tensor(self) -> Result<Tensor> {
        self.open::<()>()?.1.pop().flatten().ok_or_else(|| malformed("it lacks its tensor"))
    }
}

fn byte_len(metas: impl Iterator<Item = Meta>) -> usize {
    metas.map(|meta| meta.numel().saturating_mul(meta.dtype().size())).fold(0, usize::saturating_add)
}

pub(crate) fn malformed(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Pipeline, why).context("malformed message")
}

/// Equal for equal values on every rank that runs the same build.
pub(crate) fn fingerprint(value: &(impl Hash + ?Sized)) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A float that survives JSON exactly, even if it is infinite or NaN.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
pub(crate) struct Exact(pub(crate) f64);

impl From<u64> for Exact {
    fn from(bits: u64) -> Self {
        Self(f64::from_bits(bits))
    }
}

impl From<Exact> for u64 {
    fn from(value: Exact) -> Self {
        value.0.to_bits()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame() -> Vec<u8> {
        let numbers = Tensor::arange(0, 6).unwrap().reshape([2, 3]).unwrap().transpose(0, 1).unwrap();
        let tensors = [Some(numbers.gt(2).unwrap()), None, Some(numbers)];
        Message::encode(Topic::Numbered([0, 1, 2]), 7.into(), &tensors).unwrap()
    }

    fn read(frame: Vec<u8>) -> Result<(u8, Tensors)> {
        Message::decode(frame)?.open()
    }

    #[test]
    fn a_frame_carries_shapes_dtypes_and_absences() {
        let (7, tensors) = read(frame()).unwrap() else { panic!("the note has changed") };
        let [Some(mask), None, Some(numbers)] = &tensors[..] else { panic!("{tensors:?}") };
        assert_eq!(mask.to_vec::<bool>().unwrap(), [false, true, false, true, false, true]);
        assert_eq!((numbers.shape(), numbers.to_vec::<i64>().unwrap()), (&[3, 2][..], vec![0, 3, 1, 4, 2, 5]));
    }

    #[test]
    fn a_damaged_frame_is_an_error() {
        let whole = frame();
        let elements_start = whole.len() - 6 * 9;
        for at in 0..whole.len() {
            assert!(read(whole[..at].to_vec()).unwrap_err().to_string().starts_with("malformed message"));
            let mut damaged = whole.clone();
            damaged[at] ^= 0x80;
            // Any bits make an integer.
            assert_eq!(read(damaged).is_err(), at < elements_start + 6, "byte {at}");
        }
    }
}

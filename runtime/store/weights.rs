//! Reading a model's tensors by name.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use safetensors::tensor::TensorInfo;

use super::index::{Index, entry_in};
use super::shard::{Shard, meta_of};
use crate::nn::stored::{Fitted, check_fit, mismatch, note_read_from_file};
use crate::nn::{Init, Module, Params};
use crate::param::Source;
use crate::{Error, ErrorKind, Meta, Param, Result, Tensor, bail, ensure};

/// An open safetensors file, or the shards of one model, whose headers and lengths have been checked.
///
/// To load a model with no second copy of it in memory, convert this into an [`Init`] and build the
/// model from that.
#[derive(Debug)]
pub struct Weights {
    path: PathBuf,
    shards: Vec<Arc<Shard>>,
    /// For each tensor, the number of its shard.
    places: HashMap<String, usize>,
    /// Groups of names for one tensor.
    ties: Vec<Vec<String>>,
}

impl Weights {
    /// Reads the headers only. The path is that of a file, of the `*index.json` of some shards, or of a folder with
    /// either: `model.safetensors`, its index, or the only one there.
    ///
    /// # Errors
    /// Also if a shard is missing, lacks a tensor that the index puts there, or lies outside the index's folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let given = path.as_ref();
        let unreadable = |path: &Path, error: Error| error.context(format_args!("cannot read {}", path.display()));
        let path =
            if given.is_dir() { entry_in(given).map_err(|error| unreadable(given, error))? } else { given.into() };
        let mut weights = Self { path, shards: Vec::new(), places: HashMap::new(), ties: Vec::new() };
        if weights.path.to_string_lossy().ends_with("index.json") {
            weights.add_indexed().map_err(|error| unreadable(&weights.path, error))?;
        } else {
            weights.add(Shard::open(&weights.path)?);
        }
        Ok(weights)
    }

    fn add(&mut self, shard: Shard) {
        for name in shard.header.offset_keys() {
            self.places.entry(name).or_insert(self.shards.len());
        }
        self.shards.push(Arc::new(shard));
    }

    fn add_indexed(&mut self) -> Result<()> {
        let Index { weight_map } = Index::read(&self.path)?;
        for file in weight_map.values().collect::<BTreeSet<_>>() {
            let shard = Shard::open(&self.path.with_file_name(file))?;
            for (name, _) in weight_map.iter().filter(|(_, own)| *own == file) {
                ensure!(
                    shard.header.info(name).is_some(),
                    Format,
                    "it puts `{name}` in {}, which lacks it",
                    file.display()
                );
                self.places.insert(name.clone(), self.shards.len());
            }
            self.add(shard);
        }
        Ok(())
    }

    /// Says that these names are one tensor, so that each reads whichever of them is stored.
    ///
    /// That is for an [`Init`], which asks for one name at a time. [`Weights::load_into`] sees a model's ties itself,
    /// and so does any read where the file's metadata maps a dropped name to the one that was kept.
    #[must_use]
    pub fn tie(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.ties.push(names.into_iter().map(Into::into).collect());
        self
    }

    /// The names of its tensors, in the order in which they are stored.
    pub fn names(&self) -> Vec<String> {
        let own = |(number, shard): (usize, &Arc<Shard>)| {
            shard.header.offset_keys().into_iter().filter(move |name| self.places[name] == number)
        };
        self.shards.iter().enumerate().flat_map(own).collect()
    }

    /// Whether it stores a tensor under this name.
    pub fn contains(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    /// One entry of the header's free-form metadata.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.notes().find_map(|(other, value)| (other == key).then_some(value))
    }

    /// Reads one tensor, which counts as [state](crate::memory::Ledger::state_bytes). An 8-bit float becomes a bf16.
    pub fn read(&self, name: &str) -> Result<Tensor> {
        self.reader(name)?().map_err(|error| self.about(name, error))
    }

    fn reader(&self, name: &str) -> Result<Source> {
        let (shard, info) = self.locate(name).map(|(shard, info)| (shard.clone(), info.clone()))?;
        Ok(Arc::new(move || {
            note_read_from_file();
            shard.read(&info)
        }))
    }

    /// Sets every parameter and buffer of a model to the tensor of its name, converting between float dtypes. A tied
    /// one may be stored under any of its names. The old values are held until all the new ones have been read.
    ///
    /// # Errors
    /// If a tensor is missing, has another shape, belongs to no parameter, or differs from one that it is tied to. The
    /// model is then as it was.
    pub fn load_into(&self, model: &impl Module) -> Result<()> {
        let (params, mut used) = (model.params_and_buffers(), HashSet::new());
        for (name, param) in params.iter() {
            let stored = self.stored_names(&params, name, param);
            stored.iter().skip(1).try_for_each(|copy| self.check_same(stored[0], copy))?;
            used.extend(stored);
        }
        self.refuse_strays(|name| used.contains(name))?;
        self.load_part_into(model)
    }

    /// As [`Weights::load_into`], but the file may hold other tensors too.
    pub fn load_part_into(&self, model: &impl Module) -> Result<()> {
        let (params, mut sources) = (model.params_and_buffers(), Vec::new());
        // Every mismatch shows in the header, before any time is spent on reading.
        for (name, param) in params.clone().by_name()? {
            let name = self.stored_names(&params, &name, &param).first().map_or(name, |&stored| stored.to_owned());
            check_fit(&self.meta(&name)?, &param.meta()).map_err(|error| self.about(&name, error))?;
            sources.push((name, param));
        }
        let read = |(name, param): (String, Param)| {
            let fitted = Fitted::read(self.reader(&name)?, &param.meta());
            Ok((fitted.map_err(|error| self.about(&name, error))?, param))
        };
        let staged = sources.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        staged.into_iter().try_for_each(|(value, param)| value.set(&param))
    }

    /// The tensors that stand for a parameter, by any of its names.
    fn stored_names(&self, params: &Params, name: &str, param: &Param) -> Vec<&str> {
        let mut names = Vec::new();
        for stored in
            params.aliases_of(param).fold(self.stand_ins(name), |all, alias| [all, self.stand_ins(alias)].concat())
        {
            names.extend((!names.contains(&stored)).then_some(stored));
        }
        names
    }

    /// The tensors that stand for a name, its own first.
    fn stand_ins(&self, name: &str) -> Vec<&str> {
        let tied = self.ties.iter().filter(|tie| tie.iter().any(|own| own == name)).flatten().map(String::as_str);
        let names = [name].into_iter().chain(tied).chain(self.metadata(name));
        names.filter_map(|name| Some(self.places.get_key_value(name)?.0.as_str())).collect()
    }

    fn check_same(&self, name: &str, copy: &str) -> Result<()> {
        let (own, other) = (self.read(name)?, self.read(copy)?);
        let is_same = own.meta() == other.meta() && own.with_bytes(|own| other.with_bytes(|other| own == other))??;
        ensure!(is_same, Format, "`{name}` and `{copy}` are tied in the model, but differ in {}", self.path());
        Ok(())
    }

    /// Reads a tensor that must have just this shape and dtype.
    pub(super) fn read_exactly(&self, name: &str, wanted: &Meta) -> Result<Tensor> {
        let stored = self.meta(name)?;
        if stored == *wanted { self.read(name) } else { Err(self.about(name, mismatch(&stored, wanted))) }
    }

    pub(super) fn refuse_strays(&self, belongs: impl Fn(&str) -> bool) -> Result<()> {
        let stray = self.names().into_iter().find(|name| !belongs(name));
        stray.map_or(Ok(()), |name| {
            Err(self.about(&name, Error::new(ErrorKind::Format, "the model has no place for it")))
        })
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = (&str, &str)> {
        let notes = self.shards.iter().filter_map(|shard| shard.header.metadata().as_ref()).flatten();
        notes.map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(super) fn path(&self) -> std::path::Display<'_> {
        self.path.display()
    }

    fn meta(&self, name: &str) -> Result<Meta> {
        meta_of(self.locate(name)?.1).map_err(|error| self.about(name, error))
    }

    fn locate(&self, name: &str) -> Result<(&Arc<Shard>, &TensorInfo)> {
        let Some(&stored) = self.stand_ins(name).first() else {
            bail!(Format, "{} has no tensor `{name}`", self.path())
        };
        let shard = &self.shards[self.places[stored]];
        Ok((shard, shard.header.info(stored).expect("a tensor's place is a shard that has it")))
    }

    fn about(&self, name: &str, error: Error) -> Error {
        let path = self.locate(name).map_or(&self.path, |(shard, _)| &shard.path);
        error.context(format_args!("`{name}` in {}", path.display()))
    }
}

/// Builds a model straight from a file, which may hold other tensors too.
impl From<Weights> for Init {
    fn from(weights: Weights) -> Self {
        Self::from_fn(move |name| weights.read(name))
    }
}

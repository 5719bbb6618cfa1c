//! All that it takes to continue a run.
//!
//! A checkpoint is one safetensors file in which everything is keyed by parameter name, so it does not record how the
//! model was split into stages.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::Weights;
use super::write::{self, write_all};
use crate::nn::Module;
use crate::optim::Optimizer;
use crate::random::Stream;
use crate::{Error, ErrorKind, Result, Tensor, bail, ensure};

const VERSION: &str = "1";
const VERSION_KEY: &str = "opforge.checkpoint";
const STEP_KEY: &str = "opforge.step";
const RANDOM_KEY: &str = "opforge.random";
const USER_PREFIX: &str = "user.";
const OPTIMIZER_PREFIX: &str = "optimizer/";

/// The step and the metadata that are saved with weights, optimizer state and the random stream.
///
/// The optimizer's settings, the learning rate among them, are the program's own and are not stored.
///
/// ```
/// # use opforge::{nn::{Init, Linear}, optim::{AdamW, Optimizer}, store::Checkpoint};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("run.safetensors");
/// # let model = Linear::new(&Init::new(0), 3, 1)?;
/// # let mut optimizer = Optimizer::new(&model, AdamW::new(1e-3))?;
/// Checkpoint::new(500).with("epoch", 2).save(&path, &model, &optimizer)?;
///
/// let resumed = Checkpoint::load(&path, &model, &mut optimizer)?;
/// assert_eq!((resumed.step(), resumed.metadata("epoch")), (500, Some("2")));
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    step: u64,
    metadata: BTreeMap<String, String>,
}

impl Checkpoint {
    /// For a run that has taken this many steps.
    pub fn new(step: u64) -> Self {
        Self { step, metadata: BTreeMap::new() }
    }

    /// Adds an entry of the user's own.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.metadata.insert(key.into(), value.to_string());
        self
    }

    /// The number of steps taken.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// An entry made by [`Checkpoint::with`].
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }

    /// Writes it, with the model, the optimizer's state and the thread's random stream.
    pub fn save(&self, path: impl AsRef<Path>, model: &impl Module, optimizer: &Optimizer) -> Result<()> {
        optimizer.ensure_whole("Rank::save")?;
        write_all(path.as_ref(), self.notes(), &tensors(model, optimizer)?)
    }

    /// Restores the model, the optimizer's state and the thread's random stream, or on any error none of them.
    pub fn load(path: impl AsRef<Path>, model: &impl Module, optimizer: &mut Optimizer) -> Result<Self> {
        let names = model.params_and_buffers().names().map(str::to_owned).collect();
        Self::load_if(path.as_ref(), model, optimizer, &names, |_| Ok(()))
    }

    /// Reads the step and the metadata alone, from which a program can tell what model to build.
    pub fn peek(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::parse(&Weights::open(path)?)?.0)
    }

    /// Loads a part of the model whose parameters are `names`, and calls `confirm` before it changes anything.
    pub(crate) fn load_if(
        path: &Path,
        part: &impl Module,
        optimizer: &mut Optimizer,
        names: &HashSet<String>,
        confirm: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<Self> {
        let file = Weights::open(path)?;
        let (checkpoint, stream) = Self::parse(&file)?;
        file.refuse_strays(|name| names.contains(name) || name.starts_with(OPTIMIZER_PREFIX))?;
        let mut values = Vec::new();
        for (name, param) in part.params_and_buffers().by_name()? {
            values.push((file.read_exactly(&name, &param.meta())?, param));
        }
        let key = |name: &str| format!("{OPTIMIZER_PREFIX}{name}");
        let states =
            optimizer.import(|name| file.contains(&key(name)), |name, meta| file.read_exactly(&key(name), meta))?;
        confirm(&checkpoint)?;
        values.into_iter().try_for_each(|(value, param)| param.set(value))?;
        optimizer.install(states);
        stream.install();
        Ok(checkpoint)
    }

    /// What goes into the file's header.
    pub(crate) fn notes(&self) -> HashMap<String, String> {
        let random = serde_json::json!(Stream::current().to_words()).to_string();
        let own = [(VERSION_KEY, VERSION.to_owned()), (STEP_KEY, self.step.to_string()), (RANDOM_KEY, random)];
        let users = self.metadata.iter().map(|(key, value)| (format!("{USER_PREFIX}{key}"), value.clone()));
        own.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(users).collect()
    }

    fn parse(file: &Weights) -> Result<(Self, Stream)> {
        let path = file.path();
        let Some(version) = file.metadata(VERSION_KEY) else { bail!(Format, "{path} holds weights, not a checkpoint") };
        ensure!(version == VERSION, Format, "{path} has checkpoint format {version}, but this release reads {VERSION}");
        let damaged = |key| Error::new(ErrorKind::Format, format_args!("`{key}` in {path} is missing or damaged"));
        let step = file.metadata(STEP_KEY).and_then(|text| text.parse().ok()).ok_or_else(|| damaged(STEP_KEY))?;
        let words = file.metadata(RANDOM_KEY).and_then(|text| serde_json::from_str(text).ok());
        let users = file.notes().filter_map(|(key, value)| Some((key.strip_prefix(USER_PREFIX)?.into(), value.into())));
        Ok((Self { step, metadata: users.collect() }, Stream::from_words(words.ok_or_else(|| damaged(RANDOM_KEY))?)))
    }
}

/// The weights and the optimizer's state, under their names in the file.
pub(crate) fn tensors(model: &impl Module, optimizer: &Optimizer) -> Result<BTreeMap<String, Tensor>> {
    let mut tensors = write::tensors(model)?;
    if let Some(name) = tensors.keys().find(|name| name.starts_with(OPTIMIZER_PREFIX)) {
        bail!(Argument, "a checkpoint reserves the name `{name}`");
    }
    tensors.extend(optimizer.export()?.into_iter().map(|(name, tensor)| (format!("{OPTIMIZER_PREFIX}{name}"), tensor)));
    Ok(tensors)
}

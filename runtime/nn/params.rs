//! A list of named parameters.

use std::collections::{BTreeMap, HashSet};

use super::{Module, Visitor};
use crate::{Param, Result, ensure};

/// Distinct parameters with their names, in the order of the model's fields. It is itself a [`Module`].
#[derive(Clone, Debug, Default)]
pub struct Params {
    distinct: Vec<(String, Param)>,
    /// The further names of those that are tied.
    aliases: Vec<(String, Param)>,
}

impl Params {
    /// Each name with its parameter.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Param)> {
        self.distinct.iter().map(|(name, param)| (name.as_str(), param))
    }

    /// The names alone.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.iter().map(|(name, _)| name)
    }

    /// The parameter with this name.
    pub fn get(&self, name: &str) -> Option<&Param> {
        self.iter().find_map(|(other, param)| (other == name).then_some(param))
    }

    /// Those that `keep` accepts.
    #[must_use]
    pub fn filter(&self, mut keep: impl FnMut(&str, &Param) -> bool) -> Self {
        let distinct: Vec<_> = self.distinct.iter().filter(|(name, param)| keep(name, param)).cloned().collect();
        let aliases = self.aliases.iter().filter(|(_, tied)| distinct.iter().any(|(_, param)| param == tied));
        Self { aliases: aliases.cloned().collect(), distinct }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.distinct.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.distinct.is_empty()
    }

    /// The number of elements in all of them.
    pub fn numel(&self) -> usize {
        self.iter().map(|(_, param)| param.meta().numel()).sum()
    }

    /// Freezes or thaws every float among them that is not a buffer.
    pub fn set_trainable(&self, trainable: bool) -> Result<()> {
        let can_train = |param: &Param| param.dtype().is_float() && !param.is_buffer();
        self.iter().try_for_each(|(_, param)| param.set_trainable(trainable && can_train(param)))
    }

    /// Drops their gradients.
    pub fn zero_grad(&self) {
        self.iter().for_each(|(_, param)| param.zero_grad());
    }

    /// The names that a parameter has besides its first.
    pub(crate) fn aliases_of<'a>(&'a self, param: &'a Param) -> impl Iterator<Item = &'a str> {
        self.aliases.iter().filter(move |(_, tied)| tied == param).map(|(name, _)| name.as_str())
    }

    /// For whatever is keyed by name, where two parameters of one name would be mixed up.
    pub(crate) fn by_name(self) -> Result<BTreeMap<String, Param>> {
        let mut map = BTreeMap::new();
        for (name, param) in self.distinct {
            ensure!(!map.contains_key(&name), Argument, "two different parameters are named `{name}`");
            map.insert(name, param);
        }
        Ok(map)
    }
}

/// A parameter that comes again keeps its first name.
impl<S: Into<String>> FromIterator<(S, Param)> for Params {
    fn from_iter<I: IntoIterator<Item = (S, Param)>>(named: I) -> Self {
        let mut seen = HashSet::new();
        let named = named.into_iter().map(|(name, param)| (name.into(), param));
        let (distinct, aliases) = named.partition(|(_, param)| seen.insert(std::sync::Arc::as_ptr(param.leaf())));
        Self { distinct, aliases }
    }
}

impl Module for Params {
    fn visit(&self, visitor: &mut Visitor) {
        self.distinct.iter().chain(&self.aliases).for_each(|(name, param)| visitor.field(name, param));
    }
}

//! Which rank holds which parameter.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::mailbox::Mailbox;
use super::message::{Description, fingerprint};
use crate::{Param, Result, ensure};

/// The ranks that hold each name, in order. Only a tied weight has more than one.
pub(super) type Holders = BTreeMap<String, Vec<usize>>;

/// The names that may be on several ranks.
pub(super) struct Ties {
    names: BTreeSet<String>,
    /// Whether their values have been compared, which is too slow to do at every step.
    compared: bool,
}

/// What the copies of a tied weight must have in common.
#[derive(PartialEq, Serialize, Deserialize)]
struct Traits {
    description: Description,
    is_trainable: bool,
    values: Option<u64>,
}

impl Ties {
    pub(super) fn new(names: BTreeSet<String>) -> Self {
        Self { names, compared: false }
    }

    /// Meets the other ranks for a `purpose`, and checks that their parameters make up one model.
    pub(super) fn census(
        &mut self,
        mailbox: &mut Mailbox,
        purpose: &str,
        params: &BTreeMap<String, Param>,
    ) -> Result<Holders> {
        let compare = !std::mem::replace(&mut self.compared, true) && mailbox.board.ranks() > 1;
        let mut own = Vec::new();
        for (name, param) in params {
            let traits = self.names.contains(name).then(|| Traits::of(param, compare));
            own.push((name.clone(), traits.transpose()?, param.unrounded().is_some()));
        }
        let (mut holders, mut expected) = (Holders::new(), BTreeMap::new());
        for (rank, listed) in mailbox.meet(purpose, own)?.into_iter().enumerate() {
            for (name, traits, has_unrounded) in listed {
                // The copies of a tied half must start their master weights from the same bits.
                if let Some(param) = params.get(&name).filter(|_| !has_unrounded) {
                    param.set_unrounded(None);
                }
                let ranks = holders.entry(name.clone()).or_default();
                if let Some(first) = ranks.first() {
                    let both = format!("ranks {first} and {rank} both have a parameter `{name}`");
                    ensure!(
                        traits.is_some(),
                        Argument,
                        "{both}; name them apart, or declare them one with `Pipeline::tie`"
                    );
                    let same = expected.get(&name) == Some(&traits);
                    ensure!(same, Argument, "{both}, which is tied but differs in shape, dtype, value or being frozen");
                }
                ranks.push(rank);
                expected.insert(name, traits);
            }
        }
        for name in &self.names {
            ensure!(holders.contains_key(name), Argument, "`{name}` is tied, but no rank has a parameter of that name");
        }
        Ok(holders)
    }
}

impl Traits {
    fn of(param: &Param, with_values: bool) -> Result<Self> {
        let values = with_values.then(|| param.tensor().with_bytes(fingerprint)).transpose()?;
        Ok(Self { description: Description::of(&param.meta()), is_trainable: param.is_trainable(), values })
    }
}

//! Which rank holds which parameter.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::place::Place;
use crate::nn::Params;
use crate::world::Mailbox;
use crate::world::message::{Description, fingerprint};
use crate::{Error, ErrorKind, Param, Result, bail, ensure};

/// The ranks of a replica that hold each name, in order. Only a tied weight has more than one.
pub(super) type Holders = BTreeMap<String, Vec<usize>>;

/// Checks that the ranks' parameters make up one model.
pub(super) struct Census {
    /// The names that may be on several ranks of a replica.
    tied: BTreeSet<String>,
    /// Those whose values have been compared, which is too slow to do at every step.
    compared: BTreeSet<String>,
}

/// What the copies of a parameter must have in common, whether they are tied or replicas.
#[derive(PartialEq, Hash, Serialize, Deserialize)]
struct Traits {
    description: Description,
    is_trainable: bool,
    values: Option<u64>,
}

/// The fingerprints of some parameters' values, by name.
type Values = BTreeMap<String, u64>;

impl Census {
    pub(super) fn new(tied: BTreeSet<String>) -> Self {
        Self { tied, compared: BTreeSet::new() }
    }

    /// Meets the other ranks for a `purpose`, and compares the values of the copies that it sees for the first time.
    pub(super) fn take(
        &mut self,
        mailbox: &mut Mailbox,
        place: &Place,
        purpose: &str,
        model: &Params,
    ) -> Result<Holders> {
        let has_copies = |name: &str| place.replicas.len() > 1 || place.pipeline.len() > 1 && self.tied.contains(name);
        let values = model
            .iter()
            .filter(|(name, _)| has_copies(name) && !self.compared.contains(*name))
            .map(|(name, param)| Ok((name.to_owned(), param.tensor().with_bytes(fingerprint)?)))
            .collect::<Result<Values>>()?;
        let holders = self.compare(mailbox, place, purpose, model, &values)?;
        self.compared.extend(values.into_keys());
        Ok(holders)
    }

    /// The same for a model whose values are about to be replaced, and so are to be compared after that.
    pub(super) fn take_before_loading(
        &mut self,
        mailbox: &mut Mailbox,
        place: &Place,
        model: &Params,
    ) -> Result<Holders> {
        self.compared.retain(|name| model.get(name).is_none());
        self.compare(mailbox, place, "load", model, &Values::new())
    }

    fn compare(
        &self,
        mailbox: &mut Mailbox,
        place: &Place,
        purpose: &str,
        model: &Params,
        values: &Values,
    ) -> Result<Holders> {
        let params = model.clone().by_name()?;
        if place.replicas.len() > 1 {
            compare_replicas(mailbox, place, purpose, model, values)?;
        }
        let describe = |(name, param): (&String, &Param)| {
            let traits = self.tied.contains(name).then(|| Traits::of(param, values.get(name).copied()));
            (name.clone(), traits, param.unrounded().is_some())
        };
        let lists = place.pipeline.meet(mailbox, purpose, Vec::from_iter(params.iter().map(describe)))?;
        let (mut holders, mut expected) = (Holders::new(), BTreeMap::<_, Option<Traits>>::new());
        for (&rank, listed) in place.pipeline.members().iter().zip(lists) {
            for (name, traits, has_unrounded) in listed {
                // The copies of a tied half must start their master weights from the same bits.
                if let Some(param) = params.get(&name).filter(|_| !has_unrounded) {
                    param.set_unrounded(None);
                }
                let ranks = holders.entry(name.clone()).or_default();
                if let Some(first) = ranks.first() {
                    let both = format!("ranks {first} and {rank} both have a parameter `{name}`");
                    let Some((own, other)) = traits.as_ref().zip(expected[&name].as_ref()) else {
                        bail!(Argument, "{both}; name them apart, or declare them one with `Pipeline::tie`")
                    };
                    let same = own.agrees_with(other);
                    ensure!(same, Argument, "{both}, which is tied but differs in shape, dtype, value or being frozen");
                }
                ranks.push(rank);
                expected.insert(name, traits);
            }
        }
        for name in &self.tied {
            ensure!(holders.contains_key(name), Argument, "`{name}` is tied, but no rank has a parameter of that name");
        }
        Ok(holders)
    }
}

fn compare_replicas(
    mailbox: &mut Mailbox,
    place: &Place,
    purpose: &str,
    model: &Params,
    values: &Values,
) -> Result<()> {
    let describe = |(name, param): (&str, &Param)| {
        // Master weights that start from other bits would drift apart.
        let value = values.get(name).map(|value| fingerprint(&(value, param.unrounded().is_some())));
        (name.to_owned(), Traits::of(param, value))
    };
    let own: Vec<_> = model.iter().map(describe).collect();
    let are_threads = place.replicas.others().all(|other| mailbox.board.is_local(other));
    let trainable: Vec<_> = model.iter().filter(|(_, param)| are_threads && param.is_trainable()).collect();
    let addresses = Vec::from_iter(trainable.iter().map(|(_, param)| Arc::as_ptr(param.leaf()).addr()));
    let all = place.replicas.meet(mailbox, purpose, (fingerprint(&own), addresses))?;
    if all.iter().any(|(theirs, _)| *theirs != all[0].0) {
        return Err(difference(&place.replicas.meet(mailbox, "compare their parameters", own)?));
    }
    let replica = place.replicas.own();
    for (other, (_, addresses)) in all.iter().enumerate().filter(|&(other, _)| other != replica) {
        if let Some(at) = addresses.iter().zip(&all[replica].1).position(|(theirs, own)| theirs == own) {
            let (name, _) = trainable[at];
            bail!(
                Argument,
                "replicas {replica} and {other} train one `Param` as `{name}`; build the model on each rank"
            )
        }
    }
    Ok(())
}

fn difference(lists: &[Vec<(String, Traits)>]) -> Error {
    let first = &lists[0];
    let found = lists.iter().enumerate().find_map(|(replica, list)| {
        let at = (0..list.len().max(first.len())).find(|&at| list.get(at) != first.get(at))?;
        Some(format!("replicas 0 and {replica} differ at `{}`", list.get(at).or(first.get(at))?.0))
    });
    let which = found.as_deref().unwrap_or("the replicas differ in a parameter");
    Error::new(ErrorKind::Argument, format_args!("{which}: in its place, shape, dtype, value or being frozen"))
}

impl Traits {
    fn of(param: &Param, values: Option<u64>) -> Self {
        Self { description: Description::of(&param.meta()), is_trainable: param.is_trainable(), values }
    }

    fn agrees_with(&self, other: &Self) -> bool {
        (&self.description, self.is_trainable) == (&other.description, other.is_trainable)
            && self.values.zip(other.values).is_none_or(|(own, theirs)| own == theirs)
    }
}

//! What an optimizer keeps for one parameter.

use opforge_kernels::memory::Account;

use super::{Rule, arithmetic};
use crate::{DType, ErrorKind, Meta, Param, Result, Tensor, no_grad};

#[derive(Debug, Default)]
pub(crate) struct State {
    steps: u64,
    /// One for each of [`Rule::moments`], in the parameter's compute dtype.
    moments: Vec<Tensor>,
    /// A half's weights in f32, where small updates are not rounded away.
    master: Option<Tensor>,
    /// The parameter's [`Param::replacements`] when `master` was taken.
    pub(super) replacements: u64,
}

impl State {
    /// Allocates all that [`State::apply`] needs, and changes no value.
    pub(super) fn prepare(&mut self, rule: &Rule, param: &Param) -> Result<()> {
        let (meta, compute) = (param.meta(), param.dtype().compute());
        while self.moments.len() < rule.moments().len() {
            self.moments.push(param.device().scope(|| arithmetic::zeros(meta.shape(), compute))?);
        }
        if compute != meta.dtype() && self.current_master(param).is_none() {
            self.master = Some(first_master(param)?);
            self.replacements = param.replacements();
        }
        self.moments.iter_mut().chain(&mut self.master).try_for_each(arithmetic::unshare)?;
        param.update(arithmetic::unshare)
    }

    pub(super) fn apply(&mut self, rule: &Rule, param: &Param, gradient: &Tensor) -> Result<()> {
        self.steps = self.steps.saturating_add(1);
        let step = rule.at(self.steps);
        param.set_unrounded(None);
        param.update(|value| match &mut self.master {
            None => arithmetic::update(&step, value, gradient, &mut self.moments),
            Some(master) => {
                arithmetic::update(&step, master, gradient, &mut self.moments)?;
                arithmetic::round_into(master, value)
            }
        })
    }

    fn current_master(&self, param: &Param) -> Option<&Tensor> {
        self.master.as_ref().filter(|_| self.replacements == param.replacements())
    }

    /// Its parts by name, for a checkpoint. Before the first step there is at most a master copy.
    pub(super) fn parts(&self, rule: &Rule, param: &Param) -> Result<Vec<(&'static str, Tensor)>> {
        let mut parts = Vec::new();
        if self.steps > 0 {
            parts.push(("steps", Tensor::scalar(self.steps.cast_signed())?));
            parts.extend(rule.moments().iter().copied().zip(self.moments.iter().cloned()));
        }
        match self.current_master(param) {
            Some(master) => parts.push(("master", master.clone())),
            None if param.is_trainable() && param.unrounded().is_some() => parts.push(("master", first_master(param)?)),
            None => {}
        }
        Ok(parts)
    }

    /// The reverse of [`State::parts`].
    pub(super) fn from_parts(
        rule: &Rule,
        param: &Param,
        has: impl Fn(&str) -> bool,
        mut read: impl FnMut(&str, &Meta) -> Result<Tensor>,
    ) -> Result<Self> {
        let meta = Meta::new(param.meta().shape(), param.dtype().compute());
        let has_master = meta.dtype() != param.dtype() && has("master");
        if !has("steps") {
            let master = has_master.then(|| param.device().scope(|| read("master", &meta))).transpose()?;
            return Ok(Self { master, ..Self::default() });
        }
        let steps = read("steps", &Meta::new(&[], DType::I64))?.item::<i64>()?.cast_unsigned();
        let mut read = |name: &str| param.device().scope(|| read(name, &meta));
        Ok(Self {
            steps,
            moments: rule.moments().iter().map(|name| read(name)).collect::<Result<_>>()?,
            master: has_master.then(|| read("master")).transpose()?,
            replacements: 0,
        })
    }
}

/// A half's values in f32: those that it was rounded from, if its file still has them.
fn first_master(param: &Param) -> Result<Tensor> {
    let half = param.tensor();
    match param.unrounded().map(|read| no_grad(|| param.device().scope(&*read))) {
        Some(Ok(stored)) if rounds_to(&stored, &half)? => {
            stored.moved(half.device())?.copied(DType::F32, Account::State)
        }
        Some(Err(error)) if matches!(error.kind(), ErrorKind::Memory | ErrorKind::Budget | ErrorKind::Device) => {
            Err(error)
        }
        _ => half.copied(DType::F32, Account::State),
    }
}

fn rounds_to(stored: &Tensor, half: &Tensor) -> Result<bool> {
    let rounded = stored.copied(half.dtype(), Account::State)?;
    Ok(stored.shape() == half.shape() && rounded.with_bytes(|found| half.with_bytes(|own| own == found))??)
}

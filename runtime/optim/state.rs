//! What an optimizer keeps for one parameter.

use opforge_kernels::memory::Account;

use super::update::Update;
use super::{Rule, arithmetic};
use crate::random::Stream;
use crate::{DType, ErrorKind, Meta, Param, Result, Tensor, no_grad, recompute};

#[derive(Debug, Default)]
pub(crate) struct State {
    steps: u64,
    /// What the rule keeps, by the place of each argument.
    kept: Vec<(usize, Tensor)>,
    /// A half's weights in f32, where small updates are not rounded away.
    master: Option<Tensor>,
    /// The parameter's [`Param::replacements`] when `master` was taken.
    pub(super) replacements: u64,
}

impl State {
    /// Does all of a step that can fail, and changes no value.
    pub(super) fn prepare(&mut self, rule: &Rule, name: &str, param: &Param, gradient: &Tensor) -> Result<Update> {
        if param.dtype().compute() != param.dtype() && self.current_master(param).is_none() {
            self.master = Some(first_master(param)?);
            self.replacements = param.replacements();
        }
        let step = self.steps.saturating_add(1);
        let update = Stream::current().for_update(name, step).scope(|| {
            unrecorded(|| {
                let weights = self.master.clone().unwrap_or_else(|| param.tensor());
                if self.steps == 0 {
                    self.kept = rule.initial_state(&weights, gradient)?;
                }
                let mut args = rule.args(step, &weights, gradient);
                self.kept.iter().for_each(|(arg, tensor)| args[*arg] = tensor.into());
                Update::prepare(rule.op, args)
            })
        })?;
        if update.overwrites() {
            self.kept.iter_mut().map(|kept| &mut kept.1).chain(&mut self.master).try_for_each(arithmetic::unshare)?;
        }
        if update.overwrites() || self.master.is_some() {
            param.update(arithmetic::unshare)?;
        }
        Ok(update)
    }

    pub(super) fn apply(&mut self, update: Update, param: &Param) -> Result<()> {
        self.steps = self.steps.saturating_add(1);
        param.set_unrounded(None);
        param.update(|value| {
            // Another thread may have read it since it was prepared.
            if update.overwrites() || self.master.is_some() {
                value.unshare()?;
            }
            let Some(master) = &mut self.master else { return update.apply(value, &mut self.kept) };
            update.apply(master, &mut self.kept)?;
            let dtype = value.dtype();
            master.copy_into(value.unshare()?, dtype, master.layout())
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
            parts.extend(self.kept.iter().map(|(arg, tensor)| (rule.op.args[*arg].name, tensor.clone())));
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
        let weights = param.tensor().detach().converted(meta.dtype())?;
        let kept = Stream::current().scope(|| unrecorded(|| rule.initial_state(&weights, &weights)));
        let kept = kept.map(|kept| Vec::from_iter(kept.iter().map(|(arg, tensor)| (*arg, tensor.meta()))));
        let name = |arg: usize| rule.op.args[arg].name;
        // A frozen parameter's rule need not be the one that trained it.
        if !param.is_trainable() && !kept.as_ref().is_ok_and(|kept| kept.iter().all(|(arg, _)| has(name(*arg)))) {
            return Ok(Self::default());
        }
        let steps = read("steps", &Meta::new(&[], DType::I64))?.item::<i64>()?.cast_unsigned();
        let mut read = |name: &str, meta: &Meta| param.device().scope(|| read(name, meta));
        Ok(Self {
            steps,
            kept: kept?.into_iter().map(|(arg, meta)| Ok((arg, read(name(arg), &meta)?))).collect::<Result<_>>()?,
            master: has_master.then(|| read("master", &meta)).transpose()?,
            replacements: 0,
        })
    }
}

fn unrecorded<R>(body: impl FnOnce() -> R) -> R {
    no_grad(|| recompute::suspended(body))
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

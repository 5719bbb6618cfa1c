//! Groups of parameters, and the step that updates all of them or none.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::Rule;
use super::state::State;
use crate::nn::Module;
use crate::{Meta, Param, Result, Tensor, bail, ensure};

/// Updates parameters from their gradients.
///
/// State is keyed by parameter name, appears with a parameter's first gradient, stays while it is frozen, and counts as
/// [state](crate::memory::Ledger::state_bytes). A bf16 or f16 parameter is updated through an f32 master copy.
#[derive(Debug)]
pub struct Optimizer {
    groups: Vec<Rule>,
    lr_factor: f64,
    members: BTreeMap<String, Member>,
    share: Share,
}

/// Which of some replicas an optimizer is, if they keep the state between them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Share {
    pub(crate) own: usize,
    pub(crate) replicas: usize,
}

impl Share {
    pub(crate) const WHOLE: Self = Self { own: 0, replicas: 1 };
}

#[derive(Debug)]
struct Member {
    param: Param,
    group: usize,
    state: State,
    /// The replica that keeps its state, and so updates it.
    keeper: usize,
}

impl Optimizer {
    /// Puts all of the model's parameters in group 0, with this rule. The [module](super) has an example.
    ///
    /// # Errors
    /// If a setting of the rule is out of range, or two parameters have one name.
    pub fn new(model: &impl Module, rule: impl Into<Rule>) -> Result<Self> {
        let member = |(name, param)| (name, Member { param, group: 0, state: State::default(), keeper: 0 });
        let members = model.params().by_name()?.into_iter().map(member).collect();
        Ok(Self { groups: vec![rule.into().checked()?], lr_factor: 1.0, members, share: Share::WHOLE })
    }

    /// Moves the parameters that `select` accepts to a new group, which takes the next number.
    ///
    /// ```
    /// # use opforge::{nn::{Init, Linear}, optim::{AdamW, Optimizer}};
    /// # let model = Linear::new(&Init::new(0), 3, 1)?;
    /// let rule = AdamW::new(1e-3);
    /// let optimizer = Optimizer::new(&model, rule)?.group(rule.weight_decay(0.0), |name, _| name.ends_with("bias"))?;
    /// # Ok::<(), opforge::Error>(())
    /// ```
    pub fn group(mut self, rule: impl Into<Rule>, mut select: impl FnMut(&str, &Param) -> bool) -> Result<Self> {
        for (_, member) in self.members.iter_mut().filter(|(name, member)| select(name, &member.param)) {
            (member.group, member.state) = (self.groups.len(), State::default());
        }
        self.groups.push(rule.into().checked()?);
        Ok(self)
    }

    /// The learning rate of a group, before any [factor](Optimizer::set_lr_factor), if there is such a group and rate.
    pub fn lr(&self, group: usize) -> Option<f64> {
        self.groups.get(group).and_then(Rule::lr)
    }

    /// Sets the learning rate of every group.
    pub fn set_lr(&mut self, lr: f64) -> Result<()> {
        self.groups = self.groups.iter().map(|rule| rule.with_lr(lr)).collect::<Result<_>>()?;
        Ok(())
    }

    /// Sets the factor on every group's learning rate, such as that of a [`Warmup`](super::Warmup). It starts as 1.
    pub fn set_lr_factor(&mut self, factor: f64) -> Result<()> {
        ensure!(
            factor.is_finite() && factor >= 0.0,
            Argument,
            "the factor must be finite and not negative, not {factor}"
        );
        self.scaled_rules(factor).map(|_| self.lr_factor = factor)
    }

    fn scaled_rules(&self, factor: f64) -> Result<Vec<Rule>> {
        let scaled = |rule: &Rule| match rule.lr() {
            _ if factor == 1.0 => Ok(rule.clone()),
            Some(lr) => rule.with_lr(lr * factor),
            None => bail!(Argument, "{rule:?} has no number `lr` for the factor to multiply"),
        };
        self.groups.iter().map(scaled).collect()
    }

    /// Sets the learning rate of one group.
    pub fn set_group_lr(&mut self, group: usize, lr: f64) -> Result<()> {
        ensure!(group < self.groups.len(), Index, "there is no group {group} among {}", self.groups.len());
        self.groups[group] = self.groups[group].with_lr(lr)?;
        Ok(())
    }

    /// Updates each trainable parameter that has a gradient. A pointwise formula does that in place, unless a graph
    /// still reads the value. Any other op gives all its new values before the first replaces an old one.
    ///
    /// # Errors
    /// If a gradient is incomplete, or an op fails, or memory runs out. No parameter has then changed.
    pub fn step(&mut self) -> Result<()> {
        self.ensure_whole("Rank::step")?;
        self.step_if(|| Ok(()))
    }

    /// Drops the gradients.
    pub fn zero_grad(&self) {
        self.members.values().for_each(|member| member.param.zero_grad());
    }

    /// Calls `confirm` between the part of a step that can fail and the part that writes.
    pub(crate) fn step_if(&mut self, confirm: impl FnOnce() -> Result<()>) -> Result<()> {
        let (rules, mut ready) = (self.scaled_rules(self.lr_factor)?, Vec::new());
        for (name, Member { param, group, state, keeper }) in &mut self.members {
            let named = |error: crate::Error| error.context(format_args!("parameter `{name}`"));
            if param.is_trainable()
                && let Some(gradient) = param.grad().map_err(named)?
                && *keeper == self.share.own
            {
                let update = state.prepare(&rules[*group], name, param, &gradient).map_err(named)?;
                ready.push((state, update, param));
            }
        }
        // A GPU reports a bad index only when it is asked, and what followed from one must not reach the weights.
        let devices: HashSet<_> = ready.iter().map(|(.., param)| param.device()).collect();
        devices.into_iter().try_for_each(crate::synchronize)?;
        confirm()?;
        ready.into_iter().try_for_each(|(state, update, param)| state.apply(update, param))
    }

    /// Has it keep only its share of the state. Whole parameters are dealt out, so that any rule works. The frozen ones
    /// are dealt apart, since they may never have state.
    pub(crate) fn shard(&mut self, share: Share) -> Result<()> {
        self.ensure_suits(share)?;
        if self.share == share {
            return Ok(());
        }
        let mut members: Vec<_> = self.members.values_mut().collect();
        members.sort_by_key(|member| Reverse(member.param.meta().numel()));
        let mut loads = [vec![0; share.replicas], vec![0; share.replicas]];
        for member in members {
            let loads = &mut loads[usize::from(member.param.is_trainable())];
            member.keeper = (0..share.replicas).min_by_key(|&replica| loads[replica]).unwrap_or(0);
            loads[member.keeper] += member.param.meta().numel();
            if member.keeper != share.own {
                member.state = State::default();
            }
        }
        self.share = share;
        Ok(())
    }

    /// It must have all of the state, or this share of it.
    pub(crate) fn ensure_suits(&self, share: Share) -> Result<()> {
        if self.share == share { Ok(()) } else { self.ensure_whole("the same replicas") }
    }

    pub(crate) fn ensure_whole(&self, instead: &str) -> Result<()> {
        ensure!(
            self.share == Share::WHOLE,
            Argument,
            "this optimizer has only a replica's share of the state; use {instead}"
        );
        Ok(())
    }

    /// The parameters that the next step is to update, each with its name and its keeper.
    pub(crate) fn due(&self) -> Vec<(String, Param, usize)> {
        let due = self.members.iter().filter(|(_, it)| it.param.is_trainable() && !matches!(it.param.grad(), Ok(None)));
        due.map(|(name, member)| (name.clone(), member.param.clone(), member.keeper)).collect()
    }

    /// All of its settings, as text.
    pub(crate) fn settings(&self) -> String {
        let groups: Vec<_> = self.members.values().map(|member| member.group).collect();
        format!("{:?} {} {groups:?}", self.groups, self.lr_factor)
    }

    /// Every part of the state, as `PARAMETER/PART`.
    pub(crate) fn export(&self) -> Result<Vec<(String, Tensor)>> {
        let mut tensors = Vec::new();
        for (name, Member { param, group, state, .. }) in self.members.iter().filter(|it| it.1.keeper == self.share.own)
        {
            let parts = state.parts(&self.groups[*group], param)?;
            tensors.extend(parts.into_iter().map(|(part, tensor)| (format!("{name}/{part}"), tensor)));
        }
        Ok(tensors)
    }

    /// Reads what [`Optimizer::export`] gave, for [`Optimizer::install`].
    pub(crate) fn import(
        &self,
        has: impl Fn(&str) -> bool,
        mut read: impl FnMut(&str, &Meta) -> Result<Tensor>,
    ) -> Result<Vec<State>> {
        let state = |(name, Member { param, group, keeper, .. }): (&String, &Member)| {
            let (rule, has) =
                (&self.groups[*group], |part: &str| *keeper == self.share.own && has(&format!("{name}/{part}")));
            State::from_parts(rule, param, has, |part, meta| read(&format!("{name}/{part}"), meta))
        };
        self.members.iter().map(state).collect()
    }

    /// The parameters must already have the values that go with `states`.
    pub(crate) fn install(&mut self, states: Vec<State>) {
        for (member, state) in self.members.values_mut().zip(states) {
            member.state = state;
            member.state.replacements = member.param.replacements();
        }
    }
}

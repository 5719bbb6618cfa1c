//! The update rules and their settings. Their meanings and defaults are PyTorch's.

use opforge_kernels::cpu::optim as kernel;

use crate::{Result, ensure};

/// Stochastic gradient descent.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sgd(kernel::Sgd);

impl Sgd {
    /// With this learning rate, and no momentum or weight decay.
    pub fn new(lr: f64) -> Self {
        Self(kernel::Sgd { lr, momentum: 0.0, nesterov: false, weight_decay: 0.0, grad_scale: 1.0 })
    }

    /// How much of the velocity remains after a step.
    pub fn momentum(self, momentum: f64) -> Self {
        Self(kernel::Sgd { momentum, ..self.0 })
    }

    /// Whether to look one step of momentum ahead.
    pub fn nesterov(self, nesterov: bool) -> Self {
        Self(kernel::Sgd { nesterov, ..self.0 })
    }

    /// The multiple of each weight that is added to its gradient.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self(kernel::Sgd { weight_decay, ..self.0 })
    }
}

/// Adam with decoupled weight decay, in one pass over each parameter.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct AdamW(kernel::AdamW);

impl AdamW {
    /// With this learning rate, betas of 0.9 and 0.999, an `eps` of 1e-8 and a weight decay of 0.01.
    pub fn new(lr: f64) -> Self {
        Self(kernel::AdamW { lr, betas: (0.9, 0.999), eps: 1e-8, weight_decay: 0.01, step: 0, grad_scale: 1.0 })
    }

    /// How much of the first and of the second moment remains after a step.
    pub fn betas(self, first: f64, second: f64) -> Self {
        Self(kernel::AdamW { betas: (first, second), ..self.0 })
    }

    /// What is added to the root of the second moment.
    pub fn eps(self, eps: f64) -> Self {
        Self(kernel::AdamW { eps, ..self.0 })
    }

    /// The share of each weight that a step removes, per unit of learning rate.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self(kernel::AdamW { weight_decay, ..self.0 })
    }
}

/// How a group of parameters is updated: an [`Sgd`] or an [`AdamW`], converted with `into`.
#[derive(Clone, Debug)]
pub struct Rule(Arithmetic);

impl From<Sgd> for Rule {
    fn from(rule: Sgd) -> Self {
        Self(Arithmetic::Sgd(rule.0))
    }
}

impl From<AdamW> for Rule {
    fn from(rule: AdamW) -> Self {
        Self(Arithmetic::AdamW(rule.0))
    }
}

/// One step of a rule, as the kernels take it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Arithmetic {
    Sgd(kernel::Sgd),
    AdamW(kernel::AdamW),
}

impl Rule {
    /// The names of the tensors that it keeps for each parameter.
    pub(super) fn moments(&self) -> &'static [&'static str] {
        match self.0 {
            Arithmetic::Sgd(sgd) if sgd.momentum == 0.0 => &[],
            Arithmetic::Sgd(_) => &["velocity"],
            Arithmetic::AdamW(_) => &["mean", "mean_square"],
        }
    }

    /// `step` counts from 1.
    pub(super) fn at(&self, step: u64) -> Arithmetic {
        match self.0 {
            Arithmetic::Sgd(_) => self.0,
            Arithmetic::AdamW(adam) => Arithmetic::AdamW(kernel::AdamW { step, ..adam }),
        }
    }

    pub(super) fn lr(&self) -> f64 {
        let (Arithmetic::Sgd(kernel::Sgd { lr, .. }) | Arithmetic::AdamW(kernel::AdamW { lr, .. })) = self.0;
        lr
    }

    pub(super) fn with_lr(&self, lr: f64) -> Result<Self> {
        let step = match self.0 {
            Arithmetic::Sgd(sgd) => Arithmetic::Sgd(kernel::Sgd { lr, ..sgd }),
            Arithmetic::AdamW(adam) => Arithmetic::AdamW(kernel::AdamW { lr, ..adam }),
        };
        Self(step).checked()
    }

    pub(super) fn checked(self) -> Result<Self> {
        let amounts = match self.0 {
            Arithmetic::Sgd(kernel::Sgd { lr, momentum, nesterov, weight_decay, .. }) => {
                ensure!(!nesterov || momentum != 0.0, Argument, "nesterov needs momentum");
                [("lr", lr), ("momentum", momentum), ("weight_decay", weight_decay)]
            }
            Arithmetic::AdamW(kernel::AdamW { lr, betas, eps, weight_decay, .. }) => {
                let valid = [betas.0, betas.1].iter().all(|beta| (0.0..1.0).contains(beta));
                ensure!(valid, Argument, "each beta must be at least 0 and below 1, not {betas:?}");
                [("lr", lr), ("eps", eps), ("weight_decay", weight_decay)]
            }
        };
        for (name, value) in amounts {
            ensure!(value.is_finite() && value >= 0.0, Argument, "{name} must be finite and not negative, not {value}");
        }
        Ok(self)
    }
}

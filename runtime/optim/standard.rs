//! The settings of the standard optimizers, whose arithmetic is in ops.yaml. Meanings and defaults are PyTorch's.

use super::{Rule, update_rule};
use crate::__private::standard;
use crate::op::Value;

/// Stochastic gradient descent.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sgd {
    lr: f64,
    momentum: f64,
    nesterov: bool,
    weight_decay: Option<f64>,
}

impl Sgd {
    /// With this learning rate, and no momentum or weight decay.
    pub fn new(lr: f64) -> Self {
        Self { lr, momentum: 0.0, nesterov: false, weight_decay: None }
    }

    /// How much of the velocity remains after a step.
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Whether to look one step of momentum ahead.
    pub fn nesterov(self, nesterov: bool) -> Self {
        Self { nesterov, ..self }
    }

    /// The multiple of each weight that is added to its gradient.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay: Some(weight_decay), ..self }
    }
}

impl From<Sgd> for Rule {
    fn from(Sgd { lr, momentum, nesterov, weight_decay }: Sgd) -> Self {
        if momentum == 0.0 && !nesterov {
            return update_rule(&standard::sgd::OP, vec![Value::None, Value::None, lr.into(), weight_decay.into()]);
        }
        let mut args = vec![Value::None; 3];
        args.extend([lr.into(), momentum.into(), nesterov.into(), weight_decay.into()]);
        update_rule(&standard::momentum_sgd::OP, args)
    }
}

/// Adam with decoupled weight decay, in one pass over each parameter.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct AdamW {
    lr: f64,
    betas: [Option<f64>; 2],
    eps: Option<f64>,
    weight_decay: Option<f64>,
}

impl AdamW {
    /// With this learning rate, betas of 0.9 and 0.999, an `eps` of 1e-8 and a weight decay of 0.01.
    pub fn new(lr: f64) -> Self {
        Self { lr, betas: [None; 2], eps: None, weight_decay: None }
    }

    /// How much of the first and of the second moment remains after a step.
    pub fn betas(self, first: f64, second: f64) -> Self {
        Self { betas: [Some(first), Some(second)], ..self }
    }

    /// What is added to the root of the second moment.
    pub fn eps(self, eps: f64) -> Self {
        Self { eps: Some(eps), ..self }
    }

    /// The share of each weight that a step removes, per unit of learning rate.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay: Some(weight_decay), ..self }
    }
}

impl From<AdamW> for Rule {
    fn from(AdamW { lr, betas: [beta1, beta2], eps, weight_decay }: AdamW) -> Self {
        let mut args = vec![Value::None; 5];
        args.extend([lr.into(), beta1.into(), beta2.into(), eps.into(), weight_decay.into()]);
        update_rule(&standard::adamw::OP, args)
    }
}

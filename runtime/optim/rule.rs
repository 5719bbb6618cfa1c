//! An op that updates a parameter, with its settings.

use std::fmt;
use std::panic::Location;

use opforge_kernels::Scalar;
use opforge_kernels::memory::Account;

use crate::dynamic::Op;
use crate::op::def::{Arg, OpDef, Type};
use crate::op::{Context, Frame, Value, check, describe};
use crate::{DType, Device, Result, Tensor, bail, ensure};

/// How a group of parameters is updated: an [`Sgd`](super::Sgd), an [`AdamW`](super::AdamW), or an op of your own.
///
/// Such an op takes `param` and `grad`, and lists `param` under `updates`. Whatever else it updates is state, which
/// starts as zeros or as `initial` says. An `int step` counts from 1, and the other arguments are the settings.
///
/// ```
/// use opforge::nn::{Init, Linear};
/// use opforge::optim::Optimizer;
///
/// opforge::define_ops!("
/// - op: signum
///   args: (Tensor param, Tensor grad, Tensor mean, float lr, float beta = 0.9)
///   output: Tensor(out), Tensor(new_mean)
///   updates: {param: out, mean: new_mean}
///   formula: |
///     let new_mean = lerp(grad, mean, beta);
///     param - lr * sign(new_mean)
/// ");
///
/// # fn main() -> opforge::Result<()> {
/// let model = Linear::new(&Init::new(0), 3, 1)?;
/// let optimizer = Optimizer::new(&model, signum_rule_with(1e-3, SignumOptions::new().beta(0.99)))?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Rule {
    pub(super) op: &'static OpDef,
    /// One for each argument, and nothing for those that the optimizer supplies.
    settings: Vec<Value>,
}

/// What a generated `NAME_rule` calls.
pub fn update_rule(op: &'static OpDef, settings: Vec<Value>) -> Rule {
    Rule { op, settings }
}

impl Rule {
    /// The rule of an op that was found by name, with its settings by name. The optimizer checks them.
    #[track_caller]
    pub fn from_op<'a>(op: Op, settings: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Self> {
        Ok(update_rule(op.0, op.in_order(settings)?))
    }

    fn arg(&self, name: &str) -> Option<usize> {
        self.op.args.iter().position(|arg| arg.name == name)
    }

    fn step_arg(&self) -> Option<usize> {
        self.arg("step").filter(|&at| matches!(self.op.args[at].ty, Type::Int))
    }

    fn is_updated(&self, arg: usize) -> bool {
        self.op.outputs.iter().any(|output| output.replaces == Some(arg))
    }

    /// The arguments that it may keep for each parameter, with their places.
    pub(super) fn state(&self) -> impl Iterator<Item = (usize, &'static Arg)> {
        self.op.args.iter().enumerate().filter(|&(at, arg)| self.is_updated(at) && arg.name != "param")
    }

    pub(super) fn lr(&self) -> Option<f64> {
        if let Value::Float(lr) = self.settings[self.arg("lr")?] { Some(lr) } else { None }
    }

    pub(super) fn with_lr(&self, lr: f64) -> Result<Self> {
        let Some(at) = self.arg("lr") else { bail!(Argument, "`{}` has no argument `lr` to set", self.op.name) };
        let mut rule = self.clone();
        rule.settings[at] = lr.into();
        rule.checked()
    }

    /// The same rule with its defaults filled in, if its op can serve and takes these settings.
    pub(super) fn checked(mut self) -> Result<Self> {
        let outcome = self.check();
        outcome.map_err(|error| error.context(format_args!("{self:?}"))).map(|()| self)
    }

    fn check(&mut self) -> Result<()> {
        let op = self.op;
        let tensor = |name| self.arg(name).filter(|&at| matches!(op.args[at].ty, Type::Tensor(..)));
        let is_shaped = tensor("param").is_some_and(|param| self.is_updated(param))
            && tensor("grad").is_some_and(|grad| !self.is_updated(grad));
        ensure!(is_shaped, Argument, "an optimizer's op takes tensors `param` and `grad`, and `updates` the first");
        for (_, Arg { name, ty, .. }) in self.state() {
            ensure!(matches!(ty, Type::Tensor(..)), Argument, "the state {name} must be one tensor, and not a list");
            ensure!(
                !matches!(*name, "steps" | "master"),
                Argument,
                "a checkpoint reserves the name of the state {name}"
            );
        }
        for (at, arg) in op.args.iter().enumerate() {
            if self.is_updated(at) || arg.name == "grad" || self.step_arg() == Some(at) {
                ensure!(self.settings[at].is_none(), Argument, "{} is not a setting: the optimizer gives it", arg.name);
            } else if let ("lr", Value::Int(_) | Value::Float(_)) = (arg.name, &self.settings[at]) {
                self.settings[at] = Value::Float(crate::op::typed::get(&self.settings[at])?);
            } else {
                check::coerce(arg, &mut self.settings[at])?;
            }
        }
        if let Some(lr) = self.lr() {
            ensure!(lr.is_finite() && lr >= 0.0, Argument, "lr must be finite and not negative, not {lr}");
        }
        let (context, mut args) = (Context::new(op, Location::caller(), DType::F32, Device::Cpu), self.at_step(1));
        for requirement in op.requirements.iter().filter(|requirement| requirement.of_attributes) {
            let holds = (requirement.holds)(&context, &Frame::forward(&mut args))?;
            ensure!(matches!(holds, Value::Bool(true)), Argument, "{}", requirement.message);
        }
        Ok(())
    }

    fn at_step(&self, step: u64) -> Vec<Value> {
        let mut args = self.settings.clone();
        self.step_arg().into_iter().for_each(|at| args[at] = Value::Int(step.cast_signed()));
        args
    }

    /// The arguments of a step, which counts from 1, without the state.
    pub(super) fn args(&self, step: u64, weights: &Tensor, gradient: &Tensor) -> Vec<Value> {
        let mut args = self.at_step(step);
        for (name, tensor) in [("param", weights), ("grad", gradient)] {
            self.arg(name).into_iter().for_each(|at| args[at] = tensor.detach().into());
        }
        args
    }

    /// The state with which a parameter starts, by the place of each argument.
    pub(super) fn initial_state(&self, weights: &Tensor, gradient: &Tensor) -> Result<Vec<(usize, Tensor)>> {
        let context = Context::new(self.op, Location::caller(), weights.dtype(), weights.device());
        let (mut args, mut state) = (self.args(1, weights, gradient), Vec::new());
        let mut start = |arg: &Arg| match arg.initial {
            Some(rule) => rule(&context, &Frame::forward(&mut args))?.tensor().map(kept_as_state).transpose(),
            None if arg.optional => Ok(None),
            None => Tensor::filled(weights.shape(), weights.dtype(), Scalar::Int(0), Account::State).map(Some),
        };
        for (at, arg) in self.state() {
            let first = context.scopes().enter(|| start(arg));
            let first = first.map_err(|error| error.context(format_args!("starting the state {}", arg.name)))?;
            state.extend(first.map(|tensor| (at, tensor)));
        }
        Ok(state)
    }
}

fn kept_as_state(tensor: &Tensor) -> Result<Tensor> {
    crate::param::as_state(tensor.clone())
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.op.name, describe(self.op, &self.settings))
    }
}

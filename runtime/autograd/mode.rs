//! Per-thread settings: whether ops are recorded, and which rule computes a gradient.

use std::cell::RefCell;
use std::sync::Arc;

use crate::dynamic::OpTable;
use crate::op::Context;
use crate::op::def::{Gradient, OpDef};
use crate::random::Stream;
use crate::{Result, bail, ensure, ops, recompute, scoped};

thread_local! {
    static GRAD_ENABLED: RefCell<bool> = const { RefCell::new(true) };
    static COMPOSITE: RefCell<Option<CompositeMode>> = const { RefCell::new(None) };
    static OBSERVED: RefCell<Option<Vec<RuleRun>>> = const { RefCell::new(None) };
}

/// Runs `body` without recording anything for backward.
pub fn no_grad<R>(body: impl FnOnce() -> R) -> R {
    with_grad(false, body)
}

/// Whether ops on this thread are being recorded for backward.
pub fn is_grad_enabled() -> bool {
    GRAD_ENABLED.with_borrow(|enabled| *enabled)
}

pub(crate) fn with_grad<R>(enabled: bool, body: impl FnOnce() -> R) -> R {
    scoped::with(&GRAD_ENABLED, enabled, body)
}

/// Runs a hand-written kernel. Whatever ops it calls are part of it, and not calls of their own.
pub(crate) fn opaque<R>(context: &Context, body: impl FnOnce() -> Result<R>) -> Result<R> {
    // Its draws follow from the call's own key, so that a replay repeats them.
    let stream = Stream::new(context.key.bits());
    stream.scope(|| {
        let result = no_grad(|| recompute::suspended(body))?;
        ensure!(
            context.op.random || Stream::current() == stream,
            Other,
            "the kernel draws random numbers, but the op lacks `random: true`"
        );
        Ok(result)
    })
}

/// Has backward use each op's composite rule in place of its fused body.
///
/// ```
/// use opforge::autograd::{CompositeMode, RuleKind, observe_rules};
/// # let x = opforge::Tensor::scalar(1.0_f32)?.requiring_grad()?;
///
/// let y = x.exp()?.tanh()?;
/// let mode = CompositeMode::new().except(["exp"])?;
/// let (result, runs) = observe_rules(|| mode.scope(|| y.backward()));
/// result?;
/// assert_eq!([runs[0].kind(), runs[1].kind()], [RuleKind::Composite, RuleKind::Fused]);
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct CompositeMode {
    tables: Vec<OpTable>,
    opted_out: Arc<Vec<&'static OpDef>>,
}

impl CompositeMode {
    /// The mode with no exceptions but the ops that declare `composite: false`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets [`CompositeMode::except`] name the ops of another crate. As in YAML, they beat standard ones of one name.
    #[must_use]
    pub fn with_ops(mut self, table: OpTable) -> Self {
        self.tables.push(table);
        self
    }

    /// Keeps the fused body for these ops or backward entries, as if they declared `composite: false`.
    ///
    /// # Errors
    /// If a name is unknown, or has no fused gradient.
    pub fn except<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        for name in names {
            let is_named =
                |op: &&OpDef| op.name == name || op.gradient.as_ref().is_some_and(|gradient| gradient.name == name);
            let mut tables = self.tables.iter().chain([&ops::OPS]).map(|table| table.0.iter().copied());
            let Some(table) = tables.find(|table| table.clone().any(|op| is_named(&op))) else {
                bail!(Argument, "`{name}` cannot opt out of composite mode: there is no such op or backward entry")
            };
            // The parts of an op have its name too.
            let is_fused = |op: &&OpDef| matches!(op.gradient, Some(Gradient { fused: Some(_), .. }));
            let fused: Vec<_> = table.filter(is_named).filter(is_fused).collect();
            if fused.is_empty() {
                bail!(Argument, "`{name}` cannot opt out of composite mode: it has no fused gradient of its own")
            }
            Arc::make_mut(&mut self.opted_out).extend(fused);
        }
        Ok(self)
    }

    /// Runs `body`, and any backward pass in it, in this mode.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        scoped::with(&COMPOSITE, Some(self.clone()), body)
    }
}

impl std::fmt::Debug for CompositeMode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CompositeMode")
            .field("except", &self.opted_out.iter().map(|op| op.name).collect::<Vec<_>>())
            .finish()
    }
}

/// In composite mode, whether `op` takes part.
pub(super) fn composite_setting(op: &OpDef) -> Option<bool> {
    COMPOSITE.with_borrow(|mode| mode.as_ref().map(|mode| !mode.opted_out.iter().any(|other| std::ptr::eq(*other, op))))
}

/// Which of a gradient's bodies ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RuleKind {
    /// The formula or kernel.
    Fused,
    /// The rule made of other ops.
    Composite,
}

/// One gradient that backward computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuleRun {
    op: &'static str,
    kind: RuleKind,
}

impl RuleRun {
    /// The forward op.
    pub fn op(&self) -> &'static str {
        self.op
    }

    /// The body that ran.
    pub fn kind(&self) -> RuleKind {
        self.kind
    }
}

/// Runs `body`, and lists the gradients that were computed in it, in order.
pub fn observe_rules<R>(body: impl FnOnce() -> R) -> (R, Vec<RuleRun>) {
    scoped::with(&OBSERVED, Some(Vec::new()), || (body(), OBSERVED.take().unwrap_or_default()))
}

pub(super) fn note_rule(op: &'static str, kind: RuleKind) {
    OBSERVED.with_borrow_mut(|runs| runs.as_mut().map(|runs| runs.push(RuleRun { op, kind })));
}

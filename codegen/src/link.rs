//! Follows the calls in checked rules, from one library into another.

use std::collections::HashSet;

use crate::model::rule::{Callee, Expr};
use crate::model::{Backward, Body, Library, Op};
use crate::standard::Standard;

/// What the names in one library's rules mean.
#[derive(Clone, Copy)]
pub struct Linker<'a> {
    library: &'a Library,
    standard: &'a Standard,
    /// Whether `library` is the standard ops, as another crate sees them.
    pub is_standard: bool,
}

impl<'a> Linker<'a> {
    pub fn new(library: &'a Library, standard: &'a Standard) -> Self {
        Self { library, standard, is_standard: false }
    }

    /// The op, and what the names in its own rules mean.
    pub fn follow(self, callee: &Callee) -> Option<(&'a Op, Self)> {
        match callee {
            Callee::Local(name) => Some((self.library.op(name)?, self)),
            Callee::Standard(name) => {
                let library = self.standard.library();
                Some((library.op(name)?, Self { library, is_standard: true, ..self }))
            }
            Callee::Foreign { path, number } => {
                let library = self.library.uses.get(path)?;
                Some((library.ops.get(*number)?, Self { library, ..self }))
            }
        }
    }

    /// Whether an `invoke` that runs as one call, since its gradient is written, leads to an op that draws.
    pub fn hides_draws(self, op: &'a Op) -> bool {
        let (mut seen, mut pending) = (HashSet::new(), Vec::new());
        pending.extend(matches!(op.backward, Backward::Written(_)).then_some((op, self)));
        while let Some((op, linker)) = pending.pop() {
            match &op.body {
                _ if op.random => return true,
                Body::Invoke(rule) if seen.insert(std::ptr::from_ref(op)) => {
                    pending.extend(rule.callees().filter_map(|callee| linker.follow(callee)));
                }
                _ => {}
            }
        }
        false
    }

    /// See [`Op::may_draw`]. That must be known of the ops that it calls.
    pub fn may_draw(self, op: &Op) -> bool {
        let draws = |callee: &Callee| match callee {
            Callee::Standard(name) => self.standard.may_draw(name),
            _ => self.follow(callee).is_some_and(|(op, _)| op.may_draw),
        };
        match &op.body {
            Body::Invoke(rule) => op.random || rule.callees().any(draws),
            Body::InvokeFunction(_) => true,
            Body::Formula(_) | Body::Kernel { .. } => op.random,
        }
    }

    /// Whether a `detach` lies on the way of an `invoke`'s gradient. That must be known of the ops that it calls.
    pub fn detaches(self, op: &Op) -> bool {
        let (Body::Invoke(rule), Backward::Through) = (&op.body, &op.backward) else { return false };
        rule.walk().any(|expr| match expr {
            Expr::Builtin { builtin, .. } => builtin.name == "detach",
            // None of these spoils its own gradient, and reading them all takes time.
            Expr::Call { callee: Callee::Standard(_), .. } => false,
            Expr::Call { callee, .. } => self.follow(callee).is_some_and(|(op, _)| op.detaches),
            _ => false,
        })
    }
}

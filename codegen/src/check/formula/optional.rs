//! Optional outputs, each of which is `if condition { value } else { None }`. In the graph, an absent one is zero.

use super::Lowering;
use crate::diagnostic::Code;
use crate::ir::{Id, Node, Primitive, Ty};
use crate::parse::ast::{Expr, ExprKind};
use crate::source::Span;

impl Lowering<'_> {
    /// Notes, before it is lowered, that this is the value of an optional output.
    pub fn expect_optional(&mut self, name: &str, value: &Expr) -> Option<()> {
        if matches!(&value.kind, ExprKind::If(parts) if parts[2].as_name() == Some("None")) {
            self.optionals.push((value.span, None));
            return Some(());
        }
        let message = format!("`{name}` is optional, and this does not say when it is there");
        let draft = self.report.add(Code::TypeMismatch, value.span, message);
        draft.help("write `if condition { value } else { None }`").fail()
    }

    /// The condition of such a value, after it has been lowered.
    pub fn presence(&self, value: &Expr) -> Option<Id> {
        self.optionals.iter().find(|optional| optional.0 == value.span)?.1
    }

    pub(super) fn optional_output(&mut self, at: usize, parts: &[Expr; 3]) -> Option<Id> {
        let [condition, then, _] = parts;
        let test = self.typed(condition, Ty::Bool)?;
        if !self.graph.is_scalar(test) {
            let draft = self.report.add(Code::Unsupported, condition.span, "data cannot decide if an output is there");
            return draft.help("test attributes, counts, or whether an argument `is_some()`").fail();
        }
        self.optionals[at].1 = Some(test);
        let value = self.branch(condition, Some(test), true, then)?;
        let zero = self.graph.intern(if self.graph.ty(value) == Ty::Bool { Node::Bool(false) } else { Node::Whole(0) });
        self.apply(Primitive::Select, &[test, value, zero], parts)
    }

    /// Fails unless the branches around this place imply `present`.
    pub(super) fn known_present(&mut self, name: &str, present: Id, span: Span) -> Option<()> {
        let (known, needed) = (self.conjuncts(&self.assumed.clone()), self.conjuncts(&[present]));
        if needed.iter().all(|condition| known.contains(condition)) {
            return Some(());
        }
        let draft =
            self.report.add(Code::UnguardedOptional, span, format_args!("the output `{name}` may be absent here"));
        draft.help("read it inside an `if` with the same condition").fail()
    }

    /// What these conditions join with `&&`, simplified so that equal ones are the same value.
    fn conjuncts(&mut self, conditions: &[Id]) -> Vec<Id> {
        let roots = self.graph.rewrite(conditions, |_, _| None);
        let is_part = |id: Id| !matches!(self.graph[id], Node::Apply(Primitive::And, _));
        let (mut pending, mut parts) = (roots, Vec::new());
        while let Some(id) = pending.pop() {
            if is_part(id) { parts.push(id) } else { pending.extend(self.graph[id].operands()) }
        }
        parts
    }
}

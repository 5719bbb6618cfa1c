//! The key `visible`, and the check that no reduction escapes it.

use super::Lowering;
use crate::diagnostic::{Code, list};
use crate::ir::{AxisSet, Id, Row, Slot, Ty};
use crate::model::TensorRole;
use crate::parse::ast::Expr;
use crate::source::Name;

impl Lowering<'_> {
    /// Lowers the mask, which then governs all that follows.
    pub fn see_only(&mut self, condition: &Expr) -> Option<Id> {
        let (earlier, draws) = (self.reads.len(), self.draws);
        let visible = self.typed(condition, Ty::Bool)?;
        let is_float = |&&(slot, _): &&(Slot, _)| {
            matches!(slot, Slot::Arg(arg)
                if self.args[arg].ty.is_tensor() && !matches!(self.args[arg].role, TensorRole::Index | TensorRole::Mask))
        };
        let culprit = self.reads[earlier..].iter().find(is_float).map(|read| read.1);
        if let Some(span) = culprit.or((self.draws != draws).then_some(condition.span)) {
            let message = "`visible` may read only positions, attributes, and tensors under `index` or `mask`";
            let draft = self.report.add(Code::TypeMismatch, span, message);
            return draft.help("list the tensor under one of those, or choose with `if` in the formula").fail();
        }
        self.visible = Some((visible, condition.span));
        Some(visible)
    }

    /// A value that stands at each place along `axes`, as `at`, `scan` and a result see it.
    pub fn zero_if_hidden(&mut self, value: Id, axes: AxisSet) -> Id {
        let axes = axes | self.graph.axes(value);
        self.graph.zero_if_hidden(self.visible.map(|it| it.0), value, axes)
    }

    /// How `function` reduces `axes` of terms that have `domain`.
    pub(super) fn row(&self, axes: AxisSet, domain: AxisSet, function: &Name) -> Option<Row> {
        let Some((visible, span)) = self.visible.filter(|it| self.graph.axes(it.0).meets(axes)) else {
            return Some(Row { axes, visible: None });
        };
        let (own, signature) = (self.graph.axes(visible), self.op.signature);
        if (domain | axes).covers(own) {
            return Some(Row { axes, visible: Some(visible) });
        }
        let [reduced, lacking] = [own & axes, own - domain - axes].map(|axes| list(signature.axis_names(axes), "and"));
        let message =
            format!("`{function}` reduces {reduced}, but its terms lack {lacking}, so `visible` cannot apply");
        self.report
            .add(Code::EscapedMask, function.span, message)
            .also(span, format_args!("this has {}", list(signature.axis_names(own), "and")))
            .help(format_args!("give the terms {lacking}, or do this reduction in another op"))
            .fail()
    }
}

//! The keys `updates` and `initial`: outputs that are the next values of inputs.

use super::Catalog;
use super::declare::Declared;
use super::rule::{Checker, Member, Ty};
use crate::diagnostic::{Code, all};
use crate::model::rule::Expr;
use crate::model::{Slot, Type};
use crate::parse::Field;

impl Declared<'_> {
    pub(super) fn read_updates(&mut self) {
        for pair in self.entry.fields.pairs("updates") {
            self.read_update(&pair);
        }
    }

    fn read_update(&mut self, pair: &Field) -> Option<()> {
        let index = self.find_arg("updates", &pair.key, Type::is_tensor, "tensors");
        let name = pair.name()?;
        let (at, index) = (self.find_output(&name)?, index?);
        let (output, arg) = (&mut self.signature.outputs[at], &self.signature.args[index]);
        let reason = match () {
            () if output.replaces.is_some() => "it replaces another already",
            () if output.intermediate => "callers do not see an intermediate",
            () if output.ty() != arg.ty => "one is a list, and the other is not",
            () => {
                (output.replaces, output.optional) = (Some(index), output.optional || arg.optional);
                return Some(());
            }
        };
        let message = format!("`{name}` cannot replace `{}`: {reason}", pair.key);
        self.entry
            .report
            .add(Code::BadDeclaration, name.span, message)
            .also(self.output_spans[at], "declared here")
            .fail()
    }
}

/// For each argument, the rule under `initial`.
pub fn initial(op: &Declared, catalog: &Catalog) -> Option<Vec<Option<Expr>>> {
    let (signature, report) = (&op.signature, op.entry.report);
    let is_state =
        |arg: usize| signature.is_optimizer() && signature.is_updated(arg) && signature.args[arg].name != "param";
    let mut rules = vec![None; signature.args.len()];
    all(op.entry.fields.pairs("initial").iter().map(|pair| {
        let index = op.find_arg("initial", &pair.key, |ty| ty == Type::Tensor, "tensors")?;
        if !is_state(index) {
            let draft =
                pair.error(Code::BadDeclaration, format_args!("`{}` is not the state of an optimizer", pair.key));
            return draft.help("that is what an op `updates` besides `param`, where it also takes a `grad`").fail();
        }
        let mut checker = Checker::new(signature, |slot| matches!(slot, Slot::Arg(_)), Some(catalog), report);
        let wanted = Member { ty: Ty::Tensor, optional: signature.args[index].optional };
        let rule = checker.rule(&[], &pair.expression()?, &[], wanted, "an initial value")?;
        if rule.walk().any(|expr| matches!(*expr, Expr::Slot(Slot::Arg(arg)) if is_state(arg))) {
            let draft = report.add(Code::BadDeclaration, pair.node.span, "an initial value cannot read the state");
            return draft.help("make it of `param`, `grad` and the settings").fail();
        }
        rules[index] = Some(rule);
        Some(())
    }))?;
    Some(rules)
}

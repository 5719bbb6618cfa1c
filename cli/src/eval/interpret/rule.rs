//! Walks a rule.

use opforge::__private::{Context, Frame, OpDef, Rule, Value, builtin, glue};
use opforge::Result;
use opforge_codegen::model::rule::{Callee, Expr, Kind};
use opforge_codegen::model::{Op, Signature};

use super::{Interpreted, leak, signature};

struct Walk<'a> {
    home: &'static Interpreted,
    /// The signature whose `index` tensors the rule sees as i64.
    widens: Option<&'static Signature>,
    context: &'a Context,
    frame: &'a Frame<'a>,
    locals: Vec<(&'static str, Value)>,
}

impl Interpreted {
    /// For a rule that calls no ops, and so sees each tensor as it was given.
    pub(super) fn rule(&'static self, expr: &'static Expr) -> Rule {
        self.walking(None, expr)
    }

    pub(super) fn computing_rule(&'static self, op: &'static Op, expr: &'static Expr) -> Rule {
        self.walking(Some(&op.signature), expr)
    }

    fn walking(&'static self, widens: Option<&'static Signature>, expr: &'static Expr) -> Rule {
        leak(move |context: &Context, frame: &Frame| {
            Walk { home: self, widens, context, frame, locals: Vec::new() }.value(expr)
        })
    }

    fn find(&self, callee: &Callee) -> Option<&'static OpDef> {
        match callee {
            Callee::Local(name) => Some(self.ops()[self.library.number(name)?]),
            Callee::Standard(name) => glue::standard_op(name),
            Callee::Foreign { path, number } => Some(self.uses.get(path.as_str())?.ops()[*number]),
        }
    }
}

impl Walk<'_> {
    fn values(&mut self, exprs: &'static [Expr]) -> Result<Vec<Value>> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    /// An `index` argument as it was given, if the expression names one that is to be widened.
    fn stored_index(&self, expr: &Expr) -> Option<&Value> {
        let Expr::Slot(slot) = *expr else { return None };
        self.widens?.is_index(slot).then(|| &self.frame[signature::slot(slot)])
    }

    fn value(&mut self, expr: &'static Expr) -> Result<Value> {
        let (context, outer) = (self.context, self.locals.len());
        let value = match expr {
            _ if let Some(stored) = self.stored_index(expr) => glue::as_i64(context, stored)?.into_owned(),
            Expr::Literal(literal) => signature::literal(literal).to_value(),
            Expr::None => Value::None,
            Expr::Slot(slot) => self.frame[signature::slot(*slot)].clone(),
            Expr::Local(name) => self.locals.iter().rfind(|local| local.0 == name).expect("it was checked").1.clone(),
            Expr::Shared(number, value) => glue::shared(self.frame, *number, || self.value(value))?,
            Expr::Compute => glue::compute(context),
            Expr::Count(axis) => glue::count(context, self.frame, *axis)?,
            Expr::List(items) => glue::list(&self.values(items)?),
            Expr::Tuple(items) => Value::List(self.values(items)?),
            Expr::Map { list, item, position, body } => glue::map(&self.value(list)?, |value, place| {
                self.locals.truncate(outer);
                self.locals.extend([(item.as_str(), value), (position.as_str(), place)]);
                self.value(body)
            })?,
            Expr::Block { lets, value } => {
                for (name, bound) in lets {
                    let bound = self.value(bound)?;
                    self.locals.push((name, bound));
                }
                self.value(value)?
            }
            Expr::If { condition, then, otherwise } => {
                let holds = glue::get(&self.value(condition)?)?;
                self.value(if holds { then } else { otherwise })?
            }
            Expr::Call { callee, args } => {
                let op = self.home.find(callee).expect("it was checked");
                let args = args.iter().enumerate().map(|(position, arg)| match arg {
                    Some(arg) if let Some(stored) = self.stored_index(arg) => {
                        glue::index_for(context, stored, op, position)
                    }
                    Some(arg) => self.value(arg),
                    None => Ok(Value::None),
                });
                glue::call_in_rule(context, op, &mut args.collect::<Result<Vec<_>>>()?)?
            }
            Expr::Builtin { builtin, args } => {
                let args = args.iter().zip(builtin.params).map(|(arg, kind)| match (self.stored_index(arg), kind) {
                    (Some(stored), Kind::Meta | Kind::Optional) => Ok(glue::as_i64_meta(stored).into_owned()),
                    _ => self.value(arg),
                });
                builtin::by_name(builtin.name, &args.collect::<Result<Vec<_>>>()?)
                    .expect("a test holds the two alike")?
            }
        };
        self.locals.truncate(outer);
        Ok(value)
    }
}

#[test]
fn the_runtime_has_every_builtin_by_name() {
    for each in opforge_codegen::model::rule::BUILTINS {
        assert!(builtin::by_name(each.name, &vec![Value::None; each.params.len()]).is_some(), "{}", each.name);
    }
}

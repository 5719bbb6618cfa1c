//! Lists and tuples in a rule, and subscripts of those and of tensors.

use super::builtin::named;
use super::{Checker, Member, Ty, Typed};
use crate::check::names::identifier;
use crate::diagnostic::{Code, all};
use crate::model::Literal;
use crate::model::rule::Expr;
use crate::parse::ast::{self, ExprKind, Subscript};
use crate::source::{Name, Span};

impl Checker<'_> {
    pub(super) fn list(&mut self, items: &[ast::Expr]) -> Option<Typed> {
        let typed = all(items.iter().map(|item| self.present(item)))?;
        let ty =
            typed.iter().zip(items).try_fold(Ty::Empty, |ty, (item, written)| self.with_item(ty, item, written))?;
        Some(Typed::new(Expr::List(typed.into_iter().map(|item| item.expr).collect()), ty))
    }

    /// The type of a list once an item has been added to it, or spliced in.
    fn with_item(&self, list: Ty, item: &Typed, written: &ast::Expr) -> Option<Ty> {
        Some(match (&list, &item.ty) {
            (_, Ty::Empty) => list,
            (Ty::Empty | Ty::Ints, Ty::Int | Ty::Ints) => Ty::Ints,
            (Ty::Empty | Ty::Ints | Ty::Floats, Ty::Int | Ty::Ints | Ty::Float | Ty::Floats) => Ty::Floats,
            (Ty::Empty, Ty::Tensor) => Ty::Tensors(Some(1)),
            (Ty::Empty, Ty::Tensors(_)) => item.ty.clone(),
            (Ty::Tensors(length), Ty::Tensor) => Ty::Tensors(length.and_then(|length| length.checked_add(1))),
            (Ty::Tensors(a), Ty::Tensors(b)) => Ty::Tensors(a.zip(*b).and_then(|(a, b)| a.checked_add(b))),
            (_, found) => {
                let expected = match list {
                    Ty::Ints | Ty::Floats => "a number",
                    Ty::Tensors(_) => "a `Tensor`",
                    _ => "a number or a `Tensor`",
                };
                let draft = self.mismatch(written.span, expected, found);
                return draft.help("a list holds only numbers, or only tensors").fail();
            }
        })
    }

    /// The results of an op that has a list or an optional among several.
    pub(super) fn tuple(&mut self, items: &[ast::Expr], members: &[Member], span: Span) -> Option<Typed> {
        if items.len() != members.len() {
            let message = format!("the op has {} results, but this has {}", members.len(), items.len());
            return self.report.add(Code::Arity, span, message).help("write `None` for one that is absent").fail();
        }
        let items = all(items.iter().zip(members).map(|(item, member)| {
            let typed = self.value(item)?;
            self.conform(typed, item, member, "this result")
        }))?;
        Some(Typed::new(Expr::Tuple(items), Ty::Tuple(members.to_vec())))
    }

    /// `list.map(|item, position| body)`
    pub(super) fn map(&mut self, written: &ast::Expr, names: &[Name], body: &ast::Expr) -> Option<Typed> {
        let list = self.present(written)?;
        all(names.iter().filter(|name| name.text.starts_with("__")).map(|name| identifier(name, self.report)))?;
        let Some(item_ty) = list.ty.item() else { return self.mismatch(written.span, "a list", &list.ty).fail() };
        let (item, position) = (names[0].text.clone(), names.get(1).map_or("__position", |name| &name.text).to_owned());
        if item == position {
            return self.report.add(Code::DuplicateName, names[1].span, format_args!("`{item}` is named twice")).fail();
        }
        let outer_reads = std::mem::take(&mut self.reads);
        let each = self.scoped(&[], |this| {
            this.scope.bind(&item, Some(Typed::new(Expr::Local(item.clone()), item_ty)));
            this.scope.bind(&position, Some(Typed::new(Expr::Local(position.clone()), Ty::Int)));
            this.present(body)
        });
        let inner_reads = std::mem::replace(&mut self.reads, outer_reads);
        if each.as_ref().is_none_or(|each| !each.expr.reads_local(&item)) {
            self.only_shape(&list.expr, written);
        }
        self.reads.extend(inner_reads);
        let each = each?;
        let ty = match (self.with_item(Ty::Empty, &each, body)?, &list.ty) {
            (Ty::Tensors(Some(each)), Ty::Tensors(Some(items))) => Ty::Tensors(each.checked_mul(*items)),
            (Ty::Tensors(_), _) => Ty::Tensors(None),
            (numbers, _) => numbers,
        };
        Some(Typed::new(Expr::Map { list: Box::new(list.expr), item, position, body: Box::new(each.expr) }, ty))
    }

    pub(super) fn index(&mut self, written: &ast::Expr, subscripts: &[Subscript]) -> Option<Typed> {
        let base = self.present(written)?;
        let (builtin, positions) = match (&base.ty, subscripts) {
            (Ty::Tensor, _) => return self.view(base, written, subscripts),
            (Ty::Tuple(members), [Subscript::At(position)]) => {
                let ExprKind::Int(at) = position.kind else {
                    let draft = self.mismatch(position.span, "a literal position", &Ty::Int);
                    return draft.help("take the results apart, as in `let (first, second) = f(x);`").fail();
                };
                let at = self.place(at, members.len(), &base.ty, position.span)?;
                let args = vec![base.expr, Expr::Literal(Literal::Int(at as i64))];
                return Some(members[at].clone().typed(Expr::Builtin { builtin: named("item"), args }));
            }
            (_, [subscript @ Subscript::At(_)]) => ("item", subscript.positions()),
            (_, [subscript @ Subscript::Range(_)]) => ("slice", subscript.positions()),
            (other, _) => {
                return self.mismatch(written.span, Ty::Tensor, other).help("a list takes one subscript").fail();
            }
        };
        if let (Ty::Tensors(Some(length)), [ast::Expr { kind: ExprKind::Int(at), span, .. }]) = (&base.ty, positions) {
            self.place(*at, *length, &base.ty, *span)?;
        }
        let operands = all([Some(base)].into_iter().chain(positions.iter().map(|position| self.present(position))))?;
        self.builtin(named(builtin), operands, &[std::slice::from_ref(written), positions].concat())
    }

    /// A position among so many, counted from the front.
    fn place(&self, at: i128, length: usize, ty: &Ty, span: Span) -> Option<usize> {
        let from_front = usize::try_from(if at < 0 { at + length as i128 } else { at }).ok();
        let missing = || self.report.add(Code::Arity, span, format_args!("there is no item {at} in {ty}")).fail();
        from_front.filter(|&place| place < length).or_else(missing)
    }

    fn view(&mut self, tensor: Typed, written: &ast::Expr, subscripts: &[Subscript]) -> Option<Typed> {
        if self.catalog.is_none() {
            let draft = self.report.add(Code::Unsupported, written.span, "a tensor cannot be sliced here");
            return draft.help("only shapes, dtypes and attributes are available, as in `x.shape[0]`").fail();
        }
        if subscripts.iter().filter(|subscript| matches!(subscript, Subscript::Rest)).count() > 1 {
            return self.report.add(Code::Syntax, written.span, "these subscripts have `...` twice").fail();
        }
        let mut position = |expr: &ast::Expr| {
            let typed = self.present(expr)?;
            let draft =
                || self.mismatch(expr.span, Ty::Int, &typed.ty).help("to pick by a tensor, call `index_select`");
            if typed.ty == Ty::Int { Some(typed.expr) } else { draft().fail() }
        };
        let parts = all(subscripts.iter().map(|subscript| match subscript {
            Subscript::At(at) => position(at),
            Subscript::Range(ends) => all(ends.iter().map(&mut position)).map(Expr::List),
            Subscript::Rest => Some(Expr::None),
        }))?;
        let args = vec![tensor.expr, Expr::Tuple(parts)];
        Some(Typed::new(Expr::Builtin { builtin: named("subscript"), args }, Ty::Tensor))
    }
}

//! The key `sizes`, and the proof that a call can find the size of every axis.

use super::declare::Declared;
use super::rule::{Checker, Ty};
use crate::diagnostic::{Code, all, list};
use crate::ir::{Axis, AxisSet};
use crate::model::rule::Expr;
use crate::model::{Literal, REST, Signature, Size, Slot};

pub fn sizes(op: &Declared) -> Option<Vec<Size>> {
    let (signature, report) = (&op.signature, op.entry.report);
    let mut sizes: Vec<Size> = op.axis_spans.iter().map(|_| Size { source: None, rule: None }).collect();
    all(op.entry.fields.pairs("sizes").iter().map(|pair| {
        if pair.key.text == REST {
            return pair
                .error(Code::BadDeclaration, "`..` takes no size")
                .help("it has the dimensions of the inputs")
                .fail();
        }
        let mut checker = Checker::new(signature, |slot| matches!(slot, Slot::Arg(_)), None, report);
        sizes[signature.axis(&pair.key.text)?].rule =
            Some(checker.rule(&[], &pair.expression()?, &[], Ty::Int, "a size")?);
        Some(())
    }))?;

    let rest = signature.axis(REST).filter(|&rest| signature.args.iter().any(|arg| arg.axes().has(rest)));
    let mut known: AxisSet = rest.into_iter().collect();
    // A quotient comes last, since 0/0 would make up a size that a rule has.
    while let Some((axis, source)) = (in_input(signature, known, 1).map(|(axis, source)| (axis, Some(source))))
        .or_else(|| by_rule(&sizes, known).map(|axis| (axis, None)))
        .or_else(|| in_input(signature, known, usize::MAX).map(|(axis, source)| (axis, Some(source))))
    {
        (sizes[axis].source, known) = (source, known | AxisSet::of(axis));
    }
    let Some(axis) = (0..sizes.len()).find(|&axis| !known.has(axis)) else { return Some(sizes) };
    report_unsized(op, axis, &sizes[axis], known)
}

/// The size of each axis that has the same one in every call.
pub fn fixed(sizes: &[Size]) -> Vec<Option<i64>> {
    let literal =
        |size: &Size| if let Some(Expr::Literal(Literal::Int(size @ 0..))) = size.rule { Some(size) } else { None };
    sizes.iter().map(literal).collect()
}

/// An axis that is the only unknown one in a dimension, of at most so many factors, of a tensor that is always there.
fn in_input(signature: &Signature, known: AxisSet, most_factors: usize) -> Option<(Axis, (usize, usize))> {
    let required = signature.args.iter().enumerate().filter(|(_, arg)| !arg.optional);
    let mut items = required.flat_map(|(arg, it)| it.pattern.iter().flatten().enumerate().map(move |it| (arg, it)));
    items.find_map(|(arg, (item, factors))| {
        let unknown: Vec<Axis> = factors.iter().copied().filter(|&axis| !known.has(axis)).collect();
        (unknown.len() == 1 && factors.len() <= most_factors).then(|| (unknown[0], (arg, item)))
    })
}

fn by_rule(sizes: &[Size], known: AxisSet) -> Option<Axis> {
    let is_ready = |rule: &Expr| known.covers(counted(rule));
    (0..sizes.len()).find(|&axis| !known.has(axis) && sizes[axis].rule.as_ref().is_some_and(is_ready))
}

fn counted(rule: &Expr) -> AxisSet {
    rule.walk().filter_map(|expr| if let Expr::Count(axis) = expr { Some(*axis) } else { None }).collect()
}

fn report_unsized<T>(op: &Declared, axis: Axis, size: &Size, known: AxisSet) -> Option<T> {
    let (signature, name) = (&op.signature, op.signature.axis_names(AxisSet::of(axis))[0]);
    let having = || signature.args.iter().filter(|arg| arg.axes().has(axis));
    let add_rule = format!("give it a rule, as in `sizes: {{{name}: 2}}`");
    let (note, help) = match &size.rule {
        _ if name == REST => {
            ("no input has it".to_owned(), "name the output's dimensions, or give an input `..`".to_owned())
        }
        Some(rule) => {
            let waiting = list(signature.axis_names(counted(rule) - known), "and");
            (
                format!("its rule needs the size of {waiting}, which is not known either"),
                "size one of them from an input or an attribute".to_owned(),
            )
        }
        None if having().any(|arg| !arg.optional) => {
            ("it shares its dimension with another axis of unknown size".to_owned(), add_rule)
        }
        None if having().next().is_some() => {
            ("only an optional tensor has it, and that may be absent".to_owned(), add_rule)
        }
        None => {
            let help = match name.len() {
                1 => add_rule,
                _ => format!("{add_rule}; if it is several axes, put spaces between them"),
            };
            (format!("no input has it; the call gives the size of {}", list(signature.axis_names(known), "and")), help)
        }
    };
    let draft =
        op.entry.report.add(Code::UnsizedAxis, op.axis_spans[axis], format_args!("nothing gives the size of `{name}`"));
    draft.note(note).help(help).fail()
}

//! The op reference: a Markdown page made from checked definitions.

use std::collections::BTreeSet;

use crate::derive::Analysis;
use crate::model::rule::Callee;
use crate::model::{Backward, Body, Composite, Fused, Library, Op, Slot};
use crate::print::slot_name;

/// A section for each public op, by name, then one for each private helper.
pub(crate) fn page(library: &Library) -> String {
    let mut ops: Vec<&Op> = library.ops.iter().collect();
    ops.sort_by_key(|op| (op.private, &op.name));
    let (public, private) = ops.split_at(ops.partition_point(|op| !op.private));
    let index: Vec<_> = public.iter().map(|op| link(&op.name)).collect();
    let mut parts = vec![
        "# Op reference".to_owned(),
        "`opforge reference` makes this page from the YAML. `opforge explain OP` shows a derived gradient.".to_owned(),
        "A `dim` counts from the end if it is negative, and a 0-d tensor accepts 0 and -1 unless its op needs a dimension. \
         The tensors of a formula broadcast. An op with a composite rule has gradients of every order."
            .to_owned(),
        index.join(" "),
        "## Ops".to_owned(),
    ];
    parts.extend(public.iter().map(|op| section(library, op)));
    if !private.is_empty() {
        parts.push("## Helpers\n\nThese are private: only the ops above call them.".to_owned());
        parts.extend(private.iter().map(|op| section(library, op)));
    }
    parts.join("\n\n") + "\n"
}

fn link(name: &str) -> String {
    format!("[{name}](#{})", name.to_lowercase())
}

fn section(library: &Library, op: &Op) -> String {
    let classes = [
        (op.dtypes.float, "floats"),
        (op.dtypes.int, "i64"),
        (op.dtypes.float && op.dtypes.int && op.dtypes.bool, "i32, i8, u8"),
        (op.dtypes.bool, "bool"),
        (op.dtypes.bool_as_int, "bool as i64"),
    ];
    let dtypes: Vec<_> = classes.iter().filter(|class| class.0).map(|class| class.1).collect();
    let takes_tensors = op.signature.args.iter().any(|arg| arg.ty.is_tensor());
    let mut facts = Vec::from_iter(takes_tensors.then(|| format!("Dtypes: {}", dtypes.join(", "))));
    let through =
        if let Backward::Through = op.backward { "Forward and gradient: through" } else { "Forward: through" };
    facts.push(match &op.body {
        Body::Formula(_) => "Forward: a fused formula".to_owned(),
        Body::Kernel { .. } => "Forward: a kernel".to_owned(),
        Body::InvokeFunction(_) => format!("{through} other ops"),
        Body::Invoke(rule) => {
            let callees = rule.callees().map(|callee| match callee {
                Callee::Local(name) => link(name),
                Callee::Standard(name) => format!("`{name}`"),
                Callee::Foreign { path, number } => format!("`{path}::{}`", library.uses[path].ops[*number].name),
            });
            let callees = Vec::from_iter(BTreeSet::from_iter(callees));
            format!("{through} {}", if callees.is_empty() { "no op".to_owned() } else { callees.join(", ") })
        }
    });
    facts.extend(gradient(op));
    let facts: Vec<_> = facts.iter().map(|fact| format!("- {fact}")).collect();
    let parts = [
        format!("### {}", op.name),
        format!("`{}{}`", op.name, op.signature),
        op.doc.trim().to_owned(),
        facts.join("\n"),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn gradient(op: &Op) -> Vec<String> {
    let analysis = Analysis::new(op);
    let (fused, has_rule) = match &op.backward {
        Backward::Through => return Vec::new(),
        Backward::None => return vec!["Gradient: none".to_owned()],
        Backward::Auto => ("a fused formula, derived", analysis.composite.is_some()),
        Backward::Written(gradient) => {
            let fused = match gradient.fused {
                Some(Fused::Formula { .. }) => "a fused formula, written",
                Some(Fused::Kernel(_)) => "a kernel",
                None => return vec!["Gradient: a composite rule".to_owned(), retained(&analysis)],
            };
            (
                fused,
                analysis.composite.is_some()
                    || matches!(gradient.composite, Composite::Rules { .. } | Composite::Function(_)),
            )
        }
    };
    vec![
        format!("Gradient: {fused}, {} composite rule", if has_rule { "and a" } else { "but no" }),
        retained(&analysis),
    ]
}

fn retained(analysis: &Analysis) -> String {
    let signature = &analysis.op.signature;
    let name = |slot| format!("`{}`", slot_name(signature, slot));
    let parts = signature.differentiable_args().enumerate().map(|(index, arg)| {
        let kept: Vec<_> = analysis.retained(index).into_iter().map(name).collect();
        format!("for {}, {}", name(Slot::Arg(arg)), if kept.is_empty() { "nothing".to_owned() } else { kept.join(" ") })
    });
    format!("Retains: {}", parts.collect::<Vec<_>>().join("; "))
}

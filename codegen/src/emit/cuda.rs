//! Each loop's work on one element, as a CUDA C function. The runtime's template puts a kernel around them.

use std::fmt::Write;

use super::values::Values;
use crate::ir::{Id, Node, Ty};
use crate::model::{Body, Signature};
use crate::schedule::loops::Loop;
use crate::schedule::regions::Schedule;
use crate::schedule::stages::Plan;
use crate::schedule::{Passes, Scheduled};

/// An op's CUDA, for people to read: its formula, and all its gradients.
pub(crate) fn listing(Scheduled { analysis, passes, .. }: &Scheduled) -> String {
    let (op, signature) = (analysis.op, &analysis.op.signature);
    let (forward, backward) = match (passes, &op.body) {
        (Some(Passes::Rows { forward, backward }), _) => {
            (stages(signature, forward), backward.first().map(|all| stages(signature, &all.plan)))
        }
        (Some(Passes::Regions { forward, backward }), _) => {
            (regions(signature, forward), backward.as_ref().map(|all| regions(signature, all)))
        }
        (None, Body::Kernel { cuda: Some(function), .. }) => {
            return format!("// `{}` runs the function `{function}`.\n", op.name);
        }
        (None, _) => return format!("// `{}` is not a formula, so no CUDA is generated for it.\n", op.name),
    };
    let backward = backward.map(|functions| format!("\nnamespace backward {{\n{functions}}}\n"));
    format!("namespace forward {{\n{forward}}}\n{}", backward.unwrap_or_default())
}

pub(super) fn stages(signature: &Signature, plan: &Plan) -> String {
    let values = Values { signature, graph: &plan.graph, scalars: &plan.scalars };
    plan.stages
        .iter()
        .enumerate()
        .filter_map(|(number, stage)| Some(function(values, stage.code.as_ref()?, number)))
        .collect()
}

pub(super) fn regions(signature: &Signature, schedule: &Schedule) -> String {
    let values = Values { signature, graph: &schedule.graph, scalars: &schedule.scalars };
    let regions = schedule.regions.iter().flat_map(|region| std::iter::once(region).chain(&region.parts));
    regions.filter_map(|region| Some(function(values, region.code.as_ref()?, region.number))).collect()
}

fn function(values: Values, code: &Loop, number: usize) -> String {
    let graph = values.graph;
    let value = |id: Id| match graph[id] {
        Node::Number(bits) => literal(f64::from_bits(bits)),
        Node::Whole(i64::MIN) => format!("i64(-{}LL - 1)", i64::MAX),
        Node::Whole(value) => format!("i64({value}LL)"),
        Node::Bool(value) => value.to_string(),
        // The suffix keeps an argument's name clear of C's macros and functions, such as `M_PI_2`.
        _ => values.name(id) + "_",
    };
    let stored = |id: Id| if graph.ty(id) == Ty::Whole { "i64" } else { "T" };
    let reads = code.operands.iter().enumerate().map(|(at, operand)| format!(", {} read{at}", stored(operand.id)));
    let results = code.results.iter().enumerate().map(|(at, &id)| format!(", {}& result{at}", stored(id)));
    let parameters: String = reads.chain(results).collect();
    let mut text = format!("DEVICE void stage{number}(const T* scalars, const i64* wholes{parameters}) {{\n");
    for id in code.values_until(graph, |id| values.scalars.position(id).is_some()) {
        let (ty, test) = if graph.ty(id) == Ty::Bool { ("bool", " != 0") } else { (stored(id), "") };
        let expression = match (&graph[id], values.scalars.position(id)) {
            _ if let Some(read) = code.position_of(id) => format!("read{read}{test}"),
            (_, Some(scalar)) if graph.ty(id) == Ty::Whole => format!("wholes[{scalar}]"),
            (_, Some(scalar)) => format!("scalars[{scalar}]{test}"),
            (Node::Apply(primitive, operands), _) => (["{a}", "{b}", "{c}"].iter().zip(operands))
                .fold(primitive.info().cuda.to_owned(), |text, (hole, &operand)| text.replace(hole, &value(operand))),
            _ => continue,
        };
        let _ = writeln!(text, "    const {ty} {} = {expression};", value(id));
    }
    for (position, &id) in code.results.iter().enumerate() {
        let _ = writeln!(text, "    result{position} = {};", value(id));
    }
    text + "}\n"
}

fn literal(value: f64) -> String {
    match value {
        _ if value.is_nan() => "of(not_a_number())".into(),
        f64::INFINITY => "of(infinity())".into(),
        f64::NEG_INFINITY => "of(-infinity())".into(),
        _ => format!("of({value:?})"),
    }
}

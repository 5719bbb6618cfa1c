//! The stages of a pass as CUDA C, each a function of one element. The runtime's template puts a kernel around them.

use std::fmt::Write;

use super::loops::name;
use crate::derive::plan::{Plan, Stage};
use crate::formula::{Id, Node, Ty};
use crate::model::{Body, Signature};
use crate::retention::Analysis;

/// All of an op's CUDA, for people to read.
pub(crate) fn listing(analysis: &Analysis) -> String {
    let op = analysis.op;
    let (Body::Formula(formula), Some(derived)) = (&op.body, &analysis.formula) else {
        return match &op.body {
            Body::Kernel { cuda: Some(function), .. } => format!("// `{}` runs the function `{function}`.\n", op.name),
            _ => format!("// `{}` is not a formula, so no CUDA is generated for it.\n", op.name),
        };
    };
    let forward = ("forward", Plan::forward(op, derived, formula.reduce.is_some()));
    let backward = derived.gradients.as_ref().map(|gradients| ("backward", Plan::backward(op, derived, gradients)));
    let section = |(pass, plan)| format!("namespace {pass} {{\n{}}}\n", stages(&op.signature, &plan));
    [forward].into_iter().chain(backward).map(section).collect::<Vec<_>>().join("\n")
}

pub(super) fn stages(signature: &Signature, plan: &Plan) -> String {
    plan.stages.iter().enumerate().map(|(number, stage)| function(signature, plan, stage, number)).collect()
}

fn function(signature: &Signature, plan: &Plan, stage: &Stage, number: usize) -> String {
    let (graph, results) = (&plan.graph, stage.results());
    if results.is_empty() {
        return String::new();
    }
    let value = |id: Id| match graph[id] {
        Node::Number(bits) => literal(f64::from_bits(bits)),
        Node::Bool(value) => value.to_string(),
        // The suffix keeps an argument's name clear of C's macros and functions, such as `M_PI_2`.
        Node::Read { .. } => name(signature, graph, id).replace(|letter: char| !letter.is_ascii(), "u") + "_",
        _ => name(signature, graph, id),
    };
    let mut text = format!("DEVICE void stage{number}(const T* scalars, const T* reads, T* results) {{\n");
    for id in graph.reachable_until(results.iter().copied(), |id| stage.read_of(id).is_some()) {
        let (ty, test) = if graph.ty(id) == Ty::Bool { ("bool", " != 0") } else { ("T", "") };
        let expression = match &graph[id] {
            Node::Number(_) | Node::Bool(_) => continue,
            _ if let Some(read) = stage.read_of(id) => format!("reads[{read}]{test}"),
            _ if let Ok(scalar) = plan.scalars.binary_search(&id) => format!("scalars[{scalar}]{test}"),
            Node::Apply(primitive, operands) => (["{a}", "{b}", "{c}"].iter().zip(operands))
                .fold(primitive.info().cuda.to_owned(), |text, (hole, &operand)| text.replace(hole, &value(operand))),
            checked => value(checked.operands()[0]),
        };
        let _ = writeln!(text, "    const {ty} {} = {expression};", value(id));
    }
    for (position, &id) in results.iter().enumerate() {
        let _ = writeln!(text, "    results[{position}] = {};", value(id));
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

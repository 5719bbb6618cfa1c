//! On random formulas, `backward: auto` agrees with finite differences, and passes the build-time check as text.

use proptest::prelude::*;
use proptest::sample::select;

use super::{check, seeded};
use crate::check::numeric::point::{Extent, Space};
use crate::derive::Analysis;
use crate::evaluate::{Interpreter, Point, Random};
use crate::ir::{Node, Primitive, Ty};
use crate::model::{Body, Formula, Op};

/// Numeric expressions over every primitive, with `x` and `y` per element, `s` per row, and `a` an attribute.
fn formulas() -> impl Strategy<Value = String> {
    let calls = |arity: usize| {
        let fits = |each: &&Primitive| {
            each.info().operands == vec![Some(Ty::Number); arity] && each.info().result == Some(Ty::Number)
        };
        // Finite differences cannot see that a gradient was stopped.
        Primitive::ALL
            .iter()
            .filter(fits)
            .filter(|each| **each != Primitive::Detach)
            .map(|each| each.info().name)
            .collect::<Vec<_>>()
    };
    let leaves = select(&["x", "x", "x", "y.unwrap_or(0.7)", "s", "a", "0.3", "2", "-1.5", "index()"][..])
        .prop_map(str::to_owned);
    leaves.prop_recursive(4, 16, 3, move |inner| {
        let (two, tests) = (|| [inner.clone(), inner.clone()], select(&["<", ">=", "> 0.2 && 0.5 <", "< 0 || x >"][..]));
        prop_oneof![
            4 => (select(calls(1)), inner.clone()).prop_map(|(f, a)| format!("{f}({a})")),
            2 => (select(calls(2)), two()).prop_map(|(f, [a, b])| format!("{f}({a}, {b})")),
            3 => (select(&["+", "-", "*", "/"][..]), two()).prop_map(|(f, [a, b])| format!("({a} {f} {b})")),
            2 => (select(&["sum", "mean", "max", "min"][..]), inner.clone()).prop_map(|(f, a)| format!("{f}({a})")),
            2 => (tests, two(), two()).prop_map(|(f, [a, b], [c, d])| format!("(if {a} {f} {b} + 0.123 {{ {c} }} else {{ {d} }})")),
            1 => two().prop_map(|[a, b]| format!("{{ let v = {a}; v * {b} + v }}")),
        ]
    })
}

fn definition(formula: &str, backward: &str) -> String {
    format!(
        "- op: f\n  args: (Tensor x, Tensor? y, Tensor s, float a)\n  per_row: s\n  reduce: -1\n  formula: |\n    {formula}\n  \
         backward: {backward}\n"
    )
}

/// The slope of the sum of `out * out_grad` along one number of an argument, if two step sizes and both sides agree.
fn slope(formula: &Formula, point: &Point, arg: usize, lane: usize) -> Option<f64> {
    let interpreter = Interpreter::new(&formula.graph, &formula.outputs, &[]);
    let loss = |step: f64| {
        let mut moved = point.clone();
        moved.args[arg][lane] += step;
        let values = interpreter.run(&moved, None, None);
        let is_tame = interpreter
            .nodes
            .iter()
            .all(|&id| values.all(id).iter().all(|dual| dual.value.is_nan() || dual.value.abs() < 1e4));
        let terms = point.output_grads[0].iter().zip(values.all(formula.outputs[0]));
        if is_tame { terms.map(|(grad, dual)| grad * dual.value).sum() } else { f64::NAN }
    };
    let slopes = [(-1e-6, 1e-6), (-1e-5, 1e-5), (0.0, 1e-7), (-1e-7, 0.0)]
        .map(|(from, to)| (loss(to) - loss(from)) / (to - from));
    slopes.iter().all(|other| (other - slopes[0]).abs() < 1e-5 * (1.0 + slopes[0].abs())).then_some(slopes[0])
}

/// Compares each derived gradient at a few points, and returns how many comparisons could be made.
fn compare(op: &Op, seed: u64) -> Result<usize, TestCaseError> {
    let (Body::Formula(formula), Some(derived)) = (&op.body, Analysis::new(op).formula) else { unreachable!() };
    let gradients = derived.gradients.as_ref().unwrap();
    let interpreter = Interpreter::new(&derived.graph, &derived.outputs, gradients);
    let space =
        Space { args: &op.signature.args, dtypes: op.dtypes, output_axes: &formula.output_axes, extent: Extent::Row };
    let mut compared = 0;
    for number in 0..6 {
        let point = space.draw(number, &mut Random(seed ^ number as u64));
        let values = interpreter.run(&point, None, None);
        for (arg, &gradient) in op.signature.differentiable_args().zip(gradients) {
            let lanes: Vec<_> = (0..point.shape.sizes()[0]).map(|lane| values.at(gradient, lane)).collect();
            let is_summed = point.args[arg].len() == 1 && !derived.gradient_axes(op, arg, gradient).is_empty();
            for lane in 0..point.args[arg].len() {
                let given = if is_summed { lanes.iter().map(|dual| dual.value).sum() } else { lanes[lane].value };
                // As in PyTorch, a zero gradient times an infinite derivative, as of `sqrt(x - x)`, is NaN.
                if let Some(slope) = slope(formula, &point, arg, lane).filter(|_| !is_singular(formula, &point)) {
                    prop_assert!(
                        (given - slope).abs() < 1e-4 * (1.0 + slope.abs()),
                        "argument {arg}: {given}, not {slope}, at {point:?}"
                    );
                    compared += 1;
                }
            }
        }
    }
    Ok(compared)
}

/// Whether a function that is evaluated in a taken branch has no finite derivative there.
fn is_singular(formula: &Formula, point: &Point) -> bool {
    let interpreter = Interpreter::new(&formula.graph, &formula.outputs, &[]);
    let values = interpreter.run(point, None, None);
    interpreter.live(&values, formula.outputs.iter().copied()).into_iter().any(|(id, lane)| {
        use Primitive as P;
        let Node::Apply(primitive, operands) = &formula.graph[id] else { return false };
        let a = values.at(operands[0], lane).value;
        !values.at(id, lane).value.is_finite()
            || match primitive {
                P::Sqrt | P::Hypot => values.at(id, lane).value == 0.0,
                P::Pow => a <= 0.0,
                P::Asin | P::Acos | P::Acosh => a.abs() == 1.0,
                _ => false,
            }
    })
}

#[test]
fn auto_agrees_with_finite_differences() {
    let (compared, config) = (std::cell::Cell::new(0), proptest::test_runner::contextualize_config(seeded(1000)));
    let cases = config.cases as usize;
    let outcome = proptest::test_runner::TestRunner::new(config).run(&(formulas(), any::<u64>()), |(formula, seed)| {
        let (library, diagnostics) = check(definition(&formula, "auto"));
        prop_assert!(!diagnostics.has_errors(), "{diagnostics}");
        compared.set(compared.get() + compare(&library.unwrap().ops[0], seed)?);
        Ok(())
    });
    outcome.unwrap();
    assert!(compared.get() > 15 * cases, "only {} comparisons", compared.get());
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_derived_gradient_passes_as_a_written_one(formula in formulas()) {
        let library = check(definition(&formula, "auto")).0.unwrap();
        let text = crate::inspect::derived(&Analysis::new(&library.ops[0])).unwrap().replace('\n', "\n    ");
        let entry = format!("- backward_op: g\n  forward: f\n  formula: |\n    {text}\n");
        let (_, diagnostics) = check(definition(&formula, "g") + &entry);
        prop_assert!(!diagnostics.has_errors(), "{diagnostics}");
    }
}

//! Every standard op in f32 against f64, on inputs that make careless formulas cancel or overflow.

use super::cases;
use super::run::{Outcome, PLAIN, differentiate, map_floats, numbers};
use crate::op::Value;
use crate::op::def::{Body, OpDef};
use crate::random::Stream;
use crate::{DType, Result, Tensor, ops};

/// The inputs of each regime, made from normal draws.
type Regime = (&'static str, fn(f64) -> f64);

const REGIMES: [Regime; 12] = [
    ("plain", |z| z),
    ("tiny", |z| z * 1e-25),
    ("small", |z| z * 1e-5),
    ("tails", |z| z * 3.0 + 9.0_f64.copysign(z)),
    ("far tails", |z| z * 20.0 + 80.0_f64.copysign(z)),
    ("large", |z| z * 1e9),
    ("huge", |z| z * 1e18),
    ("vast", |z| z * 1e30),
    ("large mean", |z| z + 1e6),
    ("constant", |_| 101_325.3),
    ("masked", |z| if z < -0.3 { f64::NEG_INFINITY } else { z }),
    ("all masked", |_| f64::NEG_INFINITY),
];

/// Where digits are still lost, as the docs of these ops say.
const KNOWN: [(&str, Part, &[&str]); 23] = [
    ("tanh", Part::Gradients, &["tails"]),
    ("sigmoid", Part::Gradients, &["tails"]),
    ("sinc", Part::Gradients, &["large", "large mean"]),
    ("softmax", Part::Gradients, &["far tails"]),
    ("layer_norm", Part::Results, &["vast"]),
    ("layer_norm", Part::Gradients, &["vast"]),
    ("group_norm", Part::Results, &["vast"]),
    ("group_norm", Part::Gradients, &["vast"]),
    ("batch_norm", Part::Results, &["vast"]),
    ("batch_norm", Part::Gradients, &["vast"]),
    ("normalize_batch", Part::Results, &["vast"]),
    ("cosine_similarity", Part::Gradients, &["large mean", "constant"]),
    ("cdist", Part::Results, &["tiny", "vast"]),
    ("cdist", Part::Gradients, &["tiny", "vast"]),
    ("grid_sample", Part::Results, &["large"]),
    ("grid_sample", Part::Gradients, &["large", "huge", "vast", "large mean", "constant"]),
    ("swiglu", Part::Gradients, &["vast"]),
    ("cross_entropy", Part::Results, &["vast"]),
    ("cross_entropy", Part::Gradients, &["vast"]),
    ("linear_cross_entropy", Part::Results, &["large mean"]),
    ("linear_cross_entropy", Part::Gradients, &["large mean", "constant"]),
    ("scaled_dot_product_attention", Part::Results, &["vast"]),
    ("scaled_dot_product_attention", Part::Gradients, &["tails", "far tails", "vast", "large mean", "constant"]),
];

const TOLERANCE: f64 = 2e-5;
/// Numbers outside this range are not ordinary: f32 is about to lose them.
const ORDINARY: std::ops::Range<f64> = 1e-34..1e37;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Results,
    Gradients,
}

/// The largest error, relative to each element or else to the largest. Only ordinary results count.
fn error(narrow: &Tensor, wide: &Tensor, elementwise: bool) -> Result<f64> {
    let (narrow, wide) = (numbers(narrow)?, numbers(wide)?);
    let largest = wide.iter().filter(|right| right.abs() < ORDINARY.end).fold(0.0, |most, right| right.abs().max(most));
    let error = |(found, right): (&f64, &f64)| {
        let scale = if elementwise { right.abs() } else { largest };
        let error = (found - right).abs() / scale.max(ORDINARY.start);
        if error.is_nan() { f64::INFINITY } else { error }
    };
    Ok(narrow.iter().zip(&wide).filter(|(_, right)| right.abs() < ORDINARY.end).map(error).fold(0.0, f64::max))
}

/// The errors of the results and of the gradients.
fn errors(op: &'static OpDef, args: &[Value], fill: fn(f64) -> f64) -> Result<[f64; 2]> {
    let narrow = map_floats(args, |_, tensor| {
        let draws = numbers(&ops::randn(tensor.shape(), DType::F64)?)?;
        Tensor::from_slice(&draws.into_iter().map(|z| fill(z) as f32).collect::<Vec<_>>(), tensor.shape())
    })?;
    let wide = map_floats(&narrow, |_, tensor| tensor.cast(DType::F64))?;
    let [narrow, wide]: [Outcome; 2] = [differentiate(op, &narrow, PLAIN)?, differentiate(op, &wide, PLAIN)?];
    let shapes: Vec<_> = args.iter().filter_map(Value::shape).collect();
    let elementwise =
        matches!(op.body, Body::Formula { reduce: None, .. }) && shapes.iter().all(|shape| *shape == shapes[0]);
    let worst = |narrow: Vec<&Tensor>, wide: Vec<&Tensor>| {
        narrow
            .into_iter()
            .zip(wide)
            .try_fold(0.0, |worst, (narrow, wide)| error(narrow, wide, elementwise).map(|error| error.max(worst)))
    };
    let results = worst(narrow.outputs.iter().collect(), wide.outputs.iter().collect())?;
    for output in &wide.outputs {
        // Only in f64 would such a result be finite, and so count in what is differentiated.
        if numbers(output)?.iter().any(|right| right.is_finite() && right.abs() >= ORDINARY.end) {
            return Ok([results, 0.0]);
        }
    }
    Ok([results, worst(narrow.gradients.iter().flatten().collect(), wide.gradients.iter().flatten().collect())?])
}

#[test]
fn f32_keeps_its_digits_but_where_the_reference_says_not() -> Result<()> {
    let mut surprises = Vec::new();
    for op in ops::OPS.iter().map(|op| op.0).filter(|op| !op.random && op.name != "multinomial") {
        let cases = Stream::new(0).scope(|| cases::of(op))?;
        for (regime, fill) in REGIMES {
            for args in &cases {
                let errors = Stream::new(1).scope(|| errors(op, args, fill))?;
                for (part, error) in [Part::Results, Part::Gradients].into_iter().zip(errors) {
                    let is_known =
                        KNOWN.iter().any(|known| known.0 == op.name && known.1 == part && known.2.contains(&regime));
                    if error > TOLERANCE && !is_known {
                        surprises.push(format!("{}: {part:?} are off by {error:.0e} on {regime} inputs", op.name));
                    }
                }
            }
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    Ok(())
}

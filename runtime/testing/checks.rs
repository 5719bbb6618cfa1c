//! The checks that are made on one call.

use opforge_kernels::formula::Forced;

use super::hosted;
use super::run::{
    Method, Outcome, PLAIN, Trainable, differentiate, inputs, is_finite, map_floats, map_tensors, numbers, outputs,
};
use crate::autograd::CompositeMode;
use crate::op::Value;
use crate::op::def::{OpDef, Role, Type};
use crate::{DType, Error, ErrorKind, Result, Tensor, ensure, ops};

/// For two f64 computations that differ only in the order of their roundings.
const ROUNDING: f64 = 1e-9;
const TOLERANCES: [(DType, f64); 3] = [(DType::F32, 1e-4), (DType::F16, 1e-2), (DType::BF16, 6e-2)];
const STEP: f64 = 1e-6;
/// Of a larger input, only this many elements are nudged.
const MAX_NUDGES: usize = 12;
const MAX_SUBSET_INPUTS: usize = 6;

pub(super) fn all(op: &'static OpDef, args: &[Value]) -> Result<()> {
    let case = Case { op, args, inputs: inputs(op, args) };
    let plain = differentiate(op, args, PLAIN)?;
    case.compare(
        "with strided inputs",
        &differentiate(op, &map_tensors(args, |_, tensor| strided(tensor))?, PLAIN)?,
        &plain,
        ROUNDING,
    )?;
    let tiny = Forced { route: None, tiny_blocks: true };
    case.compare("in tiny blocks", &tiny.scope(|| differentiate(op, args, PLAIN))?, &plain, ROUNDING)?;
    case.check_dtypes(&plain)?;
    hosted::check_shapes(op, args, &plain.outputs)?;
    if case.inputs.is_empty() {
        return Ok(());
    }
    let results = plain.outputs.iter().filter(|output| output.dtype().is_float()).map(numbers);
    let results = results.collect::<Result<Vec<_>>>()?.concat();
    ensure!(
        results.is_empty() || results.iter().any(|value| value.is_finite()),
        Argument,
        "no result is finite, so this call tests no gradient; choose other inputs for the example"
    );
    case.check_both_orders(&plain).map_err(|error| match &op.gradient {
        Some(gradient) => error.context(format_args!("checking `{}`", gradient.name)),
        None => error,
    })
}

/// The same values, in reversed dimension order and with gaps.
fn strided(tensor: &Tensor) -> Result<Tensor> {
    let reversed: Vec<_> = (0..tensor.ndim()).rev().collect();
    let doubled: Vec<_> = tensor.shape().iter().rev().copied().chain([2]).collect();
    tensor.permute(&reversed)?.unsqueeze(-1)?.expand(doubled)?.contiguous()?.select(-1, 1)?.permute(reversed)
}

struct Case<'a> {
    op: &'static OpDef,
    args: &'a [Value],
    inputs: Vec<Trainable>,
}

impl Case<'_> {
    fn check_both_orders(&self, plain: &Outcome) -> Result<()> {
        self.check_gradients(PLAIN, plain)?;
        for (actual, expected) in hosted::gradients(self.op, self.args)? {
            compare_gradients("for a host, a gradient", &actual, &expected, ROUNDING)?;
        }
        let second = Method { second_order: true, ..PLAIN };
        match differentiate(self.op, self.args, second) {
            Err(error) if error.kind() == ErrorKind::Autograd && error.to_string().contains("no second derivative") => {
                Ok(())
            }
            outcome => self.check_gradients(second, &outcome?).map_err(|error| error.context("at second order")),
        }
    }

    fn check_gradients(&self, method: Method, all: &Outcome) -> Result<()> {
        if all.exact {
            self.check_differences(method, all)?;
        }
        let subsets =
            if method.second_order { 0..0 } else { 1..(1_u64 << self.inputs.len().min(MAX_SUBSET_INPUTS)) - 1 };
        for method in subsets.map(|trainable| Method { trainable, ..method }).chain([method]) {
            let names = self.inputs.iter().enumerate().filter(|(index, _)| method.trainable >> (index % 64) & 1 == 1);
            let trainable = format!("with {:?} trainable", names.map(|(_, input)| &input.name).collect::<Vec<_>>());
            let fused = differentiate(self.op, self.args, method)?;
            self.compare(&trainable, &fused, all, ROUNDING)?;
            let composite = CompositeMode::new().scope(|| differentiate(self.op, self.args, method))?;
            self.compare(&format!("in composite mode, {trainable}"), &composite, all, ROUNDING)?;
            let recomputed = differentiate(self.op, self.args, Method { recomputed: true, ..method })?;
            self.compare(
                &format!("inside recompute, {trainable}"),
                &recomputed,
                &fused,
                if method.second_order { ROUNDING } else { 0.0 },
            )?;
        }
        Ok(())
    }

    fn check_differences(&self, method: Method, outcome: &Outcome) -> Result<()> {
        // A result that is not finite may turn the zero gradient that it is given into a NaN.
        let excuses_nan = !is_finite(&outcome.outputs)?;
        for (input, gradient) in self.inputs.iter().zip(outcome.gradients.iter().flatten()) {
            let (tensor, gradient) = (input.of(self.args), numbers(gradient)?);
            let values = numbers(tensor)?;
            for element in (0..values.len()).step_by(values.len().div_ceil(MAX_NUDGES).max(1)) {
                let slope = |step: f64| -> Result<f64> {
                    let (mut values, mut args) = (values.clone(), self.args.to_vec());
                    values[element] += step;
                    input.replace(&mut args, Tensor::from_slice(&values, tensor.shape())?);
                    let trainable = if method.second_order { method.trainable } else { 0 };
                    Ok((differentiate(self.op, &args, Method { trainable, ..method })?.loss - outcome.loss) / step)
                };
                // A large number would absorb a fixed step, and a tiny one would be carried past zero.
                let size = values[element].abs();
                let step = if size.is_normal() && !(1e-4..=1e2).contains(&size) { STEP * size } else { STEP };
                let (right, left) = (slope(step)?, slope(-step)?);
                let (expected, actual) = ((right + left) / 2.0, gradient[element]);
                let noise = 1e-5 * (1.0 + expected.abs()) + 16.0 * f64::EPSILON * outcome.loss.abs() / step;
                // Where the two sides differ there is a kink, at which any slope between them will do.
                let agrees = (actual - expected).abs() <= noise + (right - left).abs() || !expected.is_finite();
                ensure!(
                    agrees || excuses_nan && actual.is_nan(),
                    Autograd,
                    "the gradient of {} at element {element}, which is {}, is {actual}, but finite differences give {expected}",
                    input.name,
                    values[element]
                );
            }
        }
        Ok(())
    }

    fn check_dtypes(&self, wide: &Outcome) -> Result<()> {
        let has_role =
            |arg: usize, role| matches!(self.op.args[arg].ty, Type::Tensor(own, _) | Type::Tensors(own) if own == role);
        let has_mixed = self.inputs.iter().any(|input| has_role(input.arg, Role::Mixed));
        for ((dtype, tolerance), mixed) in TOLERANCES.into_iter().flat_map(|each| [(each, false), (each, true)]) {
            if self.op.dtypes.float && (has_mixed || !mixed) {
                let own = |arg| if mixed && has_role(arg, Role::Mixed) { DType::F32 } else { dtype };
                let (how, args) = (format!("in {dtype}"), map_floats(self.args, |arg, tensor| tensor.cast(own(arg)))?);
                let narrow = differentiate(self.op, &args, PLAIN).map_err(|error| error.context(&how))?;
                if floats_of(&args)? == floats_of(self.args)? && !overflows(wide, &narrow)? {
                    self.compare(&how, &narrow, wide, tolerance)?;
                }
            }
        }
        if !(self.op.dtypes.float && self.op.dtypes.int) {
            return Ok(());
        }
        // Whole numbers, and none of them zero. Where f64 then gives whole numbers, i64 must give the same.
        let whole_attribute =
            |value: &Value| if let Value::Float(value) = value { value.round().into() } else { value.clone() };
        let args: Vec<_> = self.args.iter().map(whole_attribute).collect();
        let whole = |dtype, roles: &[Role]| {
            let round =
                |tensor: &Tensor| ops::r#where(tensor.lt(0)?, tensor.floor()?, (tensor.floor()? + 1.0)?)?.cast(dtype);
            let is_rounded = |arg| roles.iter().any(|&role| has_role(arg, role));
            let args =
                map_floats(&args, |arg, tensor| if is_rounded(arg) { round(tensor) } else { Ok(tensor.clone()) });
            outputs(self.op, &args?)
        };
        let both = |roles| Ok::<_, Error>((whole(DType::I64, roles)?, whole(DType::F64, roles)?));
        let (exact, floats) = match both(&[Role::Shared]) {
            // A kernel may have a rule of its own that ties a tensor of any dtype to the others.
            Err(error) if error.kind() == ErrorKind::DType => both(&[Role::Shared, Role::Any]),
            results => results,
        }?;
        for (index, (exact, float)) in exact.iter().zip(floats).enumerate() {
            if numbers(&float)?.iter().all(|value| value.fract() == 0.0) {
                compare(&format!("in i64, output {index}"), exact, &float, 0.0)?;
            }
        }
        Ok(())
    }

    fn compare(&self, how: &str, actual: &Outcome, expected: &Outcome, tolerance: f64) -> Result<()> {
        for (index, (actual, expected)) in actual.outputs.iter().zip(&expected.outputs).enumerate() {
            compare(&format!("{how}, output {index}"), actual, expected, tolerance)?;
        }
        for (input, pair) in self.inputs.iter().zip(actual.gradients.iter().zip(&expected.gradients)) {
            if let (Some(actual), Some(expected)) = pair {
                compare_gradients(&format!("{how}, the gradient of {}", input.name), actual, expected, tolerance)?;
            }
        }
        Ok(())
    }
}

/// The bits of all the numbers, by which to tell whether a dtype holds them.
fn floats_of(args: &[Value]) -> Result<Vec<u64>> {
    let tensors = args.iter().flat_map(Value::items).filter_map(Value::tensor).map(numbers);
    let numbers = tensors.collect::<Result<Vec<_>>>()?.concat();
    Ok(numbers.into_iter().filter(|number| !number.is_nan()).map(f64::to_bits).collect())
}

/// Whether a right result is too large for its narrow dtype, so that a gradient which reads it cannot be right.
fn overflows(wide: &Outcome, narrow: &Outcome) -> Result<bool> {
    wide.outputs.iter().zip(&narrow.outputs).try_fold(false, |found, (wide, narrow)| {
        Ok(found || numbers(wide)?.iter().any(|value| value.is_finite() && value.abs() > largest_held(narrow.dtype())))
    })
}

fn largest_held(dtype: DType) -> f64 {
    if dtype == DType::F16 { f64::from(crate::f16::MAX) } else { f64::from(f32::MAX) }
}

/// Where one way to compute a gradient overflows or is undefined, another may give anything.
fn compare_gradients(what: &str, actual: &Tensor, expected: &Tensor, tolerance: f64) -> Result<()> {
    compare(what, &ops::r#where(expected.isfinite()?, actual, expected.cast(actual.dtype())?)?, expected, tolerance)
}

/// An error is relative to the largest element, since a sum may cancel.
fn compare(what: &str, actual: &Tensor, expected: &Tensor, tolerance: f64) -> Result<()> {
    ensure!(
        actual.shape() == expected.shape(),
        Shape,
        "{what} has shape {:?}, not {:?}",
        actual.shape(),
        expected.shape()
    );
    let largest_held = largest_held(actual.dtype());
    let (actual, expected) = (numbers(actual)?, numbers(expected)?);
    let scale = expected.iter().filter(|value| value.is_finite()).fold(1.0, |scale, value| value.abs().max(scale));
    for (element, (&actual, &expected)) in actual.iter().zip(&expected).enumerate() {
        let overflowed = expected.abs() > largest_held && actual == f64::INFINITY.copysign(expected);
        ensure!(
            overflowed || expected.is_nan() && actual.is_nan() || (actual - expected).abs() <= tolerance * scale,
            Other,
            "{what} is {actual} at element {element}, not {expected}"
        );
    }
    Ok(())
}

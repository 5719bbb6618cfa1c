//! Double precision, the reference that the other dtypes are tested against.

use bytemuck::{Pod, Zeroable};

use super::{Real, float_number, forward, special};

/// An `f64`, whose functions are those of libm.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Pod, Zeroable)]
#[repr(transparent)]
pub struct F64(f64);

float_number!([] F64, f64, {
    remainder(divisor) => remainder;
    floor() => f64::floor;
    ceil() => f64::ceil;
    round() => f64::round_ties_even;
    trunc() => f64::trunc;
    pow(exponent) => f64::powf;
});

impl Real for F64 {
    forward! {
        mul_add(factor, addend) => |a, b, c| a * b + c;
        sqrt() => f64::sqrt;
        rsqrt() => |x: f64| 1.0 / x.sqrt();
        hypot(other) => f64::hypot;
        exp() => f64::exp;
        exp2() => f64::exp2;
        expm1() => f64::exp_m1;
        log() => f64::ln;
        log2() => f64::log2;
        log10() => f64::log10;
        log1p() => f64::ln_1p;
        sigmoid() => sigmoid;
        erf() => libm::erf;
        erfc() => libm::erfc;
        erfinv() => special::erfinv;
        lgamma() => libm::lgamma;
        digamma() => special::digamma;
        polygamma(order) => special::polygamma;
        sin() => f64::sin;
        cos() => f64::cos;
        tan() => f64::tan;
        asin() => f64::asin;
        acos() => f64::acos;
        atan() => f64::atan;
        atan2(x) => f64::atan2;
        sinh() => f64::sinh;
        cosh() => f64::cosh;
        tanh() => f64::tanh;
        asinh() => libm::asinh;
        acosh() => acosh;
        atanh() => libm::atanh;
    }
}

fn sigmoid(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

/// libm looks at the magnitude alone, and returns numbers for some negative arguments.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn remainder(a: f64, b: f64) -> f64 {
    let truncated = a % b;
    if truncated != 0.0 && (truncated < 0.0) != (b < 0.0) { truncated + b } else { truncated }
}

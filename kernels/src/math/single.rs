//! Single precision, as code that vectorises.

use bytemuck::{Pod, Zeroable};

use super::bits::{WIDE_ROUNDER, fma};
use super::{Real, exponential, float_number, forward, logarithm, select, special, trigonometry};

/// An `f32`, whose functions are within a few units in the last place over their whole range.
///
/// `FMA` says that the instruction set can fuse a multiplication with an addition, and round to an integer.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Pod, Zeroable)]
#[repr(transparent)]
pub struct F32<const FMA: bool>(f32);

float_number!([const FMA: bool] F32<FMA>, f32, {
    remainder(divisor) => remainder;
    floor() => floor::<FMA>;
    ceil() => ceil::<FMA>;
    round() => round::<FMA>;
    trunc() => trunc::<FMA>;
    pow(exponent) => logarithm::pow::<FMA>;
});

impl<const FMA: bool> Real for F32<FMA> {
    forward! {
        mul_add(factor, addend) => fma::<FMA>;
        sqrt() => f32::sqrt;
        rsqrt() => rsqrt;
        hypot(other) => hypot;
        exp() => exponential::exp::<FMA>;
        exp2() => exponential::exp2::<FMA>;
        expm1() => exponential::expm1::<FMA>;
        log() => logarithm::log::<FMA>;
        log2() => logarithm::log2::<FMA>;
        log10() => logarithm::log10::<FMA>;
        log1p() => logarithm::log1p::<FMA>;
        sigmoid() => exponential::sigmoid::<FMA>;
        erf() => exponential::erf::<FMA>;
        erfc() => exponential::erfc::<FMA>;
        erfinv() => |x: f32| special::erfinv(x.into()) as f32;
        lgamma() => |x: f32| libm::lgamma(x.into()) as f32;
        digamma() => |x: f32| special::digamma(x.into()) as f32;
        polygamma(order) => |x: f32, order: f32| special::polygamma(x.into(), order.into()) as f32;
        sin() => trigonometry::sin::<FMA>;
        cos() => trigonometry::cos::<FMA>;
        tan() => trigonometry::tan::<FMA>;
        asin() => trigonometry::asin::<FMA>;
        acos() => trigonometry::acos::<FMA>;
        atan() => trigonometry::atan::<FMA>;
        atan2(x) => trigonometry::atan2::<FMA>;
        sinh() => exponential::sinh::<FMA>;
        cosh() => exponential::cosh::<FMA>;
        tanh() => exponential::tanh::<FMA>;
        asinh() => logarithm::asinh::<FMA>;
        acosh() => logarithm::acosh::<FMA>;
        atanh() => logarithm::atanh::<FMA>;
        near_sin() => trigonometry::near_sin::<FMA>;
        near_cos() => trigonometry::near_cos::<FMA>;
    }

    #[inline(always)]
    fn is_far_angle(self) -> bool {
        trigonometry::is_far::<FMA>(self.0)
    }
}

#[inline(always)]
pub(super) fn round<const FMA: bool>(x: f32) -> f32 {
    /// Every float from here up is an integer.
    const INTEGRAL: f32 = 8_388_608.0;
    if FMA { x.round_ties_even() } else { select(x.abs() < INTEGRAL, (x.abs() + INTEGRAL - INTEGRAL).copysign(x), x) }
}

#[inline(always)]
fn floor<const FMA: bool>(x: f32) -> f32 {
    if FMA { x.floor() } else { round::<FMA>(x) - select(round::<FMA>(x) > x, 1.0, 0.0) }
}

#[inline(always)]
fn ceil<const FMA: bool>(x: f32) -> f32 {
    if FMA { x.ceil() } else { -floor::<FMA>(-x) }
}

#[inline(always)]
fn trunc<const FMA: bool>(x: f32) -> f32 {
    if FMA { x.trunc() } else { floor::<FMA>(x.abs()).copysign(x) }
}

#[inline(always)]
fn rsqrt(x: f32) -> f32 {
    1.0 / x.sqrt()
}

#[inline(always)]
fn hypot(a: f32, b: f32) -> f32 {
    let (wide_a, wide_b) = (f64::from(a), f64::from(b));
    let infinite = (a.abs() == f32::INFINITY) | (b.abs() == f32::INFINITY);
    select(infinite, f32::INFINITY, (wide_a * wide_a + wide_b * wide_b).sqrt() as f32)
}

/// Long division in doubles, 28 bits of the quotient at a time, so that each step is exact. A quotient has up to 277.
#[inline(always)]
fn remainder(a: f32, b: f32) -> f32 {
    const DIGIT: f64 = (1 << 28) as f64;
    const TOP: f64 = f64::from_bits((1023 + 9 * 28) << 52);
    let (mut rest, mut divisor) = (f64::from(a), f64::from(b) * TOP);
    let mut inverse = 1.0 / divisor;
    let mut step = 0;
    while step < 10 {
        rest -= (rest * inverse + WIDE_ROUNDER - WIDE_ROUNDER) * divisor;
        (divisor, inverse, step) = (divisor / DIGIT, inverse * DIGIT, step + 1);
    }
    let rest = select((b.abs() == f32::INFINITY) & (a.abs() < f32::INFINITY), a, rest as f32);
    select(rest == 0.0, 0f32.copysign(a), select((rest < 0.0) != (b < 0.0), rest + b, rest))
}

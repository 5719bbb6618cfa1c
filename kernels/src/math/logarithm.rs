//! `log` and the `f32` functions that rest on it.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_E};

use super::bits::{LN_2_HIGH, LN_2_LOW, WIDE_ROUNDER, fma, polynomial, wide_fma, wide_polynomial};
use super::coefficients::{LOG, WIDE_EXP2, WIDE_LOG2};
use super::select;
use super::single::round;

/// From here up, adding 1 changes nothing.
const HUGE: f32 = 16_777_216.0;

/// `(m, n)` such that a positive, finite `x` is `m 2^n`, with `m` within a factor `sqrt(2)` of 1.
#[inline(always)]
fn split(x: f32) -> (f32, f32) {
    let subnormal = x < f32::MIN_POSITIVE;
    let bits = select(subnormal, x * HUGE, x).to_bits() as i32;
    let n = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    (f32::from_bits(bits.wrapping_sub(n << 23) as u32), n as f32 - select(subnormal, 24.0, 0.0))
}

/// `(log(m), n)` for the parts that [`split`] gives.
#[inline(always)]
fn split_log<const FMA: bool>(x: f32) -> (f32, f32) {
    let (mantissa, n) = split(x);
    let f = mantissa - 1.0;
    (fma::<FMA>(polynomial::<FMA, _>(f, LOG), f * f, f), n)
}

/// `log` where `x` is positive and finite, and otherwise what any logarithm of `x` is.
#[inline(always)]
fn or_special(x: f32, log: f32) -> f32 {
    select(x > 0.0, select(x == f32::INFINITY, x, log), select(x == 0.0, f32::NEG_INFINITY, f32::NAN))
}

#[inline(always)]
pub fn log<const FMA: bool>(x: f32) -> f32 {
    let (log, n) = split_log::<FMA>(x);
    or_special(x, fma::<FMA>(n, LN_2_HIGH, fma::<FMA>(n, LN_2_LOW, log)))
}

#[inline(always)]
pub fn log2<const FMA: bool>(x: f32) -> f32 {
    let (log, n) = split_log::<FMA>(x);
    or_special(x, fma::<FMA>(log, LOG2_E, n))
}

#[inline(always)]
pub fn log10<const FMA: bool>(x: f32) -> f32 {
    const HIGH: f32 = 1233.0 / 4096.0;
    const LOW: f32 = (std::f64::consts::LOG10_2 - HIGH as f64) as f32;
    let (log, n) = split_log::<FMA>(x);
    or_special(x, fma::<FMA>(n, HIGH, fma::<FMA>(log, LOG10_E, n * LOW)))
}

#[inline(always)]
pub fn log1p<const FMA: bool>(x: f32) -> f32 {
    let sum = 1.0 + x;
    let (log, n) = split_log::<FMA>(sum);
    let lost = (x - (sum - 1.0)) / sum;
    select(sum == 1.0, x, or_special(sum, fma::<FMA>(n, LN_2_HIGH, fma::<FMA>(n, LN_2_LOW, lost) + log)))
}

#[inline(always)]
pub fn asinh<const FMA: bool>(x: f32) -> f32 {
    let a = x.abs();
    let moderate = a + a * a / (1.0 + fma::<FMA>(a, a, 1.0).sqrt());
    (log1p::<FMA>(select(a > HUGE, a, moderate)) + select(a > HUGE, LN_2, 0.0)).copysign(x)
}

#[inline(always)]
pub fn acosh<const FMA: bool>(x: f32) -> f32 {
    let excess = x - 1.0;
    let moderate = excess + (excess * (x + 1.0)).sqrt();
    select(x < 1.0, f32::NAN, log1p::<FMA>(select(x > HUGE, x, moderate)) + select(x > HUGE, LN_2, 0.0))
}

#[inline(always)]
pub fn atanh<const FMA: bool>(x: f32) -> f32 {
    let a = x.abs();
    (0.5 * log1p::<FMA>(2.0 * a / (1.0 - a))).copysign(x)
}

/// Works in doubles, because the exponent magnifies the error of the logarithm. Results that a float can hold, such as
/// `3^2`, then come out exact.
#[inline(always)]
pub fn pow<const FMA: bool>(base: f32, exponent: f32) -> f32 {
    let a = base.abs();
    let (mantissa, n) = split(a);
    let ratio = (f64::from(mantissa) - 1.0) / (f64::from(mantissa) + 1.0);
    let log2 = wide_fma::<FMA>(wide_polynomial::<FMA, _>(ratio * ratio, WIDE_LOG2), ratio, or_special(a, n).into());

    let power = log2 * f64::from(exponent);
    let power = select(power > 200.0, 200.0, select(power < -200.0, -200.0, power));
    let sum = power + WIDE_ROUNDER;
    let r = power - (sum - WIDE_ROUNDER);
    let scale = f64::from_bits(sum.to_bits().wrapping_add(1023) << 52);
    let magnitude = (wide_fma::<FMA>(wide_polynomial::<FMA, _>(r, WIDE_EXP2), r, 1.0) * scale) as f32;

    let integer = round::<FMA>(exponent) == exponent;
    let odd = integer & (round::<FMA>(0.5 * exponent) * 2.0 != exponent);
    let one = (exponent == 0.0) | (base == 1.0) | ((a == 1.0) & (exponent.abs() == f32::INFINITY));
    let complex = (base < 0.0) & (a < f32::INFINITY) & !integer;
    select(one, 1.0, select(complex, f32::NAN, select(odd, magnitude.copysign(base), magnitude)))
}

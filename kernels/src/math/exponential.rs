//! `exp` and the `f32` functions that rest on it.

use std::f32::consts::LOG2_E;

use super::bits::{
    LN_2_HIGH, LN_2_LOW, ROUNDER, at_least, at_most, fma, odd_polynomial, polynomial, power_of_two, rounded_integer,
    scale,
};
use super::coefficients::{ERF_FAR, ERF_NEAR, ERFC, EXP, EXP2, SINH};
use super::select;

/// Below this, `exp` rounds to zero.
const UNDERFLOW: f32 = -104.0;
/// Above this, even `exp / 2` overflows.
const OVERFLOW: f32 = 90.0;

/// `(r, n)` such that `x = r + n ln(2)`, where `n` is chosen to suit `near`.
#[inline(always)]
fn reduce<const FMA: bool>(x: f32, near: f32) -> (f32, i32) {
    let sum = fma::<FMA>(near, LOG2_E, ROUNDER);
    let n = sum - ROUNDER;
    (fma::<FMA>(n, -LN_2_LOW, fma::<FMA>(n, -LN_2_HIGH, x)), rounded_integer(sum))
}

#[inline(always)]
fn reduced_expm1<const FMA: bool>(r: f32) -> f32 {
    fma::<FMA>(polynomial::<FMA, _>(r, EXP), r * r, r)
}

#[inline(always)]
fn reduced_exp<const FMA: bool>(r: f32) -> f32 {
    fma::<FMA>(fma::<FMA>(polynomial::<FMA, _>(r, EXP), r, 1.0), r, 1.0)
}

/// `exp(x) 2^shift`, for `x` from `UNDERFLOW` to `OVERFLOW`.
#[inline(always)]
fn shifted_exp<const FMA: bool>(x: f32, shift: i32) -> f32 {
    let (r, n) = reduce::<FMA>(x, x);
    scale(reduced_exp::<FMA>(r), n.wrapping_add(shift))
}

/// `(m, n)` such that `2^x = m 2^n`.
#[inline(always)]
fn split_exp2<const FMA: bool>(x: f32) -> (f32, i32) {
    let sum = x + ROUNDER;
    let r = x - (sum - ROUNDER);
    (fma::<FMA>(polynomial::<FMA, _>(r, EXP2), r, 1.0), rounded_integer(sum))
}

#[inline(always)]
pub fn exp<const FMA: bool>(x: f32) -> f32 {
    shifted_exp::<FMA>(at_most(at_least(x, UNDERFLOW), OVERFLOW), 0)
}

#[inline(always)]
pub fn exp2<const FMA: bool>(x: f32) -> f32 {
    let (mantissa, n) = split_exp2::<FMA>(at_most(at_least(x, -151.0), 129.0));
    scale(mantissa, n)
}

#[inline(always)]
pub fn expm1<const FMA: bool>(x: f32) -> f32 {
    let clamped = at_most(at_least(x, -20.0), 89.0);
    let (r, n) = reduce::<FMA>(clamped, clamped);
    // 2^128 is not a float, so half the result comes first.
    let half = power_of_two(n.wrapping_sub(1));
    select(x.abs() < 1e-8, x, 2.0 * fma::<FMA>(half, reduced_expm1::<FMA>(r), half - 0.5))
}

#[inline(always)]
pub fn sigmoid<const FMA: bool>(x: f32) -> f32 {
    // This exponential cannot overflow, so one factor reaches the subnormals if the polynomial starts out smaller.
    const LESS: f32 = 1.0 / (1_u64 << 32) as f32;
    let negative = at_least(-x.abs(), UNDERFLOW);
    let (r, n) = reduce::<FMA>(negative, negative);
    let coefficients =
        const { [LESS, LESS, EXP[0] * LESS, EXP[1] * LESS, EXP[2] * LESS, EXP[3] * LESS, EXP[4] * LESS] };
    let small = polynomial::<FMA, _>(r, coefficients) * power_of_two(n.wrapping_add(32));
    select(x < 0.0, small, 1.0) / (1.0 + small)
}

#[inline(always)]
pub fn tanh<const FMA: bool>(x: f32) -> f32 {
    let twice = at_most(2.0 * x.abs(), 20.0);
    let (r, n) = reduce::<FMA>(twice, twice);
    let power = power_of_two(n);
    let expm1 = fma::<FMA>(power, reduced_expm1::<FMA>(r), power - 1.0);
    (expm1 / (expm1 + 2.0)).copysign(x)
}

#[inline(always)]
pub fn sinh<const FMA: bool>(x: f32) -> f32 {
    let half = shifted_exp::<FMA>(at_most(x.abs(), OVERFLOW), -1);
    select(x.abs() < 1.0, odd_polynomial::<FMA, _>(x, SINH), half - 0.25 / half).copysign(x)
}

#[inline(always)]
pub fn cosh<const FMA: bool>(x: f32) -> f32 {
    let half = shifted_exp::<FMA>(at_most(x.abs(), OVERFLOW), -1);
    half + 0.25 / half
}

#[inline(always)]
pub fn erf<const FMA: bool>(x: f32) -> f32 {
    let a = at_most(x.abs(), 4.0);
    let near = fma::<FMA>(polynomial::<FMA, _>(a * a, ERF_NEAR), a, a);
    let (mantissa, n) = split_exp2::<FMA>(polynomial::<FMA, _>(a - 1.0, ERF_FAR));
    select(a < 1.0, near, fma::<FMA>(-mantissa, power_of_two(n), 1.0)).copysign(x)
}

#[inline(always)]
pub fn erfc<const FMA: bool>(x: f32) -> f32 {
    let a = at_most(x.abs(), 10.1);
    // `exp` would magnify the rounding of a^2 a hundredfold, so the square is an exact part plus a small one.
    let short = f32::from_bits(a.to_bits() & 0xffff_f000);
    let (r, n) = reduce::<FMA>(-short * short, -a * a);
    let gaussian = reduced_exp::<FMA>(fma::<FMA>(short - a, short + a, r));
    let ratio = polynomial::<FMA, _>((a - 2.0) / (a + 2.0), ERFC) / (a + 2.0);
    let tail = scale(gaussian * ratio, n);
    select(x < 0.0, 2.0 - tail, tail)
}

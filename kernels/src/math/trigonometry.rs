//! The circular functions in `f32`, and their inverses.

use std::f32::consts::{FRAC_1_PI, FRAC_PI_2, PI};

use super::bits::{ROUNDER, WIDE_ROUNDER, at_least, at_most, flip_sign, fma, odd_polynomial, power_of_two, wide_fma};
use super::coefficients::{ASIN, ATAN, INVERSE_PI, SIN};
use super::select;

/// `(r, odd)` such that `|x| = (r + n) pi` with `|r|` about 1/2 at most. The top bit of `odd` is the parity of `n`.
///
/// Some floats lie within 2^-30 of a multiple of `pi / 2`, so `r` needs 54 good bits however large `x` is.
#[inline(always)]
fn half_turns<const FMA: bool>(x: f32) -> (f64, u32) {
    let a = x.abs();
    let (mut high, mut low) = INVERSE_PI[0];
    let mut range = 1;
    while range < INVERSE_PI.len() {
        let within = a >= power_of_two(24 + 26 * range as i32);
        (high, low) = (select(within, INVERSE_PI[range].0, high), select(within, INVERSE_PI[range].1, low));
        range += 1;
    }
    let a = f64::from(a);
    let sum = wide_fma::<FMA>(a, high, WIDE_ROUNDER);
    let n = sum - WIDE_ROUNDER;
    let fraction = if FMA {
        a.mul_add(high, -n)
    } else {
        // Each half of `high` has an exact product with a float.
        let short = f64::from_bits(high.to_bits() & (u64::MAX << 27));
        (a * short - n) + a * (high - short)
    };
    (wide_fma::<FMA>(a, low, fraction), (sum.to_bits() as u32) << 31)
}

#[inline(always)]
fn sin_of_half_turns<const FMA: bool>(r: f64) -> f32 {
    odd_polynomial::<FMA, _>((r * std::f64::consts::PI) as f32, SIN)
}

#[inline(always)]
fn far_sin<const FMA: bool>(x: f32) -> f32 {
    let (r, odd) = half_turns::<FMA>(x);
    let magnitude = at_most(sin_of_half_turns::<FMA>(r.abs()), 1.0);
    flip_sign(magnitude, odd ^ x.to_bits() ^ (r.to_bits() >> 32) as u32)
}

#[inline(always)]
fn far_cos<const FMA: bool>(x: f32) -> f32 {
    let (r, odd) = half_turns::<FMA>(x);
    flip_sign(at_most(sin_of_half_turns::<FMA>(0.5 - r.abs()), 1.0), odd)
}

/// Whether the short way to reduce an angle, which needs fused multiply-adds, would lose digits.
#[inline(always)]
pub fn is_far<const FMA: bool>(x: f32) -> bool {
    FMA && x.abs() > 8192.0
}

/// `sin(a - n pi)`, where that angle is within about a quarter turn. The first product is exact.
#[inline(always)]
fn sin_after(a: f32, n: f32) -> f32 {
    let r = n.mul_add(3.430_249e-15, n.mul_add(8.742_278e-8, n.mul_add(-PI, a)));
    at_least(at_most(odd_polynomial::<true, _>(r, SIN), 1.0), -1.0)
}

#[inline(always)]
pub fn near_sin<const FMA: bool>(x: f32) -> f32 {
    if !FMA {
        return far_sin::<FMA>(x);
    }
    let sum = x.abs().mul_add(FRAC_1_PI, ROUNDER);
    flip_sign(sin_after(x.abs(), sum - ROUNDER), (sum.to_bits() << 31) ^ x.to_bits())
}

#[inline(always)]
pub fn near_cos<const FMA: bool>(x: f32) -> f32 {
    if !FMA {
        return far_cos::<FMA>(x);
    }
    let sum = x.abs().mul_add(FRAC_1_PI, -0.5) + ROUNDER;
    flip_sign(sin_after(x.abs(), sum - ROUNDER + 0.5), !(sum.to_bits() << 31))
}

// Near angles go the short way here too, so that a result does not depend on its neighbours in a tile.
#[inline(always)]
pub fn sin<const FMA: bool>(x: f32) -> f32 {
    select(is_far::<FMA>(x), far_sin::<FMA>(x), near_sin::<FMA>(x))
}

#[inline(always)]
pub fn cos<const FMA: bool>(x: f32) -> f32 {
    select(is_far::<FMA>(x), far_cos::<FMA>(x), near_cos::<FMA>(x))
}

#[inline(always)]
pub fn tan<const FMA: bool>(x: f32) -> f32 {
    far_sin::<FMA>(x) / far_cos::<FMA>(x)
}

/// `asin(a)` up to 1/2, and beyond that `acos(a) / 2`.
#[inline(always)]
fn folded_asin<const FMA: bool>(a: f32) -> f32 {
    odd_polynomial::<FMA, _>(select(a > 0.5, (0.5 - 0.5 * a).sqrt(), a), ASIN)
}

#[inline(always)]
pub fn asin<const FMA: bool>(x: f32) -> f32 {
    let angle = folded_asin::<FMA>(x.abs());
    select(x.abs() > 0.5, fma::<FMA>(angle, -2.0, FRAC_PI_2), angle).copysign(x)
}

#[inline(always)]
pub fn acos<const FMA: bool>(x: f32) -> f32 {
    let angle = folded_asin::<FMA>(x.abs()).copysign(x);
    select(x.abs() > 0.5, fma::<FMA>(angle, 2.0, select(x < 0.0, PI, 0.0)), FRAC_PI_2 - angle)
}

#[inline(always)]
pub fn atan<const FMA: bool>(x: f32) -> f32 {
    atan2::<FMA>(x, 1.0)
}

#[inline(always)]
pub fn atan2<const FMA: bool>(y: f32, x: f32) -> f32 {
    let (rise, run) = (y.abs(), x.abs());
    let steep = rise > run;
    // Two zeros and two infinities have an angle, though not a quotient.
    let slope = select(rise == run, select(run == 0.0, 0.0, 1.0), select(steep, run, rise) / select(steep, rise, run));
    let angle = odd_polynomial::<FMA, _>(slope, ATAN);
    let angle = select(steep, FRAC_PI_2 - angle, angle);
    select(x.is_sign_negative(), PI - angle, angle).copysign(y)
}

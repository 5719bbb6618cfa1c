//! The small steps that the `f32` functions are built from.

use super::select;

/// Adding this to a float below 2^22 rounds it to an integer, which then stands in the low bits of the sum.
pub const ROUNDER: f32 = 12_582_912.0;
/// The same for a double below 2^51.
pub const WIDE_ROUNDER: f64 = 6_755_399_441_055_744.0;
pub const SIGN: u32 = 1 << 31;

/// `ln(2)` in two parts. The first is so short that its product with any exponent is exact.
pub const LN_2_HIGH: f32 = 355.0 / 512.0;
pub const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

#[inline(always)]
pub fn fma<const FMA: bool>(a: f32, b: f32, c: f32) -> f32 {
    if FMA { a.mul_add(b, c) } else { a * b + c }
}

#[inline(always)]
pub fn wide_fma<const FMA: bool>(a: f64, b: f64, c: f64) -> f64 {
    if FMA { a.mul_add(b, c) } else { a * b + c }
}

macro_rules! horner {
    ($name:ident, $float:ty, $fma:ident) => {
        /// A plain `while` gives the compiler less to inline than an iterator, in each of hundreds of loops.
        #[inline(always)]
        pub fn $name<const FMA: bool, const N: usize>(x: $float, coefficients: [$float; N]) -> $float {
            let mut power = N - 1;
            let mut sum = coefficients[power];
            while power > 0 {
                power -= 1;
                sum = $fma::<FMA>(sum, x, coefficients[power]);
            }
            sum
        }
    };
}
horner!(polynomial, f32, fma);
horner!(wide_polynomial, f64, wide_fma);

/// `x + x^3 p(x^2)`.
#[inline(always)]
pub fn odd_polynomial<const FMA: bool, const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let square = x * x;
    fma::<FMA>(polynomial::<FMA, N>(square, coefficients) * square, x, x)
}

/// Keeps NaN, unlike `f32::min`, and is a single instruction.
#[inline(always)]
pub fn at_most(x: f32, limit: f32) -> f32 {
    select(x > limit, limit, x)
}

#[inline(always)]
pub fn at_least(x: f32, limit: f32) -> f32 {
    select(x < limit, limit, x)
}

/// Negates `x` if the top bit of `sign` is set.
#[inline(always)]
pub fn flip_sign(x: f32, sign: u32) -> f32 {
    f32::from_bits(x.to_bits() ^ (sign & SIGN))
}

/// The integer `n` in `n + ROUNDER`.
#[inline(always)]
pub fn rounded_integer(sum: f32) -> i32 {
    sum.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32
}

/// `2^n`, for `n` from -126 to 127.
#[inline(always)]
pub fn power_of_two(n: i32) -> f32 {
    f32::from_bits((n.wrapping_add(127) as u32) << 23)
}

/// `x 2^n`, for `n` from -252 to 254. Two factors reach the subnormals and infinity with a single rounding.
#[inline(always)]
pub fn scale(x: f32, n: i32) -> f32 {
    const EXPONENT: u32 = 0xff << 23;
    // Half of the two biased exponents together, rounded down and up.
    let half = (n.wrapping_add(2 * 127) as u32) << 22;
    x * f32::from_bits(half & EXPONENT) * f32::from_bits(half.wrapping_add(1 << 22) & EXPONENT)
}

//! Exact integer arithmetic.

use std::convert::identity;
use std::ops::{Add, Div, Mul, Neg, Sub};

use bytemuck::{Pod, Zeroable};

use super::{Number, forward};

/// An `i64` that wraps and never panics. `/` truncates. Division by zero gives 0, and is for the caller to report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Whole(i64);

macro_rules! operators {
    ($($trait:ident $method:ident($($other:ident)?) => $function:expr;)*) => {
        $(impl $trait for Whole {
            type Output = Self;
            forward! { $method($($other)?) => $function; }
        })*
    };
}

operators! {
    Add add(other) => i64::wrapping_add;
    Sub sub(other) => i64::wrapping_sub;
    Mul mul(other) => i64::wrapping_mul;
    Div div(other) => divide;
    Neg neg() => i64::wrapping_neg;
}

impl Whole {
    /// The quotient, rounded down.
    #[inline(always)]
    #[must_use]
    pub fn floor_div(self, divisor: Self) -> Self {
        let is_rounded_up =
            self.0.checked_rem(divisor.0).is_some_and(|rest| rest != 0 && (rest < 0) != (divisor.0 < 0));
        Self(divide(self.0, divisor.0) - i64::from(is_rounded_up))
    }
}

impl Number for Whole {
    type Raw = i64;

    forward! {
        abs() => i64::wrapping_abs;
        remainder(divisor) => remainder;
        floor() => identity;
        ceil() => identity;
        round() => identity;
        trunc() => identity;
        pow(exponent) => pow;
    }

    #[inline(always)]
    fn new(raw: i64) -> Self {
        Self(raw)
    }

    #[inline(always)]
    fn raw(self) -> i64 {
        self.0
    }

    #[inline(always)]
    fn of(value: f64) -> Self {
        Self(value as i64)
    }

    #[inline(always)]
    fn isnan(self) -> bool {
        false
    }

    #[inline(always)]
    fn isinf(self) -> bool {
        false
    }

    #[inline(always)]
    fn isfinite(self) -> bool {
        true
    }
}

#[inline(always)]
fn divide(a: i64, b: i64) -> i64 {
    if b == 0 { 0 } else { a.wrapping_div(b) }
}

#[inline(always)]
fn remainder(a: i64, b: i64) -> i64 {
    let truncated = a.checked_rem(b).unwrap_or(0);
    if truncated != 0 && (truncated < 0) != (b < 0) { truncated + b } else { truncated }
}

/// To a negative power, only 1 and -1 give anything but 0.
fn pow(mut base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    let (mut power, mut bits) = (1_i64, exponent.unsigned_abs());
    while bits != 0 {
        if bits & 1 == 1 {
            power = power.wrapping_mul(base);
        }
        (base, bits) = (base.wrapping_mul(base), bits >> 1);
    }
    power
}

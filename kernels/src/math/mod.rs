//! The numbers that generated loops compute with.
//!
//! A generated loop is plain scalar code, which the compiler vectorises once per instruction set (see [`crate::isa`]).
//! So every function of [`F32`] is inlined and free of branches, calls and table look-ups. The exceptions are
//! `erfinv` and the gamma functions, which go through `f64` one element at a time.

mod bits;
mod coefficients;
mod double;
mod exponential;
mod logarithm;
mod single;
mod special;
#[cfg(test)]
mod tests;
mod trigonometry;
mod whole;

use std::ops::{Add, Div, Mul, Neg, Sub};

use bytemuck::Pod;
pub use double::F64;
pub use single::F32;
pub use whole::Whole;

use crate::{Scalar, Stored};

macro_rules! functions {
    ($($name:ident($($other:ident),*) $doc:literal;)*) => {
        $(#[doc = $doc] fn $name(self $(, $other: Self)*) -> Self;)*
    };
}

/// A transparent wrapper of `f32`, `f64` or `i64`, with the primitives that are exact on integers.
pub trait Number:
    Pod
    + Send
    + Sync
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The wrapped type.
    type Raw: Stored;

    /// Wraps a value.
    fn new(raw: Self::Raw) -> Self;
    /// Unwraps the value.
    fn raw(self) -> Self::Raw;
    /// A constant.
    fn of(value: f64) -> Self;
    /// The magnitude.
    fn abs(self) -> Self;
    /// The remainder with the sign of the divisor.
    fn remainder(self, divisor: Self) -> Self;
    /// Whether this is NaN.
    fn isnan(self) -> bool;
    /// Whether this is an infinity.
    fn isinf(self) -> bool;
    /// Whether this is neither NaN nor an infinity.
    fn isfinite(self) -> bool;

    functions! {
        floor() "Rounds down.";
        ceil() "Rounds up.";
        round() "Rounds to the nearest integer, and ties to the even one.";
        trunc() "Rounds towards zero.";
        pow(exponent) "`self^exponent`, with the special cases of C. An integer's is rounded towards zero.";
    }

    /// As [`select`], for generated code, in which an op may have taken that name.
    #[inline(always)]
    fn select<V: Copy>(condition: bool, then: V, otherwise: V) -> V {
        select(condition, then, otherwise)
    }

    /// An attribute or a size.
    #[inline(always)]
    fn from_scalar(scalar: Scalar) -> Self {
        Self::new(scalar.cast())
    }

    /// The nearest number.
    #[inline(always)]
    fn from_whole(whole: Whole) -> Self {
        Self::new(whole.raw().cast())
    }

    /// Drops any fraction. What is out of range becomes the nearest whole number, and NaN becomes 0.
    #[inline(always)]
    fn to_whole(self) -> Whole {
        Whole::new(self.raw().cast())
    }

    /// 1, -1, or else 0, also for NaN.
    #[inline(always)]
    fn sign(self) -> Self {
        let zero = Self::of(0.0);
        select(self > zero, Self::of(1.0), select(self < zero, Self::of(-1.0), zero))
    }

    /// The larger value. NaN wins.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        select((self > other) | self.isnan(), self, other)
    }

    /// The smaller value. NaN wins.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        select((self < other) | self.isnan(), self, other)
    }
}

/// A floating-point [`Number`], with the rest of the primitives.
pub trait Real: Number {
    functions! {
        mul_add(factor, addend) "`self * factor + addend`, fused where the instruction set can.";
        sqrt() "The square root.";
        rsqrt() "`1 / sqrt(self)`.";
        hypot(other) "`sqrt(self^2 + other^2)`, without needless overflow.";
        exp() "`e^self`.";
        exp2() "`2^self`.";
        expm1() "`e^self - 1`, accurate near 0.";
        log() "The natural logarithm.";
        log2() "The logarithm to base 2.";
        log10() "The logarithm to base 10.";
        log1p() "`log(1 + self)`, accurate near 0.";
        sigmoid() "`1 / (1 + e^-self)`.";
        erf() "The error function.";
        erfc() "`1 - erf(self)`, accurate in the tail.";
        erfinv() "The inverse error function.";
        lgamma() "The logarithm of the magnitude of the gamma function.";
        digamma() "The derivative of `lgamma`.";
        polygamma(order) "A derivative of `digamma`.";
        sin() "The sine.";
        cos() "The cosine.";
        tan() "The tangent.";
        asin() "The inverse sine.";
        acos() "The inverse cosine.";
        atan() "The inverse tangent.";
        atan2(x) "The angle of the point `(x, self)`.";
        sinh() "The hyperbolic sine.";
        cosh() "The hyperbolic cosine.";
        tanh() "The hyperbolic tangent.";
        asinh() "The inverse hyperbolic sine.";
        acosh() "The inverse hyperbolic cosine.";
        atanh() "The inverse hyperbolic tangent.";
    }

    /// Whether this angle is too large for [`Real::near_sin`] and [`Real::near_cos`].
    #[inline(always)]
    fn is_far_angle(self) -> bool {
        false
    }

    /// The same bits as [`Real::sin`], sooner, unless the angle is far.
    #[inline(always)]
    fn near_sin(self) -> Self {
        self.sin()
    }

    /// The same bits as [`Real::cos`], sooner, unless the angle is far.
    #[inline(always)]
    fn near_cos(self) -> Self {
        self.cos()
    }
}

/// An `if` whose two sides are both computed, which keeps branches out of a loop.
#[inline(always)]
pub fn select<T: Copy>(condition: bool, then: T, otherwise: T) -> T {
    std::hint::select_unpredictable(condition, then, otherwise)
}

/// The running sums of a loop that adds up a row, of which term `i` goes to lane `i % 16`.
pub type Lanes<T> = [T; 16];

/// The sum of the lanes.
#[inline(always)]
pub fn sum_of_lanes<T: Number>(lanes: Lanes<T>) -> T {
    let half: [T; 8] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + 8]);
    // Otherwise the optimiser lays out the loop that makes the lanes to suit this tree, in pairs.
    let [a, b, c, d, e, f, g, h] = std::hint::black_box(half);
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}

/// Implements the operators, and the methods of [`Number`] that read the same for both float widths. The
/// others are given as to [`forward`].
macro_rules! float_number {
    ([$($generics:tt)*] $wrapper:ty, $raw:ty, { $($own:tt)* }) => {
        $crate::math::float_number!(@operator [$($generics)*] $wrapper, Add add +);
        $crate::math::float_number!(@operator [$($generics)*] $wrapper, Sub sub -);
        $crate::math::float_number!(@operator [$($generics)*] $wrapper, Mul mul *);
        $crate::math::float_number!(@operator [$($generics)*] $wrapper, Div div /);

        impl<$($generics)*> std::ops::Neg for $wrapper {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self {
                Self(-self.0)
            }
        }

        impl<$($generics)*> $crate::math::Number for $wrapper {
            type Raw = $raw;
            #[inline(always)]
            fn new(raw: $raw) -> Self {
                Self(raw)
            }
            #[inline(always)]
            fn raw(self) -> $raw {
                self.0
            }
            #[inline(always)]
            fn of(value: f64) -> Self {
                Self(value as $raw)
            }
            #[inline(always)]
            fn abs(self) -> Self {
                Self(self.0.abs())
            }
            $crate::math::forward! { $($own)* }
            #[inline(always)]
            fn isnan(self) -> bool {
                self.0.is_nan()
            }
            #[inline(always)]
            fn isinf(self) -> bool {
                self.0.abs() == <$raw>::INFINITY
            }
            #[inline(always)]
            fn isfinite(self) -> bool {
                self.0.abs() < <$raw>::INFINITY
            }
        }
    };
    (@operator [$($generics:tt)*] $wrapper:ty, $trait:ident $method:ident $operator:tt) => {
        impl<$($generics)*> std::ops::$trait for $wrapper {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0 $operator other.0)
            }
        }
    };
}
use float_number;

/// Implements methods of [`Number`] or [`Real`] by functions of the wrapped values.
macro_rules! forward {
    ($($name:ident($($other:ident),*) => $function:expr;)*) => {
        $(#[inline(always)]
        fn $name(self $(, $other: Self)*) -> Self {
            Self($function(self.0 $(, $other.0)*))
        })*
    };
}
use forward;

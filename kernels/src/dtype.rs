//! Element types, and conversions among them.

use bytemuck::{Pod, Zeroable};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::ParseNameError;
use crate::halves::{Avx2, CHUNK};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// 64-bit float.
    F64,
    /// 32-bit float.
    F32,
    /// 16-bit float with the range of an f32.
    BF16,
    /// IEEE 16-bit float.
    F16,
    /// 64-bit signed integer.
    I64,
    /// True or false, in one byte.
    Bool,
    /// 8-bit unsigned integer, for storage.
    U8,
    /// 8-bit signed integer, for storage.
    I8,
    /// 32-bit signed integer, for storage.
    I32,
}

impl DType {
    /// Every dtype. A later release may add more.
    pub const ALL: &[Self] =
        &[Self::F64, Self::F32, Self::BF16, Self::F16, Self::I64, Self::Bool, Self::U8, Self::I8, Self::I32];

    /// The bytes of one element.
    pub const fn size(self) -> usize {
        match self {
            Self::F64 | Self::I64 => 8,
            Self::F32 | Self::I32 => 4,
            Self::BF16 | Self::F16 => 2,
            Self::Bool | Self::U8 | Self::I8 => 1,
        }
    }

    /// Whether it is one of the four float types.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F64 | Self::F32 | Self::BF16 | Self::F16)
    }

    pub(crate) const fn is_half(self) -> bool {
        matches!(self, Self::BF16 | Self::F16)
    }

    /// `==`, for a `const` block.
    pub(crate) const fn is(self, other: Self) -> bool {
        self as u8 == other as u8
    }

    /// Whether it is i64, i32, i8 or u8.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I64) || self.is_small_integer()
    }

    /// Whether it is i32, i8 or u8, which are stored as they are and read as i64.
    pub const fn is_small_integer(self) -> bool {
        matches!(self, Self::U8 | Self::I8 | Self::I32)
    }

    /// The dtype in which kernels do its arithmetic: i64 for an integer, f64 for itself, and otherwise f32.
    pub const fn compute(self) -> Self {
        match self {
            Self::F64 => Self::F64,
            Self::F32 | Self::BF16 | Self::F16 | Self::Bool => Self::F32,
            Self::I64 | Self::U8 | Self::I8 | Self::I32 => Self::I64,
        }
    }

    /// The name in YAML and in messages, such as `bf16`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F64 => "f64",
            Self::F32 => "f32",
            Self::BF16 => "bf16",
            Self::F16 => "f16",
            Self::I64 => "i64",
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::I32 => "i32",
        }
    }
}

impl std::fmt::Display for DType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

/// Reads a [name](DType::name).
impl std::str::FromStr for DType {
    type Err = ParseNameError;

    fn from_str(name: &str) -> Result<Self, ParseNameError> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|dtype| dtype.name()).collect();
            ParseNameError(format!("`{name}` is not a dtype: expected one of {}", names.join(", ")))
        })
    }
}

/// Evaluates `$body` with `$T` as the [`Stored`] type of a dtype.
#[macro_export]
macro_rules! with_stored {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_stored!(@match $dtype, $T, $body;
            F64 f64, F32 f32, BF16 $crate::bf16, F16 $crate::f16, I64 i64, U8 $crate::Byte, I8 i8, I32 i32)
    };
    (@match $dtype:expr, $T:ident, $body:expr; $($variant:ident $ty:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $ty;
                $body
            })*
            _ => {
                type $T = u8;
                $body
            }
        }
    };
}

/// An element of a u8 tensor, as kernels see it. A plain `u8` is how they see a bool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Byte(pub u8);

/// How a dtype lies in memory: `f64`, `f32`, `bf16`, `f16`, `i64`, `i32`, `i8`, for u8 a [`Byte`], and for a bool a
/// `u8` that is 0 or 1.
///
/// It is sealed, so that more types and methods can join it.
pub trait Stored: Pod + Default + Send + Sync + PartialOrd + std::fmt::Debug + sealed::Sealed {
    /// The dtype of a tensor of these.
    const DTYPE: DType;
    #[doc(hidden)]
    fn from_f32(value: f32) -> Self;
    #[doc(hidden)]
    fn from_f64(value: f64) -> Self;
    #[doc(hidden)]
    fn from_i64(value: i64) -> Self;
    /// Converts as Rust's `as` does, and to bool by comparing with zero.
    fn cast<T: Stored>(self) -> T;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! stored {
    ($($ty:ty, $dtype:ident, |$v:ident| $from_f32:expr, $from_f64:expr, $from_i64:expr, $via:ident($widen:expr);)*) => {$(
        impl sealed::Sealed for $ty {}

        #[allow(clippy::unnecessary_cast)]
        impl Stored for $ty {
            const DTYPE: DType = DType::$dtype;
            #[inline(always)]
            fn from_f32($v: f32) -> Self { $from_f32 }
            #[inline(always)]
            fn from_f64($v: f64) -> Self { $from_f64 }
            #[inline(always)]
            fn from_i64($v: i64) -> Self { $from_i64 }
            #[inline(always)]
            fn cast<T: Stored>(self) -> T {
                let $v = self;
                T::$via($widen)
            }
        }
    )*};
}

stored! {
    f64, F64, |v| v as f64, v, v as f64, from_f64(v);
    f32, F32, |v| v, v as f32, v as f32, from_f32(v);
    bf16, BF16, |v| round_to_bf16(v), round_to_bf16(odd_f32(v)), round_to_bf16(odd_f32(odd_f64(v))),
        from_f32(f32::from_bits(u32::from(v.to_bits()) << 16));
    f16, F16, |v| f16::from_f32(v), f16::from_f32(odd_f32(v)), f16::from_f32(v as f32), from_f32(v.to_f32());
    i64, I64, |v| v as i64, v as i64, v, from_i64(v);
    u8, Bool, |v| u8::from(v != 0.0), u8::from(v != 0.0), u8::from(v != 0), from_f32(f32::from(v));
    Byte, U8, |v| Byte(v as u8), Byte(v as u8), Byte(v as u8), from_i64(v.0.into());
    i8, I8, |v| v as i8, v as i8, v as i8, from_i64(v.into());
    i32, I32, |v| v as i32, v as i32, v as i32, from_i64(v.into());
}

/// Cuts towards zero, and sets the last bit if that lost anything. Rounding this to a half is then rounding only once.
#[inline(always)]
fn odd_f32(value: f64) -> f32 {
    let near = value as f32;
    let is_beyond = f64::from(near).abs() > value.abs();
    f32::from_bits((near.to_bits() - u32::from(is_beyond)) | u32::from(f64::from(near) != value && !value.is_nan()))
}

/// As [`odd_f32`], where f64 might not hold the integer. Its low eleven bits are then far below those of a half.
#[inline(always)]
fn odd_f64(value: i64) -> f64 {
    let is_cut = value.unsigned_abs() >> 52 != 0 && value & 0x7ff != 0;
    (if is_cut { value & !0x7ff | 0x800 } else { value }) as f64
}

/// Rounds to nearest even without a branch, so that loops over it vectorise.
#[inline(always)]
fn round_to_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    bf16::from_bits((if value.is_nan() { bits | 0x40_0000 } else { rounded } >> 16) as u16)
}

/// Converts a slice into another of the same length.
#[inline(always)]
pub fn convert<S: Stored, T: Stored>(source: &[S], target: &mut [T]) {
    use bytemuck::{cast_slice, cast_slice_mut};
    // In `const` blocks, so that rustc never hands LLVM the branches of other types.
    if const { S::DTYPE.is(T::DTYPE) } {
        return target.copy_from_slice(cast_slice(source));
    }
    if const { S::DTYPE.is_half() && T::DTYPE.is(DType::F32) } {
        match Avx2::new() {
            Some(avx2) if source.len() >= CHUNK => return avx2.widen_slice(source, cast_slice_mut(target)),
            _ if const { S::DTYPE.is(DType::F16) } => {
                return cast_slice::<S, f16>(source).convert_to_f32_slice(cast_slice_mut(target));
            }
            _ => {}
        }
    }
    if const { S::DTYPE.is(DType::F32) && T::DTYPE.is_half() } {
        match Avx2::new() {
            Some(avx2) if source.len() >= CHUNK => return avx2.round_slice(cast_slice(source), target),
            _ if const { T::DTYPE.is(DType::F16) } => {
                return cast_slice_mut::<T, f16>(target).convert_from_f32_slice(cast_slice(source));
            }
            _ => {}
        }
    }
    for (to, from) in target.iter_mut().zip(source) {
        *to = from.cast();
    }
}

/// A number that is not in a tensor. Integers stay exact.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Scalar {
    Int(i64),
    Float(f64),
}

impl From<i64> for Scalar {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<f64> for Scalar {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl Scalar {
    /// Converts as [`Stored::cast`] does.
    pub fn cast<T: Stored>(self) -> T {
        match self {
            Self::Int(value) => T::from_i64(value),
            Self::Float(value) => T::from_f64(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bf16_rounding_matches_the_half_crate() {
        for bits in (0..=u32::MAX).step_by(0x4000).flat_map(|bits| [bits, bits + 1]) {
            let value = f32::from_bits(bits);
            assert_eq!(round_to_bf16(value).to_bits(), bf16::from_f32(value).to_bits(), "{bits:#x}");
        }
    }

    #[test]
    fn wide_numbers_round_once_to_a_half() {
        for sign in [1.0, -1.0] {
            let (tie, nudge) = (|bits| 1.0 + 0.5_f64.powi(bits), 0.5_f64.powi(30));
            let f16 = |value: f64| (sign * value).cast::<f16>().to_f64() * sign;
            assert_eq!([tie(11) + nudge, tie(11), tie(11) - nudge].map(f16), [tie(10), 1.0, 1.0]);
            assert_eq!(
                [65520.0 - nudge, 65520.0, 1e300, 1e-300].map(f16),
                [65504.0, f64::INFINITY, f64::INFINITY, 0.0]
            );
            let bf16 = |value: f64| (sign * value).cast::<bf16>().to_f64() * sign;
            assert_eq!([tie(8) + nudge, tie(8), 1e300, 1e-300].map(bf16), [tie(7), 1.0, f64::INFINITY, 0.0]);
            for power in [30, 53, 62] {
                let bf16 = |rest: i64| (sign as i64 * ((1 << power) + rest)).cast::<bf16>().to_f64() * sign;
                let (unit, half) = (2.0_f64.powi(power), 1 << (power - 8));
                assert_eq!([half + 1, half, half - 1].map(bf16), [unit * tie(7), unit, unit]);
            }
        }
        assert!(f64::NAN.cast::<f16>().is_nan() && f64::NAN.cast::<bf16>().is_nan());
    }

    #[test]
    fn names_round_trip() {
        assert!(DType::ALL.iter().all(|&dtype| dtype.name().parse() == Ok(dtype)));
    }
}

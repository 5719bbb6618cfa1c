//! Chooses the instruction set at run time, so that users set no compiler flags.
//!
//! A [`Task`] is compiled once for each instruction set. Only code that is inlined into its `run` gets the wider
//! vectors, so mark `run`, and all that it calls in a loop, `#[inline(always)]`.

use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub};
use std::sync::atomic::{AtomicU8, Ordering};

use crate::Stored;
use crate::math::{F32, F64, Real};

/// A loop over values of the type `R`.
pub trait Task<R> {
    /// What the loop returns.
    type Output;

    /// Runs the loop, computing with `T`.
    fn run<T: Real<Raw = R>>(self) -> Self::Output;
}

/// A type that kernels compute in: `f32` or `f64`.
///
/// It is sealed, so that more methods can join it.
pub trait Float:
    Stored
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + MulAssign
    + From<f32>
    + Into<f64>
{
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;

    /// The nearest value.
    fn of(value: f64) -> Self;

    /// Runs `task` on [`Isa::current`].
    #[doc(hidden)]
    fn dispatch<K: Task<Self>>(task: K) -> K::Output;
}

impl Float for f32 {
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    #[inline]
    fn dispatch<K: Task<Self>>(task: K) -> K::Output {
        Isa::current().run(task)
    }
}

impl Float for f64 {
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline]
    fn dispatch<K: Task<Self>>(task: K) -> K::Output {
        task.run::<F64>()
    }
}

/// An instruction set that this processor has. No other can be constructed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Vectors);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vectors {
    Portable,
    Neon,
    Avx2,
    Avx512,
}

const UNCHOSEN: u8 = u8::MAX;
static CURRENT: AtomicU8 = AtomicU8::new(UNCHOSEN);

impl Isa {
    /// Every instruction set of this processor, from the portable fallback to the widest.
    pub fn available() -> Vec<Self> {
        let mut levels = vec![Vectors::Portable];
        if cfg!(all(target_arch = "aarch64", target_feature = "neon")) {
            levels.push(Vectors::Neon);
        }
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("f16c") {
                levels.push(Vectors::Avx2);
                if has!("avx512f") && has!("avx512dq") && has!("avx512bw") && has!("avx512vl") {
                    levels.push(Vectors::Avx512);
                }
            }
        }
        levels.into_iter().map(Self).collect()
    }

    /// The available instruction set that `OPFORGE_ISA` names, or else the widest.
    #[inline]
    pub fn current() -> Self {
        match CURRENT.load(Ordering::Relaxed) {
            0 => Self(Vectors::Portable),
            1 => Self(Vectors::Neon),
            2 => Self(Vectors::Avx2),
            3 => Self(Vectors::Avx512),
            _ => Self::choose(),
        }
    }

    #[cold]
    fn choose() -> Self {
        let (available, asked) = (Self::available(), std::env::var("OPFORGE_ISA").unwrap_or_default());
        let named = available.iter().find(|isa| isa.name().eq_ignore_ascii_case(asked.trim()));
        let chosen = named.or(available.last()).copied().unwrap_or(Self(Vectors::Portable));
        CURRENT.store(chosen.0 as u8, Ordering::Relaxed);
        chosen
    }

    pub(crate) fn has_avx(self) -> bool {
        matches!(self.0, Vectors::Avx2 | Vectors::Avx512)
    }

    /// `portable`, `neon`, `avx2` or `avx512`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Vectors::Portable => "portable",
            Vectors::Neon => "neon",
            Vectors::Avx2 => "avx2",
            Vectors::Avx512 => "avx512",
        }
    }

    /// Runs `task`, compiled for this instruction set.
    #[inline]
    #[allow(unsafe_code)]
    pub fn run<K: Task<f32>>(self, task: K) -> K::Output {
        match self.0 {
            // SAFETY: an `Isa` comes only from `available`, which found these features.
            #[cfg(target_arch = "x86_64")]
            Vectors::Avx512 => unsafe { run_avx512(task) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Vectors::Avx2 => unsafe { run_avx2(task) },
            #[cfg(target_arch = "aarch64")]
            Vectors::Neon => run_baseline::<true, K>(task),
            _ => run_baseline::<false, K>(task),
        }
    }
}

/// Runs plain loops with the vectors of [`Isa::current`]. The closure must be marked `#[inline(always)]`.
#[inline]
pub fn vectorised<R>(body: impl FnOnce() -> R) -> R {
    struct Body<B>(B);
    impl<R, B: FnOnce() -> R> Task<f32> for Body<B> {
        type Output = R;

        #[inline(always)]
        fn run<T: Real<Raw = f32>>(self) -> R {
            self.0()
        }
    }
    f32::dispatch(Body(body))
}

/// Asks for a cache line that will soon be used. Any address will do.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch touches nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl")]
fn run_avx512<K: Task<f32>>(task: K) -> K::Output {
    task.run::<F32<true>>()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c")]
fn run_avx2<K: Task<f32>>(task: K) -> K::Output {
    task.run::<F32<true>>()
}

/// Out of line, so that the dispatcher does not pay for this version's stack frame.
#[inline(never)]
fn run_baseline<const FMA: bool, K: Task<f32>>(task: K) -> K::Output {
    task.run::<F32<FMA>>()
}

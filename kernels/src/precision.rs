//! How exactly products read f32 operands.

use std::cell::Cell;

use crate::ParseNameError;

/// How products of matrices read their f32 operands. Tensors keep their dtypes, and sums are always in f32.
///
/// It applies to `matmul`, `linear`, convolution, attention and a formula's `dot`s of matrices. A call remembers the
/// precision that it was made under, so its gradients and replays have the same, wherever they run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// As they are.
    #[default]
    F32,
    /// A GPU may round them to ten bits of mantissa, for its tensor cores. A CPU reads them as they are.
    TF32,
    /// Rounded to bf16, for tensor cores and for a CPU's bf16 instructions.
    BF16,
}

thread_local! {
    static CURRENT: Cell<Precision> = const { Cell::new(Precision::F32) };
}

impl Precision {
    /// That of the calls which this thread makes now.
    #[inline]
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// Runs `body` with this as the current precision.
    #[inline]
    pub fn scope<R>(self, body: impl FnOnce() -> R) -> R {
        crate::scoped::with(&CURRENT, self, body)
    }

    /// `f32`, `tf32` or `bf16`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::TF32 => "tf32",
            Self::BF16 => "bf16",
        }
    }
}

impl std::fmt::Display for Precision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

/// Reads a [name](Precision::name).
impl std::str::FromStr for Precision {
    type Err = ParseNameError;

    fn from_str(name: &str) -> Result<Self, ParseNameError> {
        let named = [Self::F32, Self::TF32, Self::BF16].into_iter().find(|precision| precision.name() == name);
        named.ok_or_else(|| ParseNameError(format!("`{name}` is not a precision: expected f32, tf32 or bf16")))
    }
}

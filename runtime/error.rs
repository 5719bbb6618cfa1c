//! The one error type.

use std::fmt;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Where in the user's code an op was called.
pub(crate) type Site = &'static Location<'static>;

/// What went wrong. An op's error names the op, its arguments with their shapes, and the line that called it.
///
/// Match on its [kind](Error::kind), since the wording may improve from one release to the next.
///
/// ```
/// use opforge::{DType, ErrorKind, Tensor};
///
/// let error = (Tensor::ones([2], DType::F32)? + Tensor::ones([3], DType::F32)?).unwrap_err();
/// assert_eq!((error.kind(), error.op()), (ErrorKind::Shape, Some("add")));
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// The calls in which it arose, innermost first.
    calls: Vec<(&'static str, String)>,
    site: Option<Site>,
    /// The limit and the lower bound of a budget that was not met.
    budget: Option<(usize, usize)>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes that do not fit together, or a dimension that does not exist.
    Shape,
    /// A dtype that the op does not take.
    DType,
    /// An attribute or option with a bad value.
    Argument,
    /// An index out of range.
    Index,
    /// A size that overflows or cannot be allocated.
    Memory,
    /// A memory budget that cannot be met. See [`Error::needed_bytes`].
    Budget,
    /// A gradient that cannot be computed or used.
    Autograd,
    /// A device that cannot be used, tensors on different devices, or an op with no body for one.
    Device,
    /// A file that cannot be read or written.
    Io,
    /// A file whose contents are damaged, or do not match the model.
    Format,
    /// Ranks that disagree, a rank that has panicked or stalled, or a failure in another process.
    Pipeline,
    /// Anything else, such as a kernel that breaks its own declaration.
    Other,
}

impl Error {
    /// An error for a kernel, a shape rule or a model to return. The runtime adds the op and its arguments.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), calls: Vec::new(), site: None, budget: None }))
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The op or backward entry that failed, as the user called it.
    pub fn op(&self) -> Option<&str> {
        self.0.calls.last().map(|(name, _)| *name)
    }

    /// For [`ErrorKind::Budget`], a lower bound on a budget that would do.
    pub fn needed_bytes(&self) -> Option<usize> {
        self.0.budget.map(|(_, needed)| needed)
    }

    /// Puts what was being done, such as a file's name, before the message.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// For a caller in another language, to whom a line of Rust means nothing.
    #[doc(hidden)]
    #[must_use]
    pub fn without_site(mut self) -> Self {
        self.0.site = None;
        self
    }

    /// Takes out of a budget's lower bound some bytes that are not sure to be needed.
    pub(crate) fn without_bytes(self, bytes: usize) -> Self {
        let Some((limit, needed)) = self.0.budget else { return self };
        let mut lowered = Self::from(opforge_kernels::Error::OverBudget {
            limit,
            needed: needed.saturating_sub(bytes).max(limit + 1),
        });
        (lowered.0.calls, lowered.0.site) = (self.0.calls, self.0.site);
        lowered
    }

    #[cold]
    pub(crate) fn in_call(mut self, name: &'static str, arguments: String, site: Site) -> Self {
        self.0.calls.push((name, arguments));
        self.0.site = Some(site);
        self
    }
}

/// Runs `body`, and gives any panic in it as an error of this kind.
pub(crate) fn catching_panics<R>(kind: ErrorKind, body: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::new(kind, text.unwrap_or("no message")).context("panicked"))
    })
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(op) = self.op() {
            write!(f, "{op}: ")?;
        }
        f.write_str(&self.0.message)?;
        for (name, arguments) in &self.0.calls {
            write!(f, "\n  in {name}({arguments})")?;
        }
        self.0.site.map_or(Ok(()), |site| write!(f, "\n  at {site}"))
    }
}

/// Reads as [`Display`](fmt::Display) does, since this is what `unwrap` and `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<opforge_kernels::Error> for Error {
    fn from(error: opforge_kernels::Error) -> Self {
        use opforge_kernels::Error as Cause;
        let cause = if let Cause::Deferred { cause, .. } = &error { cause } else { &error };
        let kind = match cause {
            Cause::TooLarge(_) | Cause::OutOfMemory(_) | Cause::OutOfDeviceMemory { .. } => ErrorKind::Memory,
            Cause::OverBudget { .. } => ErrorKind::Budget,
            Cause::TooManyDims(_) => ErrorKind::Shape,
            Cause::IndexOutOfRange { .. } | Cause::PositionOutOfRange { .. } => ErrorKind::Index,
            Cause::DivisionByZero => ErrorKind::Argument,
            Cause::Device(_) | Cause::Deferred { .. } => ErrorKind::Device,
        };
        let budget = if let Cause::OverBudget { limit, needed } = error { Some((limit, needed)) } else { None };
        Self(Box::new(Details { budget, ..*Self::new(kind, error).0 }))
    }
}

impl From<crate::ParseNameError> for Error {
    fn from(error: crate::ParseNameError) -> Self {
        Self::new(ErrorKind::Argument, error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error)
    }
}

/// Returns an [`Error`] of the named [`ErrorKind`], with a formatted message.
///
/// ```
/// fn side(name: &str) -> opforge::Result<usize> {
///     match name {
///         "left" => Ok(0),
///         "right" => Ok(1),
///         _ => opforge::bail!(Argument, "`{name}` is not a side"),
///     }
/// }
/// assert_eq!(side("up").unwrap_err().to_string(), "`up` is not a side");
/// ```
#[macro_export]
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return ::core::result::Result::Err($crate::Error::new($crate::ErrorKind::$kind, ::core::format_args!($($message)+)))
    };
}

/// Calls [`bail!`] unless a condition holds.
///
/// ```
/// fn half(size: usize) -> opforge::Result<usize> {
///     opforge::ensure!(size % 2 == 0, Shape, "the size must be even, not {size}");
///     Ok(size / 2)
/// }
/// assert!(half(3).is_err());
/// ```
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($kind, $($message)+),
        }
    };
}

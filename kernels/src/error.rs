//! What can go wrong in a kernel.

/// A failure that depends on the data or on the machine, and so cannot be ruled out by checking shapes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the docs")]
pub enum Error {
    #[error("shape {0:?} has more elements than can be addressed")]
    TooLarge(Vec<usize>),
    #[error("a tensor may have at most {max} dimensions, but this one would have {0}", max = crate::layout::MAX_DIMS)]
    TooManyDims(usize),
    #[error("out of memory: cannot allocate {0} bytes")]
    OutOfMemory(usize),
    #[error(
        "the memory budget of {limit} bytes cannot be met: at least {needed} are needed, and later perhaps many more; \
         `Budget::sufficient_for` finds a budget that works"
    )]
    OverBudget { limit: usize, needed: usize },
    #[error("index {index} is out of range for a dimension of size {size}")]
    IndexOutOfRange { index: i64, size: usize },
    #[error("{} is out of range for {axis}, whose size is {size}", describe_position(*position))]
    PositionOutOfRange { axis: &'static str, position: i64, size: usize },
    #[error("integer division by zero")]
    DivisionByZero,
    #[error("out of memory on {device}: cannot allocate {bytes} bytes")]
    OutOfDeviceMemory { bytes: usize, device: crate::Device },
    #[error("{0}")]
    Device(String),
    #[error("an earlier call of {op} on {device} failed: {cause}")]
    Deferred { op: &'static str, device: crate::Device, cause: Box<Self> },
}

/// A subscript that is NaN, or too large to report, arrives as the least i64.
fn describe_position(position: i64) -> String {
    if position == i64::MIN { "a position that is NaN or huge".to_owned() } else { format!("position {position}") }
}

/// The result of a kernel.
pub type Result<T> = std::result::Result<T, Error>;

/// A text that is not the name of a dtype, or of a device.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseNameError(pub(crate) String);

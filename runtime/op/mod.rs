//! Ops as data: what the generator says of each, and how its body runs. Nothing here records a call.

pub mod builtin;
pub(crate) mod check;
mod context;
mod cuda;
pub mod def;
mod execute;
pub(crate) mod formula;
mod named;
mod optional;
mod record;
pub(crate) mod regions;
mod results;
mod space;
pub(crate) mod typed;
mod value;

pub(crate) use check::prepare;
pub use context::{Context, Frame, Retained};
pub use cuda::{CudaLaunch, CudaSource};
pub(crate) use execute::{absent_outputs, execute, flops};
pub(crate) use named::NamedSpace;
pub use optional::OptionalTensor;
pub(crate) use record::{Arrangement, Record};
pub(crate) use results::{Grouping, Outputs, Results};
pub(crate) use space::Space;
pub use value::Value;
pub(crate) use value::{Values, describe};

//! Ops as data: what the generator says of each, and the one path by which all of them are called.

pub mod builtin;
mod call;
mod check;
mod context;
mod cuda;
pub mod def;
mod formula;
pub mod glue;
#[cfg(feature = "cuda")]
mod offline;
mod optional;
mod record;
mod small;
mod space;
mod steps;
mod table;
mod value;

pub(crate) use call::execute;
pub use call::{Outputs, call};
pub(crate) use check::prepare;
pub use context::{Context, Frame, Retained};
pub use cuda::{CudaLaunch, CudaSource};
pub(crate) use formula::run_backward as run_formula_backward;
pub use optional::OptionalTensor;
pub(crate) use record::{Arrangement, Record};
pub(crate) use space::Space;
pub(crate) use steps::run as run_steps;
pub use table::{Op, OpTable};
pub use value::Value;
pub(crate) use value::Values;
pub(crate) use value::describe;

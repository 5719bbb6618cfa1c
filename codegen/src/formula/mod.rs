//! Formulas as graphs of primitives.

mod graph;
mod primitive;
pub mod print;

pub(crate) use crate::check::gradient_template;
pub use graph::{Graph, Id, Level, Node, Reduction, Ty};
pub use primitive::Primitive;

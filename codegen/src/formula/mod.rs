//! Formulas as graphs of primitives.

mod graph;
mod primitive;

pub use graph::{Graph, Id, Level, Node, Reduction, Slot, Ty};
pub use primitive::Primitive;

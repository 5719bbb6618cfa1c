//! Formulas as graphs of primitives, in which every value has a set of axes.
//!
//! A formula without named axes has just one, [`AxisSet::ROW`]. Its other dimensions are no concern of the graph.

mod axes;
mod graph;
mod inlined;
mod node;
mod primitive;
mod simplify;
mod special;
mod subscripts;
mod visible;

pub use axes::{Axis, AxisSet};
pub use graph::{Graph, Id, Level};
pub use inlined::{CalleeGradient, Inlined, WrittenGradient};
pub use node::{Node, Reduction, Slot, Ty, Way};
pub use primitive::Primitive;
pub use subscripts::{Linear, Subscripts, bound_axes};
pub use visible::Row;

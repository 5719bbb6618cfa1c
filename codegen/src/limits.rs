//! What the front end refuses to read. Each limit is far above real use, and keeps time linear and the stack small.

/// Bytes in one file.
pub const FILE_BYTES: usize = 4 << 20;
/// Levels of YAML lists and maps.
pub const YAML_DEPTH: usize = 32;
/// Bytes that aliases may add to one file.
pub const ALIAS_BYTES: usize = 4 << 20;
/// Levels of brackets, blocks and prefix operators in an expression.
pub const NESTING: usize = 64;
/// Levels of an expression's tree, where each operator of a chain such as `a + b + c` is a level.
pub const EXPRESSION_DEPTH: usize = 256;
/// Row functions in one formula. Each may need a pass that computes the elements before it again.
pub const REDUCTIONS: usize = 64;
/// Named axes of an op, `..` included.
pub const AXES: usize = crate::ir::AxisSet::CAPACITY;
/// Values that calls of other ops may add to one formula.
pub const INLINED_VALUES: usize = 10_000;
/// Arguments of an op, its outputs, and the choices of a `str`.
pub const LIST_ITEMS: usize = 64;
/// Messages shown in one run.
pub const MESSAGES: usize = 200;
/// Elements in the longest row that the gradient check tries.
pub const CHECKED_ROW: usize = 1100;

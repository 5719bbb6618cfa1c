//! Checks opforge's YAML definitions and generates code from them.

mod formula;
mod model;

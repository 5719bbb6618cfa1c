//! Tests for what the build cannot prove about an op. [`test_ops!`](crate::test_ops) runs them.
//!
//! On plain, broadcast, strided, 0-d and empty inputs, or on the `examples` in its YAML, each op is checked for:
//!
//! - gradients that match finite differences, to second order, unless `inexact` or `detach` says that they should not;
//! - the same gradients for every subset of trainable inputs;
//! - a fused body that agrees with the composite rule;
//! - the same bits inside [`recompute`](crate::recompute());
//! - the same shapes on the meta device, and the same gradients for a [`host`](crate::host);
//! - results in each dtype that agree with f64.

mod cases;
mod checks;
mod hosted;
mod run;
#[cfg(test)]
mod sweep;

use crate::dynamic::{Op, OpTable};
use crate::op::describe;
use crate::random::Stream;
use crate::{Result, ensure};

/// Checks every op of a table, and reports all that fail.
pub fn check_ops(table: OpTable) -> Result<()> {
    let failures: Vec<_> = table.iter().filter_map(|op| check_op(op).err()).map(|error| error.to_string()).collect();
    ensure!(
        failures.is_empty(),
        Other,
        "{} of {} ops failed:\n\n{}",
        failures.len(),
        table.iter().count(),
        failures.join("\n\n")
    );
    Ok(())
}

/// Checks one op, and reports the first fault with the inputs that show it.
pub fn check_op(op: Op) -> Result<()> {
    let Op(op) = op;
    Stream::new(0).scope(|| {
        for args in cases::of(op).map_err(|error| error.context(op.name))? {
            checks::all(op, &args)
                .map_err(|error| error.context(format_args!("{}({})", op.name, describe(op, &args))))?;
        }
        Ok(())
    })
}

/// Adds a test that runs [`testing::check_ops`](crate::testing::check_ops) on the `OPS` in scope, or on a given table.
///
/// ```
/// opforge::define_ops!("
/// - op: cube
///   args: (Tensor x)
///   formula: x * x * x
///   backward: auto
/// ");
/// opforge::test_ops!();
/// # fn main() { opforge::testing::check_ops(OPS).unwrap() }
/// ```
#[macro_export]
macro_rules! test_ops {
    () => {
        $crate::test_ops!(OPS);
    };
    ($table:expr) => {
        #[test]
        fn generated_checks_of_every_op() -> $crate::Result<()> {
            $crate::testing::check_ops($table)
        }
    };
}

//! The native half of a Python package whose ops are custom ops of PyTorch. `opforge new --torch` writes such a package.
//!
//! Tensors cross by DLPack, so nothing here links libtorch. `register.py`, the other half, tells PyTorch of each op.

mod lending;
mod op;
mod schema;
mod values;

use std::ffi::CString;

use opforge::dynamic::OpTable;
#[doc(hidden)]
pub use pyo3;
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// Makes the crate the module `_native` of a Python package with the crate's name, which serves the `OPS` in scope.
#[macro_export]
macro_rules! package {
    () => {
        // A test binary has no interpreter to link with.
        #[cfg(not(test))]
        #[$crate::pyo3::pymodule(name = "_native")]
        #[pyo3(crate = "::opforge_torch::pyo3")]
        fn __opforge_native(
            module: &$crate::pyo3::Bound<'_, $crate::pyo3::types::PyModule>,
        ) -> $crate::pyo3::PyResult<()> {
            $crate::fill(module, ::core::env!("CARGO_CRATE_NAME"), OPS)
        }
    };
}

/// Gives the module a function `register`, which the generated Python calls for each op.
#[doc(hidden)]
pub fn fill(module: &Bound<'_, PyModule>, package: &str, table: OpTable) -> PyResult<()> {
    let (py, ops) = (module.py(), PyDict::new(module.py()));
    let torch = std::sync::Arc::new(lending::Torch::import(py)?);
    for op in table.iter() {
        ops.set_item(op.name(), op::NativeOp::new(op, torch.clone()))?;
    }
    let (source, name) = (CString::new(include_str!("register.py"))?, CString::new(format!("{package}._register"))?);
    let python_half = PyModule::from_code(py, &source, c"opforge-torch/register.py", &name)?;
    module.add("register", python_half.getattr("Package")?.call1((package, ops))?.getattr("register")?)
}

//! The ops of ops.yaml, as the native half of a Python package, and a test of their gradients.

opforge::include_ops!();
opforge::test_ops!();
opforge_torch::package!();

//! The ops of ops.yaml, and a test of their gradients.

opforge::include_ops!();
opforge::test_ops!();

//! A gallery of fused ops with their gradients, and no kernel code: see ops.yaml.

opforge::include_ops!();
opforge::test_ops!();

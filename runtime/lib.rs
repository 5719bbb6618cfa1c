//! Tensor ops and their gradients, written once in YAML.

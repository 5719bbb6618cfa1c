#![deny(deprecated)]

opforge::define_ops!("gradients.yaml");

fn main() {}

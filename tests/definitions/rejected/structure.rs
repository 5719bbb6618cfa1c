#![deny(deprecated)]

opforge::define_ops!("structure.yaml");

fn main() {}

#![deny(deprecated)]

opforge::define_ops!("retention.yaml");

fn main() {}

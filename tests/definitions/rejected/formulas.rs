opforge::define_ops!("formulas.yaml");

fn main() {}

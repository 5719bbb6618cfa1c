opforge::define_ops!("rules.yaml");

fn main() {}

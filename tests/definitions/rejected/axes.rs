opforge::define_ops!("axes.yaml");

fn main() {}

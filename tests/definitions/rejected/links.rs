opforge::define_ops!("links.yaml");

fn main() {}

opforge::define_ops!("- {op: f, args: (Tensor x), kernel: f_kernel, backward: none}");

fn main() {}

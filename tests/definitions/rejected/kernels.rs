use opforge::kernel::Context;
use opforge::{Meta, Result, Tensor};

opforge::define_ops!("kernels.yaml", "kernels_backward.yaml");

#[opforge::kernel]
fn no_entry_kernel(_: &Context, x: &Tensor) -> Result<Tensor> {
    Ok(x.clone())
}

#[opforge::kernel]
fn wrong_type_kernel(_: &Context, x: &Tensor, _dim: usize) -> Result<Tensor> {
    Ok(x.clone())
}

#[opforge::kernel]
fn swapped_kernel(_: &Context, y: &Tensor, x: &Tensor) -> Result<Tensor> {
    x - y
}

#[opforge::kernel]
fn too_few_kernel(_: &Context, x: &Tensor) -> Result<Tensor> {
    Ok(x.clone())
}

#[opforge::kernel]
fn wrong_result_kernel(_: &Context, x: &Tensor) -> Tensor {
    x.clone()
}

#[opforge::kernel]
fn wants_data_grad(_: &Context, x: &Tensor, out_grad: &Tensor) -> Result<Tensor> {
    x * out_grad
}

#[opforge::kernel]
fn reads_data_grad(_: &Context, x: &Meta, out_grad: &Tensor) -> Result<Tensor> {
    let data: &Tensor = x;
    data * out_grad
}

fn main() {}

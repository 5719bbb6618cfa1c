//! Promises of the public API that a change of private fields could break unnoticed.

use std::fmt::Debug;

use opforge::{
    DType, Device, Error, ErrorKind, Meta, Param, Result, Tensor, autograd, dynamic, kernel, memory, nn, ops, optim,
    pipeline, random, recompute, store, trace,
};

use crate::support::assert_says;

/// It has done its work once it compiles.
const _: () = {
    const fn shared<T: Send + Sync + Debug + 'static>() {}
    const fn value<T: Send + Sync + Debug + Clone + 'static>() {}
    const fn error<T: std::error::Error + Send + Sync + 'static>() {}

    error::<Error>();
    error::<opforge::ParseNameError>();
    value::<(Tensor, Param, Meta, DType, Device, ops::SumOptions, ops::GeluApproximate)>();
    value::<(dynamic::Op, dynamic::OpTable, dynamic::Value, autograd::CompositeMode, random::Stream)>();
    value::<(memory::Ledger, memory::Report, recompute::Budget, recompute::Selective, trace::Trace, trace::Event)>();
    value::<(nn::Init, nn::Params, nn::Linear, nn::Conv2d, nn::Embedding, nn::LayerNorm, nn::RmsNorm, nn::Dropout)>();
    value::<(optim::Rule, store::Checkpoint, pipeline::Pipeline, pipeline::Schedule, pipeline::Report)>();
    shared::<(optim::Optimizer, store::Weights, autograd::Backward, autograd::WeightHalf)>();
    shared::<(kernel::Context, kernel::Array<f32>, kernel::Values<f32>)>();
};

#[test]
fn dtypes_and_devices_parse_into_the_one_error_type() -> Result<()> {
    let parse = |dtype: &str, device: &str| -> Result<(DType, Device)> { Ok((dtype.parse()?, device.parse()?)) };
    assert_eq!(parse("bf16", "cuda:1")?, (DType::BF16, Device::Cuda(1)));
    assert_says(parse("half", "cpu"), &["`half` is not a dtype", "f16"]);
    assert_eq!(parse("f32", "gpu").unwrap_err().kind(), ErrorKind::Argument);
    Ok(())
}

#[test]
fn the_names_that_methods_reserve_follow_the_source() {
    let directives = std::fs::read_to_string(concat!(env!("OUT_DIR"), "/../output")).unwrap();
    assert!(directives.lines().any(|line| line == "cargo::rerun-if-changed=runtime"), "{directives}");
    assert!(opforge::__private::definitions::SIGNATURES.lines().any(|line| line == "method requiring_grad"));
}

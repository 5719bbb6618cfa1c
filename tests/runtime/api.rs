//! Promises of the public API that a change of private fields could break unnoticed.

use std::fmt::Debug;

use opforge::{
    DType, Device, Error, ErrorKind, Meta, Param, Result, Tensor, autograd, dynamic, host, kernel, memory, nn, ops,
    optim, pipeline, random, recompute, store, trace,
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
    value::<(nn::Conv1d, nn::ConvTranspose2d, nn::GroupNorm, nn::BatchNorm, nn::Lora, nn::Cache, optim::Warmup)>();
    value::<(opforge::Precision, host::Call, host::Gradient, host::Retention, host::ForeignStream)>();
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

/// As a crate wrote it before these names were standard.
mod released {
    opforge::define_ops!(
        "
- op: normalize
  args: (Tensor x, float by = 10.0)
  method: true
  formula: lgamma(x) / by
  backward: auto

- op: lgamma
  args: (Tensor x)
  method: true
  formula: x + 100
  backward: auto

- op: constant
  args: (Tensor x)
  method: true
  invoke: x.normalize().lgamma()

- op: to_integers
  args: (Tensor x)
  method: true
  invoke: round(x)
"
    );
}

#[test]
fn a_method_of_the_user_beats_a_later_standard_one() -> Result<()> {
    let x = Tensor::from_slice(&[3.0, 4.0], [1, 2])?;
    assert_eq!(x.normalize()?.to_vec::<f64>()?, [0.6, 0.8]);
    {
        use released::{NormalizeOptions, TensorMethods};

        let (borrowed, boxed) = (&x, Box::new(x.clone()));
        for own in [x.normalize()?, borrowed.normalize()?, boxed.normalize()?, Tensor::normalize(&x)?] {
            assert_eq!(own.to_vec::<f64>()?, [10.3, 10.4]);
        }
        assert_eq!(x.normalize_with(NormalizeOptions::new().by(2.0))?.to_vec::<f64>()?, [51.5, 52.0]);
        assert_eq!(Tensor::constant(&x)?.to_integers()?.to_vec::<f64>()?, [110.0, 110.0]);
    }
    Ok(())
}

#[test]
fn so_does_one_of_a_hand_written_trait() -> Result<()> {
    trait Counting {
        fn nonzero(&self) -> usize;
    }
    impl Counting for Tensor {
        fn nonzero(&self) -> usize {
            ops::nonzero(self).unwrap().shape()[0]
        }
    }
    assert_eq!(Tensor::vector(&[0.0, 5.0, 6.0])?.nonzero(), 2);
    Ok(())
}

#[test]
fn an_op_that_became_an_invoke_keeps_its_name_at_run_time() -> Result<()> {
    let (name, x) = ("scaled_dot_product_attention", Tensor::randn([3, 2], DType::F32)?.requiring_grad()?);
    let step = || x.scaled_dot_product_attention(&x, &x)?.sum()?.backward();
    let (outcome, runs) = autograd::CompositeMode::new().except([name])?.scope(|| autograd::observe_rules(step));
    assert!(runs.iter().any(|run| (run.op(), run.kind()) == (name, autograd::RuleKind::Fused)), "{runs:?}");
    outcome
}

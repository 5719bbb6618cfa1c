//! Each fused op against the same thing made of standard ops.

mod attention;
mod products;
mod rows;
mod scans;

use opforge::autograd::Backward;
use opforge::random::Stream;
use opforge::{DType, Result, Tensor};

fn leaf(shape: &[usize]) -> Result<Tensor> {
    (Tensor::randn(shape, DType::F64)? * 3.0)?.requiring_grad()
}

fn assert_same(
    inputs: &[&Tensor],
    fused: impl Fn() -> Result<Tensor>,
    composed: impl Fn() -> Result<Tensor>,
) -> Result<()> {
    let results = |forward: &dyn Fn() -> Result<Tensor>| {
        Stream::new(1).scope(|| {
            let out = forward()?;
            let gradients = Backward::new()
                .seeded(&out, Tensor::randn(out.shape(), out.dtype())?)
                .gradients(inputs.iter().copied())?;
            Ok::<_, opforge::Error>(gradients.into_iter().map(Option::unwrap).chain([out]).collect::<Vec<_>>())
        })
    };
    for (actual, expected) in results(&fused)?.into_iter().zip(results(&composed)?) {
        assert_eq!(actual.shape(), expected.shape());
        assert!((&actual - &expected)?.abs()?.amax()?.item::<f64>()? < 1e-10, "{actual}\nis not\n{expected}");
    }
    Ok(())
}

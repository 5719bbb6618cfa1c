//! Gradient kernels that add straight into a parameter's sum.

use opforge::autograd::Backward;
use opforge::kernel::Context;
use opforge::memory::Ledger;
use opforge::ops::{self, EmbeddingOptions};
use opforge::{DType, Meta, Param, Result, Tensor, bail};

use crate::support::{assert_close, assert_says, values};

opforge::define_ops!(
    "
- op: loses_the_sum
  args: (Tensor x)
  formula: x
  backward: loses_the_sum_grad
- backward_op: loses_the_sum_grad
  forward: loses_the_sum
  args: (Tensor x, Tensor out_grad)
  no_need_buffer: x
  kernel: take_and_fail
"
);

#[opforge::kernel]
fn take_and_fail(context: &Context, _x: &Meta, _out_grad: &Tensor) -> Result<Tensor> {
    assert!(context.take_gradient::<f32>("x").is_none() && context.take_gradient::<f64>("x").is_some());
    bail!(Other, "gave up")
}

/// The table is the embedding, with row 2 for padding, and also the output layer.
fn tied_loss(table: &Param) -> Result<Tensor> {
    let ids = Tensor::from_slice(&[2_i64, 5, 5], [3])?;
    ops::embedding_with(ids, table, EmbeddingOptions::new().padding_idx(2))?.linear(table)?.sin()?.sum()
}

#[test]
fn sums_grow_in_place_with_no_temporary_of_their_size() -> Result<()> {
    let table = Param::new(Tensor::randn([200, 100], DType::F64)?)?;
    let once = values(&Backward::new().root(&tied_loss(&table)?).gradient(&table)?.unwrap());
    tied_loss(&table)?.backward()?;
    assert_close(&values(&table.grad()?.unwrap()), &once, 1e-12);

    let ledger = Ledger::new();
    ledger.scope(|| tied_loss(&table)?.backward())?;
    assert!(ledger.peak_activation_bytes() < 200 * 100 * 8 / 4, "{}", ledger.peak_activation_bytes());
    assert_close(&values(&table.grad()?.unwrap()), &once.iter().map(|value| 2.0 * value).collect::<Vec<_>>(), 1e-12);
    Ok(())
}

#[test]
fn a_sum_that_someone_holds_does_not_change() -> Result<()> {
    let table = Param::new(Tensor::randn([8, 4], DType::F32)?)?;
    tied_loss(&table)?.backward()?;
    let held = table.grad()?.unwrap();
    let before = values(&held);
    tied_loss(&table)?.backward()?;
    Backward::new().root(&tied_loss(&table)?).gradient(&table)?;
    assert_eq!(values(&held), before);
    assert_close(&values(&table.grad()?.unwrap()), &values(&(held * 2.0)?), 1e-5);
    Ok(())
}

#[test]
fn a_sum_that_a_failed_kernel_took_is_marked_incomplete() -> Result<()> {
    let weight = Param::new(Tensor::randn([3], DType::F64)?)?;
    weight.tensor().sin()?.sum()?.backward()?;
    assert_says(loses_the_sum(&weight)?.sum()?.backward(), &["gave up"]);
    assert_says(weight.grad(), &["incomplete"]);
    Ok(())
}

//! Products under a precision, and with half operands.

use opforge::DType::{BF16, F16, F32, F64};
use opforge::autograd::{Backward, CompositeMode};
use opforge::memory::Ledger;
use opforge::ops::{self, Conv2dOptions, LinearOptions, ScaledDotProductAttentionOptions};
use opforge::pipeline::{Pipeline, Schedule};
use opforge::{DType, Param, Precision, Result, Tensor, no_grad, recompute};

use crate::support::{assert_close, assert_says, values};

opforge::define_ops!(
    "
- op: by_heads
  args: (Tensor x, Tensor weight)
  axes: {x: t h d, weight: h d e, out: t h e}
  formula: dot(x, weight, d)
  backward: auto

- op: product_of_thirds
  args: (Tensor x, Tensor weight)
  mixed: weight
  axes: {x: t d, weight: d e, out: t e}
  output_dtype: {out: compute}
  formula: dot(x / 3, weight, d)
  backward: auto
"
);

type Product = fn(&Tensor, &Tensor) -> Result<Tensor>;

fn padded_conv(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    x.conv2d_with(weight, Conv2dOptions::new().padding([1]).groups(x.size(1)? / weight.size(1)?))
}

/// Each with shapes for every way in which it can run.
const PRODUCTS: [(Product, &[usize], &[usize]); 13] = [
    (|x, y| x.matmul(y), &[3, 20, 70], &[70, 33]),
    (|x, y| x.matmul(y), &[2, 3], &[4, 3, 2]),
    (|x, y| x.matmul(y), &[40, 50], &[50]),
    (|x, y| x.linear(y), &[2, 9, 600], &[24, 600]),
    (|x, y| x.linear(y), &[70], &[90, 70]),
    (padded_conv, &[2, 16, 10, 11], &[17, 16, 3, 3]),
    (padded_conv, &[2, 3, 9, 8], &[10, 3, 2, 3]),
    (padded_conv, &[2, 9, 5, 4], &[8, 9, 1, 1]),
    (padded_conv, &[2, 3, 5, 4], &[3, 1, 3, 3]),
    (|x, y| by_heads(x, y), &[30, 2, 20], &[2, 20, 18]),
    (|x, y| by_heads(x, y), &[2, 3, 2], &[3, 2, 2]),
    (|x, y| by_heads(x, y), &[1, 3, 5], &[3, 5, 1]),
    (|x, y| by_heads(x, y), &[1, 1, 1], &[1, 1, 1]),
];

fn leaf(shape: &[usize], dtype: DType) -> Result<Tensor> {
    Tensor::randn(shape, dtype)?.requiring_grad()
}

fn as_f64(tensor: &Tensor, through: DType) -> Result<Tensor> {
    tensor.detach().cast(through)?.cast(F64)?.requiring_grad()
}

fn with_gradients(out: &Tensor, seed: &Tensor, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let gradients = Backward::new().seeded(out, seed).gradients(inputs)?;
    Ok([out.clone()].into_iter().chain(gradients.into_iter().flatten()).collect())
}

#[track_caller]
fn assert_all_close(found: &[Tensor], expected: &[Tensor], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert_close(&values(&found.cast(F64).unwrap()), &values(&expected.cast(F64).unwrap()), tolerance);
    }
}

#[test]
fn bf16_rounds_the_operands_of_a_product_and_of_its_gradients_and_nothing_else() -> Result<()> {
    for (product, left, right) in PRODUCTS {
        let inputs = [leaf(left, F32)?, leaf(right, F32)?];
        let out = Precision::BF16.scope(|| product(&inputs[0], &inputs[1]))?;
        let (seed, rounded) =
            (Tensor::randn(out.shape(), F32)?, [as_f64(&inputs[0], BF16)?, as_f64(&inputs[1], BF16)?]);
        let expected = with_gradients(&product(&rounded[0], &rounded[1])?, &as_f64(&seed, BF16)?.detach(), &rounded)?;
        let found = with_gradients(&out, &seed, &inputs)?;
        assert!(found.iter().all(|tensor| tensor.dtype() == F32));
        assert_all_close(&found, &expected, 1e-4);
    }
    let (x, bias) = (Tensor::vector(&[1.001_f32])?, Tensor::vector(&[0.1_f32])?);
    let out = Precision::BF16.scope(|| x.linear_with(x.unsqueeze(0)?, LinearOptions::new().bias(&bias))? * &x)?;
    assert_eq!(out.item::<f32>()?, 1.1 * 1.001);
    Ok(())
}

#[test]
fn a_call_keeps_its_precision_whatever_surrounds_its_gradient() -> Result<()> {
    for (product, left, right) in PRODUCTS {
        for (precision, dtype) in [(Precision::F32, F32), (Precision::TF32, F32), (Precision::BF16, F64)] {
            let inputs = [leaf(left, dtype)?, leaf(right, dtype)?];
            let (plain, out) = (product(&inputs[0], &inputs[1])?, precision.scope(|| product(&inputs[0], &inputs[1]))?);
            let seed = Tensor::randn(out.shape(), dtype)?;
            let found = Precision::BF16.scope(|| with_gradients(&out, &seed, &inputs))?;
            assert_all_close(&found, &with_gradients(&plain, &seed, &inputs)?, 0.0);
        }
    }
    Ok(())
}

#[test]
fn replays_second_derivatives_and_ranks_have_the_precision_too() -> Result<()> {
    let inputs = [leaf(&[9, 40], F32)?, leaf(&[40, 40], F32)?];
    let forward = || inputs[0].linear(&inputs[1])?.sin()?.matmul(&inputs[1])?.sin()?.sum();
    let derivatives = |out: Tensor| {
        let first = Backward::new().root(&out).create_graph().gradient(&inputs[0])?.unwrap();
        with_gradients(&first, &first.detach(), &inputs)
    };
    let inside = Precision::BF16.scope(|| derivatives(forward()?))?;
    assert_all_close(&derivatives(Precision::BF16.scope(|| recompute(forward))?)?, &inside, 0.0);
    assert_ne!(inside[1].to_vec::<f32>()?, derivatives(forward()?)?[1].to_vec::<f32>()?);

    let pipeline = Pipeline::new(Schedule::named("1f1b", 2, 2)?);
    assert_eq!(Precision::BF16.scope(|| pipeline.run(|_| Ok(Precision::current())))?, [Precision::BF16; 2]);
    assert_eq!(Precision::current(), Precision::F32);
    Ok(())
}

#[test]
fn attention_rounds_its_inputs_and_its_weights() -> Result<()> {
    let attend = |[query, key, value]: &[Tensor; 3]| {
        query.scaled_dot_product_attention_with(key, value, ScaledDotProductAttentionOptions::new().is_causal(true))
    };
    let inputs = [leaf(&[2, 150, 16], F32)?, leaf(&[2, 150, 16], F32)?, leaf(&[2, 150, 24], F32)?];
    let seed = Tensor::randn([2, 150, 24], F32)?;
    let found = with_gradients(&Precision::BF16.scope(|| attend(&inputs))?, &seed, &inputs)?;
    assert_all_close(&found, &with_gradients(&attend(&inputs)?, &seed, &inputs)?, 3e-2);

    let rounded =
        inputs.each_ref().map(|it| it.detach().cast(BF16).and_then(|it| it.cast(F32)?.requiring_grad()).unwrap());
    let of_rounded = Precision::BF16.scope(|| attend(&rounded))?;
    // A scale that is no power of two shows whether the composite rule rounds what forward rounded.
    let wide = [(); 3].map(|()| (Tensor::randn([30, 24], F32).unwrap() * 4.0).unwrap().requiring_grad().unwrap());
    let gradients = || with_gradients(&Precision::BF16.scope(|| attend(&wide))?, &wide[0].detach(), &wide);
    assert_all_close(&CompositeMode::new().scope(gradients)?, &gradients()?, 1e-2);
    assert_ne!(of_rounded.to_vec::<f32>()?, attend(&rounded)?.to_vec::<f32>()?);
    assert_all_close(&found, &with_gradients(&of_rounded, &seed.cast(BF16)?.cast(F32)?, &rounded)?, 0.0);
    Ok(())
}

#[test]
fn f32_activations_take_a_half_weight() -> Result<()> {
    for ((product, left, right), half) in PRODUCTS[..9].iter().flat_map(|it| [(it, BF16), (it, F16)]) {
        let inputs = [leaf(left, F32)?, leaf(right, half)?];
        let (out, exact) = (product(&inputs[0], &inputs[1])?, [as_f64(&inputs[0], F32)?, as_f64(&inputs[1], half)?]);
        let seed = Tensor::randn(out.shape(), F32)?;
        let expected = with_gradients(&product(&exact[0], &exact[1])?, &seed.cast(F64)?, &exact)?;
        let found = with_gradients(&out, &seed, &inputs)?;
        assert_eq!(found.iter().map(Tensor::dtype).collect::<Vec<_>>(), [F32, F32, half]);
        assert_all_close(&found[..2], &expected[..2], 1e-4);
        assert_all_close(&found[2..], &expected[2..], 4e-3);
    }
    let [single, double, half] = [F32, F64, BF16].map(|dtype| Tensor::ones([2, 2], dtype).unwrap());
    assert_eq!(half.matmul(&single)?.dtype(), F32);
    assert_eq!(single.linear_with(&half, LinearOptions::new().bias(3))?.to_vec::<f32>()?, [5.0; 4]);
    assert_eq!(double.linear_with(&double, LinearOptions::new().bias(0.1))?.to_vec::<f64>()?, [2.1; 4]);
    assert_eq!(single.conv1d(half.unsqueeze(0)?)?.to_vec::<f32>()?, [4.0]);
    assert_says(single.matmul(&double), &["matmul", "x is f32 but y is f64"]);
    assert_says(half.linear(&single), &["linear", "x is bf16 but weight is f32"]);
    assert_says(single.linear(single.cast(DType::I8)?), &["linear", "x is f32 but weight is i8"]);
    Ok(())
}

#[test]
fn a_product_makes_no_copy_of_a_half() -> Result<()> {
    let weight = Tensor::randn([2048, 96], BF16)?;
    for (rows, dtype) in [(1, BF16), (1, F32), (40, BF16)] {
        let (x, ledger) = (Tensor::randn([rows, 96], dtype)?, Ledger::new());
        let out = ledger.scope(|| no_grad(|| x.linear(&weight)))?;
        assert_eq!(ledger.peak_activation_bytes(), out.numel() * dtype.size());
    }
    Ok(())
}

#[test]
fn the_gradient_of_a_tied_half_is_summed_in_place_and_never_rounded() -> Result<()> {
    let (table, ledger) = (Param::new(Tensor::ones([4096, 16], BF16)?)?, Ledger::new());
    let backward = |seed: f64| {
        let logits = ops::linear(ops::embedding(Tensor::vector(&[7_i64])?, &table)?.cast(F32)?, &table)?;
        Backward::new().seeded(&logits, Tensor::full(logits.shape(), seed, F32)?).accumulate()
    };
    backward(1.001)?;
    assert_eq!(table.grad()?.unwrap().slice((0, 0))?.item::<f32>()?, 1.001);
    ledger.scope(|| backward(2.0))?;
    assert_eq!(table.grad()?.unwrap().slice((0, 0))?.item::<f32>()?, 1.001 + 2.0);
    assert!(ledger.peak_activation_bytes() < 4096 * 16, "{}", ledger.peak_activation_bytes());
    Ok(())
}

#[test]
fn a_gradient_that_an_f16_could_not_hold_reaches_an_f32_sum() -> Result<()> {
    for (product, left, right) in &PRODUCTS[..9] {
        let weight = Param::new(Tensor::ones(*right, F16)?)?;
        (product(&Tensor::ones(*left, F32)?, &weight.tensor())?.sum()? * 1e6)?.backward()?;
        assert!(weight.grad()?.unwrap().to_vec::<f32>()?.iter().all(|sum| (1e6..1e9).contains(sum)));
    }
    let (x, bias) = (Tensor::ones([2, 2], F16)?, leaf(&[2], F32)?);
    let gradients = with_gradients(&x.linear_with(&x, LinearOptions::new().bias(&bias))?, &(&x * 40000)?, &[bias])?;
    assert_eq!(gradients[1].to_vec::<f32>()?, [80000.0; 2]);
    Ok(())
}

#[test]
fn a_loss_of_halves_can_be_an_f32() -> Result<()> {
    let (x, target) = (Tensor::randn([5, 9], BF16)?, Tensor::randint(0, 9, [5])?);
    let expected = [x.cast(F32)?.cross_entropy(&target)?];
    let (identity, options) = (Tensor::eye(9, BF16)?, ops::LinearCrossEntropyOptions::new().dtype(F32));
    assert_all_close(&[x.cross_entropy_with(&target, ops::CrossEntropyOptions::new().dtype(F32))?], &expected, 1e-6);
    assert_all_close(&[ops::linear_cross_entropy_with(&x, identity, &target, options)?], &expected, 1e-6);
    assert_says(x.cross_entropy_with(&target, ops::CrossEntropyOptions::new().dtype(DType::I64)), &["must be a float"]);
    Ok(())
}

/// So the path of the bf16 instructions is tested on processors that lack them too.
#[cfg(unix)]
#[test]
fn the_same_holds_with_the_bf16_instructions() {
    crate::support::in_a_process(
        "precision::the_same_holds_with_the_bf16_instructions",
        "export OPFORGE_BF16=emulated",
        || {
            bf16_rounds_the_operands_of_a_product_and_of_its_gradients_and_nothing_else().unwrap();
            attention_rounds_its_inputs_and_its_weights().unwrap();
            a_computed_operand_is_rounded_only_beside_halves_in_a_wide_product().unwrap();
        },
    );
}

#[cfg(unix)]
fn a_computed_operand_is_rounded_only_beside_halves_in_a_wide_product() -> Result<()> {
    let (exact, rounded) = (64.0 / 3.0, 64.0 * 171.0 / 512.0);
    for (weight, cols, expected) in [(BF16, 96, rounded), (BF16, 4, exact), (F32, 96, exact)] {
        let out = product_of_thirds(Tensor::ones([96, 64], BF16)?, Tensor::ones([64, cols], weight)?)?;
        assert_close(&values(&out.cast(F64)?), &vec![expected; 96 * cols], 1e-5);
    }
    Ok(())
}

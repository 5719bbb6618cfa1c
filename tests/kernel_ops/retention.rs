//! What the graph keeps, in bytes.

use opforge::memory::{Ledger, retained_bytes};
use opforge::{DType, Result, Tensor, ops};

use crate::{call, randn, values};

#[test]
fn a_layer_keeps_its_input_only_for_a_trainable_weight() -> Result<()> {
    let layers = [
        call!(conv2d(x = randn(&[2, 3, 9, 8]), weight = randn(&[4, 3, 3, 2]), bias = randn(&[4]))),
        call!(conv1d(x = randn(&[2, 3, 9]), weight = randn(&[4, 3, 2]), bias = randn(&[4]))),
        call!(linear(x = randn(&[2, 5, 3]), weight = randn(&[4, 3]), bias = randn(&[4]))),
    ];
    for layer in layers {
        let (all, expected) = layer.with_leaves()?;
        all.run()?[0].sum()?.backward()?;
        for subset in 1..8 {
            let (trainable, mut inputs) = (|at: usize| subset >> at & 1 == 1, Vec::<Tensor>::new());
            let some = layer.map(|input| {
                let input = if trainable(inputs.len()) { input.clone().requiring_grad()? } else { input.clone() };
                Ok(inputs.push_mut(input).clone())
            })?;
            let out = some.run()?;
            let kept = |read: usize, by: usize| if trainable(by) { 8 * inputs[read].numel() } else { 0 };
            assert_eq!(retained_bytes(&out), kept(0, 1) + kept(1, 0), "{} with subset {subset}", layer.op);

            out[0].sum()?.backward()?;
            for (at, input) in inputs.iter().enumerate() {
                let expected = expected[at].grad()?.filter(|_| trainable(at));
                assert_eq!(input.grad()?.as_ref().map(values), expected.as_ref().map(values));
            }
        }
    }
    Ok(())
}

#[test]
fn the_input_of_a_frozen_convolution_is_freed() -> Result<()> {
    let (source, weight, ledger) = (randn(&[3, 9, 8]).requiring_grad()?, randn(&[4, 3, 3, 2]), Ledger::new());
    let out = ledger.scope(|| ops::conv2d((&source * 2.0)?, &weight))?;
    assert_eq!(ledger.activation_bytes(), 8 * out.numel());
    Ok(())
}

#[test]
fn attention_never_holds_a_matrix_of_scores() -> Result<()> {
    const LENGTH: usize = 2048;
    let (x, ledger) = (ops::randn([LENGTH, 4], DType::F32)?.requiring_grad()?, Ledger::new());
    ledger.scope(|| {
        opforge::with_threads(2, || {
            let out = ops::scaled_dot_product_attention(&x, &x, &x)?;
            assert_eq!(retained_bytes([&out]), 4 * (2 * x.numel() + LENGTH));
            out.sum()?.backward()
        })
    })?;
    assert!(ledger.peak_activation_bytes() < 4 * LENGTH * LENGTH / 32);
    Ok(())
}

#[test]
fn heads_that_came_from_a_transpose_merge_without_a_copy() -> Result<()> {
    let heads = randn(&[2, 5, 3, 4]).transpose(1, 2)?;
    let out = ops::scaled_dot_product_attention(&heads, &heads, &heads)?;
    assert!(out.transpose(1, 2)?.reshape([2, 5, 12])?.shares_buffer_with(&out));
    Ok(())
}

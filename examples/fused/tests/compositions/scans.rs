use fused::*;
use opforge::{DType, Result, Tensor, ops};

use crate::{assert_same, leaf};

/// The state after each step along dimension 1, taken one by one.
fn stepped(factors: &Tensor, terms: &Tensor, mut state: Tensor) -> Result<Tensor> {
    let mut states = Vec::new();
    for step in 0..terms.size(1)? as i64 {
        state = (factors.select(1, step)? * state + terms.select(1, step)?)?;
        states.push(state.clone());
    }
    ops::stack_with(states, ops::StackOptions::new().dim(1))
}

#[test]
fn a_gated_recurrence_goes_on_from_its_last_state() -> Result<()> {
    let (x, gate, start) = (leaf(&[2, 30, 20])?, leaf(&[2, 30, 20])?, leaf(&[2, 20])?);
    let in_two_calls = || {
        let call = |first: i64, start: &Tensor| {
            let options = GatedRecurrenceOptions::new().start(start);
            gated_recurrence_with(x.narrow(1, first, 15)?, gate.narrow(1, first, 15)?, options)
        };
        let (early, last) = call(0, &start)?;
        ops::cat_with([early, call(15, &last)?.0], ops::CatOptions::new().dim(1))
    };
    let composed = || stepped(&gate.sigmoid()?, &(gate.neg()?.sigmoid()? * &x)?, start.clone());
    assert_same(&[&x, &gate, &start], in_two_calls, composed)
}

#[test]
fn attention_with_a_matrix_for_a_state() -> Result<()> {
    let (q, k, v, gate) = (leaf(&[2, 30, 5])?, leaf(&[2, 30, 5])?, leaf(&[2, 30, 9])?, leaf(&[2, 30, 5])?);
    let composed = || {
        let written = (k.unsqueeze(3)? * v.unsqueeze(2)?)?;
        q.unsqueeze(2)?.matmul(stepped(&gate.sigmoid()?.unsqueeze(3)?, &written, 0.0.into())?)?.select(2, 0)
    };
    assert_same(&[&q, &k, &v, &gate], || linear_attention(&q, &k, &v, &gate), composed)
}

#[test]
fn returns_stop_at_the_end_of_an_episode() -> Result<()> {
    let (reward, done) = (leaf(&[3, 50])?, Tensor::rand([3, 50], DType::F64)?.lt(0.1)?);
    let composed = || {
        let discount = (ops::logical_not(&done)?.cast(DType::F64)? * 0.99)?;
        stepped(&discount.flip(1)?, &reward.flip(1)?, 0.0.into())?.flip(1)
    };
    assert_same(&[&reward], || discounted_returns(&reward, &done), composed)
}

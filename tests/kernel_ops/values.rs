//! Results that can be worked out by hand.

use opforge::{DType, Result, Tensor, ops};

use crate::{Call, assert_close, call, floats, gradients, ints, randn, values};

#[track_caller]
fn check(call: &Call, shape: &[usize], expected: &[i64]) {
    let out = &call.run().unwrap()[0];
    assert_eq!(
        (out.shape(), out.cast(DType::I64).unwrap().to_vec().unwrap()),
        (shape, expected.to_vec()),
        "{}",
        call.op
    );
}

#[test]
fn elements_move_alike_in_every_dtype() -> Result<()> {
    for &dtype in DType::ALL {
        let x = &ints(&[1, 2, 3, 4, 5, 0], &[2, 3]).cast(dtype)?;
        let check = |call: Call, shape: &[usize], expected: &[i64]| {
            let held = |&value: &i64| if dtype == DType::Bool { value.min(1) } else { value };
            check(&call, shape, &expected.iter().map(held).collect::<Vec<_>>());
        };
        check(
            call!(cat(tensors = vec![ops::zeros(0, dtype)?, x.narrow(1, 2, 1)?, x.clone()], dim = 1_i64)),
            &[2, 4],
            &[3, 1, 2, 3, 0, 4, 5, 0],
        );
        check(
            call!(stack(tensors = vec![x.select(0, 0)?, x.select(0, 1)?], dim = -1_i64)),
            &[3, 2],
            &[1, 4, 2, 5, 3, 0],
        );
        check(call!(chunk(x = x, chunks = 2_i64, dim = 1_i64)), &[2, 2], &[1, 2, 4, 5]);
        check(call!(flip(x = x, dims = 1_i64)), &[2, 3], &[3, 2, 1, 0, 5, 4]);
        check(call!(roll(x = x, shifts = 1_i64)), &[2, 3], &[0, 1, 2, 3, 4, 5]);
        check(call!(roll(x = x, shifts = i64::MIN, dims = 1_i64)), &[2, 3], &[3, 1, 2, 0, 4, 5]);
        check(call!(tile(x = x.select(1, 0)?, dims = vec![1_i64, 2])), &[1, 4], &[1, 4, 1, 4]);
        check(call!(tril(x = x)), &[2, 3], &[1, 0, 0, 4, 5, 0]);
        check(call!(triu(x = x, diagonal = i64::MAX)), &[2, 3], &[0; 6]);
        check(call!(pad(x = x, pad = vec![-1_i64, 1], value = 7.0)), &[2, 3], &[2, 3, 7, 5, 0, 7]);
        check(call!(index_select(x = x, dim = 1_i64, index = ints(&[2, 0], &[2]))), &[2, 2], &[3, 1, 0, 4]);
        check(call!(embedding(indices = ints(&[1], &[]), weight = x)), &[3], &[4, 5, 0]);
        check(call!(gather(x = x, dim = 0_i64, index = ints(&[1, 0], &[1, 2]))), &[1, 2], &[4, 2]);
        check(call!(sort(x = x)), &[2, 3], &[1, 2, 3, 0, 4, 5]);
        check(call!(topk(x = x, k = 1_i64, dim = 0_i64)), &[1, 3], &[4, 5, 3]);
    }
    Ok(())
}

#[test]
fn integers_beyond_a_double_stay_exact() {
    const BIG: i64 = (1 << 60) + 1;
    let (x, zeros) = (&ints(&[BIG, 2], &[2]), &ints(&[0, 0], &[2]));
    check(&call!(matmul(x = x, y = ints(&[3, 1], &[2]))), &[], &[3 * BIG + 2]);
    check(&call!(outer(x = x, y = ints(&[-1], &[1]))), &[2, 1], &[-BIG, -2]);
    check(&call!(cumsum(x = x, dim = 0_i64)), &[2], &[BIG, BIG + 2]);
    check(&call!(cumprod(x = x, dim = 0_i64)), &[2], &[BIG, 2 * BIG]);
    check(&call!(prod(x = x, dim = 0_i64)), &[], &[2 * BIG]);
    check(&call!(index_add(x = x, dim = 0_i64, index = zeros, source = x)), &[2], &[2 * BIG + 2, 2]);
    check(&call!(scatter_add(x = x, dim = 0_i64, index = zeros, src = x)), &[2], &[2 * BIG + 2, 2]);
    check(&call!(max_pool2d(x = ints(&[BIG - 1, BIG], &[1, 1, 2]), kernel_size = vec![1_i64, 2])), &[1, 1, 1], &[BIG]);
    check(&call!(one_hot(indices = ints(&[2, 0], &[2]), num_classes = 3_i64)), &[2, 3], &[0, 0, 1, 1, 0, 0]);
}

#[test]
fn empty_sums_are_zero_and_empty_products_one() {
    check(&call!(matmul(x = randn(&[2, 0]), y = randn(&[0, 1]))), &[2, 1], &[0, 0]);
    check(&call!(linear(x = randn(&[2, 0]), weight = randn(&[1, 0]), bias = floats(&[3.0], &[1]))), &[2, 1], &[3, 3]);
    check(&call!(prod(x = randn(&[2, 0]), dim = 1_i64)), &[2], &[1, 1]);
    let (query, none) = (randn(&[1, 2]), &randn(&[0, 2]));
    check(&call!(scaled_dot_product_attention(query = query, key = none, value = none)), &[1, 2], &[0, 0]);
}

#[test]
fn a_pooling_window_may_be_far_larger_than_its_input() {
    let (x, size) = (floats(&[1.0, 4.0, 3.0, 2.0], &[1, 2, 2]), 1_i64 << 40);
    let call = call!(max_pool2d(x = x, kernel_size = size, stride = size / 4, padding = size / 2, ceil_mode = true));
    check(&call, &[1, 2, 2], &[4; 4]);
}

#[test]
fn products_have_derivatives_at_zeros() -> Result<()> {
    let x = [floats(&[0.0, 0.0, 5.0, 7.0], &[4]).requiring_grad()?];
    let derivative = |of: &Tensor| gradients(of, &x).map(|mut found| found.remove(0));
    // The last running product is the whole one, and the others add x0 + x0 x1 + x0 x1 x2.
    let expected = [[0.0, 0.0, 0.0, 0.0], [0.0, 35.0, 0.0, 0.0], [0.0, 0.0, 7.0, 5.0]];
    let running = [[1.0, 0.0, 0.0, 0.0], [0.0, 41.0, 0.0, 0.0], [0.0, 0.0, 8.0, 5.0]];
    for (out, expected) in [(x[0].prod(0)?, expected), (x[0].cumprod(0)?, running)] {
        let first = derivative(&out)?;
        let second = derivative(&first.select(0, 0)?)?;
        let third = derivative(&second.select(0, 1)?)?;
        assert_eq!([first, second, third].each_ref().map(values), expected);
    }
    Ok(())
}

#[test]
fn the_padding_row_takes_no_gradient() -> Result<()> {
    let weight = randn(&[3, 1]).requiring_grad()?;
    let out = call!(embedding(indices = ints(&[2, 0, 0], &[3]), weight = &weight, padding_idx = -1_i64)).run()?;
    assert_eq!(values(&gradients(&out[0], &[weight])?[0]), [2.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn a_rotary_embedding_turns_each_pair() -> Result<()> {
    // A quarter turn for the first pair and a half turn for the second, from tables wider than `x`.
    let (cos, sin) = (&floats(&[0.0, -1.0], &[2]), &floats(&[1.0, 0.0], &[2]));
    let x = &floats(&[1.0, 2.0, 3.0, 4.0], &[1, 4]).cast(DType::BF16)?;
    check(&call!(rotary_embedding(x = x, cos = cos, sin = sin)), &[1, 4], &[-3, -2, 1, -4]);
    check(&call!(rotary_embedding(x = x, cos = cos, sin = sin, interleaved = true)), &[1, 4], &[-2, 1, -3, -4]);
    assert_eq!(ops::rotary_embedding(x, cos, sin)?.dtype(), DType::BF16);
    Ok(())
}

#[test]
fn attention_is_a_softmax_between_two_products() -> Result<()> {
    let [query, key, value] = [[2, 70, 16], [2, 140, 16], [2, 140, 3]].map(|shape| randn(&shape));
    let expected = (query.matmul(key.transpose(1, 2)?)? / 4.0)?.softmax(-1)?.matmul(&value)?;
    assert_close(&ops::scaled_dot_product_attention(query, key, value)?, &expected, 1e-13, "attention");
    Ok(())
}

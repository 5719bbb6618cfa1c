//! Sizes that real models have. The stand-in is too slow for them, and runs the same checks on less.

use opforge::DType::{BF16, F16, F32};
use opforge::{Tensor, ops};

use crate::harness::{GPU, compare, indices, numbers, on_gpu, random};
use crate::stand_in::has_real_gpu;

#[test]
fn rows_of_a_vocabulary() {
    on_gpu(|| {
        let (rows, words) = (if has_real_gpu() { 257 } else { 3 }, 50_257);
        for dtype in [F32, BF16] {
            let (logits, target) = (random(&[rows, words], dtype), indices(words, &[rows]));
            compare([&logits], |[x]| x.softmax(1));
            compare([&logits, &target], |[x, target]| x.cross_entropy(target));
            compare([&logits, &random(&[words], dtype)], |[x, bias]| x + bias);
            compare([&random(&[rows, 8], dtype), &random(&[words, 8], dtype)], |[x, table]| x.linear(table));
        }
        Ok(())
    });
}

/// It holds two such tensors, which is 8 GiB.
#[test]
fn over_two_billion_elements() {
    on_gpu(|| {
        let (rows, cols) = (if has_real_gpu() { (1 << 21) + 3 } else { 19 }, 1024);
        // Small whole numbers, which a half holds and whose sums are exact.
        let (down, across) = GPU.scope(|| {
            let cycle = |len: i64, period: i64| ops::arange(0, len)?.remainder(period)?.cast(F16);
            opforge::Result::<_>::Ok((cycle(rows, 7)?, cycle(cols, 2)?))
        })?;
        let x = ((down.unsqueeze(1)? + &across)? * 0.5)?;
        let doubled = (&x + &x)?;
        drop(x);
        let right = |row: i64, col: i64| (row % 7 + col % 2) as f64;
        for row in [0, rows / 2, rows - 3, rows - 1] {
            assert!(
                numbers(&doubled.select(0, row)?).into_iter().eq((0..cols).map(|col| right(row, col))),
                "row {row}"
            );
        }
        let sums = ops::sum_with(&doubled, ops::SumOptions::new().dim([1]))?;
        assert!(numbers(&sums).into_iter().eq((0..rows).map(|row| 512.0 * (right(row, 0) + right(row, 1)))));
        assert_eq!(numbers(&doubled.amax()?), [7.0]);
        let last = doubled.index_select(0, Tensor::vector(&[rows - 1])?.to_device(GPU)?)?;
        assert_eq!(numbers(&last)[1023], right(rows - 1, 1023));
        Ok(())
    });
}

//! The hand-written standard ops against the CPU.

use opforge::DType::{BF16, F16, F32, F64, I64};
use opforge::ops::{
    self, Conv2dOptions, LinearOptions, MaxPool2dOptions, ScaledDotProductAttentionOptions, SortOptions,
};
use opforge::{Result, Tensor};

use crate::harness::{GPU, compare, indices, numbers, on_gpu, random};

#[test]
fn matrix_products_take_any_layout() {
    on_gpu(|| {
        let pairs: [[&[usize]; 2]; 9] = [
            [&[3, 4], &[4, 5]],
            [&[4], &[4]],
            [&[1, 4], &[4, 1]],
            [&[3, 1], &[1, 5]],
            [&[2, 3, 4], &[4]],
            [&[4], &[2, 4, 5]],
            [&[2, 1, 3, 4], &[3, 4, 5]],
            [&[3, 0], &[0, 5]],
            [&[70_000, 1, 2], &[70_000, 2, 1]],
        ];
        for [left, right] in pairs {
            compare([&random(left, F32), &random(right, F32)], |[x, y]| x.matmul(y));
        }
        let x = random(&[2, 6, 6], F32);
        compare([&x], |[x]| x.transpose(1, 2)?.matmul(x.narrow(2, 1, 3)?));
        compare([&x], |[x]| x.permute([2, 1, 0])?.matmul(x.select(1, 0)?.narrow(0, 0, 1)?.expand([2, 6])?));
        compare([&indices(9, &[2, 3, 4]), &indices(9, &[4, 2])], |[x, y]| x.matmul(y));
        for dtype in [F64, F32, F16, BF16] {
            let inputs = [&random(&[2, 3, 8], dtype), &random(&[5, 8], dtype), &random(&[5], dtype)];
            compare(inputs, |[x, weight, bias]| ops::linear_with(x, weight, LinearOptions::new().bias(bias)));
        }
        Ok(())
    });
}

#[test]
fn attention_matches_with_masks_and_broadcast_heads() {
    on_gpu(|| {
        let options = ScaledDotProductAttentionOptions::new;
        for dtype in [F32, F16, BF16] {
            let [query, key, value] = [(); 3].map(|()| random(&[2, 2, 5, 4], dtype));
            compare([&query, &key, &value], |[query, key, value]| {
                ops::scaled_dot_product_attention_with(query, key, value, options().is_causal(true))
            });
        }
        let inputs = [&[2, 3, 5, 4][..], &[6, 4], &[3, 6, 2], &[5, 6]].map(|shape| random(shape, F32));
        compare(inputs.each_ref(), |[query, key, value, mask]| {
            ops::scaled_dot_product_attention_with(query, key, value, options().attn_mask(mask).scale(0.3))
        });
        compare([&random(&[4, 3, 2], F32), &random(&[2, 5, 2], F32)], |[query, key]| {
            let cached = options().is_causal(true).causal_align(ops::ScaledDotProductAttentionCausalAlign::Last);
            let attend = |options| ops::scaled_dot_product_attention_with(&query, &key, &key, options);
            attend(cached.clone().enable_gqa(true))? + attend(cached.enable_gqa(true).dropout_p(0.5))?
        });
        let no_keys = [&[2, 5, 4][..], &[2, 0, 4], &[2, 0, 3]].map(|shape| random(shape, F32));
        compare(no_keys.each_ref(), |[query, key, value]| ops::scaled_dot_product_attention(query, key, value));
        Ok(())
    });
}

#[test]
fn indices_read_and_add() {
    on_gpu(|| {
        compare([&indices(10, &[4, 30]), &random(&[10, 7], F32)], |[tokens, table]| tokens.embedding(table));
        let x = random(&[4, 5, 6], F32);
        compare([&x, &indices(5, &[9])], |[x, index]| x.index_select(1, index));
        compare([&x, &indices(5, &[3, 8, 4])], |[x, index]| x.gather(1, index));
        compare([&x, &indices(5, &[3, 4, 4]), &x], |[x, index, source]| x.scatter_add(1, index, source));
        compare([&x, &indices(5, &[3, 4, 4]), &x], |[x, index, source]| x.scatter(1, index, source));
        compare([&x], |[x]| x.masked_select(x.gt(0)?));
        compare([&x], |[x]| x.gt(9)?.nonzero());
        compare([&indices(4, &[3, 37, 2])], |[x]| x.cummax(1)?.1 - x.cummin(1)?.1);
        Ok(())
    });
}

#[test]
fn elements_are_moved_about() {
    on_gpu(|| {
        let x = random(&[3, 4, 5], F32);
        compare([&x], |[x]| ops::cat([x.flip([0, 2])?, x.tril()?, x.triu()?])?.pad([1, -1, 2, 0]));
        Ok(())
    });
}

#[test]
fn scans_and_sorts_match() {
    on_gpu(|| {
        let x = random(&[3, 9, 4], F32);
        compare([&x], |[x]| x.cumsum(1));
        compare([&x], |[x]| x.cumprod(1));
        compare([&x], |[x]| x.prod(1));
        let ties = indices(6, &[3, 301]).cast(F32)?;
        let ties = ties.masked_fill(ties.eq(2)?, f64::NAN)?;
        for descending in [false, true] {
            compare([&ties], |[x]| ops::sort_with(x, SortOptions::new().descending(descending))?.1.cast(I64));
        }
        Ok(())
    });
}

#[test]
fn long_scans_match() {
    on_gpu(|| {
        // One chunk, just over one, and three levels of them.
        for (shape, dim) in [([2, 32, 1], 1), ([2, 33, 3], 1), ([1100, 1, 2], 0), ([2, 0, 3], 1), ([0, 40, 1], 1)] {
            let x = (random(&shape, F32) * 0.05)?.exp()?;
            compare([&x], |[x]| x.cumsum(dim));
            compare([&x], |[x]| x.cumprod(dim));
            compare([&x], |[x]| x.prod(dim));
        }
        compare([&random(&[2000], BF16)], |[x]| x.cumsum(0));
        Ok(())
    });
}

#[test]
fn a_chunks_product_may_be_out_of_range() {
    on_gpu(|| {
        for start in [1e-30, 0.0] {
            let mut values = [1.0_f32; 70];
            (values[0], values[40], values[41]) = (start, 1e30, 1e30);
            let products = numbers(&Tensor::vector(&values)?.to_device(GPU)?.cumprod(0)?);
            let right = f64::from(start) * 1e60;
            assert!((products[69] - right).abs() <= 1e-6 * right, "{products:?}");
        }
        for at in [31, 32, 64] {
            let mut values = [1.0_f32; 96];
            values[at] = f32::INFINITY;
            compare([&Tensor::vector(&values)?], |[x]| x.cumprod(0)?.sum());
        }
        Ok(())
    });
}

#[test]
fn integers_wrap_as_on_the_cpu() {
    on_gpu(|| {
        let x = Tensor::vector(&[i64::MAX, 1, i64::MIN, i64::MAX, i64::MAX, 3])?;
        let functions: [fn(Tensor) -> Result<Tensor>; 8] = [
            |x| (&x + 1)?.gt(&x)?.cast(I64),
            |x| &x - x.flip([0])?,
            |x| &x * &x,
            |x| x.neg(),
            |x| x.sum(),
            |x| x.cumsum(0),
            |x| x.cumprod(0),
            |x| x.scatter_add(0, x.zeros_like()?, &x),
        ];
        for function in functions {
            assert_eq!(function(x.to_device(GPU)?)?.to_vec::<i64>()?, function(x.clone())?.to_vec::<i64>()?);
        }
        Ok(())
    });
}

#[test]
fn a_weights_gradient_is_summed_over_several_products() {
    on_gpu(|| {
        for (images, dtype) in [(3, F32), (1, BF16), (0, F32)] {
            let x = random(&[images, 1, 150, 160], dtype);
            compare([&random(&[2, 1, 2, 1], dtype)], |[weight]| ops::conv2d(x.to_device(weight.device())?, weight));
        }
        Ok(())
    });
}

#[test]
fn convolution_and_pooling_match() {
    on_gpu(|| {
        let x = random(&[2, 4, 9, 8], F32);
        compare([&x, &random(&[6, 2, 3, 2], F32), &random(&[6], F32)], |[x, weight, bias]| {
            ops::conv2d_with(
                x,
                weight,
                Conv2dOptions::new().bias(bias).stride([2, 1]).padding([1]).dilation([1, 2]).groups(2),
            )
        });
        compare([&x], |[x]| {
            ops::max_pool2d_with(x, [3], MaxPool2dOptions::new().stride([2]).padding([1]).ceil_mode(true))
        });
        compare([&x], |[x]| Tensor::avg_pool2d(&x, [2, 3]));
        Ok(())
    });
}

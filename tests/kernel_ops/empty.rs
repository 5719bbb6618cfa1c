//! A tensor with no elements takes no work, however long its other dimensions are. A loop over one would hang here.

use opforge::autograd::Backward;
use opforge::{DType, Result, Tensor};

use crate::{Call, call, ints, randn};

const LONG: usize = 1 << 40;

/// Runs forward and backward, where every result and gradient is small.
fn run(call: &Call) -> Result<()> {
    let (call, leaves) = call.with_leaves()?;
    for out in call.run()?.iter().filter(|out| out.requires_grad()) {
        let gradients = Backward::new().seeded(out, 1.0).keep_graph().gradients(&leaves)?;
        for (gradient, leaf) in gradients.iter().zip(&leaves) {
            assert!(gradient.as_ref().is_none_or(|gradient| gradient.shape() == leaf.shape()), "{}", call.op);
        }
    }
    Ok(())
}

#[test]
fn along_any_dimension() -> Result<()> {
    for shape in [[LONG, 0, 2], [0, LONG, 2], [2, LONG, 0], [LONG, 2, 0], [2, 0, LONG], [0, 2, LONG]] {
        let (x, index, none) = (&randn(&shape), &Tensor::zeros(shape, DType::I64)?, &ints(&[], &[0]));
        let mut calls = vec![
            call!(tril(x = x)),
            call!(triu(x = x)),
            call!(tile(x = x, dims = vec![2_i64, 2, 2])),
            call!(pad(x = x, pad = vec![0_i64; 6])),
            call!(one_hot(indices = index, num_classes = 2_i64)),
            call!(embedding(indices = index, weight = randn(&[2, 2]))),
        ];
        for (dim, size) in (0_i64..).zip(shape) {
            calls.extend([
                call!(cumsum(x = x, dim = dim)),
                call!(cumprod(x = x, dim = dim)),
                call!(sort(x = x, dim = dim)),
                call!(topk(x = x, k = 0_i64, dim = dim)),
                call!(flip(x = x, dims = dim)),
                call!(roll(x = x, shifts = 1_i64, dims = dim)),
                call!(cat(tensors = vec![x.clone(); 2], dim = dim)),
                call!(stack(tensors = vec![x.clone(); 2], dim = dim)),
                call!(chunk(x = x, chunks = 2_i64, dim = dim)),
                call!(index_select(x = x, dim = dim, index = none)),
                call!(index_add(x = x, dim = dim, index = none, source = x.narrow(dim, 0, 0)?)),
                call!(gather(x = x, dim = dim, index = index)),
                call!(scatter_add(x = x, dim = dim, index = index, src = x)),
                call!(softmax(x = x, dim = dim)),
            ]);
            if size > 0 {
                calls.extend([call!(prod(x = x, dim = dim)), call!(var(x = x, dim = dim))]);
            }
        }
        for call in calls {
            run(&call)?;
        }
    }
    Ok(())
}

#[test]
fn in_products_and_windows() -> Result<()> {
    let product = |x: &[usize], y: &[usize]| call!(matmul(x = randn(x), y = randn(y)));
    let attention = |query: &[usize], key: &[usize]| {
        call!(scaled_dot_product_attention(query = randn(query), key = randn(key), value = randn(key)))
    };
    let convolution = |x: &[usize], weight: &[usize]| call!(conv2d(x = randn(x), weight = randn(weight)));
    let (wide, no_rows) = (&randn(&[0, 1, 2, LONG]), &randn(&[LONG, 0]));
    let calls = [
        product(&[LONG, 0], &[0, 0]),
        product(&[0, LONG], &[LONG, 0]),
        product(&[LONG, 0, 2], &[2, 3]),
        product(&[LONG, 2, 0], &[LONG, 0, 0]),
        product(&[2, 0], &[LONG, 0, 0]),
        call!(matmul(x = Tensor::zeros([LONG, 2, 0], DType::I64)?, y = Tensor::zeros([LONG, 0, 0], DType::I64)?)),
        call!(linear(x = no_rows, weight = randn(&[0, 0]), bias = randn(&[0]))),
        call!(linear(x = randn(&[LONG, 0, 2]), weight = randn(&[3, 2]), bias = randn(&[3]))),
        call!(rotary_embedding(x = no_rows, cos = randn(&[0]), sin = randn(&[0]))),
        attention(&[LONG, 0, 2], &[LONG, 0, 2]),
        attention(&[LONG, 0, 2], &[3, 2]),
        attention(&[0, LONG, 2], &[0, LONG, 2]),
        attention(&[0, 0], &[LONG, 0]),
        convolution(&[0, 1, 2, LONG], &[1, 1, 2, 2]),
        convolution(&[LONG, 0, 2, 2], &[0, 0, 1, 1]),
        call!(max_pool2d(x = wide, kernel_size = 2_i64)),
        call!(avg_pool2d(x = wide, kernel_size = 2_i64)),
    ];
    for call in calls {
        run(&call)?;
    }
    Ok(())
}

//! Each mistake gets an error that names the op and the cause.

use opforge::Tensor;

use crate::{call, ints, randn};

#[test]
fn errors_name_the_op_and_the_cause() {
    let (x, image, filter, one) = (&randn(&[2, 3]), &randn(&[1, 2, 4, 4]), &randn(&[2, 2, 3, 3]), &ints(&[1], &[1]));
    let long = &randn(&[1]).expand(1_i64 << 59).unwrap();
    let cases = [
        (call!(matmul(x = x, y = x)), "x has 3 columns, but y has 2 rows"),
        (call!(matmul(x = randn(&[]), y = x)), "at least one dimension"),
        (call!(matmul(x = randn(&[2, 1, 1]), y = randn(&[3, 1, 1]))), "do not broadcast"),
        (call!(matmul(x = long.unsqueeze(1).unwrap(), y = long.unsqueeze(0).unwrap())), "more elements than"),
        (call!(linear(x = x, weight = randn(&[3, 2]))), "x has 3 features, but weight takes 2"),
        (call!(linear(x = x, weight = x, bias = randn(&[3]))), "bias does not broadcast"),
        (call!(outer(x = x, y = x)), "must be vectors"),
        (call!(scaled_dot_product_attention(query = x, key = randn(&[2, 4]), value = x)), "key has 4"),
        (call!(scaled_dot_product_attention(query = x, key = x, value = randn(&[3, 3]))), "value has 3"),
        (call!(scaled_dot_product_attention(query = x, key = x, value = x, attn_mask = x)), "does not broadcast"),
        (call!(scaled_dot_product_attention(query = x, key = x, value = x, attn_mask = one)), "bool or a float"),
        (call!(rotary_embedding(x = x, cos = x, sin = x)), "even size"),
        (call!(rotary_embedding(x = image, cos = x, sin = x)), "does not broadcast"),
        (call!(cat(tensors = Vec::<Tensor>::new())), "tensors is empty"),
        (call!(cat(tensors = vec![x.clone(), randn(&[2, 4])])), "tensors[1] is f64[2, 4]"),
        (call!(cat(tensors = vec![long.clone(); 40])), "more elements than"),
        (call!(stack(tensors = vec![x.clone(), randn(&[3, 2])])), "must have one shape"),
        (call!(split(x = x, sizes = vec![i64::MAX, i64::MAX, 4])), "sizes add up to"),
        (call!(split(x = x, sizes = vec![3_i64, -1])), "negative"),
        (call!(chunk(x = x, chunks = 0_i64)), "chunks must be positive"),
        (call!(chunk(x = randn(&[0]), chunks = i64::MAX)), "the limit is"),
        (call!(flip(x = x, dims = vec![1_i64, -1])), "twice"),
        (call!(roll(x = x, shifts = vec![1_i64, 1])), "one shift for each"),
        (call!(tile(x = x, dims = -1_i64)), "must not be negative"),
        (call!(tile(x = x, dims = i64::MAX)), "more elements than"),
        (call!(tril(x = one)), "two dimensions"),
        (call!(pad(x = x, pad = 1_i64)), "pairs"),
        (call!(pad(x = x, pad = vec![i64::MIN, i64::MAX])), "crops more than"),
        (call!(pad(x = x, pad = vec![i64::MAX, i64::MAX])), "more elements than"),
        (call!(index_select(x = x, dim = 0_i64, index = ints(&[-1], &[1]))), "index -1 is out of range"),
        (call!(index_select(x = x, dim = i64::MIN, index = one)), "out of range for shape [2, 3]"),
        (call!(index_add(x = x, dim = 0_i64, index = one, source = x)), "source must have shape [1, 3]"),
        (call!(embedding(indices = one, weight = x, padding_idx = 2_i64)), "padding_idx 2"),
        (call!(gather(x = x, dim = 0_i64, index = one)), "as many dimensions as x"),
        (call!(scatter_add(x = x, dim = 0_i64, index = ints(&[0; 3], &[3, 1]), src = x)), "larger than src"),
        (call!(one_hot(indices = one, num_classes = 1_i64)), "index 1 is out of range"),
        (call!(one_hot(indices = one, num_classes = i64::MAX)), "more elements than"),
        (call!(cumsum(x = x, dim = 2_i64)), "dim 2 is out of range"),
        (call!(topk(x = x, k = 4_i64)), "k must be from 0 to"),
        (call!(conv1d(x = image, weight = x)), "x must be [batch, channels, length]"),
        (call!(conv2d(x = image, weight = filter, groups = 2_i64)), "x has 2 channels"),
        (call!(conv2d(x = image, weight = filter, groups = 0_i64)), "groups must be positive"),
        (call!(conv2d(x = image, weight = filter, bias = randn(&[3]))), "bias must have shape [2]"),
        (call!(conv2d(x = image, weight = filter, stride = 0_i64)), "stride must be at least 1"),
        (call!(conv2d(x = image, weight = filter, stride = vec![1_i64; 3])), "one or two values"),
        (call!(conv2d(x = image, weight = filter, dilation = i64::MAX)), "the kernel spans"),
        (call!(conv2d(x = image, weight = filter, padding = i64::MAX)), "too large"),
        (call!(conv2d(x = image, weight = filter, padding = 1_i64 << 40)), "more elements than"),
        (call!(max_pool2d(x = x, kernel_size = 1_i64)), "x must be [batch, channels, height, width]"),
        (call!(max_pool2d(x = image, kernel_size = 2_i64, padding = 1_i64, dilation = 5_i64)), "nothing but padding"),
        (call!(avg_pool2d(x = image, kernel_size = 3_i64, padding = 2_i64)), "at most half"),
    ];
    for (call, cause) in cases {
        let error = call.run().expect_err(cause);
        assert!(error.op() == Some(call.op) && error.to_string().contains(cause), "expected {cause:?} in: {error}");
    }
}

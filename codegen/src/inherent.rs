//! The names that `Tensor` had in the first release. These lists never grow.
//!
//! Rust prefers a type's own method to a trait's, so a new one would take over the calls of a user's method with that
//! name. Every later method is on `MoreMethods`, which `Tensor` dereferences to, and where Rust looks last.

const METHODS: &str = "
    abs acos acosh add all all_with amax amax_with amin amin_with any any_with argmax argmax_with argmin argmin_with
    asin asinh atan atan2 atanh avg_pool2d avg_pool2d_with backward binary_cross_entropy_with_logits
    binary_cross_entropy_with_logits_with cast ceil celu celu_with chunk chunk_with clamp clamp_with contiguous
    conv1d conv1d_with conv2d conv2d_with cos cosh cross_entropy cross_entropy_with cumprod cumsum detach device
    dims div dropout dtype elu elu_with embedding embedding_with eq erf erfc exp exp2 expand expm1 flatten
    flatten_with flip floor from_slice full_like gather ge gelu gelu_with glu glu_with grad group_norm
    group_norm_with gt hardsigmoid hardswish hardtanh hardtanh_with huber_loss huber_loss_with hypot index_add
    index_select is_contiguous isfinite isinf isnan item l1_loss l1_loss_with layer_norm layer_norm_with le
    leaky_relu leaky_relu_with lerp linear linear_with log log10 log1p log2 log_softmax logaddexp logical_and
    logical_not logical_or logsigmoid logsumexp logsumexp_with lt masked_fill matmul max_pool2d max_pool2d_with
    maximum mean mean_with meta minimum mish mse_loss mse_loss_with mul narrow ndim ne neg nll_loss nll_loss_with
    numel one_hot ones_like outer pad pad_with permute pow prod prod_with reciprocal relu relu6 remainder
    requires_grad requiring_grad reshape restrided rms_norm rms_norm_with roll roll_with rotary_embedding
    rotary_embedding_with round rsqrt scalar scaled_dot_product_attention scaled_dot_product_attention_with
    scatter_add select selu shape shares_buffer_with sigmoid sign silu sin sinh size slice softmax softplus
    softplus_with softsign sort sort_with split split_with sqrt square squeeze std std_with strided_values strides
    sub sum sum_to_size sum_with swiglu tan tanh tile to_device to_vec topk topk_with transpose tril tril_with triu
    triu_with trunc unsqueeze values var var_with vector where xlogy zeros_like";

/// The standard ops that do not start with a tensor.
const FUNCTIONS: &str = "
    arange arange_with cat cat_with eye full linspace ones rand randint randn stack stack_with zeros";

/// Whether a user's method of this name could never be called.
pub fn is_method(name: &str) -> bool {
    METHODS.split_whitespace().any(|own| own == name)
}

/// Whether the standard op's function of this name belongs to `Tensor` itself.
pub fn contains(name: &str) -> bool {
    is_method(name) || FUNCTIONS.split_whitespace().any(|own| own == name)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    fn hand_written_methods(path: &Path) -> Vec<String> {
        if path.is_dir() {
            return path.read_dir().unwrap().flat_map(|entry| hand_written_methods(&entry.unwrap().path())).collect();
        }
        let source = std::fs::read_to_string(path).unwrap();
        let blocks = source.split("impl Tensor {").skip(1);
        let lines = blocks.flat_map(|block| block.lines().take_while(|line| *line != "}"));
        let methods = lines.filter(|line| line.contains("self")).filter_map(|line| line.strip_prefix("    pub fn "));
        methods.map(|rest| rest.split(['(', '<']).next().unwrap().to_owned()).collect()
    }

    #[test]
    fn tensor_has_gained_no_method_of_its_own() {
        let methods = hand_written_methods(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../runtime"));
        assert!(methods.iter().any(|name| name == "requiring_grad"));
        for name in methods {
            assert!(super::is_method(&name), "`{name}` would hide users' methods: put it in `impl MoreMethods`");
        }
    }
}

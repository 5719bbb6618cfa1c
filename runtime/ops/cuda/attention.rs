//! Attention, made of products and a softmax. The scores exist for a moment in each direction, but are not kept.
//!
//! Scores, weights and sums have compute precision. Only an operand of a product is rounded to the dtype of the inputs.

use super::linalg::wide_product;
use crate::call::glue;
use crate::kernel::Context;
use crate::ops::SumOptions;
use crate::{Result, Tensor, kernel, ops};

fn scale_of(query: &Tensor, scale: Option<f64>) -> Result<f64> {
    Ok(scale.unwrap_or(1.0 / (query.size(-1)?.max(1) as f64).sqrt()))
}

fn transposed(matrices: &Tensor) -> Result<Tensor> {
    matrices.transpose(-1, -2)
}

fn weights(query: &Tensor, key: &Tensor, mask: Option<&Tensor>, diagonal: Option<i64>, scale: f64) -> Result<Tensor> {
    let mut args = [wide_product(query, &transposed(key)?, scale)?.into(), mask.cloned().into(), diagonal.into()];
    glue::call_for_one(&ops::__opforge::attention_weights::OP, &mut args)
}

#[kernel(in crate::ops)]
fn attention_cuda(
    context: &Context,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    attn_mask: Option<&Tensor>,
    diagonal: Option<i64>,
    scale: Option<f64>,
) -> Result<(Tensor, Tensor)> {
    let weights = weights(query, key, attn_mask, diagonal, scale_of(query, scale)?)?.cast(query.dtype())?;
    // Only the CPU's gradient kernel reads this.
    let log_sum_exp = ops::full([0; 0], f64::NAN, query.dtype().compute())?.expand(context.output(1)?.shape())?;
    Ok((ops::matmul(weights, value)?, log_sum_exp))
}

#[kernel(in crate::ops)]
fn attention_grad_cuda(
    context: &Context,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    attn_mask: Option<&Tensor>,
    _out: &Tensor,
    _log_sum_exp: &Tensor,
    out_grad: &Tensor,
    diagonal: Option<i64>,
    scale: Option<f64>,
) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
    let (dtype, scale) = (query.dtype(), scale_of(query, scale)?);
    let weights = weights(query, key, attn_mask, diagonal, scale)?;
    let value_grad = context.wants("value").then(|| wide_product(&transposed(&weights.cast(dtype)?)?, out_grad, 1.0));
    let weight_grads = wide_product(out_grad, &transposed(value)?, 1.0)?;
    let mean = ops::sum_with((&weights * &weight_grads)?, SumOptions::new().dim([-1]).keepdim(true))?;
    let rounded = ((weight_grads - mean)? * weights)?.cast(dtype)?;
    let query_grad = context.wants("query").then(|| wide_product(&rounded, key, scale));
    let key_grad = context.wants("key").then(|| wide_product(&transposed(&rounded)?, query, scale));
    Ok((query_grad.transpose()?, key_grad.transpose()?, value_grad.transpose()?))
}

use fused::*;
use opforge::ops::{self, ScaledDotProductAttentionOptions};
use opforge::{DType, Result, Tensor};

use crate::{assert_same, leaf};

/// How far each key lies behind each query, where the last query is at the last key.
fn distances(queries: i64, keys: i64) -> Result<Tensor> {
    Tensor::arange(keys - queries, keys)?.unsqueeze(1)? - Tensor::arange(0, keys)?
}

fn attend([q, k, v]: [&Tensor; 3], mask: Tensor) -> Result<Tensor> {
    ops::scaled_dot_product_attention_with(q, k, v, ScaledDotProductAttentionOptions::new().attn_mask(mask))
}

#[test]
fn in_a_window_with_a_cap() -> Result<()> {
    let (q, k, v) = (leaf(&[2, 6, 150, 16])?, leaf(&[2, 2, 150, 16])?, leaf(&[2, 2, 150, 5])?);
    let composed = || {
        let scores = q.reshape([2, 2, 3, 150, 16])?.matmul(k.unsqueeze(2)?.transpose(-1, -2)?)?;
        let distance = distances(150, 150)?;
        let seen = ops::logical_and(distance.ge(0)?, distance.lt(40)?)?;
        let weights = ops::r#where(seen, ((scores / 20.0)?.tanh()? * 5.0)?, f64::NEG_INFINITY)?.softmax(-1)?;
        weights.matmul(v.unsqueeze(2)?)?.reshape([2, 6, 150, 5])
    };
    assert_same(
        &[&q, &k, &v],
        || window_attention_with(&q, &k, &v, 40, WindowAttentionOptions::new().cap(5.0)),
        composed,
    )
}

#[test]
fn with_linear_biases_against_a_cache() -> Result<()> {
    for queries in [1, 70] {
        let (q, k, v) = (leaf(&[2, 3, queries, 8])?, leaf(&[2, 3, 90, 8])?, leaf(&[2, 3, 90, 4])?);
        let (slope, distance) = (Tensor::rand([3], DType::F64)?.requiring_grad()?, distances(queries as i64, 90)?);
        let composed = || {
            let bias = (slope.reshape([3, 1, 1])? * distance.neg()?.cast(DType::F64)?)?;
            attend([&q, &k, &v], ops::r#where(distance.ge(0)?, bias, f64::NEG_INFINITY)?)
        };
        assert_same(&[&q, &k, &v, &slope], || alibi_attention(&q, &k, &v, &slope), composed)?;
    }
    Ok(())
}

#[test]
fn within_packed_documents() -> Result<()> {
    let (q, k, v) = (leaf(&[2, 3, 200, 8])?, leaf(&[2, 3, 200, 8])?, leaf(&[2, 3, 200, 4])?);
    let documents: Vec<i64> = (0..400).map(|at| if at % 200 < 190 { at / 70 } else { -1 }).collect();
    let document = Tensor::from_slice(&documents, [2, 200])?;
    let composed = || {
        let (of_query, of_key) = (document.reshape([2, 1, 200, 1])?, document.reshape([2, 1, 1, 200])?);
        let together = ops::logical_and(ops::eq(&of_query, of_key)?, of_query.ge(0)?)?;
        attend([&q, &k, &v], ops::logical_and(together, distances(200, 200)?.ge(0)?)?)
    };
    assert_same(&[&q, &k, &v], || packed_attention(&q, &k, &v, &document), composed)
}

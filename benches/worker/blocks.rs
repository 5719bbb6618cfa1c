//! Twelve GPT-2 blocks, under each recompute policy.

use opforge::ops::{
    self, ChunkOptions, GeluApproximate, GeluOptions, LayerNormOptions, LinearOptions, ScaledDotProductAttentionOptions,
};
use opforge::recompute::{Budget, Selective};
use opforge::{Param, Tensor, recompute};

use crate::{Case, Result, wave};

const HEADS: usize = 12;

struct Affine {
    weight: Param,
    bias: Param,
}

impl Affine {
    fn new(weight: Result<Tensor>) -> Result<Self> {
        let weight = weight?;
        Ok(Self { bias: Param::new(wave(&weight.shape()[..1], 0.02)?)?, weight: Param::new(weight)? })
    }

    fn linear(&self, x: Tensor) -> Result<Tensor> {
        ops::linear_with(x, &self.weight, LinearOptions::new().bias(&self.bias))
    }

    fn norm(&self, x: &Tensor) -> Result<Tensor> {
        x.layer_norm_with([x.size(-1)?], LayerNormOptions::new().weight(&self.weight).bias(&self.bias))
    }
}

struct Block([Affine; 6]);

impl Block {
    fn new(width: usize) -> Result<Self> {
        let norm = || Affine::new(wave(&[width], 0.1)? + 1.0);
        let linear = |outputs, inputs| Affine::new(wave(&[outputs * width, inputs * width], 0.02));
        Ok(Self([norm()?, linear(3, 1)?, linear(1, 1)?, norm()?, linear(4, 1)?, linear(1, 4)?]))
    }

    fn attend(&self, x: &Tensor) -> Result<Tensor> {
        let ([norm, qkv, project, ..], [batch, seq, width]) = (&self.0, x.dims()?);
        let heads = qkv.linear(norm.norm(x)?)?.reshape([batch, seq, 3 * HEADS, width / HEADS])?.transpose(1, 2)?;
        let heads = ops::chunk_with(heads, 3, ChunkOptions::new().dim(1))?;
        let causal = ScaledDotProductAttentionOptions::new().is_causal(true);
        let mixed = ops::scaled_dot_product_attention_with(&heads[0], &heads[1], &heads[2], causal)?;
        project.linear(mixed.transpose(1, 2)?.reshape(x.shape())?)
    }

    fn forward(&self, x: Tensor) -> Result<Tensor> {
        let [.., norm, widen, narrow] = &self.0;
        let x = (self.attend(&x)? + x)?;
        let hidden =
            ops::gelu_with(widen.linear(norm.norm(&x)?)?, GeluOptions::new().approximate(GeluApproximate::Tanh))?;
        narrow.linear(hidden)? + x
    }
}

/// The batch is 4 x 128 at GPT-2's width of 768, and shrinks with it. The setting is a policy or a budget.
pub fn case(width: usize) -> Result<Case> {
    let blocks = (0..12).map(|_| Block::new(width)).collect::<Result<Vec<_>>>()?;
    let input = wave(&[4, width / 6, width], 1.0)?;
    Ok(Box::new(move |policy| {
        let forward = |x, block: &Block| match policy {
            "full" => recompute(|| block.forward(x)),
            "selective" => Selective::new().scope(|| block.forward(x)),
            _ => block.forward(x),
        };
        let step = || {
            let loss = ops::mean(ops::square(blocks.iter().try_fold(input.clone(), forward)?)?)?;
            loss.backward().map(|()| loss)
        };
        policy.parse::<Budget>().map_or_else(|_| step(), |budget| budget.scope(step))
    }))
}

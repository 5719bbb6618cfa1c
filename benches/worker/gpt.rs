//! GPT-2: a whole training step, its matrix products alone, and its blocks under each recompute policy.

use opforge::nn::Module;
use opforge::ops::{
    self, ChunkOptions, GeluApproximate, GeluOptions, LayerNormOptions, LinearOptions, ScaledDotProductAttentionOptions,
};
use opforge::optim::{AdamW, Optimizer};
use opforge::recompute::{Budget, Selective};
use opforge::{Param, Result, Tensor, recompute};

use crate::{Case, classes, noise, precision_of};

const HEAD_WIDTH: usize = 64;

#[derive(Module)]
struct Affine {
    weight: Param,
    bias: Param,
}

impl Affine {
    fn new(weight: Result<Tensor>) -> Result<Self> {
        let weight = weight?;
        Ok(Self { bias: Param::new(noise(&weight.shape()[..1], 2, 0.02, 0.0)?)?, weight: Param::new(weight)? })
    }

    fn linear(&self, x: Tensor) -> Result<Tensor> {
        ops::linear_with(x, &self.weight, LinearOptions::new().bias(&self.bias))
    }

    fn norm(&self, x: &Tensor) -> Result<Tensor> {
        x.layer_norm_with([x.size(-1)?], LayerNormOptions::new().weight(&self.weight).bias(&self.bias))
    }
}

#[derive(Module)]
struct Block([Affine; 6]);

impl Block {
    fn new(width: usize) -> Result<Self> {
        let norm = || Affine::new(noise(&[width], 3, 0.1, 1.0));
        let linear = |outputs, inputs| Affine::new(noise(&[outputs * width, inputs * width], 4, 0.02, 0.0));
        Ok(Self([norm()?, linear(3, 1)?, linear(1, 1)?, norm()?, linear(4, 1)?, linear(1, 4)?]))
    }

    fn attend(&self, x: &Tensor) -> Result<Tensor> {
        let ([norm, qkv, project, ..], [batch, seq, width]) = (&self.0, x.dims()?);
        let count = (width / HEAD_WIDTH).max(1);
        let heads = qkv.linear(norm.norm(x)?)?.reshape([batch, seq, 3 * count, width / count])?.transpose(1, 2)?;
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

#[derive(Module)]
struct Gpt {
    tokens: Param,
    positions: Param,
    blocks: Vec<Block>,
    norm: Affine,
}

impl Gpt {
    fn loss(&self, ids: &Tensor, targets: &Tensor) -> Result<Tensor> {
        let x = (ops::embedding(ids, &self.tokens)? + ops::narrow(&self.positions, 0, 0, ids.size(1)?)?)?;
        let x = self.norm.norm(&self.blocks.iter().try_fold(x, |x, block| block.forward(x))?)?;
        ops::cross_entropy(ops::linear(x.reshape([ids.numel(), x.size(2)?])?, &self.tokens)?, targets)
    }
}

pub fn training([batch, seq, width, layers, vocab]: [usize; 5], variant: &str) -> Result<Case> {
    let model = Gpt {
        tokens: Param::new(noise(&[vocab, width], 5, 0.02, 0.0)?)?,
        positions: Param::new(noise(&[1024, width], 6, 0.02, 0.0)?)?,
        blocks: (0..layers).map(|_| Block::new(width)).collect::<Result<_>>()?,
        norm: Affine::new(noise(&[width], 3, 0.1, 1.0))?,
    };
    let ids = Tensor::from_slice(&classes(batch * seq, 7, vocab), [batch, seq])?;
    let targets = Tensor::from_slice(&classes(batch * seq, 8, vocab), [batch * seq])?;
    let mut optimizer = Optimizer::new(&model, AdamW::new(1e-4).weight_decay(0.01))?;
    let precision = precision_of(variant);
    Ok(Box::new(move |_| {
        let loss = precision.scope(|| model.loss(&ids, &targets))?;
        loss.backward()?;
        optimizer.step()?;
        optimizer.zero_grad();
        Ok(loss)
    }))
}

/// The three products of each linear layer of that step, and nothing else.
pub fn products([batch, seq, width, layers, vocab]: [usize; 5]) -> Result<Case> {
    let in_block = [[3, 1], [1, 1], [4, 1], [1, 4]].map(|sides| (layers, sides.map(|side| side * width)));
    let mut linears = Vec::new();
    for (repeats, [outputs, inputs]) in in_block.into_iter().chain([(1, [vocab, width])]) {
        let [x, weight, grad] = [[batch * seq, inputs], [outputs, inputs], [batch * seq, outputs]];
        linears.push((repeats, noise(&x, 1, 1.0, 0.0)?, noise(&weight, 2, 1.0, 0.0)?, noise(&grad, 3, 1.0, 0.0)?));
    }
    Ok(Box::new(move |_| {
        for (repeats, x, weight, grad) in &linears {
            for _ in 0..*repeats {
                x.linear(weight)?;
                grad.matmul(weight)?;
                grad.transpose(0, 1)?.matmul(x)?;
            }
        }
        Tensor::scalar(0.0_f32)
    }))
}

/// Twelve blocks. The setting is a policy or a budget.
pub fn blocks(shape @ [.., width]: [usize; 3]) -> Result<Case> {
    let blocks = (0..12).map(|_| Block::new(width)).collect::<Result<Vec<_>>>()?;
    let input = noise(&shape, 1, 1.0, 0.0)?;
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

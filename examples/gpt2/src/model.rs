//! The model. Its fields have the names of the published weights.

use std::collections::BTreeMap;

use opforge::nn::{Dropout, Embedding, Fill, Init, LayerNorm, Linear, Module, Visitor};
use opforge::ops::{self, LinearCrossEntropyOptions, ScaledDotProductAttentionOptions};
use opforge::recompute::Selective;
use opforge::{Result, Tensor, bail, ensure, recompute};

use crate::custom::gelu_new;

/// The sizes of a model, as a published `config.json` has them.
#[derive(Clone, Copy, Debug, serde::Deserialize, serde::Serialize)]
pub struct Config {
    /// The number of distinct tokens.
    pub vocab_size: usize,
    /// The longest sequence.
    #[serde(rename = "n_positions")]
    pub positions: usize,
    /// The number of blocks.
    #[serde(rename = "n_layer")]
    pub layers: usize,
    /// The size of a token's vector.
    #[serde(rename = "n_embd")]
    pub width: usize,
    /// The number of attention heads, which must divide the width.
    #[serde(rename = "n_head")]
    pub heads: usize,
    /// The probability of dropout after the embedding and on each residual branch.
    #[serde(skip)]
    pub dropout: f64,
    /// What each block keeps for backward.
    #[serde(skip)]
    pub recompute: Recompute,
}

/// A policy for a block's activations.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Recompute {
    /// Keep all that gradients read
    #[default]
    None,
    /// Keep the block's input only
    Full,
    /// Keep also what is costly to make again
    Selective,
}

/// The whole model, or some of the stages into which a pipeline cuts it.
pub struct Gpt2 {
    stages: BTreeMap<usize, Stage>,
    recompute: Recompute,
}

impl Gpt2 {
    /// The whole model, as its only stage.
    pub fn new(init: &Init, config: &Config) -> Result<Self> {
        Self::part(init, config, &[0], 1)
    }

    /// The stages with these indices, out of `count` that share the blocks evenly.
    pub fn part(init: &Init, config: &Config, indices: &[usize], count: usize) -> Result<Self> {
        let &Config { vocab_size, positions, layers, width, heads, dropout, recompute } = config;
        ensure!(heads > 0 && width % heads == 0, Argument, "{heads} heads do not divide a width of {width}");
        let init = init.clone().weights(Fill::Normal(0.02));
        let mut stages = BTreeMap::new();
        for &index in indices {
            let layers = common::share(layers, index, count);
            let h =
                layers.map(|layer| Ok((layer, Block::new(&init.at("h").at(layer), config)?))).collect::<Result<_>>()?;
            stages.insert(index, Stage { input: None, h, output: None });
        }
        if stages.contains_key(&0) || stages.contains_key(&(count - 1)) {
            // Both ends use this one table.
            let wte = Embedding::new(&init.at("wte"), vocab_size, width)?;
            if let Some(first) = stages.get_mut(&0) {
                let wpe = Embedding::new(&init.at("wpe"), positions, width)?;
                first.input = Some(Input { wte: wte.clone(), wpe, dropout: Dropout::new(dropout)? });
            }
            if let Some(last) = stages.get_mut(&(count - 1)) {
                let ln_f = LayerNorm::new(&init.at("ln_f"), width)?;
                last.output = Some(Output { ln_f, wte: Linear::from_params(wte.weight().clone(), None) });
            }
        }
        Ok(Self { stages, recompute })
    }

    /// Runs one of its stages. The first takes `[batch, seq]` tokens, and the last gives `[batch, seq, vocab]` logits.
    pub fn forward(&self, stage: usize, x: Tensor) -> Result<Tensor> {
        let x = self.blocks(stage, x)?;
        match &self.stages[&stage].output {
            Some(Output { ln_f, wte }) => wte.forward(ln_f.forward(x)?),
            None => Ok(x),
        }
    }

    /// Runs the last stage, and gives the mean cross entropy of logits that are never whole. That takes one more
    /// matrix product in backward.
    pub fn loss(&self, stage: usize, x: Tensor, targets: &Tensor) -> Result<Tensor> {
        let Some(Output { ln_f, wte }) = &self.stages[&stage].output else {
            bail!(Argument, "stage {stage} is not the last")
        };
        let wide = LinearCrossEntropyOptions::new().dtype(wte.weight().dtype().compute());
        ops::linear_cross_entropy_with(ln_f.forward(self.blocks(stage, x)?)?, wte.weight(), targets, wide)
    }

    /// All of a stage but the head.
    fn blocks(&self, stage: usize, mut x: Tensor) -> Result<Tensor> {
        let Stage { input, h, .. } = &self.stages[&stage];
        if let Some(Input { wte, wpe, dropout }) = input {
            let positions = x.device().scope(|| Tensor::arange(0, x.size(1)?))?;
            x = dropout.forward((wte.forward(x)? + wpe.forward(positions)?)?)?;
        }
        for block in h.values() {
            x = match self.recompute {
                Recompute::None => block.forward(x),
                Recompute::Full => recompute(|| block.forward(x)),
                Recompute::Selective => Selective::new().scope(|| block.forward(x)),
            }?;
        }
        Ok(x)
    }
}

/// Names do not mention stages, so they are the same however the model is cut.
impl Module for Gpt2 {
    fn visit(&self, visitor: &mut Visitor) {
        self.stages.values().for_each(|stage| stage.visit(visitor));
    }
}

#[derive(Module)]
struct Stage {
    #[module(flatten)]
    input: Option<Input>,
    h: BTreeMap<usize, Block>,
    #[module(flatten)]
    output: Option<Output>,
}

#[derive(Module)]
struct Input {
    wte: Embedding,
    wpe: Embedding,
    dropout: Dropout,
}

#[derive(Module)]
struct Output {
    ln_f: LayerNorm,
    wte: Linear,
}

#[derive(Module)]
struct Block {
    ln_1: LayerNorm,
    attn: Attention,
    ln_2: LayerNorm,
    mlp: Mlp,
    dropout: Dropout,
}

impl Block {
    fn new(init: &Init, &Config { width, heads, dropout, .. }: &Config) -> Result<Self> {
        let linear = |name, inputs, outputs| Linear::new(&init.at(name), inputs, outputs);
        Ok(Self {
            ln_1: LayerNorm::new(&init.at("ln_1"), width)?,
            attn: Attention {
                c_attn: linear("attn.c_attn", width, 3 * width)?,
                c_proj: linear("attn.c_proj", width, width)?,
                heads,
            },
            ln_2: LayerNorm::new(&init.at("ln_2"), width)?,
            mlp: Mlp { c_fc: linear("mlp.c_fc", width, 4 * width)?, c_proj: linear("mlp.c_proj", 4 * width, width)? },
            dropout: Dropout::new(dropout)?,
        })
    }

    fn forward(&self, x: Tensor) -> Result<Tensor> {
        let x = (self.dropout.forward(self.attn.forward(self.ln_1.forward(&x)?)?)? + x)?;
        self.dropout.forward(self.mlp.forward(self.ln_2.forward(&x)?)?)? + x
    }
}

#[derive(Module)]
struct Attention {
    c_attn: Linear,
    c_proj: Linear,
    heads: usize,
}

impl Attention {
    fn forward(&self, x: Tensor) -> Result<Tensor> {
        let [batch, seq, width] = x.dims()?;
        let heads = self.c_attn.forward(x)?.reshape([batch, seq, 3 * self.heads, width / self.heads])?;
        let qkv = ops::chunk_with(heads.transpose(1, 2)?, 3, ops::ChunkOptions::new().dim(1))?;
        let causal = ScaledDotProductAttentionOptions::new().is_causal(true);
        let mixed = ops::scaled_dot_product_attention_with(&qkv[0], &qkv[1], &qkv[2], causal)?;
        self.c_proj.forward(mixed.transpose(1, 2)?.reshape([batch, seq, width])?)
    }
}

#[derive(Module)]
struct Mlp {
    c_fc: Linear,
    c_proj: Linear,
}

impl Mlp {
    fn forward(&self, x: Tensor) -> Result<Tensor> {
        self.c_proj.forward(gelu_new(self.c_fc.forward(x)?)?)
    }
}

//! The model. Its fields have the names of the published weights, and its activations are `[tokens, width]`.

use std::collections::BTreeMap;

use common::{Published, share};
use opforge::nn::{Cache, Embedding, Init, Linear, Module, Params, RmsNorm, Visitor};
use opforge::ops::{self, LinearCrossEntropyOptions};
use opforge::{DType, Result, Tensor, bail};

use crate::adapter::Adapter;
use crate::config::Config;
use crate::custom::{frozen_head_loss, packed_attention};
use crate::options::Source;
use crate::projection::{Projection, Shape};

pub const EMBEDDING: &str = "model.embed_tokens.weight";
const HEAD: &str = "lm_head.weight";

/// All that it takes to build the model, or a part of it.
pub struct Blueprint {
    pub config: Config,
    pub adapter: Option<Adapter>,
    dtype: DType,
    is_quantized: bool,
    init: Init,
}

impl Blueprint {
    pub fn open(source: &Source) -> anyhow::Result<Self> {
        let model = Published(source.model.clone());
        let mut config = Config::read(&model)?;
        let adapter = source.adapter.as_ref().map(|adapter| Adapter::open(&config, adapter)).transpose()?;
        let mut weights = model.weights()?;
        // As in transformers, two tables that differ stay apart, whatever the config says.
        if config.is_tied && weights.contains(EMBEDDING) && weights.contains(HEAD) {
            config.is_tied = weights.read(EMBEDDING)?.eq(weights.read(HEAD)?)?.all()?.item()?;
        }
        if config.is_tied {
            weights = weights.tie([EMBEDDING, HEAD]);
        }
        let (dtype, is_quantized) = (source.dtype, source.quantize.is_some());
        Ok(Self { config, adapter, dtype, is_quantized, init: Init::from(weights).dtype(dtype) })
    }

    /// The stages with these indices, out of `count` that share the blocks evenly. With an adapter, only that trains.
    pub fn build(&self, indices: &[usize], count: usize) -> Result<Llama> {
        let (Self { config, init, .. }, mut stages) = (self, BTreeMap::new());
        let [is_first, is_last] = [0, count - 1].map(|end| indices.contains(&end));
        let table = || Embedding::new(&init.at("model.embed_tokens"), config.vocabulary, config.width);
        let table = (is_first || is_last && config.is_tied).then(table).transpose()?;
        let table =
            table.map(|table| config.padding.into_iter().try_fold(table, Embedding::padding_idx)).transpose()?;
        for &index in indices {
            let blocks = share(config.layers(), index, count).map(|layer| Ok((layer, Block::new(self, layer)?)));
            let output = (index == count - 1).then(|| Head::new(self, table.as_ref())).transpose()?;
            let input = table.clone().filter(|_| index == 0);
            stages.insert(index, Stage { input, blocks: blocks.collect::<Result<_>>()?, output });
        }
        let model = Llama { stages };
        model.params().filter(|name, _| self.adapter.is_some() && !name.contains(".lora_")).set_trainable(false)?;
        Ok(model)
    }

    /// For tokens at these positions of their documents, whose first keys are at `starts`.
    pub fn places(&self, positions: &[i64], starts: &[i64]) -> Result<Places> {
        let longest = positions.iter().max().map_or(0, |&last| last as usize + 1);
        Ok(Places {
            angles: self.config.rope.at(positions, self.dtype.compute())?,
            starts: Tensor::vector(starts)?,
            longest,
        })
    }

    fn norm(&self, name: &str) -> Result<RmsNorm> {
        Ok(RmsNorm::new(&self.init.at(name), self.config.width)?.eps(self.config.eps))
    }
}

/// Where each token stands.
pub struct Places {
    angles: [Tensor; 2],
    starts: Tensor,
    /// The tokens of the longest document, beyond which no query need look.
    longest: usize,
}

/// The whole model, or some of the stages into which a pipeline cuts it.
pub struct Llama {
    stages: BTreeMap<usize, Stage>,
}

/// For each block, the keys and values so far.
pub type Memory = BTreeMap<usize, [Cache; 2]>;

impl Llama {
    /// Runs a stage, but for the head. The first takes tokens.
    pub fn forward(
        &self,
        stage: usize,
        mut x: Tensor,
        places: &Places,
        mut memory: Option<&mut Memory>,
    ) -> Result<Tensor> {
        let Stage { input, blocks, .. } = &self.stages[&stage];
        if let Some(table) = input {
            x = table.forward(x)?;
        }
        for (&layer, block) in blocks {
            let caches =
                memory.as_mut().map(|memory| memory.entry(layer).or_insert_with(|| [Cache::new(0), Cache::new(0)]));
            x = block.forward(x, places, caches)?;
        }
        Ok(x)
    }

    pub fn head(&self) -> Result<&Head> {
        let Some(head) = self.stages.values().find_map(|stage| stage.output.as_ref()) else {
            bail!(Argument, "only the last stage has the head")
        };
        Ok(head)
    }

    pub fn trainable(&self) -> Params {
        self.params().filter(|_, param| param.is_trainable())
    }
}

/// Names do not mention stages, so they are the same however the model is cut.
impl Module for Llama {
    fn visit(&self, visitor: &mut Visitor) {
        for Stage { input, blocks, output } in self.stages.values() {
            visitor.field("model.embed_tokens", input);
            visitor.field("model.layers", blocks);
            if let Some(Head { norm, linear, is_tied }) = output {
                visitor.field("model.norm", norm);
                visitor.field(if *is_tied { EMBEDDING } else { HEAD }, linear.weight());
            }
        }
    }
}

struct Stage {
    input: Option<Embedding>,
    blocks: BTreeMap<usize, Block>,
    output: Option<Head>,
}

pub struct Head {
    norm: RmsNorm,
    linear: Linear,
    is_tied: bool,
}

impl Head {
    fn new(blueprint: &Blueprint, table: Option<&Embedding>) -> Result<Self> {
        let &Config { vocabulary, width, is_tied, .. } = &blueprint.config;
        let linear = match table.filter(|_| is_tied) {
            Some(table) => Linear::from_params(table.weight().clone(), None),
            None => Linear::without_bias(&blueprint.init.at("lm_head"), width, vocabulary)?,
        };
        Ok(Self { norm: blueprint.norm("model.norm")?, linear, is_tied })
    }

    /// They are at least f32, so that rounding makes no ties.
    pub fn logits(&self, x: Tensor) -> Result<Tensor> {
        let x = self.norm.forward(x)?;
        self.linear.forward(x.cast(x.dtype().compute())?)
    }

    /// The mean cross entropy, of logits that are never whole.
    pub fn loss(&self, x: Tensor, targets: &Tensor) -> Result<Tensor> {
        let (x, weight) = (self.norm.forward(x)?, self.linear.weight());
        if !weight.is_trainable() {
            return ops::mean(frozen_head_loss(x, weight, targets)?);
        }
        ops::linear_cross_entropy_with(
            x,
            weight,
            targets,
            LinearCrossEntropyOptions::new().dtype(weight.dtype().compute()),
        )
    }
}

#[derive(Module)]
struct Block {
    input_layernorm: RmsNorm,
    self_attn: Attention,
    post_attention_layernorm: RmsNorm,
    mlp: Mlp,
}

impl Block {
    fn new(blueprint: &Blueprint, layer: usize) -> Result<Self> {
        let Blueprint { config, adapter, dtype, is_quantized, init } = blueprint;
        let [q, k, v, o, gate, up, down] = Shape::all(config, layer).map(|shape| {
            let lora = adapter.as_ref().map_or(Ok(None), |adapter| adapter.part(&shape, *dtype))?;
            Projection::new(init, &shape, *is_quantized, lora)
        });
        let (head_size, window) = (config.head_size, config.windows[layer]);
        Ok(Self {
            input_layernorm: blueprint.norm(&format!("model.layers.{layer}.input_layernorm"))?,
            self_attn: Attention { q_proj: q?, k_proj: k?, v_proj: v?, o_proj: o?, head_size, window },
            post_attention_layernorm: blueprint.norm(&format!("model.layers.{layer}.post_attention_layernorm"))?,
            mlp: Mlp { gate_proj: gate?, up_proj: up?, down_proj: down? },
        })
    }

    fn forward(&self, x: Tensor, places: &Places, caches: Option<&mut [Cache; 2]>) -> Result<Tensor> {
        let x = (self.self_attn.forward(self.input_layernorm.forward(&x)?, places, caches)? + x)?;
        self.mlp.forward(self.post_attention_layernorm.forward(&x)?)? + x
    }
}

#[derive(Module)]
struct Attention {
    q_proj: Projection,
    k_proj: Projection,
    v_proj: Projection,
    o_proj: Projection,
    head_size: usize,
    window: usize,
}

impl Attention {
    fn forward(&self, x: Tensor, places: &Places, caches: Option<&mut [Cache; 2]>) -> Result<Tensor> {
        let (tokens, [cos, sin]) = (x.size(0)? as i64, &places.angles);
        let heads =
            |projection: &Projection| ops::reshape(projection.forward(&x)?, [tokens, -1, self.head_size as i64]);
        let queries = ops::rotary_embedding(heads(&self.q_proj)?, cos, sin)?;
        let (mut keys, mut values) = (ops::rotary_embedding(heads(&self.k_proj)?, cos, sin)?, heads(&self.v_proj)?);
        if let Some([earlier_keys, earlier_values]) = caches {
            (keys, values) = (earlier_keys.append(&keys)?, earlier_values.append(&values)?);
        }
        let mixed = packed_attention(queries, keys, values, &places.starts, self.window.min(places.longest))?;
        self.o_proj.forward(&ops::reshape(mixed, [tokens, -1])?)
    }
}

#[derive(Module)]
struct Mlp {
    gate_proj: Projection,
    up_proj: Projection,
    down_proj: Projection,
}

impl Mlp {
    fn forward(&self, x: Tensor) -> Result<Tensor> {
        let gated = ops::swiglu(self.gate_proj.forward(&x)?, self.up_proj.forward(&x)?)?;
        self.down_proj.forward(&gated)
    }
}

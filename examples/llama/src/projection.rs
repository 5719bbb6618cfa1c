//! A linear layer of a block: in floats or in four bits, and perhaps with an adapter.

use opforge::nn::{Fill, Init, Linear, Lora, Module};
use opforge::{Param, Result, Tensor, bail};

use crate::config::Config;
use crate::custom::{QuantizedLinearOptions, quantize, quantized_linear_with};

/// How many weights share their levels: the first of these that divides a row.
const GROUPS: [usize; 5] = [32, 16, 8, 4, 2];

pub struct Shape {
    /// As in the published weights.
    pub name: String,
    pub inputs: usize,
    pub outputs: usize,
    has_bias: bool,
}

impl Shape {
    /// Those of one block.
    pub fn all(config: &Config, layer: usize) -> [Self; 7] {
        let &Config { width, mlp_width, has_qkv_bias, has_output_bias, has_mlp_bias, .. } = config;
        let (queries, keys) = (config.heads * config.head_size, config.key_heads * config.head_size);
        [
            ("self_attn.q_proj", width, queries, has_qkv_bias),
            ("self_attn.k_proj", width, keys, has_qkv_bias),
            ("self_attn.v_proj", width, keys, has_qkv_bias),
            ("self_attn.o_proj", queries, width, has_output_bias),
            ("mlp.gate_proj", width, mlp_width, has_mlp_bias),
            ("mlp.up_proj", width, mlp_width, has_mlp_bias),
            ("mlp.down_proj", mlp_width, width, has_mlp_bias),
        ]
        .map(|(own, inputs, outputs, has_bias)| Self {
            name: format!("model.layers.{layer}.{own}"),
            inputs,
            outputs,
            has_bias,
        })
    }

    /// The last part of its name.
    pub fn kind(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }
}

#[derive(Module)]
pub struct Projection {
    #[module(flatten)]
    base: Base,
    #[module(flatten)]
    lora: Option<Lora>,
}

#[derive(Module)]
enum Base {
    Floats(Linear),
    Quantized { packed: Param, step: Param, least: Param, bias: Option<Param> },
}

impl Projection {
    pub fn new(init: &Init, shape: &Shape, is_quantized: bool, lora: Option<Lora>) -> Result<Self> {
        let (init, &Shape { inputs, outputs, .. }) = (init.at(&shape.name), shape);
        let weight = init.weight(&[outputs, inputs], Fill::Constant(0.0))?;
        let bias = shape.has_bias.then(|| init.param("bias", &[outputs], Fill::Constant(0.0))).transpose()?;
        if !is_quantized {
            return Ok(Self { base: Base::Floats(Linear::from_params(weight, bias)), lora });
        }
        let Some(group) = GROUPS.into_iter().find(|&group| inputs.is_multiple_of(group)) else {
            bail!(Shape, "{} cannot be quantized, since it has an odd number of inputs", shape.name)
        };
        let (packed, step, least) = quantize(&weight, group)?;
        let (packed, step, least) = (Param::buffer(packed)?, Param::buffer(step)?, Param::buffer(least)?);
        Ok(Self { base: Base::Quantized { packed, step, least, bias }, lora })
    }

    /// Maps `[tokens, inputs]` to `[tokens, outputs]`.
    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let base = match &self.base {
            Base::Floats(linear) => linear.forward(x)?,
            Base::Quantized { packed, step, least, bias } => {
                quantized_linear_with(x, packed, step, least, QuantizedLinearOptions::new().bias(bias))?
            }
        };
        match &self.lora {
            Some(lora) => lora.forward(x, base),
            None => Ok(base),
        }
    }
}

#[cfg(test)]
mod tests {
    use opforge::DType;

    use super::*;

    #[test]
    fn four_bits_hold_each_weight_to_half_a_step() -> Result<()> {
        let (init, shape) = (
            Init::new(0).weights(Fill::Uniform(1.0)),
            Shape { name: "w".into(), inputs: 48, outputs: 5, has_bias: true },
        );
        let [floats, quantized] =
            [false, true].map(|is_quantized| Projection::new(&init, &shape, is_quantized, None).unwrap());
        let identity = Tensor::eye(48, DType::F32)?;
        let error = (floats.forward(&identity)? - quantized.forward(&identity)?)?.abs()?.amax()?.item::<f32>()?;
        assert!((0.03..1.0 / 15.0 + 0.01).contains(&error), "{error}");
        let bytes = |param: &Param| param.meta().numel() * param.dtype().size();
        assert_eq!(quantized.buffers().iter().map(|(_, buffer)| bytes(buffer)).sum::<usize>(), 5 * (24 + 3 * 4));
        Ok(())
    }
}

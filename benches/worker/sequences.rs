//! Users' formulas with products, masks and scans, and the standard ops that do the same, forward and backward.

use opforge::ops::{self, ScaledDotProductAttentionOptions};
use opforge::{Result, Tensor, bail};

use crate::ops::differentiated;
use crate::{Case, classes, noise};

opforge::define_ops!(
    "
- op: causal_attention
  args: (Tensor q, Tensor k, Tensor v)
  axes: {q: h i d, k: h j d, v: h j e, out: h i e}
  visible: j <= i
  formula: dot(softmax(dot(q, k, d) * rsqrt(count(d)), j), v, j)
  backward: auto

- op: window_attention
  args: (Tensor q, Tensor k, Tensor v, int window, float cap)
  axes: {q: h i d, k: h j d, v: h j e, out: h i e}
  visible: j <= i && i - j < window
  formula: dot(softmax(cap * tanh(dot(q, k, d) * rsqrt(count(d)) / cap), j), v, j)
  backward: auto

- op: gated_recurrence
  args: (Tensor x, Tensor gate)
  axes: {x: t d, gate: t d, out: t d}
  formula: scan(sigmoid(gate), (1 - sigmoid(gate)) * x, t)
  backward: auto

- op: linear_attention
  args: (Tensor q, Tensor k, Tensor v, Tensor gate)
  axes: {q: h t d, k: h t d, v: h t e, gate: h t d, out: h t e}
  formula: dot(q, scan(sigmoid(gate), k * v, t), d)
  backward: auto
"
);

const HEADS: usize = 12;
const HEAD_WIDTH: usize = 64;
const VOCABULARY: usize = 32_000;
const WIDTH: usize = 512;

pub fn case(name: &str, [steps]: [usize; 1]) -> Result<Case> {
    let heads = |count: usize, salt| noise(&[count, steps, HEAD_WIDTH], salt, 1.0, 0.0);
    let qkv = || Ok::<_, opforge::Error>([heads(HEADS, 1)?, heads(HEADS, 2)?, heads(HEADS, 3)?]);
    let rows = |count: usize, salt, amplitude| noise(&[count, WIDTH], salt, amplitude, 0.0);
    let head = || Ok::<_, opforge::Error>([rows(steps, 1, 1.0)?, rows(VOCABULARY, 2, 0.1)?]);
    let target = Tensor::vector(&classes(steps, 6, VOCABULARY))?;
    match name {
        "causal_attention" => differentiated(qkv()?, |[q, k, v]| causal_attention(q, k, v)),
        "attention_kernel" => differentiated(qkv()?, |[q, k, v]| {
            ops::scaled_dot_product_attention_with(q, k, v, ScaledDotProductAttentionOptions::new().is_causal(true))
        }),
        "window_attention" => differentiated(qkv()?, |[q, k, v]| window_attention(q, k, v, 128, 30.0)),
        "head_loss" => differentiated(head()?, move |[x, weight]| ops::linear_cross_entropy(x, weight, &target)),
        "head_in_two_ops" => differentiated(head()?, move |[x, weight]| ops::linear(x, weight)?.cross_entropy(&target)),
        "gated_recurrence" => {
            differentiated([rows(steps, 1, 1.0)?, rows(steps, 2, 3.0)?], |[x, gate]| gated_recurrence(x, gate))
        }
        "linear_attention" => {
            let inputs = [heads(4, 1)?, heads(4, 2)?, heads(4, 3)?, heads(4, 4)?];
            differentiated(inputs, |[q, k, v, gate]| linear_attention(q, k, v, gate))
        }
        _ => bail!(Argument, "there is no case `{name}`"),
    }
}

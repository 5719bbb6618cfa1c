//! Users' formulas with named axes, forward and backward.

use opforge::{Result, Tensor, bail};

use crate::ops::differentiated;
use crate::{Case, classes, noise};

opforge::define_ops!(
    "
- op: gated_halves
  args: (Tensor x)
  axes: {x: t (half f), out: t f}
  sizes: {half: 2}
  formula: silu(x.at(half = 0)) * x.at(half = 1)
  backward: auto

- op: short_filter
  args: (Tensor x, Tensor taps)
  axes: {x: t c, taps: k c, out: t c}
  formula: sum(taps * x.at(t = t - k).unwrap_or(0), k)
  backward: auto

- op: laplacian
  args: (Tensor x)
  axes: {x: h w, out: h w}
  formula: |
    let vertical = x.at(h = (h - 1) % count(h)) + x.at(h = (h + 1) % count(h));
    vertical + x.at(w = (w - 1) % count(w)) + x.at(w = (w + 1) % count(w)) - 4 * x
  backward: auto

- op: window_mean
  args: (Tensor x, int size, int stride)
  axes: {x: h w, out: i j}
  sizes: {u: size, v: size, i: (count(h) - size) / stride + 1, j: (count(w) - size) / stride + 1}
  formula: mean(x.at(h = i * stride + u, w = j * stride + v), u, v)
  backward: auto

- op: mean_embedding
  args: (Tensor table, Tensor ids)
  index: ids
  axes: {table: word d, ids: b k, out: b d}
  formula: mean(table.at(word = ids), k)
  backward: auto

- op: pairwise_l1
  args: (Tensor x, Tensor y)
  axes: {x: i d, y: j d, out: i j}
  formula: sum(abs(x - y), d)
  backward: auto
"
);

pub fn case(name: &str, [rows, cols]: [usize; 2]) -> Result<Case> {
    let x = noise(&[rows, cols], 1, 3.0, 0.0)?;
    match name {
        "gated_halves" => differentiated([x], |[x]| gated_halves(x)),
        "short_filter" => differentiated([x, noise(&[4, cols], 2, 1.0, 0.0)?], |[x, taps]| short_filter(x, taps)),
        "laplacian" => differentiated([x], |[x]| laplacian(x)),
        "window_mean" => differentiated([x], |[x]| window_mean(x, 3, 2)),
        "mean_embedding" => {
            let ids = Tensor::from_slice(&classes(rows * 16, 6, rows), [rows, 16])?;
            differentiated([x], move |[table]| mean_embedding(table, &ids))
        }
        "pairwise_l1" => differentiated([x, noise(&[rows, cols], 2, 2.0, 0.0)?], |[x, y]| pairwise_l1(x, y)),
        _ => bail!(Argument, "there is no case `{name}`"),
    }
}

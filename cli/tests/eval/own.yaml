- op: decay
  args: (Tensor x, float kept)
  axes: {x: .. t, out: .. t}
  formula: scan(kept, x, t)
  backward: auto

- op: running
  args: (Tensor x, float[] weights, bool with_last = false)
  output: Tensor(out), Tensor?(last)
  invoke: |
    let out = decay(x, weights[0]) * weights[1];
    (out, if with_last { out[..., -1] } else { None })

- op: take
  args: (Tensor x, Tensor at)
  index: at
  axes: {x: t, at: u, out: u}
  formula: x.at(t = at)
  backward: auto

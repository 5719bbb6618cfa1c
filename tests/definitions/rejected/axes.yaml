- op: no_pattern
  args: (Tensor x, Tensor y)
  axes: {x: t, out: t} #~ E315 axes
  formula: x * y
  backward: auto

- op: open_bracket
  args: (Tensor x)
  axes: {x: "b (g r", out: b} #~ E315 (
  formula: sum(x, g, r)
  backward: auto

- op: two_rests
  args: (Tensor x)
  axes: {x: .. t .., out: t} #~ E112 ..
  formula: sum(x, ..)
  backward: auto

- op: unsized
  args: (Tensor x)
  axes: {x: t, out: t u} #~ E316 u
  formula: x
  backward: auto

- op: unsized_split
  args: (Tensor x)
  axes: {x: (p f), out: f} #~ E316 p
  formula: sum(x, p)
  backward: auto

- op: unknown_axis
  args: (Tensor x)
  axes: {x: b time, out: b}
  formula: sum(x, tiem) #~ E317 tiem
  backward: auto

- op: left_over
  args: (Tensor x, Tensor y)
  axes: {x: i d, y: j d, out: i j}
  formula: abs(x - y) #~ E318 abs(x - y)
  backward: auto

- op: absent
  args: (Tensor x, Tensor y)
  axes: {x: i, y: j, out: i j}
  formula: sum(x, j) * y #~ E319 x
  backward: auto

- op: twice_in_a_pattern
  args: (Tensor x)
  axes: {x: t t, out: t} #~ E112 t
  formula: x
  backward: auto

- op: twice_in_a_sum
  args: (Tensor x)
  axes: {x: b t, out: b}
  formula: sum(x, t, t) #~ E112 t
  backward: auto

- op: axis_and_argument
  args: (Tensor x, int n)
  axes: {x: n, out: n} #~ E112 n
  formula: x * n
  backward: auto

- op: axis_and_let
  args: (Tensor x)
  axes: {x: t, out: t}
  formula: let t = 2; x * t #~ E112 t
  backward: auto

- op: fraction
  args: (Tensor x)
  axes: {x: t, out: t}
  formula: x.at(t = t / 2) #~ E320 t / 2
  backward: auto

- op: float_positions
  args: (Tensor x, Tensor at)
  axes: {x: n, at: t, out: t}
  formula: x.at(n = at) #~ E320 at
  backward: auto

- op: with_reduce
  args: (Tensor x)
  axes: {x: b t, out: b}
  reduce: -1 #~ E102 reduce
  formula: sum(x, t)
  backward: auto

- op: ping
  args: (Tensor x)
  formula: pong(x) + 1
  backward: auto

- op: pong
  args: (Tensor x)
  formula: ping(x) * 2 #~ E308 ping
  backward: auto

- op: calls_a_kernel
  args: (Tensor x)
  axes: {x: t, out: t}
  formula: cumsum(x, 0) #~ E314 cumsum
  backward: auto

- op: row_without_axis
  args: (Tensor x)
  axes: {x: t, out: t}
  formula: softmax(x) #~ E303 softmax
  backward: auto

- op: escapes_the_mask
  args: (Tensor q, Tensor k)
  axes: {q: i, k: j, out: i}
  visible: j <= i
  formula: sum(q * (k - mean(k, j)), j) #~ E321 mean
  backward: auto

- op: idle_mask
  args: (Tensor q, Tensor _k)
  axes: {q: i, _k: j, out: i}
  visible: j <= i #~ E321 j <= i
  formula: 2 * q
  backward: auto

- op: mask_of_floats
  args: (Tensor x)
  axes: {x: i j, out: i}
  visible: j <= i && x > 0 #~ E304 x
  formula: sum(x, j)
  backward: auto

- op: mask_without_axes
  args: (Tensor x, bool on)
  visible: on #~ E102 visible
  formula: x
  backward: auto

- op: dot_along_nothing
  args: (Tensor x, Tensor y)
  axes: {x: d, y: d, out: ""}
  formula: dot(x, y) #~ E303 dot
  backward: auto

- op: scan_along_two
  args: (Tensor x)
  axes: {x: h w, out: h w}
  formula: scan(1, x, h, w) #~ E303 h
  backward: auto

- op: scan_backwards
  args: (Tensor x)
  axes: {x: t, out: t}
  formula: scan(1, x, t, reversed = true) #~ E303 reversed
  backward: auto

- op: moving_start
  args: (Tensor x)
  axes: {x: t, out: t}
  formula: scan(1, x, t, initial = x) #~ E318 x
  backward: auto

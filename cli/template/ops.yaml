- op: reglu
  doc: Gated ReLU.
  args: (Tensor gate, Tensor up)
  formula: maximum(gate, 0) * up
  backward: auto

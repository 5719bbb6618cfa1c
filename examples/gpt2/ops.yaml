- op: gelu_new
  doc: GPT-2's activation, the tanh approximation of GELU.
  args: (Tensor x)
  formula: 0.5 * x * (1 + tanh(sqrt(2 / PI) * (x + 0.044715 * x * x * x)))
  backward: auto

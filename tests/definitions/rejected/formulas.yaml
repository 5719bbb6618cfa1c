- op: unknown_name
  args: (Tensor gate, Tensor up)
  formula: |
    let s = sigmoid(gate);
    gaet * s * up + gaet #~ E301 gaet
  backward: auto

- op: quoted
  args: (Tensor x, str mode)
  choices: {mode: [a, b]}
  formula: "if mode == \"a\" { x }
    else { 2 * y }" #~ E301 y
  backward: auto

- op: two_mistakes
  args: (Tensor x)
  formula: |
    sigmod(x) #~ E302 sigmod
    + atan2(x) #~ E303 atan2
  backward: auto

- op: max_of_two
  args: (Tensor x)
  formula: max(x, 0) #~ E303 max
  backward: auto

- op: bool_as_number
  args: (Tensor x)
  formula: (x > 0) * x #~ E304 x > 0
  backward: auto

- op: number_as_bool
  args: (Tensor x, Tensor keep)
  formula: if keep { x } else { 0 } #~ E304 keep
  backward: auto

- op: pick_by_element
  args: (Tensor x, Tensor target)
  index: target
  reduce: -1
  formula: pick(x, target) #~ E304 target
  backward: auto

- op: stars
  args: (Tensor x)
  formula: x ** 2 #~ E305 **
  backward: auto

- op: caret
  args: (Tensor x)
  formula: exp(-x^2) #~ E305 ^
  backward: auto

- op: no_reduce
  args: (Tensor x)
  formula: (x - mean(x)) / sum(x) #~ E306 mean
  backward: auto

- op: no_fallback
  args: (Tensor x, Tensor? weight)
  formula: x * weight + weight #~ E307 weight
  backward: auto

- op: wrong_guard
  args: (Tensor x, float? cap)
  formula: if cap.is_none() { minimum(x, cap) } else { x } #~ E307 cap
  backward: auto

- op: unknown_choice
  args: (Tensor x, str mode)
  choices: {mode: [fast, exact]}
  formula: if mode == "exat" { x } else { -x } #~ E310 "exat"
  backward: auto

- op: missing_arm
  args: (Tensor x, str mode)
  choices: {mode: [fast, exact]}
  formula: match mode { "fast" => x } #~ E311 mode
  backward: auto

- op: not_on_integers
  args: (Tensor x)
  dtypes: float, int
  formula: sqrt(exp(x)) #~ E312 sqrt
  backward: auto

- op: too_many_digits
  args: (Tensor x)
  formula: x + 9007199254740993 #~ E312 9007199254740993
  backward: auto

- op: unbound_output
  args: (Tensor x)
  output: Tensor(low), Tensor(high)
  formula: floor(x) #~ E313 formula
  backward: none

- op: shape_in_a_formula
  args: (Tensor x)
  formula: x / x.numel #~ E314 numel
  backward: auto

- op: unclosed
  args: (Tensor x)
  formula: exp(x * (1 - x) 2 #~ E109 2
  backward: auto

- op: no_semicolon
  args: (Tensor x)
  formula: |
    let e = exp(x)
    e / (1 + e) #~ E109 e
  backward: auto

- op: never_says_when
  args: (Tensor x)
  output: Tensor(out), Tensor?(extra)
  formula: {out: -x, extra: exp(x)} #~ E304 exp(x)
  backward: auto

- op: data_says_when
  args: (Tensor x)
  output: Tensor(out), Tensor?(extra)
  formula: |
    let extra = if x > 0 { x } else { None }; // #~ E314 x > 0
    -x
  backward: auto

- op: reads_an_absent_output
  args: (Tensor x, bool wanted)
  output: Tensor(out), Tensor?(extra)
  formula: |
    let extra = if wanted { exp(x) } else { None };
    extra * x // #~ E307 extra
  backward: auto

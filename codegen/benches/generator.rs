//! How long a build script takes to check and generate 150 and 1,500 formula ops.
//!
//! Build scripts run unoptimised, so: `cargo bench -p opforge-codegen --profile unoptimised`.

use std::time::Duration;

use cpu_time::ProcessTime;
use opforge_codegen::{Checked, Definitions, Source, Standard};

/// The kinds of op that people write. `#` stands for a number that makes each copy different.
const OPS: [&str; 6] = [
    "
- op: swiglu_#
  args: (Tensor gate, Tensor up)
  formula: gate * sigmoid(1.# * gate) * up
  backward: auto",
    "
- op: gelu_#
  doc: The tanh approximation of GELU.
  args: (Tensor x)
  formula: 0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044# * x * x * x)))
  backward: auto",
    "
- op: softplus_#
  args: (Tensor x, float beta = 1.0, float threshold = 20.0)
  formula: if beta * x > threshold { x } else { log1p(exp(beta * x)) / beta + 0.# }
  backward: softplus_#_grad
- backward_op: softplus_#_grad
  forward: softplus_#
  formula: if beta * x > threshold { out_grad } else { out_grad * sigmoid(beta * x) }",
    "
- op: rms_norm_#
  args: (Tensor x, Tensor? weight, float eps = 1e-6)
  per_column: weight
  reduce: -1
  formula: x * rsqrt(mean(x * x) + eps) * (0.# + weight.unwrap_or(1))
  backward: auto",
    "
- op: softmax_#
  args: (Tensor x, int dim = -1)
  reduce: dim
  formula: let e = exp(1.# * (x - max(x))); e / sum(e)
  backward: softmax_#_grad
- backward_op: softmax_#_grad
  forward: softmax_#
  formula: 1.# * out * (out_grad - sum(out_grad * out))",
    "
- op: leaky_#
  args: (Tensor x, float slope = 0.01)
  formula: if x > 0.# { x } else { slope * x }
  backward: auto",
];

/// The least processor time of three runs, for checking and for the whole.
fn measure(count: usize) -> (Duration, Duration) {
    let text: String = (0..count).map(|number| OPS[number % OPS.len()].replace('#', &number.to_string())).collect();
    let definitions = Definitions::new().inline(Source::new("ops.yaml", text));
    let run = |_| {
        let start = ProcessTime::now();
        let (checked, diagnostics) = Checked::new(&definitions, &Standard::none());
        let checking = start.elapsed();
        std::hint::black_box(checked.unwrap_or_else(|| panic!("{diagnostics}")).rust());
        (checking, start.elapsed())
    };
    (0..3).map(run).min_by_key(|times| times.1).unwrap_or_default()
}

fn main() {
    let [few, many] = [150, 1500].map(|count| {
        let (checking, whole) = measure(count);
        println!("{count:>5} ops: {whole:.2?}, of which checking {checking:.2?}");
        whole
    });
    println!("ratio: {:.1}", many.as_secs_f64() / few.as_secs_f64());
}

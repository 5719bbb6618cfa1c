//! opforge's half of `benches/gpu.py`. Prints the seconds that each case takes, as JSON Lines.

use std::error::Error;
use std::time::Instant;

use opforge::autograd::Backward;
use opforge::ops::{self, LayerNormOptions, RmsNormOptions, SumOptions};
use opforge::{DType, Device, Result, Tensor, no_grad, synchronize};

struct Inputs {
    x: Tensor,
    y: Tensor,
    weight: Tensor,
    bias: Tensor,
    target: Tensor,
}

/// The first columns of a matrix, as four heads.
fn heads(x: &Tensor) -> Result<Tensor> {
    x.narrow(1, 0, x.size(1)?.min(512) as i64 / 4 * 4)?.reshape([x.size(0)? as i64, 4, -1])
}

opforge::define_ops!(
    "
- op: window_attention
  args: (Tensor q, Tensor k, int window)
  axes: {q: i h d, k: j h d, out: h i d}
  visible: j <= i && i - j < window
  formula: dot(softmax(dot(q, k, d) * rsqrt(count(d)), j), k, j)
  backward: auto

- op: running_sum
  args: (Tensor x)
  axes: {x: t d, out: t d}
  formula: scan(1, x, t)
  backward: auto
"
);

type Case = fn(&Inputs) -> Result<Tensor>;

const CASES: [(&str, Case); 13] = [
    ("add", |it| &it.x + &it.y),
    ("bias", |it| &it.x + &it.bias),
    ("gelu", |it| it.x.gelu()),
    ("swiglu", |it| it.x.swiglu(&it.y)),
    ("row_sum", |it| ops::sum_with(&it.x, SumOptions::new().dim([1]))),
    ("softmax", |it| it.x.softmax(1)),
    ("rms_norm", |it| ops::rms_norm_with(&it.x, it.weight.shape(), RmsNormOptions::new().weight(&it.weight))),
    ("layer_norm", |it| {
        ops::layer_norm_with(&it.x, it.weight.shape(), LayerNormOptions::new().weight(&it.weight).bias(&it.bias))
    }),
    ("cross_entropy", |it| it.x.cross_entropy(&it.target)),
    ("cumsum", |it| it.x.cumsum(1)),
    ("window_attention", |it| window_attention(heads(&it.x)?, heads(&it.y)?, 256)),
    ("head_loss", |it| ops::linear_cross_entropy(&it.x, &it.y, ops::remainder(&it.target, it.y.size(0)? as i64)?)),
    ("running_sum", |it| running_sum(&it.x)),
];

/// The median of five rounds, after one that compiles.
fn seconds(repeats: usize, run: impl Fn() -> Result<()>) -> Result<f64> {
    let round = |_| {
        let start = Instant::now();
        (0..repeats).try_for_each(|_| run())?;
        synchronize(Device::current())?;
        Ok(start.elapsed().as_secs_f64() / repeats as f64)
    };
    let mut rounds = (0..6).map(round).collect::<Result<Vec<_>>>()?.split_off(1);
    rounds.sort_by(f64::total_cmp);
    Ok(rounds[2])
}

fn measure(dtype: DType, [rows, cols, repeats]: [usize; 3]) -> Result<()> {
    let leaf = |shape: &[usize]| Tensor::randn(shape, dtype)?.requiring_grad();
    let (x, y, target) = (leaf(&[rows, cols])?, leaf(&[rows, cols])?, Tensor::randint(0, cols, [rows])?);
    let inputs = Inputs { x, y, weight: leaf(&[cols])?, bias: leaf(&[cols])?, target };
    for (name, case) in CASES {
        let (seed, leaves) = (case(&inputs)?.ones_like()?, [&inputs.x, &inputs.y, &inputs.weight, &inputs.bias]);
        let forward = seconds(repeats, || no_grad(|| case(&inputs)).map(drop))?;
        let both = seconds(repeats, || Backward::new().seeded(&case(&inputs)?, &seed).gradients(leaves).map(drop))?;
        println!("{}", serde_json::json!({ "case": name, "forward": forward, "both": both }));
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let [device, dtype, rows, cols, repeats] = &args[..] else {
        eprintln!("benches/gpu.py runs this benchmark");
        return Ok(());
    };
    let (dtype, sizes) = (dtype.parse::<DType>()?, [rows.parse()?, cols.parse()?, repeats.parse()?]);
    Ok(device.parse::<Device>()?.scope(|| measure(dtype, sizes))?)
}

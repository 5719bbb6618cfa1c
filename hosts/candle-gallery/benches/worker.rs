//! The Rust side of benches/hosts.py: one op on opforge's tensors, on candle's, and as candle has it.

#[allow(dead_code)]
#[path = "../../../benches/worker/protocol.rs"]
mod protocol;

use candle_core::{Device, Tensor, Var};
use candle_gallery::{WindowAttentionOptions, candle_ops, plain_rms_norm, window_attention_with};
use opforge::autograd::Backward;
use protocol::{Case, Result, noise};

const WINDOW: usize = 128;
const CAP: f64 = 30.0;
const EPS: f32 = 1e-6;

/// Sums the squares of the result or of the first gradient, once the clock has stopped.
type Check = Box<dyn FnOnce() -> Result<f64>>;

fn main() -> Result<()> {
    match std::env::args().any(|arg| arg == "--serve") {
        true => protocol::serve(prepare, |check| Ok(format!("\"check\": {}", check()?))),
        false => Err("run benches/hosts.py, which starts this".into()),
    }
}

fn prepare(name: &str, sizes: &[usize], variant: &str) -> Result<Case<Check>> {
    let shapes = if name == "attention" { vec![sizes; 3] } else { vec![sizes, &sizes[1..]] };
    let inputs = shapes.into_iter().zip(1..).map(|(shape, salt)| (noise(shape, salt, 1.0, 0.0), shape));
    let (name, variant) = (name.to_owned(), variant.to_owned());
    if variant == "native" {
        let inputs = inputs.map(|(values, shape)| opforge::Tensor::from_slice(&values, shape)?.requiring_grad());
        let (inputs, ones) =
            (inputs.collect::<opforge::Result<Vec<_>>>()?, opforge::ops::ones(sizes, opforge::DType::F32)?);
        return Ok(Box::new(move |setting| {
            let result = match setting {
                "forward" => opforge::no_grad(|| native(&name, &inputs))?,
                _ => Backward::new()
                    .seeded(&native(&name, &inputs)?, &ones)
                    .gradients(&inputs)?
                    .swap_remove(0)
                    .ok_or("no gradient")?,
            };
            Ok(Box::new(move || Ok(result.cast(opforge::DType::F64)?.square()?.sum()?.item()?)))
        }));
    }
    let inputs = inputs
        .map(|(values, shape)| Var::from_vec(values, shape, &Device::Cpu))
        .collect::<candle_core::Result<Vec<_>>>()?;
    Ok(Box::new(move |setting| {
        let result = match setting {
            "forward" => in_candle(&name, &variant, &inputs.iter().map(Var::as_detached_tensor).collect::<Vec<_>>())?,
            _ => {
                let tracked: Vec<_> = inputs.iter().map(|it| it.as_tensor().clone()).collect();
                in_candle(&name, &variant, &tracked)?.backward()?.remove(&inputs[0]).ok_or("no gradient")?
            }
        };
        Ok(Box::new(move || Ok(result.flatten_all()?.to_vec1::<f32>()?.iter().map(|&it| f64::from(it).powi(2)).sum())))
    }))
}

fn native(name: &str, inputs: &[opforge::Tensor]) -> opforge::Result<opforge::Tensor> {
    match name {
        "attention" => {
            window_attention_with(&inputs[0], &inputs[1], &inputs[2], WINDOW, WindowAttentionOptions::new().cap(CAP))
        }
        _ => plain_rms_norm(&inputs[0], &inputs[1]),
    }
}

fn in_candle(name: &str, variant: &str, inputs: &[Tensor]) -> candle_core::Result<Tensor> {
    let (x, second) = (&inputs[0], &inputs[1]);
    match (name, variant) {
        ("attention", _) => candle_ops::window_attention_with(
            x,
            second,
            &inputs[2],
            WINDOW,
            candle_ops::WindowAttentionOptions::new().cap(CAP),
        ),
        (_, "ours") => candle_ops::plain_rms_norm(x, second),
        // The fused one has no gradient.
        _ if x.track_op() => candle_nn::ops::rms_norm_slow(x, second, EPS),
        _ => candle_nn::ops::rms_norm(x, second, EPS),
    }
}

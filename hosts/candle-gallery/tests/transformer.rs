//! A small transformer, trained once through our ops and once through candle's own.

use candle_core::{D, DType, Device, Result, Tensor, Var};
use candle_gallery::candle_ops::{WindowAttentionOptions, window_attention_with};
use candle_nn::{Optimizer, SGD};
use opforge_candle::ops;

const SIZES: [usize; 5] = [2, 12, 4, 8, 11];
const WINDOW: usize = 5;
const CAP: f64 = 3.0;

type Ternary = fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>;

struct Ops {
    norm: fn(&Tensor, &Tensor) -> Result<Tensor>,
    rope: Ternary,
    /// One for each block.
    attention: [Ternary; 2],
    loss: fn(&Tensor, &Tensor) -> Result<Tensor>,
}

const OURS: Ops = Ops {
    norm: |x, weight| ops::rms_norm_with(x, weight.dims(), ops::RmsNormOptions::new().weight(weight).eps(1e-5)),
    rope: ops::rotary_embedding,
    attention: [
        |q, k, v| {
            ops::scaled_dot_product_attention_with(
                q,
                k,
                v,
                ops::ScaledDotProductAttentionOptions::new().is_causal(true),
            )
        },
        |q, k, v| window_attention_with(q, k, v, WINDOW, WindowAttentionOptions::new().cap(CAP)),
    ],
    loss: ops::cross_entropy,
};

const COMPOSED: Ops = Ops {
    norm: |x, weight| x.broadcast_div(&(x.sqr()?.mean_keepdim(D::Minus1)? + 1e-5)?.sqrt()?)?.broadcast_mul(weight),
    rope: candle_nn::rotary_emb::rope_slow,
    attention: [
        |q, k, v| attend(&scores(q, k)?, v, usize::MAX),
        |q, k, v| attend(&((scores(q, k)? / CAP)?.tanh()? * CAP)?, v, WINDOW),
    ],
    loss: candle_nn::loss::cross_entropy,
};

fn scores(q: &Tensor, k: &Tensor) -> Result<Tensor> {
    q.contiguous()?.matmul(&k.t()?.contiguous()?)? / (q.dim(D::Minus1)? as f64).sqrt()
}

fn attend(scores: &Tensor, v: &Tensor, window: usize) -> Result<Tensor> {
    let len = scores.dim(D::Minus1)?;
    let bias =
        (0..len).flat_map(|i| (0..len).map(move |j| if j <= i && i - j < window { 0.0 } else { f64::NEG_INFINITY }));
    let biased = scores.broadcast_add(&Tensor::from_iter(bias, &Device::Cpu)?.reshape((len, len))?)?;
    candle_nn::ops::softmax(&biased, D::Minus1)?.matmul(&v.contiguous()?)
}

fn weights() -> Result<Vec<Var>> {
    let [_, _, heads, head, vocabulary] = SIZES;
    let (width, mut shapes) = (heads * head, vec![vec![vocabulary, heads * head]]);
    shapes.extend([vec![width], vec![width, 3 * width], vec![width, width]].into_iter().cycle().take(6));
    opforge::random::seed(0);
    let draw = |shape: Vec<usize>| Var::from_tensor(&(ops::randn(&shape[..], DType::F64)? * 0.3)?);
    shapes.into_iter().map(draw).collect()
}

fn loss(with: &Ops, weights: &[Var]) -> Result<Tensor> {
    let [batch, len, heads, head, vocabulary] = SIZES;
    let tokens =
        |shift| Tensor::from_iter((0..batch * len).map(|at| ((at + shift) * 3 % vocabulary) as u32), &Device::Cpu);
    let angles = Tensor::from_iter((0..len * head / 2).map(|at| at as f64 * 0.37), &Device::Cpu)?.reshape((len, ()))?;
    let mut x = weights[0].embedding(&tokens(0)?)?;
    for (block, attention) in weights[1..].chunks(3).zip(with.attention) {
        let all = (with.norm)(&x, &(block[0].as_tensor() + 1.0)?)?.matmul(&block[1])?;
        let parts = all.reshape((batch, len, 3 * heads, head))?.transpose(1, 2)?.chunk(3, 1)?;
        let turned = |part: &Tensor| (with.rope)(part, &angles.cos()?, &angles.sin()?);
        let mixed = attention(&turned(&parts[0])?, &turned(&parts[1])?, &parts[2])?;
        x = (x + mixed.transpose(1, 2)?.reshape((batch * len, ()))?.matmul(&block[2])?)?;
    }
    (with.loss)(&x.matmul(&weights[0].t()?)?, &tokens(1)?)
}

#[test]
fn it_trains_with_the_gradients_of_candles_composed_ops() -> Result<()> {
    let (weights, mut losses) = (weights()?, Vec::new());
    let mut optimizer = SGD::new(weights.clone(), 0.1)?;
    for _ in 0..20 {
        let (ours, composed) = (loss(&OURS, &weights)?, loss(&COMPOSED, &weights)?);
        assert!((ours.to_scalar::<f64>()? - composed.to_scalar::<f64>()?).abs() < 1e-12);
        let (found, expected) = (ours.backward()?, composed.backward()?);
        for weight in &weights {
            let (found, expected) = (found.get(weight).unwrap(), expected.get(weight).unwrap());
            assert!(expected.abs()?.max_all()?.to_scalar::<f64>()? > 1e-4);
            assert!((found - expected)?.abs()?.max_all()?.to_scalar::<f64>()? < 1e-12);
        }
        // The graph is still alive, and must not keep the weights locked.
        optimizer.step(&found)?;
        losses.push(ours.to_scalar::<f64>()?);
    }
    assert!(losses[19] < losses[0] / 10.0, "{losses:?}");
    Ok(())
}

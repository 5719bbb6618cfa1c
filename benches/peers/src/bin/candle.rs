//! candle's side. Its fused softmax and norms have no gradients, so these are the forms that train.

#[path = "../../../worker/protocol.rs"]
mod protocol;

use candle_core::{D, DType, Device, Module, Result, Tensor, Var};
use candle_nn::{AdamW, Linear, Optimizer, ParamsAdamW, loss, ops};
use protocol::{Case, sizes};

fn main() -> protocol::Result<()> {
    protocol::serve(
        |name, given, _| match name {
            "gpt" => training(sizes(given)?),
            "chain" => chain(sizes(given)?),
            _ => on_rows(name.to_owned(), sizes(given)?),
        },
        |result| Ok(format!("\"check\": {}", result.to_dtype(DType::F64)?.abs()?.mean_all()?.to_scalar::<f64>()?)),
    )
}

fn noise(shape: &[usize], salt: u32, amplitude: f32, center: f32) -> Result<Var> {
    Var::from_vec(protocol::noise(shape, salt, amplitude, center), shape, &Device::Cpu)
}

fn classes(count: usize, salt: u32, limit: usize) -> Result<Tensor> {
    Tensor::new(protocol::classes(count, salt, limit), &Device::Cpu)
}

fn on_rows(name: String, [rows, cols]: [usize; 2]) -> protocol::Result<Case<Tensor>> {
    let (x, up) = (noise(&[rows, cols], 1, 3.0, 0.0)?, noise(&[rows, cols], 2, 2.0, 0.0)?);
    let (weight, bias) = (noise(&[cols], 3, 0.5, 1.0)?, noise(&[cols], 4, 0.1, 0.0)?);
    let (upstream, target) = (noise(&[rows, cols], 5, 1.0, 0.0)?.as_detached_tensor(), classes(rows, 6, cols)?);
    Ok(Box::new(move |_| {
        let out = match name.as_str() {
            "swiglu" => x.silu()?.mul(&up),
            "gelu" => x.gelu(),
            "mish" => ops::mish(&x),
            "snake" => x.add(&x.broadcast_mul(&weight)?.sin()?.sqr()?.broadcast_div(&weight)?),
            "rms_norm" => ops::rms_norm_slow(&x, &weight, 1e-6),
            "layer_norm" => ops::layer_norm_slow(&x, &weight, &bias, 1e-5),
            "softmax" => ops::softmax(&x, 1),
            "cross_entropy" => loss::cross_entropy(&x, &target),
            _ => return Err(format!("there is no case `{name}`").into()),
        }?;
        // Backward takes no seed but ones.
        let seeded = if out.rank() == 0 { out } else { out.mul(&upstream)? };
        Ok(seeded.backward()?.remove(&x).ok_or("x has no gradient")?)
    }))
}

fn chain([length]: [usize; 1]) -> protocol::Result<Case<Tensor>> {
    let x = noise(&[16], 1, 1.0, 0.0)?;
    Ok(Box::new(move |_| {
        let loss = (0..length / 2).try_fold(x.as_tensor().clone(), |h, _| h.sin()? * 1.001)?.sum_all()?;
        loss.backward()?;
        // The other contenders free their graphs within the time too.
        Ok(loss.detach())
    }))
}

struct Affine([Var; 2]);

impl Affine {
    fn new(weight: Var) -> Result<Self> {
        let bias = noise(&weight.dims()[..1], 2, 0.02, 0.0)?;
        Ok(Self([weight, bias]))
    }

    fn linear(&self, x: &Tensor) -> Result<Tensor> {
        Linear::new(self.0[0].as_tensor().clone(), Some(self.0[1].as_tensor().clone())).forward(x)
    }

    fn norm(&self, x: &Tensor) -> Result<Tensor> {
        ops::layer_norm_slow(x, &self.0[0], &self.0[1], 1e-5)
    }
}

fn block(x: Tensor, [norm, qkv, project, second_norm, widen, narrow]: &[Affine; 6], mask: &Tensor) -> Result<Tensor> {
    let (batch, seq, width) = x.dims3()?;
    let heads = qkv.linear(&norm.norm(&x)?)?.reshape((batch, seq, (), 64))?.transpose(1, 2)?.chunk(3, 1)?;
    let scores = (heads[0].contiguous()?.matmul(&heads[1].contiguous()?.t()?)? * 0.125)?;
    let mixed = ops::softmax(&scores.broadcast_add(mask)?, D::Minus1)?.matmul(&heads[2].contiguous()?)?;
    let x = (project.linear(&mixed.transpose(1, 2)?.reshape((batch, seq, width))?)? + x)?;
    narrow.linear(&widen.linear(&second_norm.norm(&x)?)?.gelu()?)? + x
}

fn training([batch, seq, width, layers, vocab]: [usize; 5]) -> protocol::Result<Case<Tensor>> {
    let norm = || Affine::new(noise(&[width], 3, 0.1, 1.0)?);
    let linear = |outputs, inputs| Affine::new(noise(&[outputs * width, inputs * width], 4, 0.02, 0.0)?);
    let blocks =
        (0..layers).map(|_| Ok([norm()?, linear(3, 1)?, linear(1, 1)?, norm()?, linear(4, 1)?, linear(1, 4)?]));
    let (blocks, last) = (blocks.collect::<Result<Vec<_>>>()?, norm()?);
    let (tokens, positions) = (noise(&[vocab, width], 5, 0.02, 0.0)?, noise(&[1024, width], 6, 0.02, 0.0)?);
    let (ids, targets) = (classes(batch * seq, 7, vocab)?, classes(batch * seq, 8, vocab)?);
    let mask = Tensor::tril2(seq, DType::F32, &Device::Cpu)?.log()?;

    let vars = blocks.iter().flatten().chain([&last]).flat_map(|affine| &affine.0).chain([&tokens, &positions]);
    let mut optimizer = AdamW::new(vars.cloned().collect(), ParamsAdamW { lr: 1e-4, ..ParamsAdamW::default() })?;
    Ok(Box::new(move |_| {
        let x = tokens.embedding(&ids)?.reshape((batch, seq, width))?.broadcast_add(&positions.narrow(0, 0, seq)?)?;
        let x = last.norm(&blocks.iter().try_fold(x, |x, layers| block(x, layers, &mask))?)?;
        let loss = loss::cross_entropy(&x.flatten_to(1)?.matmul(&tokens.t()?)?, &targets)?;
        optimizer.backward_step(&loss)?;
        Ok(loss.detach())
    }))
}

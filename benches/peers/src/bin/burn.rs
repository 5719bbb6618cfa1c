//! burn's side, on its Flex backend.

#[path = "../../../worker/protocol.rs"]
mod protocol;

use burn::module::{Module, Param};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::optim::{AdamWConfig, GradientsParams};
use burn::tensor::ops::AttentionModuleOptions;
use burn::tensor::{Device, Int, Tensor, TensorData, activation, module};
use protocol::{Case, Result, sizes};

fn main() -> Result<()> {
    protocol::serve(
        |name, given, _| match name {
            "gpt" => Ok(training(sizes(given)?)),
            "chain" => Ok(chain(sizes(given)?)),
            _ => Ok(on_rows(name.to_owned(), sizes(given)?)),
        },
        |result| {
            let values = result.into_data();
            let sum: f64 = values.iter::<f32>().map(|value| f64::from(value.abs())).sum();
            Ok(format!("\"check\": {}", sum / values.num_elements() as f64))
        },
    )
}

fn device() -> Device {
    Device::flex().autodiff()
}

fn noise<const D: usize>(shape: [usize; D], salt: u32, amplitude: f32, center: f32) -> Tensor<D> {
    Tensor::from_data(TensorData::new(protocol::noise(&shape, salt, amplitude, center), shape), &device())
}

fn classes(count: usize, salt: u32, limit: usize) -> Tensor<1, Int> {
    Tensor::from_data(TensorData::new(protocol::classes(count, salt, limit), [count]), &device())
}

fn on_rows(name: String, [rows, cols]: [usize; 2]) -> Case<Tensor<2>> {
    let [x, up] = [(1, 3.0), (2, 2.0)].map(|(salt, amplitude)| noise([rows, cols], salt, amplitude, 0.0));
    let (weight, bias) = (noise([cols], 3, 0.5, 1.0), noise([cols], 4, 0.1, 0.0));
    let (upstream, target) = (noise([rows, cols], 5, 1.0, 0.0), classes(rows, 6, cols));
    Box::new(move |_| {
        let [leaf, up] = [&x, &up].map(|tensor| tensor.clone().require_grad());
        let [weight, bias] = [&weight, &bias].map(|tensor| tensor.clone().require_grad());
        let (x, row) = (leaf.clone(), weight.clone().unsqueeze::<2>());
        let out = match name.as_str() {
            "swiglu" => activation::silu(x) * up,
            "gelu" => activation::gelu_approximate(x),
            "mish" => activation::mish(x),
            "snake" => x.clone() + (x * row.clone()).sin().square() / row,
            "rms_norm" => x.clone() / (x.square().mean_dim(1) + 1e-6).sqrt() * row,
            "layer_norm" => module::layer_norm(x, weight, Some(bias), 1e-5),
            "softmax" => activation::softmax(x, 1),
            "cross_entropy" => CrossEntropyLossConfig::new().init(&device()).forward(x, target.clone()).unsqueeze(),
            _ => return Err(format!("there is no case `{name}`").into()),
        };
        // Backward takes no seed but ones.
        let seeded = if out.dims() == [1, 1] { out } else { out * upstream.clone() };
        Ok(leaf.grad(&seeded.backward()).ok_or("x has no gradient")?)
    })
}

fn chain([length]: [usize; 1]) -> Case<Tensor<2>> {
    let x = noise([16], 1, 1.0, 0.0);
    Box::new(move |_| {
        let loss = (0..length / 2).fold(x.clone().require_grad(), |h, _| h.sin() * 1.001).sum();
        loss.backward();
        Ok(loss.unsqueeze())
    })
}

#[derive(Module, Debug)]
struct Block {
    norms: Vec<Param<Tensor<1>>>,
    weights: Vec<Param<Tensor<2>>>,
    biases: Vec<Param<Tensor<1>>>,
}

fn norm_params(width: usize) -> Vec<Param<Tensor<1>>> {
    [noise([width], 3, 0.1, 1.0), noise([width], 2, 0.02, 0.0)].map(Param::from_tensor).into()
}

fn norm(x: Tensor<3>, params: &[Param<Tensor<1>>]) -> Tensor<3> {
    module::layer_norm(x, params[0].val(), Some(params[1].val()), 1e-5)
}

impl Block {
    fn new(width: usize) -> Self {
        let shapes = [[3, 1], [1, 1], [4, 1], [1, 4]].map(|sides| sides.map(|side| side * width));
        // burn keeps a weight as [inputs, outputs].
        let weight = |shape| Tensor::from_data(noise::<2>(shape, 4, 0.02, 0.0).transpose().into_data(), &device());
        Self {
            norms: (0..2).flat_map(|_| norm_params(width)).collect(),
            weights: shapes.map(|shape| Param::from_tensor(weight(shape))).into(),
            biases: shapes.map(|[outputs, _]| Param::from_tensor(noise([outputs], 2, 0.02, 0.0))).into(),
        }
    }

    fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let linear = |x: Tensor<3>, at: usize| module::linear(x, self.weights[at].val(), Some(self.biases[at].val()));
        let [batch, seq, width] = x.dims();
        let heads = linear(norm(x.clone(), &self.norms), 0).reshape([batch, seq, 3 * width / 64, 64]).swap_dims(1, 2);
        let [query, key, value] = [0, 1, 2].map(|part| heads.clone().narrow(1, part * width / 64, width / 64));
        let causal = AttentionModuleOptions { is_causal: true, ..Default::default() };
        let mixed = module::attention(query, key, value, None, None, causal);
        let x = linear(mixed.swap_dims(1, 2).reshape([batch, seq, width]), 1) + x;
        linear(activation::gelu_approximate(linear(norm(x.clone(), &self.norms[2..]), 2)), 3) + x
    }
}

#[derive(Module, Debug)]
struct Gpt {
    tokens: Param<Tensor<2>>,
    positions: Param<Tensor<2>>,
    blocks: Vec<Block>,
    norm: Vec<Param<Tensor<1>>>,
}

fn training([batch, seq, width, layers, vocab]: [usize; 5]) -> Case<Tensor<2>> {
    let mut model = Some(Gpt {
        tokens: Param::from_tensor(noise([vocab, width], 5, 0.02, 0.0)),
        positions: Param::from_tensor(noise([1024, width], 6, 0.02, 0.0)),
        blocks: (0..layers).map(|_| Block::new(width)).collect(),
        norm: norm_params(width),
    });
    let (ids, targets) = (classes(batch * seq, 7, vocab).reshape([batch, seq]), classes(batch * seq, 8, vocab));
    let mut optimizer = AdamWConfig::new().with_epsilon(1e-8).with_weight_decay(0.01).init();
    Box::new(move |_| {
        let gpt = model.take().ok_or("an earlier step failed")?;
        let x = module::embedding(gpt.tokens.val(), ids.clone()) + gpt.positions.val().narrow(0, 0, seq).unsqueeze();
        let x = norm(gpt.blocks.iter().fold(x, |x, block| block.forward(x)), &gpt.norm);
        let logits = x.reshape([batch * seq, width]).matmul(gpt.tokens.val().transpose());
        let loss = CrossEntropyLossConfig::new().init(&device()).forward(logits, targets.clone());
        let gradients = GradientsParams::from_grads(loss.backward(), &gpt);
        model = Some(optimizer.step(1e-4, gpt, gradients));
        Ok(loss.unsqueeze())
    })
}

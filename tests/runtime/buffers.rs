//! Buffers, and the layers of image models.

use opforge::nn::{BatchNorm, Conv1d, Conv2d, ConvTranspose2d, Embedding, GroupNorm, Init, Module};
use opforge::optim::{Optimizer, Sgd};
use opforge::recompute::{Budget, Selective};
use opforge::store::{self, Checkpoint, Weights};
use opforge::{DType, Result, Tensor, recompute};

use crate::support::{assert_close, assert_says, values};

/// Runs a forward pass, and backward from its loss.
type Passes = fn(&dyn Fn() -> Result<Tensor>) -> Result<()>;

#[derive(Module)]
struct Net {
    conv: Conv2d,
    norm: BatchNorm,
    up: ConvTranspose2d,
}

impl Net {
    fn new(init: &Init) -> Result<Self> {
        let init = init.clone().dtype(DType::F64);
        Ok(Self {
            conv: Conv2d::new(&init.at("conv"), 2, 4, [3, 3])?.stride(2).padding(1),
            norm: BatchNorm::new(&init.at("norm"), 4)?,
            up: ConvTranspose2d::grouped(&init.at("up"), 4, 2, [3, 3], 2)?.stride(2).padding(1).output_padding(1),
        })
    }

    fn loss(&self, x: &Tensor) -> Result<Tensor> {
        self.up.forward(self.norm.forward(self.conv.forward(x)?)?.tanh()?.sin()?)?.mse_loss(x)
    }

    fn state(&self) -> Vec<Vec<f64>> {
        self.params_and_buffers().iter().map(|(_, it)| values(&it.tensor().cast(DType::F64).unwrap())).collect()
    }

    fn step(&self, optimizer: &mut Optimizer, passes: Passes) -> Result<()> {
        let x = Tensor::linspace(-3.0, 40.0, 4 * 2 * 64, DType::F64)?.sin()?.reshape([4, 2, 8, 8])?;
        passes(&|| self.loss(&x))?;
        optimizer.step()?;
        optimizer.zero_grad();
        Ok(())
    }
}

#[test]
fn a_buffer_is_never_listed_trained_or_thawed() -> Result<()> {
    let norm = BatchNorm::new(&Init::new(0).dtype(DType::BF16), 3)?;
    assert!(norm.params().names().eq(["weight", "bias"]));
    assert!(norm.buffers().names().eq(["running_mean", "running_var", "num_batches_tracked"]));
    assert_eq!((norm.params().numel(), norm.running_var().dtype()), (6, DType::F32));
    norm.params_and_buffers().set_trainable(true)?;
    assert!(!norm.running_mean().is_trainable());
    assert_says(norm.running_mean().set_trainable(true), &["buffer cannot be trained"]);
    Ok(())
}

#[test]
fn batch_norm_tracks_in_training_and_uses_that_in_evaluation() -> Result<()> {
    let norm = BatchNorm::new(&Init::new(0).dtype(DType::F64), 1)?.eps(0.0).momentum(0.25);
    let x = Tensor::from_slice(&[2.0, 6.0], [2, 1])?;
    assert_eq!(values(&norm.forward(&x)?), [-1.0, 1.0]);
    let state =
        || norm.buffers().iter().map(|(_, it)| it.tensor().cast(DType::F64)?.item()).collect::<Result<Vec<f64>>>();
    assert_eq!(state()?, [1.0, 2.75, 1.0]);

    assert_eq!(norm.forward(x.narrow(0, 0, 0)?)?.shape(), [0, 1]);
    assert_says(norm.forward(x.narrow(0, 0, 1)?), &["more than one value", "[1, 1]"]);
    assert_says(norm.forward(Tensor::ones([2, 3], DType::F64)?), &["weight", "[2, 3]"]);
    norm.set_training(false);
    assert_close(&values(&norm.forward(&x)?), &[1.0 / 2.75_f64.sqrt(), 5.0 / 2.75_f64.sqrt()], 1e-14);
    assert_eq!(state()?, [1.0, 2.75, 1.0]);
    Ok(())
}

#[test]
fn recompute_changes_neither_statistics_nor_weights() -> Result<()> {
    let train = |passes: Passes| {
        let net = Net::new(&Init::new(0))?;
        let mut optimizer = Optimizer::new(&net, Sgd::new(0.1))?;
        (0..3).try_for_each(|_| net.step(&mut optimizer, passes)).map(|()| net.state())
    };
    let plain = train(|loss| loss()?.backward())?;
    assert_eq!(plain[6], [3.0]);
    assert_eq!(train(|loss| recompute(loss)?.backward())?, plain);
    assert_eq!(train(|loss| Selective::new().scope(loss)?.backward())?, plain);
    assert_eq!(train(|loss| "1MiB".parse::<Budget>()?.scope(|| loss()?.backward()))?, plain);
    Ok(())
}

#[test]
fn threads_that_share_a_layer_lose_no_update() -> Result<()> {
    let (norm, x) = (BatchNorm::new(&Init::new(0), 2)?, Tensor::randn([4, 2], DType::F32)?);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..50).for_each(|_| drop(norm.forward(&x).unwrap())));
        }
    });
    assert_eq!(norm.buffers().get("num_batches_tracked").unwrap().tensor().item::<i64>()?, 200);
    Ok(())
}

#[test]
fn buffers_travel_in_weights_and_checkpoints() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [weights, checkpoint] = ["weights", "checkpoint"].map(|name| folder.path().join(name));
    let [net, loaded, resumed] = [0, 1, 2].map(|seed| Net::new(&Init::new(seed)).unwrap());
    let mut optimizer = Optimizer::new(&net, Sgd::new(0.1))?;
    net.step(&mut optimizer, |loss| loss()?.backward())?;
    store::save(&weights, &net)?;
    Checkpoint::new(1).save(&checkpoint, &net, &optimizer)?;

    Weights::open(&weights)?.load_into(&loaded)?;
    Checkpoint::load(&checkpoint, &resumed, &mut Optimizer::new(&resumed, Sgd::new(0.1))?)?;
    for other in [loaded, resumed, Net::new(&Weights::open(&weights)?.into())?] {
        assert_eq!(other.state(), net.state());
    }
    Ok(())
}

#[test]
fn a_padding_row_starts_as_zeros_unless_it_was_stored_and_gets_no_gradient() -> Result<()> {
    let table = Embedding::new(&Init::new(0), 3, 1)?.padding_idx(-1)?;
    let rows = table.forward(Tensor::vector(&[2_i64, 0, 2])?)?;
    rows.sum()?.backward()?;
    assert_eq!(values(&rows).iter().map(|&value| value == 0.0).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!(values(&table.weight().grad()?.unwrap()), [1.0, 0.0, 0.0]);

    let stored = Embedding::new(&Init::from_fn(|_| Tensor::ones([3, 1], DType::F32)), 3, 1)?.padding_idx(1)?;
    assert_eq!(values(&stored.weight().tensor()), [1.0; 3]);
    assert_says(stored.padding_idx(3), &["padding_idx 3", "3 rows"]);
    Ok(())
}

#[test]
fn group_norm_and_conv1d_apply_their_ops() -> Result<()> {
    let (init, x) = (Init::new(0), Tensor::randn([2, 4, 9], DType::F32)?);
    assert_eq!(values(&GroupNorm::new(&init, 2, 4)?.forward(&x)?), values(&x.group_norm(2)?));
    assert_says(GroupNorm::new(&init, 3, 4), &["4 channels", "3 groups"]);
    let conv = Conv1d::new(&init, 4, 6, 3)?;
    assert_eq!(values(&conv.forward(&x)?), values(&x.conv1d(conv.weight())?));
    assert_eq!(Conv1d::new(&init, 2, 6, 3)?.groups(2).stride(2).padding(1).forward(&x)?.shape(), [2, 6, 5]);
    Ok(())
}

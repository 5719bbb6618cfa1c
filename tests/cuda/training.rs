//! Optimizers, budgets and checkpoints on a GPU.

use opforge::DType::{BF16, F32};
use opforge::memory::Ledger;
use opforge::nn::{Embedding, Init, Linear, Module};
use opforge::optim::{AdamW, Optimizer, Rule, Sgd, clip_grad_norm};
use opforge::random::Stream;
use opforge::recompute::Budget;
use opforge::store::Checkpoint;
use opforge::{Device, ErrorKind, Result, Tensor, ops};

use crate::harness::{GPU, assert_close, folder, numbers, on_gpu, on_stand_in, random, waits};

opforge::define_ops!(
    "
- op: normed_momentum
  args: (Tensor param, Tensor grad, Tensor velocity, float lr)
  output: Tensor(out), Tensor(new_velocity)
  updates: {param: out, velocity: new_velocity}
  initial: {velocity: grad}
  invoke: (param - lr * velocity / sqrt(sum(square(velocity))), 0.9 * velocity + grad)
"
);

fn loss(model: &Linear) -> Result<Tensor> {
    let weight = model.weight().tensor();
    let x = Stream::new(5).scope(|| weight.device().scope(|| Tensor::randn([9, 20], F32)))?;
    model.forward(x.cast(weight.dtype())?)?.square()?.sum()
}

fn train(model: &Linear, optimizer: &mut Optimizer, steps: usize) -> Result<Tensor> {
    for _ in 0..steps {
        loss(model)?.backward()?;
        assert!(clip_grad_norm(model, 0.5)? > 0.5);
        optimizer.step()?;
        optimizer.zero_grad();
    }
    Ok(model.weight().tensor())
}

#[test]
fn optimizers_match_the_cpu() {
    on_gpu(|| {
        let (adam, heavy) = (AdamW::new(0.01), Sgd::new(0.1).momentum(0.9).weight_decay(0.1));
        let rules: [(Rule, _); 7] = [
            (adam.into(), F32),
            (adam.into(), BF16),
            (Sgd::new(0.1).into(), F32),
            (heavy.into(), F32),
            (normed_momentum_rule(0.1), F32),
            (normed_momentum_rule(0.1), BF16),
            (heavy.nesterov(true).into(), F32),
        ];
        for (rule, dtype) in rules {
            let trained = |device: Device| {
                let model = device.scope(|| Linear::new(&Init::new(0).dtype(dtype), 20, 30))?;
                train(&model, &mut Optimizer::new(&model, rule.clone())?, 3)
            };
            assert_eq!(trained(GPU)?.device(), GPU);
            assert_close(&trained(GPU)?, &trained(Device::Cpu)?);
        }
        Ok(())
    });
}

#[test]
fn a_step_waits_only_to_read() {
    let body = || {
        let model = GPU.scope(|| Linear::new(&Init::new(0), 20, 30))?;
        let mut optimizer = Optimizer::new(&model, AdamW::new(0.01))?;
        loss(&model)?.backward()?;
        assert_eq!(waits(), 0);
        clip_grad_norm(&model, 0.5)?;
        assert_eq!(waits(), 1, "the norm");
        optimizer.step()?;
        assert_eq!(waits(), 2, "the fault flag");
        Ok(())
    };
    on_stand_in(|_, _| {}, body);
}

#[test]
fn a_bad_index_stops_the_step() {
    on_gpu(|| {
        let model = GPU.scope(|| Embedding::new(&Init::new(0), 5, 4))?;
        let (mut optimizer, before) = (Optimizer::new(&model, Sgd::new(0.1))?, numbers(&model.weight().tensor()));
        model.forward(Tensor::from_slice(&[1_i64, 5], [2])?.to_device(GPU)?)?.sum()?.backward()?;
        let error = optimizer.step().unwrap_err();
        assert!(error.kind() == ErrorKind::Index && error.to_string().contains("embedding on cuda:0"), "{error}");
        assert_eq!(numbers(&model.weight().tensor()), before);
        Ok(())
    });
}

#[test]
fn a_checkpoint_resumes_on_either_device() {
    on_gpu(|| {
        let fresh = |device: Device| -> Result<_> {
            let model = device.scope(|| Linear::new(&Init::new(0), 20, 30))?;
            Ok((Optimizer::new(&model, AdamW::new(0.01))?, model))
        };
        let ((mut optimizer, model), path) = (fresh(GPU)?, folder().join("checkpoint"));
        train(&model, &mut optimizer, 2)?;
        Checkpoint::new(2).save(&path, &model, &optimizer)?;
        let expected = train(&model, &mut optimizer, 1)?;
        for device in [GPU, Device::Cpu] {
            let (mut optimizer, model) = fresh(device)?;
            Checkpoint::load(&path, &model, &mut optimizer)?;
            assert!(model.params().iter().all(|(_, param)| param.device() == device));
            assert_close(&train(&model, &mut optimizer, 1)?, &expected);
        }
        Ok(())
    });
}

#[test]
fn a_budget_holds_on_the_device() {
    on_gpu(|| {
        let (start, ledger) = (random(&[256], F32).to_device(GPU)?, Ledger::new());
        let step = || {
            let x = start.clone().requiring_grad()?;
            ops::sum((0..30).try_fold(x.clone(), |h, _| h.sin())?)?.backward()?;
            x.grad()
        };
        let gradient = ledger.scope(|| Budget::new(8 << 10).scope(step))?.unwrap();
        assert!((4 << 10..=8 << 10).contains(&ledger.peak_activation_bytes()));
        assert_eq!(numbers(&gradient), numbers(&step()?.unwrap()));
        Ok(())
    });
}

//! Moving, counting and recomputing tensors on a GPU.

use opforge::DType::F32;
use opforge::memory::{Ledger, release_cached_memory, retained_bytes};
use opforge::random::Stream;
use opforge::{Device, Result, Tensor, recompute};

use crate::harness::{GPU, compare, numbers, on_gpu, on_stand_in, random};

#[test]
fn a_gradient_crosses_back() {
    on_gpu(|| {
        let x = Tensor::from_slice(&[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?.requiring_grad()?;
        let moved = x.transpose(0, 1)?.to_device(GPU)?;
        assert_eq!(format!("{moved:?} {}", moved.select(0, 1)?), "Tensor(f32[2, 2] on cuda:0) [2.0, 4.0]");
        (&moved * &moved)?.sum()?.backward()?;
        let gradient = x.grad()?.unwrap();
        assert_eq!((gradient.device(), gradient.to_vec::<f32>()?), (Device::Cpu, vec![2.0, 4.0, 6.0, 8.0]));
        Ok(())
    });
}

#[test]
fn an_upload_needs_nothing_of_its_source_afterwards() {
    on_gpu(|| {
        // The last is too large to be staged.
        for len in [3, 1 << 21, 5 << 20] {
            let mut source = Tensor::ones([len], F32)?;
            let uploaded = source.to_device(GPU)?;
            // Given up, its buffer is written over.
            source = (source * 2)?;
            assert_eq!([numbers(&uploaded)[len - 1], numbers(&source)[len - 1]], [1.0, 2.0]);
        }
        Ok(())
    });
}

#[test]
fn threads_share_two_gpus() {
    let body = || {
        let x = random(&[50], F32).to_device(GPU)?;
        let there = || (x.to_device(Device::Cuda(1))? * (&x * 2)?.to_device(Device::Cuda(1))?)?.to_device(GPU);
        let results = std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(there)).map(|it| it.join().unwrap()));
        for result in results {
            assert_eq!(numbers(&result?), numbers(&(&x * (&x * 2)?)?));
        }
        Ok(())
    };
    on_stand_in(|_, _| {}, body);
}

#[test]
fn bytes_are_counted_by_device_and_really_freed() {
    let body = || {
        let ledger = Ledger::new();
        for _ in 0..3 {
            let tensors = ledger
                .scope(|| Result::<_>::Ok([random(&[10], F32), GPU.scope(|| Tensor::ones([2000], F32))?.exp()?]))?;
            assert_eq!(
                [ledger.bytes_on(Device::Cpu), ledger.bytes_on(GPU), ledger.activation_bytes()],
                [40, 8000, 8040]
            );
            drop(tensors);
            assert_eq!(ledger.bytes_on(GPU), 0);
            release_cached_memory();
        }
        Ok(())
    };
    on_stand_in(|command, _| _ = command.env("STAND_IN_MEMORY", "20000"), body);
}

fn block(x: &Tensor) -> Result<Tensor> {
    (0..4).try_fold(x.clone(), |h, _| (h.sin()?.dropout(0.25)? + h.ones_like()?)?.sin())
}

#[test]
fn recompute_gives_the_same_bits_from_less_memory() {
    on_gpu(|| {
        compare([&random(&[8, 16], F32)], |[x]| recompute(|| block(&x)));
        let start = random(&[8, 16], F32).to_device(GPU)?;
        let run = |again: bool| -> Result<_> {
            let x = start.clone().requiring_grad()?;
            let out = Stream::new(2).scope(|| if again { recompute(|| block(&x)) } else { block(&x) })?;
            let kept = retained_bytes([&out]);
            out.sum()?.backward()?;
            Ok((kept, numbers(&x.grad()?.unwrap())))
        };
        let (plain, again) = (run(false)?, run(true)?);
        assert_eq!([plain.0, again.0], [8 * 512, 512]);
        assert_eq!(plain.1, again.1);
        Ok(())
    });
}

//! What goes wrong with devices is an error, and the device stays usable.

use std::fs;

use opforge::DType::F32;
use opforge::{Device, ErrorKind, Tensor, synchronize};

use crate::harness::{self, GPU, assert_fails, folder, on_gpu, random};

#[test]
fn devices_do_not_mix() {
    on_gpu(|| {
        let (host, gpu) = (random(&[3], F32), random(&[3], F32).to_device(GPU)?);
        assert_fails(&gpu + &host, ErrorKind::Device, "add: x is on cuda:0 but y is on cpu");
        assert_fails(gpu.values::<f32>().map(drop), ErrorKind::Device, "use to_device");
        assert_fails(host.to_device(Device::Cuda(200)), ErrorKind::Device, "there is no cuda:200");
        assert_eq!(GPU.scope(|| host.zeros_like())?.device(), Device::Cpu);
        assert_eq!(gpu.zeros_like()?.device(), GPU);
        Ok(())
    });
}

#[test]
fn a_bad_index_is_reported_once_at_the_next_read() {
    on_gpu(|| {
        let table = random(&[5, 4], F32).to_device(GPU)?;
        let index = |values: &[i64]| GPU.scope(|| Tensor::from_slice(values, [values.len()]));
        let rows = index(&[1, 1 << 40])?.embedding(&table)?;
        let message = "embedding on cuda:0 failed: index 1099511627776 is out of range for a dimension of size 5";
        assert_fails(rows.to_vec::<f32>(), ErrorKind::Index, message);
        synchronize(GPU)?;

        table.index_add(0, index(&[-1])?, table.narrow(0, 0, 1)?)?;
        assert_fails(table.to_vec::<f32>(), ErrorKind::Index, "index_add on cuda:0 failed: index -1 ");
        table.nll_loss(index(&[0, 1, 4, 2, 3])?)?;
        assert_fails(
            synchronize(GPU),
            ErrorKind::Index,
            "nll_loss on cuda:0 failed: index 4 is out of range for a dimension of size 4",
        );
        index(&[3])?.remainder(index(&[0])?)?;
        assert_fails(synchronize(GPU), ErrorKind::Argument, "remainder on cuda:0 failed: integer division by zero");
        Ok(())
    });
}

#[test]
fn running_out_of_memory_is_an_error() {
    on_gpu(|| {
        assert_fails(GPU.scope(|| Tensor::zeros([1_i64 << 40], F32)), ErrorKind::Memory, "out of memory on cuda:0");
        assert_eq!(GPU.scope(|| Tensor::ones([2], F32))?.to_vec::<f32>()?, [1.0, 1.0]);
        Ok(())
    });
}

#[test]
fn the_disk_cache_is_used_and_survives_damage() {
    on_gpu(|| {
        if std::env::var_os("ONLY_COMPUTE").is_some() {
            assert_eq!(GPU.scope(|| Tensor::ones((), F32))?.item::<f32>()?, 1.0);
            return Ok(());
        }
        let run = || harness::assert_passes(harness::this_test().env("ONLY_COMPUTE", "1"));
        run();
        let entry = fs::read_dir(folder().join("cache"))?.next().unwrap()?.path();
        let (whole, written) = (fs::read(&entry)?, fs::metadata(&entry)?.modified()?);
        run();
        assert_eq!(fs::metadata(&entry)?.modified()?, written);
        fs::write(&entry, &whole[..whole.len() / 2])?;
        run();
        assert_eq!(fs::read(&entry)?.len(), whole.len());
        Ok(())
    });
}

//! Generated kernels against the CPU, at sizes that reach each way of dealing out the work.

use opforge::DType::{BF16, Bool, F16, F32, F64, I64};
use opforge::autograd::Backward;
use opforge::ops::{self, LayerNormOptions, SumOptions};
use opforge::random::Stream;
use opforge::{DType, Device, Result, Tensor};

use crate::harness::{GPU, compare, indices, numbers, on_gpu, random};

fn sum(x: Tensor, dims: &[i64]) -> Result<Tensor> {
    ops::sum_with(x, SumOptions::new().dim(dims))
}

#[test]
fn pointwise_ops_read_any_layout() {
    on_gpu(|| {
        for len in [0, 1, 7, 4096, 5001] {
            compare([&random(&[len], F32), &random(&[len], F32)], |[x, y]| x * y);
        }
        let (x, y) = (random(&[6, 40], F32), random(&[40, 6], F32));
        compare([&x, &y], |[x, y]| x * y.transpose(0, 1)?);
        compare([&x], |[x]| x.narrow(1, 1, 36)? * x.narrow(1, 4, 36)?);
        compare([&random(&[2, 3, 2, 3, 2, 3], F32)], |[x]| &x * x.permute([4, 3, 2, 5, 0, 1])?);
        Ok(())
    });
}

#[test]
fn special_functions_and_sampling_match() {
    on_gpu(|| {
        let x = (random(&[40], F64) * 3.0)?;
        compare([&x], |[x]| x.lgamma());
        compare([&x], |[x]| x.polygamma(2)?.asinh());
        compare([&x], |[x]| x.sin()?.erfinv());
        compare([&random(&[2, 3, 4, 5], F32), &random(&[2, 3, 3, 2], F32)], |[x, grid]| x.grid_sample(grid));
        Ok(())
    });
}

#[test]
fn broadcast_gradients_are_summed() {
    on_gpu(|| {
        let pairs: [[&[usize]; 2]; 5] =
            [[&[300, 40], &[40]], [&[9, 1, 5], &[70, 1]], [&[50_000], &[]], [&[0, 3], &[3]], [&[4, 6, 50], &[6, 1]]];
        for [left, right] in pairs {
            compare([&random(left, F32), &random(right, F32)], |[x, y]| x * y);
        }
        Ok(())
    });
}

#[test]
fn rows_of_any_length_are_reduced() {
    on_gpu(|| {
        // Part of a warp, a warp, several warps, several blocks, and a lane for each row with and without shares.
        let cases = [([37, 5], 1), ([9, 700], 1), ([3, 3001], 1), ([2, 40_003], 1), ([20, 45], 0), ([300, 33], 0)];
        for (shape, dim) in cases {
            compare([&random(&shape, F32)], |[x]| x.softmax(dim));
            compare([&random(&shape, F32)], |[x]| sum(x, &[dim]));
        }
        compare([&random(&[5, 6, 7], F32)], |[x]| sum(x, &[0, 2]));
        compare([&random(&[4, 0], F32)], |[x]| sum(x, &[1]));
        compare([&random(&[40_000], F32)], |[x]| x.argmax());
        Ok(())
    });
}

#[test]
fn a_norms_parameter_gradients_match_and_repeat() {
    on_gpu(|| {
        let norm = |[x, weight, bias]: [Tensor; 3]| {
            ops::layer_norm_with(&x, [x.size(-1)?], LayerNormOptions::new().weight(weight).bias(bias))
        };
        for (shape, dtype) in [([200, 48], F32), ([2, 20_000], F32), ([70, 40], BF16)] {
            compare([&random(&shape, dtype), &random(&shape[1..], F32), &random(&shape[1..], F32)], norm);
        }
        let inputs = [&[200, 48][..], &[48], &[48]]
            .map(|shape| GPU.scope(|| Tensor::randn(shape, F32)?.requiring_grad()).unwrap());
        let gradient = || Backward::new().root(&sum(norm(inputs.clone())?, &[])?).gradient(&inputs[1]);
        assert_eq!(numbers(&gradient()?.unwrap()), numbers(&gradient()?.unwrap()));
        Ok(())
    });
}

#[test]
fn rows_may_start_anywhere_in_a_chunk() {
    on_gpu(|| {
        for cols in [64, 65, 66, 67, 70, 71] {
            for dtype in [F32, BF16] {
                let x = random(&[3, 3, cols], dtype);
                compare([&x], |[x]| x.narrow(1, 1, 2)?.log_softmax(2));
                compare([&x, &random(&[cols], dtype)], |[x, gain]| x * gain);
            }
            compare([&random(&[3, 2, cols], F32)], |[x]| sum(x, &[0, 2]));
            compare([&random(&[9, cols], F32), &indices(cols, &[9])], |[x, target]| x.cross_entropy(target));
            compare([&random(&[9, cols], F32), &random(&[9, 1], F32)], |[x, y]| {
                (x * y)?.narrow(1, 1, 63)?.dropout(0.5)
            });
        }
        Ok(())
    });
}

#[test]
fn a_sum_does_not_depend_on_alignment() {
    on_gpu(|| {
        let shifted = random(&[3001], F32).to_device(GPU)?.narrow(0, 1, 3000)?;
        let aligned = shifted.to_device(Device::Cpu)?.to_device(GPU)?;
        assert_eq!(numbers(&sum(shifted, &[])?), numbers(&sum(aligned, &[])?));
        Ok(())
    });
}

#[test]
fn every_dtype_computes_and_converts_as_on_the_cpu() {
    on_gpu(|| {
        for dtype in [F64, F16, BF16] {
            compare([&random(&[3, 43], dtype)], |[x]| x.gelu());
        }
        let edges = [0.0, -0.0, 1.0 + 1.0 / 256.0, -2.7, 65520.0, 1e-7, 1e30, -1e30, f64::INFINITY, f64::NAN];
        // Rounded twice, each of these would land on a tie and go down.
        let above_ties = [11, 8].map(|bits| 1.0 + 0.5_f64.powi(bits) + 0.5_f64.powi(30));
        let edges = Tensor::vector(&[&edges[..], &above_ties, &[(1 << 30 | 1 << 22 | 1).into()]].concat())?;
        for (from, to) in [
            (F64, F16),
            (F64, BF16),
            (I64, BF16),
            (F32, F16),
            (F32, BF16),
            (F16, F32),
            (F32, I64),
            (F32, Bool),
            (I64, F32),
            (Bool, BF16),
        ] {
            let bits = |device| -> Result<String> {
                Ok(format!("{:?}", numbers(&edges.cast(from)?.to_device(device)?.cast(to)?)))
            };
            assert_eq!(bits(GPU)?, bits(Device::Cpu)?, "{from} to {to}");
        }
        let whole = Tensor::from_slice(&[i64::MIN, -7, 7, i64::MAX], [4])?;
        compare([&whole, &Tensor::from_slice(&[-1_i64, 2, -2, 5], [4])?], |[x, y]| x.remainder(y));
        let bases = Tensor::from_slice(&[3_i64, -1, 0, 2], [4])?;
        compare([&bases, &Tensor::from_slice(&[41_i64, -3, 0, -1], [4])?], |[x, y]| x.pow(y)?.floor());
        compare([&random(&[40], F32)], |[x]| x.gt(0)?.sum());
        Ok(())
    });
}

#[test]
fn a_loss_picks_its_targets() {
    on_gpu(|| {
        compare([&random(&[11, 1003], F32), &indices(1003, &[11])], |[x, target]| x.cross_entropy(target));
        Ok(())
    });
}

#[test]
fn random_ops_draw_the_cpus_numbers() {
    on_gpu(|| {
        let draws: [fn() -> Result<Tensor>; 3] = [
            || Tensor::rand([5, 77], F32),
            || Tensor::randint(-5, 1000, [99]),
            || Tensor::ones([7, 9], DType::F32)?.transpose(0, 1)?.dropout(0.5),
        ];
        for draw in draws {
            let [found, expected] =
                [GPU, Device::Cpu].map(|device| Stream::new(3).scope(|| device.scope(draw)).unwrap());
            assert_eq!((found.device(), numbers(&found)), (GPU, numbers(&expected)));
        }
        compare([&random(&[6, 50], F32)], |[x]| x.dropout(0.3));
        compare([&random(&[500], F32)], |[x]| x.device().scope(|| Tensor::randn([500], F32)));
        Ok(())
    });
}

#[test]
fn second_derivatives_stay_on_the_device() {
    on_gpu(|| {
        compare([&random(&[4, 6], F32)], |[x]| {
            let out = sum((x.softmax(1)? * &x)?, &[])?;
            Ok(Backward::new().root(&out).create_graph().gradient(&x)?.unwrap())
        });
        Ok(())
    });
}

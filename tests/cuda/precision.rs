//! Products under a precision, and with half weights, against the CPU.

use opforge::DType::{BF16, F16, F32};
use opforge::ops::{Conv2dOptions, LinearOptions};
use opforge::{Precision, Result, Tensor};

use crate::harness::{GPU, compare, logged, numbers, on_gpu, on_stand_in, random};
use crate::products::by_heads;

fn conv([x, weight, bias]: [Tensor; 3]) -> Result<Tensor> {
    x.conv2d_with(weight, Conv2dOptions::new().bias(bias).stride([2, 1]).padding([1]).dilation([1, 2]).groups(2))
}

#[test]
fn both_devices_round_the_same_operands() {
    on_gpu(|| {
        for (precision, weight) in
            [(Precision::BF16, F32), (Precision::BF16, BF16), (Precision::F32, F16), (Precision::F32, F32)]
        {
            let [x, matrix, bias] =
                [(&[2, 5, 9][..], F32), (&[7, 9], weight), (&[7], weight)].map(|it| random(it.0, it.1));
            compare([&x, &matrix, &bias], |[x, matrix, bias]| {
                precision.scope(|| x.linear_with(matrix, LinearOptions::new().bias(bias)))
            });
            compare([&matrix, &x], |[matrix, x]| precision.scope(|| matrix.matmul(x.transpose(1, 2)?)));
            // Few channels have a kernel of their own, and many go through cuBLAS.
            for channels in [2, 9] {
                let (x, filters) =
                    (random(&[2, 2 * channels, 5, 6], F32), random(&[2 * channels, channels, 3, 2], weight));
                compare([&x, &filters, &random(&[2 * channels], weight)], |it| precision.scope(|| conv(it)));
            }
        }
        for [rows, depth, cols] in [[5, 4, 3], [1, 4, 1], [1, 1, 1]] {
            let (x, weight) = (random(&[rows, 2, depth], F32), random(&[2, depth, cols], F32));
            compare([&x, &weight], |[x, weight]| Precision::BF16.scope(|| by_heads(x, weight)));
        }
        Ok(())
    });
}

#[test]
fn a_precision_selects_the_tensor_cores() {
    on_stand_in(
        |_, _| {},
        || {
            let x = Tensor::full([1, 8, 8, 8], 1.0001, F32)?.to_device(GPU)?.requiring_grad()?;
            let products: [&dyn Fn() -> Result<Tensor>; 4] = [
                &|| x.matmul(&x),
                &|| x.scaled_dot_product_attention(&x, &x),
                &|| x.conv2d(x.permute([1, 2, 3, 0])?),
                &|| by_heads(x.select(0, 0)?, x.select(0, 0)?),
            ];
            for product in products {
                let (before, out) = (logged("product").len(), Precision::BF16.scope(product)?);
                out.sum()?.backward()?;
                let sizes = logged("product").split_off(before);
                assert!(sizes.len() >= 3 && sizes.iter().all(|size| size == &["2"]), "{sizes:?}");
                assert_eq!(numbers(&Precision::TF32.scope(product)?), numbers(&out));
                assert_ne!(numbers(&product()?), numbers(&out));
            }
            Ok(())
        },
    );
}

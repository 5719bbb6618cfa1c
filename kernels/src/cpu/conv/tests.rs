use super::*;
use crate::Precision;
use crate::cpu::testing::{assert_close, normal, taps, window};

/// The output's gradient, the input, the weight and the bias.
type Operands<F> = [Vec<F>; 4];

fn operands(conv: &Conv) -> Operands<f32> {
    let (channels, plane) = (conv.groups * conv.outputs, conv.plane);
    let inputs = conv.images * conv.groups * conv.inputs * plane.inputs();
    let lens = [conv.images * channels * plane.outputs(), inputs, channels * conv.depth(), channels];
    [0, 1, 2, 3].map(|at| normal(at as u64, lens[at]))
}

fn widened(operands: &Operands<f32>) -> Operands<f64> {
    operands.each_ref().map(|values| values.iter().copied().map(f64::from).collect())
}

/// The output, and the gradients of the input and the weight.
fn plain(conv: &Conv, [out_grad, x, weight, bias]: &Operands<f64>) -> [Vec<f64>; 3] {
    let (&Conv { inputs, outputs, plane, .. }, channels) = (conv, bias.len());
    let mut expected = [out_grad, x, weight].map(|values| vec![0.0; values.len()]);
    for (at, map) in (0..out_grad.len()).map(|at| (at, at / plane.outputs())) {
        expected[0][at] = bias[map % channels];
        for (tap, position) in taps(plane, at % plane.outputs()) {
            for input in 0..inputs {
                let x_at = (map / outputs * inputs + input) * plane.inputs() + position;
                let weight_at = (map % channels * inputs + input) * plane.taps() + tap;
                expected[0][at] += x[x_at] * weight[weight_at];
                expected[1][x_at] += out_grad[at] * weight[weight_at];
                expected[2][weight_at] += out_grad[at] * x[x_at];
            }
        }
    }
    expected
}

fn by_kernels<F: Float>(conv: &Conv, [out_grad, x, weight, bias]: &Operands<F>, precision: Precision) -> [Vec<F>; 3] {
    let junk = |len| vec![F::of(f64::NAN); len];
    let mut found = [out_grad, x, weight].map(|values| junk(values.len()));
    let [out_grad, x, weight] = [out_grad, x, weight].map(|values| Floats::new(values, precision));
    conv.forward(&mut found[0], x, weight, Some(bias), &mut junk(conv.scratch_len::<F>()));
    conv.input_grad(&mut found[1], out_grad, weight, &mut junk(conv.scratch_len::<F>()));
    conv.weight_grad(&mut found[2], x, out_grad, &mut junk(conv.weight_grad_scratch_len::<F>()));
    found
}

fn check_rounded(conv: &Conv) {
    let given = operands(conv);
    let mut rounded = given.clone();
    rounded[..3].iter_mut().flatten().for_each(|value| *value = crate::bf16::from_f32(*value).to_f32());
    for (found, expected) in by_kernels(conv, &given, Precision::BF16).iter().zip(plain(conv, &widened(&rounded))) {
        assert_close(found, &expected, 1e-4);
    }
}

#[test]
fn all_three_kernels_sum_the_same_products() {
    let cases = [
        (3, 1, 17, 5, window(20, 3, 1, 1, 1), window(21, 3, 1, 1, 1)),
        (2, 3, 2, 4, window(9, 2, 2, 3, 2), window(40, 4, 3, 1, 3)),
        (9, 1, 2, 3, window(30, 12, 1, 0, 1), window(28, 12, 2, 5, 1)),
        (2, 2, 140, 3, window(5, 1, 1, 0, 1), window(70, 1, 1, 0, 1)),
        (1, 1, 30, 2, window(23, 4, 1, 5, 2), window(17, 3, 1, 4, 4)),
        (1, 1, 2, 2, window(1, 5, 1, 2, 1), window(2, 7, 1, 3, 1)),
        (3, 4, 1, 1, window(9, 3, 1, 1, 1), window(37, 3, 1, 1, 1)),
        (2, 2, 1, 1, window(11, 2, 1, 5, 3), window(6, 4, 1, 7, 2)),
        (1, 3, 1, 1, window(8, 1, 1, 0, 1), window(9, 5, 1, 0, 2)),
        (2, 3, 1, 1, window(8, 3, 2, 1, 1), window(9, 3, 2, 1, 1)),
        (0, 1, 2, 2, window(3, 2, 1, 0, 1), window(3, 2, 1, 0, 1)),
        (2, 1, 0, 2, window(3, 2, 1, 0, 1), window(3, 2, 1, 0, 1)),
    ];
    for (images, groups, inputs, outputs, down, across) in cases {
        let conv = Conv { images, groups, inputs, outputs, plane: Plane { down, across } };
        let given = widened(&operands(&conv));
        for (found, expected) in by_kernels(&conv, &given, Precision::F32).iter().zip(plain(&conv, &given)) {
            assert_close(found, &expected, 1e-11);
        }
        check_rounded(&conv);
    }
}

fn dense(images: usize, groups: usize, [inputs, outputs]: [usize; 2], sides: [usize; 2], paddings: [usize; 2]) -> Conv {
    let [down, across] = [0, 1].map(|at| window(sides[at], 3, 1, paddings[at], 1));
    let conv = Conv { images, groups, inputs, outputs, plane: Plane { down, across } };
    assert!(conv.winograd::<f32>().is_some());
    conv
}

#[test]
fn winograd_sums_the_same_products() {
    check_rounded(&dense(1, 1, [16, 17], [33, 30], [1, 1]));
    check_rounded(&dense(9, 2, [19, 16], [7, 7], [1, 0]));
    check_rounded(&dense(3, 1, [70, 133], [8, 7], [1, 2]));
    check_rounded(&dense(1, 1, [16, 16], [1, 240], [2, 1]));
    check_rounded(&dense(50, 1, [130, 16], [1, 1], [1, 1]));
}

#[test]
fn so_does_its_form_for_stride_two() {
    for (images, groups, inputs, outputs, sides) in
        [(1, 1, 16, 17, [66, 61]), (9, 2, 19, 16, [14, 9]), (4, 1, 70, 133, [15, 12])]
    {
        let [down, across] = sides.map(|side| window(side, 4, 2, 1, 1));
        let conv = Conv { images, groups, inputs, outputs, plane: Plane { down, across } };
        assert!(conv.winograd::<f32>().is_some());
        check_rounded(&conv);
    }
}

#[test]
fn winograd_keeps_infinities_and_is_the_same_on_any_threads() {
    let conv = dense(3, 1, [16, 16], [20, 20], [1, 1]);
    let mut given = operands(&conv);
    assert_eq!(
        parallel::with_threads(1, || by_kernels(&conv, &given, Precision::F32)),
        by_kernels(&conv, &given, Precision::F32)
    );
    (given[0][47], given[1][2000 + 90]) = (f32::INFINITY, f32::NEG_INFINITY);
    for (found, expected) in by_kernels(&conv, &given, Precision::F32).iter().zip(plain(&conv, &widened(&given))) {
        assert!(expected.iter().any(|value| value.is_infinite()));
        for (&found, expected) in found.iter().zip(expected) {
            let found = f64::from(found);
            assert!(found == expected || (found - expected).abs() < 1e-3 || found.is_nan() && expected.is_nan());
        }
    }
}

use super::*;
use crate::cpu::testing::{assert_close, normal};
use crate::{bf16, f16};

/// Row-major, column-major, with gaps, and with every row the same.
fn stride_choices(rows: usize, cols: usize) -> [[usize; 2]; 4] {
    [[cols, 1], [1, rows], [2 * cols + 1, 2], [0, 1]]
}

fn plain_product(a: Factor, b: Factor) -> Vec<f64> {
    let (mut left, mut right) = (vec![0.0; a.rows * a.cols], vec![0.0; b.rows * b.cols]);
    for (matrix, values) in [(a, &mut left), (b.transposed(), &mut right)] {
        for (at, value) in values.iter_mut().enumerate() {
            *value = with_elements!(matrix.data, it => matrix.over(it).get(at / a.cols, at % a.cols).to());
        }
    }
    let element = |row: usize, col: usize| (0..a.cols).map(|k| left[row * a.cols + k] * right[col * a.cols + k]).sum();
    (0..a.rows * b.cols).map(|at| element(at / b.cols, at % b.cols)).collect()
}

fn floats<S: Stored>(values: &[S]) -> Floats<'_> {
    Floats::new(values, Precision::F32)
}

fn multiply<S: Stored>(out: &mut [S], start: Start, a: Factor, b: Factor) {
    let [left, right] = [a, b].map(|it| (it.shape(), [it.row_stride, it.col_stride]));
    multiply_batch(out, start, &[], Strided::new(a.data, &left.0, &left.1), Strided::new(b.data, &right.0, &right.1));
}

fn each_layout(data: [Floats; 2], [m, n, k]: [usize; 3], mut check: impl FnMut(Factor, Factor)) {
    for (left, right) in stride_choices(m, k).into_iter().flat_map(|l| stride_choices(k, n).map(|r| (l, r))) {
        check(Matrix::strided(data[0], [m, k], left), Matrix::strided(data[1].skip(7), [k, n], right));
    }
}

fn check_replacing_and_adding<F: Float>(a: Factor, b: Factor, tolerance: f64) {
    let (mut out, expected) = (vec![F::of(f64::NAN); a.rows * b.cols], plain_product(a, b));
    multiply(&mut out, Start::Zero, a, b);
    assert_close(&out, &expected, tolerance);
    multiply(&mut out, Start::Output, a, b);
    assert_close(&out, &expected.iter().map(|value| 2.0 * value).collect::<Vec<_>>(), tolerance);
}

const THIN: [[usize; 3]; 8] =
    [[0, 3, 2], [3, 0, 2], [3, 2, 0], [1, 1, 1], [1, 1, 70], [1, 1100, 33], [1100, 1, 33], [40, 50, 1]];

#[test]
fn every_shape_and_stride_gives_the_plain_product() {
    let values = normal::<f64>(0, 1 << 18);
    for shape in THIN.into_iter().chain([[5, 7, 2], [9, 17, 600], [130, 150, 70], [1030, 20, 9]]) {
        each_layout([floats(&values); 2], shape, |a, b| check_replacing_and_adding::<f64>(a, b, 1e-12));
    }
}

/// Quarters, whose products add up exactly in any order. As f32s they have more bits, which bf16 rounds away.
fn quarters(len: usize) -> (Vec<f32>, Vec<bf16>, Vec<f16>) {
    let exact: Vec<_> = normal::<f32>(3, len).iter().map(|value| (4.0 * value).round() / 4.0).collect();
    let nudged = exact.iter().map(|value| value * 1.001).collect();
    (nudged, exact.iter().map(|value| value.cast()).collect(), exact.iter().map(|value| value.cast()).collect())
}

#[test]
fn operands_of_any_float_are_summed_in_f32() {
    let (single, brain, half) = quarters(1 << 17);
    let (rounded, exact) =
        (Floats::new(&single, Precision::BF16), brain.iter().map(|it| it.to_f32()).collect::<Vec<_>>());
    let pairs =
        [[rounded; 2], [floats(&brain); 2], [floats(&half); 2], [floats(&exact); 2], [floats(&exact), floats(&brain)]];
    for shape in THIN.into_iter().chain([[3, 4100, 5], [7, 9, 4200], [50, 6, 64], [9, 17, 801], [530, 140, 9]]) {
        for data in pairs {
            each_layout(data, shape, |a, b| check_replacing_and_adding::<f32>(a, b, 0.0));
        }
    }
}

#[test]
fn all_bf16_instructions_give_the_plain_product() {
    let (single, brain, _) = quarters(1 << 16);
    let data = [Floats::new(&single, Precision::BF16), floats(&brain)];
    let shapes = [[1, 1, 1], [7, 33, 2], [32, 64, 32], [13, 17, 803], [101, 112, 7], [8, 400, 35], [35, 8, 800]];
    for (instructions, shape) in Instructions::available().into_iter().flat_map(|it| shapes.map(|shape| (it, shape))) {
        for data in [data, [data[1], data[0]]] {
            each_layout(data, shape, |a, b| {
                // What pads the packed operands must not reach a sum.
                (0..3).map(|_| Scratch::new(1 << 15)).collect::<Vec<_>>().iter_mut().for_each(|it| it.fill(f32::NAN));
                let mut out = vec![f32::NAN; a.rows * b.cols];
                for (write, scale) in [(Write::Replace, 3.0), (Write::Add, -2.0)] {
                    Method::Pairs(instructions).run(MatrixMut::new(&mut out, a.rows, b.cols), write, scale, a, b);
                }
                assert_close(&out, &plain_product(a, b), 0.0);
            });
        }
    }
}

#[test]
fn the_bits_of_bf16_instructions_do_not_depend_on_the_tiles() {
    let (side, depth) = (40, 1700);
    let values = normal::<f32>(4, side * depth);
    let b = Matrix::new(&values[..], depth, side).factor(Precision::BF16);
    for instructions in Instructions::available() {
        let product = |tile: [usize; 2]| {
            let mut out = values[..side * side].to_vec();
            for ([rows, cols], out) in MatrixMut::new(&mut out, side, side).tiles(tile) {
                Method::Pairs(instructions).run(out, Write::Add, 0.3, b.transposed().rows(rows), b.cols(cols));
            }
            out
        };
        assert!(product([side; 2]) == product([32; 2]), "{instructions:?}");
    }
}

#[test]
fn the_model_of_the_vector_instruction_has_its_order_and_flushes_subnormals() {
    let dot = |a: [f32; 4], b: [f32; 4]| {
        let ([a, b], mut out) = ([&a, &b].map(|it| Matrix::new(&it[..], 1, 4).factor(Precision::BF16)), [f32::NAN]);
        let emulated = Method::Pairs(Instructions::available()[0]);
        emulated.run(MatrixMut::new(&mut out, 1, 1), Write::Replace, 1.0, a, b.transposed());
        out[0]
    };
    let huge = 2.0_f32.powi(30);
    assert_eq!(dot([huge, 0.0, 1.0, -huge], [1.0; 4]), 1.0);
    assert_eq!(dot([huge, 0.0, -huge, 1.0], [1.0; 4]), 0.0);
    assert_eq!(dot([f32::MIN_POSITIVE / 2.0; 4], [huge; 4]), 0.0);
    assert_eq!(dot([f32::MIN_POSITIVE; 4], [0.25; 4]), 0.0);
}

#[test]
fn a_half_result_is_rounded_once_and_starts_from_its_bias() {
    let ((_, brain, _), [m, n, k]) = (quarters(1 << 15), [20, 30, 1100]);
    let (a, b) = (Matrix::new(floats(&brain[..1100]), 1, k), Matrix::strided(floats(&brain), [k, n], [1, 900]));
    let (a, bias) = (Matrix::strided(a.data, [m, k], [0, 1]), Matrix::strided(floats(&brain), [m, n], [0, 1]));
    let mut out = vec![bf16::NAN; m * n];
    multiply(&mut out, Start::Bias(bias), a, b);
    for (at, (found, sum)) in out.iter().zip(plain_product(a, b)).enumerate() {
        assert_eq!(*found, bf16::from_f64(sum + brain[at % n].to_f64()));
    }
}

#[test]
fn batches_broadcast() {
    let values = normal::<f64>(1, 400);
    let values = floats(&values);
    let a = Strided::new(values, &[2, 1, 4, 5], &[20, 20, 5, 1]);
    for (batch, b) in
        [([2, 3], Strided::new(values, &[3, 5, 6], &[30, 1, 5])), ([2, 1], Strided::new(values, &[5, 6], &[6, 1]))]
    {
        let at = |index: usize| {
            let right = Matrix::strided(values.skip(index % batch[1] * 30), [5, 6], [[6, 1], [1, 5]][batch[1] / 3]);
            plain_product(Matrix::new(values.skip(index / batch[1] * 20), 4, 5), right)
        };
        let expected: Vec<_> = (0..2 * batch[1]).flat_map(at).collect();
        let mut out = vec![f64::NAN; expected.len()];
        multiply_batch(&mut out, Start::Zero, &batch, a, b);
        assert_close(&out, &expected, 1e-12);
    }
}

#[test]
fn bits_depend_on_neither_threads_nor_alignment() {
    let values = normal::<f32>(2, 300 * 700);
    for precision in [Precision::F32, Precision::BF16] {
        for [m, n, k] in [[300, 200, 700], [1, 300, 700], [300, 1, 700]] {
            let product = |threads, shift| {
                let (moved, mut out) = ([&vec![0.0; shift][..], &values].concat(), vec![0.0_f32; m * n + shift]);
                let [a, b] = [m, n].map(|rows| Matrix::new(&moved[shift..], rows, k).factor(precision));
                parallel::with_threads(threads, || multiply(&mut out[shift..], Start::Zero, a, b.transposed()));
                out.split_off(shift)
            };
            assert_eq!(product(1, 0), product(8, 3));
        }
    }
}

#[test]
fn integer_products_are_exact() {
    let (a, b, mut out) = ([(1 << 60) + 1, 2], [3, 0, 1, -1], [9; 2]);
    multiply_integer_batch(
        &mut out,
        &[],
        Strided::new(&a[..], &[1, 2], &[2, 1]),
        Strided::new(&b[..], &[2, 2], &[2, 1]),
    );
    assert_eq!(out, [(3 << 60) + 5, -2]);
}

#[test]
#[should_panic(expected = "separate runs")]
fn overlapping_outputs_are_refused() {
    MatrixMut::batch(&mut [0.0; 16], &[2, 2, 3], &[2, 6, 1]);
}

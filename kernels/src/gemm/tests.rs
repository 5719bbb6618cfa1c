use super::*;
use crate::cpu::testing::{assert_close, normal};

/// Row-major, column-major, with gaps, and with every row the same.
fn stride_choices(rows: usize, cols: usize) -> [[usize; 2]; 4] {
    [[cols, 1], [1, rows], [2 * cols + 1, 2], [0, 1]]
}

fn plain_product(a: Matrix<f64>, b: Matrix<f64>) -> Vec<f64> {
    let element = |index: usize| (0..a.cols).map(|k| a.get(index / b.cols, k) * b.get(k, index % b.cols)).sum();
    (0..a.rows * b.cols).map(element).collect()
}

#[test]
fn every_shape_and_stride_gives_the_plain_product() {
    let values = normal::<f64>(0, 1 << 18);
    let thin = [[0, 3, 2], [3, 0, 2], [3, 2, 0], [1, 1, 1], [1, 1, 70], [1, 1100, 33], [1100, 1, 33], [40, 50, 1]];
    for [m, n, k] in thin.into_iter().chain([[5, 7, 2], [9, 17, 600], [130, 150, 70], [1030, 20, 9]]) {
        for (left, right) in stride_choices(m, k).into_iter().flat_map(|l| stride_choices(k, n).map(|r| (l, r))) {
            let (a, b) = (Matrix::strided(&values, [m, k], left), Matrix::strided(&values[7..], [k, n], right));
            let (mut out, expected) = (vec![f64::NAN; m * n], plain_product(a, b));
            multiply(MatrixMut::new(&mut out, m, n), Write::Replace, a, b);
            assert_close(&out, &expected, 1e-12);
            multiply(MatrixMut::new(&mut out, m, n), Write::Add, a, b);
            assert_close(&out, &expected.iter().map(|value| 2.0 * value).collect::<Vec<_>>(), 1e-12);
        }
    }
}

#[test]
fn batches_broadcast() {
    let values = normal::<f64>(1, 400);
    let a = Strided::new(&values, &[2, 1, 4, 5], &[20, 20, 5, 1]);
    for (batch, b) in
        [([2, 3], Strided::new(&values, &[3, 5, 6], &[30, 1, 5])), ([2, 1], Strided::new(&values, &[5, 6], &[6, 1]))]
    {
        let at = |index: usize| {
            let right = Matrix::strided(&values[index % batch[1] * 30..], [5, 6], [[6, 1], [1, 5]][batch[1] / 3]);
            plain_product(Matrix::new(&values[index / batch[1] * 20..], 4, 5), right)
        };
        let expected: Vec<_> = (0..2 * batch[1]).flat_map(at).collect();
        let mut out = vec![f64::NAN; expected.len()];
        multiply_batch(&mut out, Write::Replace, &batch, a, b);
        assert_close(&out, &expected, 1e-12);
    }
}

#[test]
fn bits_depend_on_neither_threads_nor_alignment() {
    let values = normal::<f32>(2, 300 * 700);
    for [m, n, k] in [[300, 200, 700], [1, 300, 700], [300, 1, 700]] {
        let product = |threads, shift| {
            let (moved, mut out) = ([&vec![0.0; shift][..], &values].concat(), vec![0.0; m * n + shift]);
            let (a, b) = (Matrix::new(&moved[shift..], m, k), Matrix::new(&moved[shift..], n, k).transposed());
            parallel::with_threads(threads, || multiply(MatrixMut::new(&mut out[shift..], m, n), Write::Replace, a, b));
            out.split_off(shift)
        };
        assert_eq!(product(1, 0), product(8, 3));
    }
}

#[test]
fn integer_products_are_exact() {
    let (a, b, mut out) = ([(1 << 60) + 1, 2], [3, 0, 1, -1], [9; 2]);
    multiply_integer_batch(&mut out, &[], Strided::new(&a, &[1, 2], &[2, 1]), Strided::new(&b, &[2, 2], &[2, 1]));
    assert_eq!(out, [(3 << 60) + 5, -2]);
}

#[test]
#[should_panic(expected = "separate runs")]
fn overlapping_outputs_are_refused() {
    MatrixMut::batch(&mut [0.0; 16], &[2, 2, 3], &[2, 6, 1]);
}

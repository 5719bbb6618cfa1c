use super::*;
use crate::cpu::testing::{assert_close, normal};

const HEADS: usize = 3;
const WIDTH: usize = 20;
const VALUE_WIDTH: usize = 9;
const SCALE: f64 = 0.3;

fn floats<F: Float>(values: &[F]) -> Floats<'_> {
    Floats::new(values, Precision::F32)
}

/// Queries with interleaved heads, one set of keys for all heads, and one mask for all heads.
struct Case {
    queries: usize,
    keys: usize,
    causal: bool,
    bias: Vec<f64>,
    as_bool: bool,
    /// Query, key, value and the output's gradient.
    inputs: [Vec<f64>; 4],
}

impl Case {
    fn new(queries: usize, keys: usize, causal: bool, as_bool: bool, bias: impl Fn(usize, f64) -> f64) -> Self {
        let exact = |seed, len| normal::<f32>(seed, len).into_iter().map(f64::from).collect::<Vec<_>>();
        let bias = exact(9, queries * keys).iter().enumerate().map(|(at, &noise)| bias(at / keys, noise)).collect();
        let lens = [HEADS * queries * WIDTH, keys * WIDTH, HEADS * keys * VALUE_WIDTH, HEADS * queries * VALUE_WIDTH];
        Self { queries, keys, causal, bias, as_bool, inputs: [0, 1, 2, 3].map(|at| exact(at as u64, lens[at])) }
    }

    fn result_shapes(&self) -> [[usize; 3]; 4] {
        let (queries, keys) = (self.queries, self.keys);
        let matrices = [[queries, VALUE_WIDTH], [queries, WIDTH], [keys, WIDTH], [keys, VALUE_WIDTH]];
        matrices.map(|[rows, cols]| [HEADS, rows, cols])
    }

    /// The output and the three gradients, one row of scores at a time.
    fn plain(&self) -> [Vec<f64>; 4] {
        let [query, key, value, out_grad] = &self.inputs;
        let [mut out, mut dq, mut dk, mut dv] = self.result_shapes().map(|s| vec![0.0; s.iter().product()]);
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let add = |sums: &mut [f64], by: f64, terms: &[f64]| sums.iter_mut().zip(terms).for_each(|(s, t)| *s += by * t);
        for (row, head, i) in (0..HEADS * self.queries).map(|row| (row, row / self.queries, row % self.queries)) {
            let (q, g) = (&query[(i * HEADS + head) * WIDTH..][..WIDTH], &out_grad[row * VALUE_WIDTH..][..VALUE_WIDTH]);
            let k = |j: usize| &key[j * WIDTH..][..WIDTH];
            let v = |j: usize| &value[(head * self.keys + j) * VALUE_WIDTH..][..VALUE_WIDTH];
            let seen = 0..if self.causal { self.keys.min(i + 1) } else { self.keys };
            let scores: Vec<_> = seen.map(|j| SCALE * dot(q, k(j)) + self.bias[i * self.keys + j]).collect();
            let max = scores.iter().copied().fold(f64::MIN, f64::max);
            let sum = scores.iter().map(|score| (score - max).exp()).sum::<f64>().max(1.0);
            let weights = || scores.iter().map(|score| (score - max).exp() / sum).enumerate();
            weights().for_each(|(j, weight)| add(&mut out[row * VALUE_WIDTH..], weight, v(j)));
            for (j, weight) in weights() {
                let grad = weight * (dot(g, v(j)) - dot(g, &out[row * VALUE_WIDTH..]));
                add(&mut dq[row * WIDTH..], SCALE * grad, k(j));
                add(&mut dk[(head * self.keys + j) * WIDTH..], SCALE * grad, q);
                add(&mut dv[(head * self.keys + j) * VALUE_WIDTH..], weight, g);
            }
        }
        [out, dq, dk, dv]
    }

    /// The same by the kernel. A gradient that is not wanted stays NaN.
    fn tiled<F: Float>(&self, wanted: [bool; 3], has_output: bool) -> [Vec<F>; 4] {
        let narrow = |values: &Vec<f64>| values.iter().map(|&value| F::of(value)).collect::<Vec<_>>();
        let ([query, key, value, out_grad], bias) = (self.inputs.each_ref().map(narrow), narrow(&self.bias));
        let allowed: Vec<_> = self.bias.iter().map(|&bias| u8::from(bias == 0.0)).collect();
        let shapes = self.result_shapes();
        let strides = shapes.map(|[_, rows, cols]| [rows * cols, cols, 1]);
        let (mask_shape, mask_strides) = (&[self.queries, self.keys], &[self.keys, 1]);
        let attention = Attention {
            batch: &[HEADS],
            query: Strided::new(floats(&query), &shapes[1], &[WIDTH, HEADS * WIDTH, 1]),
            key: Strided::new(floats(&key), &shapes[2][1..], &strides[2][1..]),
            value: Strided::new(floats(&value), &shapes[3], &strides[3]),
            mask: if self.as_bool {
                Mask::Allow(Strided::new(&allowed[..], mask_shape, mask_strides))
            } else {
                Mask::Add(Strided::new(floats(&bias), mask_shape, mask_strides))
            },
            diagonal: self.causal.then_some(0),
            scale: F::of(SCALE),
            precision: Precision::F32,
        };
        let junk = |len| vec![F::of(f64::NAN); len];
        let (mut scratch, mut log_sum_exp) = (junk(attention.scratch_len()), junk(HEADS * self.queries));
        let mut results = shapes.map(|shape| junk(shape.iter().product()));
        let [out, grads @ ..] = &mut results;
        attention.forward(MatrixMut::batch(out, &shapes[0], &strides[0]), &mut log_sum_exp, &mut scratch);

        let mut at = 0;
        let [query, key, value] = grads.each_mut().map(|grad| {
            at += 1;
            if wanted[at - 1] { MatrixMut::batch(grad, &shapes[at], &strides[at]) } else { Vec::new() }
        });
        let [out, out_grad] = [&*out, &out_grad].map(|data| Strided::new(floats(data), &shapes[0], &strides[0]));
        let saved = Saved { out: has_output.then_some(out), out_grad, log_sum_exp: &log_sum_exp };
        let mut scratch = junk(attention.backward_scratch_len(&saved));
        attention.backward(saved, Gradients { query, key, value }, &mut scratch);
        results
    }
}

#[test]
fn tiles_give_what_whole_rows_give() {
    let holes = |row: usize, noise: f64| if row % 7 == 2 || noise > 0.5 { f64::NEG_INFINITY } else { 0.0 };
    for (queries, keys) in [(1, 1), (1, 300), (5, 0), (0, 5), (70, 130), (200, 140)] {
        for (causal, has_output) in [(false, true), (true, true), (false, false), (true, false)] {
            let biased = Case::new(queries, keys, causal, false, |row, noise| noise + holes(row, noise));
            for case in [biased, Case::new(queries, keys, causal, true, holes)] {
                let (single, double) =
                    (case.tiled::<f32>([true; 3], has_output), case.tiled::<f64>([true; 3], has_output));
                for (at, expected) in case.plain().iter().enumerate() {
                    assert_close(&single[at], expected, 1e-5);
                    assert_close(&double[at], expected, 1e-12);
                }
            }
        }
    }
}

#[test]
fn a_huge_bias_on_a_whole_row_keeps_its_gradients_normalised() {
    let case = Case::new(70, 140, false, false, |row, _| if row == 3 { f32::MIN.into() } else { 0.0 });
    for (found, expected) in case.tiled::<f32>([true; 3], true).iter().zip(case.plain()) {
        assert_close(found, &expected, 1e-5);
    }
}

#[test]
fn bits_depend_on_neither_threads_nor_the_other_gradients() {
    let case = Case::new(200, 200, true, false, |_, noise| noise);
    let all = parallel::with_threads(1, || case.tiled::<f32>([true; 3], true));
    for only in 0..3 {
        let some = case.tiled::<f32>(std::array::from_fn(|at| at == only), true);
        assert!(some[0] == all[0] && some[only + 1] == all[only + 1]);
    }
}

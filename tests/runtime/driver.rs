//! The formula driver against plain loops, on every way in which it can cut up a tensor.

use opforge::autograd::Backward;
use opforge::ops::{self, AmaxOptions, AminOptions, SumOptions};
use opforge::random::Stream;
use opforge::{DType, Result, Tensor, with_threads};

use crate::support::{assert_close, values};

opforge::define_ops!(
    "
- op: weigh
  args: (Tensor x, Tensor w, int dim)
  reduce: dim
  formula: (x - max(x)) * w * sum(x * w) + index()
  backward: auto

- op: share
  args: (Tensor x, Tensor w, int dim)
  reduce: dim
  formula: |
    let e = exp(x - detach(max(x)));
    w * e / sum(e) + min(x * w)
  backward: auto
"
);

/// Short and long rows, few and many of them, and sizes on both sides of a tile and of a task.
const SHAPES: [[usize; 3]; 9] = [
    [1, 1, 1],
    [3, 5, 7],
    [2, 3, 8193],
    [70, 33, 31],
    [1, 2, 150_001],
    [50_001, 1, 3],
    [2, 2500, 17],
    [9, 40, 512],
    [0, 4, 2],
];

/// The same values, contiguous, transposed, and with gaps.
fn layouts(x: &Tensor) -> Result<[Tensor; 3]> {
    let spread = x.unsqueeze(-1)?.expand([-1, -1, -1, 2])?.contiguous()?.select(-1, 1)?;
    Ok([x.clone(), x.transpose(1, 2)?.contiguous()?.transpose(1, 2)?, spread])
}

/// f32 alone has loops that go row by row, keep an earlier stage's terms, and sum columns in two steps.
#[test]
fn f32_rows_agree_with_f64() -> Result<()> {
    let shapes = SHAPES.into_iter().chain([[1, 300, 64], [1, 9, 20_000], [1, 70, 1001]]);
    for (shape, dim) in shapes.flat_map(|shape| (0..3).map(move |dim| (shape, dim))).filter(|(shape, _)| shape[0] > 0) {
        let (x, w, seed) = (
            Tensor::randn(shape, DType::F32)?,
            Tensor::rand([shape[2]], DType::F32)?,
            Tensor::rand(shape, DType::F32)?,
        );
        let results = |x: Tensor, dtype| -> Result<Vec<Vec<f64>>> {
            let inputs = [x.cast(dtype)?.requiring_grad()?, w.cast(dtype)?.requiring_grad()?];
            let out = share(&inputs[0], &inputs[1], dim)?;
            let gradients = Backward::new().seeded(&out, seed.cast(dtype)?).gradients(&inputs)?;
            Ok(gradients.iter().flatten().chain([&out]).map(values).collect())
        };
        let expected = results(x.clone(), DType::F64)?;
        for x in layouts(&x)? {
            for (found, expected) in results(x, DType::F32)?.iter().zip(&expected) {
                let largest = expected.iter().fold(1.0, |largest, value| value.abs().max(largest));
                assert!(
                    found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-5 * largest),
                    "{shape:?} along {dim}"
                );
            }
        }
    }
    Ok(())
}

/// From 2^22 elements on, rows are written past the cache. Each half has too few for that.
#[test]
fn streamed_rows_have_the_bits_of_their_halves() -> Result<()> {
    for [rows, cols] in [[87_720, 48], [2048, 2048], [256, 16_401]] {
        let [x, w, seed] = [(); 3].map(|()| Tensor::rand([rows, cols], DType::F32).unwrap());
        let results = |first: usize, count: usize| -> Result<Vec<Tensor>> {
            let part = |whole: &Tensor| whole.slice(first..first + count);
            let inputs = [part(&x)?.requiring_grad()?, part(&w)?.requiring_grad()?];
            let out = share(&inputs[0], &inputs[1], 1)?;
            let gradients = Backward::new().seeded(&out, part(&seed)?).gradients(&inputs)?;
            Ok(gradients.into_iter().flatten().chain([out]).collect())
        };
        let (first, second) = (results(0, rows / 2)?, results(rows / 2, rows / 2)?);
        for (whole, (first, second)) in results(0, rows)?.iter().zip(first.iter().zip(&second)) {
            let halves = [first.to_vec::<f32>()?, second.to_vec()?].concat();
            assert!(whole.to_vec::<f32>()? == halves, "{rows} x {cols}");
        }
    }
    Ok(())
}

#[test]
fn a_far_angle_is_right_and_leaves_its_neighbours_alone() -> Result<()> {
    let near: Vec<f32> = (0..1000).map(|step| step as f32 * 8.1 - 4000.0).collect();
    let mixed = [&near[..], &[3e30, -8193.0, 123_456.7]].concat();
    for (op, exact) in [(Tensor::sin as fn(&Tensor) -> _, f64::sin as fn(f64) -> f64), (Tensor::cos, f64::cos)] {
        let found = values(&op(&Tensor::from_slice(&mixed, [mixed.len()])?)?);
        assert_eq!(found[..near.len()], values(&op(&Tensor::from_slice(&near, [near.len()])?)?));
        assert!(found.iter().zip(&mixed).all(|(found, &angle)| (found - exact(angle.into())).abs() < 2e-7));
    }
    Ok(())
}

#[test]
fn a_nan_wins_wherever_it_stands_in_a_row() -> Result<()> {
    for len in [1, 7, 8, 64, 137] {
        let rows: Vec<f32> = (0..len * len).map(|at| if at / len == at % len { f32::NAN } else { at as f32 }).collect();
        let x = Tensor::from_slice(&rows, [len, len])?;
        for dim in 0..2 {
            let extremes = [x.amax_with(AmaxOptions::new().dim([dim]))?, x.amin_with(AminOptions::new().dim([dim]))?];
            assert!(extremes.iter().flat_map(values).all(f64::is_nan), "{len} along {dim}");
        }
    }
    Ok(())
}

/// The positions of each row along `dim`.
fn rows(shape: [usize; 3], dim: usize) -> impl Iterator<Item = Vec<usize>> {
    let step: usize = shape[dim + 1..].iter().product();
    let firsts = (0..shape.iter().product()).filter(move |position| (position / step).is_multiple_of(shape[dim]));
    firsts.map(move |first| (0..shape[dim]).map(|item| first + item * step).collect())
}

#[test]
fn rows_along_any_dimension_of_any_layout() -> Result<()> {
    for (shape, dim) in SHAPES.iter().flat_map(|&shape| (0..3).map(move |dim| (shape, dim))) {
        let (x, w) = (Tensor::randn(shape, DType::F64)?, Tensor::randn([shape[2]], DType::F64)?.requiring_grad()?);
        let (xs, ws) = (values(&x), values(&w));
        let (mut out, mut w_grad) = (vec![0.0; xs.len()], vec![0.0; ws.len()]);
        for row in rows(shape, dim) {
            let weight = |at: usize| ws[at % ws.len()];
            let max = row.iter().map(|&at| xs[at]).fold(f64::MIN, f64::max);
            let dot: f64 = row.iter().map(|&at| xs[at] * weight(at)).sum();
            let shifted_dot: f64 = row.iter().map(|&at| (xs[at] - max) * weight(at)).sum();
            for (index, &at) in row.iter().enumerate() {
                out[at] = (xs[at] - max) * weight(at) * dot + index as f64;
                w_grad[at % ws.len()] += (xs[at] - max) * dot + xs[at] * shifted_dot;
            }
        }
        for x in layouts(&x)? {
            let y = weigh(&x, &w, dim)?;
            assert_close(&values(&y), &out, 1e-9);
            assert_close(&values(&Backward::new().root(&y.sum()?).gradient(&w)?.unwrap()), &w_grad, 1e-7);
        }
    }
    Ok(())
}

#[test]
fn broadcast_gradients_of_any_pattern() -> Result<()> {
    for (shape, pattern) in SHAPES.iter().flat_map(|&shape| (0..8).map(move |pattern| (shape, pattern))) {
        let small = [0, 1, 2].map(|dim| if pattern >> dim & 1 == 1 { 1 } else { shape[dim] });
        let (x, w) = (Tensor::randn(shape, DType::F32)?, Tensor::randn(small, DType::F32)?.requiring_grad()?);
        let (xs, ws) = (values(&x), values(&w));
        let (mut out, mut w_grad) = (Vec::new(), vec![0.0; ws.len()]);
        for (at, x) in xs.iter().enumerate() {
            let place = [at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]];
            let own = (0..3).fold(0, |own, dim| own * small[dim] + place[dim] % small[dim]);
            out.push(x * ws[own]);
            w_grad[own] += x;
        }
        for x in layouts(&x)? {
            let y = (&x * &w)?;
            assert_close(&values(&y), &out, 1e-7);
            assert_close(&values(&Backward::new().root(&y.sum()?).gradient(&w)?.unwrap()), &w_grad, 1e-4);
        }
    }
    Ok(())
}

#[test]
fn halves_are_computed_in_f32_and_rounded_once() -> Result<()> {
    for (shape, dtype) in SHAPES.iter().flat_map(|&shape| [(shape, DType::BF16), (shape, DType::F16)]) {
        for x in layouts(&Tensor::randn(shape, dtype)?)? {
            assert_eq!(values(&ops::silu(x.neg()?)?), values(&x.cast(DType::F32)?.neg()?.silu()?.cast(dtype)?));
            assert_close(&values(&x.softmax(1)?), &values(&x.cast(DType::F32)?.softmax(1)?), 4e-3);
        }
    }
    Ok(())
}

#[test]
fn bits_do_not_depend_on_threads() -> Result<()> {
    for shape in SHAPES {
        let (x, w) = (Tensor::randn(shape, DType::F32)?, Tensor::randn([shape[2]], DType::F32)?.requiring_grad()?);
        let run = || -> Result<_> {
            let y = Stream::new(7).scope(|| weigh(&x, &w, 1)?.dropout(0.5))?.sum()?;
            Ok((values(&y), values(&Backward::new().root(&y).gradient(&w)?.unwrap())))
        };
        assert_eq!(with_threads(1, run)?, run()?);
    }
    Ok(())
}

#[test]
fn dropout_depends_on_the_element_and_not_on_the_layout() -> Result<()> {
    let masks = layouts(&Tensor::ones([4, 100, 300], DType::F32)?)?
        .map(|x| values(&Stream::new(1).scope(|| x.dropout(0.25)).unwrap()));
    assert!(masks[0] == masks[1] && masks[0] == masks[2]);
    let dropped = masks[0].iter().filter(|&&value| value == 0.0).count() as f64;
    assert_close(&[dropped / 120_000.0, masks[0].iter().sum::<f64>() / 120_000.0], &[0.25, 1.0], 5e-3);
    assert_ne!(masks[0], values(&Stream::new(2).scope(|| Tensor::ones([4, 100, 300], DType::F32)?.dropout(0.25))?));
    Ok(())
}

#[test]
fn a_hundred_million_values_sum_to_within_a_millionth() -> Result<()> {
    for part in [Tensor::rand([100_000], DType::F32)?, Tensor::full([100_000], 0.1, DType::F32)?] {
        let exact = 1000.0 * values(&part).iter().sum::<f64>();
        let x = part.expand([1000, -1])?;
        let columns = x.reshape([1000, 50_000, 2])?.sum_with(SumOptions::new().dim([0, 1]))?;
        assert_close(&[x.sum()?.item()?, values(&columns).iter().sum()], &[exact; 2], 1e-6);
    }
    Ok(())
}

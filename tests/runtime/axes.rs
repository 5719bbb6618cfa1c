//! Formulas with named axes, whole numbers and calls. Random ones are in tests/random_formulas.

use opforge::autograd::Backward;
use opforge::memory::Ledger;
use opforge::random::Stream;
use opforge::{DType, ErrorKind, Result, Tensor, ops, with_threads};

use crate::support::{assert_close, assert_says, grad, leaf, tensor, values};

opforge::define_ops!(
    r#"
- op: halves
  args: (Tensor x, Tensor gain)
  axes: {x: .. (p f), gain: f, out: .. f}
  sizes: {p: 2}
  formula: relu(x.at(p = 0)) * x.at(p = 1) * gain
  backward: auto

- op: windows
  args: (Tensor x, int size, int stride)
  axes: {x: b t, out: b i}
  sizes: {k: size, i: (count(t) - size) / stride + 1}
  formula: logsumexp(x.at(t = i * stride + k), k)
  backward: auto

- op: look_up
  args: (Tensor table, Tensor ids)
  index: ids
  axes: {table: n d, ids: b, out: b d}
  formula: if ids == -100 { 0 } else { table.at(n = ids) }
  backward: auto

- op: sample
  args: (Tensor x, Tensor place)
  axes: {x: n, place: i, out: i}
  formula: |
    let left = floor(place);
    x.at(n = left) * (left + 1 - place) + x.at(n = left + 1).unwrap_or(0) * (place - left)
  backward: auto
  examples:
    - sample(randn([4], f64), 4 * sigmoid(randn([3], f64)))

- op: pixel
  args: (Tensor image, Tensor row)
  non_differentiable: row
  axes: {image: p, row: i, out: i}
  formula: image.at(p = floor(row) * 2048 + 1).unwrap_or(-1)
  backward: auto

- op: around
  args: (Tensor x)
  axes: {x: b t, out: b}
  formula: sum(x * x.at(t = (t + 1) % count(t)), t)
  backward: auto

- op: weighted_pairs
  args: (Tensor x, Tensor y)
  axes: {x: i d, y: j d, out: i j}
  formula: sum(x * y, d) * sum(x, d)
  backward: auto

- op: previous
  args: (Tensor x)
  axes: {x: t, out: t}
  formula: x.at(t = clamp(t - 1, min = 0))
  backward: auto

- op: roots_ahead
  args: (Tensor x)
  axes: {x: t, out: t}
  formula: if t > 0 { sqrt(x.at(t = minimum(t + 1, count(t) - 1))) } else { 0 }
  backward: auto

- op: spread
  args: (Tensor x, Tensor y)
  axes: {x: i d, y: j d, out: i}
  formula: sum(exp(-sum(square(x - y), d)), j)
  backward: auto

- op: filter
  args: (Tensor x, Tensor taps)
  axes: {x: b t, taps: k, out: b t}
  formula: sum(taps * x.at(t = t - k).unwrap_or(0), k)
  backward: filter_grad

- backward_op: filter_grad
  forward: filter
  formula:
    x_grad: taps * out_grad.at(t = t + k).unwrap_or(0)
    taps_grad: out_grad * x.at(t = t - k).unwrap_or(0)

- op: drop_rows
  args: (Tensor x)
  axes: {x: i j, out: i j}
  formula: if uniform(i) < 0.5 { 0 } else { x }
  backward: auto

- op: round_through
  args: (Tensor x, float step = 1.0)
  require: {that: step > 0.0, else: step must be positive}
  formula: round(x / step) * step
  backward: round_through_grad

- backward_op: round_through_grad
  forward: round_through
  inexact: The gradient passes straight through.
  formula: out_grad

- op: rounded_square
  args: (Tensor x, float step = 0.5)
  formula: square(round_through(x, step))
  backward: auto

- op: without_token
  args: (Tensor x, Tensor token, int id)
  output: Tensor(kept), Tensor(odd), Tensor(next)
  index: token
  output_dtype: {next: i64}
  formula: {kept: "where(token == id, 0, x)", odd: x * (token % 2), next: token + 1}
  backward: auto
"#
);

opforge::test_ops!();

fn zeros(shape: &[usize]) -> Tensor {
    Tensor::zeros(shape, DType::F64).unwrap()
}

#[test]
fn sizes_that_do_not_fit_name_the_op_the_axis_and_the_tensors() {
    assert_says(windows(zeros(&[6]), 2, 1), &["windows", "x has shape [6]", "`b t` need 2 dimensions"]);
    assert_says(
        spread(zeros(&[2, 3]), zeros(&[4, 1])),
        &["spread", "`d` is 1 in y", "`d` is 3 in x", "never broadcasts"],
    );
    assert_says(halves(zeros(&[7]), zeros(&[3])), &["halves", "`(p f)` is 7 in x", "`p` is 2"]);
    assert_says(windows(zeros(&[2, 3]), 9, 1), &["windows", "`i`", "-5", "negative", "[2, 3]"]);
}

#[test]
fn a_position_out_of_range_is_an_error_only_where_it_is_used() -> Result<()> {
    let table = tensor(&[1.0, 2.0, 3.0]).reshape([3, 1])?;
    assert_eq!(values(&look_up(&table, Tensor::vector(&[2_i64, -100])?)?), [3.0, 0.0]);
    for position in [3, -1, i64::MAX, i64::MIN] {
        let error = look_up(&table, Tensor::vector(&[0, position])?).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Index);
        assert_says(Err::<(), _>(error), &["look_up", "`n`", "table", "ids"]);
    }
    let x = tensor(&[2.0, 4.0]);
    assert_eq!(values(&sample(&x, tensor(&[0.25, 1.5]))?), [2.5, 2.0]);
    for place in [f64::NAN, f64::INFINITY, -0.5, 2.0] {
        assert_eq!(sample(&x, tensor(&[place])).unwrap_err().kind(), ErrorKind::Index, "{place}");
    }
    Ok(())
}

#[test]
fn a_huge_position_does_not_wrap_into_range() -> Result<()> {
    assert_eq!(values(&pixel(tensor(&[2.0, 4.0]), tensor(&[0.5, 1e30, f64::INFINITY]))?), [4.0, -1.0, -1.0]);
    Ok(())
}

#[test]
fn wrapping_around_an_empty_axis_divides_nothing() -> Result<()> {
    assert_eq!(values(&around(zeros(&[3, 0]))?), [0.0; 3]);
    Ok(())
}

#[test]
fn a_second_derivative_passes_through_empty_tensors() -> Result<()> {
    let leaves = [zeros(&[0, 2]).requiring_grad()?, zeros(&[1, 2]).requiring_grad()?];
    let out = weighted_pairs(&leaves[0], &leaves[1])?;
    let first = Backward::new().create_graph().seeded(&out, zeros(&[0, 1])).gradients(&leaves)?;
    let seeded = first.iter().flatten().fold(Backward::new(), |backward, it| backward.seeded(it, it.detach()));
    assert_eq!(values(&seeded.gradients(&leaves)?[1].clone().unwrap()), [0.0; 2]);
    Ok(())
}

#[test]
fn what_an_untaken_branch_reads_stays_out_of_a_second_derivative() -> Result<()> {
    let x = leaf(&[1.0, 0.0, 4.0]);
    let slope = Backward::new().root(&roots_ahead(&x)?.sum()?).create_graph().gradient(&x)?.unwrap();
    assert_eq!(values(&Backward::new().root(&slope.sum()?).gradient(&x)?.unwrap()), [0.0, 0.0, -0.0625]);
    Ok(())
}

#[test]
fn a_subscript_may_be_clamped_on_one_side() -> Result<()> {
    assert_eq!(values(&previous(tensor(&[2.0, 4.0, 8.0]))?), [2.0, 2.0, 4.0]);
    Ok(())
}

#[test]
fn whole_numbers_are_exact_beside_floats_that_cannot_hold_them() -> Result<()> {
    for first in [1 << 24, 1 << 60] {
        let (x, token) = (Tensor::ones([2], DType::F32)?.requiring_grad()?, Tensor::vector(&[first, first + 1])?);
        let (kept, odd, next) = without_token(&x, token, first)?;
        assert_eq!([values(&kept), values(&odd)], [[0.0, 1.0]; 2]);
        assert_eq!(next.to_vec::<i64>()?, [first + 1, first + 2]);
        let total = (kept + odd)?.sum()?;
        for backward in [Backward::new().keep_graph(), Backward::new().create_graph()] {
            assert_eq!(values(&backward.root(&total).gradient(&x)?.unwrap()), [0.0, 2.0]);
        }
    }
    Ok(())
}

#[test]
fn a_call_brings_its_written_gradient_and_its_requirements() -> Result<()> {
    let x = leaf(&[0.7, -1.2]);
    rounded_square(&x)?.sum()?.backward()?;
    assert_eq!(grad(&x), [1.0, -2.0]);
    let refused = rounded_square_with(&x, RoundedSquareOptions::new().step(0.0));
    assert_says(refused, &["rounded_square", "in `round_through`, step must be positive"]);
    Ok(())
}

#[test]
fn a_draw_is_one_for_each_place_along_its_axes() -> Result<()> {
    let x = Tensor::ones([400, 300], DType::F32)?.requiring_grad()?;
    let kept = Stream::new(1).scope(|| drop_rows(&x))?;
    kept.sum()?.backward()?;
    assert_eq!(grad(&x), values(&kept));
    assert!(values(&kept).chunks(300).all(|row| row.iter().all(|&value| value == row[0])));
    assert_close(&values(&kept.mean()?), &[0.5], 0.06);
    Ok(())
}

/// The result and the gradients of a sum of its squares.
fn results(inputs: &[Tensor], dtype: DType, op: impl Fn(&[Tensor]) -> Result<Tensor>) -> Result<Vec<Vec<f64>>> {
    let leaves = inputs.iter().map(|input| input.cast(dtype)?.detach().requiring_grad()).collect::<Result<Vec<_>>>()?;
    let out = op(&leaves)?;
    let gradients = Backward::new().seeded(&out, out.detach()).gradients(&leaves)?;
    Ok([out].iter().chain(gradients.iter().flatten()).map(values).collect())
}

#[test]
fn a_scatter_gives_the_same_bits_on_any_threads() -> Result<()> {
    let (table, ids) = ([Tensor::randn([50, 70], DType::F32)?], Tensor::randint(0, 50, [9000])?);
    let run = || results(&table, DType::F32, |it| look_up(&it[0], &ids));
    let alone = with_threads(1, run)?;
    assert_eq!(alone, run()?);
    assert_close(&alone[1], &results(&table, DType::F64, |it| ops::embedding(&ids, &it[0]))?[1], 1e-5);
    Ok(())
}

#[test]
fn long_windows_agree_with_gathers_in_every_layout() -> Result<()> {
    for (len, size, stride) in [(1100, 3, 1), (333, 3, 2), (640, 2, 2), (700, 9, 7)] {
        let count = (len - size) / stride + 1;
        let places: Vec<i64> = (0..count).flat_map(|window| (0..size).map(move |at| window * stride + at)).collect();
        let gathered = |it: &[Tensor]| {
            let windows = it[0].index_select(1, Tensor::vector(&places)?)?.reshape([21, count, size])?;
            windows.logsumexp_with(ops::LogsumexpOptions::new().dim([-1]))
        };
        let x = Tensor::randn([21, len], DType::F64)?;
        let expected = results(std::slice::from_ref(&x), DType::F64, gathered)?;
        for x in [x.transpose(0, 1)?.contiguous()?.transpose(0, 1)?, x] {
            let found = results(&[x], DType::F32, |it| windows(&it[0], size, stride))?;
            found.iter().zip(&expected).for_each(|(found, expected)| assert_close(found, expected, 1e-5));
        }
    }
    Ok(())
}

#[test]
fn a_long_sum_of_halves_is_made_in_f32() -> Result<()> {
    let inputs = [Tensor::ones([64, 1024], DType::F32)?, Tensor::ones([1], DType::F32)?];
    assert_eq!(results(&inputs, DType::BF16, |it| filter(&it[0], &it[1]))?[2], [65536.0]);
    Ok(())
}

#[test]
fn pairs_are_never_in_memory_together() -> Result<()> {
    let (inputs, ledger) = ([1500, 1400].map(|rows| Tensor::randn([rows, 3], DType::F64).unwrap()), Ledger::new());
    let found = ledger.scope(|| results(&inputs, DType::F32, |it| spread(&it[0], &it[1])))?;
    assert!(ledger.peak_activation_bytes() < 1500 * 1400, "{}", ledger.peak_activation_bytes());
    let unfused = |it: &[Tensor]| {
        let sum = |x: Tensor| x.sum_with(ops::SumOptions::new().dim([-1]));
        sum(sum((it[0].unsqueeze(1)? - &it[1])?.square()?)?.neg()?.exp()?)
    };
    for (found, expected) in found.iter().zip(results(&inputs, DType::F64, unfused)?) {
        let size = expected.iter().fold(1.0, |size: f64, value| size.max(value.abs()));
        assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5 * size));
    }
    Ok(())
}

#[test]
fn only_what_the_wanted_gradients_read_is_kept() -> Result<()> {
    let ledger = Ledger::new();
    let kept = |x: &Tensor, taps: &Tensor| {
        let out = ledger.scope(|| filter((x * 1.0)?, taps)?.sum())?;
        Ok::<_, opforge::Error>(ledger.activation_bytes() - 8 * out.numel())
    };
    let (x, taps) = (zeros(&[4, 25]), zeros(&[3]));
    assert_eq!(kept(&x.clone().requiring_grad()?, &taps)?, 0);
    assert_eq!(kept(&x, &taps.requiring_grad()?)?, 800);
    Ok(())
}

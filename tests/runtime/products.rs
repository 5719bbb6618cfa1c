//! `dot` and `scan`, at sizes that cross the seams of real blocks. Random ones are in tests/random_formulas.

use std::sync::{Arc, Mutex};

use opforge::autograd::Backward;
use opforge::memory::Ledger;
use opforge::recompute::Selective;
use opforge::{DType, Result, Tensor, ops, recompute, with_threads};

use crate::support::{assert_close, grad, leaf, tensor, values};

opforge::define_ops!(
    r#"
- op: attend
  args: (Tensor q, Tensor k, Tensor v)
  axes: {q: h i d, k: h j d, v: h j e, out: h i e}
  visible: j <= i + count(j) - count(i)
  formula: dot(softmax(dot(q, k, d), j), v, j)
  backward: auto

- op: project_some
  args: (Tensor x, Tensor weight, Tensor is_real, bool is_on = true)
  mask: is_real
  axes: {x: t d, weight: n d, is_real: t, out: t n}
  formula: if is_on && is_real { dot(x, weight, d) } else { 0 }
  backward: auto

- op: whole_product
  args: (Tensor x, Tensor y)
  dtypes: float, int
  axes: {x: i k, y: k j, out: i j}
  formula: scan(2, dot(x, y, k), j)
  backward: auto

- op: decay
  args: (Tensor keep, Tensor x, Tensor start, bool reverse = false)
  axes: {keep: t d, x: t d, start: d, out: t d}
  formula: scan(keep, x, t, initial = start, reverse = reverse)
  backward: auto

- op: decay_until
  args: (Tensor keep, Tensor x, int end)
  axes: {keep: t, x: t, out: t}
  formula: if t < end { scan(keep, x, t) } else { 0 }
  backward: auto

- op: recall
  args: (Tensor q, Tensor k, Tensor v)
  axes: {q: t d, k: t d, v: t e, out: t e}
  formula: dot(q, scan(0.5, k * v, t), d)
  backward: auto
"#
);

fn noise(shape: &[usize], dtype: DType) -> Tensor {
    Tensor::randn(shape, dtype).unwrap().requiring_grad().unwrap()
}

/// The output and the gradients.
fn results(inputs: &[Tensor], op: impl FnOnce() -> Result<Tensor>) -> Result<Vec<Vec<f64>>> {
    let out = op()?;
    let gradients = Backward::new().root(&out.sin()?.sum()?).gradients(inputs)?;
    gradients.iter().flatten().chain([&out]).map(|it| Ok(values(&it.cast(DType::F64)?))).collect()
}

#[test]
fn any_threads_and_recompute_give_the_same_bits() -> Result<()> {
    // Many heads, one head, and one query against a long cache.
    for [heads, queries, keys] in [[9, 100, 100], [1, 700, 700], [1, 1, 40_000]] {
        let inputs = [queries, keys, keys].map(|rows| noise(&[heads, rows, 16], DType::F32));
        let op = || attend(&inputs[0], &inputs[1], &inputs[2])?.tanh();
        let together = results(&inputs, op)?;
        assert!(together == with_threads(1, || results(&inputs, op))?);
        assert!(together == results(&inputs, || recompute(op))?);
    }
    Ok(())
}

#[test]
fn one_query_against_a_long_cache() -> Result<()> {
    let inputs = [1, 40_000, 40_000].map(|rows| noise(&[1, rows, 16], DType::F64));
    let [q, k, v] = &inputs;
    let expected = results(&inputs, || q.matmul(k.transpose(1, 2)?)?.softmax(-1)?.matmul(v))?;
    results(&inputs, || attend(q, k, v))?.iter().zip(expected).for_each(|(found, it)| assert_close(found, &it, 1e-10));
    Ok(())
}

#[test]
fn an_untaken_product_leaks_no_nan() -> Result<()> {
    let x = leaf(&[1.0, 2.0, f64::NAN, f64::INFINITY]);
    let (weight, is_real) = (leaf(&[3.0, 4.0]), Tensor::vector(&[true, false])?);
    for (is_on, share) in [(true, 1.0), (false, 0.0)] {
        let options = ProjectSomeOptions::new().is_on(is_on);
        let total = project_some_with(x.reshape([2, 2])?, weight.reshape([1, 2])?, &is_real, options)?.sum()?;
        for backward in [Backward::new().keep_graph(), Backward::new().create_graph()] {
            let gradients = backward.root(&total).gradients([&x, &weight])?;
            let found: Vec<f64> = gradients.iter().flatten().flat_map(values).collect();
            assert_eq!(found, [3.0, 4.0, 0.0, 0.0, 1.0, 2.0].map(|it| it * share));
        }
    }
    Ok(())
}

#[test]
fn integers_are_exact() -> Result<()> {
    let large = (1_i64 << 55) + 1;
    let (x, y) = (Tensor::from_slice(&[large, 1, 0, 2], [2, 2])?, Tensor::from_slice(&[1_i64, 3, 5, 7], [2, 2])?);
    assert_eq!(whole_product(x, y)?.to_vec::<i64>()?, [large + 5, 5 * large + 17, 10, 34]);
    Ok(())
}

#[test]
fn a_parameters_gradient_adds_straight_into_its_sum() -> Result<()> {
    for (dtype, tolerance) in [(DType::F32, 1e-6), (DType::BF16, 2e-2)] {
        let (x, weight) = (Tensor::randn([8, 256], dtype)?, noise(&[4000, 256], dtype));
        let (target, ledger) = (Tensor::randint(0, 4000, [8])?, Ledger::new());
        let step = || ledger.scope(|| ops::linear_cross_entropy(&x, &weight, &target)?.backward());
        step()?;
        let once = weight.grad()?.unwrap().cast(DType::F64)?;
        step()?;
        assert!(ledger.peak_activation_bytes() < weight.numel(), "{}", ledger.peak_activation_bytes());
        assert_close(&values(&weight.grad()?.unwrap().cast(DType::F64)?), &values(&(once * 2.0)?), tolerance);
    }
    Ok(())
}

#[test]
fn one_tensor_may_be_every_operand() -> Result<()> {
    let x = noise(&[2, 5, 3], DType::F64);
    let once = Backward::new().root(&attend(&x, &x, &x)?.sum()?).gradient(&x)?.unwrap();
    (0..2).try_for_each(|_| attend(&x, &x, &x)?.sum()?.backward())?;
    assert_close(&grad(&x), &values(&(once * 2.0)?), 1e-12);
    Ok(())
}

#[test]
fn a_fused_head_is_the_two_ops() -> Result<()> {
    let inputs = [noise(&[3, 50, 8], DType::F64), noise(&[3001, 8], DType::F64), noise(&[3001], DType::F64)];
    let ([x, weight, bias], target) = (&inputs, Tensor::randint(0, 3001, [150])?);
    let target = ops::r#where(ops::remainder(&target, 5)?.eq(0)?, -100, &target)?;
    let options = ops::LinearCrossEntropyOptions::new().bias(bias);
    let found = results(&inputs, || ops::linear_cross_entropy_with(x, weight, target.reshape([3, 50])?, options))?;
    let expected = results(&inputs, || (ops::linear(x, weight)? + bias)?.reshape([150, -1])?.cross_entropy(&target))?;
    found.iter().zip(expected).for_each(|(found, expected)| assert_close(found, &expected, 1e-12));
    let beyond = ops::linear_cross_entropy(x, weight, Tensor::full([3, 50], 3001.0, DType::I64)?);
    assert_eq!(beyond.unwrap_err().kind(), opforge::ErrorKind::Index);
    Ok(())
}

#[test]
fn the_cost_of_a_call_follows_from_its_regions() -> Result<()> {
    let cost = |op: &dyn Fn() -> Result<Tensor>| {
        let most = Arc::new(Mutex::new(0.0_f64));
        let noted = most.clone();
        let policy = Selective::costly_if(move |call| {
            let mut most = noted.lock().unwrap();
            *most = most.max(call.flops());
            false
        });
        policy.scope(|| op()?.sin())?;
        Ok::<_, opforge::Error>(*most.lock().unwrap())
    };
    let (x, angles) = (noise(&[1, 1024, 64], DType::F32), Tensor::ones([32], DType::F32)?);
    let all_pairs = 4.0 * 1024.0 * 1024.0 * 64.0;
    assert!((0.5..0.6).contains(&(cost(&|| attend(&x, &x, &x))? / all_pairs)));
    assert_eq!(cost(&|| ops::rotary_embedding(&x, &angles, &angles))?, 0.0);
    Ok(())
}

#[test]
fn a_long_scan_carries_its_state_across_blocks_both_ways() -> Result<()> {
    const STEPS: usize = 30_000;
    for (lanes, reverse) in [(1, false), (40, false), (40, true)] {
        let keep = Tensor::rand([STEPS, lanes], DType::F64)?.requiring_grad()?;
        let inputs = [keep, noise(&[STEPS, lanes], DType::F64), noise(&[lanes], DType::F64)];
        let found =
            results(&inputs, || decay_with(&inputs[0], &inputs[1], &inputs[2], DecayOptions::new().reverse(reverse)))?;

        let ([keep, x, mut state], mut expected) = (inputs.each_ref().map(values), vec![vec![0.0; STEPS * lanes]; 4]);
        let places = || (0..STEPS * lanes).map(|at| if reverse { STEPS * lanes - 1 - at } else { at });
        for at in places() {
            expected[0][at] = state[at % lanes];
            state[at % lanes] = keep[at] * state[at % lanes] + x[at];
            expected[3][at] = state[at % lanes];
        }
        expected[2] = vec![0.0; lanes];
        for at in places().rev() {
            let arrived = expected[2][at % lanes] + expected[3][at].cos();
            (expected[0][at], expected[1][at], expected[2][at % lanes]) =
                (arrived * expected[0][at], arrived, arrived * keep[at]);
        }
        found.iter().zip(expected).for_each(|(found, expected)| assert_close(found, &expected, 1e-11));
    }
    Ok(())
}

#[test]
fn a_scan_never_divides() -> Result<()> {
    let (keep, x) = (leaf(&[0.0, 2.0, 0.0, 3.0]), tensor(&[1.0; 4]));
    decay_until(&keep, x, 4)?.sum()?.backward()?;
    assert_eq!(grad(&keep), [0.0, 1.0, 12.0, 1.0]);
    Ok(())
}

#[test]
fn steps_that_nothing_uses_leak_no_nan_backwards() -> Result<()> {
    let (keep, x) = (leaf(&[0.5, 2.0, f64::NAN, f64::NAN]), leaf(&[1.0, 1.0, f64::NAN, f64::NAN]));
    decay_until(&keep, &x, 2)?.sum()?.backward()?;
    assert_eq!([grad(&keep), grad(&x)], [[0.0, 1.0, 0.0, 0.0], [3.0, 1.0, 0.0, 0.0]]);
    Ok(())
}

#[test]
fn the_states_of_a_matrix_are_never_in_memory_together() -> Result<()> {
    let (inputs, ledger) = ([(); 3].map(|()| noise(&[8000, 32], DType::F32)), Ledger::new());
    with_threads(2, || {
        ledger.scope(|| Backward::new().seeded(&recall(&inputs[0], &inputs[1], &inputs[2])?, 1.0).gradients(&inputs))
    })?;
    assert!(ledger.peak_activation_bytes() < 8000 * 32 * 32 * 4 / 2, "{}", ledger.peak_activation_bytes());
    Ok(())
}

//! What `visible` means, and what it saves. Random masks are in tests/random_formulas.

use opforge::__private::Forced;
use opforge::autograd::Backward;
use opforge::memory::Ledger;
use opforge::{DType, ErrorKind, Result, Tensor, ops};

use crate::support::{assert_close, tensor, values};

opforge::define_ops!(
    r#"
- op: statistics
  args: (Tensor x, int reach)
  output: Tensor(total), Tensor(center), Tensor(top), Tensor(bottom), Tensor(spread), Tensor(last), Tensor(size)
  axes: {x: i j, total: i, center: i, top: i, bottom: i, spread: i, last: i, size: i}
  visible: j < i && i - j <= reach
  formula:
    total: sum(x, j)
    center: mean(x, j)
    top: max(x, j)
    bottom: min(x, j)
    spread: var(x, j, correction = 0)
    last: max(j + 0 * i, j)
    size: count(j)
  backward: auto

- op: zeros_elsewhere
  args: (Tensor x)
  output: Tensor(out), Tensor(before), Tensor(running)
  axes: {x: i j, out: i j, before: i, running: i j}
  visible: j != i
  formula:
    out: log(x)
    before: log(x).at(j = maximum(i - 1, 0))
    running: scan(1, log(x), j)
  backward: auto

- op: attend
  args: (Tensor q, Tensor k, Tensor v, Tensor table, Tensor is_real)
  mask: is_real
  axes: {q: h i d, k: h j d, v: h j e, table: n, is_real: i, out: h i e}
  visible: is_real && j < i && (j < 2 || i - j <= count(n))
  formula: |
    let bias = if j < 2 { 0 } else { table.at(n = i - j - 1) };
    dot(softmax(dot(q, k, d) + bias, j), v, j)
  backward: auto

- op: weighted_window
  args: (Tensor q, Tensor k, Tensor v, int window)
  axes: {q: i d, k: j d, v: j e, out: i e}
  visible: j <= i && i - j < window
  formula: dot(dot(q, k, d), v, j)
  backward: weighted_window_grad

- backward_op: weighted_window_grad
  forward: weighted_window
  formula:
    q_grad: dot(dot(out_grad, v, e), k, j)
    k_grad: dot(out_grad, v, e) * q
    v_grad: dot(dot(q, k, d), out_grad, i)

- op: padded_roots
  args: (Tensor w, Tensor table, Tensor ids)
  index: ids
  axes: {w: i j, table: n e, ids: j, out: i e}
  visible: ids >= 0 && j < i
  formula: sqrt(dot(w, sqrt(table.at(n = ids)), j))
  backward: auto

- op: band
  args: (Tensor x, Tensor y)
  axes: {x: i, y: j, out: i}
  visible: abs(i - j) < 2
  formula: dot(x * y, y, j)
  backward: auto

- op: chosen_weights
  args: (Tensor x, Tensor y)
  non_differentiable: y
  axes: {x: i j, y: i j, out: i j}
  visible: j <= i
  formula: if y > 0 { softmax(x, j) } else { 0 }
  backward: auto

- op: mix
  args: (Tensor w, Tensor v, Tensor ids)
  index: ids
  axes: {w: h i j, v: b h j e, ids: i j, out: b h i e}
  visible: ids != 0
  formula: dot(w, v, j)
  backward: auto

- op: look_back
  args: (Tensor x, int reach)
  axes: {x: n, out: i}
  sizes: {i: 5, j: 5}
  visible: j <= i && i - j <= reach
  formula: sum(x.at(n = i - j), j)
  backward: auto
"#
);

fn noise(shape: &[usize]) -> Tensor {
    Tensor::randn(shape, DType::F64).unwrap().requiring_grad().unwrap()
}

#[test]
fn a_reduction_sees_only_visible_terms() -> Result<()> {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    let x = tensor(&[nan, nan, nan, 1.0, nan, nan, 2.0, 6.0, nan, nan, 3.0, 5.0]).reshape([4, 3])?;
    let (total, center, top, bottom, spread, last, size) = statistics(x, 2)?;
    assert_eq!([values(&total), values(&center)], [[0.0, 1.0, 8.0, 8.0], [0.0, 1.0, 4.0, 4.0]]);
    assert_eq!([values(&top), values(&bottom)], [[-inf, 1.0, 6.0, 5.0], [inf, 1.0, 2.0, 3.0]]);
    assert_eq!(values(&spread)[1..], [0.0, 4.0, 1.0]);
    assert_eq!([values(&last), values(&size)], [[-inf, 0.0, 1.0, 2.0], [3.0; 4]]);
    Ok(())
}

#[test]
fn a_hidden_element_is_zero_to_an_output_a_read_and_a_scan() -> Result<()> {
    let x = tensor(&[-1.0, 2.0, 4.0, 0.0]).reshape([2, 2])?.requiring_grad()?;
    let ((out, before, running), [two, four]) = (zeros_elsewhere(&x)?, [2_f64.ln(), 4_f64.ln()]);
    assert_close(&values(&out), &[0.0, two, four, 0.0], 1e-15);
    assert_close(&values(&before), &[0.0, four], 1e-15);
    assert_close(&values(&running), &[0.0, two, four, 0.0], 1e-15);
    let total = (out.sum()? + before.sum()? + running.sum()?)?;
    assert_close(&values(&Backward::new().root(&total).gradient(&x)?.unwrap()), &[0.0, 1.0, 0.75, 0.0], 1e-15);
    Ok(())
}

/// The output, its gradients, and the gradients of their squares.
fn two_orders(inputs: &[Tensor], op: impl Fn() -> Result<Tensor>) -> Result<Vec<Tensor>> {
    let out = op()?;
    let loss = out.sin()?.sum()?;
    let first = Backward::new().root(&loss).keep_graph().gradients(inputs)?;
    let slopes = Backward::new().root(&loss).create_graph().gradients(inputs)?;
    let squares =
        slopes.into_iter().flatten().try_fold(Backward::new(), |all, it| it.square()?.sum().map(|it| all.root(&it)))?;
    Ok([out].into_iter().chain(first.into_iter().chain(squares.gradients(inputs)?).flatten()).collect())
}

#[test]
fn a_query_that_sees_nothing_gives_zeros_at_every_order() -> Result<()> {
    for (steps, tiny_blocks) in [(9, true), (200, false)] {
        let is_real = ops::remainder(Tensor::arange(0, steps as i64)?, 4)?.ne(3)?;
        let real = is_real.reshape([steps, 1])?;
        let inputs = [noise(&[2, steps, 3]), noise(&[2, steps, 3]), noise(&[2, steps, 2]), noise(&[3])];
        let [q, k, v, table] = &inputs;
        let poisoned = || attend(ops::r#where(&real, q, f64::NAN)?, k, v, table, &is_real);
        let found = Forced { route: None, tiny_blocks }.scope(|| two_orders(&inputs, poisoned))?;
        let unfused = || {
            let (i, j) = (Tensor::arange(0, steps as i64)?.unsqueeze(1)?, Tensor::arange(0, steps as i64)?);
            let (gap, is_sink) = ((&i - &j)?, j.lt(2)?);
            let seen = ops::logical_and(ops::logical_and(&real, gap.gt(0)?)?, ops::logical_or(&is_sink, gap.le(3)?)?)?;
            let nearby = ops::minimum(ops::maximum((&gap - 1)?, 0)?, 2)?.flatten()?;
            let bias = ops::r#where(is_sink, 0.0, table.index_select(0, nearby)?.reshape([steps, steps])?)?;
            let scores = ops::r#where(&seen, (q.matmul(k.transpose(1, 2)?)? + bias)?, -1e3)?;
            (scores.softmax(-1)? * seen.cast(DType::F64)?)?.matmul(v)
        };
        for (found, expected) in found.iter().zip(two_orders(&inputs, unfused)?) {
            assert_close(&values(found), &values(&expected), 1e-9);
        }
        for (of_queries, blind) in [0, 1, 5].into_iter().flat_map(|at| [(at, 0), (at, 3)]) {
            assert!(values(&found[of_queries].select(1, blind)?).iter().all(|&value| value == 0.0));
        }
    }
    Ok(())
}

#[test]
fn a_written_gradient_is_masked_too() -> Result<()> {
    let inputs = [noise(&[150, 3]), noise(&[150, 3]), noise(&[150, 2])];
    let [q, k, v] = &inputs;
    let unfused = || {
        let gap = (Tensor::arange(0, 150)?.unsqueeze(1)? - Tensor::arange(0, 150)?)?;
        ops::r#where(ops::logical_and(gap.ge(0)?, gap.lt(5)?)?, ops::linear(q, k)?, 0.0)?.matmul(v)
    };
    for (found, expected) in
        two_orders(&inputs, || weighted_window(q, k, v, 5))?.iter().zip(two_orders(&inputs, unfused)?)
    {
        assert_close(&values(found), &values(&expected), 1e-9);
    }
    Ok(())
}

#[test]
fn a_hidden_position_may_be_out_of_range() -> Result<()> {
    assert_eq!(values(&look_back(tensor(&[1.0, 10.0]), 1)?), [1.0, 11.0, 11.0, 11.0, 11.0]);
    assert_eq!(look_back(tensor(&[1.0, 10.0]), 2).unwrap_err().kind(), ErrorKind::Index);
    Ok(())
}

#[test]
fn a_dot_has_no_use_for_what_it_skips() -> Result<()> {
    let (w, table) =
        (tensor(&[4.0; 9]).reshape([3, 3])?.requiring_grad()?, tensor(&[16.0, 0.0]).reshape([2, 1])?.requiring_grad()?);
    // No query sees the padding, nor the last key, whose root has an infinite slope. The first query sees nothing.
    let found = two_orders(&[w.clone(), table.clone()], || padded_roots(&w, &table, Tensor::vector(&[0_i64, -1, 1])?))?;
    assert_eq!(values(&found[0]), [0.0, 4.0, 4.0]);
    assert_close(&values(&found[2]), &[4_f64.cos() / 8.0, 0.0], 1e-15);
    found.iter().for_each(|found| assert!(values(found).into_iter().all(f64::is_finite), "{found}"));
    Ok(())
}

#[test]
fn a_mask_may_have_no_elements() -> Result<()> {
    let out = mix(noise(&[3, 4, 0]), noise(&[2, 3, 0, 2]), Tensor::zeros([4, 0], DType::I64)?)?;
    assert_eq!(values(&out), [0.0; 48]);
    Ok(())
}

#[test]
fn a_hidden_use_of_a_row_is_none() -> Result<()> {
    let x = tensor(&[f64::NAN, 1.0, 2.0, 3.0]).reshape([2, 2])?.requiring_grad()?;
    let out = chosen_weights(&x, tensor(&[0.0, 1.0, 0.0, 0.0]).reshape([2, 2])?)?;
    assert_eq!(values(&Backward::new().root(&out.sum()?).gradient(&x)?.unwrap()), [0.0; 4]);
    Ok(())
}

#[test]
fn a_mask_may_be_done_with_before_the_product_that_it_governs() -> Result<()> {
    for (size, tiny_blocks) in [(4, true), (128, false)] {
        let (w, v) = (noise(&[4, size, size]), noise(&[2 * size, 4, size, 2]));
        let ids = Tensor::randint(0, 2, [size, size])?;
        let found = Forced { route: None, tiny_blocks }.scope(|| mix(&w, &v, &ids))?;
        assert_close(&values(&found), &values(&(&w * ids.cast(DType::F64)?)?.matmul(&v)?), 1e-12);
    }
    Ok(())
}

/// Every pair of so many positions would take hours.
#[test]
fn what_is_hidden_costs_neither_time_nor_memory() -> Result<()> {
    const STEPS: usize = 400_000;
    let (x, ledger) = (Tensor::ones([STEPS, 1], DType::F32)?.requiring_grad()?, Ledger::new());
    let (out, gradient) = ledger.scope(|| {
        let out = weighted_window(&x, x.detach(), x.detach(), 3)?;
        Ok::<_, opforge::Error>((out.clone(), Backward::new().seeded(&out, 1.0).gradient(&x)?.unwrap()))
    })?;
    for result in [out, gradient] {
        assert_eq!(result.sum()?.item::<f32>()?, 3.0 * STEPS as f32 - 3.0);
    }
    assert!(ledger.peak_activation_bytes() < 8 * 4 * STEPS, "{}", ledger.peak_activation_bytes());
    let x = x.flatten()?;
    let gradient = Backward::new().seeded(&band(&x, &x)?, 1.0).gradient(&x)?.unwrap();
    assert_eq!(gradient.sum()?.item::<f32>()?, 9.0 * STEPS as f32 - 6.0);
    Ok(())
}
